//! Volumes that change under a server, or pass to the next one.

use remuda_core::driver::{ErrorKind, Inputs, Resource, Status};
use serde_json::{Value, json};

use super::site::{Site, answer, body, build};
use crate::by_hand::{changes, mark, merged, query, request};
use crate::canned::reply;

fn metadata(part: &str) -> Value {
    Value::from_iter(mark(part, 1).to_tags())
}

fn volume(fields: Value) -> Value {
    let usual = json!({
        "id": "v1", "status": "in-use", "size": 1, "metadata": metadata("volume-data"),
        "attachments": [{ "server_id": "s1" }],
    });
    merged(usual, fields)
}

/// A site that lists this volume and then gives `replies`, and the volume as listed.
async fn site_with(volume: &Value, replies: impl IntoIterator<Item = String>) -> (Site, Resource) {
    let listing = answer(200, json!({ "volumes": [volume] }));
    let site = Site::answering([listing].into_iter().chain(replies));
    let listed = site.driver.list("volume", &query(&[])).await.unwrap().remove(0);
    (site, listed)
}

#[tokio::test]
async fn only_a_volume_in_use_is_grown_with_the_version_that_allows_it() {
    for (status, version) in [("in-use", Some("volume 3.42")), ("available", None)] {
        let shown = volume(json!({ "status": status }));
        let replies = [answer(200, json!({ "volume": shown })), reply(202, &[], "")];
        let (site, listed) = site_with(&shown, replies).await;
        site.driver
            .update("volume", &listed, &changes(&[("size".into(), "2".into())].into()))
            .await
            .unwrap();
        let call = site.calls().pop().unwrap();
        assert_eq!(body(&call), json!({ "os-extend": { "new_size": 2 } }));
        assert_eq!(call.headers.get("openstack-api-version").map(String::as_str), version);
    }
}

#[tokio::test]
async fn a_volume_that_could_not_grow_still_holds_its_data() {
    let shown = volume(json!({ "status": "error_extending" }));
    let (site, listed) = site_with(&shown, [answer(200, json!({ "volume": shown }))]).await;
    assert_eq!((&listed.status, listed.size), (&Status::Active, Some(1)));
    let error = site
        .driver
        .update("volume", &listed, &changes(&[("size".into(), "2".into())].into()))
        .await;
    let error = error.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert!(error.message.contains("reset its state"), "{error}");
}

#[tokio::test]
async fn a_server_boots_without_a_kept_volume_only_in_the_zone_of_a_predecessor_that_has_it() {
    let holder = |metadata| {
        let zone = "OS-EXT-AZ:availability_zone";
        let server = json!({ "id": "s1", "status": "ACTIVE", "metadata": metadata, zone: "east" });
        answer(200, json!({ "server": server }))
    };
    let gone = answer(404, json!({ "itemNotFound": { "message": "Instance s1 is gone." } }));
    for (holder, device, zone) in [
        (holder(metadata("machine")), None, Some("east")),
        (holder(json!({})), Some("v1"), None),
        (gone, Some("v1"), None),
    ] {
        let made = answer(202, json!({ "server": { "id": "s2" } }));
        let (site, kept) = site_with(&volume(json!({})), [holder, made]).await;
        let pool = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
        let blueprint = build(&*site.driver, pool, json!({})).unwrap();
        let inputs = Inputs::from([("volume-data".to_owned(), kept)]);
        site.driver.create(&request(&blueprint, "machine", &inputs)).await.unwrap();
        let server = body(&site.calls().pop().unwrap())["server"].take();
        assert_eq!(server["block_device_mapping_v2"][1]["uuid"].as_str(), device);
        assert_eq!(server["availability_zone"].as_str(), zone);
    }
}
