//! Whole fleets on the fake.

use remuda_core::driver::{ErrorKind, ListQuery};
use remuda_core::state::Aim;
use remuda_engine::{NodeState, Task, Verdict};
use remuda_testkit::fake::nebius::{CLUSTER_TYPE, CPU_TYPE, GPU_TYPE, Nebius, PROJECT, SUBNET};
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use super::{harness, shown, unthrottled};
use crate::by_hand::merged;

/// The keys of a pool of one plain node, and then `more`.
fn plain(more: Value) -> Value {
    merged(json!({ "count": 1, "volumes": null, "public_ip": null }), more)
}

fn from(placements: &[Value]) -> Value {
    placements.iter().map(|placement| Harness::from(placement.clone())[0].clone()).collect()
}

fn fabric_of(cloud: &Nebius, machine: &str) -> Value {
    let cluster = shown(cloud, "instances", machine)["spec"]["gpuCluster"]["id"].clone();
    cluster.as_str().map_or(Value::Null, |id| {
        shown(cloud, "gpu-clusters", id)["spec"]["infinibandFabric"].clone()
    })
}

/// Makes an instance as somebody else would, with these further fields.
fn foreign_instance(cloud: &Nebius, interface: Value) -> String {
    let boot =
        json!({ "name": "their-boot", "spec": { "type": "NETWORK_SSD", "sizeGibibytes": "40" } });
    let spec = json!({
        "resources": { "platform": "cpu-d3", "preset": "4vcpu-16gb" },
        "bootDisk": { "managedDisk": boot },
        "networkInterfaces": [merged(json!({ "subnetId": SUBNET, "ipAddress": {} }), interface)],
    });
    let body = json!({ "metadata": { "parentId": PROJECT, "name": "theirs" }, "spec": spec });
    cloud.call("POST /compute/v1/instances", body)["resourceId"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_machine_that_finds_no_room_is_given_back_with_its_disks_and_the_next_is_tried() {
    let cloud = unthrottled();
    cloud.account().sold_out = vec![GPU_TYPE.to_owned()];
    let harness = harness(&cloud).await;
    let placements = from(&[json!({ "type": GPU_TYPE }), json!({ "type": CPU_TYPE })]);
    let fleet = harness.fleet(json!({ "count": 1, "from": placements }));
    let outcome = harness.command(&fleet, Aim::Up, None).await;
    assert!(outcome.log.contains("Not enough resources"), "{}", outcome.log);
    assert_eq!(outcome.done("up").status.nodes[0].machine_type.as_deref(), Some(CPU_TYPE));
    assert_eq!((harness.counts()["instance"], harness.counts()["disk"]), (1, 2));
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_quota_is_reported_whether_it_refuses_at_once_or_withdraws_the_instance() {
    for is_late in [false, true] {
        let cloud = unthrottled();
        cloud.account().instance_quota = 0;
        cloud.account().checks_quota_late = is_late;
        let harness = harness(&cloud).await;
        let fleet = harness.fleet(plain(json!({})));
        let outcome = harness.command(&fleet, Aim::Up, None).await;
        let report = outcome.report.unwrap();
        assert_eq!(report.verdict, Verdict::Failed, "{}", outcome.log);
        assert!(
            report.complaint().contains("Quota limit exceeded"),
            "{}\n{}",
            report.complaint(),
            outcome.log
        );
        harness.down(&fleet).await;
    }
}

#[tokio::test]
async fn a_named_type_gets_one_cluster_on_the_fabric_with_the_most_room_or_else_goes_without() {
    for (keys, quota, fabric) in [
        (json!({}), 5, json!("fabric-3")),
        (json!({ "zone": "fabric-6" }), 5, json!("fabric-6")),
        (json!({}), 0, Value::Null),
    ] {
        let cloud = unthrottled();
        cloud.account().cluster_quota = quota;
        let harness = harness(&cloud).await;
        let placement = merged(json!({ "type": CLUSTER_TYPE }), keys);
        let fleet = harness.fleet(plain(json!({ "count": 2, "from": from(&[placement]) })));
        for machine in harness.up(&fleet).await {
            assert_eq!(fabric_of(&cloud, &machine), fabric);
        }
        assert_eq!(harness.counts().get("gpu-cluster").copied(), fabric.as_str().map(|_| 1));
        harness.down(&fleet).await;
    }
}

#[tokio::test]
async fn a_pool_moves_on_to_a_fabric_that_has_room_and_a_new_ledger_adopts_it_there() {
    let cloud = unthrottled();
    cloud.account().sold_out = ["fabric-2", "fabric-3", "fabric-6"].map(str::to_owned).into();
    let harness = harness(&cloud).await;
    let new = harness.stranger().await;
    let keys = json!({ "count": 2, "gpu": "H100:8", "interconnect": "required", "from": from(&[json!({})]) });
    let mut fleet = harness.fleet(plain(keys));
    fleet.pools.values_mut().for_each(|pool| pool.all_or_nothing = true);
    let machines = harness.up(&fleet).await;
    assert!(machines.iter().all(|machine| fabric_of(&cloud, machine) == "fabric-4"));
    assert_eq!(harness.counts()["gpu-cluster"], 1);

    let held = harness.added();
    new.recover(&fleet, &new.orphans().await, remuda_engine::Recovery::Adopt)
        .await
        .done("adoption");
    assert_eq!((new.up(&fleet).await, new.added()), (machines, held));
    new.down(&fleet).await;
}

#[tokio::test]
async fn a_preempted_machine_keeps_its_disks_and_a_start_with_no_room_says_so() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet =
        harness.fleet(plain(json!({ "from": from(&[json!({ "type": GPU_TYPE, "spot": true })]) })));
    let machines = harness.up(&fleet).await;
    assert_eq!(
        shown(&cloud, "instances", &machines[0])["spec"]["preemptible"]["onPreemption"],
        "STOP"
    );
    cloud.account().preempt(&machines[0]);
    cloud.account().sold_out = vec![GPU_TYPE.to_owned()];
    harness.await_states(&fleet, &[NodeState::Stopped]).await;
    let start = harness.perform(&fleet, &Task::Start { nodes: Vec::new() }, None).await;
    let complaint = start.report.unwrap().complaint();
    assert!(
        complaint.contains("keeps its disks") && complaint.contains("Not enough resources"),
        "{complaint}"
    );
    cloud.account().sold_out.clear();
    assert_eq!(harness.up(&fleet).await, machines);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_kept_volume_passes_to_a_replacement_and_a_dropped_one_is_detached() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let kept = json!({ "name": "a_name_too_long_for_a_serial", "size": 1, "keep": true });
    let fleet = |machine_type, volumes| {
        harness.fleet(plain(
            json!({ "volumes": volumes, "from": from(&[json!({ "type": machine_type })]) }),
        ))
    };
    let disks =
        |machine: &str| shown(&cloud, "instances", machine)["spec"]["secondaryDisks"].clone();
    let old = harness.up(&fleet(GPU_TYPE, json!([kept]))).await;
    let attached = disks(&old[0]);
    let new = harness.up(&fleet(CPU_TYPE, json!([kept]))).await;
    assert!(new != old && attached[0]["existingDisk"]["id"].is_string());
    assert_eq!(disks(&new[0]), attached);

    let query = ListQuery { fleet: None, expected: Vec::new() };
    let mut listed = harness.driver.list("disk", &query).await.unwrap();
    listed.retain(|disk| disk.device.is_some());
    assert_eq!(harness.driver.delete("disk", &listed).await.unwrap_err().kind, ErrorKind::Busy);
    assert_eq!(disks(&new[0]), Value::Null);
    harness.driver.delete("disk", &listed).await.unwrap();
    harness.command(&fleet(CPU_TYPE, json!([kept])), Aim::Purge, None).await.done("down");
    harness.assert_empty("at the end");
}

#[tokio::test]
async fn a_kept_volume_is_not_taken_from_somebody_else_s_stopped_instance() {
    let cloud = unthrottled();
    let theirs = foreign_instance(&cloud, json!({}));
    cloud.call("POST /compute/v1/instances/stop", json!({ "id": theirs }));
    let harness = harness(&cloud).await;
    let volumes = json!([{ "name": "data", "size": 1, "keep": true }]);
    let fleet = harness.fleet(plain(json!({ "volumes": volumes, "timeout": "1s" })));
    harness.up(&fleet).await;
    harness.command(&fleet, Aim::Down, None).await.done("down");
    let disks = json!([{ "deviceId": "x", "existingDisk": { "id": harness.added()["disk"][0] } }]);
    let attach = json!({ "metadata": { "id": theirs }, "spec": { "secondaryDisks": disks } });
    cloud.call("PATCH /compute/v1/instances", attach);
    let outcome = harness.command(&fleet, Aim::Up, None).await;
    assert_ne!(outcome.report.unwrap().verdict, Verdict::Done);
    assert!(outcome.log.contains(&theirs), "{}", outcome.log);
    assert_eq!(shown(&cloud, "instances", &theirs)["spec"]["secondaryDisks"], disks);
}

#[tokio::test]
async fn labels_and_ports_change_in_place_and_only_the_fleet_s_own_resources_are_written_to() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let old =
        harness.fleet(plain(json!({ "labels": { "team": "a", "old": "b" }, "ports": [22, 80] })));
    let machines = harness.up(&old).await;
    let labels = || shown(&cloud, "instances", &machines[0])["metadata"]["labels"].clone();
    let by_hand = merged(labels(), json!({ "owner": "ann" }));
    cloud.call(
        "PATCH /compute/v1/instances",
        json!({ "metadata": { "id": machines[0], "labels": by_hand } }),
    );
    let new = harness.fleet(plain(json!({ "labels": { "team": "c" }, "ports": [22, "53/udp"] })));
    assert_eq!(harness.up(&new).await, machines);
    let now = labels();
    assert_eq!(json!([now["team"], now["old"], now["owner"]]), json!(["c", null, "ann"]));
    let held = harness.added();
    let rule =
        |id| cloud.call(&format!("GET /vpc/v1/security-rules/{id}"), Value::Null)["spec"].clone();
    let open = held["security-rule"].iter().map(rule).filter(|it| it["protocol"] != "ANY");
    let mut open: Vec<_> = open
        .map(|it| format!("{} {}", it["protocol"], it["ingress"]["destinationPorts"]))
        .collect();
    open.sort();
    assert_eq!(open, [r#""TCP" [22]"#, r#""UDP" [53]"#]);
    harness.down(&new).await;

    let own = ["instances", "security-groups", "security-rules", "calculator"];
    for request in
        cloud.take_exchanges().into_iter().map(|it| it.request).filter(|it| it.method != "GET")
    {
        assert!(own.contains(&&*request.segments()[2]), "{} {}", request.method, request.path);
    }
}

#[tokio::test]
async fn a_group_keeps_its_rules_while_it_guards_somebody_else_s_instance() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(plain(json!({})));
    harness.up(&fleet).await;
    let held = harness.added();
    let groups: Vec<_> = held["security-group"].iter().map(|id| json!({ "id": id })).collect();
    let theirs = foreign_instance(&cloud, json!({ "securityGroups": groups }));
    let report = harness.command(&fleet, Aim::Down, None).await.report.unwrap();
    assert!(
        report.complaint().contains(&format!("still guards {theirs}")),
        "{}",
        report.complaint()
    );
    assert_eq!(harness.added()["security-rule"], held["security-rule"]);
    assert_eq!(harness.added()["instance"], [theirs]);
}

#[tokio::test]
async fn an_unpaid_account_is_reported_and_nothing_is_made() {
    let cloud = unthrottled();
    cloud.account().is_suspended = true;
    let harness = harness(&cloud).await;
    let up = harness.command(&harness.fleet(plain(json!({}))), Aim::Up, None).await;
    assert!(up.report.unwrap().complaint().contains("see Billing"), "{}", up.log);
    harness.assert_empty(&up.log);
}

#[tokio::test]
async fn extra_replaces_the_recovery_policy_in_either_spelling() {
    for key in ["recoveryPolicy", "recovery_policy"] {
        let cloud = unthrottled();
        let harness = harness(&cloud).await;
        let placement = json!({ "type": GPU_TYPE, "extra": { key: "RECOVER" } });
        let fleet = harness.fleet(plain(json!({ "from": from(&[placement]) })));
        let spec = shown(&cloud, "instances", &harness.up(&fleet).await[0])["spec"].clone();
        let sent = spec.as_object().unwrap().iter().filter(|(it, _)| it.starts_with("recovery"));
        assert_eq!(Vec::from_iter(sent.map(|(_, policy)| policy)), [&json!("RECOVER")]);
        harness.down(&fleet).await;
    }
}
