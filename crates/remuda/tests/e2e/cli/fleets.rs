//! No fleet is out of sight: `ls`, renamed fleets, and two files that share a name.

use remuda_testkit::user::User;

use super::client::Site;
use super::{PAIR, ids, user};

/// Alone, and through a server.
fn in_both_ways(test: impl Fn(&User)) {
    test(&user(PAIR));
    let site = Site::start(user(""), "--allow local");
    test(&site.client(PAIR));
}

fn listed(user: &User, command: &str) -> Vec<String> {
    let fleets = user.remuda(command).exits(0).json()["fleets"].take();
    let row = |it: &serde_json::Value| {
        let kept = it["kept"].as_array().unwrap().len();
        format!("{} {} {} {kept}", it["fleet"], it["state"], it["nodes"]).replace('"', "")
    };
    fleets.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn ls_shows_what_is_up_or_billed_and_with_all_the_rest() {
    in_both_ways(|user| {
        assert_eq!(user.remuda("ls").exits(0).stdout, "No fleet is up.\n");
        let volume = "count: 1\n    volumes: [{ name: data, size: 1GB, keep: true }]";
        user.write("kept.yaml", PAIR.replace("demo", "kept").replace("count: 2", volume));
        user.write("gone.yaml", PAIR.replace("demo", "gone"));
        for line in ["up", "up -f kept.yaml", "up -f gone.yaml", "down kept", "down --fleet gone"] {
            user.remuda(line).exits(0);
        }
        assert_eq!(listed(user, "ls --json"), ["demo up 2 0", "kept down 0 1"]);
        assert_eq!(listed(user, "ls --all --json")[1], "gone down 0 0");
        assert!(user.remuda("ls").stdout.contains(user.path("remuda.yaml").to_str().unwrap()));
    });
}

#[test]
fn a_file_whose_fleet_was_renamed_is_told_of_the_fleet_that_is_up() {
    in_both_ways(|user| {
        user.remuda("down").exits(0).says("never had a fleet `demo`; no fleet is up");
        user.remuda("up").exits(0).says("Fleet `demo` is new");
        user.write("remuda.yaml", PAIR.replace("demo", "other"));
        let told = "never had a fleet `other`; fleets that are up: demo (from this file)";
        user.remuda("status").exits(0).says(told);
        let down = user.remuda("down --yes").exits(2).says(told).says("remuda down demo");
        assert!(!down.stderr.contains("is down"), "{down}");
        user.remuda("down typo").exits(2).says("fleets that are up: demo");
        user.remuda("up").exits(0).says("These stay up beside it: demo (from this file)");
        assert_eq!(listed(user, "ls --json"), ["demo up 2 0", "other up 2 0"]);
    });
}

#[test]
fn another_file_of_the_same_name_asks_before_it_changes_the_nodes() {
    in_both_ways(|user| {
        user.remuda("up").exits(0);
        let (before, whose) =
            (ids(user), format!("came from {}", user.path("remuda.yaml").display()));
        for (old, new) in
            [("count: 2", "count: 1"), ("fleet:", "ttl: 9h\nfleet:"), ("sleep 600", "sleep 601")]
        {
            user.write("theirs.yaml", PAIR.replace(old, new));
            user.remuda("plan -f theirs.yaml").exits(0).says(&whose);
            user.remuda("up -f theirs.yaml").exits(2).says(&whose).says("needs confirmation");
            assert_eq!(ids(user), before);
        }
        // Neither a scale nor another way to write the path makes it another file.
        user.remuda("scale work 3").exits(0);
        assert!(!user.remuda("up -f ./remuda.yaml").exits(0).stderr.contains("came from"));
        user.remuda("up -f theirs.yaml --yes").exits(0).says(&whose);
        user.remuda("up").exits(2).says("theirs.yaml");
    });
}
