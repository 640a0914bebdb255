use std::fs;

use remuda_core::Environment;
use remuda_testkit::processes;
use remuda_testkit::suite::{Backend, Inventory, TestCloud};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const BACKEND: Backend = Backend::new("local", || Box::new(Local(TempDir::new().unwrap())));

struct Local(TempDir);

impl TestCloud for Local {
    fn environment(&self) -> Environment {
        Environment::from_iter([("PATH", std::env::var("PATH").unwrap())])
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "local", "dir": self.0.path(), "settle": "500ms" })
    }

    fn placement(&self) -> Value {
        json!({})
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "name": "other" }))
    }

    fn pool(&self) -> Value {
        json!({ "setup": "touch done", "start": "sleep 600", "ready": "booted" })
    }

    /// A process counts apart only once its node's directory is gone.
    fn inventory(&self) -> Inventory {
        let names = |directory: &str| {
            let entries = fs::read_dir(self.0.path().join(directory)).into_iter().flatten();
            entries
                .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                .collect::<Vec<_>>()
        };
        let nodes = names("nodes");
        let strays = processes::mentioning(self.0.path()).into_iter();
        let strays = strays.filter(|process| !nodes.iter().any(|node| process.mentions(node)));
        let strays = strays.map(|process| process.pid.to_string()).collect();
        [("process", strays), ("volume", names("volumes")), ("node", nodes)]
            .map(|(kind, ids)| (kind.to_owned(), ids))
            .into()
    }

    fn stop(&self, machine: &str) -> bool {
        processes::kill_all(&self.0.path().join("nodes").join(machine));
        true
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        processes::kill_all(self.0.path());
    }
}
