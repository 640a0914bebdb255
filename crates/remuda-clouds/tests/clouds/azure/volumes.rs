//! Changes to the volumes of an `azure-vm`.

use std::collections::BTreeMap;

use remuda_core::driver::Device;
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::Verdict;
use remuda_testkit::fake::azure::{Azure, Subscription};
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use super::{assert_says, complaint, fleet, harness, once};

fn with_volumes(harness: &Harness, volumes: &[(&str, u32, bool)]) -> Fleet {
    let volume = |(name, size, keep): &_| json!({ "name": name, "size": size, "keep": keep });
    fleet(harness, json!({ "volumes": Value::from_iter(volumes.iter().map(volume)) }), json!({}))
}

/// The ids of the one machine's data disks, by LUN.
fn attached(azure: &Azure) -> BTreeMap<u64, String> {
    let machine = azure.all("virtual-machine").remove(0);
    let entries = machine["properties"]["storageProfile"]["dataDisks"].as_array().unwrap();
    let id = |entry: &Value| entry["managedDisk"]["id"].as_str().unwrap().to_lowercase();
    entries.iter().map(|entry| (entry["lun"].as_u64().unwrap(), id(entry))).collect()
}

#[tokio::test]
async fn a_volume_that_is_inserted_takes_a_free_lun_and_moves_no_other() {
    let subscription = Subscription::machines();
    let azure = &subscription.azure;
    let harness = harness(&subscription).await;
    let machines = harness.up(&with_volumes(&harness, &[("data", 1, false)])).await;
    let data = attached(azure)[&0].clone();
    harness.up(&with_volumes(&harness, &[("data", 2, false)])).await;

    let fleet = with_volumes(&harness, &[("a", 3, false), ("b", 4, false), ("data", 2, false)]);
    assert_eq!(harness.up(&fleet).await, machines);
    let disks = attached(azure);
    assert_eq!((Vec::from_iter(disks.keys()), &disks[&0]), (vec![&0, &1, &2], &data));
    let mut sizes = Vec::new();
    for (lun, id) in &disks {
        let disk = once(&harness, "disk", id, |_| true).await;
        let Some(Device::Paths(paths)) = disk.device else { panic!("{disk:?}") };
        assert_eq!(paths[0], format!("/dev/disk/azure/scsi1/lun{lun}"));
        assert_eq!(disk.position, (*id == data).then_some(0));
        sizes.extend(disk.size);
    }
    assert!(matches!(sizes[..], [2, 3, 4] | [2, 4, 3]), "{sizes:?}");
    harness.let_settle(&fleet).await;
    assert!(harness.surveyed(&fleet).await.preview().is_empty());
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_disk_that_came_with_its_machine_is_detachable_before_it_says_that_it_is_kept() {
    let subscription = Subscription::machines();
    let azure = &subscription.azure;
    let harness = harness(&subscription).await;
    let machines = harness.up(&with_volumes(&harness, &[("data", 1, false)])).await;
    let data = attached(azure)[&0].clone();
    let kept = with_volumes(&harness, &[("data", 1, true)]);
    assert_eq!(harness.up(&kept).await, machines);
    let patches = azure.requests().into_iter().filter(|request| request.method == "PATCH");
    let patches: Vec<_> = patches.map(|request| request.json()).collect();
    assert_eq!(
        patches[0]["properties"]["storageProfile"]["dataDisks"][0]["deleteOption"],
        "Detach"
    );
    assert_eq!(patches[1]["tags"]["remuda:keep"], "true");

    harness.command(&kept, Aim::Down, None).await.done("down");
    assert_eq!(Vec::from_iter(harness.counts().into_keys()), ["disk", "resource-group"]);
    // The next machine looks for it at its new place in the list.
    let moved = with_volumes(&harness, &[("scratch", 1, false), ("data", 1, true)]);
    harness.up(&moved).await;
    assert_eq!(attached(azure)[&1], data);
    harness.command(&moved, Aim::Purge, None).await.done("down --include-kept");
    harness.assert_empty("after the purge");
}

#[tokio::test]
async fn a_down_that_is_the_first_to_see_keep_spares_the_disk_and_its_group() {
    let subscription = Subscription::machines();
    let harness = harness(&subscription).await;
    harness.up(&with_volumes(&harness, &[("data", 1, false)])).await;
    let data = attached(&subscription.azure)[&0].clone();
    let kept = with_volumes(&harness, &[("data", 1, true)]);
    harness.command(&kept, Aim::Down, None).await.done("down");
    assert_eq!(Vec::from_iter(harness.counts().into_keys()), ["disk", "resource-group"]);
    assert_eq!(harness.added()["disk"], [data]);
    harness.command(&kept, Aim::Purge, None).await.done("down --include-kept");
    harness.assert_empty("after the purge");
}

#[tokio::test]
async fn a_volume_that_outlives_its_machine_stays_until_down() {
    let subscription = Subscription::machines();
    let azure = &subscription.azure;
    let harness = harness(&subscription).await;
    let machines = harness.up(&with_volumes(&harness, &[("data", 1, false)])).await;
    let fleet = with_volumes(&harness, &[("added", 1, false), ("data", 1, false)]);
    harness.up(&fleet).await;
    let added = attached(azure)[&1].clone();
    azure.remove(&machines[0]);
    harness.let_settle(&fleet).await;

    assert_ne!(harness.up(&fleet).await, machines);
    assert!(harness.added()["disk"].contains(&added));
    assert_eq!((attached(azure).len(), harness.counts()["disk"]), (2, 4));
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_disk_that_cannot_grow_while_in_use_says_what_to_do_and_stays() {
    let subscription = Subscription::machines();
    let harness = harness(&subscription).await;
    harness.up(&with_volumes(&harness, &[("data", 4000, false)])).await;
    let inventory = harness.added();
    let grown = with_volumes(&harness, &[("data", 5000, false)]);
    assert_says(&complaint(&harness, &grown, Aim::Up, Verdict::Failed).await, "run `remuda stop`");
    assert_eq!(harness.added(), inventory);
    harness.down(&grown).await;
}
