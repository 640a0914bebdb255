//! Google Compute Engine. Every change is an operation that ends later; a lack of capacity or quota
//! shows only there; calls go by name; listings lag and come in short pages; and an empty list is
//! absent.

mod catalogue;
mod discovery;
mod instances;
mod project;
mod resources;
mod routes;
mod wire;

use std::ops::Deref;

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::discovery::check_exchange;
pub use self::project::{Account, Project};
use super::{Server, jwt};
use crate::suite::{Inventory, TestCloud};

pub const TOKEN: &str = "ya29.hush";
pub const REFRESH_TOKEN: &str = "1//hush-refresh";
pub const PROJECT: &str = "my-project";
pub const REGION: &str = "us-central1";
pub const ZONES: [&str; 3] = ["us-central1-a", "us-central1-b", "us-central1-c"];
pub const SERVICE_ACCOUNT: &str = "remuda@my-project.iam.gserviceaccount.com";
/// It is in the second and the third zone.
pub const GPU_TYPE: &str = "g2-standard-8";
/// A type with RoCE. It is in the second zone.
pub const CLUSTER_TYPE: &str = "a3-ultragpu-8g";
pub const CPU_TYPE: &str = "e2-standard-4";

/// A service account's key file.
pub fn key_file() -> Value {
    json!({
        "type": "service_account",
        "project_id": PROJECT,
        "private_key_id": "0123abcd",
        "private_key": jwt::private_key_pem(),
        "client_email": SERVICE_ACCOUNT,
        "token_uri": "http://127.0.0.1:1/token",
    })
}

/// What `gcloud auth application-default login` writes.
pub fn user_file() -> Value {
    json!({
        "type": "authorized_user",
        "client_id": "client",
        "client_secret": "hush-client",
        "refresh_token": REFRESH_TOKEN,
        "quota_project_id": PROJECT,
    })
}

pub struct Gcp {
    server: Server<Account>,
    placement: Value,
    is_checked: bool,
}

impl Gcp {
    pub fn start() -> Self {
        Self { server: Account::start(), placement: json!({ "type": GPU_TYPE }), is_checked: false }
    }

    /// A fake whose placement is of a type that gets RoCE.
    pub fn on_roce() -> Self {
        Self { placement: json!({ "type": CLUSTER_TYPE, "spot": true }), ..Self::start() }
    }

    /// Checks every exchange so far against Google's discovery documents, at each inventory.
    #[must_use]
    pub fn checked(self) -> Self {
        Self { is_checked: true, ..self }
    }

    /// A call that somebody else makes, with a path below the project. See
    /// [`Fake::call`](super::Fake::call).
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.account().call(&format!("{method} /compute/v1/projects/{PROJECT}/{path}"), body)
    }
}

/// The path of an instance or a disk, from its zone and name as an inventory has them.
pub fn path_of(collection: &str, id: &str) -> String {
    format!("zones/{}", id.replace('/', &format!("/{collection}/")))
}

impl Deref for Gcp {
    type Target = Server<Account>;

    fn deref(&self) -> &Server<Account> {
        &self.server
    }
}

impl TestCloud for Gcp {
    fn environment(&self) -> Environment {
        Environment::from_iter([("CLOUDSDK_AUTH_ACCESS_TOKEN", TOKEN)])
    }

    fn cloud(&self) -> Value {
        json!({
            "kind": "gcp", "project": PROJECT, "region": REGION,
            "endpoint": self.url(), "settle": "400ms",
        })
    }

    fn placement(&self) -> Value {
        self.placement.clone()
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": "n1-standard-8+1xt4" }))
    }

    /// A Hyperdisk has at least this size.
    fn pool(&self) -> Value {
        json!({ "volumes": [{ "name": "data", "size": 4 }] })
    }

    fn inventory(&self) -> Inventory {
        if self.is_checked {
            let exchanges = self.take_exchanges();
            let faults: Vec<_> =
                exchanges.iter().filter_map(|it| check_exchange(it).err()).collect();
            assert!(faults.is_empty(), "against the discovery documents: {faults:#?}");
        }
        self.account().inventory()
    }

    fn stop(&self, machine: &str) -> bool {
        let path = path_of("instances", machine);
        self.call("POST", &format!("{path}/stop?discardLocalSsd=true"), Value::Null);
        true
    }
}
