//! Mistakes in a fleet file are refused before any call, at the key that holds them.

use std::path::Path;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::load::Loader;
use serde_json::{Value, json};

use super::{assert_says, merged};

fn load(text: &str) -> Result<(), String> {
    let loader = Loader { kinds: KINDS, environment: &Environment::default() };
    loader.parse(text, "remuda.yaml", Path::new(".")).map(drop).map_err(|error| error.to_string())
}

/// Each case has further keys for the cloud, the pool or the placement, and a part of its error.
fn assert_refused(cloud: Value, placement: Value, cases: &[(&str, Value, &str)]) {
    for (level, keys, words) in cases {
        let at = |name, base| if name == *level { merged(base, keys.clone()) } else { base };
        let from = at("placement", merged(json!({ "cloud": "az" }), placement.clone()));
        let pool = at("pool", json!({ "from": [from], "ready": "running" }));
        let clouds = json!({ "az": at("cloud", cloud.clone()) });
        let file = json!({ "fleet": "demo", "clouds": clouds, "pools": { "gpu": pool } });
        assert_says(&load(&file.to_string()).expect_err(words), words);
    }
}

#[test]
fn machines() {
    let extra = |extra| json!({ "extra": extra });
    assert_refused(
        json!({ "kind": "azure-vm", "region": "West Europe" }),
        json!({ "type": "Standard_D2s_v5", "image": "debian-12" }),
        &[
            ("cloud", json!({ "region": "west/europe" }), "az.region: not a region"),
            ("cloud", json!({ "tenat": "x" }), "did you mean `tenant`"),
            ("cloud", json!({ "subscription": "a/b" }), "az.subscription: not an id"),
            ("cloud", json!({ "resource_group": ".." }), "az.resource_group: not a name"),
            ("cloud", json!({ "client_secret": "hush" }), "a secret cannot be written here"),
            (
                "cloud",
                json!({ "credential": "cli", "client_secret": { "env": "A" } }),
                "takes no secret",
            ),
            ("placement", json!({ "type": "g5.xlarge" }), "type: `g5.xlarge` is not the size"),
            ("placement", json!({ "image": "a:b" }), "PUBLISHER:OFFER:SKU:VERSION"),
            ("placement", json!({ "zone": "westeurope-1" }), "zone: not a zone"),
            ("placement", json!({ "subnet": "a" }), "`subnet` needs `network`"),
            ("placement", json!({ "network": "a/b/c" }), "GROUP/NAME"),
            ("placement", json!({ "key_name": "mine" }), "no `resource_group`"),
            ("placement", json!({ "admin_user": "../root" }), "admin_user: not a user's name"),
            ("placement", json!({ "root_disk": "5TB" }), "from 1 to 4095 GiB"),
            ("placement", extra(json!({ "Tags": { "a": "b" } })), "cannot set tags"),
            ("placement", extra(json!({ "properties": null })), "`extra` cannot set properties."),
            (
                "placement",
                extra(json!({ "properties": { "evictionPolicy": "Deallocate" } })),
                "leave something",
            ),
            ("pool", json!({ "labels": { "a/b": "c" } }), "cannot hold any of"),
            ("pool", json!({ "labels": { "A": "1", "a": "2" } }), "there twice"),
            ("pool", json!({ "labels": { "Azure-team": "me" } }), "reserved"),
        ],
    );
}

#[test]
fn containers() {
    assert_refused(
        json!({ "kind": "azure-aci", "region": "westeurope" }),
        json!({ "image": "nginx", "command": ["serve"] }),
        &[
            ("placement", json!({ "type": "big" }), "use `cpus` and `memory`"),
            ("placement", json!({ "cpus": 0 }), "cpus: expected a number above 0"),
            ("placement", json!({ "memory": "much" }), "memory: not an amount"),
            ("placement", json!({ "network": "core" }), "`public_ip: none`"),
            (
                "placement",
                json!({ "env": { "A=B": "c" } }),
                "not the name of an environment variable",
            ),
            (
                "placement",
                json!({ "secure_env": { "A": "hush" } }),
                "a secret cannot be written here",
            ),
            ("pool", json!({ "setup": "true" }), "setup: a container has no step"),
            ("pool", json!({ "start": "true" }), "a `command` too"),
            ("pool", json!({ "ports": ["1-65535"] }), "from 1 to 100 ports"),
            ("pool", json!({ "allow_from": ["10.0.0.0/8"] }), "cannot limit who"),
            ("pool", json!({ "ready": { "command": "true" } }), "cannot run commands"),
        ],
    );
}

#[test]
fn spot_containers() {
    let private = |keys| merged(json!({ "public_ip": "none" }), keys);
    let from = |keys| {
        let placement = merged(json!({ "cloud": "az", "image": "nginx", "spot": true }), keys);
        private(json!({ "from": [placement] }))
    };
    assert_refused(
        json!({ "kind": "azure-aci", "region": "westeurope" }),
        json!({ "image": "nginx", "spot": true }),
        &[
            ("pool", json!({}), "cannot have a public address"),
            ("pool", private(json!({ "ports": [80] })), "cannot have `ports`"),
            ("pool", private(json!({ "ready": { "port": 80 } })), "cannot have a `ready`"),
            ("pool", from(json!({ "network": "core" })), "cannot have a `network`"),
            ("pool", from(json!({ "subnet": "work" })), "cannot have a `subnet`"),
            ("pool", from(json!({ "zone": 1 })), "cannot have a `zone`"),
            ("pool", from(json!({ "gpu": { "type": "K80" } })), "cannot have a `gpu`"),
        ],
    );
}

#[test]
fn agent_pools() {
    assert_refused(
        json!({ "kind": "azure-aks", "resource_group": "g", "cluster": "c" }),
        json!({ "type": "Standard_D2s_v5" }),
        &[
            ("cloud", json!({ "region": "westeurope" }), "az.region: unknown key"),
            ("placement", json!({ "image": "ubuntu-24.04" }), "use `os_sku`"),
            ("placement", json!({ "name": "workers" }), "up to 4 lower-case"),
            ("placement", json!({ "root_disk": "3TB" }), "from 30 to 2048 GiB"),
            ("placement", json!({ "taints": ["sku=gpu"] }), "taints[0]: not a taint"),
            ("placement", json!({ "node_labels": { "a": "b c" } }), "not a Kubernetes label"),
            ("placement", json!({ "extra": { "properties": { "count": 3 } } }), "one machine"),
            ("placement", json!({ "extra": { "properties": { "osSKU": "x" } } }), "use `os_sku`"),
            ("pool", json!({ "start": "true" }), "DaemonSet"),
        ],
    );
}

#[test]
fn the_manuals_examples_load() {
    let blocks = include_str!("../../../../../docs/azure.md").split("```yaml\n").skip(1);
    let files = blocks.filter_map(|block| block.split("```").next());
    let loaded: Vec<_> = files.filter(|file| file.starts_with("fleet:")).map(load).collect();
    assert_eq!(loaded, [Ok(()), Ok(()), Ok(())]);
}
