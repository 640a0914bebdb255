//! Internal to Remuda: the simulated cloud, and the suite that every driver passes.

pub mod controller;
pub mod disk;
pub mod guest;
pub mod http;
pub mod kubernetes;
pub mod lab;
pub mod moto;
pub mod openstack;
pub mod postgres;
pub mod processes;
pub mod relay;
pub mod server;
pub mod sim;
pub mod sshd;
pub mod stand_in;
pub mod suite;
pub mod user;
