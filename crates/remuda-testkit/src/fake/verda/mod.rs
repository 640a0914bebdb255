//! Verda. A create answers with a bare id; an instance cannot be deleted while it is provisioned,
//! and refuses inside a 207; its OS volume takes no tags and outlives it unless told otherwise; and
//! volumes are attached and grown only while it is shut down.

mod catalogue;
mod instances;
mod project;
mod volumes;
mod wire;

use std::ops::Deref;

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::project::Account;
use super::{Reply, Request, Server};
use crate::suite::{Inventory, TestCloud};

pub const CLIENT_ID: &str = "client-of-the-tests";
pub const CLIENT_SECRET: &str = "hush-hush-client-secret";
pub const ACCESS_TOKEN: &str = "hush.access.token";
pub const GPU_TYPE: &str = "1H100.80S.30V";
pub const CPU_TYPE: &str = "CPU.4V.16G";
pub const LOCATIONS: [&str; 2] = ["FIN-01", "FIN-03"];

pub struct Verda(Server<Account>);

impl Verda {
    pub fn start() -> Self {
        Self(Account::start())
    }

    /// A fake whose requests pass through `handler`, which may change or refuse them.
    pub fn start_with(
        handler: impl FnMut(&mut Account, &Request) -> Reply + Send + 'static,
    ) -> Self {
        Self(Server::start(Account::default(), handler))
    }
}

impl Deref for Verda {
    type Target = Server<Account>;

    fn deref(&self) -> &Server<Account> {
        &self.0
    }
}

impl TestCloud for Verda {
    fn environment(&self) -> Environment {
        [("VERDA_CLIENT_ID", CLIENT_ID), ("VERDA_CLIENT_SECRET", CLIENT_SECRET)]
            .into_iter()
            .collect()
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "verda", "endpoint": self.url(), "settle": "300ms" })
    }

    fn placement(&self) -> Value {
        json!({ "type": GPU_TYPE })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": CPU_TYPE, "zone": LOCATIONS[1], "spot": true }))
    }

    fn inventory(&self) -> Inventory {
        self.account().inventory()
    }

    fn stop(&self, machine: &str) -> bool {
        self.call("PUT /instances", json!({ "id": [machine], "action": "shutdown" }));
        true
    }
}
