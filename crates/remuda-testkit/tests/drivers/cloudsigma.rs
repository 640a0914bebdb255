use remuda_core::Environment;
use remuda_testkit::fake::Server;
use remuda_testkit::fake::cloudsigma::{self, Cloud, EMAIL, GPU, IMAGE, IMAGE_NAME, PASSWORD};
use remuda_testkit::suite::{Backend, Inventory, TestCloud};
use serde_json::{Value, json};

pub const BACKEND: Backend = Backend {
    sample: Some(44),
    ..Backend::new("cloudsigma", || Box::new(CloudSigma(cloudsigma::start())))
};

struct CloudSigma(Server<Cloud>);

impl TestCloud for CloudSigma {
    fn environment(&self) -> Environment {
        [("CLOUDSIGMA_USERNAME", EMAIL), ("CLOUDSIGMA_PASSWORD", PASSWORD)].into_iter().collect()
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "cloudsigma", "endpoint": self.0.url(), "settle": "200ms" })
    }

    fn placement(&self) -> Value {
        json!({ "image": IMAGE, "cpus": 2, "memory": "4GB", "root_disk": "10GB", "gpu_type": GPU })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "image": IMAGE_NAME, "cpu_mhz": 1000, "memory": "1GB" }))
    }

    fn inventory(&self) -> Inventory {
        let ids = |objects: Vec<Value>| {
            objects.iter().map(|object| object["uuid"].as_str().unwrap().to_owned()).collect()
        };
        let mut cloud = self.0.state();
        [("server".into(), ids(cloud.servers())), ("drive".into(), ids(cloud.drives()))].into()
    }

    fn stop(&self, machine: &str) -> bool {
        self.0.state().put_server_in(machine, "stopped");
        true
    }
}
