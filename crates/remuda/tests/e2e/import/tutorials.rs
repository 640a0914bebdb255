//! Occopus's own tutorials, which are not in this repository.

use std::fs;
use std::path::PathBuf;

use remuda_core::Environment;
use remuda_testkit::moto::{self, Moto};
use remuda_testkit::openstack::{self, Project, Service};
use remuda_testkit::user_data;

use super::*;

const UUID: &str = "11111111-2222-3333-4444-555555555555";

/// Part of a placeholder, and a value of the right form. The first that fits is taken.
const ANY_CLOUD: [(&str, &str); 12] = [
    ("endpoint", "https://cloud.example.org"),
    ("regionname", "us-east-1"),
    ("instance_type_of", "m5.large"),
    ("group_id1", "sg-01"),
    ("group_id2", "sg-02"),
    ("subnet_id", "subnet-01"),
    ("your_image", moto::AMI),
    ("id_of_your", UUID),
    ("vm_size", "Standard_B1s"),
    ("list_of_ports", "22"),
    ("memory", "2"),
    ("cpu_cores", "1"),
];

fn samples() -> PathBuf {
    remuda_testkit::lab::shared("samples/occopus")
}

/// A tutorial's fleet file, with each placeholder checked to be listed and then filled in.
fn filled_in(tutorial: &str, values: &[(&str, &str)]) -> String {
    let infra = format!("{tutorial}/infra-{tutorial}.yaml");
    let ran = import(samples(), &[&infra, "--auth-data", "auth_data.yaml"]).exits(0);
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let words = ran.stdout.split_inclusive(|c| !is_word(c)).map(|piece| {
        let word = piece.trim_end_matches(|c| !is_word(c));
        if !word.starts_with("replace_with_") {
            return piece.to_owned();
        }
        assert!(ran.stderr.contains(&format!("`{word}`")), "{word} is not listed");
        let value = values.iter().chain(&ANY_CLOUD).find(|(part, _)| word.contains(part));
        piece.replace(word, value.map_or("something", |(_, value)| value))
    });
    words.collect()
}

/// Brings a ping tutorial up, shows `look` the receiver's public address, and brings it down.
fn up_and_down(fleet_file: &str, environment: &Environment, look: impl FnOnce(&str)) {
    let mut user = checked(&fleet_file.replace("    from:", "    ready: running\n    from:"));
    user.variables.extend(environment.vars().map(|(name, value)| (name.into(), value.into())));
    user.remuda("up --yes").exits(0);
    assert_eq!(user.states(), ["ping-receiver-0 ready", "ping-sender-0 ready"]);
    let status = user.remuda("status --json").exits(0).json();
    look(status["nodes"][0]["public_ip"].as_str().unwrap());
    user.remuda("down --yes").exits(0);
}

fn one_pings(sent: impl Iterator<Item = String>, address: &str) {
    let texts: Vec<_> = sent.map(|text| user_data::decoded(&text)).collect();
    let pinging = texts.iter().filter(|text| text.contains(&format!("ping {address} ")));
    assert_eq!(pinging.count(), 1, "{texts:#?}");
}

#[test]
#[ignore = "needs the tutorials"]
fn every_tutorial_passes_check_once_it_is_filled_in() {
    let folders = fs::read_dir(samples()).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        checked(&filled_in(folder.file_name().unwrap().to_str().unwrap(), &[]));
    }
}

#[test]
#[ignore = "needs the tutorials and moto"]
fn the_ec2_tutorial_comes_up_and_leaves_nothing() {
    let moto = Moto::start();
    let subnets = moto.call("DescribeSubnets", &[]);
    let groups = ["one", "two"].map(|name| {
        moto.call("CreateSecurityGroup", &[("GroupName", name), ("GroupDescription", name)])
    });
    moto.call("CreateKeyPair", &[("KeyName", "own")]);
    let lent = moto.inventory();
    let values = [
        ("endpoint", moto.url()),
        ("group_id1", groups[0].text("groupId")),
        ("group_id2", groups[1].text("groupId")),
        ("subnet_id", subnets.text("subnetSet/item/subnetId")),
        ("key_name", "own"),
    ];
    up_and_down(&filled_in("ec2-ping", &values), &moto.environment(), |receiver| {
        let instances = moto.inventory().remove("instance").unwrap();
        let user_data = instances.iter().map(|id| {
            let params = [("InstanceId", &**id), ("Attribute", "userData")];
            moto.call("DescribeInstanceAttribute", &params).text("userData/value").to_owned()
        });
        one_pings(user_data, receiver);
    });
    assert_eq!(moto.inventory(), lent);
}

#[test]
#[ignore = "needs the tutorials and the OpenStack lab"]
fn the_nova_tutorial_comes_up_and_leaves_nothing() {
    let project = Project::create();
    let key = serde_json::json!({ "keypair": { "name": "own" } });
    project.call(Service::Nova, "POST /os-keypairs", key);
    let lent = project.inventory();
    let endpoint = format!("http://{}/v3", Service::Keystone.address());
    let image = project.id_of(Service::Glance, "/images", openstack::IMAGE);
    let network = project.id_of(Service::Neutron, "/networks", "private");
    let values = [
        ("endpoint", &*endpoint),
        ("projectid", &project.project),
        ("your_image", &image),
        ("network", &network),
        ("flavor", openstack::FLAVOR),
        ("keypair", "own"),
        ("security_group", "default"),
        ("floating_ip_pool", "public"),
    ];
    // The endpoint and the project must come from the fleet file.
    let all = project.environment();
    let sign_in = all.vars().filter(|(name, _)| ["OS_USERNAME", "OS_PASSWORD"].contains(name));
    up_and_down(&filled_in("nova-ping", &values), &sign_in.collect(), |receiver| {
        let user_data = project.inventory().remove("server").unwrap().into_iter().map(|id| {
            let server = project.admin.get(Service::Nova, &format!("/servers/{id}"));
            openstack::text(&server["server"]["OS-EXT-SRV-ATTR:user_data"])
        });
        one_pings(user_data, receiver);
    });
    assert_eq!(project.inventory(), lent);
}
