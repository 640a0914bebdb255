//! Nebius, in the REST form of its API. Every change is an operation that ends later; a new instance
//! starts as `STOPPED`; a lack of capacity shows only in the operation; 429 is also quota; listings
//! lag and come in short pages; and a field at its default is absent.

mod catalogue;
mod compute;
mod project;
mod routes;
mod vpc;
mod wire;

use std::ops::Deref;

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::project::{Account, Project};
use super::{Server, jwt};
use crate::suite::{Inventory, TestCloud};

pub const TOKEN: &str = "ne1hush";
pub const PROJECT: &str = "project-e00fake";
pub const SUBNET: &str = "vpcsubnet-e00default";
pub const SERVICE_ACCOUNT: &str = "serviceaccount-e00fake";
pub const KEY_ID: &str = "publickey-e00fake";
pub const GPU_TYPE: &str = "gpu-h100-sxm_1gpu-16vcpu-200gb";
/// A type that can join a GPU cluster.
pub const CLUSTER_TYPE: &str = "gpu-h100-sxm_8gpu-128vcpu-1600gb";
pub const CPU_TYPE: &str = "cpu-d3_4vcpu-16gb";

/// The text of the service account's credentials file.
pub fn credentials_file() -> String {
    let (id, key) = (SERVICE_ACCOUNT, jwt::private_key_pem());
    let own = json!({ "alg": "RS256", "private-key": key, "kid": KEY_ID, "iss": id, "sub": id });
    format!("{:#}\n", json!({ "subject-credentials": own }))
}

pub struct Nebius {
    server: Server<Account>,
    machine_type: &'static str,
}

impl Nebius {
    pub fn start() -> Self {
        Self { server: Account::start(), machine_type: GPU_TYPE }
    }

    /// A fake whose placement is of a type that gets a GPU cluster.
    pub fn on_infiniband() -> Self {
        Self { machine_type: CLUSTER_TYPE, ..Self::start() }
    }
}

impl Deref for Nebius {
    type Target = Server<Account>;

    fn deref(&self) -> &Server<Account> {
        &self.server
    }
}

impl TestCloud for Nebius {
    fn environment(&self) -> Environment {
        Environment::from_iter([("NEBIUS_IAM_TOKEN", TOKEN)])
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "nebius", "project": PROJECT, "endpoint": self.url(), "settle": "400ms" })
    }

    fn placement(&self) -> Value {
        json!({ "type": self.machine_type })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": CPU_TYPE }))
    }

    fn inventory(&self) -> Inventory {
        self.account().inventory()
    }

    fn stop(&self, machine: &str) -> bool {
        self.call("POST /compute/v1/instances/stop", json!({ "id": machine }));
        true
    }
}
