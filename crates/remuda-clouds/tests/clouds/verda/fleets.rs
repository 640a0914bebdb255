//! Whole commands, in which the engine has to clear away what Verda leaves.

use remuda_core::state::Aim;
use remuda_engine::Verdict;
use remuda_testkit::fake::Reply;
use remuda_testkit::fake::verda::{GPU_TYPE, LOCATIONS, Verda};
use remuda_testkit::suite::Harness;
use serde_json::json;

use super::{harness, start};
use crate::by_hand::merged;

#[tokio::test]
async fn a_launch_that_is_refused_early_or_late_leaves_no_script_and_no_volume() {
    for (sold_out, outcome, words) in
        [("*", "running", "Not enough resources"), ("", "no_capacity", "`no_capacity`")]
    {
        let cloud = start();
        cloud.account().sold_out = [sold_out.to_owned()].into();
        cloud.account().outcome = outcome;
        let harness = harness(&cloud).await;
        let from = Harness::from(json!({ "type": GPU_TYPE, "zone": LOCATIONS[0] }));
        let up = harness.command(&harness.fleet(json!({ "from": from })), Aim::Up, None).await;
        assert_ne!(up.report.unwrap().verdict, Verdict::Done);
        assert!(up.log.contains(words), "{}", up.log);
        harness.assert_empty(&up.log);
    }
}

#[tokio::test]
async fn an_evicted_node_leaves_no_os_volume_and_its_successor_follows_its_kept_volumes() {
    let cloud = start();
    cloud.account().sold_out = [LOCATIONS[0].to_owned()].into();
    let harness = harness(&cloud).await;
    let volumes =
        json!([{ "name": "a", "size": 1, "keep": true }, { "name": "b", "size": 1, "keep": true }]);
    let from = Harness::from(json!({ "type": GPU_TYPE, "spot": true }));
    let fleet = harness.fleet(json!({ "count": 1, "from": from, "volumes": volumes }));
    let old = harness.up(&fleet).await;
    let counts = harness.counts();
    cloud.account().sold_out.clear();
    cloud.account().evict(&old[0]);
    harness.let_settle(&fleet).await;
    let new = harness.up(&fleet).await;
    assert!(new != old && harness.counts() == counts, "{:?}", harness.counts());
    assert_eq!(
        cloud.account().instances.get(&new[0]).unwrap().order["location_code"],
        LOCATIONS[1]
    );
    harness.command(&fleet, Aim::Purge, None).await.done("down");
    harness.assert_empty("at the end");
}

#[tokio::test]
async fn an_os_volume_that_outlived_its_instance_is_spared_until_down() {
    let cloud = start();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({ "count": 1, "volumes": null }));
    let old = harness.up(&fleet).await;
    cloud.call("PUT /instances", json!({ "action": "delete", "id": old, "volume_ids": [] }));
    harness.let_settle(&fleet).await;
    for _ in 0..2 {
        harness.up(&fleet).await;
        assert_eq!(harness.counts()["volume"], 2);
    }
    harness.down(&fleet).await;
}

#[tokio::test]
async fn an_os_volume_is_removed_although_its_script_was_listed_before_it() {
    let (mut is_ended, mut is_script_found, mut is_volume_shown) = (false, false, false);
    let cloud = Verda::start_with(move |account, request| {
        let mut request = request.clone();
        let later = Reply::json(429, json!({ "code": "x", "message": "later" }));
        match (request.method.as_str(), request.path.split('/').nth(2).unwrap()) {
            ("PUT", "instances") => {
                is_ended = true;
                request.body = merged(request.json(), json!({ "volume_ids": [] })).to_string();
            }
            ("GET", "volumes") if is_ended && !is_script_found => return later,
            ("GET", "volumes") => is_volume_shown = is_ended,
            ("DELETE", "scripts") if !is_volume_shown => {
                is_script_found = true;
                return later;
            }
            _ => {}
        }
        account.answer(&request)
    });
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({ "count": 1, "volumes": null }));
    harness.up(&fleet).await;
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_clone_of_an_os_volume_is_the_users() {
    let cloud = start();
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({ "count": 1, "volumes": null }));
    harness.up(&fleet).await;
    let os = cloud.call("GET /volumes", json!(null))[0].take();
    let name = format!("CLONE-{}", os["name"].as_str().unwrap());
    let clone =
        json!({ "type": "NVMe", "name": name, "size": 100, "location_code": os["location"] });
    cloud.call("POST /volumes", clone);
    harness.command(&fleet, Aim::Down, None).await.done("down");
    assert_eq!(Vec::from_iter(cloud.account().volumes.all().map(|it| it.name.clone())), [name]);
}

#[tokio::test]
async fn each_delete_names_one_thing_of_ours_and_scripts_are_found_on_any_page() {
    let cloud = start();
    cloud.account().longest_page = 2;
    for name in ["a", "b", "c"] {
        cloud.call("POST /scripts", json!({ "name": name, "script": "true" }));
        cloud.call("POST /ssh-keys", json!({ "name": name, "key": "ssh-ed25519 AAAA" }));
    }
    let harness = harness(&cloud).await;
    let fleet = harness.fleet(json!({}));
    harness.up(&fleet).await;
    harness.down(&fleet).await;
    let requests = Vec::from_iter(cloud.take_exchanges().into_iter().map(|it| it.request));
    let deletes = Vec::from_iter(requests.iter().filter(|it| it.method == "DELETE"));
    assert!(deletes.len() >= 5 && deletes.iter().all(|it| it.segments().len() == 3), "{deletes:?}");
    for action in requests.iter().filter(|it| it.method == "PUT").map(|it| it.json()) {
        let lengths = ["id", "volume_ids"].map(|key| action[key].as_array().map(Vec::len));
        assert_eq!(lengths, [Some(1); 2], "{action}");
    }
}
