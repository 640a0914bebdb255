//! User data, from the document to what its scripts do.

mod container;
mod document;
mod fabric;
mod firewall;
mod gpu_health;
mod gpus;
mod health;
mod joins;
mod lab;
mod notice;
mod sandbox;
mod scratch;
mod steps;
mod tenants;
mod timer;
mod updates;
mod users;
mod volumes;

use std::sync::Arc;

use remuda_bootstrap::{Device, Machine};
use remuda_core::driver::{Create, Part, Resource, Status, Update};
use remuda_core::spec::{Boot, Slot};
use remuda_core::spec::{Fleet, Pool, decode};
use remuda_core::{Environment, Mark, Timestamp, Token};
use serde_json::{Value, json};

const HOSTILE: &str = "it's \"a\": b # $(touch pwned) `id` \\n \\\n  no\r\n0644 é😀\u{2028}\n\n";
const SECRET: &str = "marker-'$(id)\": #é\nsecond-marker";
const DISK: &str = "/dev/disk/by-id/virtio-data";

/// The create of the node `web-3`, with everything that its user data depends on.
struct Launch {
    request: Create,
    machine: Machine,
    end: Option<Timestamp>,
    environment: Environment,
}

impl Launch {
    /// `{ env: SECRET }` is [`SECRET`], and is in the user data.
    fn of(mut keys: Value) -> Self {
        (keys["from"], keys["count"]) = (json!([]), json!(8));
        let pool: Pool = decode(keys.as_object().unwrap()).unwrap();
        let mark = Mark {
            owner: "0123456789ab".parse().unwrap(),
            fleet: "demo".into(),
            token: Token::from_bits(1),
            part: None,
            pool: Some("web".into()),
            index: Some(3),
            keep: false,
            expires: None,
        };
        let boot = Fleet::named("demo").sample_boot("web", &pool).unwrap();
        let request = Create {
            part: Arc::new(Part::new("machine", "machine", &())),
            mark,
            count: 1,
            whole: false,
            zone: None,
            preferred_zone: None,
            inputs: Default::default(),
            attributes: Default::default(),
            end: None,
            price: None,
            boot: Arc::new(Boot { defers_secrets: false, ..boot }),
            public_key: Some("ssh-ed25519 AAAA remuda".into()),
        };
        let mut machine = Machine::new("Nimbus", 64 << 10);
        machine.devices.insert("data".into(), Device::Paths(vec!["/dev/no".into(), DISK.into()]));
        Self {
            request,
            machine,
            end: None,
            environment: [("SECRET", SECRET)].into_iter().collect(),
        }
    }

    fn on(mut self, change: impl FnOnce(&mut Machine)) -> Self {
        change(&mut self.machine);
        self
    }

    fn deferring(mut self) -> Self {
        Arc::make_mut(&mut self.request.boot).defers_secrets = true;
        self
    }

    /// What brings a node to this.
    fn update(&self, restarts: bool) -> String {
        let boot = Boot::clone(&self.request.boot);
        let volumes = boot.volumes.iter().map(|volume| {
            let device = Device::Paths(vec![format!("/dev/disk/by-id/virtio-{}", volume.name)]);
            let disk =
                Resource { device: Some(device), ..Resource::new("v", None, Status::Active) };
            (volume.name.clone(), disk)
        });
        let update = Update { fleet: "demo".into(), volumes: volumes.collect(), boot, restarts };
        let slot = Slot::new("web", self.request.mark.index.unwrap());
        remuda_bootstrap::update_script(&update, &slot, self.machine.delivery, &self.environment)
            .unwrap()
    }

    fn bytes(&self) -> Result<Vec<u8>, String> {
        remuda_bootstrap::user_data_with_timer(
            &self.request,
            &self.machine,
            self.end,
            &self.environment,
        )
        .map_err(|error| error.message)
    }

    fn text(&self) -> String {
        String::from_utf8(self.bytes().unwrap()).unwrap()
    }

    /// The script that starts our units.
    fn launcher(&self) -> String {
        let config = self.config();
        let mut files = config["write_files"].as_array().unwrap().iter();
        let file = files.find(|file| file["path"] == "/var/lib/cloud/instance/scripts/00-remuda");
        file.unwrap()["content"].as_str().unwrap().to_owned()
    }

    fn config(&self) -> Value {
        serde_saphyr::from_str(&self.text()).unwrap()
    }
}

fn join(kind: &str) -> Value {
    let node = json!({ "labels": { "a/b": "no", "c": "" }, "taints": ["gpu=true:NoSchedule"] });
    let mut keys = match kind {
        "gpustack" => {
            json!({ "settings": { "huggingface_token": { "env": "SECRET" }, "x": "no" } })
        }
        _ => node,
    };
    (keys["server"], keys["token"]) = (json!("https://head:6443"), json!({ "env": "SECRET" }));
    if kind == "kubeadm" {
        keys["ca_cert_hash"] = format!("sha256:{}", "0".repeat(64)).into();
    }
    json!({ kind: keys })
}

/// A pool with every key.
fn full(kind: &str) -> Value {
    json!({
        "volumes": [{ "name": "data", "size": 1, "format": "xfs", "mount": "/my data" }],
        "env": { "PLAIN": HOSTILE, "HIDDEN": { "env": "SECRET" } },
        "files": [{ "path": "/etc/it's $(a)", "content": HOSTILE }],
        "packages": ["git"],
        "gpu_versions": { "driver": 580, "toolkit": "1.17.8-1" },
        "join": join(kind),
        "setup": "true\n",
        "start": "sleep 60\n",
    })
}
