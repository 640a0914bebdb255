//! Gives the server the snapshots of a fleet's workdirs: only the files of them that it lacks.

use std::collections::BTreeSet;
use std::io::Read;

use http::Method;
use remuda_control::workdir::{SnapshotFile, Snapshots, size};
use remuda_core::load::FleetBundle;
use remuda_core::spec::layers::MAX_BYTES;
use remuda_ledger::FileStore;
use remuda_server::wire::SnapshotFiles;

use super::Remote;
use crate::cli::exit::Failure;
use crate::cli::output;

/// After how many pieces of an upload its progress is shown.
const PIECES_A_LINE: u64 = 25;

impl Remote<'_> {
    /// Takes the snapshots of the file's workdirs. Unless it is a dry run, it uploads them.
    pub(super) async fn with_snapshots(
        &self,
        mut file: FleetBundle,
        dry_run: bool,
    ) -> Result<FleetBundle, Failure> {
        if file.fleet.pools.values().all(|pool| pool.workdir.is_none()) {
            return Ok(file);
        }
        let (context, fleet) = (self.context, &mut file.fleet);
        let no_place = || {
            Failure::bad_input("there is no place for the snapshot of a `workdir`")
                .hint("set HOME or XDG_CACHE_HOME")
        };
        let files =
            FileStore::at(context.environment.cache_dir().ok_or_else(no_place)?.join("uploads"));
        let uploading = async {
            context.taking(dry_run).of_pools(&files, fleet).await?;
            let taken: BTreeSet<_> = fleet
                .pools
                .values()
                .filter_map(|pool| pool.snapshot())
                .filter(|_| !dry_run)
                .collect();
            let (snapshots, list) =
                (Snapshots::new(files.clone(), &fleet.name), ["fleets", &fleet.name, "snapshots"]);
            for snapshot in &taken {
                let SnapshotFiles { files: has } = self.client.send(self.client.get(&list)).await?;
                for part in snapshots.files_of(*snapshot).await.map_err(Failure::failed)? {
                    // A manifest is sent anyway: the server's may be an old one, whose packs are gone.
                    let is_manifest = matches!(part, SnapshotFile::Manifest(_));
                    if is_manifest || !has.contains(&part.name()) {
                        self.upload(&fleet.name, &snapshots, part).await?;
                    }
                }
            }
            if !dry_run {
                let _ = (snapshots.prune(&taken).await, files.tidy().await);
            }
            Ok(())
        };
        context.unless_interrupted(uploading).await?;
        Ok(file)
    }

    async fn upload(
        &self,
        fleet: &str,
        snapshots: &Snapshots,
        part: SnapshotFile,
    ) -> Result<(), Failure> {
        let file =
            snapshots.path(part).await.and_then(std::fs::File::open).map_err(Failure::failed)?;
        let length = file.metadata().map_err(Failure::failed)?.len();
        let put = self
            .client
            .call(Method::PUT, &["fleets", fleet, "snapshots", &part.name()])
            .with("size", length);
        for (number, offset) in (1..).zip((0..length).step_by(MAX_BYTES)) {
            let mut piece = Vec::new();
            (&file).take(MAX_BYTES as u64).read_to_end(&mut piece).map_err(Failure::failed)?;
            self.client.exchange(put.clone().with("offset", offset).sending(piece)).await?;
            if number % PIECES_A_LINE == 0 {
                output::say(format!(
                    "sending the `workdir` to the server: {} of {}",
                    size(offset),
                    size(length)
                ));
            }
        }
        Ok(())
    }
}
