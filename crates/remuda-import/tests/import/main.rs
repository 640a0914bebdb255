//! What the importers make of small files.

mod occopus;
mod tasks;
