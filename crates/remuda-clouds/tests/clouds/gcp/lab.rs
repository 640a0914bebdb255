//! Holds the driver's requests and the fake's replies to Google's discovery documents.

use std::collections::BTreeSet;

use remuda_core::driver::{Changes, EndChange, Resource};
use remuda_core::state::Aim;
use remuda_engine::Task;
use remuda_testkit::fake::Exchange;
use remuda_testkit::fake::gcp::{CLUSTER_TYPE, ZONES, check_exchange};
use remuda_testkit::suite::Harness;
use serde_json::json;

use super::{harness, plain, unthrottled};
use crate::by_hand::query;

#[tokio::test]
#[ignore = "needs labs/sdks"]
async fn every_request_and_reply_is_as_the_documents_say_and_a_wrong_one_is_not() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    harness.driver.market().unwrap().catalogue().await.unwrap();
    let placement =
        json!({ "type": CLUSTER_TYPE, "zone": ZONES[1], "reservation": "ours", "max_run": "1d" });
    let from = Harness::from(placement);
    let fleet = harness.fleet(json!({ "from": from }));
    let machines = harness.up(&fleet).await;
    let machine = harness.driver.list("instance", &query(&[&machines[0]])).await.unwrap().remove(0);
    let never = Changes::from(EndChange::MoveTo(Resource::NEVER));
    harness.driver.update("instance", &machine, &never).await.unwrap();
    harness.perform(&fleet, &Task::Stop { nodes: Vec::new() }, None).await.done("stop");
    let volumes = json!([{ "name": "data", "size": 8, "keep": true }]);
    let keys = json!({ "from": from, "volumes": volumes, "labels": { "a": "b" }, "ports": [] });
    let changed = harness.fleet(keys);
    harness.up(&changed).await;
    let mut volumes = harness.driver.list("disk", &Default::default()).await.unwrap();
    volumes.retain(|disk| disk.device.is_some());
    harness.driver.delete("disk", &volumes[..1]).await.unwrap_err();
    harness.command(&changed, Aim::Purge, None).await.done("down");

    cloud.account().sold_out = vec![ZONES[1].to_owned()];
    let spot =
        json!({ "type": "n1-standard-8+1xt4", "spot": true, "compact": true, "subnet": "default" });
    let refused = harness.fleet(plain(spot, json!({})));
    assert!(harness.command(&refused, Aim::Up, None).await.log.contains("enough resources"));
    harness.down(&refused).await;

    let exchanges = cloud.take_exchanges();
    let called: BTreeSet<_> = exchanges.iter().map(|it| check_exchange(it).unwrap()).collect();
    // Which resources are looked for singly depends on how far listings lag.
    let called = called.into_iter().filter(|method| !method.ends_with(".get"));
    insta::assert_snapshot!(Vec::from_iter(called).join("\n"));

    let is_insert = |it: &&Exchange| {
        it.request.method == "POST"
            && it.request.path.ends_with("/instances")
            && it.reply.status == 200
    };
    let faults: [fn(&mut Exchange); 6] = [
        |one| one.request.path.push_str("/x/reboot"),
        |one| one.request.query.push(("dryRun".into(), "true".into())),
        |one| one.request.body = one.request.body.replace("diskSizeGb", "diskSize"),
        |one| one.request.body = one.request.body.replace("TERMINATE", "STOP"),
        |one| one.request.body = one.request.body.replace(r#""100""#, "100"),
        |one| one.reply.body = one.reply.body.replace("RUNNING", "BUSY"),
    ];
    for (position, spoil) in faults.into_iter().enumerate() {
        let mut insert = exchanges.iter().find(is_insert).unwrap().clone();
        spoil(&mut insert);
        assert!(check_exchange(&insert).is_err(), "fault {position}");
    }
}
