//! The end of a log, for a message.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// How much of the log is read: far more than goes into a message, so that no secret is cut in two
/// where it would show.
const READ_BYTES: u64 = 64 << 10;

pub fn with_tail(
    message: String,
    what: &str,
    file: &Path,
    mask: impl Fn(&str) -> String,
) -> String {
    let text = last_bytes(file, READ_BYTES).unwrap_or_default();
    remuda_driver_kit::tail::with_tail(message, what, &mask(&text))
}

pub fn last_bytes(path: &Path, most: u64) -> io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
