//! Removes the snapshots that no fleet and no job needs any more.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use remuda_core::spec::Digest;
use remuda_core::{Clock, Timestamp};

use super::{SnapshotFile, Snapshots};
use crate::jobs::Queue;
use crate::{Control, Error};

/// A snapshot is taken before its goal or its job is stored, perhaps with a question in between.
const GRACE: Duration = Duration::from_secs(60 * 60);
/// How many old manifests stay while a fleet is up. A node that has one is sent only the changes.
const OLD_MANIFESTS: usize = 50;

impl Control {
    /// Prunes the snapshots of every fleet. A failure leaves them to the next time.
    pub async fn prune_snapshots(&self) {
        let Ok(files) = self.ledger.files() else { return };
        let listed = files.list("workdirs").await.unwrap_or_default();
        let fleets: BTreeSet<_> =
            listed.iter().filter_map(|(name, _)| name.split('/').nth(1)).collect();
        for fleet in fleets {
            if let Ok(wanted) = self.wanted_snapshots(fleet).await {
                let _ = Snapshots::new(files.clone(), fleet).prune(&wanted).await;
            }
        }
        let _ = files.tidy().await;
    }

    async fn wanted_snapshots(&self, fleet: &str) -> Result<BTreeSet<Digest>, Error> {
        let goal = self.ledger.goal(fleet).await?.filter(|it| !it.goal.aim.is_down());
        let pools = goal.iter().flat_map(|it| it.goal.fleet.pools.values());
        let queue = Queue::load(&self.ledger, fleet).await?;
        let jobs = queue.jobs().filter(|job| !job.has_ended()).map(|job| job.snapshot);
        Ok(pools.map(|pool| pool.snapshot()).chain(jobs).flatten().collect())
    }
}

impl Snapshots {
    /// Removes all but the `wanted` snapshots, and those that are new. While any is wanted, the
    /// newest stays too, as the base of the next.
    pub async fn prune(&self, wanted: &BTreeSet<Digest>) -> io::Result<()> {
        self.prune_as_of(wanted, Clock::system().now()).await
    }

    async fn prune_as_of(&self, wanted: &BTreeSet<Digest>, now: Timestamp) -> io::Result<()> {
        let listed = self.files.list(&self.folder()).await?.into_iter();
        let mut files: Vec<_> = listed
            .filter_map(|(name, at)| Some((SnapshotFile::parse(name.rsplit('/').next()?)?, at)))
            .collect();
        files.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
        if files.last().is_none_or(|(_, at)| now - *at < GRACE) {
            return Ok(());
        }
        let manifests = files.iter().filter_map(|(file, at)| match file {
            SnapshotFile::Manifest(digest) => Some((*digest, *at)),
            SnapshotFile::Pack(_) => None,
        });
        let mut staying = Vec::new();
        for (place, (digest, at)) in manifests.enumerate() {
            if wanted.contains(&digest) || now - at < GRACE || (place == 0 && !wanted.is_empty()) {
                staying.extend(self.files_of(digest).await?);
            } else if place < OLD_MANIFESTS && !wanted.is_empty() {
                staying.push(SnapshotFile::Manifest(digest));
            }
        }
        for (file, at) in files {
            if now - at >= GRACE && !staying.contains(&file) {
                self.files.remove(&self.name(file)).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use remuda_core::Environment;
    use remuda_ledger::FileStore;

    use super::super::Taking;
    use super::super::walk::Source;
    use super::*;

    #[tokio::test]
    async fn an_old_pack_stays_only_while_a_wanted_snapshot_or_the_newest_uses_it() {
        let (folder, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let snapshots = Snapshots::new(FileStore::at(store.path().into()), "demo");
        std::fs::write(folder.path().join("data"), "stays").unwrap();
        let mut taken = Vec::new();
        for text in ["one", "two", "three", "four"] {
            std::fs::write(folder.path().join("code"), text).unwrap();
            let source = Source {
                folder: folder.path().into(),
                own_paths: Vec::new(),
                placed: BTreeSet::new(),
            };
            taken
                .push(snapshots.take(source, &Taking::new(&Environment::default())).await.unwrap());
            // The file system's clock has to tell them apart.
            std::thread::sleep(Duration::from_millis(15));
        }
        let packs = async || {
            let stored = snapshots.stored().await.unwrap();
            stored.iter().filter(|it| matches!(it, SnapshotFile::Pack(_))).count()
        };
        let (wanted, later) = (BTreeSet::from([taken[1]]), Clock::system().now() + 2 * GRACE);

        snapshots.prune(&BTreeSet::new()).await.unwrap();
        assert_eq!(packs().await, 4);
        snapshots.prune_as_of(&wanted, later).await.unwrap();
        assert_eq!(packs().await, 3);
        for snapshot in [taken[1], taken[3]] {
            for file in snapshots.files_of(snapshot).await.unwrap() {
                snapshots.path(file).await.unwrap();
            }
        }
        snapshots.prune_as_of(&BTreeSet::new(), later).await.unwrap();
        assert_eq!(snapshots.stored().await.unwrap(), []);
    }
}
