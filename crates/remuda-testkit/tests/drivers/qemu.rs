use remuda_core::Environment;
use remuda_testkit::guest::Guests;
use remuda_testkit::processes;
use remuda_testkit::suite::{Backend, Inventory, TestCloud};
use serde_json::{Value, json};

pub const BACKEND: Backend = Backend {
    needs_lab: true,
    instances: 2,
    sample: Some(12),
    ..Backend::new("qemu", || Box::new(Qemu(Guests::start())))
};

struct Qemu(Guests);

impl TestCloud for Qemu {
    fn environment(&self) -> Environment {
        Environment::from_iter([("PATH", std::env::var("PATH").unwrap())])
    }

    fn cloud(&self) -> Value {
        let mut cloud = self.0.cloud();
        cloud["settle"] = "500ms".into();
        cloud
    }

    fn placement(&self) -> Value {
        self.0.blank_placement()
    }

    fn other_placement(&self) -> Option<Value> {
        let mut placement = self.placement();
        placement["memory"] = "2GB".into();
        Some(placement)
    }

    fn pool(&self) -> Value {
        json!({ "ready": "running" })
    }

    /// A process counts apart only once its guest's directory is gone.
    fn inventory(&self) -> Inventory {
        let guests = self.0.folders("guests");
        let mut strays = self.0.processes();
        strays.retain(|process| !guests.iter().any(|guest| process.mentions(guest)));
        Inventory::from([
            ("process".into(), strays.iter().map(|process| process.pid.to_string()).collect()),
            ("disk".into(), self.0.folders("disks")),
            ("guest".into(), guests),
        ])
    }

    fn stop(&self, machine: &str) -> bool {
        processes::kill_all(&self.0.dir().join("guests").join(machine));
        true
    }
}
