//! Real processes on `local`.

use std::fs;
use std::path::Path;

use remuda_testkit::user::{User, eventually};
use rustix::process::Signal;
use serde_json::Value;

use super::{PAIR, ids, lose, user};

#[test]
fn the_readmes_example_comes_up_and_its_workers_talk_to_the_head() {
    let mut user = user(include_str!("../../../../../examples/local.yaml"));
    // The example compiles with rustc, which rustup would look for in the test's empty home.
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    user.variables.insert("PATH".into(), format!("{toolchain}:{}", user.variables["PATH"]));
    user.remuda("up").exits(0);
    let log = user.remuda("logs head-0").stdout;
    assert!((0..3).all(|index| log.contains(&format!("workers-{index} is here"))), "{log}");
    user.remuda("down").exits(0);
    user.assert_nothing_local();
}

#[test]
fn the_starter_file_works_as_it_is() {
    let user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.remuda("init").exits(0);
    user.remuda("up").exits(0);
    assert_eq!(user.states(), ["workers-0 ready", "workers-1 ready"]);
    user.remuda("down").exits(0);
    user.assert_nothing_local();
}

#[test]
fn looking_leaves_no_trace() {
    let user = user(PAIR);
    for command in ["check", "plan", "up --dry-run", "scale work 3 --dry-run", "down --dry-run"] {
        user.remuda(command).exits(0);
    }
    assert_eq!(fs::read_dir(user.path("")).unwrap().count(), 1);
}

#[test]
fn scale_lasts_until_the_next_up_and_down_needs_no_file() {
    let user = user(PAIR);
    user.remuda("up").exits(0);
    let first = ids(&user);
    user.remuda("scale work 3").exits(0);
    assert_eq!((ids(&user).len(), &ids(&user)[..2]), (3, &first[..]));
    user.remuda("up").exits(0);
    assert_eq!(ids(&user), first);
    fs::remove_file(user.path("remuda.yaml")).unwrap();
    user.remuda("down").exits(2);
    user.remuda("down demo").exits(0);
    user.assert_nothing_local();
}

#[test]
fn exec_passes_words_unchanged_and_exits_with_the_first_failure() {
    let user = user(PAIR);
    user.remuda("up").exits(0);
    let word = "a b; $(touch x) 'c'";
    assert_eq!(user.run(&["exec", "work-1", "--", "printf", "%s", word]).exits(0).stdout, word);
    user.run(&["exec", "work", "--", "sh", "-c", "exit $((REMUDA_NODE_INDEX + 4))"])
        .exits(4)
        .says("work-1 ended with status 5");
}

#[test]
fn watch_replaces_a_node_that_is_gone_and_stops_without_rolling_back() {
    let user = user(PAIR);
    let watch = user.start(&["up", "--watch", "--interval", "100ms"]);
    watch.wait_for("Watching");
    let old = ids(&user);
    lose(&user, &old[0]);
    eventually("the replacement", || {
        ids(&user)[0] != old[0] && user.states() == ["work-0 ready", "work-1 ready"]
    });
    watch.signal(Signal::TERM);
    watch.finish().exits(130).says("work-0: lost");
    assert_eq!(ids(&user)[1], old[1]);
}

#[test]
fn watch_stops_buying_nodes_that_all_fail_and_ends_with_the_fleet() {
    let user = user(
        &PAIR
            .replace("count: 2", "count: 1")
            .replace("echo set up $REMUDA_NODE", "echo >> $HOME/tries; false"),
    );
    let watch = user.start(&["up", "--watch", "--interval", "10ms"]);
    watch.wait_for("no more are bought");
    user.remuda("down").exits(0);
    watch.finish().exits(0);
    assert_eq!(fs::read(user.path("tries")).unwrap().len(), 3);
}

#[test]
fn watch_outlives_a_ledger_that_cannot_be_read_for_a_while() {
    let user = user(PAIR);
    let watch = user.start(&["up", "--watch", "--interval", "100ms"]);
    watch.wait_for("Watching");
    let first = super::ids(&user).remove(0);
    super::sql(&user, "ALTER TABLE fleets RENAME TO away");
    watch.wait_for("trying again");
    super::sql(&user, "ALTER TABLE away RENAME TO fleets");
    super::lose(&user, &first);
    watch.wait_for("work-0: lost");
    watch.signal(Signal::TERM);
    watch.finish().exits(130);
}

#[test]
fn a_failed_node_can_be_kept_and_looked_at() {
    let user =
        user(&PAIR.replace("count: 2", "on_failure: keep").replace("$REMUDA_NODE", "badly; false"));
    user.remuda("up").exits(1).says("It is kept as work-0-failed for 1h");
    assert_eq!(user.states(), ["work-0-failed kept"]);
    assert!(user.remuda("status").stdout.contains("work-0-failed: ends in 1h"));
    assert!(user.remuda("logs work-0-failed").stdout.starts_with("set up badly\n"));
    user.remuda("down").exits(0);
    user.assert_nothing_local();
}

/// Brings a fleet up, throws its ledger away, and returns that ledger's owner.
fn lose_the_ledger(user: &User) -> String {
    let owner = user.remuda("up --json --state lost.db").exits(0).json()["owner"]
        .as_str()
        .unwrap()
        .to_owned();
    fs::remove_file(user.path("lost.db")).unwrap();
    owner
}

#[test]
fn a_lost_ledgers_fleet_is_adopted() {
    let user = user(PAIR);
    let owner = lose_the_ledger(&user);
    user.remuda("plan").exits(0).says(&format!("remuda orphans --owner {owner}"));
    let orphans = user.remuda("orphans --json").exits(0).json();
    let mut found: Vec<_> =
        orphans["orphans"].as_array().unwrap().iter().map(|orphan| orphan["id"].clone()).collect();
    user.remuda(&format!("orphans --owner {owner} --adopt")).exits(0);
    user.remuda("up").exits(0);
    let mut adopted: Vec<_> = ids(&user).into_iter().map(Value::from).collect();
    [&mut found, &mut adopted].into_iter().for_each(|ids| ids.sort_by_key(Value::to_string));
    assert_eq!((adopted.len(), adopted), (2, found));
    user.remuda("down").exits(0);
    user.assert_nothing_local();
}

#[test]
fn another_owners_orphans_are_deleted_only_when_that_owner_is_named() {
    let user = user(PAIR);
    let owner = lose_the_ledger(&user);
    user.remuda("down").exits(0).says("under another owner");
    user.remuda("orphans --delete").exits(0).says(&format!("--owner: {owner}"));
    assert_eq!(fs::read_dir(user.local_cloud().join("nodes")).unwrap().count(), 2);
    user.remuda(&format!("orphans --owner {owner} --delete")).exits(0);
    user.assert_nothing_local();
}
