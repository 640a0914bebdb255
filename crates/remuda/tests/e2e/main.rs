//! The `remuda` command and library, from end to end.

mod boot;
mod cli;
mod fakes;
mod four_clouds;
mod import;
mod jobs;
mod kube;
mod openstack;
mod qemu;
mod server;
mod ssh;
