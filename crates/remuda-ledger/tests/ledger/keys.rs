//! Generated SSH keys, and the pins of machines.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use remuda_core::driver::Keys;
use remuda_core::store::Store;
use remuda_ledger::{FleetStore, Ledger};
use remuda_testkit::postgres::STATE_KEY;

use crate::{Site, held, nodes, now};

on_both!(every_file_is_private, the_next_holder_has_the_same_key_and_pins);

/// What a first login leaves.
pub fn pin(store: &FleetStore, machine: &str, host_key: &str) {
    let pins = store.keys(machine).unwrap().pins;
    fs::create_dir_all(&pins).unwrap();
    fs::write(pins.join(Keys::HOST_KEY), host_key).unwrap();
    fs::write(pins.join(Keys::LOGIN), r#"{"user":"me"}"#).unwrap();
}

pub fn pinned(store: &FleetStore, machine: &str) -> Option<String> {
    fs::read_to_string(store.keys(machine).unwrap().pins.join(Keys::HOST_KEY)).ok()
}

pub fn private_key(store: &FleetStore) -> String {
    fs::read_to_string(store.keys("any").unwrap().private_key).unwrap()
}

async fn every_file_is_private(site: Site) {
    let mut store = site.held().await;
    let key = store.public_key().await.unwrap();
    assert!(key.starts_with("ssh-ed25519 "));
    assert_eq!(store.public_key().await.unwrap(), key);

    let top = fs::read_dir(site.directory.path()).unwrap();
    let mut pending = Vec::from_iter(top.map(|entry| entry.unwrap().path()));
    let mut files = 0;
    while let Some(path) = pending.pop() {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files += 1,
        }
    }
    // The key; and for SQLite the ledger, its two side files, its reserve and the holder.
    assert_eq!(files, if site.postgres.is_some() { 1 } else { 6 });
}

async fn the_next_holder_has_the_same_key_and_pins(site: Site) {
    let mut first = site.held().await;
    let public = first.public_key().await.unwrap();
    pin(&first, "stays", "a");
    pin(&first, "goes", "b");
    first.commit(&nodes(2).take_changes().unwrap(), &[]).await.unwrap();
    site.let_holds_expire().await;

    let mut second = Ledger::open(site.seen_from("there", STATE_KEY)).await.unwrap().fleet("f");
    assert!(second.try_lock(now()).await.unwrap());
    assert_eq!(private_key(&second), private_key(&first));
    assert_eq!(second.public_key().await.unwrap(), public);
    assert_eq!(pinned(&second, "goes").as_deref(), Some("b"));

    second.retain_pins(&BTreeSet::from(["stays".to_owned()]));
    second.release().await;
    site.open().await.sync_keys("f").await.unwrap();
    assert_eq!([pinned(&first, "stays"), pinned(&first, "goes")], [Some("a".to_owned()), None]);
}

#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn the_first_pin_counts_until_a_user_removes_it_and_logs_in_again() {
    let site = Site::postgres();
    let (here, there) =
        (site.open().await, Ledger::open(site.seen_from("there", STATE_KEY)).await.unwrap());
    let exchange = async || {
        for ledger in [&here, &there, &here] {
            ledger.sync_keys("f").await.unwrap();
        }
        [&here, &there].map(|ledger| pinned(&ledger.fleet("f"), "m").unwrap_or_default())
    };
    pin(&here.fleet("f"), "m", "first");
    pin(&there.fleet("f"), "m", "second");
    assert_eq!(exchange().await, ["first", "first"]);

    fs::remove_file(there.fleet("f").keys("m").unwrap().pins.join(Keys::HOST_KEY)).unwrap();
    assert_eq!(exchange().await, ["first", ""]);
    pin(&there.fleet("f"), "m", "new");
    assert_eq!(exchange().await, ["new", "new"]);
}

#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn the_database_alone_gives_no_key_away() {
    let site = Site::postgres();
    let mut store = site.held().await;
    store.public_key().await.unwrap();
    store.release().await;
    let stored = site
        .server()
        .sql("SELECT sealed, encode(decode(sealed, 'base64'), 'escape') FROM ssh_keys");
    assert!(stored.len() > 500 && private_key(&store).lines().all(|line| !stored.contains(line)));

    let wrong = Ledger::open(site.seen_from("there", &STATE_KEY.to_uppercase())).await;
    assert!(wrong.err().unwrap().to_string().contains("REMUDA_STATE_KEY is not the key"));

    // Enough to bring a fleet down, but not to make a node.
    let keyless = Ledger::open(site.seen_from("there", "")).await.unwrap();
    for fleet in ["f", "new"] {
        let refusal = held(&keyless, fleet).await.public_key().await.unwrap_err().to_string();
        assert!(refusal.contains("REMUDA_STATE_KEY is not set"), "{refusal}");
    }

    site.sql("UPDATE ssh_keys SET fleet = 'other'").await;
    assert!(site.refusal().await.contains("is not the key that fleet `other`"));
}
