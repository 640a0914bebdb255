//! What the tasks of SkyPilot and dstack have in common, and the fleet file for one: a pool and a job.
//!
//! Each importer maps its own keys onto a [`Task`]. `env`, `files`, `script` and `values` help with
//! that, and `clouds` then decides where the pool's nodes come from.

pub mod clouds;
pub mod env;
pub mod files;
pub mod script;
pub mod values;

use std::path::Path;

use remuda_core::load::Loader;
use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{Map, Style, Yaml};

use crate::Import;
use crate::names::Names;
use crate::notes::Notes;
use crate::section::Section;
use crate::source::{Data, Node, Place};
use env::Env;
use files::Files;

const POOL: &str = "workers";

/// A key of the fleet file, and where in the task its value is from.
#[derive(Clone)]
pub struct Setting {
    key: &'static str,
    value: Yaml,
    /// `None` for the other tool's default, which may be dropped without a warning.
    place: Option<Place>,
}

/// The keys of a pool or a placement, each at most once.
#[derive(Clone, Default)]
pub struct Settings(Vec<Setting>);

impl Settings {
    pub fn set(&mut self, key: &'static str, value: impl Into<Yaml>, origin: &Node) {
        self.0.retain(|it| it.key != key);
        self.0.push(Setting { key, value: value.into(), place: Some(origin.place.clone()) });
    }

    pub fn or_default(&mut self, key: &'static str, value: impl Into<Yaml>) {
        if self.get(key).is_none() {
            self.0.push(Setting { key, value: value.into(), place: None });
        }
    }

    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.find(key).map(|it| &it.value)
    }

    fn find(&self, key: &str) -> Option<&Setting> {
        self.0.iter().find(|it| it.key == key)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    fn without(&self, keys: &[&str]) -> Self {
        Self(self.0.iter().filter(|it| !keys.contains(&it.key)).cloned().collect())
    }

    /// Warns that those of `keys` which the task has set are left out.
    fn warn_of(&self, keys: &[&str], cause: &str, notes: &Notes) {
        for Setting { key, place, .. } in self.0.iter().filter(|it| keys.contains(&it.key)) {
            place.iter().for_each(|at| notes.warn(at, format!("`{key}` is left out: {cause}")));
        }
    }

    fn to_map(&self) -> Map {
        self.0.iter().map(|it| (it.key, it.value.clone())).collect()
    }
}

#[derive(Default)]
pub struct Task {
    /// The pool's keys that a cloud may be unable to serve, such as `gpu` and `ports`.
    pub pool: Settings,
    /// Where it may run: a placement's keys, with the other tool's `cloud` and `region`.
    pub targets: Vec<Settings>,
    /// Whether the targets are tried in order. Otherwise the cheapest comes first.
    pub is_ordered: bool,
    pub container: Map,
    pub files: Files,
    pub env: Env,
    pub setup: Option<String>,
    pub run: Option<String>,
    /// The job's keys but `run`.
    pub job: Map,
}

/// Reads a task's file, which has to be one mapping.
pub fn read(path: &Path) -> Result<Node, LoadError> {
    let root = Node::read(path).map_err(|mut error| {
        if error.message == "a second YAML document" {
            error.hint = Some("save each task in a file of its own, and import each".to_owned());
        }
        error
    })?;
    match root.data {
        Data::Map(_) => Ok(root),
        _ => Err(root.place.error("the file has no task", "a task is lines of `key: value`")),
    }
}

impl Task {
    /// Sets the pool's `count` from `key`.
    pub fn count(&mut self, top: &Section<'_>, key: &'static str) -> Result<(), LoadError> {
        match top.get(key).zip(top.whole_number(key)?) {
            Some((node, 0)) => {
                return Err(node.place.error("a task needs a node", "write 1 or more"));
            }
            Some((node, count)) => self.pool.set("count", Yaml::bare(count), node),
            None => {}
        }
        Ok(())
    }

    /// The fleet file. It is loaded once as `check` would, so that what is still wrong is named.
    pub fn finish(
        self,
        root: &Node,
        loader: Loader<'_>,
        notes: Notes,
    ) -> Result<Import, LoadError> {
        let name = name_of(root);
        let (clouds, mut pool) = clouds::place(&self, &root.place, loader, &notes)?;
        if let Some(idle) = self.pool.find("idle").and_then(|it| it.place.as_ref())
            && pool.get("gpu").is_none()
        {
            let message = "`idle` ends only nodes with GPUs; use `job submit --down`, or set `ttl`";
            notes.warn(idle, message);
        }
        pool.offer("container", Some(self.container));
        pool.append(self.files.to_map());
        pool.offer("env", Some(self.env.to_map()));
        pool.offer("setup", self.setup.as_deref().map(script::literal));

        let mut file = Map::default().with("fleet", &name);
        let job = self.run.map(|run| self.job.with("run", script::literal(&run)));
        let sections = [
            ("clouds", clouds),
            ("pools", Map::default().with(POOL, pool)),
            ("jobs", job.into_iter().map(|job| (&name, job.into())).collect()),
        ];
        for (key, section) in sections.into_iter().filter(|(_, it)| it.entries().next().is_some()) {
            file.blank();
            file.push(key, section);
        }
        let fleet_file = file.to_document(Style::Readable);
        if let Err(error) = loader.parse(&fleet_file, "the fleet file", Path::new(".")) {
            notes.warn(&root.place, format!("fix this in the fleet file: {}", error.message));
        }
        Ok(Import { fleet_file, warnings: notes.finish() })
    }
}

/// The task's `name`, or else that of its file.
fn name_of(root: &Node) -> String {
    let file = root.place.file.path.file_name().unwrap_or_default().to_string_lossy();
    let names = [root.get_str("name"), file.split('.').next()];
    let usable =
        names.into_iter().flatten().find(|it| it.contains(|c: char| c.is_ascii_alphanumeric()));
    Names::default().claim(usable.unwrap_or("task"))
}
