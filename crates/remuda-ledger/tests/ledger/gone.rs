//! A SQLite ledger that is deleted, replaced or moved while it is open.

use std::fs;
use std::path::Path;

use remuda_core::state::Aim;
use remuda_core::store::Store;
use remuda_ledger::{Ledger, move_ledger};

use crate::{Site, goal, held, nodes, now};

#[tokio::test]
async fn nothing_is_recorded_in_a_file_that_has_left_its_path() {
    let mishaps: [fn(&Path); 5] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::remove_dir_all(file.parent().unwrap()).unwrap(),
        |file| fs::rename(file, file.with_extension("old")).unwrap(),
        |file| fs::remove_file(file.with_extension("db-wal")).unwrap(),
        // A backup that is put back has the same owner.
        |file| {
            fs::copy(file, file.with_extension("copy")).unwrap();
            fs::rename(file.with_extension("copy"), file).unwrap();
        },
    ];
    for mishap in mishaps {
        let site = Site::sqlite();
        let ledger = site.open().await;
        let mut store = held(&ledger, "f").await;
        mishap(&site.file());
        assert!(store.commit(&nodes(1).take_changes().unwrap(), &[]).await.is_err());
        assert!(store.renew(now()).await.is_err());
        assert!(ledger.fleet("f").swap_goal(&goal(Aim::Down)).await.is_err());
        assert!(ledger.lock_for_pass("f", now()).await.is_err());
        assert!(ledger.ping().await.unwrap_err().is_gone());
        assert!(ledger.overview(None).await.unwrap_err().is_gone());
        assert!(ledger.check_file().unwrap_err().is_gone());
    }
}

#[tokio::test]
async fn a_file_that_is_put_back_works_again() {
    let site = Site::sqlite();
    let (ledger, quarantine) = (site.open().await, site.file().with_extension("old"));
    let mut store = held(&ledger, "f").await;
    fs::rename(site.file(), &quarantine).unwrap();
    assert!(ledger.ping().await.unwrap_err().is_gone());
    fs::rename(&quarantine, site.file()).unwrap();
    store.commit(&nodes(1).take_changes().unwrap(), &[]).await.unwrap();
    assert_eq!(site.open().await.fleet("f").load().await.unwrap().state.nodes.len(), 1);
}

#[tokio::test]
async fn a_retired_ledger_is_gone_and_a_newer_one_is_not() {
    let site = Site::sqlite();
    let (ledger, new) = (site.open().await, site.file().with_extension("new"));
    move_ledger(site.location(), (&new).into()).await.unwrap();
    assert!(ledger.ping().await.unwrap_err().is_gone());
    Ledger::open(&new).await.unwrap().ping().await.unwrap();

    site.sql("UPDATE ledger SET format = 99").await;
    assert!(!ledger.ping().await.unwrap_err().is_gone());
}
