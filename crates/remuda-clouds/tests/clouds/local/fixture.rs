//! A local cloud in a temporary directory, and the little of an engine that the tests need.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use remuda_clouds::Clouds;
use remuda_core::driver::{
    Access, Attribute, Blueprint, BlueprintRequest, Connector, Create, Driver, ErrorKind, Host,
    Inputs, Lifetime, ListQuery, Power, Probe, Resource, Status, Update,
};
use remuda_core::spec::Boot;
use remuda_core::spec::{Pool, Problem, Ready};
use remuda_core::{Environment, Mark, Owner, Token};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Fixture {
    pub driver: Arc<dyn Driver>,
    pub home: PathBuf,
    /// The cloud's directory.
    pub dir: PathBuf,
    tokens: AtomicU64,
    _temporary: TempDir,
}

pub fn open(mut keys: Value, variables: &[(&str, &str)]) -> Result<Arc<dyn Driver>, Problem> {
    keys["kind"] = "local".into();
    let path = std::env::var("PATH").unwrap();
    let environment: Environment = [("PATH", &*path)].iter().chain(variables).copied().collect();
    Clouds(environment).open(&serde_json::from_value(keys).unwrap())
}

fn pool_of(mut keys: Value) -> (Pool, Boot) {
    keys.as_object_mut().unwrap().entry("from").or_insert(json!([{ "cloud": "local" }]));
    let pool: Pool = serde_json::from_value(keys).unwrap();
    let Pool { setup, start, env, files, volumes, count: pool_size, .. } = pool.clone();
    let container = pool.container.clone();
    (pool, Boot { setup, start, env, files, volumes, pool_size, container, ..Boot::default() })
}

pub fn update_to(pool: Value) -> Update {
    Update { fleet: "herd".into(), boot: pool_of(pool).1, volumes: Inputs::new(), restarts: false }
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(json!({}), &[])
    }

    pub fn with(keys: Value, variables: &[(&str, &str)]) -> Self {
        // Every test also shows that a path is never read as shell code.
        let temporary = tempfile::Builder::new().prefix("remuda's $(home) ").tempdir().unwrap();
        let home = temporary.path().canonicalize().unwrap();
        let variables = [&[("HOME", home.to_str().unwrap())], variables].concat();
        Self {
            driver: open(keys, &variables).unwrap(),
            dir: home.join(".local/state/remuda/local"),
            home,
            tokens: AtomicU64::new(1),
            _temporary: temporary,
        }
    }

    pub fn access(&self) -> &dyn Access {
        self.driver.access().unwrap()
    }

    pub fn blueprint(&self, keys: Value) -> Result<(Blueprint, Boot), Problem> {
        let (pool, boot) = pool_of(keys);
        let request = BlueprintRequest::new("herd", "work", &pool, 0, &boot);
        Ok((self.driver.blueprint(&request)?, boot))
    }

    /// Creates the volumes of a node, and gives the request for the node itself.
    pub async fn request(&self, pool: Value, index: u32) -> Create {
        let (blueprint, boot) = self.blueprint(pool).unwrap();
        let mut inputs = Inputs::new();
        for part in blueprint.parts {
            let mark = Mark {
                owner: Owner::from_bits(1),
                fleet: "herd".into(),
                token: Token::from_bits(self.tokens.fetch_add(1, Ordering::Relaxed)),
                part: Some(part.name.clone()),
                pool: Some("work".into()),
                index: Some(index),
                keep: part.lifetime == Lifetime::Kept,
                expires: None,
            };
            let (boot, public_key) = (Arc::new(boot.clone()), None);
            let attributes =
                part.attributes.iter().filter_map(|(name, attribute)| match attribute {
                    Attribute::Is(value) => Some((name.clone(), value.clone())),
                    Attribute::AtLeast(number) => Some((name.clone(), number.to_string())),
                    Attribute::IdOf(part) => Some((name.clone(), inputs[part].id.clone())),
                    _ => None,
                });
            let request = Create {
                end: None,
                price: None,
                attributes: attributes.collect(),
                part,
                mark,
                count: 1,
                whole: false,
                zone: None,
                preferred_zone: None,
                inputs: inputs.clone(),
                boot,
                public_key,
            };
            if request.part.kind == "node" {
                return request;
            }
            inputs.insert(request.part.name.clone(), self.create(&request).await);
        }
        panic!("the blueprint has no node");
    }

    pub async fn create(&self, request: &Create) -> Resource {
        self.driver.create(request).await.unwrap().remove(0)
    }

    pub async fn launch(&self, pool: Value) -> Resource {
        self.create(&self.request(pool, 0).await).await
    }

    pub async fn boot(&self, pool: Value) -> Resource {
        let node = self.launch(pool).await;
        assert_eq!(self.verdict(&node, &Ready::Booted).await, Probe::Passed);
        node
    }

    /// The first result of a check that is not `NotYet`.
    pub async fn verdict(&self, node: &Resource, check: &Ready) -> Probe {
        let decided = |probe: &Probe| !matches!(probe, Probe::NotYet(_));
        eventually(async || Some(self.access().probe(&Host::of(node), check).await).filter(decided))
            .await
    }

    pub async fn update(&self, node: &Resource, pool: Value) -> Probe {
        self.access().update(&Host::of(node), &update_to(pool)).await.unwrap();
        self.verdict(node, &Ready::Booted).await
    }

    pub async fn stop(&self, node: &Resource) {
        self.driver.set_power(node, Power::Off).await.unwrap();
        self.await_status(Status::Stopped).await;
    }

    pub async fn start(&self, node: &Resource) {
        eventually(async || match self.driver.set_power(node, Power::On).await {
            Err(error) if error.kind == ErrorKind::Busy => None,
            result => Some(result),
        })
        .await
        .unwrap();
    }

    /// Of the only node.
    pub async fn await_status(&self, status: Status) {
        eventually(async || (self.list("node").await[0].status == status).then_some(())).await;
    }

    /// Waits for the log to end so, and lists meanwhile, as an engine would.
    pub async fn await_log(&self, node: &Resource, ending: &str) {
        eventually(async || {
            self.list("node").await;
            self.logs(node).await.ends_with(ending).then_some(())
        })
        .await;
    }

    pub async fn list(&self, kind: &str) -> Vec<Resource> {
        self.driver.list(kind, &ListQuery::default()).await.unwrap()
    }

    pub async fn delete_once(&self, kind: &str, resource: &Resource) -> Result<(), ErrorKind> {
        self.driver.delete(kind, std::slice::from_ref(resource)).await.map_err(|error| error.kind)
    }

    pub async fn delete(&self, kind: &str, resource: &Resource) {
        eventually(async || match self.delete_once(kind, resource).await {
            Err(ErrorKind::Busy) => None,
            result => Some(result),
        })
        .await
        .unwrap();
        assert!(self.list(kind).await.iter().all(|left| left.id != resource.id));
    }

    pub fn path(&self, node: &Resource) -> PathBuf {
        self.dir.join("nodes").join(&node.id)
    }

    pub fn run(&self, node: &Resource, argv: &[&str]) -> std::process::Command {
        let argv: Vec<_> = argv.iter().map(|word| word.to_string()).collect();
        self.access().command(&Host::of(node), &argv).unwrap()
    }

    pub fn output(&self, node: &Resource, argv: &[&str]) -> String {
        String::from_utf8(self.run(node, argv).output().unwrap().stdout).unwrap()
    }

    pub async fn logs(&self, node: &Resource) -> String {
        let mut logs = Vec::new();
        self.access().logs(&Host::of(node), Default::default(), &mut logs).await.unwrap();
        String::from_utf8(logs).unwrap()
    }

    /// Waits for a script to write a PID to `$HOME/<name>`.
    pub async fn pid(&self, name: &str) -> u32 {
        eventually(async || fs::read_to_string(self.home.join(name)).ok()?.trim().parse().ok())
            .await
    }

    pub fn supervisor(&self, node: &Resource) -> u32 {
        let record = read_json(&self.path(node).join("supervisor.json"));
        record["pid"].as_u64().unwrap().try_into().unwrap()
    }

    /// Processes that work in this fixture's directory. The driver finds them in another way.
    pub fn processes(&self) -> Vec<u32> {
        let inside = |pid: &u32| {
            fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(&self.home))
        };
        let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
        names.filter_map(|name| name.to_str()?.parse().ok()).filter(inside).collect()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        while let Some(&pid) = self.processes().first() {
            kill(pid);
        }
    }
}

pub fn kill(pid: u32) {
    let _ = kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), Signal::KILL);
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Makes the grace that a note records as good as over.
pub fn backdate(note: &Path) {
    let mut json = read_json(note);
    json["since"] = json!(std::time::UNIX_EPOCH);
    fs::write(note, json.to_string()).unwrap();
}

/// The limit only keeps a broken test from hanging.
pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        if let Some(result) = attempt().await {
            return result;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    eventually(async || holds().then_some(())).await;
}
