//! Groups, networks and subnets that the user names: borrowed if they exist, else made and removed.

use std::time::Duration;

use remuda_core::state::Aim;
use remuda_engine::{Action, Verdict};
use remuda_testkit::fake::azure::{Azure, REGION, Subscription, refusal};
use remuda_testkit::suite::Fault;
use serde_json::{Value, json};

use super::{assert_says, complaint, fleet, harness};

const NETWORKS: &str = "Microsoft.Network/virtualNetworks";

fn in_group(name: &str) -> Subscription {
    let mut subscription = Subscription::machines();
    subscription.cloud["resource_group"] = json!(name);
    subscription
}

fn theirs() -> Value {
    json!({ "location": REGION, "tags": { "cost-centre": "42" } })
}

/// A group with a network `Core`, whose subnet `GPUs` has the first /24.
fn lend_network(azure: &Azure, group: &str) -> String {
    let id = Azure::id(group, NETWORKS, "Core");
    let mut network = theirs();
    network["properties"] = json!({
        "addressSpace": { "addressPrefixes": ["172.16.0.0/22"] },
        "subnets": [{ "name": "GPUs", "properties": { "addressPrefix": "172.16.0.0/24" } }],
    });
    azure.put(&Azure::group_id(group), theirs());
    azure.put(&id, network);
    id
}

#[tokio::test]
async fn what_exists_is_used_and_never_written_to() {
    let subscription = in_group("Team");
    let azure = &subscription.azure;
    let network = lend_network(azure, "Team");
    let guard = Azure::id("Team", "Microsoft.Network/networkSecurityGroups", "guard");
    let key = Azure::id("Team", "Microsoft.Compute/sshPublicKeys", "mine");
    azure.put(&guard, theirs());
    azure.put(&key, json!({ "location": REGION, "properties": { "publicKey": "ssh-rsa MINE" } }));
    let harness = harness(&subscription).await;
    let lent = json!({ "network": "team/core", "subnet": "gpus", "security_group": "guard", "key_name": "mine" });
    let fleet = fleet(&harness, json!({ "ports": null }), lent);

    let up = harness.command(&fleet, Aim::Up, None).await;
    assert_says(&up.log, "borrowing resource-group");
    assert!(up.done("up").status.nodes[0].private_ip.as_ref().unwrap().starts_with("172.16.0."));
    assert_says(&azure.all("virtual-machine")[0].to_string(), "ssh-rsa MINE");
    assert!(harness.surveyed(&fleet).await.preview().is_empty());
    let down = harness.command(&fleet, Aim::Down, None).await;
    assert!(!down.log.contains("resource-group"), "{}", down.log);
    down.done("down");
    harness.assert_empty("after down");

    let lent = [Azure::group_id("Team"), format!("{network}/subnets/GPUs"), network, guard, key];
    let changes = azure.requests().into_iter().filter(|request| request.method != "GET");
    for change in changes {
        assert!(!lent.iter().any(|id| id.eq_ignore_ascii_case(&change.path)), "{change:?}");
    }
}

#[tokio::test]
async fn what_is_absent_is_made_and_removed_whichever_call_a_crash_follows() {
    let subscription = in_group("New");
    let harness = harness(&subscription).await;
    let fleet = fleet(&harness, json!({}), json!({ "network": "core", "subnet": "gpus" }));
    for call in 1..=4 {
        harness.command(&fleet, Aim::Up, Some((Fault::CrashAfter, call))).await;
        if call % 2 == 0 {
            harness.up(&fleet).await;
            assert!(subscription.azure.get(&Azure::id("New", NETWORKS, "core")).is_some());
            assert_eq!(harness.counts()["subnet"], 1);
        }
        harness.down(&fleet).await;
    }
}

#[tokio::test]
async fn an_absent_subnet_takes_a_free_range_of_a_borrowed_network() {
    let subscription = Subscription::machines();
    lend_network(&subscription.azure, "Hub");
    let harness = harness(&subscription).await;
    let fleet_in = |keys| fleet(&harness, json!({}), keys);
    let free = fleet_in(json!({ "network": "hub/core", "subnet": "work" }));
    let nodes = harness.command(&free, Aim::Up, None).await.done("up").status.nodes;
    assert!(nodes[0].private_ip.as_ref().unwrap().starts_with("172.16.1."));
    assert_says(&harness.added()["subnet"][0], "/core/subnets/work-remuda-");
    harness.down(&free).await;

    for (keys, words) in [
        (json!({ "network": "hub/core", "subnet_range": "172.16.0.128/25" }), "overlaps"),
        (json!({ "network": "hub/absent" }), "Azure has no"),
    ] {
        let refused = fleet_in(keys);
        assert_says(&complaint(&harness, &refused, Aim::Up, Verdict::Failed).await, words);
        harness.assert_empty(words);
    }
}

#[tokio::test]
async fn a_group_of_ours_that_holds_something_foreign_stays_until_that_has_gone() {
    let subscription = in_group("New");
    let azure = &subscription.azure;
    let harness = harness(&subscription).await;
    let fleet = fleet(&harness, json!({}), json!({}));
    harness.up(&fleet).await;
    let data = Azure::id("New", "Microsoft.Storage/storageAccounts", "results");
    azure.put(&data, theirs());
    harness.let_settle(&fleet).await;
    assert_says(
        &complaint(&harness, &fleet, Aim::Down, Verdict::Leftovers).await,
        "storageaccounts/results",
    );
    assert_eq!(Vec::from_iter(harness.counts().into_keys()), ["other", "resource-group"]);

    // The next fleet takes the group up again, as its own.
    harness.up(&fleet).await;
    azure.remove(&data);
    harness.let_settle(&fleet).await;
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_disk_that_somebody_adds_to_our_machine_stays_although_it_inherits_our_tags() {
    let subscription = in_group("Team");
    let azure = &subscription.azure;
    azure.put(&Azure::group_id("Team"), theirs());
    let harness = harness(&subscription).await;
    let fleet = fleet(&harness, json!({}), json!({}));
    let machines = harness.up(&fleet).await;
    let mut machine = azure.all("virtual-machine").remove(0);
    let disks = machine["properties"]["storageProfile"]["dataDisks"].as_array_mut().unwrap();
    disks.push(json!({ "name": "results", "lun": 9, "createOption": "Empty", "diskSizeGB": 1 }));
    azure.put(&machines[0], machine);
    let disk = Azure::id("Team", "Microsoft.Compute/disks", "results");
    assert_eq!(azure.get(&disk).unwrap()["tags"]["remuda:part"], "machine");

    harness.command(&fleet, Aim::Down, None).await.done("down");
    assert_eq!(Vec::from_iter(harness.added().into_values().flatten()), [disk.to_lowercase()]);
    assert!(harness.orphans().await.is_empty());
}

#[tokio::test]
async fn a_network_of_ours_with_a_foreign_subnet_stays() {
    let subscription = in_group("Team");
    let azure = &subscription.azure;
    azure.put(&Azure::group_id("Team"), theirs());
    let harness = harness(&subscription).await;
    let fleet = fleet(&harness, json!({}), json!({ "network": "core" }));
    harness.up(&fleet).await;
    let subnet = format!("{}/subnets/theirs", Azure::id("Team", NETWORKS, "core"));
    azure.put(&subnet, json!({ "properties": { "addressPrefix": "10.0.9.0/24" } }));
    assert_says(
        &complaint(&harness, &fleet, Aim::Down, Verdict::Leftovers).await,
        "subnets/theirs",
    );
    azure.remove(&subnet);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn of_two_fleets_that_name_one_absent_group_the_first_owns_it() {
    let subscription = in_group("Shared");
    let (first, second) = (harness(&subscription).await, harness(&subscription).await);
    let fleet = fleet(&first, json!({}), json!({}));
    first.up(&fleet).await;
    let machine = second.command(&fleet, Aim::Up, None).await.done("up").status.nodes.remove(0).id;

    assert_says(&complaint(&first, &fleet, Aim::Down, Verdict::Leftovers).await, "in use by");
    assert_eq!(first.added()["virtual-machine"], [machine.unwrap()]);
    second.command(&fleet, Aim::Down, None).await.done("the borrower's down");
    assert_eq!(Vec::from_iter(first.counts().into_keys()), ["resource-group"]);
    first.down(&fleet).await;
}

#[tokio::test]
async fn of_two_fleets_that_make_one_group_at_once_the_later_owns_it() {
    let subscription = in_group("Shared");
    let (early, late) = (harness(&subscription).await, harness(&subscription).await);
    let fleet = fleet(&early, json!({}), json!({}));
    early.up(&fleet).await;
    // The second looked before the first had made it.
    let mut has_put = false;
    subscription.azure.intercept(move |request| {
        has_put |= request.method == "PUT";
        let is_blind = !has_put && request.path.ends_with("/Shared");
        is_blind.then(|| refusal(404, "ResourceGroupNotFound", ""))
    });
    late.command(&fleet, Aim::Up, None).await.done("up");

    early.command(&fleet, Aim::Down, None).await.done("the loser's down");
    assert_eq!(early.counts()["virtual-machine"], 1);
    late.down(&fleet).await;
}

#[tokio::test]
async fn a_borrowed_group_that_its_owner_deletes_meanwhile_is_made_anew() {
    let subscription = in_group("Team");
    let azure = &subscription.azure;
    let harness = harness(&subscription).await;
    azure.put(&Azure::group_id("Team"), theirs());
    azure.intercept(|request| {
        (request.method == "PUT").then(|| refusal(409, "ResourceGroupBeingDeleted", ""))
    });
    let deletion = async {
        while azure.requests().iter().all(|request| request.method != "PUT") {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        azure.remove(&Azure::group_id("Team"));
        azure.intercept(|_| None);
    };
    let fleet = fleet(&harness, json!({}), json!({}));
    tokio::join!(harness.up(&fleet), deletion);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_group_stays_for_the_kept_disk_of_a_later_pool() {
    let subscription = Subscription::machines();
    let harness = harness(&subscription).await;
    harness.up(&fleet(&harness, json!({}), json!({}))).await;
    let kept = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
    let fleet = fleet(&harness, kept, json!({}));
    harness.up(&fleet).await;
    harness.command(&fleet, Aim::Down, None).await.done("down");
    assert_eq!(Vec::from_iter(harness.counts().into_keys()), ["disk", "resource-group"]);
    harness.command(&fleet, Aim::Purge, None).await.done("down --include-kept");
    harness.assert_empty("after the purge");
}

#[tokio::test]
async fn two_kinds_share_a_group_and_a_network_and_keep_apart() {
    let subscription = in_group("Both");
    let mut containers = subscription.azure.cloud("azure-aci");
    containers["resource_group"] = json!("Both");
    let harness = harness(&subscription).await;
    let mut fleet = fleet(&harness, json!({}), json!({ "network": "core" }));
    let from = json!([{ "cloud": "aci", "image": "nginx", "network": "core" }]);
    let pool = json!({ "from": from, "public_ip": "none" });
    fleet.clouds.insert("aci".into(), serde_json::from_value(containers.clone()).unwrap());
    fleet.pools.insert("web".into(), serde_json::from_value(pool).unwrap());
    harness.command(&fleet, Aim::Up, None).await.done("up");
    assert_eq!((harness.counts()["network"], harness.counts()["subnet"]), (1, 2));
    harness.let_settle(&fleet).await;
    let actions =
        harness.surveyed(&fleet).await.preview().resources.into_iter().map(|it| it.action);
    assert_eq!(actions.collect::<Vec<Action>>(), []);

    // Each resource is claimed by one of the two, as `orphans` would see it.
    let drivers =
        [harness.driver.clone(), super::open(containers, subscription.azure.environment())];
    for kind in ["resource-group", "network", "subnet"] {
        let mut claimed = Vec::new();
        for driver in &drivers {
            let listed = driver.list(kind, &Default::default()).await.unwrap();
            claimed.extend(listed.into_iter().map(|resource| resource.id));
        }
        claimed.sort();
        assert_eq!(claimed, harness.added()[kind]);
    }
    harness.down(&fleet).await;
}
