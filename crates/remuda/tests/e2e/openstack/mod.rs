//! The real command against real OpenStack services. `labs/openstack` is started if need be.

mod addresses;
mod disruption;
mod leases;
mod offers;
mod servers;
mod sign_in;

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};

use remuda_testkit::openstack::{FLAVOR, IMAGE, Project, Service};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Somebody with a directory, a ledger and a project's credentials.
struct Workstation {
    dir: TempDir,
    vars: BTreeMap<String, String>,
}

struct Outcome {
    code: Option<i32>,
    out: String,
    err: String,
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// An entry of `from`.
fn placement(keys: Value) -> Value {
    merged(json!({ "cloud": "lab", "type": FLAVOR, "image": IMAGE }), keys)
}

impl Workstation {
    fn at(project: &Project) -> Self {
        let environment = project.environment();
        let vars = environment.vars().map(|(name, value)| (name.to_owned(), value.to_owned()));
        Self { dir: TempDir::new().unwrap(), vars: vars.collect() }
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.vars.insert(name.to_owned(), value.into());
    }

    /// Writes a fleet `demo` whose pool `gpu` has these keys, and one placement with those.
    fn write(&self, pool: Value, from: Value) {
        let pool = merged(json!({ "ready": "running", "from": [placement(from)] }), pool);
        let clouds = json!({ "lab": { "kind": "openstack", "settle": "20s" } });
        let file = json!({ "fleet": "demo", "clouds": clouds, "pools": { "gpu": pool } });
        std::fs::write(self.dir.path().join("remuda.yaml"), file.to_string()).unwrap();
    }

    fn spawn(&self, args: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_remuda"));
        command
            .arg("--yes")
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .env("REMUDA_KEEPER", "off")
            .envs(&self.vars);
        command.env("HOME", self.dir.path()).env("TZ", "CST6").env("PATH", "/usr/bin:/bin");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.spawn(args))
    }

    /// What a command that succeeds prints with `--json`.
    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[&["--json"], args].concat()).expect(0, "").out).unwrap()
    }

    /// Returns the first node.
    #[track_caller]
    fn up(&self) -> Value {
        self.json(&["up"])["nodes"][0].take()
    }

    #[track_caller]
    fn down_leaves_nothing(&self, project: &Project) {
        self.run(&["down"]).expect(0, "");
        assert_eq!(project.inventory(), BTreeMap::new());
    }

    #[track_caller]
    fn up_fails_and_leaves_nothing(&self, project: &Project, code: i32, words: &str) {
        self.run(&["up"]).expect(code, words);
        assert_eq!(project.inventory(), BTreeMap::new(), "after `{words}`");
    }
}

impl Outcome {
    fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    fn expect(self, code: i32, words: &str) -> Self {
        let Self { out, err, .. } = &self;
        assert_eq!(self.code, Some(code), "{out}{err}");
        assert!(err.contains(words), "no `{words}` in:\n{err}");
        self
    }
}

/// Runs `up` at two desks at once. Exactly one must succeed, and it is returned.
#[track_caller]
fn race<'d>(desks: &'d [Workstation; 2], losers_words: &str) -> &'d Workstation {
    let [first, second] =
        desks.each_ref().map(|workstation| workstation.spawn(&["up"])).map(Outcome::of);
    let (winner, won, lost) =
        if first.code == Some(0) { (&desks[0], first, second) } else { (&desks[1], second, first) };
    won.expect(0, "");
    lost.expect(1, losers_words);
    winner
}

fn counts(project: &Project) -> Vec<(&'static str, usize)> {
    project.inventory().into_iter().map(|(kind, ids)| (kind, ids.len())).collect()
}

/// Boots a server as somebody else in the project would, and returns its id once it is active.
fn foreign_server(project: &Project, hints: Value) -> String {
    let server = json!({
        "name": "anns",
        "flavorRef": project.id_of(Service::Nova, "/flavors", FLAVOR),
        "imageRef": project.id_of(Service::Glance, "/images", IMAGE),
        "networks": [{ "uuid": project.id_of(Service::Neutron, "/networks", "private") }],
    });
    let request = json!({ "server": server, "os:scheduler_hints": hints });
    let made = project.call(Service::Nova, "POST /servers", request);
    let id = remuda_testkit::openstack::text(&made["server"]["id"]);
    let status =
        || project.get(Service::Nova, &format!("/servers/{id}"))["server"]["status"].take();
    assert!(remuda_testkit::openstack::eventually(|| status() == "ACTIVE"), "{}", status());
    id
}
