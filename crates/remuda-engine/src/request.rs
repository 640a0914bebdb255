//! What a command asks for besides its goal. None of it is stored, so no later run repeats it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Something to do to some of a fleet's nodes or disks, for [`Session::ask`](crate::Session::ask).
///
/// `nodes` are the names of pools or of nodes, and none stands for the whole fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Stop these, keep their disks, and buy nothing.
    Stop { nodes: Vec<String> },
    /// Start these again, and buy nothing.
    Start { nodes: Vec<String> },
    /// Give these fresh machines, as part of an `up`.
    Replace { nodes: Vec<String> },
    /// Delete kept or spared disks that no node uses, by their ids, and buy nothing.
    DeleteVolumes { ids: BTreeSet<String> },
}
