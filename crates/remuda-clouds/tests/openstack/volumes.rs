//! Volumes that change under a server, or pass to the next one.

use remuda_core::driver::{ErrorKind, Resource, Status};
use serde_json::{Value, json};

use crate::by_hand::{mark, merged, query};
use crate::canned::reply;
use crate::site::{Site, answer, body};

fn volume(fields: Value) -> Value {
    let metadata = serde_json::Map::from_iter(
        mark("volume-data", 1).to_tags().into_iter().map(|(key, value)| (key, value.into())),
    );
    let usual = json!({
        "id": "v1", "status": "in-use", "size": 1, "metadata": metadata,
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
        site.driver.adjust(&listed, &[("size".into(), "2".into())].into()).await.unwrap();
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
    let error = site.driver.adjust(&listed, &[("size".into(), "2".into())].into()).await;
    let error = error.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert!(error.message.contains("reset its state"), "{error}");
}
