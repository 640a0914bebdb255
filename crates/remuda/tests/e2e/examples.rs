//! The files in `examples/`, as they are written.
//!
//! A test may point an example at its lab's cloud. For any other change it has to say what it cannot
//! run. `local.yaml` runs in `cli::lifecycle`, `chameleon.yaml` in `openstack::leases`, and the
//! frameworks of `pytorch.yaml` and `ray.yaml` in `jobs::training`.

use std::fs;

use remuda_testkit::guest::Guests;
use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::user::User;
use serde_json::{Value, json};

pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

pub struct Example(Value);

impl Example {
    pub fn read(name: &str) -> Self {
        let text = fs::read_to_string(format!("{EXAMPLES}/{name}.yaml")).unwrap();
        Self(serde_saphyr::from_str(&text).unwrap())
    }

    pub fn pools(&self) -> Vec<String> {
        self.0["pools"].as_object().unwrap().keys().cloned().collect()
    }

    /// Changes the lines that name the cloud: `clouds`, and each entry of `from`.
    pub fn move_to(&mut self, clouds: Value, place: impl Fn(&mut Value)) {
        self.0["clouds"] = clouds;
        for pool in self.0["pools"].as_object_mut().unwrap().values_mut() {
            pool["from"].as_array_mut().unwrap().iter_mut().for_each(&place);
        }
    }

    /// Gives the key at a JSON pointer another value, or with null none, and prints why.
    pub fn cannot_run(&mut self, pointer: &str, why: &str, instead: Value) {
        println!("not run as written: {pointer}: {why}");
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let parent = self.0.pointer_mut(parent).unwrap().as_object_mut().unwrap();
        match instead {
            Value::Null => assert!(parent.remove(key).is_some(), "the example has no {pointer}"),
            value => _ = parent.insert(key.to_owned(), value),
        }
    }

    pub fn get(&self, pointer: &str) -> &Value {
        self.0.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }
}

/// A user who has exported what the examples' comments say.
fn user(file: &str) -> User {
    let mut user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.set(["GPUSTACK_TOKEN", "K3S_TOKEN", "RAY_AUTH_TOKEN"].map(|name| (name, "a-token")));
    user.write("remuda.yaml", file);
    user
}

#[test]
fn every_example_passes_the_check() {
    let paths = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths.filter(|path| path.extension().unwrap() == "yaml").collect();
    assert!(files.len() >= 6);
    for file in files {
        user(&fs::read_to_string(file).unwrap()).remuda("check --offline").exits(0);
    }
}

#[test]
#[ignore = "needs labs/moto"]
fn those_for_ec2_come_up_and_go_down() {
    let moto = Moto::start();
    for (name, nodes) in [("pytorch", 4), ("ray", 3), ("gpustack", 2), ("k3s", 3)] {
        let mut example = Example::read(name);
        let cloud = json!({ "kind": "ec2", "region": "us-east-1", "endpoint": moto.url() });
        // moto has no prices, and not the image with NVIDIA's driver.
        example.move_to(json!({ "aws": cloud }), |it| {
            (it["price"], it["image"]) = (json!(1), json!(AMI))
        });
        for pool in example.pools() {
            let why = "nothing boots in moto, so there is nothing to log in to";
            example.cannot_run(&format!("/pools/{pool}/ready"), why, json!("running"));
            let workdir = format!("/pools/{pool}/workdir");
            if !example.get(&workdir).is_null() {
                example.cannot_run(&workdir, why, Value::Null);
            }
        }
        let mut user = user(&example.text());
        user.set([("AWS_ACCESS_KEY_ID", "testing"), ("AWS_SECRET_ACCESS_KEY", "testing")]);
        user.remuda("up --yes").exits(0);
        assert_eq!(moto.inventory()["instance"].len(), nodes, "{name}");
        user.remuda("down --yes").exits(0);
        assert!(moto.inventory().values().all(Vec::is_empty), "{name}");
    }
}

/// Stands for `curl`, and gives an installer whose `k3s`, like the real one, has a kubeconfig that
/// only root can read.
const K3S_DOWNLOAD: &str = r#"#!/bin/sh
cat >"$4" <<'END'
[ "$1 $K3S_TOKEN" = "server a-token" ] || exit 1
install -D -m 600 /etc/hostname /etc/rancher/k3s/k3s.yaml
printf '#!/bin/sh\nexec cat /etc/rancher/k3s/k3s.yaml\n' >/usr/local/bin/k3s
chmod +x /usr/local/bin/k3s
END
"#;

#[test]
#[ignore = "needs labs/guest-image"]
fn the_k3s_server_gets_ready_on_the_real_guest_whose_login_is_not_root() {
    let (guests, mut example) = (Guests::start(), Example::read("k3s"));
    example.move_to(json!({ "aws": guests.cloud() }), |it| {
        *it = guests.placement();
        it["cloud"] = json!("aws");
    });
    example.cannot_run(
        "/pools/gpu/count",
        "the guests have no GPU, nor a way to each other",
        json!(0),
    );
    let curl =
        json!({ "path": "/usr/local/bin/curl", "permissions": "0755", "content": K3S_DOWNLOAD });
    let cloud_init = format!("#cloud-config\n{}\n", json!({ "write_files": [curl] }));
    example.cannot_run(
        "/pools/server/cloud_init",
        "the guest cannot download K3s",
        json!(cloud_init),
    );
    example.cannot_run("/pools/server/timeout", "an emulated guest boots slowly", json!("40m"));
    let user = user(&example.text());
    user.slowly("up --yes").exits(0);
    user.remuda("exec server -- sudo k3s kubectl get nodes").exits(0);
    user.remuda("exec server -- k3s kubectl get nodes").exits(1).says("Permission denied");
    user.remuda("down --yes").exits(0);
    assert!(guests.processes().is_empty());
}
