//! Lambda Cloud. A launch answers with only an id and is listed late, addresses come later still,
//! launches are rate-limited, most refusals are 400, and what is in use cannot be deleted.

mod account;
mod catalogue;
mod instances;
mod routes;
mod wire;

use std::ops::Deref;
use std::sync::Mutex;

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::account::Account;
use super::{Server, Spec};
use crate::suite::{Inventory, TestCloud};

pub const API_KEY: &str = "secret_remuda_0123456789abcdef.hush";
pub const SPEC: &str = "specs/lambda/openapi.json";
pub const REGION: &str = "us-east-1";
pub const OTHER_REGION: &str = "us-west-1";
pub const GPU_TYPE: &str = "gpu_1x_h100_pcie";
pub const CPU_TYPE: &str = "cpu_4x_general";
/// The secret that every running instance shows.
pub const JUPYTER_TOKEN: &str = "03b7d30d9d3e4d8fa41657bc0d478c1b";

pub struct Lambda {
    server: Server<Account>,
    spec: Option<Mutex<Spec>>,
}

impl Lambda {
    pub fn start() -> Self {
        Self { server: Account::start(), spec: None }
    }

    /// A fake that checks every exchange so far against the OpenAPI file, at each inventory.
    pub fn start_checked() -> Self {
        Self { spec: Some(Mutex::new(Self::spec())), ..Self::start() }
    }

    /// Lambda's OpenAPI file, with `tags` in the update of an instance, which Lambda has added since.
    /// The file declares no 429 either, so throttled calls are not checked.
    pub fn spec() -> Spec {
        let tags = json!({ "items": { "$ref": "#/components/schemas/RequestedTagEntry" } });
        let update = "/paths/~1api~1v1~1instances~1{id}/post/requestBody/content/application~1json";
        Spec::load(SPEC).amended(&format!("{update}/schema/properties"), "tags", tags)
    }

    /// The `data` of a call that somebody else makes. See [`Fake::call`](super::Fake::call).
    pub fn call(&self, line: &str, body: Value) -> Value {
        self.account().call(line, body)["data"].take()
    }
}

impl Deref for Lambda {
    type Target = Server<Account>;

    fn deref(&self) -> &Server<Account> {
        &self.server
    }
}

impl TestCloud for Lambda {
    fn environment(&self) -> Environment {
        Environment::from_iter([("LAMBDA_API_KEY", API_KEY)])
    }

    fn cloud(&self) -> Value {
        json!({
            "kind": "lambda", "region": REGION, "endpoint": self.url(),
            "settle": "500ms", "launch_interval": "10ms",
        })
    }

    fn placement(&self) -> Value {
        json!({ "type": GPU_TYPE })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": CPU_TYPE, "image": "ubuntu-24.04" }))
    }

    fn inventory(&self) -> Inventory {
        if let Some(spec) = &self.spec {
            let exchanges = self.take_exchanges();
            let declared = exchanges.iter().filter(|it| it.reply.status != 429);
            spec.lock().expect("no check has panicked").assert_allows(declared);
        }
        self.account().inventory()
    }
}
