//! Signals, and two commands at once.

use rustix::process::Signal;

use super::{SLOW, user};

#[test]
fn ctrl_c_and_sigterm_roll_back_what_is_not_ready() {
    for signal in [Signal::INT, Signal::TERM] {
        let user = user(SLOW);
        let up = user.start(&["up"]);
        user.wait_for_file("began");
        up.signal(signal);
        up.finish().exits(130).says("slow-0: removing: interrupted");
        assert_eq!(user.states(), ["head-0 ready"]);
    }
}

#[test]
fn a_second_signal_exits_at_once_and_names_what_remains() {
    let user = user(&SLOW.replace("setup: ", "setup: trap '' TERM; "));
    let up = user.start(&["up"]);
    user.wait_for_file("began");
    up.signal(Signal::INT);
    up.signal(Signal::TERM);
    up.finish().exits(3).says("of slow-0 on local: not yet confirmed gone");
    user.remuda("down").exits(0);
    user.assert_nothing_local();
}

#[test]
fn after_kill_9_up_carries_on_with_the_same_nodes() {
    let user = user(SLOW);
    let up = user.start(&["up"]);
    user.wait_for_file("began");
    up.signal(Signal::KILL);
    up.finish().exits(-9);
    user.write("go", "");
    user.remuda("up").exits(0);
    assert_eq!(user.remuda("events").stdout.matches(" exists").count(), 2);
    assert_eq!(user.states(), ["head-0 ready", "slow-0 ready"]);
}

#[test]
fn down_during_up_removes_everything() {
    let user = user(SLOW);
    let up = user.start(&["up"]);
    user.wait_for_file("began");
    user.remuda("down").exits(0);
    up.finish().exits(1).says("another command changed the goal to: down");
    user.assert_nothing_local();
}

#[test]
fn two_ups_at_once_make_one_fleet() {
    let user = user(SLOW);
    let ups = [user.start(&["up"]), user.start(&["up"])];
    user.wait_for_file("began");
    user.write("go", "");
    for up in ups {
        up.finish().exits(0);
    }
    assert_eq!(std::fs::read_dir(user.local_cloud().join("nodes")).unwrap().count(), 2);
}
