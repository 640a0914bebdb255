//! The files in `examples/`. No guest boots in a lab, so there a node is ready when it runs.

use std::fs;

use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::user::User;

use super::user;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

fn with_example(name: &str) -> User {
    let mut user = user(&fs::read_to_string(format!("{EXAMPLES}/{name}.yaml")).unwrap());
    user.set([
        ("GPUSTACK_TOKEN", "a-token"),
        ("K3S_TOKEN", "a-token"),
        ("RAY_AUTH_TOKEN", "a-token"),
    ]);
    user
}

#[test]
fn every_example_passes_the_check() {
    let paths = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths.filter(|path| path.extension().unwrap() == "yaml").collect();
    assert!(files.len() >= 6);
    for file in files {
        with_example(file.file_stem().unwrap().to_str().unwrap())
            .remuda("check --offline")
            .exits(0);
    }
}

#[test]
#[ignore = "needs labs/moto"]
fn those_for_ec2_come_up_and_go_down() {
    let moto = Moto::start();
    for (name, nodes) in [("pytorch", 4), ("ray", 3), ("gpustack", 2), ("k3s", 3)] {
        let mut user = with_example(name);
        let file = fs::read_to_string(user.path("remuda.yaml")).unwrap();
        let lines = file
            .lines()
            .filter(|line| !["    ready:", "    workdir:"].iter().any(|key| line.starts_with(key)));
        // moto has no prices, and not the image with NVIDIA's driver.
        let file = lines
            .collect::<Vec<_>>()
            .join("\n")
            .replace("    from:", "    ready: running\n    from:")
            .replace("type: g5", &format!("price: 1, image: {AMI}, type: g5"));
        user.write("remuda.yaml", file);
        user.set([
            ("AWS_ENDPOINT_URL", moto.url()),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
        ]);
        user.remuda("up --yes").exits(0);
        assert_eq!(moto.inventory()["instance"].len(), nodes, "{name}");
        user.remuda("down --yes").exits(0);
        assert!(moto.inventory().values().all(Vec::is_empty), "{name}");
    }
}
