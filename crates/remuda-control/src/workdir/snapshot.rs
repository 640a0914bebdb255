//! Takes a snapshot of a folder. Only the files that have changed since its last one are read.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use remuda_core::spec::{Digest, Problem};
use remuda_engine::Progress;
use tempfile::NamedTempFile;

use super::manifest::{self, Entry, Hasher, Kind, Manifest};
use super::walk::Source;
use super::{Meter, SnapshotFile, Snapshots, Taking};

/// A snapshot that has yet to be stored.
struct Taken {
    digest: Digest,
    /// Its entries, if they differ in any way from the last snapshot's.
    entries: Option<File>,
    packs: Vec<Option<Digest>>,
    new_pack: Option<(Digest, NamedTempFile)>,
}

impl Snapshots {
    pub(super) async fn take(&self, source: Source, taking: &Taking) -> Result<Digest, Problem> {
        let folder = source.folder.clone();
        let listed = tokio::task::spawn_blocking(move || source.list()).await;
        let listing = listed.map_err(|error| Problem::new(error.to_string()))??;
        self.pack_and_store(folder, listing, taking).await.map_err(|error| {
            Problem::new(format!("cannot take a snapshot of it: {error}"))
                .hint("list a file that cannot be read in .remudaignore; the snapshot needs room beside the ledger")
        })
    }

    async fn pack_and_store(
        &self,
        folder: PathBuf,
        listing: File,
        taking: &Taking,
    ) -> io::Result<Digest> {
        let mut hasher = Hasher::default();
        hasher.write_all(folder.as_os_str().as_bytes())?;
        // It names the folder's last snapshot. Only this computer needs it.
        let pointer = self.files.path(&format!("{}/{}.latest", self.folder(), hasher.finish()));
        let last = self.last(&pointer).await.unwrap_or_default();
        let pack = (!taking.is_dry_run).then(|| self.files.draft()).transpose()?;
        let progress = taking.progress.clone();
        let packing = move || pack_changes(&folder, listing, last, pack, progress);
        let Taken { digest, entries, packs, new_pack } =
            tokio::task::spawn_blocking(packing).await??;
        if taking.is_dry_run {
            return Ok(digest);
        }
        if let Some((name, pack)) = new_pack {
            self.files.put(&self.name(SnapshotFile::Pack(name)), pack.path()).await?;
        }
        let name = self.name(SnapshotFile::Manifest(digest));
        if let Some(mut entries) = entries {
            let mut manifest = self.files.draft()?;
            Manifest::write_header(&packs, &mut manifest)?;
            io::copy(&mut entries, manifest.as_file_mut())?;
            self.files.put(&name, manifest.path()).await?;
        } else {
            self.files.touch(&name).await?;
        }
        fs::write(pointer, digest.to_string())?;
        Ok(digest)
    }

    /// The folder's last snapshot, if the store still has all of it.
    async fn last(&self, pointer: &Path) -> Option<Manifest> {
        let file = SnapshotFile::Manifest(fs::read_to_string(pointer).ok()?.parse().ok()?);
        let (manifest, stored) =
            (Manifest::open(&self.path(file).await.ok()?).ok()?, self.stored().await.ok()?);
        let mut needed = manifest.packs.iter().map(|it| SnapshotFile::Pack(*it)).chain([file]);
        needed.all(|it| stored.contains(&it)).then_some(())?;
        Some(manifest)
    }
}

/// Completes a listing's entries from the last snapshot, or else from the files themselves.
fn pack_changes(
    folder: &Path,
    mut listing: File,
    last: Manifest,
    pack: Option<NamedTempFile>,
    progress: Progress,
) -> io::Result<Taken> {
    let sizes = Manifest::of_entries(listing.try_clone()?).map(|entry| Ok(entry?.size));
    let meter = Meter::new(progress, "reading the `workdir`", sizes.sum::<io::Result<_>>()?);
    listing.rewind()?;
    let (mut packs, mut is_changed) = (last.numbered.clone(), last.numbered.is_empty());
    let number = packs.iter().position(Option::is_none).unwrap_or(packs.len());
    let mut packer = Packer { pack: pack.map(BufWriter::new), number, length: 0, meter };
    let (mut entries, mut hasher) = (BufWriter::new(tempfile::tempfile()?), Hasher::default());
    let mut used = BTreeSet::new();
    for pair in manifest::join(last, Manifest::of_entries(listing)) {
        let (old, listed) = pair?;
        let entry =
            listed.map(|it| packer.complete(folder, it, old.as_ref())).transpose()?.flatten();
        is_changed |= entry != old;
        if let Some(entry) = entry {
            used.extend(entry.is_packed().then_some(entry.pack));
            entry.add_to(&mut hasher);
            entry.write(&mut entries)?;
        }
    }
    let new_pack = packer.finish()?;
    packs.resize(packs.len().max(number + 1), None);
    packs[number] = new_pack.as_ref().map(|(name, _)| *name);
    let packs = packs
        .into_iter()
        .enumerate()
        .map(|(it, pack)| pack.filter(|_| used.contains(&it)))
        .collect();
    let mut entries = entries.into_inner()?;
    entries.rewind()?;
    Ok(Taken { digest: hasher.finish(), entries: is_changed.then_some(entries), packs, new_pack })
}

/// Writes the contents that are new to one pack.
struct Packer {
    /// `None` in a dry run.
    pack: Option<BufWriter<NamedTempFile>>,
    number: usize,
    length: u64,
    meter: Meter,
}

impl Packer {
    /// A listed entry with its contents. `None` if the file has been removed since.
    fn complete(
        &mut self,
        folder: &Path,
        listed: Entry,
        old: Option<&Entry>,
    ) -> io::Result<Option<Entry>> {
        let old = old.filter(|old| old.kind == listed.kind);
        let as_in = |old: &Entry, listed: Entry| {
            Some(Entry {
                size: old.size,
                contents: old.contents,
                pack: old.pack,
                offset: old.offset,
                ..listed
            })
        };
        if let Some(old) = old.filter(|old| old.stat == listed.stat && old.stat != 0) {
            self.meter.done += old.size;
            return Ok(as_in(old, listed));
        }
        let path = folder.join(listed.as_path());
        let read = match listed.kind {
            Kind::Folder => return Ok(Some(listed)),
            Kind::File => File::open(&path).and_then(|file| self.append(file)),
            Kind::Link => {
                fs::read_link(&path).and_then(|it| self.append(&it.into_os_string().into_vec()[..]))
            }
        };
        let (size, contents) = match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => {
                read.map_err(|it| io::Error::new(it.kind(), format!("{}: {it}", path.display())))?
            }
        };
        if let Some(old) = old.filter(|old| old.contents == contents) {
            self.pack.as_mut().map(|pack| pack.seek(SeekFrom::Start(self.length))).transpose()?;
            return Ok(as_in(old, listed));
        }
        self.length += size;
        Ok(Some(Entry { size, contents, pack: self.number, offset: self.length - size, ..listed }))
    }

    /// Copies contents to the end of the pack, and returns their size and digest.
    fn append(&mut self, from: impl Read) -> io::Result<(u64, Digest)> {
        let (mut from, mut hasher) =
            (BufReader::with_capacity(64 << 10, self.meter.counting(from)), Hasher::default());
        let mut size = 0;
        while let bytes @ [_, ..] = io::BufRead::fill_buf(&mut from)? {
            let length = bytes.len();
            hasher.write_all(bytes)?;
            self.pack.as_mut().map(|pack| pack.write_all(bytes)).transpose()?;
            size += length as u64;
            io::BufRead::consume(&mut from, length);
        }
        Ok((size, hasher.finish()))
    }

    fn finish(self) -> io::Result<Option<(Digest, NamedTempFile)>> {
        let Some(pack) = self.pack.filter(|_| self.length > 0) else { return Ok(None) };
        let pack = pack.into_inner()?;
        pack.as_file().set_len(self.length)?;
        Ok(Some((manifest::digest_of_file(pack.path())?, pack)))
    }
}
