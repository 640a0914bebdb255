//! From a task of SkyPilot to a fleet file.

mod resources;

use std::path::Path;

use remuda_core::load::Loader;
use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::Map;

use crate::Import;
use crate::notes::Notes;
use crate::section::Section;
use crate::source::{Data, Node};
use crate::task::env::{self, Value};
use crate::task::files::Local;
use crate::task::script::Shell;
use crate::task::{self, Task};

const RUN: Shell = Shell {
    tool: "SkyPilot",
    prefixes: &["SKYPILOT_", "SKY_NODE_", "SKY_NUM_"],
    variables: &[
        ("SKYPILOT_NODE_RANK", "\"$REMUDA_RANK\""),
        ("SKYPILOT_NUM_NODES", "\"$REMUDA_NUM_NODES\""),
        ("SKYPILOT_NODE_IPS", "\"$REMUDA_NODE_IPS\""),
        ("SKYPILOT_NUM_GPUS_PER_NODE", "\"$REMUDA_GPUS_PER_NODE\""),
        ("SKYPILOT_TASK_ID", "\"$REMUDA_FLEET-$REMUDA_JOB\""),
        ("PYTHONUNBUFFERED", "1"),
    ],
};
const SETUP: Shell = Shell {
    variables: &[
        ("SKYPILOT_SETUP_NODE_RANK", "\"$REMUDA_NODE_INDEX\""),
        ("SKYPILOT_NUM_NODES", "\"$REMUDA_POOL_SIZE\""),
        ("SKYPILOT_SETUP_NUM_GPUS_PER_NODE", "\"$(nvidia-smi -L 2>/dev/null | grep -c ^GPU)\""),
    ],
    ..RUN
};

const NO_EQUIVALENT: &[(&str, &str)] = &[
    (
        "service",
        "`run` is a job, as under `sky launch`; to keep it running, make it the pool's `start`",
    ),
    ("pool", "set the pool's `count`, and submit jobs with `--nodes 1`"),
    ("volumes", "give the pool `volumes` of its own"),
    ("managed_secrets", "add references to the pool's `env`"),
    ("config", ""),
    ("experimental", ""),
    ("event_callback", ""),
    ("api_server_access", ""),
    ("inputs", ""),
    ("outputs", ""),
    ("job", ""),
];

pub fn import(path: &Path, loader: Loader<'_>) -> Result<Import, LoadError> {
    let (root, notes) = (task::read(path)?, Notes::default());
    let is_dstacks = root.get("type").is_some();
    let has_work = ["resources", "run", "setup", "num_nodes", "workdir", "file_mounts"];
    if is_dstacks || has_work.iter().all(|key| root.get(key).is_none()) {
        let hint = match is_dstacks {
            true => "for a file of dstack's, use `remuda import dstack`",
            false => "a task has `resources`, `setup` or `run`",
        };
        return Err(root.place.error("this is no task of SkyPilot", hint));
    }
    let top = Section::new(&root, "a task")?;
    let mut task = Task::default();
    top.get("name").map(Node::text).transpose()?;
    task.count(&top, "num_nodes")?;
    variables(&top, &mut task, &notes)?;
    let image = resources::read(top.get("resources"), &mut task, &notes)?;
    if let Some(image) = image {
        task.container = container(image, &mut task, &notes);
    }
    uploads(&top, &mut task, loader, &notes)?;

    let script = |key, shell: Shell| -> Result<_, LoadError> {
        let Some(node) = top.get(key) else { return Ok(None) };
        let body = shell.command(node.text()?, node, &task, &notes);
        Ok((!body.trim().is_empty()).then(|| shell.script(&body)))
    };
    (task.setup, task.run) = (script("setup", SETUP)?, script("run", RUN)?);
    top.leave_out(NO_EQUIVALENT, &notes);
    top.finish(&notes);
    task.finish(&root, loader, notes)
}

fn variables(top: &Section<'_>, task: &mut Task, notes: &Notes) -> Result<(), LoadError> {
    fn value(node: &Node) -> Result<Option<&str>, LoadError> {
        if matches!(node.data, Data::Null) { Ok(None) } else { node.text().map(Some) }
    }
    for (name, node) in top.get("envs").map_or(Ok(&[][..]), Node::entries)? {
        task.env.add(name, value(node)?, &node.place, notes);
    }
    match top.get("secrets") {
        // These name secrets that SkyPilot's server keeps, as `secrets:SCOPE.NAME`.
        Some(Node { data: Data::List(items), .. }) => {
            for item in items {
                let name = item.text()?.trim_start_matches("secrets:");
                let name = name.rsplit('.').next().unwrap_or_default();
                task.env.add_secret(name, None, &item.place, notes);
            }
        }
        secrets => {
            for (name, node) in secrets.map_or(Ok(&[][..]), Node::entries)? {
                let name = name.trim_start_matches("secrets:");
                task.env.add_secret(name, value(node)?, &node.place, notes);
            }
        }
    }
    task.env.hide_copies(notes);
    Ok(())
}

/// A container, with the sign-in that SkyPilot takes from three variables.
fn container(image: &str, task: &mut Task, notes: &Notes) -> Map {
    let [username, password, server] = ["USERNAME", "PASSWORD", "SERVER"]
        .map(|part| task.env.take(&format!("SKYPILOT_DOCKER_{part}")));
    let image = match server {
        Some((Value::Text(server), _)) if !image.starts_with(&server) => {
            format!("{server}/{image}")
        }
        Some((Value::Reference(_), place)) => {
            notes.warn(&place, "start the container's `image` with this registry's name");
            image.to_owned()
        }
        _ => image.to_owned(),
    };
    let mut container = Map::default().with("image", image);
    match (password, &username) {
        (Some((Value::Reference(variable), place)), _) => {
            let username = match &username {
                Some((Value::Text(name), _)) => Some(&**name),
                _ => None,
            };
            container.push("registry", env::registry(username, &variable, &place, notes));
        }
        (Some((_, ref place)), _) | (None, &Some((_, ref place))) => {
            notes.warn(place, "a sign-in to the registry without a password is left out");
        }
        (None, None) => {}
    }
    container
}

fn uploads(
    top: &Section<'_>,
    task: &mut Task,
    loader: Loader<'_>,
    notes: &Notes,
) -> Result<(), LoadError> {
    // SkyPilot's paths start in the folder that it is run in, not in the task's.
    let local = |name: &str| Local::new(name, Path::new(""), loader.environment);
    if let Some(node) = top.get("workdir") {
        if node.get("url").is_some() {
            let message =
                "a Git repository as `workdir` is left out; clone it, and name that folder";
            notes.warn(&node.place, message);
        } else {
            let folder = local(node.text()?);
            if folder.path.join(".skyignore").exists()
                && !folder.path.join(".remudaignore").exists()
            {
                let message = "Remuda does not read `.skyignore`; copy it to `.remudaignore`";
                notes.warn(&node.place, message);
            }
            task.files.set_workdir(folder);
        }
    }
    for (target, source) in top.get("file_mounts").map_or(Ok(&[][..]), Node::entries)? {
        let Some(name) = source.as_str().filter(|name| !name.contains("://")) else {
            let message = format!(
                "the bucket or volume at `{target}` has no equivalent, and is left out; \
                 copy data in `setup`, and list results in the job's `outputs`"
            );
            notes.warn(&source.place, message);
            continue;
        };
        let target = match target.strip_prefix("~/sky_workdir") {
            Some("" | "/") => ".",
            rest => rest.and_then(|rest| rest.strip_prefix('/')).unwrap_or(target),
        };
        task.send(local(name), target, &source.place, notes);
    }
    Ok(())
}
