//! Loopback fakes of clouds. None shares code with a driver or with the driver kit, so that each is
//! an independent check.
//!
//! A cloud's fake implements [`Api`] for what its account holds, usually in [`Store`]s. [`Fake`] adds
//! throttling, paging and delayed changes, and [`Server`] serves it.

pub mod azure;
pub mod cloudbroker;
pub mod cloudsigma;
pub mod digitalocean;
pub mod gcp;
pub(crate) mod json;
pub mod jwt;
pub mod lambda;
mod message;
pub mod nebius;
mod openapi;
mod rest;
pub mod runpod;
mod server;
mod store;
#[cfg(test)]
mod tests;
pub mod vast;
pub mod verda;

pub use message::{Answer, Exchange, Reply, Request};
pub use openapi::Spec;
pub use rest::{Api, Fake};
pub use server::Server;
pub use store::{GONE, Item, Store};
