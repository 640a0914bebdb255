//! The user's Docker, and the containers that it holds for a node.
//!
//! A node that may have containers has a note in `containers/`, from before the first is made
//! until the last is gone. It is outside the node's directory, which somebody may remove by hand.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use remuda_core::Environment;
use remuda_core::spec::Problem;
use serde::{Deserialize, Serialize};

use super::directory::{Entry, cannot, if_present, make_private};

const SHELF: &str = "containers";
const HOST: &str = "DOCKER_HOST";
/// What the client needs to find its settings and its credential helpers.
const CLIENT_VARIABLES: &[&str] =
    &["DBUS_SESSION_BUS_ADDRESS", "DOCKER_CONFIG", HOST, "HOME", "PATH", "XDG_RUNTIME_DIR"];
/// Gives the owner of a node's directory what root has made there and on its volumes.
const GIVE_BACK: &str = r#"owner=$(stat -c %u:%g "$1") || exit
for folder in "$1" "$1"/files/volumes/*; do
    [ ! -d "$folder" ] || find "$folder/" -xdev -exec chown -h "$owner" {} +
done"#;

/// The environment with which `docker` reaches one daemon, whichever the user chooses later.
#[derive(Clone, Serialize, Deserialize)]
pub struct Docker {
    pub variables: BTreeMap<String, String>,
}

/// The name of a node's present container.
pub fn name(node: &Entry) -> String {
    format!("remuda-{}", node.id)
}

/// The label on every container of a node.
pub fn label(node: &Entry) -> String {
    format!("remuda.node={}", node.id)
}

fn note(node: &Entry) -> PathBuf {
    node.root().path().join(SHELF).join(&node.id)
}

impl Docker {
    /// The daemon that the user's `docker` talks to, if that answers.
    pub fn find(environment: &Environment) -> Result<Self, Problem> {
        let is_needed = |name: &str| CLIENT_VARIABLES.contains(&name) || name == "DOCKER_CONTEXT";
        let variables = environment.vars().filter(|(name, _)| is_needed(name));
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut docker = Self { variables: variables.collect() };
        let problem = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Problem::new("`docker` is not on PATH")
                .hint("install Docker Engine, or remove `container`"),
            _ => Problem::new(error.to_string()).hint("start Docker, and see that you may use it"),
        };
        let host = docker.run(&["context", "inspect", "-f", "{{.Endpoints.docker.Host}}"]);
        let host = host.map_err(problem)?;
        if host.contains("://") && !host.starts_with("unix://") {
            return Err(Problem::new("Docker is set to a daemon that is reached over the network")
                .hint("a local node's folder is here: choose this computer's `docker context`"));
        }
        docker.variables.remove("DOCKER_CONTEXT");
        docker.variables.extend((!host.is_empty()).then(|| (HOST.to_owned(), host)));
        docker.run(&["version"]).map_err(problem)?;
        Ok(docker)
    }

    /// The Docker that may have containers of this node.
    pub fn of(node: &Entry) -> io::Result<Option<Self>> {
        let path = note(node);
        let bytes = if_present(fs::read(&path)).map_err(cannot("read", &path))?;
        let read = bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        read.map_err(|error| cannot("read", &path)(error.into()))
    }

    /// Notes that the node may have containers. One that has had any stays with their daemon.
    pub fn assign(&self, node: &Entry) -> io::Result<Self> {
        let mut docker = self.clone();
        let earlier = Self::of(node)?.and_then(|mut it| it.variables.remove_entry(HOST));
        docker.variables.extend(earlier);
        let path = note(node);
        make_private(&node.root().path().join(SHELF))?;
        let mut file = node.scratch(b"")?;
        file.write_all(&serde_json::to_vec_pretty(&docker)?)?;
        file.as_file().sync_all()?;
        file.persist(&path).map_err(|error| cannot("write", &path)(error.error))?;
        Ok(docker)
    }

    fn run(&self, arguments: &[&str]) -> io::Result<String> {
        let mut command = Command::new("docker");
        command.args(arguments).env_clear().envs(&self.variables).current_dir(Path::new("/"));
        let output = (command.stdin(Stdio::null()).process_group(0).output())
            .map_err(cannot("run", Path::new("docker")))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(format!(
                "`docker {}` fails: {}",
                arguments[0],
                said.trim()
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// Runs `command` on the node's containers that `ps` lists with `flags`, if there are any.
    fn on_each(&self, node: &Entry, flags: &str, command: &[&str]) -> io::Result<()> {
        let ids = self.run(&["ps", flags, "--filter", &format!("label={}", label(node))])?;
        let arguments: Vec<_> = command.iter().copied().chain(ids.split_whitespace()).collect();
        if ids.is_empty() { Ok(()) } else { self.run(&arguments).map(drop) }
    }

    /// Makes the node's files the user's again, who could not delete those of root.
    fn give_back(&self, node: &Entry) -> io::Result<String> {
        let (name, label, path) = (name(node), label(node), node.path.to_string_lossy());
        let image = self.run(&["container", "inspect", "-f", "{{.Image}}", &name])?;
        let options = ["run", "--rm", "--label", &label, "--user", "0:0", "--network", "none"];
        let mounts = ["--volumes-from", &name, "--entrypoint", "/bin/sh"];
        self.run(&[&options[..], &mounts, &[&image, "-c", GIVE_BACK, "sh", &path]].concat())
    }
}

pub fn may_have_containers(node: &Entry) -> bool {
    note(node).exists()
}

/// Stops a node's container, which keeps its files as a stopped machine keeps its disk.
pub fn stop(node: &Entry) -> io::Result<()> {
    Docker::of(node)?.map_or(Ok(()), |docker| docker.on_each(node, "-q", &["stop"]))
}

/// Removes every container that a node has had. None of the node's processes may be left.
pub fn remove(node: &Entry) -> io::Result<()> {
    let Some(docker) = Docker::of(node)? else { return Ok(()) };
    docker.on_each(node, "-q", &["stop", "-t", "2"])?;
    // It fails if no container ever ran. If it was needed, the directory's removal fails too.
    if node.path.exists() {
        let _ = docker.give_back(node);
    }
    docker.on_each(node, "-aq", &["rm", "-f", "-v"])?;
    let path = note(node);
    if_present(fs::remove_file(&path)).map(drop).map_err(cannot("remove", &path))
}
