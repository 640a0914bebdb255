//! `remuda run`.

use rustix::process::Signal;

use super::{PAIR, user};

const WAIT: [&str; 6] = ["run", "--local", "--", "sh", "-c", "touch began; exec sleep 600"];

#[test]
fn it_runs_on_every_node_and_exits_with_the_commands_status() {
    let user = user(PAIR);
    let ran = user
        .run(&["run", "--", "sh", "-c", "echo $REMUDA_NODE_INDEX; exit $((REMUDA_NODE_INDEX * 9))"])
        .exits(9);
    let mut lines: Vec<_> = ran.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["[work-0] 0", "[work-1] 1"]);
    user.assert_nothing_local();
}

#[test]
fn a_local_command_is_told_of_the_nodes() {
    let user = user(PAIR);
    let nodes = user.remuda("run --local -- printenv REMUDA_NODES").exits(0).json();
    assert_eq!(
        (&nodes["nodes"][1]["name"], &nodes["nodes"][1]["state"]),
        (&"work-1".into(), &"ready".into())
    );
    user.remuda("run --local -- ./absent").exits(127).says("cannot run `./absent`");
    user.assert_nothing_local();
}

#[test]
#[cfg(target_os = "linux")]
fn the_allocator_takes_no_huge_pages_from_the_command() {
    let may_have_them = |status: &str| status.contains("THP_enabled:\t1");
    let ours = std::fs::read_to_string("/proc/self/status").unwrap();
    let its = user(PAIR).remuda("run --local -- cat /proc/self/status").exits(0).stdout;
    assert!(may_have_them(&its) >= may_have_them(&ours), "{its}");
}

#[test]
fn a_failed_bring_up_skips_the_command_and_gives_everything_back() {
    let user = user(&PAIR.replace("echo set up $REMUDA_NODE", "test $REMUDA_NODE = work-0"));
    user.remuda("run --local -- touch ran").exits(1);
    assert!(!user.path("ran").exists());
    user.assert_nothing_local();
}

#[test]
fn keep_on_failure_keeps_only_after_a_failure() {
    let user = user(PAIR);
    user.remuda("run --keep-on-failure -- false").exits(1).says("remuda down demo");
    assert_eq!(user.remuda("status").stderr, "");
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);
    user.remuda("run --keep-on-failure --yes -- true").exits(0);
    user.assert_nothing_local();
}

#[test]
fn an_interrupt_ends_the_command_and_gives_everything_back() {
    let user = user(PAIR);
    let run = user.start(&WAIT);
    user.wait_for_file("began");
    user.remuda("run --yes -- true").exits(2).says("another `remuda run` is using fleet `demo`");
    run.signal(Signal::INT);
    run.finish().exits(130);
    user.assert_nothing_local();
    assert_eq!(user.remuda("status").stderr, "");
}

#[test]
fn reap_brings_down_the_fleet_of_a_run_that_was_killed() {
    let user = user(PAIR);
    let run = user.start(&WAIT);
    user.wait_for_file("began");
    assert_eq!((user.remuda("reap").exits(0).stderr.as_str(), user.states().len()), ("", 2));
    run.signal(Signal::KILL);
    run.finish();
    user.remuda("reap").exits(0).says("Fleet `demo` is down.");
    user.assert_nothing_local();
    assert_eq!(user.remuda("status").stderr, "");
}

#[test]
fn a_run_leaves_up_a_fleet_that_was_brought_down_and_up_again_under_it() {
    let user = user(PAIR);
    let run = user.start(&WAIT);
    user.wait_for_file("began");
    user.remuda("down").exits(0);
    user.remuda("up").exits(0);
    run.signal(Signal::INT);
    run.finish().exits(130).says("so it is left up");
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);
}

#[test]
fn a_run_that_dies_late_does_not_end_a_fleet_that_has_been_brought_up_again() {
    let user = user(PAIR);
    let run = user.start(&WAIT);
    user.wait_for_file("began");
    user.remuda("down").exits(0);
    user.remuda("up").exits(0);
    run.signal(Signal::KILL);
    run.finish();
    assert_eq!(user.remuda("reap").exits(0).stderr, "");
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);
}

#[test]
fn the_next_command_tells_of_a_run_that_was_killed() {
    let user = user(PAIR);
    let run = user.start(&WAIT);
    user.wait_for_file("began");
    assert_eq!(user.remuda("status").stderr, "");
    user.remuda("scale work 1").exits(0);
    run.signal(Signal::KILL);
    run.finish();
    user.remuda("status").says("To finish it, run: remuda down demo");
    user.remuda("down demo").exits(0);
    assert_eq!(user.remuda("status").stderr, "");
    user.assert_nothing_local();
}
