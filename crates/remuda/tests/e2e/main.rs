//! The `remuda` command and library, from end to end.

mod backends;
mod boot;
mod cli;
mod examples;
mod failover;
mod fakes;
mod four_clouds;
mod import;
mod jobs;
mod kube;
mod lent;
mod openstack;
mod qemu;
mod selftest;
mod server;
mod ssh;
