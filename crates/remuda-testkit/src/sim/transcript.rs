//! Writes down all that happened in a simulation, so that two commits' behaviour can be compared.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use remuda_core::state::Table;
use serde::Serialize;

use super::{CLOUDS, Sim};

/// Appends the events, the calls and the final ledger to a file named after the test and the seed.
pub async fn write(sim: &Sim, seed: u64, folder: &Path) {
    let mut lines = vec![sim.log()];
    for name in CLOUDS {
        lines.extend(
            sim.cloud(name).calls.iter().map(|(at, call)| format!("{} {name} {call}", at.0)),
        );
    }
    let state = sim.state().await;
    lines.extend(rows(&state.clouds).chain(rows(&state.shapes)).chain(rows(&state.nodes)));
    lines.extend(rows(&state.intents).chain(rows(&state.records)).chain(rows(&state.terms)));
    // Each ledger has an owner id of its own.
    let text = lines.join("\n").replace(&sim.ledger.owner().to_string(), "OWNER");

    let test = std::thread::current().name().unwrap_or_default().replace("::", ".");
    fs::create_dir_all(folder).unwrap();
    let file =
        OpenOptions::new().create(true).append(true).open(folder.join(format!("{test}.{seed}")));
    writeln!(file.unwrap(), "{text}").unwrap();
}

fn rows<K: Ord + Serialize, V: Serialize, I>(
    table: &Table<K, V, I>,
) -> impl Iterator<Item = String> {
    table.iter().map(|row| serde_json::to_string(&row).unwrap())
}
