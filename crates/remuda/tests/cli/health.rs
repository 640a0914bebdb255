//! Nodes that were ready, and stop being fit for work.

use std::fs;

use remuda_testkit::user::{User, eventually};

use crate::{ids, up};

fn fleet(keys: &str) -> String {
    format!("fleet: demo\npools:\n  work:\n    from: [{{ cloud: local }}]\n    {keys}\n")
}

/// The node is unhealthy while there is a file `broken`, and is not replaced for that.
fn breaks_and_recovers(user: &User, reason: &str) {
    let before = ids(user);
    user.write("broken", "");
    eventually("the fault to show", || user.states() == ["work-0 unhealthy"]);
    let failed = user.remuda("up").exits(1).says(reason);
    assert!(failed.stdout.contains("unhealthy") && failed.stdout.contains(reason), "{failed}");
    assert!(user.remuda("events --json").stdout.contains("node_unhealthy"));

    fs::remove_file(user.path("broken")).unwrap();
    eventually("the recovery", || user.states() == ["work-0 ready"]);
    user.remuda("up").exits(0);
    assert_eq!(ids(user), before);
}

#[test]
fn a_start_that_keeps_crashing_is_unhealthy_until_it_stops_that() {
    let start = r#"start: until [ -e "$HOME/broken" ]; do sleep 0.05; done; exit 9"#;
    breaks_and_recovers(&up(&fleet(start)), "`start`");
}

#[test]
fn a_service_that_fails_its_check_is_unhealthy_until_it_passes() {
    let ready = r#"ready: { command: 'if [ -e "$HOME/broken" ]; then echo stuck; false; fi' }"#;
    breaks_and_recovers(&up(&fleet(ready)), "stuck");
}

#[test]
fn status_does_not_wait_for_a_check_that_hangs_nor_call_its_node_ready() {
    let user = up(&fleet(r#"ready: { command: 'while [ -e "$HOME/broken" ]; do sleep 1; done' }"#));
    user.write("broken", "");
    let node = user.remuda("status --json").exits(0).json()["nodes"][0].clone();
    assert!(node["state"] != "ready" && node["reason"].is_string(), "{node}");
}
