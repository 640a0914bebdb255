//! `remuda import`, with the real binary. Every credential in these files has `hush` in it.

mod tutorials;

use std::path::Path;

use remuda_testkit::user::{Ran, Running, User};

const BINARY: &str = env!("CARGO_BIN_EXE_remuda");
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/import");

fn import(dir: impl AsRef<Path>, args: &[&str]) -> Ran {
    let user = User::new(BINARY);
    Running::start(user.command(BINARY).current_dir(dir).args(["import", "occopus"]).args(args))
        .finish()
}

/// A user whose `remuda.yaml` has passed `check --offline`.
fn checked(fleet_file: &str) -> User {
    let user = User::new(BINARY);
    user.write("remuda.yaml", fleet_file);
    let check = user.remuda("check --offline");
    assert_eq!(check.code, 0, "{check}\n{fleet_file}");
    user
}

/// The description's fleet file with credentials, which must be as its snapshot, and without.
fn imported(name: &str) -> [String; 2] {
    let infra = format!("{name}/infra.yaml");
    let ran = import(HERE, &[&infra, "--auth-data", "auth_data.yaml"]).exits(0);
    assert!(!ran.to_string().contains("hush"), "{ran}");
    insta::assert_snapshot!(name, ran);
    [ran.stdout, import(HERE, &[&infra]).exits(0).stdout]
}

fn imports_and_passes_check(name: &str) {
    for fleet_file in imported(name) {
        checked(&fleet_file.replace("replace_with_cloud", "local"));
    }
}

#[test]
fn ec2_and_nova() {
    imports_and_passes_check("machines");
}

#[test]
fn azure_machines_and_containers() {
    imports_and_passes_check("azure");
}

#[test]
fn cloudsigma_cloudbroker_and_docker() {
    imports_and_passes_check("hosted");
}

#[test]
fn json_has_the_same_file_and_warnings() {
    let plain = import(HERE, &["machines/infra.yaml"]).exits(0);
    let json = import(HERE, &["machines/infra.yaml", "--json"]).exits(0).json();
    assert_eq!(json["fleet_file"], plain.stdout);
    let warnings = json["warnings"].as_array().unwrap().iter().map(|warning| {
        let text = |key: &str| warning[key].as_str().unwrap();
        format!("warning: {}:{}: {}\n", text("file"), warning["line"], text("message"))
    });
    assert_eq!(warnings.collect::<String>(), plain.stderr);
}

#[test]
fn input_that_cannot_be_read_prints_no_file_and_exits_with_2() {
    let nodes = "hosted/nodes/node_definitions.yaml";
    let ran = import(HERE, &["azure/infra.yaml", "--nodes", nodes]).exits(2);
    let ran = ran.says(&format!("azure/infra.yaml:5:26: {nodes} has no `node_def:database`"));
    assert_eq!(ran.stdout, "");
}

#[test]
fn tasks_of_skypilot_and_dstack_pass_check_from_the_folder_that_they_were_imported_in() {
    let tasks = [
        ("skypilot", "workdir: code\nresources: {accelerators: L4}\nrun: ./train\nservice: {}"),
        ("dstack", "type: task\nrepos: [../code]\ncommands: [./train]\nprivileged: true"),
    ];
    for (tool, task) in tasks {
        let user = User::new(BINARY);
        for folder in ["code", "tasks"] {
            std::fs::create_dir(user.path(folder)).unwrap();
        }
        user.write("tasks/train.yaml", task);
        let ran = user.run(&["import", tool, "tasks/train.yaml"]).exits(0);
        user.write("remuda.yaml", &ran.says("warning: tasks/train.yaml:4: ").stdout);
        user.remuda("check --offline").exits(0);
    }
}
