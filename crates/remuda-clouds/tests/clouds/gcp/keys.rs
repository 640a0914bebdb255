//! The keys of the fleet file.

use remuda_core::driver::Blueprint;
use remuda_core::spec::Problem;
use remuda_testkit::fake::gcp::GPU_TYPE;
use serde_json::{Value, json};

use super::open;
use crate::by_hand::{self, merged};

fn build(pool: Value, placement: Value) -> Result<Blueprint, Problem> {
    let placement = merged(json!({ "cloud": "g", "type": GPU_TYPE }), placement);
    by_hand::build(&*open(json!({}), &[]).unwrap(), pool, placement)
}

#[test]
fn what_google_cannot_honour_is_refused_before_any_call() {
    let clouds = [
        json!({ "project": "../x" }),
        json!({ "region": "us-central1-a" }),
        json!({ "credentials": { "env": "A" }, "metadata_server": true }),
    ];
    let placements = [
        json!({ "type": null }),
        json!({ "type": "n1-standard-8+3xt4" }),
        json!({ "type": "e2-standard-4+1xt4" }),
        json!({ "image": "ubuntu-2204-lts" }),
        json!({ "image": "a/../b" }),
        json!({ "name": "My_nodes" }),
        json!({ "subnet": "regions/x/subnetworks/y" }),
        json!({ "disk_type": "gp3" }),
        json!({ "root_disk": 5 }),
        json!({ "max_run": "10s" }),
        json!({ "reservation": "mine" }),
        json!({ "extra": { "deletion_protection": true } }),
        json!({ "extra": { "scheduling": {} } }),
    ];
    let many = Value::from_iter((0..16).map(|n| (format!("a{n}"), "b")));
    let pools = [
        json!({ "labels": { "remuda-owner": "me" } }),
        json!({ "labels": { "team": "Vision" } }),
        json!({ "labels": many }),
        json!({ "allow_from": ["2001:db8::/32"] }),
        json!({ "volumes": [{ "name": "data", "size": 70_000 }] }),
    ];
    let problems = (clouds.map(|keys| open(keys, &[]).err()).into_iter())
        .chain(placements.map(|keys| build(json!({}), keys).err()))
        .chain(pools.map(|keys| build(keys, json!({})).err()));
    let lines: Vec<_> = problems.map(|problem| problem.unwrap().to_string()).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_type_s_name_gives_its_gpus_its_image_and_its_disks() {
    let row = |placement: Value| {
        let blueprint = build(json!({}), placement.clone()).unwrap();
        let machine = blueprint.part("machine").unwrap();
        let (gpus, launch) =
            (machine.description.as_ref().unwrap().gpus, machine.params::<Value>());
        let (launch, local) = (launch.unwrap(), machine.scratch.is_some());
        format!("{placement}: {gpus:?} {} {} local={local}", launch["disk_type"], launch["image"])
    };
    let types = "e2-micro c4a-standard-4 g1-small n1-standard-8+2xt4 n1-highmem-8+1xv100 \
        g2-standard-32 g2-standard-48 g4-standard-96 a2-highgpu-1g a2-ultragpu-4g a3-megagpu-8g \
        a3-ultragpu-8g a4x-highgpu-4g";
    let images = ["my-project/mine", "projects/debian-cloud/global/images/family/debian-12"];
    let placements = types.split(' ').map(|name| json!({ "type": name }));
    let placements = placements.chain(images.map(|image| json!({ "image": image })));
    insta::assert_snapshot!(Vec::from_iter(placements.map(row)).join("\n"));
}
