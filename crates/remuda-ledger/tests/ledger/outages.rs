//! PostgreSQL goes away, answers get lost, and processes freeze.

use std::path::Path;
use std::time::Duration;

use remuda_core::store::{LOCK_EXPIRES, Store, StoreError};
use remuda_ledger::Ledger;
use remuda_testkit::postgres::{Postgres, STATE_KEY};
use remuda_testkit::relay::Relay;

use crate::{Site, event, held, nodes, now};

pub fn behind_relay(site: &Site) -> (Relay, remuda_ledger::Location) {
    let relay = Relay::to(site.server().port);
    let location = site.locate(Path::new(&Postgres::url_at(relay.port)), "here", STATE_KEY);
    (relay, location)
}

pub async fn until_caught(relay: &Relay) {
    let caught = async {
        while relay.caught() == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), caught).await.unwrap();
}

#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn a_holder_works_through_a_restart_and_others_are_told_to_wait() {
    let site = Site::postgres();
    let ledger = site.open().await;
    let mut holder = held(&ledger, "f").await;
    site.server().crash();
    let events = [event(0)];
    let (committed, ()) = tokio::join!(holder.commit(&[], &events), async {
        assert!(ledger.ping().await.unwrap_err().is_unavailable());
        assert!(matches!(ledger.fleet("f").load().await, Err(StoreError::Unavailable(_))));
        assert!(Ledger::open(site.location()).await.err().unwrap().is_unavailable());
        site.server().start_again();
    });
    committed.unwrap();
    assert_eq!(ledger.events("f", 9).await.unwrap(), events);
}

#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn a_commit_whose_answer_is_lost_is_made_once() {
    let site = Site::postgres();
    let (relay, location) = behind_relay(&site);
    let ledger = Ledger::open(location).await.unwrap();
    let mut holder = held(&ledger, "f").await;
    relay.lose_the_answer_to("COMMIT");
    holder.commit(&[], &[event(0)]).await.unwrap();
    holder.commit(&[], &[event(1)]).await.unwrap();
    assert_eq!(relay.caught(), 1);
    assert_eq!(ledger.events("f", 9).await.unwrap(), [event(0), event(1)]);
}

#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn a_network_that_drops_everything_ends_each_call_and_uses_up_nothing() {
    let site = Site::postgres();
    let (relay, location) = behind_relay(&site);
    let ledger = Ledger::open(location).await.unwrap();
    relay.hold("");
    let calls = futures_util::future::join_all((0..30).map(|_| ledger.ping()));
    let results = tokio::time::timeout(Duration::from_secs(60), calls).await.unwrap();
    assert!(results.into_iter().all(|result| result.unwrap_err().is_unavailable()));
    relay.release();
    ledger.ping().await.unwrap();
}

/// Its transaction has locked the fleet's row, and its connection stays open.
#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn a_holder_that_freezes_in_a_transaction_blocks_no_takeover() {
    let site = Site::postgres();
    let (relay, location) = behind_relay(&site);
    let mut frozen = held(&Ledger::open(location).await.unwrap(), "f").await;
    relay.hold("COMMIT");
    let changes = nodes(1).take_changes().unwrap();
    let mut commit = frozen.commit(&changes, &[]);
    tokio::select! {
        _ = &mut commit => panic!("the commit was not held up"),
        () = until_caught(&relay) => {}
    }

    let began = now();
    let mut second = site.open().await.fleet("f");
    while !second.try_lock(now()).await.unwrap() {
        assert!(now() - began < LOCK_EXPIRES * 3);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    relay.release();
    commit.await.unwrap_err();
    assert!(matches!(frozen.commit(&changes, &[]).await, Err(StoreError::LockLost)));
    assert!(second.load().await.unwrap().state.nodes.is_empty());
}
