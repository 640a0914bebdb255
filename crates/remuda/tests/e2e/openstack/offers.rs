//! The lab's offers, and fleets that go on from it to EC2 (moto).

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::openstack::{PAIRS, Project, text};
use serde_json::{Value, json};

use super::{Workstation, merged, placement};

/// A fleet with these keys, on the lab, whose keys are `lab`, and on `aws`.
fn write(workstation: &mut Workstation, moto: &Moto, lab: Value, keys: Value) {
    moto.environment().vars().for_each(|(name, value)| workstation.set(name, value));
    let clouds = json!({
        "lab": merged(json!({ "kind": "openstack", "settle": "20s", "price": 0 }), lab),
        "aws": { "kind": "ec2", "endpoint": moto.url(), "settle": "2s" },
    });
    let file = merged(json!({ "fleet": "demo", "clouds": clouds }), keys);
    std::fs::write(workstation.dir.path().join("remuda.yaml"), file.to_string()).unwrap();
}

fn pool(keys: Value) -> Value {
    merged(json!({ "ready": "running", "public_ip": "none" }), keys)
}

fn places(workstation: &Workstation) -> Vec<String> {
    let nodes = workstation.json(&["status"])["nodes"].take();
    let place = |node: &Value| ["cloud", "type", "state"].map(|key| text(&node[key])).join(" ");
    nodes.as_array().unwrap().iter().map(place).collect()
}

/// The lab lets only an administrator list hosts.
#[test]
#[ignore = "needs the OpenStack lab"]
fn the_offers_are_the_flavors_and_the_node_types_that_can_be_seen() {
    let project = Project::create();
    let mut workstation = Workstation::at(&project);
    let open = json!({ "type": null, "network": "private" });
    workstation.write(json!({ "cpus": "8+" }), open.clone());
    let offers = |workstation: &Workstation, warning| {
        let outcome = workstation.run(&["--json", "offers"]).expect(0, warning);
        let offers = serde_json::from_str::<Value>(&outcome.out).unwrap()["offers"].take();
        let offers = offers.as_array().unwrap().iter();
        offers.map(|offer| (text(&offer["type"]), offer.clone())).collect::<BTreeMap<_, _>>()
    };
    let of_member = offers(&workstation, "does not list its node types");
    assert_eq!(of_member["impossible"]["gpus"]["slice"], true);
    let facts =
        ["cpus", "memory_gb", "gpus", "hourly_price"].map(|key| &of_member["gpu.large"][key]);
    assert_eq!(json!(facts), json!([8, 32.0, null, null]));
    assert!(!of_member.contains_key("gpu_p100"));
    assert_eq!(workstation.json(&["check"])["clouds"][0]["warnings"], json!([]));
    assert_eq!(workstation.up()["type"], "gpu.large");
    workstation.down_leaves_nothing(&project);

    workstation.set("OS_USERNAME", "admin");
    workstation.set("OS_PROJECT_NAME", "admin");
    let of_admin = offers(&workstation, "");
    let models = ["gpu_p100", "gpu_rtx_6000", "gpu_a100_pcie", "gpu_mi100", "compute_haswell"]
        .map(|node_type| &of_admin[node_type]["gpus"]["model"]);
    assert_eq!(json!(models), json!(["P100", "RTX6000", "A100", "MI100", null]));
    workstation.write(json!({ "gpu": "P100" }), json!({ "network": "private", "lease": {} }));
    assert_eq!(workstation.json(&["check"])["clouds"][0]["warnings"], json!([]));
}

#[test]
#[ignore = "needs the OpenStack lab and moto"]
fn a_pool_too_big_for_the_testbed_lands_on_ec2_and_leaves_no_lease() {
    let (mut project, moto) = (Project::create(), Moto::start());
    project.take_hosts(&["gpu_p100"]);
    let mut workstation = Workstation::at(&project);
    let named = json!({ "count": 3, "from": [
        placement(json!({ "lease": { "node_type": "gpu_p100" } })),
        { "cloud": "aws", "type": "g4dn.xlarge", "image": AMI },
    ]});
    let open = |count| {
        let from = json!([placement(json!({ "lease": {} })), { "cloud": "aws" }]);
        json!({ "count": count, "gpu": "P100,T4:1", "cpus": 4, "from": from })
    };
    let lab = json!({ "types": { "gpu_p100": { "cpus": 4 } } });
    for keys in [named, open(3)] {
        write(&mut workstation, &moto, lab.clone(), json!({ "pools": { "gpu": pool(keys) } }));
        workstation.run(&["up"]).expect(0, "Not enough hosts available");
        assert_eq!(places(&workstation), ["aws g4dn.xlarge ready"; 3]);
        assert_eq!((project.inventory(), moto.inventory()["instance"].len()), ([].into(), 3));
        workstation.down_leaves_nothing(&project);
        assert_eq!(moto.inventory(), BTreeMap::new());
    }

    write(&mut workstation, &moto, lab, json!({ "pools": { "gpu": pool(open(2)) } }));
    workstation.up();
    let filter = text(&project.all("lease")[0]["reservations"][0]["resource_properties"]);
    assert!(filter.contains("gpu_p100"), "{filter}");
    assert_eq!((project.all("server").len(), moto.inventory()), (2, BTreeMap::new()));
    workstation.down_leaves_nothing(&project);
}

#[test]
#[ignore = "needs the OpenStack lab and moto"]
fn both_clouds_hold_the_time_limit_and_extend_moves_it() {
    let (mut project, moto) = (Project::create(), Moto::start());
    let lease = json!({ "node_type": project.take_hosts(&PAIRS) });
    let mut workstation = Workstation::at(&project);
    let pools = json!({
        "free": pool(json!({ "from": [placement(json!({ "lease": lease }))] })),
        "paid": pool(json!({ "from": [{ "cloud": "aws", "type": "g5.xlarge", "spot": true }] })),
    });
    write(&mut workstation, &moto, json!({}), json!({ "ttl": "2h", "pools": pools }));
    let (hour, before) = (SignedDuration::from_hours(1), Timestamp::now());
    workstation.run(&["up"]).expect(0, "With this computer off, `ttl` (on aws, lab) still holds");
    let instance = moto.inventory()["instance"][0].clone();
    let end = || {
        let reply = moto.call("DescribeInstances", &[]);
        let tags = reply.all("reservationSet/item/instancesSet/item/tagSet/item");
        let tag = tags.iter().find(|tag| tag.text("key") == "remuda:expires").unwrap();
        let tagged: Timestamp = tag.text("value").parse().unwrap();
        let leased = format!("{}Z", text(&project.all("lease")[0]["end_date"]));
        let rounding = leased.parse::<Timestamp>().unwrap().duration_since(tagged).as_secs();
        assert!((0..60).contains(&rounding), "{leased} and {tagged}");
        tagged
    };
    let first = end();
    assert_eq!((first.duration_since(before).as_mins() + 30) / 60, 2);
    let shutdown = [("InstanceId", &*instance), ("Attribute", "instanceInitiatedShutdownBehavior")];
    let shutdown = moto.call("DescribeInstanceAttribute", &shutdown);
    assert_eq!(shutdown.text("instanceInitiatedShutdownBehavior/value"), "terminate");

    workstation.run(&["extend", "--by", "1h"]).expect(0, "ends in");
    assert_eq!(end().duration_since(first), hour);
    workstation.up();
    assert_eq!(end().duration_since(first), hour);
    assert_eq!(moto.inventory()["instance"], [instance]);
    workstation.down_leaves_nothing(&project);
    assert_eq!(moto.inventory(), BTreeMap::new());
}
