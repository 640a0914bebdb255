//! The keys of the fleet file.

use std::collections::BTreeSet;

use remuda_core::driver::{Attribute, Blueprint};
use remuda_core::spec::Problem;
use remuda_testkit::fake::nebius::GPU_TYPE;
use serde_json::{Value, json};

use super::open;
use crate::by_hand::{self, merged};

fn build(pool: Value, placement: Value) -> Result<Blueprint, Problem> {
    let placement = merged(json!({ "cloud": "neb", "type": GPU_TYPE }), placement);
    by_hand::build(&*open(json!({}), &[]).unwrap(), pool, placement)
}

#[test]
fn what_nebius_cannot_honour_is_refused_before_any_call() {
    let clouds = [
        json!({ "project": "tenant-e00abc" }),
        json!({ "project": "project-../x" }),
        json!({ "credentials": { "env": "A" }, "profile": "b" }),
    ];
    let placements = [
        json!({ "type": null }),
        json!({ "type": "gpu-h100-sxm" }),
        json!({ "image": "../disks" }),
        json!({ "name": "My_nodes" }),
        json!({ "subnet": "default" }),
        json!({ "zone": "fabric 3" }),
        json!({ "disk_type": "gp3" }),
        json!({ "disk_type": "network_ssd_io_m3", "root_disk": 100 }),
        json!({ "extra": { "secondary_disks": [] } }),
        json!({ "extra": { "bootDisk": {} } }),
    ];
    let pools = [
        json!({ "labels": { "remuda-owner": "me" } }),
        json!({ "ports": ["8000-9000"] }),
        json!({ "allow_from": ["2001:db8::/32"] }),
    ];
    let volumes = json!({ "volumes": [{ "name": "data", "size": 100 }] });
    let problems = (clouds.map(|keys| open(keys, &[]).err()).into_iter())
        .chain(placements.map(|keys| build(json!({}), keys).err()))
        .chain(pools.map(|keys| build(keys, json!({})).err()))
        .chain([build(volumes, json!({ "disk_type": "network_ssd_non_replicated" })).err()]);
    let lines: Vec<_> = problems.map(|problem| problem.unwrap().to_string()).collect();
    insta::assert_snapshot!(lines.join("\n"));

    let long = build(json!({ "setup": "x".repeat(40_000) }), json!({})).unwrap_err();
    assert!(long.message.contains("32768"), "{long}");
}

fn rules(pool: Value) -> Vec<Value> {
    let blueprint = build(pool, json!({})).unwrap();
    let Attribute::Is(rules) = &blueprint.part("ports").unwrap().attributes["rules"] else {
        panic!()
    };
    rules.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn rules_open_exactly_the_ports_that_were_asked_for_to_every_source() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let firsts: Vec<_> =
            (0..random.u16(1..4)).map(|n| 1000 * (n + 1) + random.u16(..500)).collect();
        let ranges: Vec<_> =
            firsts.iter().map(|first| (*first, first + random.u16(1..20))).collect();
        let sources: Vec<_> = (0..random.u8(1..12)).map(|n| format!("192.0.2.{n}/32")).collect();
        let ports: Vec<_> = ranges.iter().map(|(first, last)| format!("{first}-{last}")).collect();
        let mut open = BTreeSet::new();
        for rule in rules(json!({ "ports": ports, "allow_from": sources })) {
            let list = |key: &str| rule["ingress"][key].as_array().unwrap().clone();
            let (ports, from) = (list("destinationPorts"), list("sourceCidrs"));
            assert!(rule["protocol"] == "TCP" && ports.len() <= 8 && from.len() <= 8, "{rule}");
            for port in ports {
                let pair =
                    |source: &Value| (port.as_u64().unwrap(), source.as_str().unwrap().to_owned());
                open.extend(from.iter().map(pair));
            }
        }
        let asked = ranges.iter().flat_map(|(first, last)| *first..=*last);
        let asked =
            asked.flat_map(|port| sources.iter().map(move |it| (u64::from(port), it.clone())));
        assert_eq!(open, asked.collect());
    }
    let all = rules(json!({ "ports": ["1-65535"] }));
    assert_eq!((all.len(), &all[0]["ingress"]), (1, &json!({ "sourceCidrs": ["0.0.0.0/0"] })));
    assert_eq!(rules(json!({ "ports": [] })), Vec::<Value>::new());
}
