//! Sends a node what it lacks of a snapshot, in one connection to `receive.sh`.
//!
//! 1. The node names the snapshot that it has.
//! 2. It gets the folders of that snapshot, and answers with what it has touched in them.
//! 3. It gets the paths that this may concern, and answers with those that it has changed or lost.
//! 4. It gets the files to remove, and then the folders.
//! 5. It gets a tar archive, whose last entry names the new snapshot.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use remuda_core::driver::{Access, Host};
use remuda_core::spec::{Digest, Fleet};
use remuda_engine::Progress;
use serde::Serialize;
use tar::{Builder, EntryType, Header};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::manifest::{self, Entry, Kind, Manifest, damaged};
use super::survey::{List, Survey};
use super::{Meter, SnapshotFile, Snapshots};
use crate::script::{self, NodeError, Pipes, read_words};

/// How many nodes are sent to at once. Each takes a thread, and they share one uplink.
static AT_ONCE: Semaphore = Semaphore::const_new(64);

pub struct Delivery {
    pub snapshot: Digest,
    /// Jobs' outputs, in which the node's own version of a file wins.
    pub outputs: Vec<String>,
    /// The key of the job's rank that it is for.
    pub rank: Option<String>,
    pub progress: Progress,
}

impl Delivery {
    /// A delivery for no job in particular.
    pub fn of(fleet: &Fleet, snapshot: Digest, progress: Progress) -> Self {
        let outputs = fleet.jobs.values().flat_map(|job| job.outputs.clone()).collect();
        Self { snapshot, outputs, rank: None, progress }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sent {
    pub files: u64,
    pub bytes: u64,
    pub removed: u64,
}

impl Sent {
    /// As in `3 files`.
    pub fn count(&self) -> String {
        format!("{} file{}", self.files, if self.files == 1 { "" } else { "s" })
    }
}

impl Snapshots {
    pub async fn send(
        &self,
        access: &dyn Access,
        host: &Host,
        delivery: Delivery,
    ) -> Result<Sent, NodeError> {
        let _permit = AT_ONCE.acquire().await;
        let (this, runtime) = (self.clone(), Handle::current());
        let arguments = vec![delivery.rank.clone().unwrap_or_default()];
        let talk =
            move |pipes| converse(&|file| runtime.block_on(this.path(file)), &delivery, pipes);
        script::run(access, host, include_str!("receive.sh"), arguments, talk).await
    }
}

type Locate<'a> = &'a dyn Fn(SnapshotFile) -> io::Result<PathBuf>;

fn converse(locate: Locate<'_>, delivery: &Delivery, mut pipes: Pipes) -> io::Result<Sent> {
    let words = read_words(&mut pipes.output)?;
    let [has, numbers @ ..] = &words[..] else { return Err(damaged()) };
    let numbers: Vec<u64> = numbers.iter().map_while(|it| it.parse().ok()).collect();
    let [last_time, now, user, group] = numbers[..] else {
        let unexpected = || io::Error::other("the node's `date` or `stat` does not work");
        return (has == "started").then(Sent::default).ok_or_else(unexpected);
    };
    let mut plan = Plan {
        // Of a snapshot that is no longer known, no file can be told from the node's own.
        old: has.parse().ok().and_then(|it| locate(SnapshotFile::Manifest(it)).ok()),
        new: locate(SnapshotFile::Manifest(delivery.snapshot))?,
        outputs: delivery
            .outputs
            .iter()
            .map(|it| Path::new(it).components().filter(|it| it.as_os_str() != ".").collect())
            .collect(),
        survey: Survey::default(),
    };
    plan.survey = plan.survey(&mut pipes)?;
    let sent = plan.remove(&mut pipes)?;

    // Python and make tell files apart by their times, which count whole seconds here.
    let time = if sent.files > 0 { now.max(last_time + 1) } else { last_time };
    let mut archive = Archive {
        tar: Builder::new(BufWriter::with_capacity(64 << 10, pipes.input)),
        meter: Meter::new(delivery.progress.clone(), "sending the `workdir`", sent.bytes),
        owner: (user, group),
        time,
    };
    plan.write(&mut archive, locate)?;
    let note = format!("{} {time}\n", delivery.snapshot);
    let mut header = archive.header(EntryType::Regular, 0o644, note.len() as u64);
    archive.tar.append_data(&mut header, ".remuda/workdir.next", note.as_bytes())?;
    archive.tar.into_inner()?.flush()?;
    Ok(sent)
}

struct Plan {
    old: Option<PathBuf>,
    new: PathBuf,
    outputs: Vec<PathBuf>,
    survey: Survey,
}

impl Plan {
    fn pairs(
        &self,
    ) -> io::Result<impl Iterator<Item = io::Result<(Option<Entry>, Option<Entry>)>>> {
        let old = self.old.as_deref().map(Manifest::open).transpose()?;
        Ok(manifest::join(old.unwrap_or_default(), Manifest::open(&self.new)?))
    }

    fn is_output(&self, entry: &Entry) -> bool {
        // With all of the folder as an output, the code would never be restored.
        self.outputs.iter().any(|it| !it.as_os_str().is_empty() && entry.as_path().starts_with(it))
    }

    fn is_changed(&self, entry: &Entry) -> bool {
        self.survey.is_changed(entry.as_path())
    }

    fn is_missing(&self, entry: &Entry) -> bool {
        self.survey.is_missing(entry.as_path())
    }

    fn is_to_remove(&self, old: &Entry, new: Option<&Entry>) -> bool {
        !self.is_output(old)
            && !self.is_missing(old)
            && new.map_or(!self.is_changed(old), |new| new.kind != old.kind)
    }

    fn is_to_send(&self, old: Option<&Entry>, new: &Entry) -> bool {
        let differs = old.is_some_and(|old| !old.is_like(new));
        match new.kind {
            _ if self.is_missing(new) => true,
            // The node may have made it a link, to put what it holds on a volume.
            Kind::Folder => differs,
            _ if self.is_output(new) => differs && !self.is_changed(new),
            _ => differs || old.is_none() || self.is_changed(new),
        }
    }

    /// Asks about the folders first, so that most files need not be named.
    fn survey(&self, pipes: &mut Pipes) -> io::Result<Survey> {
        let (mut folders, mut paths) = (List::new(), List::new());
        if let Some(old) = &self.old {
            folders.add(b"")?;
            for entry in Manifest::open(old)? {
                let entry = entry?;
                if entry.kind == Kind::Folder {
                    folders.add(&entry.path)?;
                }
            }
        }
        let touched = Survey::ask(folders, pipes)?;
        for pair in self.pairs()? {
            match pair? {
                (Some(old), _) if touched.may_concern(old.as_path()) => paths.add(&old.path)?,
                (None, Some(new)) if new.kind == Kind::Folder || self.is_output(&new) => {
                    paths.add(&new.path)?
                }
                _ => {}
            }
        }
        Survey::ask(paths, pipes)
    }

    /// Has the node remove what the new snapshot lacks, and counts what is still to be sent.
    fn remove(&self, pipes: &mut Pipes) -> io::Result<Sent> {
        let (mut sent, mut files, mut folders) = (Sent::default(), List::new(), List::new());
        // A folder goes after what it holds.
        let mut open: Vec<Entry> = Vec::new();
        for pair in self.pairs()? {
            let (old, new) = pair?;
            if let Some(new) = new
                .as_ref()
                .filter(|it| it.kind != Kind::Folder && self.is_to_send(old.as_ref(), it))
            {
                (sent.files, sent.bytes) = (sent.files + 1, sent.bytes.saturating_add(new.size));
            }
            let Some(old) = old.filter(|old| self.is_to_remove(old, new.as_ref())) else {
                continue;
            };
            while let Some(folder) = open.pop_if(|it| !old.as_path().starts_with(it.as_path())) {
                folders.add(&folder.path)?;
            }
            match old.kind {
                Kind::Folder => open.push(old),
                _ => files.add(&old.path).map(|()| sent.removed += 1)?,
            }
        }
        open.iter().rev().try_for_each(|folder| folders.add(&folder.path))?;
        for list in [files, folders] {
            list.send(&mut pipes.input)?;
            // `head` may read past a list, so nothing more is sent until the node is through with it.
            read_words(&mut pipes.output)?;
        }
        Ok(sent)
    }

    fn write(&self, archive: &mut Archive<impl Write>, locate: Locate<'_>) -> io::Result<()> {
        let packs = Manifest::open(&self.new)?.numbered;
        let mut open: Option<(usize, File)> = None;
        for pair in self.pairs()? {
            let (old, Some(new)) = pair? else { continue };
            if !self.is_to_send(old.as_ref(), &new) {
                continue;
            }
            if !new.is_packed() {
                archive.add(&new, io::empty())?;
                continue;
            }
            let mut pack = match open.take() {
                Some((number, file)) if number == new.pack => file,
                _ => File::open(locate(SnapshotFile::Pack(
                    packs.get(new.pack).copied().flatten().ok_or_else(damaged)?,
                ))?)?,
            };
            if pack.metadata()?.len() < new.offset.saturating_add(new.size) {
                return Err(damaged());
            }
            pack.seek(SeekFrom::Start(new.offset))?;
            archive.add(
                &new,
                BufReader::with_capacity(new.size.min(256 << 10) as usize, (&pack).take(new.size)),
            )?;
            open = Some((new.pack, pack));
        }
        Ok(())
    }
}

struct Archive<W: Write> {
    tar: Builder<W>,
    meter: Meter,
    /// The owner of the working folder, who is to have the files even if root unpacks them.
    owner: (u64, u64),
    time: u64,
}

impl<W: Write> Archive<W> {
    fn header(&self, kind: EntryType, mode: u32, size: u64) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(self.owner.0);
        header.set_gid(self.owner.1);
        header.set_mtime(self.time);
        header
    }

    fn add(&mut self, entry: &Entry, contents: impl Read) -> io::Result<()> {
        let (kind, size) = match entry.kind {
            Kind::File => (EntryType::Regular, entry.size),
            Kind::Folder => (EntryType::Directory, 0),
            Kind::Link => (EntryType::Symlink, 0),
        };
        let mut header = self.header(kind, entry.mode, size);
        if entry.kind != Kind::Link {
            return self.tar.append_data(
                &mut header,
                entry.as_path(),
                self.meter.counting(contents),
            );
        }
        let mut target = Vec::new();
        contents.take(4096).read_to_end(&mut target)?;
        // `append_link` would tidy a short target, as of its last `/`.
        match header.set_link_name_literal(&target) {
            Ok(()) => self.tar.append_data(&mut header, entry.as_path(), io::empty()),
            Err(_) => {
                self.tar.append_link(&mut header, entry.as_path(), OsStr::from_bytes(&target))
            }
        }
    }
}
