//! Nodes that are stopped, by Remuda or by anything else.

use std::fs;

use remuda_testkit::processes;
use remuda_testkit::sshd::write_program;
use remuda_testkit::user::{Running, User, eventually};
use rustix::process::Signal;

use super::interface::transcript;
use super::{PAIR, ids, sh, up, user};

/// A command that ends with status 0 once there is a file `go`.
fn busy(user: &User, node: &str) -> Running {
    let script = r#"touch "$HOME/began"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#;
    let running = user.start(&["exec", node, "--", "sh", "-c", script]);
    user.wait_for_file("began");
    fs::remove_file(user.path("began")).unwrap();
    running
}

/// Two nodes whose GPUs never have work.
fn idling(keys: &str) -> User {
    let mut user = user(&format!("{PAIR}    {keys}\n"));
    write_program(&user.path("bin/nvidia-smi"), "echo 0");
    let path = format!("{}:{}", user.path("bin").display(), user.variables["PATH"]);
    user.variables.insert("PATH".into(), path);
    user.remuda("up").exits(0);
    user
}

#[test]
fn what_stop_and_start_print() {
    let lines = [
        "stop",
        "up",
        "stop wrok",
        "stop --dry-run",
        "stop",
        "stop",
        "status",
        "exec work -- true",
        "logs work-0",
        "plan",
        "start",
        "down",
    ];
    transcript("power", &user(&PAIR.replace("count: 2", "count: 1")), &lines);
}

#[test]
fn a_node_that_is_stopped_from_outside_outlasts_the_repair_loop_and_up_starts_it() {
    let user = user(PAIR);
    let watch = user.start(&["up", "--watch", "--interval", "100ms"]);
    watch.wait_for("Watching");
    let before = ids(&user);
    sh(&user, "work-0", "echo epoch 7 > checkpoint");
    processes::kill_all(&user.local_cloud().join("nodes").join(&before[0]));
    watch.wait_for("remuda start work-0");
    watch.signal(Signal::TERM);
    watch.finish().exits(130);

    let status = user.remuda("status --json").exits(0).json();
    assert_eq!(status["nodes"][0]["stopped_by"], "outside");
    assert_eq!(user.states(), ["work-0 stopped", "work-1 ready"]);
    user.remuda("up").exits(0);
    assert_eq!((ids(&user), sh(&user, "work-0", "cat checkpoint")), (before, "epoch 7\n".into()));
}

#[test]
fn stop_and_start_keep_the_files_and_need_no_fleet_file() {
    let user = up(PAIR);
    let before = ids(&user);
    user.write("data", "kept");
    fs::remove_file(user.path("remuda.yaml")).unwrap();
    // With two fleets in the ledger, there is none to guess.
    user.write("other.yaml", PAIR.replace("demo", "other").replace("count: 2", "count: 0"));
    user.remuda("up -f other.yaml").exits(0);
    user.remuda("stop").exits(2).says("demo, other");

    user.remuda("cp --fleet demo data work:").exits(0);
    user.remuda("stop --fleet demo work-0 work-9").exits(2);
    user.remuda("exec --fleet demo work -- true").exits(0);
    user.remuda("stop --fleet demo work-1").exits(0);
    assert!(processes::mentioning(&user.local_cloud().join("nodes").join(&before[1])).is_empty());
    for command in ["exec work -- true", "ssh work-1", "cp data work-1:", "logs work-1"] {
        let command = command.replacen(' ', " --fleet demo ", 1);
        user.remuda(&command).exits(1).says("run: remuda start work-1 --fleet demo");
    }
    user.remuda("reap").exits(0);
    let started = user.remuda("start --fleet demo --json").exits(0).json();
    assert_eq!(started["nodes"][1]["id"], before[1]);
    assert_eq!(user.remuda("exec --fleet demo work-1 -- cat data").exits(0).stdout, "kept");
    assert_eq!(user.remuda("logs --fleet demo work-1").stdout.matches("set up").count(), 1);

    user.remuda("stop --fleet demo").exits(0);
    user.remuda("down --fleet demo").exits(0);
    user.assert_nothing_local();
}

#[test]
fn cost_stands_still_while_the_nodes_do() {
    let user = up(&PAIR.replace("cloud: local", "cloud: local, price: 360000"));
    let total = || user.remuda("cost --json").exits(0).json()["total"].as_f64().unwrap();
    user.remuda("stop").exits(0);
    let stopped = total();
    assert_eq!(user.remuda("status --json").json()["hourly_cost"], 0.0);
    assert!(stopped > 0.0 && total() == stopped);
    user.remuda("start").exits(0);
    assert!(total() > stopped);
}

#[test]
fn a_command_is_told_why_its_node_went_away() {
    let user = up(&PAIR.replace("count: 2", "count: 3"));
    let command = busy(&user, "work-2");
    user.remuda("scale work 2").exits(0);
    command.finish().says("work-2 went away under the command: removing");

    let command = busy(&user, "work-1");
    user.remuda("stop work-1").exits(0);
    command.finish().says("work-1 went away under the command: it was stopped by `remuda stop`");

    let failed = user.remuda("exec work-0 -- false").exits(1);
    assert_eq!(failed.stderr, "");
}

#[test]
fn a_command_that_uses_no_gpu_keeps_its_node_from_being_idle() {
    let user = idling("idle: 1s");
    let command = busy(&user, "work-0");
    eventually("the other node to go", || {
        user.remuda("reap").exits(0);
        !user.states().contains(&"work-1 ready".to_owned())
    });
    user.remuda("reap").exits(0);
    assert_eq!(user.states(), ["work-0 ready"]);
    user.write("go", "");
    command.finish().exits(0);
}

#[test]
fn on_idle_stop_keeps_the_disks() {
    let user = idling("idle: 1s\n    on_idle: stop");
    sh(&user, "work-0", "echo epoch 7 > checkpoint");
    eventually("the nodes to stop", || {
        user.remuda("reap").exits(0);
        user.states() == ["work-0 stopped", "work-1 stopped"]
    });
    assert!(user.remuda("status").stdout.contains("work-0..1: stopped because it was idle"));
    user.remuda("start work-0").exits(0);
    assert_eq!(sh(&user, "work-0", "cat checkpoint"), "epoch 7\n");
}
