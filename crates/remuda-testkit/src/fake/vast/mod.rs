//! Vast.ai. An offer is spent once it is rented; a refusal may have the status 200, and may make an
//! instance; one that is gone reads as null; and a start waits for GPUs that another has rented.

mod account;
mod instances;
mod offers;
mod spec;

use std::ops::Deref;
use std::sync::Mutex;

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::account::{Account, Rentals};
pub use self::offers::host;
pub use self::spec::{SPEC, spec};
use super::{Server, Spec};
use crate::suite::{Inventory, TestCloud};

pub const KEY: &str = "5ec2e7hu5h5ec2e7hu5h";
/// Its hosts cost $0.30 an hour, $0.32, and so on.
pub const SMALL: &str = "1x-RTX_4090";
/// Its hosts cost $2.00 an hour, $2.10, and so on.
pub const LARGE: &str = "1x-H100_SXM";

pub struct Vast {
    server: Server<Account>,
    spec: Option<Mutex<Spec>>,
}

impl Vast {
    pub fn start() -> Self {
        Self { server: Account::start(), spec: None }
    }

    /// A fake that checks every exchange so far against the OpenAPI file, at each inventory.
    pub fn start_checked() -> Self {
        Self { spec: Some(Mutex::new(spec())), ..Self::start() }
    }
}

impl Deref for Vast {
    type Target = Server<Account>;

    fn deref(&self) -> &Server<Account> {
        &self.server
    }
}

impl TestCloud for Vast {
    fn environment(&self) -> Environment {
        Environment::from_iter([("VAST_API_KEY", KEY)])
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "vast", "endpoint": self.url(), "settle": "200ms", "launch_interval": "1ms" })
    }

    fn placement(&self) -> Value {
        json!({ "type": SMALL })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": LARGE }))
    }

    fn inventory(&self) -> Inventory {
        if let Some(spec) = &self.spec {
            spec.lock().expect("no check has panicked").assert_allows(&self.take_exchanges());
        }
        [("instance".to_owned(), self.account().instances.ids())].into()
    }

    fn stop(&self, machine: &str) -> bool {
        let line = format!("PUT /v0/instances/{machine}/");
        self.account().call(&line, json!({ "state": "stopped" }));
        true
    }
}
