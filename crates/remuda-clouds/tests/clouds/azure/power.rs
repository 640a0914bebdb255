//! Stopping and starting an `azure-vm`.

use remuda_core::driver::{BlueprintRequest, ErrorKind, Power, Status, Stopping};
use remuda_core::spec::Boot;
use remuda_core::state::Aim;
use remuda_engine::Verdict;
use remuda_testkit::fake::azure::{Shortage, Subscription};
use serde_json::json;

use super::{assert_says, complaint, fleet, harness, once};

const MACHINES: &str = "virtual-machine";

#[tokio::test]
async fn a_machine_is_billed_until_it_is_deallocated() {
    let subscription = Subscription::machines();
    let harness = harness(&subscription).await;
    let fleet = fleet(&harness, json!({}), json!({}));
    let id = harness.up(&fleet).await.remove(0);
    subscription.azure.stop(&id);
    let machine = once(&harness, MACHINES, &id, |it| it.status == Status::Stopped).await;
    assert!(machine.is_billed_stopped);

    harness.driver.set_power(&machine, Power::Off).await.unwrap();
    once(&harness, MACHINES, &id, |it| it.status == Status::Stopped && !it.is_billed_stopped).await;
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_start_without_room_leaves_a_stopped_machine_that_starts_later() {
    let subscription = Subscription::machines();
    let azure = &subscription.azure;
    let harness = harness(&subscription).await;
    let fleet = fleet(&harness, json!({}), json!({}));
    let id = harness.up(&fleet).await.remove(0);
    let inventory = harness.added();
    harness
        .driver
        .set_power(&once(&harness, MACHINES, &id, |_| true).await, Power::Off)
        .await
        .unwrap();
    let machine = once(&harness, MACHINES, &id, |it| it.status == Status::Stopped).await;

    azure.run_short(Subscription::SIZES[0], Shortage::Quota);
    assert_eq!(
        harness.driver.set_power(&machine, Power::On).await.unwrap_err().kind,
        ErrorKind::Quota
    );
    azure.run_short(Subscription::SIZES[0], Shortage::Capacity);
    harness.driver.set_power(&machine, Power::On).await.unwrap();
    let machine = once(&harness, MACHINES, &id, |it| it.status != Status::Pending).await;
    let why = machine.ended_by.clone().unwrap();
    assert_eq!((machine.status, why.kind), (Status::Stopped, ErrorKind::Capacity));
    assert_says(&why.message, "AllocationFailed");

    harness.let_settle(&fleet).await;
    let said = complaint(&harness, &fleet, Aim::Up, Verdict::Failed).await;
    assert_says(&said, "AllocationFailed");
    assert_eq!(harness.added(), inventory);
    azure.restock();
    assert_eq!(harness.up(&fleet).await, [id]);
    assert_eq!(harness.added(), inventory);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_placement_says_whether_it_can_stop_and_what_a_stop_erases() {
    let subscription = Subscription::machines();
    let harness = harness(&subscription).await;
    let os_disk = json!({ "osDisk": { "DiffDiskSettings": { "option": "Local" } } });
    let ephemeral = json!({ "extra": { "properties": { "storageProfile": os_disk } } });
    for (placement, can_stop, scratch) in [
        (json!({}), true, Some("temporary disk")),
        (json!({ "type": "Standard_D2s_v5" }), true, None),
        (json!({ "spot": true }), false, Some("temporary disk")),
        (ephemeral, false, Some("ephemeral OS disk")),
    ] {
        let pool = &fleet(&harness, json!({}), placement).pools["work"];
        let boot = &Boot::default();
        let request = BlueprintRequest::new("a", "work", pool, 0, boot);
        let blueprint = harness.driver.blueprint(&request).unwrap();
        let machine = blueprint.part("machine").unwrap();
        assert_eq!(machine.stopping == Stopping::Free, can_stop, "{:?}", request.placement);
        assert_eq!(machine.scratch.map(|it| it.name), scratch);
    }
}
