//! DigitalOcean. Listings lag, come in short pages and hide GPU droplets; tags are applied late;
//! every change is an action that takes time; and a deleted droplet leaves all that it had.

mod account;
mod addresses;
mod catalogue;
mod droplets;
mod firewalls;
mod keys;
mod routes;
mod tags;
mod volumes;
mod wire;

use std::ops::Deref;
use std::sync::Mutex;

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::account::Account;
use super::{Server, Spec};
use crate::suite::{Inventory, TestCloud};

pub const TOKEN: &str = "dop_v1_hush";
pub const SPEC: &str = "specs/digitalocean/openapi.json";
pub const REGION: &str = "tor1";
pub const GPU_SIZE: &str = "gpu-h100x1-80gb";
pub const CPU_SIZE: &str = "s-1vcpu-1gb";

pub struct DigitalOcean {
    server: Server<Account>,
    spec: Option<Mutex<Spec>>,
}

impl DigitalOcean {
    pub fn start() -> Self {
        Self { server: Account::start(), spec: None }
    }

    /// A fake that checks every exchange so far against the OpenAPI file, at each inventory.
    pub fn start_checked() -> Self {
        Self { spec: Some(Mutex::new(Spec::load(SPEC))), ..Self::start() }
    }
}

impl Deref for DigitalOcean {
    type Target = Server<Account>;

    fn deref(&self) -> &Server<Account> {
        &self.server
    }
}

impl TestCloud for DigitalOcean {
    fn environment(&self) -> Environment {
        Environment::from_iter([("DIGITALOCEAN_TOKEN", TOKEN)])
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "digitalocean", "region": REGION, "endpoint": self.url(), "settle": "500ms" })
    }

    fn placement(&self) -> Value {
        json!({ "type": GPU_SIZE })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": CPU_SIZE, "image": "ubuntu-24.04" }))
    }

    fn inventory(&self) -> Inventory {
        if let Some(spec) = &self.spec {
            spec.lock().expect("no check has panicked").assert_allows(&self.take_exchanges());
        }
        self.account().inventory()
    }

    fn stop(&self, machine: &str) -> bool {
        self.call(&format!("POST /droplets/{machine}/actions"), json!({ "type": "power_off" }));
        true
    }
}
