//! The keys of the fleet file.

use remuda_core::driver::{Delivery, Stopping};
use serde_json::json;

use super::{build, open};

#[test]
fn what_verda_cannot_honour_is_refused_before_any_call() {
    let secret = json!({ "env": "A" });
    let of_cloud = |keys| open(keys, &[]).err();
    let driver = open(json!({ "region": "fin-03" }), &[]).unwrap();
    let of_placement = |keys| build(&*driver, json!({}), keys).err();
    let of_pool = |keys| build(&*driver, keys, json!({})).err();
    let volumes = json!([{ "name": "a", "size": 1, "mount": "/a" }, { "name": "b", "size": 1 }]);
    for (problem, words) in [
        (of_cloud(json!({ "region": "FIN/03" })), "not a name of Verda's"),
        (of_cloud(json!({ "client_id": secret })), "needs `client_secret` too"),
        (of_cloud(json!({ "client_secret": secret })), "needs `client_id` too"),
        (
            of_cloud(json!({ "client_id": secret, "client_secret": secret, "profile": "p" })),
            "not both",
        ),
        (of_placement(json!({ "type": null })), "needs a `type`"),
        (of_placement(json!({ "type": "../balance" })), "not a name of Verda's"),
        (of_placement(json!({ "zone": "FIN-01" })), "not a location of this cloud"),
        (of_placement(json!({ "zone": "fin-03" })), "not a location of this cloud"),
        (of_placement(json!({ "image": "760e09ef-dc84-11e8-981e-3cfdfeaae000" })), "not its id"),
        (of_placement(json!({ "name": "my_nodes" })), "host name"),
        (of_placement(json!({ "name": "n".repeat(55) })), "host name"),
        (of_placement(json!({ "extra": { "contract": "LONG_TERM" } })), "cannot set contract"),
        (of_pool(json!({ "public_ip": "none" })), "has a public address"),
        (of_pool(json!({ "volumes": volumes, "ready": "running" })), "several volumes"),
    ] {
        let problem = problem.unwrap_or_else(|| panic!("no problem says: {words}"));
        assert!(problem.message.contains(words), "{problem}");
    }
    assert!(of_pool(json!({ "volumes": volumes })).is_none());
    assert!(of_placement(json!({ "zone": "FIN-03", "name": "n-1" })).is_none());
}

#[test]
fn a_node_boots_by_script_filters_its_own_traffic_and_is_billed_while_stopped() {
    let pool = json!({ "ports": [22, 8000], "allow_from": ["198.51.100.0/24"] });
    let blueprint =
        build(&*open(json!({}), &[]).unwrap(), pool, json!({ "type": "8h100.80s.176v" }));
    let part = blueprint.unwrap().part("machine").unwrap().clone();
    let machine = part.description.clone().unwrap();
    assert_eq!((machine.delivery, machine.gpus), (Delivery::Script, Some(8)));
    let rules = Vec::from_iter(machine.firewall.unwrap().rules());
    assert_eq!(rules, ["tcp 22-22 198.51.100.0/24", "tcp 8000-8000 198.51.100.0/24"]);
    assert_eq!(part.stopping, Stopping::Billed);
}
