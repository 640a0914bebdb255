//! Whole fleets on the fake.

use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{NodeState, Task, Verdict};
use remuda_testkit::fake::gcp::{CLUSTER_TYPE, CPU_TYPE, GPU_TYPE, Gcp, ZONES, path_of};
use remuda_testkit::suite::{Harness, TestCloud};
use serde_json::{Value, json};

use super::{harness, instance, plain, unthrottled};

/// An `up` that may fall short: its report and its log.
async fn buy(harness: &Harness<'_>, fleet: &Fleet) -> (remuda_engine::Report, String) {
    let outcome = harness.command(fleet, Aim::Up, None).await;
    (outcome.report.unwrap(), outcome.log)
}

fn inserts(cloud: &Gcp) -> Vec<Value> {
    let requests = cloud.take_exchanges().into_iter().map(|it| it.request);
    let inserts = requests.filter(|it| it.method == "POST" && it.path.ends_with("/instances"));
    inserts.map(|it| it.json()).collect()
}

#[tokio::test]
async fn a_launch_that_fails_late_leaves_nothing_and_the_next_placement_is_tried() {
    for is_hidden in [false, true] {
        let cloud = unthrottled();
        cloud.account().sold_out = vec![GPU_TYPE.to_owned()];
        cloud.account().hides_new_instances = is_hidden;
        let harness = harness(&cloud).await;
        let from = [GPU_TYPE, CPU_TYPE].map(|it| Harness::from(json!({ "type": it }))[0].clone());
        let fleet = harness.fleet(json!({ "count": 1, "from": from }));
        let (report, log) = buy(&harness, &fleet).await;
        assert!(log.contains("does not have enough resources"), "{log}");
        assert_eq!(report.status.nodes[0].machine_type.as_deref(), Some(CPU_TYPE), "{log}");
        assert_eq!((harness.counts()["instance"], harness.counts()["disk"]), (1, 2));
        harness.down(&fleet).await;
    }
}

#[tokio::test]
async fn a_named_type_goes_to_another_zone_after_one_had_no_room() {
    let cloud = unthrottled();
    cloud.account().sold_out = vec![ZONES[1].to_owned()];
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(plain(json!({ "type": GPU_TYPE }), json!({})));
    assert_eq!(buy(&harness, &fleet).await.0.verdict, Verdict::Failed);
    assert!(harness.up(&fleet).await[0].starts_with(ZONES[2]));
    harness.down(&fleet).await;
}

#[tokio::test]
async fn disabled_billing_and_a_late_quota_are_reported_with_their_fixes() {
    for (has_billing, words) in [(false, "open billing account"), (true, "iam-admin/quotas")] {
        let cloud = unthrottled();
        cloud.account().has_billing = has_billing;
        cloud.account().quotas.insert("addresses", 0);
        let harness = harness(&cloud).await;
        let fleet = harness.fleet(json!({ "count": 1 }));
        let (report, log) = buy(&harness, &fleet).await;
        assert!(report.complaint().contains(words), "{}\n{log}", report.complaint());
        harness.down(&fleet).await;
    }
}

#[tokio::test]
async fn an_n1_gets_its_gpus_in_a_zone_that_has_both() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(plain(json!({ "type": "n1-standard-8+2xt4" }), json!({})));
    let (report, log) = buy(&harness, &fleet).await;
    assert_eq!(report.status.nodes[0].machine_type.as_deref(), Some("n1-standard-8+2xt4"), "{log}");
    let link = "projects/my-project/zones/us-central1-b/acceleratorTypes/nvidia-tesla-t4";
    let gpus = json!([{ "acceleratorType": link, "acceleratorCount": 2 }]);
    assert_eq!(inserts(&cloud)[0]["guestAccelerators"], gpus);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_zone_that_listings_would_miss_gets_no_machine() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(plain(json!({ "type": CPU_TYPE, "zone": "us-east1-b" }), json!({})));
    let complaint = buy(&harness, &fleet).await.0.complaint();
    assert!(complaint.contains("us-east1-b is not a zone of us-central1"), "{complaint}");
    assert!(inserts(&cloud).is_empty());
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_pool_with_roce_gets_its_networks_and_a_compact_placement_or_else_goes_without() {
    for (networks, cards) in [(5, 10), (2, 1), (1, 1)] {
        let cloud = Gcp::on_roce();
        cloud.account().quotas.insert("networks", networks);
        let harness = harness(&cloud).await;
        let fleet = harness.fleet(plain(cloud.placement(), json!({ "count": 2 })));
        for machine in harness.up(&fleet).await {
            let shown = instance(&cloud, &machine);
            assert_eq!(shown["networkInterfaces"].as_array().unwrap().len(), cards);
            assert_eq!(shown["resourcePolicies"].is_array(), cards > 1);
        }
        let count = |kind| harness.counts().get(kind).copied().unwrap_or(0);
        let expected = if cards > 1 { [2, 9, 1] } else { [0; 3] };
        assert_eq!(["network", "subnetwork", "resource-policy"].map(count), expected);
        harness.down(&fleet).await;
    }
}

#[tokio::test]
async fn a_reservation_is_named_and_places_its_machines_itself() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let placement = json!({ "type": CLUSTER_TYPE, "zone": ZONES[1], "reservation": "ours" });
    let fleet = harness.fleet(plain(placement, json!({ "interconnect": "required" })));
    let shown = instance(&cloud, &harness.up(&fleet).await[0]);
    assert_eq!(shown["reservationAffinity"]["values"], json!(["ours"]));
    assert_eq!(shown["scheduling"]["provisioningModel"], "RESERVATION_BOUND");
    assert!(shown["resourcePolicies"].is_null() && shown["networkInterfaces"][9].is_object());
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_preempted_machine_is_replaced_in_the_zone_of_its_kept_volume() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let kept = json!({ "volumes": [{ "name": "my_data", "size": 1, "keep": true }] });
    let spot = json!({ "type": GPU_TYPE, "spot": true, "zone": ZONES[2] });
    let fleet = harness.fleet(plain(spot, kept.clone()));
    let old = harness.up(&fleet).await;
    let volume = instance(&cloud, &old[0])["disks"][1].clone();
    assert_eq!(volume["autoDelete"], false);
    cloud.account().preempt(&path_of("instances", &old[0]));
    let fleet = harness.fleet(plain(json!({ "type": GPU_TYPE, "spot": true }), kept));
    let (report, log) = buy(&harness, &fleet).await;
    assert!(log.contains("Google preempted it"), "{log}");
    assert_eq!(instance(&cloud, &harness.machines_of(&report, &fleet)[0])["disks"][1], volume);
    harness.command(&fleet, Aim::Purge, None).await.done("down");
    harness.assert_empty("at the end");
}

#[tokio::test]
async fn a_start_with_no_room_says_so_and_keeps_the_machine() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(plain(json!({ "type": GPU_TYPE }), json!({})));
    let machines = harness.up(&fleet).await;
    cloud.stop(&machines[0]);
    cloud.account().sold_out = vec![GPU_TYPE.to_owned()];
    harness.await_states(&fleet, &[NodeState::Stopped]).await;
    let start = harness.perform(&fleet, &Task::Start { nodes: Vec::new() }, None).await;
    let complaint = start.report.unwrap().complaint();
    assert!(complaint.contains("does not have enough resources"), "{complaint}");
    cloud.account().sold_out.clear();
    assert_eq!(harness.up(&fleet).await, machines);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn only_the_ports_are_open_and_they_and_the_labels_change_in_place() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = |keys| harness.fleet(plain(json!({ "type": CPU_TYPE }), keys));
    let machines = harness.up(&fleet(json!({ "labels": { "team": "a", "old": "b" } }))).await;
    let mut shown = instance(&cloud, &machines[0]);
    shown["labels"]["owner"] = json!("ann");
    let by_hand =
        json!({ "labels": shown["labels"], "labelFingerprint": shown["labelFingerprint"] });
    cloud.call("POST", &(path_of("instances", &machines[0]) + "/setLabels"), by_hand);
    let rules = || {
        [0, 1, 2].map(|n| {
            let name = shown["tags"]["items"][n].as_str().unwrap();
            let rule = cloud.call("GET", &format!("global/firewalls/{name}"), Value::Null);
            assert_eq!(rule["targetTags"], json!([name]));
            rule
        })
    };
    let keys = json!({
        "labels": { "team": "c" },
        "ports": [22, "8000-8100", "53/udp"],
        "allow_from": ["192.0.2.0/24"],
    });
    assert_eq!(harness.up(&fleet(keys)).await, machines);
    let labels = instance(&cloud, &machines[0])["labels"].take();
    assert_eq!(json!([labels["team"], labels["old"], labels["owner"]]), json!(["c", null, "ann"]));
    let [peers, shut, ports] = rules();
    assert!(peers["sourceTags"] == peers["targetTags"] && peers["sourceRanges"].is_null());
    assert!(shut["denied"][0]["IPProtocol"] == "all" && shut["priority"] == 65_533);
    let allowed = json!([
        { "IPProtocol": "tcp", "ports": ["22", "8000-8100"] },
        { "IPProtocol": "udp", "ports": ["53"] },
    ]);
    assert_eq!((&ports["allowed"], &ports["sourceRanges"]), (&allowed, &json!(["192.0.2.0/24"])));

    let closed = fleet(json!({ "ports": [] }));
    assert_eq!(harness.up(&closed).await, machines);
    assert_eq!(rules()[2]["disabled"], true);
    harness.down(&closed).await;
}

#[tokio::test]
async fn a_pool_chosen_by_gpu_skips_a_full_zone_and_all_types_of_a_gpu_without_quota() {
    let cloud = unthrottled();
    cloud.account().without_quota = vec!["n1-".to_owned()];
    cloud.account().sold_out = vec![ZONES[1].to_owned()];
    let harness = harness(&cloud).await.with_market();
    let fleet = harness.fleet(plain(json!({}), json!({ "gpu": "1..2" })));
    assert!(harness.up(&fleet).await[0].starts_with(ZONES[2]));
    let tried = inserts(&cloud).into_iter().map(|mut it| it["machineType"].take());
    let link = |zone, name| format!("projects/my-project/zones/{zone}/machineTypes/{name}");
    let expected =
        [link(ZONES[1], "n1-standard-8"), link(ZONES[1], GPU_TYPE), link(ZONES[2], GPU_TYPE)];
    assert_eq!(Vec::from_iter(tried), expected);
    harness.down(&fleet).await;
}
