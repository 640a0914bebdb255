//! The timer on a node, and Google's own.

use remuda_core::Timestamp;
use remuda_core::driver::{Changes, EndChange, Resource, Timer};
use remuda_testkit::fake::gcp::GPU_TYPE;
use serde_json::{Value, json};

use super::{driver_at, harness, instance, launch, plain, unthrottled};
use crate::by_hand::query;

const END: i64 = 1_893_456_000;

fn item(instance: &Value, key: &str) -> String {
    let mut items = instance["metadata"]["items"].as_array().unwrap().iter();
    items.find(|it| it["key"] == key).unwrap()["value"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_running_node_s_end_moves_and_google_has_no_timer_that_would_end_it_sooner() {
    let cloud = unthrottled();
    let driver = driver_at(cloud.url());
    let mut request = launch(&*driver, json!({ "type": GPU_TYPE }));
    request.mark.expires = Some(Timestamp(END * 1000));
    let id = driver.create(&request).await.unwrap().remove(0).id;
    let first = instance(&cloud, &id);
    assert_eq!(first["scheduling"], json!({ "onHostMaintenance": "TERMINATE" }));
    assert!(item(&first, "user-data").contains("instance/attributes/remuda-end"));
    let mut seen = driver.list("instance", &query(&[&id])).await.unwrap().remove(0);
    assert_eq!((seen.timer, seen.ends_at), (Some(Timer::Movable), request.mark.expires));

    for end in [Timestamp((END + 3600) * 1000), Resource::NEVER, Timestamp((END - 60) * 1000)] {
        let changes = Changes::from(EndChange::MoveTo(end));
        seen = driver.update("instance", &seen, &changes).await.unwrap();
        assert_eq!(seen.ends_at, Some(end).filter(|end| *end != Resource::NEVER));
        let now = instance(&cloud, &id);
        assert_eq!(item(&now, "remuda-end"), (end.0 / 1000).to_string());
        assert_eq!(item(&now, "user-data"), item(&first, "user-data"));
    }

    // A change that Google has yet to make must not pass for made.
    cloud.account().is_frozen = true;
    let changes = Changes::from(EndChange::MoveTo(Resource::NEVER));
    let unfinished = driver.update("instance", &seen, &changes).await.unwrap_err();
    assert!(unfinished.message.contains("still making the change"), "{unfinished}");
}

#[tokio::test]
async fn google_s_own_timer_is_set_only_by_max_run_and_keeps_the_disks() {
    let cloud = unthrottled();
    let driver = driver_at(cloud.url());
    let request = launch(&*driver, json!({ "type": GPU_TYPE, "max_run": "2h" }));
    assert!(request.part.caveat.unwrap().contains("`remuda extend` cannot move"));
    let made = instance(&cloud, &driver.create(&request).await.unwrap()[0].id);
    assert_eq!(made["scheduling"]["maxRunDuration"], json!({ "seconds": "7200" }));
    assert_eq!(made["scheduling"]["instanceTerminationAction"], "STOP");
}

#[tokio::test]
async fn a_longer_ttl_moves_the_end_of_a_node_that_is_up() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let mut fleet = harness.fleet(plain(json!({ "type": GPU_TYPE }), json!({})));
    let mut ends = Vec::new();
    for ttl in ["1h", "3h"] {
        fleet.ttl = Some(ttl.parse().unwrap());
        let id = harness.up(&fleet).await.remove(0);
        ends.push((item(&instance(&cloud, &id), "remuda-end").parse::<i64>().unwrap(), id));
    }
    assert!((ends[1].0 - ends[0].0 - 7200).abs() <= 60 && ends[0].1 == ends[1].1, "{ends:?}");
    harness.down(&fleet).await;
}
