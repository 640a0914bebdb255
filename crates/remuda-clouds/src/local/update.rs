//! Brings a running node to new inputs. Wherever a crash falls, a repeat completes the update.

use std::io;

use remuda_core::driver::{CloudError, ErrorKind, Status, Update};
use remuda_core::spec::Boot;

use super::progress::{Inputs, Progress, Step};
use super::provision::{self, Content};
use super::variables::{Inherited, Variables};
use super::{WORKDIR, container, masks, supervisor, volumes};
use crate::computer::directory::{Entry, NodeRecord, RECORD, Root, SUPERVISOR};
use crate::computer::docker::Docker;
use crate::computer::process::Table;
use crate::computer::refusal;
use crate::computer::volumes::Attached;

/// What the steps are given, with the values of its secrets.
pub struct Wanted<'a> {
    boot: &'a Boot,
    variables: Variables,
    pub files: Vec<Content>,
    docker: Option<Docker>,
}

impl<'a> Wanted<'a> {
    /// Reads the secrets, so that a missing one is found before anything changes.
    pub fn gather(boot: &'a Boot, inherited: &Inherited) -> Result<Self, CloudError> {
        let variables = provision::variables(&boot.env, &inherited.environment)?;
        let files = provision::files(boot, &inherited.environment)?;
        let docker = boot.container.as_ref().map(|it| container::prepare(it, inherited));
        Ok(Self { boot, variables, files, docker: docker.transpose()? })
    }

    pub fn inputs(&self, node: &Entry) -> Inputs {
        let volumes = self.boot.volumes.iter().map(|volume| volume.name.as_str());
        let scripts = [&self.boot.setup, &self.boot.start].map(Option::as_deref);
        let mut inputs = digests(node, &self.variables, volumes, Some(&self.files), scripts);
        inputs.extend(self.boot.workdir.map(|snapshot| (Step::Workdir, snapshot.to_string())));
        if let Some(container) = &self.boot.container {
            let made_from = serde_json::json!([container.image, container.shm_size]).to_string();
            inputs.insert(Step::Container, masks::digest(node, made_from.as_bytes()));
        }
        inputs
    }

    pub fn configure_container(
        &self,
        node: &Entry,
        record: &NodeRecord,
        inherited: &Inherited,
    ) -> io::Result<()> {
        let wanted = self.boot.container.as_ref().zip(self.docker.as_ref());
        container::configure(node, record, inherited, wanted)
    }

    pub fn write_scripts(&self, node: &Entry) -> io::Result<()> {
        let Boot { setup, start, workdir, .. } = self.boot;
        let workdir = &workdir.map(|snapshot| format!("{snapshot}\n"));
        for (name, script) in [("setup", setup), ("start", start), (WORKDIR, workdir)] {
            match script {
                Some(script) => node.write(name, script.as_bytes())?,
                None => node.remove(name)?,
            }
        }
        Ok(())
    }

    pub fn remember_secret_files(&self, node: &Entry) -> io::Result<()> {
        let secret = self.files.iter().filter(|file| file.is_secret);
        masks::remember(node, secret.map(|file| file.text.clone()))
    }
}

fn digests<'a>(
    node: &Entry,
    variables: &Variables,
    volumes: impl Iterator<Item = &'a str>,
    files: Option<&[Content]>,
    [setup, start]: [Option<&str>; 2],
) -> Inputs {
    let mut volumes: Vec<_> = volumes.collect();
    volumes.sort_unstable();
    let digest = |value: serde_json::Value| masks::digest(node, value.to_string().as_bytes());
    Inputs::from([
        (Step::Environment, digest(serde_json::json!(variables))),
        (Step::Volumes, digest(serde_json::json!(volumes))),
        (Step::Files, digest(serde_json::json!(files))),
        (Step::Setup, digest(setup.into())),
        (Step::Start, digest(start.into())),
    ])
}

/// The inputs of a node that an earlier release made, as far as the node shows them.
fn infer_inputs(
    node: &Entry,
    record: &NodeRecord,
    inherited: &Inherited,
    wanted: &Wanted,
) -> io::Result<Inputs> {
    let mut variables = provision::known_variables(&record.env, &inherited.environment);
    let running = inherited.running_with(node, record);
    variables.extend(running.into_iter().filter(|(name, _)| record.env.contains_key(name)));
    let files = provision::are_placed(node, &wanted.files).then_some(&wanted.files[..]);
    let script =
        |name| Ok::<_, io::Error>(node.read(name)?.and_then(|it| String::from_utf8(it).ok()));
    let (setup, start) = (script("setup")?, script("start")?);
    let volumes = volumes::first_links(node)?;
    let volumes = volumes.iter().map(String::as_str);
    Ok(digests(node, &variables, volumes, files, [setup.as_deref(), start.as_deref()]))
}

pub fn apply(
    root: &Root,
    id: &str,
    update: &Update,
    inherited: &Inherited,
) -> Result<(), CloudError> {
    let wanted = Wanted::gather(&update.boot, inherited)?;
    let _lock = root.lock().map_err(refusal)?;
    let (node, mut record) = root.node(id)?;
    if node.status().map_err(refusal)? != Status::Active {
        return Err(CloudError::new(ErrorKind::Unreachable, format!("{id} is not running")));
    }
    advance(root, &node, &mut record, update, &wanted, inherited).map_err(refusal)
}

fn advance(
    root: &Root,
    node: &Entry,
    record: &mut NodeRecord,
    update: &Update,
    wanted: &Wanted,
    inherited: &Inherited,
) -> io::Result<()> {
    if node.has(supervisor::HANDOVER.note)? {
        supervisor::hand_over(node, &Table::read()?)?;
    }
    let mut progress = Progress::of(node)?;
    let inputs = wanted.inputs(node);
    let mut had = match progress.inputs.take() {
        Some(had) => had,
        None => infer_inputs(node, record, inherited, wanted)?,
    };
    let changed = inputs.iter().find(|(step, digest)| had.get(step) != Some(digest));
    let repeated = match progress.setup_status(node)? {
        Some(1..) => Some(Step::Setup),
        Some(0) if update.restarts => Some(Step::Start),
        _ => None,
    };
    let dropped = had.keys().copied().find(|step| !inputs.contains_key(step));
    let failed = matches!(container::status(node)?, Some(1..)).then_some(Step::Container);
    let first = [changed.map(|(step, _)| *step), repeated, dropped, failed];
    let first = first.into_iter().flatten().min();
    let current = node.load(SUPERVISOR)?;

    // A secret may be found in another place now, with the same value.
    masks::remember(node, inherited.secret_values(node, record))?;
    had.retain(|step, _| first.is_none_or(|first| *step < first));
    (progress.inputs, progress.failure) = (Some(had), None);
    progress.store(node)?;
    record.env.clone_from(&update.boot.env);
    record.volumes = Some(volumes_of(record, update));
    node.store(RECORD, record)?;

    if let Some(first) = first {
        progress.failure = prepare(root, node, record, wanted, first).err();
        if progress.failure.is_some() {
            return progress.store(node);
        }
        wanted.write_scripts(node)?;
        progress.reruns += u32::from(first <= Step::Setup);
        progress.inputs = Some(inputs);
        progress.superseded.clone_from(&current);
        progress.store(node)?;
    }
    wanted.configure_container(node, record, inherited)?;
    match progress.superseded == current {
        true => supervisor::replace(node, record, inherited),
        false => Ok(()),
    }
}

/// The node's volumes after an update, without those that the pool no longer has.
fn volumes_of(record: &NodeRecord, update: &Update) -> Attached {
    let mut volumes = record.volumes.clone().unwrap_or_default();
    volumes.extend(update.volumes.iter().map(|(name, volume)| (name.clone(), volume.id.clone())));
    volumes.retain(|name, _| update.boot.volumes.iter().any(|volume| volume.name == *name));
    volumes
}

/// Does the steps before `setup`, or says which of them failed.
fn prepare(
    root: &Root,
    node: &Entry,
    record: &NodeRecord,
    wanted: &Wanted,
    first: Step,
) -> Result<(), String> {
    volumes::link_only(root, node, record).map_err(|error| format!("`volumes` failed: {error}"))?;
    if first <= Step::Files {
        (wanted.remember_secret_files(node))
            .and_then(|()| provision::keep_possible_edits(node, &wanted.files))
            .and_then(|()| provision::place(node, &wanted.files))
            .map_err(|error| format!("`files` failed: {error}"))?;
    }
    Ok(())
}
