//! The list of a snapshot's files. It is only ever read from start to end, so that memory does not
//! grow with it.
//!
//! Its fields end in NUL. The first names the packs. Then each entry has two: its numbers in hex, and
//! its path. Entries are sorted by their paths' parts, so a folder comes just before what it holds.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use remuda_core::spec::Digest;
use ring::digest::{Context, SHA256};

use crate::script::read_field;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// Its contents are its target.
    Link,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: Vec<u8>,
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    pub contents: Digest,
    /// The pack that has the contents, as its place in the manifest's list, and where they begin.
    pub pack: usize,
    pub offset: u64,
    /// A hash of the file's inode and times. While it is the same, the file is not read again.
    /// 0 matches nothing.
    pub stat: u64,
}

impl Entry {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    /// Whether a node that has one needs nothing of the other.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.kind, self.mode, self.contents) == (other.kind, other.mode, other.contents)
    }

    /// Whether its contents take any room in a pack.
    pub fn is_packed(&self) -> bool {
        self.size > 0
    }

    pub fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let Self { path, kind, mode, size, contents, pack, offset, stat } = self;
        write!(
            to,
            "{} {mode:x} {size:x} {:x} {pack:x} {offset:x} {stat:x}\0",
            *kind as u8, contents.0
        )?;
        to.write_all(path)?;
        to.write_all(b"\0")
    }

    /// Adds what a node gets of it to the digest of its snapshot.
    pub fn add_to(&self, hasher: &mut Hasher) {
        let (mode, size, contents) =
            (self.mode.to_be_bytes(), self.size.to_be_bytes(), self.contents.0.to_be_bytes());
        [&[self.kind as u8], &mode[..], &size, &contents, &self.path, b"\0"]
            .iter()
            .for_each(|it| hasher.0.update(it));
    }

    fn parse(numbers: &[u8], path: Vec<u8>) -> Option<Self> {
        let mut numbers =
            str::from_utf8(numbers).ok()?.split(' ').map(|it| u128::from_str_radix(it, 16));
        let mut next = || numbers.next()?.ok();
        let is_relative =
            path.split(|it| *it == b'/').all(|part| !matches!(part, b"" | b"." | b".."));
        Some(Self {
            kind: *[Kind::File, Kind::Folder, Kind::Link].get(usize::try_from(next()?).ok()?)?,
            mode: next()?.try_into().ok().filter(|mode| *mode <= 0o777)?,
            size: next()?.try_into().ok()?,
            contents: Digest(next()?),
            pack: next()?.try_into().ok()?,
            offset: next()?.try_into().ok()?,
            stat: next()?.try_into().ok()?,
            path: is_relative.then_some(path)?,
        })
    }
}

fn order(one: &[u8], other: &[u8]) -> Ordering {
    let rank = |byte: &u8| if *byte == b'/' { 0 } else { *byte };
    if one == other { Ordering::Equal } else { one.iter().map(rank).cmp(other.iter().map(rank)) }
}

#[derive(Default)]
pub struct Manifest {
    /// The packs that its entries use.
    pub packs: BTreeSet<Digest>,
    /// The packs by their numbers. One that no entry uses any more is `None`.
    pub numbered: Vec<Option<Digest>>,
    rest: Option<BufReader<File>>,
}

impl Manifest {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
        let header = field(&mut file)?.ok_or_else(damaged)?;
        let names = str::from_utf8(&header).map_err(|_| damaged())?.split_whitespace();
        let numbered: Vec<_> = names.map(|name| name.parse().ok()).collect();
        Ok(Self { packs: numbered.iter().flatten().copied().collect(), numbered, rest: Some(file) })
    }

    pub fn write_header(numbered: &[Option<Digest>], to: &mut impl Write) -> io::Result<()> {
        for pack in numbered {
            write!(to, "{} ", pack.map_or("-".to_owned(), |it| it.to_string()))?;
        }
        to.write_all(b"\0")
    }

    /// Entries with no header before them.
    pub fn of_entries(file: File) -> Self {
        Self { rest: Some(BufReader::with_capacity(64 << 10, file)), ..Self::default() }
    }

    /// The digest that names its snapshot. It fails unless the entries are in order.
    pub fn digest(self) -> io::Result<Digest> {
        let (mut hasher, mut last, numbered) =
            (Hasher::default(), Vec::new(), self.numbered.clone());
        for entry in self {
            let entry = entry?;
            let has_pack =
                !entry.is_packed() || numbered.get(entry.pack).is_some_and(Option::is_some);
            if !has_pack || order(&last, &entry.path).is_ge() {
                return Err(damaged());
            }
            entry.add_to(&mut hasher);
            last = entry.path;
        }
        Ok(hasher.finish())
    }
}

impl Iterator for Manifest {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest.as_mut()?;
        let numbers = field(rest).transpose()?;
        Some(numbers.and_then(|numbers| {
            field(rest)?.and_then(|path| Entry::parse(&numbers, path)).ok_or_else(damaged)
        }))
    }
}

fn field(from: &mut BufReader<File>) -> io::Result<Option<Vec<u8>>> {
    let mut field = Vec::new();
    read_field(from, 0, &mut field)?;
    match field.pop() {
        None => Ok(None),
        Some(0) => Ok(Some(field)),
        Some(_) => Err(damaged()),
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a snapshot of its `workdir` is damaged")
}

/// Each path of either manifest, with its entry in each.
pub fn join(
    old: Manifest,
    new: Manifest,
) -> impl Iterator<Item = io::Result<(Option<Entry>, Option<Entry>)>> {
    let (mut old, mut new) = (old.peekable(), new.peekable());
    std::iter::from_fn(move || {
        let order = match (old.peek(), new.peek()) {
            (None, None) => return None,
            (Some(Ok(old)), Some(Ok(new))) => order(&old.path, &new.path),
            _ => Ordering::Equal,
        };
        let (old, new) = (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()));
        Some(old.transpose().and_then(|old| Ok((old, new.transpose()?))))
    })
}

pub struct Hasher(Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Hasher {
    pub fn finish(self) -> Digest {
        Digest(
            self.0.finish().as_ref()[..16].iter().fold(0, |all, byte| all << 8 | u128::from(*byte)),
        )
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn digest_of_file(path: &Path) -> io::Result<Digest> {
    let mut hasher = Hasher::default();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(hasher.finish())
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(bytes: &[u8]) -> io::Result<Vec<Entry>> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes).and_then(|()| file.rewind())?;
        Manifest::of_entries(file).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_entry_is_read_back_unless_its_path_could_leave_the_folder(
            parts in vec(vec(prop_oneof![Just(b'.'), Just(b'/'), 1u8..], 0..3), 1..4),
            (size, contents, mode) in (any::<u64>(), any::<u128>(), 0..=0o777u32),
        ) {
            let path = parts.join(&b'/');
            let entry = Entry { path, kind: Kind::Link, mode, size, contents: Digest(contents), pack: 3, offset: size, stat: 1 };
            let mut bytes = Vec::new();
            entry.write(&mut bytes).unwrap();
            let plain: std::path::PathBuf = entry.as_path().components()
                .filter(|it| matches!(it, std::path::Component::Normal(_))).collect();
            let is_plain = !entry.path.is_empty() && plain.as_os_str().as_bytes() == entry.path;
            prop_assert_eq!(read(&bytes).ok(), is_plain.then(|| vec![entry]));
            prop_assert!(read(&bytes[..bytes.len() - 1]).is_err());
        }

        #[test]
        fn paths_are_in_the_order_of_a_sorted_walk(one in "[ab.-]{1,2}x(/[a-]x){0,2}", other in "[ab.-]{1,2}x(/[a-]x){0,2}") {
            prop_assert_eq!(order(one.as_bytes(), other.as_bytes()), Path::new(&one).cmp(Path::new(&other)));
        }
    }
}
