//! What lab tests hold a fake to: a vendor's SDK, or its specification.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Runs a script of `labs/sdks.d/` with a cloud's SDK, and returns what it printed. Installs the
/// SDK if need be, and panics unless the script succeeds.
pub fn run_sdk(cloud: &str, script: &str, args: &[&str]) -> String {
    let output = Command::new(format!("{REPOSITORY}/labs/sdks"))
        .args(["python", cloud, &format!("{REPOSITORY}/labs/sdks.d/{script}")])
        .args(args)
        .stdin(Stdio::null())
        .output()
        .expect("labs/sdks starts");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "labs/sdks.d/{script} failed:\n{errors}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A file or folder that is not ours to publish, such as `specs/digitalocean/openapi.json`.
/// Panics if it is absent.
pub fn shared(relative: &str) -> PathBuf {
    let chosen = std::env::var_os("REMUDA_SHARED").map(PathBuf::from);
    let path = chosen.unwrap_or_else(|| Path::new(REPOSITORY).join("../shared")).join(relative);
    assert!(path.exists(), "there is no {}: set REMUDA_SHARED to its folder", path.display());
    path
}
