//! Reading a job's logs and outputs: from the ledger once they are saved, and until then from the nodes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::Timestamp;
use remuda_core::spec::Problem;
use remuda_ledger::FleetVersions;
use tokio::sync::Mutex;

use super::calls::{SHORT_CALL, secrets_of};
use super::model::{Attempt, Job, Rank, Results};
use super::nodes::Nodes;
use super::{Action, JobStatus, Watch};
use crate::{Control, Error};

const PIECE: u64 = 4 << 20;
/// How long what the clouds said of a fleet's machines is used, if it serves.
const NODES_LAST: Duration = Duration::from_secs(60);

/// One rank of one attempt of one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream {
    pub task: u32,
    /// From 1.
    pub attempt: u32,
    pub rank: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    Log,
    /// Tar archives, one after the other.
    Outputs,
}

impl Stream {
    fn find(self, job: &Job) -> Option<(&Attempt, &Rank)> {
        let attempts = &job.tasks.get(&self.task)?.attempts;
        let attempt = attempts.get((self.attempt as usize).checked_sub(1)?)?;
        Some((attempt, attempt.ranks.get(self.rank as usize)?))
    }

    /// Its name in the ledger's store.
    pub(super) fn file(self, job: i64, kind: StreamKind) -> String {
        let extension = if kind == StreamKind::Log { "log" } else { "tar" };
        format!("jobs/{job}/{}.{}.{}.{extension}", self.task, self.attempt, self.rank)
    }
}

#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    /// Whether nothing will ever follow it.
    pub is_last: bool,
}

/// Where one job is read: a ledger, or a server.
#[async_trait]
pub trait JobSource: Send + Sync {
    type Error: From<Error> + std::fmt::Display + Send;

    async fn status(&self) -> Result<JobStatus, Self::Error>;

    /// The bytes from `offset` on, or some of them. The inner error is that of a node or a server
    /// which cannot be reached now.
    async fn read(
        &self,
        stream: Stream,
        kind: StreamKind,
        offset: u64,
    ) -> Result<Result<Piece, String>, Self::Error>;
}

/// Reads jobs from a ledger. Clones share what they know of the fleets' machines.
#[derive(Clone)]
pub struct Reader {
    control: Control,
    id: i64,
    nodes: Arc<Mutex<HashMap<String, Arc<Nodes>>>>,
    /// The job as [`status`](JobSource::status) last read it.
    job: Arc<std::sync::Mutex<Option<Arc<Job>>>>,
}

impl Reader {
    pub fn new(control: &Control, id: i64) -> Self {
        Self { control: control.clone(), id, nodes: Arc::default(), job: Arc::default() }
    }

    /// A reader of another job.
    #[must_use]
    pub fn of(&self, id: i64) -> Self {
        Self { id, job: Arc::default(), ..self.clone() }
    }

    async fn load(&self) -> Result<Arc<Job>, Error> {
        let job = Arc::new(self.control.load_job(self.id).await?);
        self.job.lock().into_iter().for_each(|mut last| *last = Some(job.clone()));
        Ok(job)
    }

    /// A fleet's machines, as of `since` at the earliest.
    async fn nodes(&self, fleet: &str, since: Timestamp) -> Result<Arc<Nodes>, Error> {
        if let Some(nodes) = self.nodes.lock().await.get(fleet).filter(|it| it.as_of >= since) {
            return Ok(nodes.clone());
        }
        let nodes = Arc::new(Nodes::load(&self.control, fleet, FleetVersions::default()).await?);
        self.nodes.lock().await.insert(fleet.to_owned(), nodes.clone());
        Ok(nodes)
    }

    async fn read_from_node(
        &self,
        job: &Job,
        key: String,
        machine: &str,
        offset: u64,
    ) -> Result<Result<Piece, String>, Error> {
        let now = self.control.runtime.clock.now();
        let before = |time: Duration| Timestamp(now.0 - time.as_millis() as i64);
        let mut nodes = self.nodes(&job.fleet, before(NODES_LAST)).await?;
        if nodes.machines.get(machine).is_none_or(|it| it.link.is_none()) {
            nodes = self.nodes(&job.fleet, before(Duration::from_secs(2))).await?;
        }
        let Some(link) = nodes.machines.get(machine).and_then(|it| it.link.as_ref()) else {
            return Ok(Err("its cloud does not show its machine".to_owned()));
        };
        let secrets = secrets_of(nodes.fleet.pools.get(job.pool()).map(Box::as_ref));
        let watch = Watch { key, action: Action::Look, wait: Duration::ZERO, offset, secrets };
        Ok(match tokio::time::timeout(SHORT_CALL, self.control.runner.watch(link, watch)).await {
            Ok(Ok(it)) => Ok(Piece { is_last: it.end.is_some() && !it.has_more, bytes: it.log }),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("it does not answer".to_owned()),
        })
    }
}

#[async_trait]
impl JobSource for Reader {
    type Error = Error;

    async fn status(&self) -> Result<JobStatus, Error> {
        Ok(self.load().await?.status(true, self.control.runtime.clock.now()))
    }

    async fn read(
        &self,
        stream: Stream,
        kind: StreamKind,
        offset: u64,
    ) -> Result<Result<Piece, String>, Error> {
        let last = self.job.lock().ok().and_then(|it| it.clone());
        let job = match last {
            Some(job) => job,
            None => self.load().await?,
        };
        let Some((attempt, rank)) = stream.find(&job) else {
            let Stream { task, attempt, rank } = stream;
            let cause =
                format!("job {} has no rank {rank} in attempt {attempt} of task {task}", self.id);
            return Err(Error::Unknown(Problem::new(cause)));
        };
        let (files, name) = (self.control.ledger.files()?, stream.file(self.id, kind));
        if rank.results != Results::Pending || kind == StreamKind::Outputs {
            return Ok(Ok(read_piece(files.get(&name).await?, offset)?));
        }
        if attempt.started_at.is_none() {
            return Ok(Ok(Piece::default()));
        }
        let key = job.key(stream.task, attempt, stream.rank as usize);
        let piece = self.read_from_node(&job, key, &rank.machine, offset).await?;
        // A node may be removed once its logs are saved, and may then seem to have an empty one.
        if !piece.as_ref().is_ok_and(|it| !it.is_last) {
            let job = self.load().await?;
            if stream.find(&job).is_some_and(|(_, rank)| rank.results != Results::Pending) {
                return Ok(Ok(read_piece(files.get(&name).await?, offset)?));
            }
        }
        // What has been copied so far is better than nothing.
        let copied =
            || read_piece(files.note(&name).ok(), offset).ok().filter(|it| !it.bytes.is_empty());
        Ok(piece.or_else(|why| {
            copied().map(|it| Piece { is_last: false, ..it }).ok_or(format!("{}: {why}", rank.node))
        }))
    }
}

fn read_piece(path: Option<PathBuf>, offset: u64) -> io::Result<Piece> {
    let mut bytes = Vec::new();
    if let Some(mut file) = path.map(File::open).transpose()? {
        file.seek(SeekFrom::Start(offset.min(file.metadata()?.len())))?;
        file.take(PIECE).read_to_end(&mut bytes)?;
    }
    Ok(Piece { is_last: (bytes.len() as u64) < PIECE, bytes })
}

/// Writes a job's saved outputs into a folder for each task or rank, each with its log beside it.
/// Returns those folders.
pub async fn fetch<S: JobSource>(
    source: &S,
    job: &JobStatus,
    into: &Path,
) -> Result<Vec<PathBuf>, S::Error> {
    let mut folders = Vec::new();
    for task in job.tasks.iter().filter(|task| task.state.has_ended()) {
        for rank in 0..job.nodes as u32 {
            let folder = match (&job.array, job.nodes) {
                (None, _) => into.join(format!("rank-{rank}")),
                (Some(_), 1) => into.join(format!("task-{}", task.index)),
                (Some(_), _) => into.join(format!("task-{}/rank-{rank}", task.index)),
            };
            let failed = |error: io::Error| {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
                let causes: Vec<_> =
                    causes.map(|it| it.to_string().escape_debug().to_string()).collect();
                Error::Io(io::Error::other(format!(
                    "cannot write in {}: {}",
                    folder.display(),
                    causes.join(": ")
                )))
            };
            fs::create_dir_all(&folder).map_err(failed)?;
            let attempts = || {
                (1..=task.attempts.len() as u32).map(|attempt| Stream {
                    task: task.index,
                    attempt,
                    rank,
                })
            };
            let mut log = File::create(folder.with_extension("log")).map_err(failed)?;
            for stream in attempts() {
                download(source, stream, StreamKind::Log, &mut log).await?;
            }
            let is_saved = |it: &Stream| {
                task.attempts[it.attempt as usize - 1]
                    .ranks
                    .get(rank as usize)
                    .is_some_and(|it| it.has_outputs)
            };
            if let Some(stream) = attempts().rfind(is_saved) {
                let mut archive = tempfile::tempfile_in(&folder).map_err(failed)?;
                download(source, stream, StreamKind::Outputs, &mut archive).await?;
                let target = folder.clone();
                let unpacking = tokio::task::spawn_blocking(move || unpack(archive, &target));
                unpacking.await.map_err(io::Error::other).flatten().map_err(failed)?;
            }
            folders.push(folder);
        }
    }
    Ok(folders)
}

async fn download<S: JobSource>(
    source: &S,
    stream: Stream,
    kind: StreamKind,
    to: &mut File,
) -> Result<(), S::Error> {
    let mut offset = 0;
    loop {
        let piece = source.read(stream, kind, offset).await?;
        let Piece { bytes, is_last } = piece.map_err(|why| Error::Io(io::Error::other(why)))?;
        to.write_all(&bytes).map_err(Error::Io)?;
        offset += bytes.len() as u64;
        if is_last || bytes.is_empty() {
            return Ok(());
        }
    }
}

/// Unpacks what a node has sent. The `tar` crate writes nothing outside the folder, even through a link.
fn unpack(mut archives: File, into: &Path) -> io::Result<()> {
    archives.rewind()?;
    let mut archive = tar::Archive::new(io::BufReader::new(archives));
    archive.set_ignore_zeros(true);
    archive.unpack(into)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use tar::{Builder, EntryType, Header};

    use super::*;

    #[test]
    fn no_archive_writes_outside_its_folder() {
        use EntryType::{Directory, Link, Regular, Symlink};
        let top = tempfile::tempdir().unwrap();
        let (outside, victim) = (top.path().join("outside"), top.path().join("outside/victim"));
        let (outside_text, victim_text) = (outside.to_str().unwrap(), victim.to_str().unwrap());
        fs::create_dir(&outside).unwrap();
        fs::write(&victim, "mine").unwrap();
        let mode = || outside.metadata().unwrap().permissions().mode();
        let before = mode();
        let archives: [&[(EntryType, &str, &str)]; 7] = [
            &[(Regular, "../outside/victim", "")],
            &[(Regular, victim_text, "")],
            &[(Symlink, "way", outside_text), (Regular, "way/victim", "")],
            &[(Symlink, "way", "../outside"), (Regular, "way/new/file", "")],
            &[(Symlink, "way", victim_text), (Regular, "way", "")],
            &[(Link, "way", victim_text), (Regular, "way", "")],
            &[(Symlink, "way", outside_text), (Directory, "way", "")],
        ];
        for (number, entries) in archives.into_iter().enumerate() {
            let mut builder = Builder::new(tempfile::tempfile().unwrap());
            for (kind, path, target) in entries {
                let mut header = Header::new_gnu();
                header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
                header.set_link_name_literal(target).unwrap();
                header.set_entry_type(*kind);
                header.set_mode(0o777);
                header.set_size(0);
                header.set_cksum();
                builder.append(&header, io::empty()).unwrap();
            }
            let _ = unpack(builder.into_inner().unwrap(), &top.path().join(number.to_string()));
            assert_eq!(fs::read_to_string(&victim).unwrap(), "mine", "{entries:?}");
            assert_eq!(
                (fs::read_dir(&outside).unwrap().count(), mode()),
                (1, before),
                "{entries:?}"
            );
        }
    }
}
