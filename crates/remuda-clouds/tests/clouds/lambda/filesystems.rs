//! Filesystems as kept volumes.

use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{Action, Recovery};
use remuda_testkit::fake::lambda::Lambda;
use remuda_testkit::suite::{Fault, Harness};
use serde_json::{Value, json};

use super::{build, driver_at, harness, unthrottled};
use crate::by_hand;

fn kept(name: &str, mount: &str) -> Value {
    json!({ "name": name, "size": 1, "keep": true, "mount": mount })
}

fn fleet(harness: &Harness<'_>, volumes: &[Value]) -> Fleet {
    harness.fleet(json!({ "count": 1, "volumes": volumes }))
}

fn mounts(cloud: &Lambda, machine: &str) -> Value {
    cloud.call(&format!("GET /instances/{machine}"), Value::Null)["file_system_mounts"].take()
}

#[tokio::test]
async fn a_new_mount_or_volume_takes_a_new_machine_and_a_new_size_does_not() {
    let cloud = Lambda::start();
    let harness = harness(&cloud).await;
    let mut machines = harness.up(&fleet(&harness, &[kept("data", "/data/a")])).await;
    let id = harness.added()["filesystem"][0].clone();
    let larger = by_hand::merged(kept("data", "/data/a"), json!({ "size": 2 }));
    assert_eq!(harness.up(&fleet(&harness, &[larger])).await, machines);

    let moved = by_hand::merged(kept("data", "/data/b"), json!({ "size": 2 }));
    for volumes in [vec![moved.clone()], vec![moved, kept("more", "/home/more")]] {
        let changed = fleet(&harness, &volumes);
        assert_eq!(harness.surveyed(&changed).await.preview().nodes[0].action, Action::Replace);
        let old = std::mem::replace(&mut machines, harness.up(&changed).await);
        assert_ne!(old, machines);
        let mounts = mounts(&cloud, &machines[0]);
        assert_eq!(mounts[0], json!({ "file_system_id": id, "mount_point": "/data/b" }));
        assert_eq!(mounts.as_array().unwrap().len(), volumes.len());
    }
}

#[tokio::test]
async fn a_new_ledger_gives_a_filesystem_back_to_its_node() {
    let cloud = Lambda::start();
    let lost = harness(&cloud).await;
    let (new, fleet) = (lost.stranger().await, fleet(&lost, &[kept("my-data", "/data")]));
    let before = mounts(&cloud, &lost.up(&fleet).await[0]);
    lost.command(&fleet, Aim::Down, None).await.done("down");
    new.recover(&fleet, &new.orphans().await, Recovery::Adopt).await.done("adoption");
    assert_eq!(mounts(&cloud, &new.up(&fleet).await[0]), before);
    new.command(&fleet, Aim::Purge, None).await.done("down --include-kept");
    new.assert_empty("at the end");
}

#[tokio::test]
async fn any_name_is_valid_and_reads_back_as_its_own_place_or_as_none() {
    let cloud = unthrottled(Lambda::start());
    let (driver, mut random) = (driver_at(cloud.url()), fastrand::Rng::with_seed(1));
    let mut placed = 0;
    for _ in 0..100 {
        let mut word = || {
            let letters = (0..random.usize(..12))
                .map(|_| random.choice(Vec::from_iter("aabbcc01-_".chars())).unwrap());
            format!("{}z", String::from_iter(letters))
        };
        let (pool, name) = (word(), word());
        let blueprint = build(&*driver, json!({ "volumes": [kept(&name, "/data")] }), json!({}));
        let mut request =
            by_hand::request(&blueprint.unwrap(), &format!("volume-{name}"), &Default::default());
        (request.mark.pool, request.mark.index, request.mark.keep) = (Some(pool), Some(3), true);
        let made = driver.create(&request).await.unwrap();
        let mark = made[0].mark.clone().unwrap();
        let bare =
            remuda_core::Mark { part: None, pool: None, index: None, ..request.mark.clone() };
        assert!(mark == request.mark || mark == bare, "{mark:?} for {:?}", request.mark);
        placed += usize::from(mark == request.mark);
        driver.delete("filesystem", &made).await.unwrap();
    }
    assert!((10..90).contains(&placed), "{placed}");
}

/// The shared sweep has no volume here, since one would outlive its `down`.
#[tokio::test]
async fn no_fault_doubles_or_leaks_a_filesystem() {
    let faults = [Fault::ErrorAfter, Fault::LostReply, Fault::CrashBefore, Fault::CrashAfter];
    let case = async |fault, call| {
        let cloud = Lambda::start();
        let harness = harness(&cloud).await;
        let fleet = fleet(&harness, &[kept("data", "/data")]);
        harness.command(&fleet, Aim::Up, Some((fault, call))).await;
        harness.up(&fleet).await;
        assert_eq!(harness.counts()["filesystem"], 1, "{fault:?} at {call}");
        harness.command(&fleet, Aim::Purge, Some((fault, call))).await;
        harness.command(&fleet, Aim::Purge, None).await.done("down --include-kept");
        harness.assert_empty(&format!("after {fault:?} at {call}"));
    };
    for fault in faults {
        futures_util::future::join_all((1..=4).map(|call| case(fault, call))).await;
    }
}
