use remuda_core::Environment;
use remuda_testkit::fake::Server;
use remuda_testkit::fake::cloudbroker::{self, DEPLOYMENT, EMAIL, PASSWORD, Platform, TYPES};
use remuda_testkit::suite::{Backend, Inventory, TestCloud};
use serde_json::{Value, json};

pub const BACKEND: Backend = Backend {
    sample: Some(44),
    ..Backend::new("cloudbroker", || Box::new(CloudBroker(cloudbroker::start())))
};

struct CloudBroker(Server<Platform>);

impl TestCloud for CloudBroker {
    fn environment(&self) -> Environment {
        [("CLOUDBROKER_EMAIL", EMAIL), ("CLOUDBROKER_PASSWORD", PASSWORD)].into_iter().collect()
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "cloudbroker", "endpoint": self.0.url(), "settle": "200ms" })
    }

    fn placement(&self) -> Value {
        json!({ "image": DEPLOYMENT, "type": TYPES[0] })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "image": DEPLOYMENT, "type": TYPES[1] }))
    }

    fn inventory(&self) -> Inventory {
        [("instance".into(), self.0.state().billed())].into()
    }
}
