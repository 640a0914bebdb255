//! Starts a node's supervisor, and has one take over from another.
//!
//! Secrets reach a node only in its supervisor's environment, so an update needs a new supervisor.
//! That one is on record before the old one ends, so the node never shows as stopped.

use std::io;

use remuda_core::driver::{CloudError, Power, Status};

use super::progress::Progress;
use super::variables::{Inherited, Variables};
use super::{IDLE_NOTES, RUNNER, container, masks, provision, volumes};
use crate::computer::create::{self, Gate};
use crate::computer::directory::{Entry, NodeRecord, SUPERVISOR};
use crate::computer::ending::Ending;
use crate::computer::process::{Identity, Table};
use crate::computer::{power, refusal};

const SCRIPT: &str = "supervise.sh";
/// A file that is empty until the supervisor has come as far as `start`. Nodes of earlier releases
/// lack it.
const LAUNCHED: &str = "launched";
/// Ends the old supervisor. The new one waits while this note is there.
pub const HANDOVER: Ending = Ending { note: "handover.json", grace: power::GRACE };

/// Starts a supervisor. `carried` are variables that apply where Remuda's own environment lacks
/// them.
pub fn launch(
    node: &Entry,
    record: &NodeRecord,
    inherited: &Inherited,
    carried: &Variables,
) -> io::Result<Gate> {
    let password = container::password(node, inherited)?;
    let secrets = inherited.secret_values(node, record);
    masks::remember(node, secrets.into_iter().chain(password.clone()))?;
    node.remove(container::STATUS)?;
    node.write(SCRIPT, include_bytes!("supervise.sh"))?;
    node.write(RUNNER, remuda_driver_kit::ssh::RUN_SCRIPT.as_bytes())?;
    node.write(LAUNCHED, b"")?;
    let arguments = [Progress::of(node)?.setup_status_file().into()];
    create::launch(node, SCRIPT, &arguments, |program| {
        let mut command = inherited.command(program, node, record);
        command.envs(carried.iter().filter(|(name, _)| !inherited.passed.contains_key(*name)));
        command.envs(password.iter().map(|value| (container::PASSWORD_VARIABLE, value)));
        command
    })
}

pub fn has_launched_start(node: &Entry) -> io::Result<bool> {
    Ok(node.read(LAUNCHED)?.is_none_or(|note| !note.is_empty()))
}

/// Replaces the supervisor that [`Progress`] names as superseded. The caller holds the root's lock.
pub fn replace(node: &Entry, record: &NodeRecord, inherited: &Inherited) -> io::Result<()> {
    // An update from another terminal must not lose the node's `pass_env` values.
    let mut carried = inherited.running_with(node, record);
    carried.retain(|name, _| !record.env.contains_key(name));
    HANDOVER.begin(node)?;
    let gate = launch(node, record, inherited, &carried)?;
    hand_over(node, &Table::read()?)?;
    gate.open()
}

/// Ends the superseded supervisor with its `setup` or `start`, and then lets the new one go on. The
/// caller holds the root's lock.
pub fn hand_over(node: &Entry, table: &Table) -> io::Result<()> {
    let Some(current) = node.load::<Identity>(SUPERVISOR)? else { return Ok(()) };
    let superseded = Progress::of(node)?.superseded;
    if !node.has(HANDOVER.note)? || superseded.as_ref() == Some(&current) {
        return Ok(());
    }
    let is_clear = |table: &Table| {
        let left = HANDOVER.advance(node, |known| {
            table.superseded(&node.path, &current, &[superseded.as_slice(), known].concat())
        });
        left.map(|left| left.is_empty())
    };
    // Twice, as one pass can miss a process that forks and exits while the table is read.
    if is_clear(table)? && is_clear(&Table::read()?)? {
        node.remove(HANDOVER.note)?;
    }
    Ok(())
}

/// Stops or starts a node. The caller holds the root's lock.
pub fn set_power(
    node: &Entry,
    record: &NodeRecord,
    inherited: &Inherited,
    power: Power,
) -> Result<(), CloudError> {
    if power == Power::Off {
        // For a node of an earlier release, only its supervisor knows what to mask.
        let _ = masks::remember(node, inherited.secret_values(node, record));
        return Table::read()
            .and_then(|table| power::stop(node, &table))
            .map(drop)
            .map_err(refusal);
    }
    if node.status().map_err(refusal)? == Status::Active {
        return Ok(());
    }
    provision::variables(&record.env, &inherited.environment)?;
    power::prepare_start(node)?;
    let start = || {
        node.remove(HANDOVER.note)?;
        node.remove(IDLE_NOTES)?;
        // A volume that cannot be linked makes the node unhealthy, and must not keep it stopped.
        let _ = volumes::link_only(node.root(), node, record);
        launch(node, record, inherited, &Variables::new())?.open()
    };
    start().map_err(refusal)
}
