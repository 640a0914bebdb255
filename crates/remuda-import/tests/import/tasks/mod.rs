//! Tasks of SkyPilot and dstack. Each result is loaded with the real drivers, and its scripts are
//! run. Every secret in these tasks has `hush` in it.

mod clouds;
mod dstack;
mod skypilot;

use std::fs;
use std::path::Path;
use std::process::Command;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::load::Loader;
use remuda_core::spec::{Fleet, LoadError, yaml};
use remuda_import::Import;
use serde_json::Value;
use tempfile::TempDir;

type Importer = fn(&Path, Loader<'_>) -> Result<Import, LoadError>;
const SKYPILOT: Importer = remuda_import::skypilot::import;
const DSTACK: Importer = remuda_import::dstack::import;
const CONFIG: &str = ".config/remuda/config.yaml";

/// What the second of two nodes with four GPUs gives a job.
const RANK: [(&str, &str); 11] = [
    ("REMUDA_FLEET", "f"),
    ("REMUDA_JOB", "7"),
    ("REMUDA_ATTEMPT", "1"),
    ("REMUDA_RANK", "1"),
    ("REMUDA_NODE_INDEX", "1"),
    ("REMUDA_NUM_NODES", "2"),
    ("REMUDA_POOL_SIZE", "2"),
    ("REMUDA_NODE_IPS", "192.0.2.1\n192.0.2.2"),
    ("REMUDA_MASTER_ADDR", "192.0.2.1"),
    ("REMUDA_GPUS_PER_NODE", "4"),
    ("REMUDA_HOSTFILE", "/hosts"),
];

struct Home(TempDir);

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::Builder::new().prefix("home").tempdir().unwrap();
        for (name, content) in files {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Self(dir)
    }

    fn try_import(self, importer: Importer, task: impl AsRef<[u8]>) -> Result<Imported, LoadError> {
        let home = self.0.path();
        let environment: Environment =
            [("HOME".to_owned(), home.display().to_string())].into_iter().collect();
        let loader = Loader { kinds: KINDS, environment: &environment };
        fs::write(home.join("train.yaml"), task).unwrap();
        let Import { fleet_file, warnings } = importer(&home.join("train.yaml"), loader)?;
        let warnings: String =
            warnings.iter().map(|it| format!("{}: {}\n", it.line, it.message)).collect();
        let shown =
            format!("{fleet_file}\n{warnings}").replace(&home.display().to_string(), "HOME");
        assert!(!shown.contains("hush"), "{shown}");
        let fleet = loader.parse(&fleet_file, "remuda.yaml", home);
        let fleet = fleet.unwrap_or_else(|error| panic!("{error}\n{shown}"));
        Ok(Imported { file: yaml::read(&fleet_file).unwrap(), fleet, warnings, shown, home: self })
    }

    fn import(self, importer: Importer, task: &str) -> Imported {
        self.try_import(importer, task).unwrap()
    }
}

fn import(importer: Importer, task: &str) -> Imported {
    Home::with(&[]).import(importer, task)
}

fn refusal(importer: Importer, task: &str) -> String {
    let error = Home::with(&[]).try_import(importer, task).err().expect("a refusal");
    format!("{}: {}; {}", error.line.unwrap_or(0), error.message, error.hint.unwrap_or_default())
}

struct Imported {
    home: Home,
    file: Value,
    fleet: Fleet,
    warnings: String,
    /// The fleet file and the warnings.
    shown: String,
}

impl Imported {
    fn pool(&self) -> &Value {
        &self.file["pools"]["workers"]
    }

    #[track_caller]
    fn warns(&self, line: usize, text: &str) {
        let is_it = |it: &str| it.starts_with(&format!("{line}: ")) && it.contains(text);
        assert!(self.warnings.lines().any(is_it), "{line}: {text}\n{}", self.shown);
    }

    fn job_script(&self) -> String {
        self.fleet.filled_job(self.fleet.jobs.values().next().unwrap()).unwrap().run
    }

    /// The status and the output of a script, run as Remuda does.
    fn run(&self, script: &str) -> (i32, String) {
        let mut bash = Command::new("bash");
        let output =
            bash.args(["-ec", script]).current_dir(self.home.0.path()).envs(RANK).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }

    fn run_job(&self) -> (i32, String) {
        self.run(&self.job_script())
    }
}
