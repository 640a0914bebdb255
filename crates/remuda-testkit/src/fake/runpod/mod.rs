//! RunPod. Listings lag, come in short pages and hide a pod's ports, which change at each start; a
//! lack of stock is a plain 400; and a volume can be deleted under its pod.

mod account;
mod catalogue;
mod pods;

use std::ops::Deref;
use std::sync::Mutex;

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::account::{Account, Holdings};
use super::{Server, Spec};
use crate::suite::{Inventory, TestCloud};

pub const KEY: &str = "rpa_HUSHHUSHHUSHHUSHHUSH";
pub const H100: &str = "NVIDIA H100 80GB HBM3";
pub const L40S: &str = "NVIDIA L40S";

pub struct RunPod {
    server: Server<Account>,
    spec: Option<Mutex<Spec>>,
}

/// RunPod's OpenAPI file, with the pages that the service has gained since.
pub fn spec() -> Spec {
    let lists = ["/paths/~1v2~1pods/get", "/paths/~1v2~1network-volumes/get"];
    lists.into_iter().fold(Spec::load("specs/runpod/openapi.json"), |spec, list| {
        spec.with_parameter(list, "cursor", json!({ "type": "string" })).with_parameter(
            list,
            "limit",
            json!({ "type": "integer", "maximum": 1000 }),
        )
    })
}

impl RunPod {
    pub fn start() -> Self {
        Self { server: Account::start(), spec: None }
    }

    /// A fake that checks every exchange so far against the OpenAPI file, at each inventory.
    pub fn start_checked() -> Self {
        Self { spec: Some(Mutex::new(spec())), ..Self::start() }
    }
}

impl Deref for RunPod {
    type Target = Server<Account>;

    fn deref(&self) -> &Server<Account> {
        &self.server
    }
}

impl TestCloud for RunPod {
    fn environment(&self) -> Environment {
        Environment::from_iter([("RUNPOD_API_KEY", KEY)])
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "runpod", "endpoint": self.url(), "settle": "200ms" })
    }

    fn placement(&self) -> Value {
        json!({ "type": format!("{H100}:2") })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": L40S }))
    }

    fn pool(&self) -> Value {
        json!({ "volumes": [{ "name": "data", "size": 10 }] })
    }

    fn inventory(&self) -> Inventory {
        if let Some(spec) = &self.spec {
            spec.lock().expect("no check has panicked").assert_allows(&self.take_exchanges());
        }
        let account = self.account();
        assert_eq!(account.abuses, [""; 0]);
        [("pod".into(), account.pods.ids()), ("network-volume".into(), account.volumes.ids())]
            .into()
    }

    fn stop(&self, machine: &str) -> bool {
        self.call(&format!("POST /pods/{machine}/action"), json!({ "action": "stop" }));
        true
    }
}
