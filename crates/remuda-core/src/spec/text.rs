//! From a file, as editors save it, to text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Problem;
use super::error::{Fault, Position};
use crate::Environment;

/// The limit for a file, and for what its aliases or one of its templates expand to.
pub const MAX_BYTES: usize = 4 << 20;

const SAVE_AS_UTF8: &str = "save the file as UTF-8";

/// A file's text, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, Fault> {
    let mut bytes = Vec::new();
    let enough_to_refuse = MAX_BYTES as u64 + 1;
    match File::open(path).and_then(|file| file.take(enough_to_refuse).read_to_end(&mut bytes)) {
        Ok(length) => check_size(length)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Problem::new(format!("cannot be read: {error}")).into()),
    }
    from_bytes(&bytes).map(Some)
}

pub(crate) fn check_size(length: usize) -> Result<(), Problem> {
    if length > MAX_BYTES {
        return Err(Problem::new("larger than the limit of 4 MiB for a file")
            .hint("have `setup` download large data instead"));
    }
    Ok(())
}

/// Drops the byte order mark, and ends every line with LF.
pub fn tidy(text: &str) -> Result<String, Fault> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    match text.split_once('\0') {
        Some((before, _)) => {
            Err(Fault::new(Position::after(before), "not text: it has a NUL byte", SAVE_AS_UTF8))
        }
        None => Ok(text),
    }
}

/// Without a byte order mark, UTF-16 shows in the first character, which is ASCII in YAML.
pub(crate) fn from_bytes(bytes: &[u8]) -> Result<String, Fault> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => from_utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => from_utf16(bytes, u16::from_be_bytes),
        _ => match bytes.utf8_chunks().next() {
            Some(chunk) if !chunk.invalid().is_empty() => Err(broken(chunk.valid(), "UTF-8")),
            chunk => Ok(chunk.map_or("", |chunk| chunk.valid()).to_owned()),
        },
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| broken(&text, "UTF-16"))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(broken(&text, "UTF-16")) }
}

fn broken(before: &str, encoding: &str) -> Fault {
    Fault::new(Position::after(before), format!("not valid {encoding}"), SAVE_AS_UTF8)
}

/// The absolute path of a file that is named in a file in `dir`.
pub(crate) fn locate(
    name: &Path,
    dir: &Path,
    environment: &Environment,
) -> Result<PathBuf, Problem> {
    if name.as_os_str().is_empty() {
        return Err(Problem::new("the file's name is empty"));
    }
    let path = match (name.strip_prefix("~"), environment.home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        (Ok(_), None) => {
            return Err(Problem::new("`~` has no meaning, since HOME is not set")
                .hint("write the whole path"));
        }
        (Err(_), _) => dir.join(name),
    };
    std::path::absolute(path)
        .map_err(|error| Problem::new(format!("cannot find the working directory: {error}")))
}
