//! Holds the fake, and what the driver makes in it, to Verda's own SDK.

use remuda_testkit::fake::verda::{CLIENT_ID, CLIENT_SECRET, Verda};
use remuda_testkit::lab::run_sdk;
use remuda_testkit::suite::{Inventory, TestCloud};
use serde_json::json;

use super::{harness, start};

fn printed(cloud: &Verda, task: &str) -> Vec<String> {
    let arguments = [cloud.url(), CLIENT_ID, CLIENT_SECRET, task];
    run_sdk("verda", "verda_round_trip.py", &arguments).lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs labs/sdks"]
fn the_sdk_creates_changes_and_deletes() {
    let cloud = start();
    let expected = [
        "1H100.80S.30V 2.5 1.25",
        "['FIN-01', 'FIN-03']",
        "500.0 0.2",
        "image invalid_request",
        "attach invalid_request",
        "vdb 2",
        "discontinued []",
        "trash [True]",
        "left [('data', 'detached')]",
    ];
    assert_eq!(printed(&cloud, "round-trip"), expected);
    assert_eq!(cloud.inventory(), Inventory::new());
}

#[tokio::test]
#[ignore = "needs labs/sdks"]
async fn the_sdk_reads_the_node_that_the_driver_made() {
    let cloud = start();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({ "count": 1 }));
    harness.up(&fleet).await;
    let expected = [
        "suite-work-0 1H100.80S.30V FIN-01 running False 24.04.cuda13.0.docker",
        "key ssh-ed25519",
        "script #!",
        "vdb 1 False True",
        "vda 100 True True",
    ];
    assert_eq!(printed(&cloud, "read"), expected);
    harness.down(&fleet).await;
}
