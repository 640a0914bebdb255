//! Which disks are erased, which are kept, and `remuda volumes`.

use std::fs;

use remuda_testkit::user::User;
use serde_json::Value;

use super::interface::transcript;
use super::{ids, lose, sh, up, user};

const PLAIN: &str = "
fleet: demo
pools:
  work:
    from: [{ cloud: local }]
    volumes: [{ name: data, size: 2GB }]
";

fn kept() -> String {
    PLAIN.replace("2GB", "2GB, keep: true")
}

fn listed(user: &User, flags: &str) -> Vec<Value> {
    let list = user.remuda(&format!("volumes --json {flags}")).exits(0).json();
    list["volumes"].as_array().unwrap().clone()
}

/// Asks the file system, not the ledger.
fn on_disk(user: &User) -> usize {
    fs::read_dir(user.local_cloud().join("volumes")).unwrap().count()
}

#[test]
fn what_is_printed_of_disks() {
    let user =
        user(&kept().replace("}]\n    volumes: [", "}]\n    volumes: [{ name: tmp, size: 1GB }, "));
    let lines = [
        "volumes",
        "up",
        "plan --replace work",
        "run -- true",
        "down --dry-run",
        "down",
        "volumes",
        "volumes list --json",
        "down --include-kept --dry-run",
        "volumes delete nothing",
    ];
    transcript("volumes", &user, &lines);
}

#[test]
fn adding_keep_protects_a_volume_with_or_without_an_up() {
    for commands in [&["up", "down"][..], &["down"], &["down demo"]] {
        let user = up(PLAIN);
        sh(&user, "work-0", "echo weights > volumes/data/model");
        user.write("remuda.yaml", kept());
        for command in commands {
            let plan = user.remuda(&format!("{command} --dry-run")).exits(0).stdout;
            assert!(!plan.contains("volume data"), "{plan}");
            user.remuda(command).exits(0);
        }
        user.assert_nothing_local();
        user.remuda("up").exits(0);
        assert_eq!(sh(&user, "work-0", "cat volumes/data/model"), "weights\n", "{commands:?}");
    }
}

#[test]
fn a_kept_volume_is_not_shrunk_and_nothing_goes_for_it() {
    let user = up(&kept());
    let before = ids(&user);
    user.write("remuda.yaml", kept().replace("2GB", "1GB"));
    for command in ["plan", "up --yes"] {
        user.remuda(command).exits(2).says("data");
    }
    assert_eq!((ids(&user), user.states()), (before, vec!["work-0 ready".to_owned()]));
}

#[test]
fn the_volumes_of_all_fleets_are_listed_and_deleted_one_by_one() {
    let user = up(&kept().replace("    from", "    count: 2\n    from"));
    user.write("other.yaml", kept().replace("demo", "other"));
    user.remuda("up -f other.yaml").exits(0);
    user.remuda("down").exits(0);
    let all = listed(&user, "");
    let summary: Vec<_> =
        all.iter().map(|it| format!("{} {} {}", it["fleet"], it["node"], it["in_use"])).collect();
    assert_eq!(
        summary,
        [r#""demo" "work-0" false"#, r#""demo" "work-1" false"#, r#""other" "work-0" true"#]
    );
    assert_eq!(listed(&user, "list --fleet other"), all[2..]);

    let id = |index: usize| all[index]["id"].as_str().unwrap();
    user.remuda(&format!("volumes delete {}", id(0))).exits(2).says(id(0)).says("add --yes");
    user.remuda(&format!("volumes delete --yes {} {}", id(0), id(2))).exits(2).says("work-0");
    user.remuda(&format!("volumes delete --yes {} nothing", id(0))).exits(2);
    user.remuda(&format!("volumes delete --yes --fleet other {}", id(0))).exits(2);
    user.remuda(&format!("volumes delete --yes --dry-run {}", id(0))).exits(0);
    assert_eq!(on_disk(&user), 3);

    user.remuda(&format!("volumes delete --yes {}", id(0))).exits(0).says("Deleted 1 volume");
    assert_eq!((listed(&user, ""), on_disk(&user)), (all[1..].to_vec(), 2));
}

#[test]
fn the_volume_of_a_lost_node_passes_to_its_replacement_and_goes_with_down() {
    let user = up(PLAIN);
    sh(&user, "work-0", "echo weights > volumes/data/model");
    lose(&user, &ids(&user)[0]);
    user.remuda("reap").exits(0);
    assert_eq!(listed(&user, "")[0]["concern"], "spared");
    user.remuda("up").exits(0);
    assert_eq!(sh(&user, "work-0", "cat volumes/data/model"), "weights\n");
    user.remuda("down").exits(0);
    assert_eq!(on_disk(&user), 0);
}

#[test]
fn run_names_a_kept_volume_that_its_file_no_longer_keeps() {
    let user = user(&kept());
    user.remuda("run -- true").exits(0);
    user.remuda("run -- true").exits(0);
    user.write("remuda.yaml", PLAIN);
    user.remuda("run -- true").exits(2).says("1 disk will be erased").says("volume data");
    assert_eq!(on_disk(&user), 1);
}
