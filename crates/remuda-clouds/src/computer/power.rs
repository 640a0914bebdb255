//! Stops a node's processes and leaves its directory, from which it can be started again.

use std::io;
use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind};

use super::directory::{Entry, STOPPING, SUPERVISOR};
use super::ending::Ending;
use super::process::Table;
use super::{docker, refusal};

/// The time that a node's work gets to save itself, when the node is stopped or updated.
pub const GRACE: Duration = Duration::from_secs(10);

const STOP: Ending = Ending { note: STOPPING, grace: GRACE };

/// Begins or continues a stop, and returns whether it is complete. The caller holds the root's
/// lock. The node is listed as stopping until then.
pub fn stop(node: &Entry, table: &Table) -> io::Result<bool> {
    let supervisor = node.load(SUPERVISOR)?;
    let is_clear = |table: &Table| {
        let left =
            STOP.advance(node, |known| table.members(&node.path, supervisor.as_ref(), known));
        left.map(|left| left.is_empty())
    };
    // Twice, as one pass can miss a process that forks and exits while the table is read.
    if !(is_clear(table)? && is_clear(&Table::read()?)?) {
        return Ok(false);
    }
    docker::stop(node)?;
    node.remove(STOPPING).map(|()| true)
}

/// Readies a node that does not run for a new supervisor. It is busy while any process is left of
/// the last one, since two copies of its work must not run at once.
pub fn prepare_start(node: &Entry) -> Result<(), CloudError> {
    if !node.has(SUPERVISOR).map_err(refusal)? {
        let message = format!("{} was never completed: replace it with `up --replace`", node.id);
        return Err(CloudError::new(ErrorKind::Invalid, message));
    }
    match Table::read().and_then(|table| stop(node, &table)).map_err(refusal)? {
        true => Ok(()),
        false => Err(still_stopping(node)),
    }
}

pub fn still_stopping(node: &Entry) -> CloudError {
    CloudError::new(ErrorKind::Busy, format!("{} is still stopping", node.id))
}
