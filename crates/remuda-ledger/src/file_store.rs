//! Files that are too large for rows: snapshots of workdirs, and jobs' logs and outputs.
//!
//! As with keys, those beside a SQLite ledger are the only copies. PostgreSQL has the originals, and
//! each computer has copies of those that it has used.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remuda_core::{Clock, Timestamp};
use sqlx::{AnyConnection, Connection};
use tempfile::NamedTempFile;

use crate::error::Cause;
use crate::{Ledger, LedgerError, files};

const PART: u64 = 4 << 20;
/// The folder of files that are still being written, and of this computer's own notes.
const DRAFTS: &str = "drafts";
/// A draft that has not been written to for this long is a dead process's.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// Whole files by name. A name is a relative path of Remuda's own making.
#[derive(Clone)]
pub struct FileStore {
    root: PathBuf,
    /// The PostgreSQL ledger that has the originals.
    shared: Option<Ledger>,
}

impl Ledger {
    pub fn files(&self) -> Result<FileStore, LedgerError> {
        let keys = self.key_file("fleet").map_err(|cause| self.error(cause))?;
        let root = keys.parent().unwrap_or(&keys).with_extension("files");
        Ok(FileStore { root, shared: self.is_shared().then(|| self.clone()) })
    }
}

impl FileStore {
    /// A store that is only a folder.
    pub fn at(root: PathBuf) -> Self {
        Self { root, shared: None }
    }

    /// Where this computer's copy of a file is, if it has one.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// A place for a file that only this computer needs. It goes a day after its last write.
    pub fn note(&self, name: &str) -> io::Result<PathBuf> {
        files::create_private_dir(&self.path(DRAFTS))?;
        Ok(self.path(DRAFTS).join(name.replace('/', "-")))
    }

    /// A new file to write, and then to [`put`](Self::put).
    pub fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.note("")?)
    }

    /// Stores a file durably, in place of any of its name. The file at `from` has to be in the store's
    /// folder, and stays there.
    pub async fn put(&self, name: &str, from: &Path) -> io::Result<()> {
        if let Some(ledger) = &self.shared {
            upload(ledger, name, File::open(from)?).await?;
        }
        let (this, name, from) = (self.clone(), name.to_owned(), from.to_owned());
        tokio::task::spawn_blocking(move || this.link(&name, &from)).await?
    }

    fn link(&self, name: &str, from: &Path) -> io::Result<()> {
        let (path, draft) = (self.path(name), self.draft()?.into_temp_path());
        let folder = path.parent().unwrap_or(&self.root);
        files::create_private_dir(folder)?;
        fs::remove_file(&draft)?;
        fs::hard_link(from, &draft).or_else(|_| fs::copy(from, &draft).map(drop))?;
        File::open(&draft)?.sync_all()?;
        fs::rename(&draft, &path)?;
        File::open(folder)?.sync_all()
    }

    /// The path of a file on this computer. `None` if the store lacks it.
    pub async fn get(&self, name: &str) -> io::Result<Option<PathBuf>> {
        let path = self.path(name);
        match &self.shared {
            _ if path.try_exists()? => Ok(Some(path)),
            None => Ok(None),
            Some(ledger) => {
                let (mut draft, mut part) = (self.draft()?, 0);
                while let Some(bytes) = (ledger
                    .with(|mut db| async move { read_part(&mut db, name, part).await }))
                .await
                .map_err(io::Error::other)?
                {
                    draft.write_all(&bytes)?;
                    part += 1;
                }
                (part > 0).then(|| self.link(name, draft.path()).map(|()| path)).transpose()
            }
        }
    }

    /// The files under a folder, with when each was stored or [touched](Self::touch).
    pub async fn list(&self, folder: &str) -> io::Result<Vec<(String, Timestamp)>> {
        match &self.shared {
            None => self.list_copies(folder),
            Some(ledger) => (ledger
                .with(|mut db| async move { list_originals(&mut db, folder).await }))
            .await
            .map_err(io::Error::other),
        }
    }

    fn list_copies(&self, folder: &str) -> io::Result<Vec<(String, Timestamp)>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(self.path(folder)).into_iter().flatten() {
            let entry = entry?;
            let name = format!("{folder}/{}", entry.file_name().to_string_lossy());
            // Another process may have removed it since.
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                found.extend(self.list_copies(&name)?);
            } else {
                let since = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                found.push((name, Timestamp(0) + since));
            }
        }
        Ok(found)
    }

    /// Notes that a file has just been needed.
    pub async fn touch(&self, name: &str) -> io::Result<()> {
        let Some(ledger) = &self.shared else {
            return File::open(self.path(name))?.set_modified(SystemTime::now());
        };
        let sql = "UPDATE files SET written = $2 WHERE name = $1 AND part = 0";
        let query = || sqlx::query(sql).bind(name).bind(Clock::system().now().0);
        ledger.execute(query).await.map_err(io::Error::other)
    }

    pub async fn remove(&self, name: &str) -> io::Result<()> {
        if let Some(ledger) = &self.shared {
            let query = || sqlx::query("DELETE FROM files WHERE name = $1").bind(name);
            ledger.execute(query).await.map_err(io::Error::other)?;
        }
        self.remove_copy(name);
        Ok(())
    }

    fn remove_copy(&self, name: &str) {
        let path = self.path(name);
        if fs::remove_file(&path).is_ok() && !name.starts_with(DRAFTS) {
            // This fails unless it was the folder's last file.
            let _ = path.parent().map(fs::remove_dir);
        }
    }

    /// Removes abandoned drafts, and this computer's old copies of what PostgreSQL has.
    pub async fn tidy(&self) -> io::Result<()> {
        let is_old = |(_, at): &(String, Timestamp)| Clock::system().now() - *at > ABANDONED;
        for (name, _) in self.list(DRAFTS).await?.into_iter().filter(is_old) {
            self.remove(&name).await?;
        }
        let copies = if self.shared.is_some() { self.list_copies(".")? } else { Vec::new() };
        copies
            .into_iter()
            .filter(is_old)
            .for_each(|(name, _)| self.remove_copy(name.trim_start_matches("./")));
        Ok(())
    }

    /// Copies every file to another ledger's store, within the transactions of a transfer.
    pub(crate) async fn copy_to(
        &self,
        from: &mut AnyConnection,
        target: &Self,
        to: &mut AnyConnection,
    ) -> Result<(), Cause> {
        let listed = match self.shared {
            Some(_) => list_originals(from, "").await?,
            None => self.list_copies(".")?,
        };
        let names = listed.iter().map(|(name, _)| name.trim_start_matches("./"));
        for name in names.filter(|name| !name.starts_with(DRAFTS)).collect::<Vec<_>>() {
            if self.shared.is_none() && target.shared.is_none() {
                target.link(name, &self.path(name))?;
                continue;
            }
            let mut source =
                self.shared.is_none().then(|| File::open(self.path(name))).transpose()?;
            let mut draft = target.shared.is_none().then(|| target.draft()).transpose()?;
            for part in 0.. {
                let bytes = match &mut source {
                    Some(file) => next_part(file, part)?,
                    None => read_part(from, name, part).await?,
                };
                match (bytes, &mut draft) {
                    (None, _) => break,
                    (Some(bytes), Some(draft)) => draft.write_all(&bytes)?,
                    (Some(bytes), None) => write_part(to, name, part, &bytes).await?,
                }
            }
            draft.map_or(Ok(()), |draft| target.link(name, draft.path()))?;
        }
        Ok(())
    }
}

/// Uploads a file under a draft's name, so that nobody reads half of it.
async fn upload(ledger: &Ledger, name: &str, mut file: File) -> io::Result<()> {
    let id = files::random_id().map_err(|error| io::Error::other(error.to_string()))?;
    let (draft, mut part) = (&format!("{DRAFTS}/{id}"), 0);
    while let Some(bytes) = &next_part(&mut file, part)? {
        let written =
            ledger.with(|mut db| async move { write_part(&mut db, draft, part, bytes).await });
        written.await.map_err(io::Error::other)?;
        part += 1;
    }
    let renamed = ledger.with(|mut db| async move {
        let mut transaction = db.begin().await?;
        let delete = sqlx::query("DELETE FROM files WHERE name = $1").bind(name);
        delete.execute(&mut *transaction).await?;
        let rename =
            sqlx::query("UPDATE files SET name = $1 WHERE name = $2").bind(name).bind(draft);
        rename.execute(&mut *transaction).await?;
        ledger.commit(transaction).await
    });
    renamed.await.map_err(io::Error::other)
}

/// The next part of a file. An empty file has one part, so that it has a row.
fn next_part(file: &mut File, part: i64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    file.take(PART).read_to_end(&mut bytes)?;
    Ok((part == 0 || !bytes.is_empty()).then_some(bytes))
}

async fn read_part(
    db: &mut AnyConnection,
    name: &str,
    part: i64,
) -> Result<Option<Vec<u8>>, Cause> {
    let query = sqlx::query_scalar("SELECT bytes FROM files WHERE name = $1 AND part = $2");
    Ok(query.bind(name).bind(part).fetch_optional(db).await?)
}

async fn write_part(
    db: &mut AnyConnection,
    name: &str,
    part: i64,
    bytes: &[u8],
) -> Result<(), Cause> {
    let query =
        sqlx::query("INSERT INTO files (name, part, written, bytes) VALUES ($1, $2, $3, $4)");
    query.bind(name).bind(part).bind(Clock::system().now().0).bind(bytes).execute(db).await?;
    Ok(())
}

async fn list_originals(
    db: &mut AnyConnection,
    folder: &str,
) -> Result<Vec<(String, Timestamp)>, Cause> {
    let query = sqlx::query_as(
        "SELECT name, written FROM files WHERE part = 0 AND ($1 = '' OR starts_with(name, $1 || '/'))",
    );
    let rows: Vec<(String, i64)> = query.bind(folder).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(name, at)| (name, Timestamp(at))).collect())
}
