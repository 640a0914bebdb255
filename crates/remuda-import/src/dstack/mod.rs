//! From a task, a service or a dev environment of dstack to a fleet file.

mod resources;
mod variables;

use std::path::Path;
use std::time::Duration;

use remuda_core::load::Loader;
use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::Yaml;
use remuda_core::units::HumanDuration;

use crate::Import;
use crate::notes::Notes;
use crate::section::{Section, boolean};
use crate::shell::shell_word;
use crate::source::Node;
use crate::task::files::Local;
use crate::task::script::Shell;
use crate::task::{self, Task, values};

const RUN: Shell = Shell {
    tool: "dstack",
    prefixes: &["DSTACK_"],
    variables: &[
        ("DSTACK_NODE_RANK", "\"$REMUDA_RANK\""),
        ("DSTACK_NODES_NUM", "\"$REMUDA_NUM_NODES\""),
        ("DSTACK_NODES_IPS", "\"$REMUDA_NODE_IPS\""),
        ("DSTACK_MASTER_NODE_IP", "\"$REMUDA_MASTER_ADDR\""),
        ("DSTACK_GPUS_PER_NODE", "\"$REMUDA_GPUS_PER_NODE\""),
        ("DSTACK_GPUS_NUM", "\"$((REMUDA_GPUS_PER_NODE * REMUDA_NUM_NODES))\""),
        ("DSTACK_MPI_HOSTFILE", "\"$REMUDA_HOSTFILE\""),
        ("DSTACK_RUN_NAME", "\"$REMUDA_FLEET\""),
        ("DSTACK_RUN_ID", "\"$REMUDA_FLEET-$REMUDA_JOB\""),
        ("DSTACK_JOB_ID", "\"$REMUDA_FLEET-$REMUDA_JOB-$REMUDA_RANK-$REMUDA_ATTEMPT\""),
        ("DSTACK_REPO_DIR", "\"$PWD\""),
    ],
};
const INIT: Shell = Shell {
    variables: &[("DSTACK_RUN_NAME", "\"$REMUDA_FLEET\""), ("DSTACK_REPO_DIR", "\"$PWD\"")],
    ..RUN
};

const IN_SETUP: &str = "install it in `setup`, or give the pool a `container` that has it";
const NO_EQUIVALENT: &[(&str, &str)] = &[
    ("python", IN_SETUP),
    ("nvcc", IN_SETUP),
    ("docker", "install Docker in `setup`"),
    ("volumes", "give the pool `volumes` of its own"),
    ("replicas", "make the job's `run` the pool's `start`, and set its `count`"),
    ("probes", "see the pool's `ready`"),
    ("utilization_policy", "see the pool's `idle`"),
    ("ide", "connect over SSH"),
    ("startup_order", "all ranks start together"),
];
const LEFT_OUT: [&str; 23] = [
    "user",
    "privileged",
    "home_dir",
    "single_branch",
    "priority",
    "dstack",
    "setup",
    "version",
    "gateway",
    "strip_prefix",
    "model",
    "https",
    "auth",
    "scaling",
    "rate_limits",
    "router",
    "reservation",
    "stop_duration",
    "creation_policy",
    "schedule",
    "fleets",
    "instances",
    "backend_options",
];

pub fn import(path: &Path, loader: Loader<'_>) -> Result<Import, LoadError> {
    let (root, notes) = (task::read(path)?, Notes::default());
    let top = Section::new(&root, "a run")?;
    let kind = top.require("type")?;
    if !matches!(kind.text()?, "task" | "service" | "dev-environment") {
        let hint = "import the task that uses it; its fleet file has the machines too";
        return Err(kind
            .place
            .error("only a task, a service or a dev environment is imported", hint));
    }
    if let Some(groups) = top
        .get("groups")
        .or(root.get("replicas").filter(|it| it.items().iter().any(|it| it.get("count").is_some())))
    {
        let hint = "a job runs on one pool; save each group as a run of its own, and import each";
        return Err(groups.place.error("groups of nodes have no equivalent", hint));
    }
    if kind.text()? == "service" {
        let message = "a service becomes a job, with no gateway; to keep it running, make its `run` the pool's `start`";
        notes.warn(&kind.place, message);
    }
    let mut task = Task::default();
    top.get("name").map(Node::text).transpose()?;
    task.count(&top, "nodes")?;
    variables::read(&top, &mut task, &notes)?;
    resources::read(&top, &mut task, &notes)?;
    limits(&top, &mut task, &notes)?;
    uploads(&top, &mut task, path.parent().unwrap_or(Path::new("")), loader, &notes)?;
    scripts(&top, &mut task, &notes)?;
    ports(&top, &notes);
    top.leave_out(NO_EQUIVALENT, &notes);
    top.leave_out(&LEFT_OUT.map(|key| (key, "")), &notes);
    top.finish(&notes);
    task.finish(&root, loader, notes)
}

/// dstack reaches ports over SSH or behind a sign-in. A pool's `ports` would open them to everyone.
fn ports(top: &Section<'_>, notes: &Notes) {
    for node in top.items("ports").iter().chain(top.get("port")) {
        let port = node.as_str().or(node.get_str("container_port")).unwrap_or("PORT");
        let port = port.rsplit(':').next().unwrap_or_default();
        let message = format!(
            "port {port} stays closed, as under dstack; reach it with \
             `remuda forward workers-0 {port}`, or open it with `ports: [22, {port}]`"
        );
        notes.warn(&node.place, message);
    }
}

fn limits(top: &Section<'_>, task: &mut Task, notes: &Notes) -> Result<(), LoadError> {
    let is_off =
        |node: &Node| node.as_str().is_some_and(|it| it == "-1" || boolean(it) == Some(false));
    let seconds = |node| values::duration(node, Duration::from_secs(1));
    let is_interactive = top.node.get_str("type") == Some("dev-environment");
    // A dev environment is never idle to dstack, but only inactive.
    let (idle, other) = match is_interactive {
        true => ("inactivity_duration", "idle_duration"),
        false => ("idle_duration", "inactivity_duration"),
    };
    top.leave_out(&[(other, "")], notes);
    match top.get(idle) {
        Some(node) if !is_off(node) => task.pool.set("idle", values::idle(seconds(node)?), node),
        None if !is_interactive && task.pool.get("gpu").is_some() => {
            task.pool.or_default("idle", "5m")
        }
        _ => {}
    }
    if is_interactive {
        top.leave_out(&[("max_duration", "set the fleet's `ttl`"), ("retry", "")], notes);
        return Ok(());
    }
    if let Some(node) = top.get("max_duration").filter(|it| !is_off(it)) {
        task.job.push("timeout", HumanDuration::new(seconds(node)?).to_string());
    }
    let retry = top.get("retry").filter(|it| !is_off(it));
    let events = retry.and_then(|it| it.get("on_events")).map(Node::items);
    let is_interruption = |event: &Node| event.as_str() == Some("interruption");
    if retry.is_none() || events.is_some_and(|all| !all.iter().any(is_interruption)) {
        task.job.push("retries", Yaml::bare(0));
    }
    if let Some(node) = retry.filter(|it| {
        it.get("duration").is_some() || !events.is_some_and(|all| all.iter().all(is_interruption))
    }) {
        let message = "`retry` holds only for a lost node, and by count; `up --wait-for-capacity` waits for machines";
        notes.warn(&node.place, message);
    }
    Ok(())
}

fn uploads(
    top: &Section<'_>,
    task: &mut Task,
    base: &Path,
    loader: Loader<'_>,
    notes: &Notes,
) -> Result<(), LoadError> {
    let working_dir = top.node.get_str("working_dir");
    let repos = top.items("repos").iter().map(|node| (node, Some(".")));
    for (node, default) in repos.chain(top.items("files").iter().map(|node| (node, None))) {
        let (source, target) = match node.as_str() {
            Some(text) => {
                text.split_once(':').map_or((Some(text), None), |it| (Some(it.0), Some(it.1)))
            }
            None => (node.get_str("local_path"), node.get_str("path")),
        };
        let is_url = node.as_str().is_some_and(|it| it.contains("://") || it.starts_with("git@"));
        let Some(source) = source.filter(|_| !is_url) else {
            notes.warn(
                &node.place,
                "a repository's URL is left out; clone it, and name that folder as `workdir`",
            );
            continue;
        };
        if node.as_str().is_none() {
            let section = Section::new(node, "a repo or a file")?;
            let _ = (section.get("local_path"), section.get("path"));
            let advice = "the folder is sent as it is";
            section.leave_out(&[("branch", advice), ("hash", advice), ("if_exists", "")], notes);
            section.finish(notes);
        }
        let target = target.or(default).unwrap_or(source);
        let target = if Some(target) == working_dir { "." } else { target };
        task.send(Local::new(source, base, loader.environment), target, &node.place, notes);
    }
    Ok(())
}

fn scripts(top: &Section<'_>, task: &mut Task, notes: &Notes) -> Result<(), LoadError> {
    let mut start = String::new();
    if let Some(node) = top.get("working_dir") {
        if task.files.is_empty() {
            let folder = node.text()?;
            let folder = folder
                .strip_prefix("~/")
                .map_or_else(|| shell_word(folder), |rest| format!("~/{}", shell_word(rest)));
            start = format!("mkdir -p -- {folder} && cd -- {folder} || exit\n");
        } else {
            notes.warn(
                &node.place,
                "`working_dir` is left out: commands start where the files are sent, in `~`",
            );
        }
    }
    if let Some(node) = top.get("shell").filter(|it| {
        !it.as_str().is_some_and(|it| matches!(it.rsplit('/').next(), Some("sh" | "bash")))
    }) {
        notes.warn(&node.place, "`shell` is left out: commands run under bash");
    }
    let read = |key, shell: &Shell| -> Result<Vec<_>, LoadError> {
        let command = |node: &Node| {
            let text = variables::without_arguments(node, notes)?;
            Ok(shell.command(&text, node, task, notes))
        };
        top.items(key).iter().map(command).collect()
    };
    let (init, commands) = (chain(&read("init", &INIT)?), read("commands", &RUN)?);
    let mut run = match top.get("entrypoint") {
        // The commands are then the entrypoint's arguments.
        Some(node) => {
            let program = RUN.command(node.text()?, node, task, notes);
            commands.iter().fold(program, |line, word| format!("{line} {}", shell_word(word)))
        }
        None => chain(&commands),
    };
    if let Some(node) = top.get("stop_criteria").filter(|it| it.as_str() != Some("all-done")) {
        let mut message =
            "`stop_criteria` has no equivalent: a job ends when all of its ranks have".to_owned();
        // MPI's workers only wait for `mpirun` to log in, and would keep the job running for ever.
        if run.contains("mpirun") && run.contains("sleep infinity") {
            run = run.replace("sleep infinity", "true");
            message += ", so `sleep infinity` is replaced by `true`";
        }
        notes.warn(&node.place, message);
    }
    if run.is_empty() && top.node.get_str("type") != Some("dev-environment") {
        notes.warn(
            &top.node.place,
            "there are no `commands`, and so no job; an image's own command is not run",
        );
    }
    task.setup = (!init.is_empty()).then(|| INIT.script(&format!("{start}{init}")));
    task.run = (!run.is_empty()).then(|| RUN.script(&format!("{start}{run}")));
    Ok(())
}

/// The commands as one script. As under dstack, one that fails ends it, but a line within one does not.
fn chain(commands: &[String]) -> String {
    let commands: Vec<_> =
        commands.iter().map(|it| it.trim()).filter(|it| !it.is_empty()).collect();
    let Some((last, others)) = commands.split_last() else { return String::new() };
    let checked = others.iter().map(|command| match command.ends_with('&') {
        true => format!("{command}\n"),
        // `||` cannot follow a comment or a here-document, and would switch off a block's `set -e`.
        false if command.contains(['\n', '#', ';']) => format!("{command}\n(exit $?) || exit\n"),
        false => format!("{command} || exit\n"),
    });
    checked.collect::<String>() + last
}
