//! Holds the driver's requests and the fake's replies to the definitions in Nebius's SDK.

use remuda_core::state::Aim;
use remuda_engine::Task;
use remuda_testkit::fake::Exchange;
use remuda_testkit::fake::nebius::{CLUSTER_TYPE, GPU_TYPE};
use remuda_testkit::lab::run_sdk;
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use super::{harness, unthrottled};

const CALLED: &str = "Allocation.Create Allocation.Delete Allocation.Get Allocation.List \
    Calculator.EstimateBatch Disk.Create Disk.Delete Disk.Get Disk.List Disk.Update GpuCluster.Create \
    GpuCluster.Delete GpuCluster.Get GpuCluster.List Instance.Create Instance.Delete Instance.Get \
    Instance.List Instance.Start Instance.Stop Instance.Update Operation.List Platform.List Project.Get \
    ResourceAdvice.List SecurityGroup.Create SecurityGroup.Delete SecurityGroup.Get SecurityGroup.List \
    SecurityRule.Create SecurityRule.Delete SecurityRule.List Subnet.Get Subnet.List";

/// The faults that the SDK finds, and then the methods that were called.
fn checked(exchanges: &[Exchange]) -> String {
    let written = exchanges.iter().map(|Exchange { request, reply }| {
        json!({
            "method": request.method,
            "path": request.path,
            "query": Value::from_iter(request.query.clone()),
            "body": request.json(),
            "status": reply.status,
            "reply": serde_json::from_str::<Value>(&reply.body).unwrap(),
        })
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Value::from_iter(written).to_string()).unwrap();
    run_sdk("nebius", "nebius_messages.py", &[file.path().to_str().unwrap()])
}

#[tokio::test]
#[ignore = "needs labs/sdks"]
async fn every_request_and_reply_is_a_message_of_the_sdk_s_and_a_wrong_one_is_not() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    harness.driver.market().unwrap().catalogue().await.unwrap();
    let from = Harness::from(json!({ "type": CLUSTER_TYPE, "disk_type": "network_hdd" }));
    let fleet = harness.fleet(json!({ "from": from }));
    harness.up(&fleet).await;
    harness.perform(&fleet, &Task::Stop { nodes: Vec::new() }, None).await.done("stop");
    let volumes =
        json!([{ "name": "data", "size": 2, "keep": true }, { "name": "more", "size": 1 }]);
    let changed = harness.fleet(
        json!({ "from": from, "volumes": volumes, "labels": { "a": "b" }, "ports": ["1-65535"] }),
    );
    harness.up(&changed).await;
    harness.command(&changed, Aim::Purge, None).await.done("down");

    cloud.account().sold_out = vec![GPU_TYPE.to_owned()];
    let spot = json!({ "type": GPU_TYPE, "spot": true, "image": "computeimage-e00abc", "subnet": "vpcsubnet-e00other" });
    let refused = harness.fleet(json!({ "count": 1, "from": Harness::from(spot) }));
    assert!(harness.command(&refused, Aim::Up, None).await.log.contains("Not enough resources"));
    harness.down(&refused).await;

    let exchanges = cloud.take_exchanges();
    assert_eq!(checked(&exchanges), format!("{CALLED}\n"));
    let is_create =
        |it: &&Exchange| it.request.method == "POST" && it.request.path.ends_with("/instances");
    let faults: [fn(&mut Exchange); 4] = [
        |one| one.request.path.push_str("/reboot"),
        |one| one.request.body = one.request.body.replace("bootDisk", "rootDisk"),
        |one| one.request.body = one.request.body.replace("READ_WRITE", "RW"),
        |one| one.reply.body = one.reply.body.replacen('{', r#"{"description":"","#, 1),
    ];
    let spoilt = faults.map(|spoil| {
        let mut create = exchanges.iter().find(is_create).unwrap().clone();
        spoil(&mut create);
        create
    });
    let printed = checked(&spoilt);
    assert_eq!(printed.lines().filter(|line| line.starts_with("POST ")).count(), 4, "{printed}");
}
