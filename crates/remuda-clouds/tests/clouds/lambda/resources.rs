//! Offers, instances and rulesets.

use std::collections::BTreeSet;
use std::time::Duration;

use remuda_core::driver::ErrorKind;
use remuda_core::state::Aim;
use remuda_engine::NodeState;
use remuda_testkit::fake::Exchange;
use remuda_testkit::fake::lambda::{GPU_TYPE, Lambda, OTHER_REGION};
use remuda_testkit::suite::{Harness, TestCloud};
use serde_json::{Value, json};

use super::{Node, driver_at, harness, unthrottled};
use crate::by_hand::{PUBLIC_KEY, changes, described, query};

#[tokio::test]
async fn offers_have_their_hardware_their_price_and_their_stock() {
    let cloud = unthrottled(Lambda::start());
    cloud.account().sold_out.push(GPU_TYPE.to_owned());
    let driver = driver_at(cloud.url());
    let market = driver.market().unwrap();
    let offers = market.catalogue().await.unwrap().offers;
    insta::assert_snapshot!(Vec::from_iter(offers.iter().map(described)).join("\n"));
    let arm = offers.iter().filter(|it| market.is_arm(it)).map(|it| &*it.name);
    assert_eq!(Vec::from_iter(arm), ["gpu_1x_gh200"]);
}

#[tokio::test]
async fn a_launch_names_the_users_own_key_image_and_filesystem() {
    let id = "43336648-096d-4cba-9aa2-f9bb7727639d";
    let extra = json!({ "file_system_names": ["mine"] });
    let placement = json!({ "key_name": "me \"too\"", "image": id, "name": "big", "extra": extra });
    let node = Node::prepared(json!({}), placement).await;
    node.cloud.call("POST /ssh-keys", json!({ "name": "me \"too\"", "public_key": PUBLIC_KEY }));
    node.launch().await.unwrap();
    let body = node.cloud.take_exchanges().pop().unwrap().request.json();
    let sent = ["name", "ssh_key_names", "image", "file_system_names"].map(|key| &body[key]);
    assert_eq!(json!(sent), json!(["big-0", ["me \"too\""], { "id": id }, ["mine"]]));
    assert_eq!(node.cloud.inventory()["ssh-key"].len(), 1);
}

#[tokio::test]
async fn what_has_not_launched_or_is_in_use_is_deleted_later() {
    let volumes = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
    let node = Node::prepared(volumes, json!({})).await;
    node.cloud.account().is_frozen = true;
    let machine = node.launch().await.unwrap();
    let ruleset = "firewall-ruleset";
    for (kind, it) in [
        ("instance", &machine),
        (ruleset, &node.made[ruleset]),
        ("filesystem", &node.made["volume-data"]),
    ] {
        let error = node.driver.delete(kind, std::slice::from_ref(it)).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Busy, "{kind}: {error}");
    }
    let running = [node.listed(&machine).await];
    node.cloud.account().set_status(&machine.id, "restarting");
    assert_eq!(node.driver.delete("instance", &running).await.unwrap_err().kind, ErrorKind::Busy);
    node.cloud.account().set_status(&machine.id, "active");
    node.driver.delete("instance", &running).await.unwrap();
}

#[tokio::test]
async fn another_regions_resources_are_another_clouds() {
    let node = Node::prepared(json!({}), json!({})).await;
    node.listed(&node.launch().await.unwrap()).await;
    let keys = json!({ "endpoint": node.cloud.url(), "region": OTHER_REGION });
    let other = super::open(keys, &Vec::from_iter(node.cloud.environment().vars())).unwrap();
    for kind in ["instance", "firewall-ruleset"] {
        assert_eq!(node.driver.list(kind, &query(&[])).await.unwrap().len(), 1);
        assert_eq!(other.list(kind, &query(&[])).await.unwrap(), []);
    }
    assert_ne!(other.account().await, node.driver.account().await);
}

#[tokio::test]
async fn an_unhealthy_instance_is_reported_and_left_to_heal() {
    let cloud = Lambda::start();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({ "count": 1 }));
    let machines = harness.up(&fleet).await;
    cloud.account().set_status(&machines[0], "unhealthy");
    let outcome = harness.command(&fleet, Aim::Up, None).await;
    assert_eq!(outcome.mutating_calls, 0, "{}", outcome.log);
    assert_eq!(outcome.report.unwrap().status.nodes[0].state, NodeState::Failed);
    cloud.account().set_status(&machines[0], "active");
    assert_eq!(harness.up(&fleet).await, machines);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_preempted_instance_is_terminated_and_replaced() {
    let cloud = Lambda::start();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({ "count": 1 }));
    let old = harness.up(&fleet).await;
    cloud.account().set_status(&old[0], "preempted");
    let new = harness.up(&fleet).await;
    assert_ne!(new, old);
    cloud.account().set_status(&new[0], "preempted");
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_change_of_labels_does_not_send_lambdas_own_tags_back() {
    let node = Node::prepared(json!({}), json!({})).await;
    let seen = node.listed(&node.launch().await.unwrap()).await;
    let seen = seen.with_attribute("label:lambda-ai-job", "a");
    let wanted = changes(&[("label:team".to_owned(), "b".to_owned())].into());
    let now = node.driver.update("instance", &seen, &wanted).await.unwrap();
    assert_eq!((now.attribute("label:team"), &now.mark), (Some("b"), &seen.mark));
}

#[tokio::test]
async fn launches_that_lambda_throttles_are_repeated_and_make_nothing_twice() {
    let cloud = Lambda::start();
    cloud.account().launch_interval = Duration::from_millis(150);
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({ "count": 3 }));
    harness.up(&fleet).await;
    harness.down(&fleet).await;
}

/// Takes a fleet through every call that the driver has.
async fn whole_life(cloud: &Lambda) {
    let harness = harness(cloud).await;
    let fleet = |ports: Value, labels: Value| {
        let volumes = json!([{ "name": "data", "size": 1, "keep": true, "mount": "/data/a" }]);
        let from = Harness::from(json!({ "type": GPU_TYPE, "image": "gpu-base-24-04" }));
        harness.fleet(json!({
            "count": 1, "from": from, "volumes": volumes, "ports": ports,
            "allow_from": ["198.51.100.7"], "labels": labels,
        }))
    };
    let machines = harness.up(&fleet(json!([22, 80]), json!({ "team": "a", "old": "b" }))).await;
    let instance = format!("/instances/{}", machines[0]);
    let mut tags = cloud.call(&format!("GET {instance}"), Value::Null)["tags"].take();
    tags.as_array_mut().unwrap().push(json!({ "key": "theirs", "value": "c" }));
    cloud.call(&format!("POST {instance}"), json!({ "tags": tags }));

    let changed = fleet(json!([22, "8000-8100/udp"]), json!({ "team": "d" }));
    assert_eq!(harness.up(&changed).await, machines);
    let mut tags = cloud.call(&format!("GET {instance}"), Value::Null)["tags"].take();
    tags.as_array_mut().unwrap().retain(|tag| !tag["key"].as_str().unwrap().starts_with("remuda:"));
    assert_eq!(tags, json!([{ "key": "team", "value": "d" }, { "key": "theirs", "value": "c" }]));
    let rule = |protocol, ports: [u16; 2]| json!({ "protocol": protocol, "port_range": ports, "source_network": "198.51.100.7/32", "description": "Remuda" });
    let rules = &cloud.call("GET /firewall-rulesets", Value::Null)[0]["rules"];
    assert_eq!(*rules, json!([rule("tcp", [22, 22]), rule("udp", [8000, 8100])]));
    harness.command(&changed, Aim::Purge, None).await.done("down --include-kept");
    harness.assert_empty("at the end");
}

#[tokio::test]
async fn labels_and_ports_change_in_place_and_nothing_of_the_whole_account_is_touched() {
    let cloud = Lambda::start();
    whole_life(&cloud).await;
    let exchanges = cloud.take_exchanges();
    let changes = exchanges.iter().map(|it| &it.request).filter(|it| it.method != "GET");
    let is_id = |segment: &str| segment.len() == 32;
    let calls = BTreeSet::from_iter(changes.map(|it| {
        let path = it.segments().split_off(2).into_iter();
        let path = path.map(|segment| if is_id(&segment) { "ID".to_owned() } else { segment });
        format!("{} {}", it.method, Vec::from_iter(path).join("/"))
    }));
    let expected = [
        "DELETE filesystems/ID",
        "DELETE firewall-rulesets/ID",
        "DELETE ssh-keys/ID",
        "PATCH firewall-rulesets/ID",
        "POST filesystems",
        "POST firewall-rulesets",
        "POST instance-operations/launch",
        "POST instance-operations/terminate",
        "POST instances/ID",
        "POST ssh-keys",
    ];
    assert_eq!(Vec::from_iter(calls), expected);
}

#[tokio::test]
#[ignore = "needs the OpenAPI file"]
async fn every_call_and_refusal_matches_the_spec_and_wrong_ones_do_not() {
    whole_life(&Lambda::start_checked()).await;

    let volumes = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
    let node = Node::prepared(volumes, json!({})).await;
    node.launch().await.unwrap();
    let launch = node.cloud.take_exchanges().pop().unwrap();
    for (kind, part) in [("filesystem", "volume-data"), ("firewall-ruleset", "firewall-ruleset")] {
        node.driver.delete(kind, &[node.made[part].clone()]).await.unwrap_err();
    }
    node.cloud.account().is_full = true;
    node.launch().await.unwrap_err();
    node.cloud.account().instance_limit = 0;
    node.launch().await.unwrap_err();
    node.cloud.account().is_active = false;
    node.launch().await.unwrap_err();
    node.cloud.account().is_active = true;
    node.driver.market().unwrap().catalogue().await.unwrap();
    let mut spec = Lambda::spec();
    spec.assert_allows(node.cloud.take_exchanges().iter().chain([&launch]));

    let faults: [fn(&mut Exchange); 4] = [
        |one| one.request.path.push('z'),
        |one| one.request.body = one.request.body.replace("remuda:owner", "Remuda_owner"),
        |one| one.request.body = one.request.body.replace("/lambda/nfs", "/mnt"),
        |one| one.reply.body = one.reply.body.replace("instance_ids", "ids"),
    ];
    for spoil in faults {
        let mut spoilt = launch.clone();
        spoil(&mut spoilt);
        assert!(spec.check(&spoilt).is_err(), "{spoilt:?}");
    }
}
