//! One writer for each fleet.

use std::time::Duration;

use futures_util::future::join_all;
use remuda_core::Timestamp;
use remuda_core::state::Aim;
use remuda_core::store::{Store, StoreError};

use crate::{Site, event, goal, nodes, now};

on_both!(
    a_live_holder_keeps_the_fleet_and_a_dead_one_does_not,
    renewal_keeps_a_hold_also_after_the_clock_is_set_back,
    a_frozen_holder_is_deposed_and_can_write_nothing,
    of_many_takers_one_wins,
    the_holder_hears_once_of_a_changed_goal,
    a_run_is_broken_only_once_its_process_is_gone,
);

const HOUR: Duration = Duration::from_secs(3600);

async fn a_live_holder_keeps_the_fleet_and_a_dead_one_does_not(site: Site) {
    let (first, ledger) = (site.held().await, site.open().await);
    assert!(!ledger.fleet("f").try_lock(now()).await.unwrap());
    drop(first);
    site.let_deaths_show().await;
    assert!(ledger.fleet("f").try_lock(now()).await.unwrap());
}

async fn renewal_keeps_a_hold_also_after_the_clock_is_set_back(site: Site) {
    let mut holder = site.held().await;
    for time in [now() + HOUR, now()] {
        site.sql("UPDATE fleets SET renewed = 0").await;
        holder.renew(time).await.unwrap();
        assert!(!site.open().await.fleet("f").try_lock(time).await.unwrap());
    }
}

async fn a_frozen_holder_is_deposed_and_can_write_nothing(site: Site) {
    let (mut frozen, ledger) = (site.held().await, site.open().await);
    site.let_holds_expire().await;
    let mut second = ledger.fleet("f");
    assert!(second.try_lock(now()).await.unwrap());

    let refused = frozen.commit(&nodes(1).take_changes().unwrap(), &[event(0)]).await;
    assert!(matches!(refused, Err(StoreError::LockLost)));
    assert!(matches!(frozen.swap_goal(&goal(Aim::Down)).await, Err(StoreError::LockLost)));
    assert!(matches!(frozen.renew(now() + HOUR).await, Err(StoreError::LockLost)));
    frozen.release().await;

    let snapshot = second.load().await.unwrap();
    assert!(snapshot.state.nodes.is_empty());
    assert_eq!((snapshot.goal, snapshot.version), (Some(goal(Aim::Up)), 0));
    second.commit(&[], &[event(1)]).await.unwrap();
    assert_eq!(ledger.events("f", 9).await.unwrap(), [event(1)]);
}

async fn of_many_takers_one_wins(site: Site) {
    site.held().await.release().await;
    let mut stores = join_all((0..6).map(async |_| site.open().await.fleet("f"))).await;
    let taken = join_all(stores.iter_mut().map(|store| store.try_lock(now()))).await;
    assert_eq!(taken.into_iter().map(Result::unwrap).filter(|won| *won).count(), 1);
}

async fn the_holder_hears_once_of_a_changed_goal(site: Site) {
    let (mut holder, mut other) = (site.held().await, site.open().await.fleet("f"));
    assert!(!other.swap_goal(&goal(Aim::Down)).await.unwrap(), "it has not read the goal");
    other.load().await.unwrap();
    assert!(other.swap_goal(&goal(Aim::Up)).await.unwrap());
    assert_eq!(holder.renew(now()).await.unwrap(), None);
    assert!(other.swap_goal(&goal(Aim::Down)).await.unwrap());
    assert!(!holder.swap_goal(&goal(Aim::Hold)).await.unwrap(), "it has not heard of the change");
    assert_eq!(holder.renew(now()).await.unwrap(), Some(goal(Aim::Down)));
    assert_eq!(holder.renew(now()).await.unwrap(), None);
}

async fn a_run_is_broken_only_once_its_process_is_gone(site: Site) {
    let (ours, theirs) = (site.open().await, site.open().await);
    let run = ours.begin_run("f").await.unwrap();
    // A live one makes up for any silence.
    site.let_holds_expire().await;
    let mended = async {
        while !theirs.abandoned_runs().await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), mended).await.unwrap();
    let refusal = theirs.begin_run("f").await.err().unwrap().to_string();
    assert!(refusal.contains("another `remuda run`"), "{refusal}");

    drop(run);
    site.let_deaths_show().await;
    assert_eq!(theirs.abandoned_runs().await.unwrap(), ["f"]);
    let (broken, _) = theirs.run_of("f").await.unwrap().unwrap();
    let next = theirs.begin_run("f").await.unwrap();
    theirs.end_run("f", &broken).await.unwrap();
    theirs.end_abandoned_run("f").await.unwrap();
    assert_eq!(theirs.run_of("f").await.unwrap().unwrap().0, next.id());
    theirs.end_run("f", next.id()).await.unwrap();
    drop(next);
    site.let_deaths_show().await;
    assert!(theirs.abandoned_runs().await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn the_clocks_of_replicas_do_not_matter() {
    let site = Site::postgres();
    let ledger = site.open().await;
    let (mut behind, mut ahead) = (ledger.fleet("f"), ledger.fleet("f"));
    behind.swap_goal(&goal(Aim::Up)).await.unwrap();
    assert!(behind.try_lock(Timestamp(0)).await.unwrap());
    assert!(!ahead.try_lock(now() + HOUR).await.unwrap());

    behind.release().await;
    assert!(ahead.try_lock(now() + HOUR).await.unwrap());
    site.let_holds_expire().await;
    assert!(behind.try_lock(Timestamp(0)).await.unwrap());
}
