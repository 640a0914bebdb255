//! Turns other tools' files into fleet files. It reads files, and calls nothing.
//!
//! Internal to Remuda: no part of this is a stable API.

pub mod dstack;
mod names;
mod notes;
pub mod occopus;
mod section;
mod shell;
pub mod skypilot;
mod source;
mod task;

use std::fmt;

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Import {
    /// The fleet file, as YAML.
    pub fleet_file: String,
    /// The warnings, in the order of their files and lines.
    pub warnings: Vec<Warning>,
}

/// Something that was left out or changed, or that is still to be filled in.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Warning {
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}
