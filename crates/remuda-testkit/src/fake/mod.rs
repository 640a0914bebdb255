//! Loopback fakes for clouds. None shares a type with the driver that it tests.

pub mod azure;
pub mod cloudbroker;
pub mod cloudsigma;
pub mod digitalocean;
mod message;
mod server;

pub use message::{Exchange, Reply, Request};
pub use server::Server;
