//! Starts a guest's QEMU, for the first time or again.

use std::ffi::OsString;
use std::io;

use remuda_core::driver::CloudError;
use serde::{Deserialize, Serialize};

use super::blueprint::Guest;
use super::command::{self, Wiring};
use super::image::Overlay;
use super::tools::Tools;
use super::{ISOLATED, Setup, disks, monitor, ports};
use crate::computer::directory::{Entry, LOG, NodeRecord, RECORD};
use crate::computer::{create, power, refusal, volumes};

const BOOT: &str = "boot.sh";
const FILE: &str = "launch.json";
/// How many volumes can be added to a guest between two starts. Each free slot slows its boot.
const SPARE_SLOTS: usize = 8;

/// What a guest's QEMU was last started with. Guests that an earlier release started have none.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// The guest as it was created.
    pub guest: Guest,
    pub is_restart: bool,
    /// The guest is paused, before its first instruction, until it has these volumes.
    pub awaited: Vec<String>,
    /// The slots that take a volume while QEMU runs, and the name of the volume in each.
    pub slots: Vec<Option<String>>,
}

impl Launch {
    pub fn new(guest: Guest, awaited: Vec<String>) -> Self {
        let slots = vec![None; (awaited.len() + SPARE_SLOTS).min(command::MOST_SLOTS)];
        Self { guest, is_restart: false, awaited, slots }
    }

    pub fn of(node: &Entry) -> io::Result<Option<Self>> {
        node.load(FILE)
    }

    pub fn store(&self, node: &Entry) -> io::Result<()> {
        node.store(FILE, self)
    }

    /// Starts QEMU. With an `overlay`, the guest first gets a new disk to boot from.
    pub fn run(
        &self,
        node: &Entry,
        record: &NodeRecord,
        setup: &Setup,
        tools: Tools,
        overlay: Option<Overlay>,
    ) -> io::Result<()> {
        let attached = record.volumes.clone().unwrap_or_default();
        disks::link(node, &attached)?;
        // Volumes keep their order, and those that came later follow.
        let mut volumes: Vec<_> = attached.into_keys().collect();
        let position = |name: &String| self.guest.disks.iter().position(|it| it.volume == *name);
        volumes.sort_by_key(|name| position(name).unwrap_or(usize::MAX));
        let wiring = Wiring {
            isolated: record.attributes.get(ISOLATED).map_or(setup.isolated, |it| it == "true"),
            emulate: setup.emulate,
            address: record.address,
            forwards: ports::forwards_of(record).collect(),
            volumes,
            free_slots: self.slots.len(),
            is_paused: !self.awaited.is_empty(),
        };
        let mut arguments: Vec<OsString> = match overlay {
            Some(Overlay { backing_format, bytes }) => vec![
                "new".into(),
                tools.img.into(),
                self.guest.image.disk.clone().into(),
                backing_format.into(),
                bytes.to_string().into(),
            ],
            None => vec!["again".into()],
        };
        arguments.push(tools.system.into());
        arguments.extend(command::options(&self.guest, &wiring));

        self.store(node)?;
        node.remove(LOG)?;
        monitor::reset(node)?;
        node.write(BOOT, include_bytes!("boot.sh"))?;
        let gate = create::launch(node, BOOT, &arguments, |program| {
            let mut command = node.command(program);
            let passed = |(name, _): &(&str, &str)| {
                matches!(*name, "PATH" | "LD_LIBRARY_PATH") || name.starts_with("QEMU_")
            };
            command.envs(setup.environment.vars().filter(passed));
            command
        });
        gate?.open()
    }
}

/// Starts a guest that does not run. The caller holds the root's lock.
pub fn again(node: &Entry, mut record: NodeRecord, setup: &Setup) -> Result<(), CloudError> {
    let (root, tools) = (node.root(), setup.tools()?);
    let guest = match Launch::of(node).map_err(refusal)? {
        Some(last) => last.guest,
        None => setup.built.guest_for(node, &record)?,
    };
    power::prepare_start(node)?;
    let attached = record.volumes.get_or_insert_default();
    // A volume that is gone would keep the guest from its other disks.
    attached.retain(|_, id| !matches!(root.volume(id), Ok(None)));
    volumes::check_released(root, node, attached, Entry::is_running)?;

    let launch = Launch { is_restart: true, ..Launch::new(guest, Vec::new()) };
    (ports::renew(node, &mut record).and_then(|()| node.store(RECORD, &record)))
        .and_then(|()| launch.run(node, &record, setup, tools, None))
        .map_err(refusal)
}
