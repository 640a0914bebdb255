//! What every kind must do besides the crash sweep.

use std::collections::BTreeSet;
use std::time::Duration;

use remuda_core::driver::{Feature, ListQuery, Status};
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{Action, NodeState, Recovery, RunKind};
use serde_json::json;

use super::harness::{FLEET, Harness};
use super::mangling::no_reply_panics_and_a_broken_one_hides_nothing;
use super::{Skip, Test};

pub fn all() -> Vec<(String, Test)> {
    macro_rules! named {
        ($($case:ident,)*) => {
            vec![$((stringify!($case).to_owned(), Box::new(|cloud_pool: &super::CloudPool| cloud_pool.run($case)) as Test)),*]
        };
    }
    named![
        a_second_up_or_down_changes_nothing,
        scales_both_ways_and_leaves_the_other_nodes_alone,
        replaces_a_machine_that_was_deleted,
        leaves_a_stopped_machine_until_up_starts_it,
        replaces_the_nodes_when_the_placement_changes,
        changes_labels_in_place,
        leaves_a_fleet_of_the_same_name_alone,
        keeps_and_reuses_a_kept_volume,
        a_new_ledger_adopts_the_fleet,
        a_new_ledger_deletes_the_orphans,
        no_reply_panics_and_a_broken_one_hides_nothing,
    ]
}

async fn a_second_up_or_down_changes_nothing(harness: &Harness<'_>) -> Result<(), Skip> {
    let fleet = harness.fleet(json!({}));
    harness.up(&fleet).await;
    harness.let_settle(&fleet).await;
    assert!(harness.surveyed(&fleet).await.preview().is_empty());
    assert!(harness.orphans().await.is_empty());
    let again = harness.command(&fleet, Aim::Up, None).await;
    assert_eq!(again.mutating_calls, 0, "{}", again.log);
    let kinds = BTreeSet::from_iter(&again.listed);
    assert!(!kinds.is_empty() && kinds.len() == again.listed.len(), "listed {:?}", again.listed);
    let nodes = again.done("the second up").status.nodes;
    if fleet.pools["work"].public_ip == remuda_core::spec::PublicIp::Static {
        assert!(
            nodes[0].public_ip.is_some() && nodes[0].public_ip != nodes[1].public_ip,
            "{nodes:#?}"
        );
    }
    harness.down(&fleet).await;
    harness.let_settle(&fleet).await;
    let again = harness.command(&fleet, Aim::Down, None).await;
    assert_eq!(again.mutating_calls, 0, "{}", again.log);
    again.done("the second down");
    Ok(())
}

async fn scales_both_ways_and_leaves_the_other_nodes_alone(
    harness: &Harness<'_>,
) -> Result<(), Skip> {
    let of = |count: u32| harness.fleet(json!({ "count": count }));
    let one = harness.up(&of(1)).await;
    let counts = harness.counts();
    assert_eq!(harness.up(&of(2)).await[..1], one);
    assert_eq!(harness.up(&of(1)).await, one);
    assert_eq!(harness.counts(), counts);
    harness.up(&of(0)).await;
    Ok(())
}

async fn delete(harness: &Harness<'_>, id: &str) {
    let query = ListQuery { fleet: Some(FLEET.to_owned()), expected: vec![id.to_owned()] };
    for _ in 0..600 {
        if let Ok(mut listed) = harness.driver.list(harness.machine_kind(), &query).await {
            listed.retain(|machine| machine.id == id && machine.status != Status::Gone);
            if listed.is_empty() {
                return;
            }
            let _ = harness.driver.delete(harness.machine_kind(), &listed).await;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("{id} could not be deleted");
}

async fn leaves_a_stopped_machine_until_up_starts_it(harness: &Harness<'_>) -> Result<(), Skip> {
    let fleet = harness.fleet(json!({}));
    let machines = harness.up(&fleet).await;
    let inventory = harness.added();
    harness.let_settle(&fleet).await;
    if !harness.cloud.stop(&machines[0]) {
        harness.down(&fleet).await;
        return Err(Skip("the cloud cannot do that to a machine"));
    }
    harness.await_states(&fleet, &[NodeState::Stopped, NodeState::Ready]).await;
    let pass =
        harness.run(&fleet, Aim::Up, None, |session| session.with_kind(RunKind::Repair)).await;
    assert_eq!((pass.mutating_calls, harness.added()), (0, inventory.clone()), "{}", pass.log);
    assert!(pass.report.unwrap().complaint().contains("work-0: stopped"));
    if harness.can_stop(&fleet).await {
        assert_eq!(actions(harness, &fleet).await, [Action::Start]);
        assert_eq!((harness.up(&fleet).await, harness.added()), (machines, inventory));
    } else {
        assert_eq!(actions(harness, &fleet).await, [Action::Replace]);
        assert_ne!(harness.up(&fleet).await[0], machines[0]);
    }
    harness.down(&fleet).await;
    Ok(())
}

async fn replaces_a_machine_that_was_deleted(harness: &Harness<'_>) -> Result<(), Skip> {
    let fleet = harness.fleet(json!({}));
    let old = harness.up(&fleet).await;
    let counts = harness.counts();
    harness.let_settle(&fleet).await;
    delete(harness, &old[0]).await;
    harness.let_settle(&fleet).await;
    let session = harness.surveyed(&fleet).await;
    let states: Vec<_> = session.status().nodes.iter().map(|node| node.state).collect();
    assert!(matches!(states[..], [NodeState::Gone, NodeState::Ready]), "{states:?}");
    assert_eq!(actions(harness, &fleet).await, [Action::Replace]);

    let new = harness.up(&fleet).await;
    assert!(new[0] != old[0] && new[1] == old[1], "{old:?} became {new:?}");
    // A disk that the lost machine booted from may be left, and stays until `down`.
    let mut left = harness.counts();
    for spared in harness.surveyed(&fleet).await.status().kept {
        *left.get_mut(&spared.kind).unwrap() -= 1;
    }
    assert_eq!(left, counts);
    harness.down(&fleet).await;
    Ok(())
}

async fn actions(harness: &Harness<'_>, fleet: &Fleet) -> Vec<Action> {
    harness.surveyed(fleet).await.preview().nodes.iter().map(|node| node.action).collect()
}

async fn replaces_the_nodes_when_the_placement_changes(harness: &Harness<'_>) -> Result<(), Skip> {
    let other = harness.cloud.other_placement().ok_or(Skip("the cloud has one placement"))?;
    let old = harness.up(&harness.fleet(json!({ "count": 1 }))).await;
    let changed = harness.fleet(json!({ "count": 1, "from": Harness::from(other) }));
    assert_eq!(actions(harness, &changed).await, [Action::Replace]);
    assert_ne!(harness.up(&changed).await, old);
    harness.down(&changed).await;
    Ok(())
}

async fn changes_labels_in_place(harness: &Harness<'_>) -> Result<(), Skip> {
    harness.require(Feature::Labels)?;
    let old = harness.up(&harness.fleet(json!({}))).await;
    let changed = harness.fleet(json!({ "labels": { "team": "speech" } }));
    harness.let_settle(&changed).await;
    assert_eq!(actions(harness, &changed).await, [Action::Update; 2]);
    assert_eq!(harness.up(&changed).await, old);
    harness.let_settle(&changed).await;
    assert_eq!(actions(harness, &changed).await, []);
    harness.down(&changed).await;
    Ok(())
}

async fn leaves_a_fleet_of_the_same_name_alone(theirs: &Harness<'_>) -> Result<(), Skip> {
    let fleet = theirs.fleet(json!({ "count": 1 }));
    let machines = theirs.up(&fleet).await;
    theirs.let_settle(&fleet).await;

    let ours = theirs.stranger().await;
    let outcome = ours.command(&fleet, Aim::Up, None).await;
    assert!(
        outcome.log.contains(&format!("another owner, {}", theirs.ledger.owner())),
        "{}",
        outcome.log
    );
    ours.machines_of(&outcome.done("up"), &fleet);
    ours.down(&fleet).await;

    assert_eq!(actions(theirs, &fleet).await, []);
    assert_eq!(theirs.up(&fleet).await, machines);
    theirs.down(&fleet).await;
    Ok(())
}

async fn keeps_and_reuses_a_kept_volume(harness: &Harness<'_>) -> Result<(), Skip> {
    harness.require(Feature::KeptVolumes)?;
    let volume = json!({ "name": "data", "size": harness.volume_gb(), "keep": true });
    let fleet = harness.fleet(json!({ "count": 1, "volumes": [volume] }));
    let mut kept = Vec::new();
    for _ in 0..2 {
        harness.up(&fleet).await;
        let report = harness.command(&fleet, Aim::Down, None).await.done("down");
        // The container that holds it stays too.
        let is_container = |kind| harness.driver.capabilities().kind(kind).unwrap().borrowable;
        assert_eq!(report.status.kept.iter().filter(|it| !is_container(&it.kind)).count(), 1);
        kept.push(harness.added());
    }
    assert!(!kept[0].is_empty() && !kept[0].contains_key(harness.machine_kind()), "{kept:?}");
    assert_eq!(kept[0], kept[1]);
    harness.command(&fleet, Aim::Purge, None).await.done("down --include-kept");
    Ok(())
}

async fn a_new_ledger_adopts_the_fleet(lost: &Harness<'_>) -> Result<(), Skip> {
    let new = lost.stranger().await;
    let fleet = lost.fleet(json!({}));
    let machines = lost.up(&fleet).await;
    let inventory = lost.added();
    lost.let_settle(&fleet).await;

    let adoption = new.recover(&fleet, &new.orphans().await, Recovery::Adopt).await;
    assert_eq!(adoption.mutating_calls, 0);
    adoption.done("adoption");
    assert!(new.orphans().await.is_empty());
    assert_eq!(new.up(&fleet).await, machines);
    assert_eq!(new.added(), inventory);
    new.down(&fleet).await;
    Ok(())
}

async fn a_new_ledger_deletes_the_orphans(lost: &Harness<'_>) -> Result<(), Skip> {
    let new = lost.stranger().await;
    let fleet = lost.fleet(json!({}));
    lost.up(&fleet).await;
    lost.let_settle(&fleet).await;
    new.recover(&fleet, &new.orphans().await, Recovery::Delete).await.done("deleting the orphans");
    Ok(())
}
