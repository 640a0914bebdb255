use serde_json::{Value, json};

use super::{CONFIG, DSTACK, Home, Imported, SKYPILOT, import, refusal};

const CLOUDS: &str = "clouds:
  aws: { kind: ec2, region: eu-west-1, profile: work }
  do: { kind: digitalocean, region: tor1 }";

fn configured(clouds: &str, resources: &str) -> Imported {
    Home::with(&[(CONFIG, clouds)]).import(SKYPILOT, &format!("run: a\nresources: {resources}"))
}

fn from(task: &Imported, key: &str) -> Value {
    task.pool()["from"].as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

#[test]
fn with_no_cloud_named_the_cheapest_configured_one_is_used() {
    let task = configured(CLOUDS, "{accelerators: H100}");
    assert_eq!(
        task.pool()["from"],
        json!([{ "cloud": "aws", "root_disk": "256GB" }, { "cloud": "do" }])
    );
    assert_eq!(task.pool()["prefer"], "cheapest");
    assert_eq!((&task.file["clouds"], &*task.warnings), (&json!(null), ""));
}

#[test]
fn with_none_configured_there_is_a_placeholder() {
    let task = import(SKYPILOT, "run: a");
    assert_eq!(from(&task, "cloud"), json!(["replace_with_cloud"]));
    task.warns(1, "fill in the placeholder `replace_with_cloud`");
}

#[test]
fn a_cloud_that_cannot_serve_the_task_is_left_out_unless_none_can() {
    let task = configured(CLOUDS, "{use_spot: true}");
    assert_eq!((from(&task, "cloud"), &task.pool()["spot"]), (json!(["aws"]), &json!(true)));
    task.warns(1, "the cloud `do` is left out");

    let task = configured("clouds: {here: {kind: local}}", "{cpus: 2+, use_spot: true}");
    assert_eq!(task.pool()["from"], json!([{ "cloud": "here" }]));
    task.warns(2, "`cpus` is left out");
    task.warns(2, "`spot` is left out");
}

#[test]
fn another_region_of_a_configured_account_keeps_its_sign_in() {
    let task = configured(
        CLOUDS,
        "{ordered: [{infra: aws/eu-west-1}, {infra: aws/*/us-west-2b, use_spot: true}]}",
    );
    assert_eq!(from(&task, "cloud"), json!(["aws", "ec2-us-west-2"]));
    assert_eq!(from(&task, "zone"), json!([null, "us-west-2b"]));
    assert_eq!(from(&task, "spot"), json!([null, true]));
    assert_eq!(task.pool()["prefer"], json!(null));
    let entry = json!({ "kind": "ec2", "region": "us-west-2", "profile": "work" });
    assert_eq!(task.file["clouds"], json!({ "ec2-us-west-2": entry }));
}

#[test]
fn a_type_tells_its_cloud() {
    let task = configured(CLOUDS, "{instance_type: g5.xlarge}");
    assert_eq!((from(&task, "cloud"), from(&task, "type")), (json!(["aws"]), json!(["g5.xlarge"])));
    assert_eq!(task.pool()["cpus"], json!(null));
}

#[test]
fn a_cloud_without_a_driver_takes_its_region_and_type_with_it() {
    let task = configured(CLOUDS, "\n  cloud: ibm\n  region: us-south\n  instance_type: bx2-8x32");
    assert_eq!(
        (from(&task, "cloud"), from(&task, "type")),
        (json!(["aws", "do"]), json!([null, null]))
    );
    for line in 3..=5 {
        task.warns(line, "no driver for `ibm`");
    }
}

#[test]
fn the_gpu_clouds_are_placed_in_their_own_words() {
    let clouds = "clouds:
  lab: { kind: ssh, hosts: [gpu1] }
  neb: { kind: nebius, project: project-e00abc }";
    let task = configured(
        clouds,
        "
  accelerators: H100
  ordered:
    - infra: ssh/my-pool
    - infra: nebius/eu-north1
    - infra: lambda
    - { infra: runpod/RO/EU-RO-1, instance_type: 1x_H100_SECURE }
    - infra: vast",
    );
    let names = ["lab", "neb", "lambda-us-east-1", "runpod-eu-ro-1", "vast"];
    assert_eq!(from(&task, "cloud"), json!(names), "{}", task.shown);
    assert_eq!(from(&task, "type"), json!([null, null, null, null, null]));
    assert_eq!(task.file["clouds"][names[3]], json!({ "kind": "runpod", "region": "EU-RO-1" }));
    task.warns(6, "the kind `nebius` has no such name");
    task.warns(8, "`type` is left out");
}

#[test]
fn dstacks_lists_are_combined_within_each_backend() {
    let task = import(
        DSTACK,
        "type: task\nregions: [us-east-1, eu-west-1, westeurope]\ninstance_types: [g5.xlarge, g6.xlarge]",
    );
    let (east, west) = ("ec2-us-east-1", "ec2-eu-west-1");
    assert_eq!(from(&task, "cloud"), json!([east, east, west, west]));
    task.warns(2, "`azure` is left out");

    let many: Vec<_> = (0..500).map(|index| format!("t{index}.large")).collect();
    let task =
        json!({ "type": "task", "backends": ["aws"], "regions": many, "instance_types": many });
    assert!(refusal(DSTACK, &task.to_string()).contains("more than 256 alternatives"));
}
