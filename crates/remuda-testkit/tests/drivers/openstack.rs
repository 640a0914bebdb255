//! Real OpenStack services, with volumes, floating IPs and a lease.

use std::time::Duration;

use remuda_core::Environment;
use remuda_testkit::openstack::{FLAVOR, IMAGE, PAIRS, Project, Service, eventually};
use remuda_testkit::suite::{Backend, Inventory, TestCloud};
use serde_json::{Value, json};

pub const BACKEND: Backend = Backend {
    needs_lab: true,
    instances: 4,
    poll: Duration::from_secs(1),
    sample: Some(8),
    ..Backend::new("openstack", start)
};

struct Lab {
    project: Project,
    node_type: &'static str,
}

fn start() -> Box<dyn TestCloud> {
    let mut project = Project::create();
    let node_type = project.take_hosts(&PAIRS);
    Box::new(Lab { project, node_type })
}

impl TestCloud for Lab {
    fn environment(&self) -> Environment {
        self.project.environment()
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "openstack", "settle": "12s" })
    }

    fn placement(&self) -> Value {
        json!({ "type": FLAVOR, "image": IMAGE, "lease": { "node_type": self.node_type } })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": FLAVOR, "image": IMAGE, "root_disk": 1 }))
    }

    fn inventory(&self) -> Inventory {
        self.project.inventory().into_iter().map(|(kind, ids)| (kind.to_owned(), ids)).collect()
    }

    fn stop(&self, machine: &str) -> bool {
        let path = format!("/servers/{machine}");
        self.project.call(
            Service::Nova,
            &format!("POST {path}/action"),
            json!({ "os-stop": null }),
        );
        eventually(|| self.project.get(Service::Nova, &path)["server"]["status"] == "SHUTOFF")
    }
}
