//! Mistakes in a fleet file are refused before any call, at the key that holds them.

use serde_json::{Value, json};

use super::site::{build, open};

#[test]
fn a_bad_pool_or_placement_is_refused() {
    let driver = open(json!({}), &[]).unwrap();
    let lease = |keys: Value| (json!({}), json!({ "lease": keys }));
    let placement = |keys| (json!({}), keys);
    let pool = |keys| (keys, json!({}));
    let cases = [
        lease(json!({})),
        lease(json!({ "node_type": "p", "length": "1d", "end": "tomorrow" })),
        lease(json!({ "node_type": "p", "length": "30s" })),
        lease(json!({ "node_type": "p", "start": "soonish" })),
        lease(json!({ "node_type": "p", "name": "n".repeat(43) })),
        lease(json!({ "node_type": "p", "reserve": "instances" })),
        lease(json!({ "resource_properties": "node_type == p" })),
        lease(json!({ "id": "mine", "renew": true })),
        placement(json!({ "type": null })),
        placement(json!({ "network": " " })),
        placement(json!({ "volume_type": "ssd" })),
        placement(json!({ "extra": { "max_count": 9 } })),
        placement(json!({ "floating_ip": "reuse", "lease": { "id": "x", "floating_ips": true } })),
        (json!({ "public_ip": "static" }), json!({ "floating_ip": "none" })),
        (json!({ "public_ip": "none" }), json!({ "lease": { "id": "x", "floating_ips": true } })),
        pool(json!({ "labels": { "Remuda:owner": "x" } })),
        pool(json!({ "labels": { "example.com/team": "x" } })),
    ];
    let refusal = |(pool, placement)| build(&*driver, pool, placement).unwrap_err().to_string();
    insta::assert_snapshot!(cases.map(refusal).join("\n"));
}

/// The ledger stores them, and a part with a new name is a new resource.
#[test]
fn the_names_of_parts_are_those_that_were_released() {
    let driver = open(json!({}), &[]).unwrap();
    let names = |lease: Value| {
        let pool = json!({ "volumes": [{ "name": "data", "size": "1G" }] });
        let blueprint =
            build(&*driver, pool, json!({ "root_disk": "5G", "lease": lease })).unwrap();
        blueprint.parts.iter().map(|part| part.name.clone()).collect::<Vec<_>>().join(" ")
    };
    let usual = names(json!({ "node_type": "gpu_p100" }));
    assert_eq!(
        usual,
        "lease-fe4889cb key-pair peers ports root volume-data machine floating-ip-fe44a8cc"
    );
    assert_eq!(names(json!({ "node_type": "gpu_p100", "length": "2d", "renew": true })), usual);
    assert_ne!(names(json!({ "node_type": "gpu_v100" })), usual);
    assert_ne!(names(json!({ "node_type": "gpu_p100", "start": "tomorrow" })), usual);
}
