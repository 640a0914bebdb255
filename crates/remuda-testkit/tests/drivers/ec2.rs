use std::time::Duration;

use remuda_core::Environment;
use remuda_testkit::moto::{AMI, Moto, Proxy};
use remuda_testkit::suite::{Backend, Inventory, TestCloud};
use serde_json::{Value, json};

pub const BACKEND: Backend = Backend {
    needs_lab: true,
    instances: 3,
    poll: Duration::from_millis(50),
    sample: Some(44),
    ..Backend::new("ec2", start)
};

struct Ec2 {
    proxy: Proxy,
    moto: Moto,
}

fn start() -> Box<dyn TestCloud> {
    let moto = Moto::start();
    Box::new(Ec2 { proxy: moto.proxy(&["--boot-delay", "0.1"]), moto })
}

impl TestCloud for Ec2 {
    fn environment(&self) -> Environment {
        self.moto.environment()
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "ec2", "endpoint": self.proxy.url(), "settle": "1s" })
    }

    fn placement(&self) -> Value {
        json!({ "type": "g5.xlarge", "image": AMI })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": "g5.2xlarge", "image": AMI }))
    }

    fn inventory(&self) -> Inventory {
        self.moto.inventory().into_iter().map(|(kind, ids)| (kind.to_owned(), ids)).collect()
    }

    fn stop(&self, machine: &str) -> bool {
        self.moto.call("StopInstances", &[("InstanceId.1", machine)]);
        true
    }
}
