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

/// Ends every line with LF, and drops the byte order mark of text that a program has decoded.
pub fn tidy(text: &str) -> Result<String, Fault> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    match text.split_once('\0') {
        Some((before, _)) => {
            Err(Fault::new(Position::after(before), "not text: it has a NUL byte", SAVE_AS_UTF8))
        }
        None => Ok(text),
    }
}

/// UTF-8, unless a byte order mark says UTF-16. The mark is dropped.
pub(crate) fn from_bytes(bytes: &[u8]) -> Result<String, Fault> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let message = format!("not valid {}", encoding.name());
        return Err(Fault::new(Position::after(before), message, SAVE_AS_UTF8));
    }
    Ok(text.into_owned())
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
