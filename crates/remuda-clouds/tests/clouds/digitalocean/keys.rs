//! The keys of the fleet file.

use serde_json::json;

use super::{build, open};

#[test]
fn what_digitalocean_cannot_honour_is_refused_before_any_call() {
    let clouds = [
        json!({ "region": "nyc" }),
        json!({ "region": "nyc1/../x1" }),
        json!({ "token": { "env": "A" }, "context": "b" }),
    ];
    let placements = [
        json!({ "type": null }),
        json!({ "image": "../account" }),
        json!({ "name": "my_nodes" }),
        json!({ "vpc": "default" }),
        json!({ "extra": { "tags": ["x"] } }),
    ];
    let pools = [
        json!({ "labels": { "team": "a b" } }),
        json!({ "labels": { "Remuda": "owner" } }),
        json!({ "ports": Vec::from_iter((1..=45).map(|n| 2 * n)) }),
        json!({ "volumes": [{ "name": "big", "size": "17TB" }] }),
        json!({ "volumes": [{ "name": "a_b", "size": 1 }, { "name": "a-b", "size": 1 }] }),
    ];
    let driver = open(json!({}), &[]).unwrap();
    let problems = (clouds.map(|keys| open(keys, &[]).err()).into_iter())
        .chain(placements.map(|keys| build(&*driver, json!({}), keys).err()))
        .chain(pools.map(|keys| build(&*driver, keys, json!({})).err()));
    let lines: Vec<_> = problems.map(|problem| problem.unwrap().to_string()).collect();
    insta::assert_snapshot!(lines.join("\n"));

    let long = build(&*driver, json!({ "setup": "x".repeat(66_000) }), json!({})).unwrap_err();
    assert!(long.message.contains("65536"), "{long}");
}
