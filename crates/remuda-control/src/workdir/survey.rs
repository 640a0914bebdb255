//! Asks a node which of a list of paths differ from what it was sent.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tempfile::SpooledTempFile;

use crate::script::{Pipes, read_field};

/// A node's answer. It holds hashes, to stay small.
#[derive(Default)]
pub struct Survey {
    hasher: RandomState,
    changed: HashSet<u64>,
    missing: HashSet<u64>,
}

impl Survey {
    pub fn ask(list: List, Pipes { input, output }: &mut Pipes) -> io::Result<Self> {
        // The node answers while it is still being asked.
        std::thread::scope(|scope| {
            scope.spawn(|| list.send(input));
            let (mut survey, mut field) = (Self::default(), Vec::new());
            loop {
                field.clear();
                read_field(output, 0, &mut field)?;
                let (set, path) = match &field[..] {
                    [0] => return Ok(survey),
                    [b'!', b'.', b'/', path @ .., 0] => (&mut survey.missing, path),
                    [b'.', b'/', path @ .., 0] => (&mut survey.changed, path),
                    [.., 0] => continue,
                    _ => return Err(io::ErrorKind::UnexpectedEof.into()),
                };
                set.insert(survey.hasher.hash_one(path));
            }
        })
    }

    pub fn is_changed(&self, path: &Path) -> bool {
        self.changed.contains(&self.hasher.hash_one(path.as_os_str().as_bytes()))
    }

    pub fn is_missing(&self, path: &Path) -> bool {
        self.missing.contains(&self.hasher.hash_one(path.as_os_str().as_bytes()))
    }

    /// Whether a survey of folders leaves `path` in doubt. Removing a file changes its folder.
    pub fn may_concern(&self, path: &Path) -> bool {
        path.ancestors().take(2).any(|it| self.is_changed(it))
            || path.ancestors().any(|it| self.is_missing(it))
    }
}

/// Paths for `xargs -0`. Each starts with `./`, so that none is taken for an option.
pub struct List(BufWriter<SpooledTempFile>);

impl List {
    pub fn new() -> Self {
        Self(BufWriter::new(SpooledTempFile::new(256 << 10)))
    }

    pub fn add(&mut self, path: &[u8]) -> io::Result<()> {
        [b"./", path, b"\0"].iter().try_for_each(|part| self.0.write_all(part))
    }

    pub fn send(self, to: &mut impl Write) -> io::Result<()> {
        let mut file = self.0.into_inner()?;
        writeln!(to, "{}", file.stream_position()?)?;
        file.rewind()?;
        io::copy(&mut file, to).map(drop)
    }
}
