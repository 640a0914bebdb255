//! What a node says of its volumes and its `start`.

use remuda_bootstrap::node;
use serde_json::json;

use crate::sandbox::Sandbox;
use crate::{DISK, Launch};

const STARTED: &str = "Started remuda-start.service - Remuda's start script.";
const AGAIN: &str = "remuda-start.service: Scheduled restart job, restart counter is at 1.";

fn launch() -> Launch {
    let volumes =
        json!([{ "name": "raw", "size": 1 }, { "name": "data", "size": 1, "mount": "/data/" }]);
    Launch::of(json!({ "volumes": volumes, "start": "true" }))
}

fn booted() -> Sandbox {
    let node = Sandbox::new(&launch());
    node.add_disk(DISK);
    node.boot();
    node.substitute("systemctl", "echo SubState=running; echo NRestarts=0");
    node
}

fn complaint(node: &Sandbox) -> String {
    let output = node.ask(&node::health(&launch().request.boot.volumes, &[]), "");
    assert_eq!(output.status.success(), output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_volume_must_be_mounted_and_have_its_device() {
    let node = booted();
    assert_eq!(complaint(&node), "");
    std::fs::remove_file(node.path(DISK)).unwrap();
    assert_eq!(complaint(&node), "the device of volume `data` is gone");
    node.run("/bin/umount", &["-l", node.path("/data").to_str().unwrap()]);
    assert_eq!(complaint(&node), "volume `data` is not mounted at /data");
}

/// systemd's journal of runs that last so many seconds and end with a status, and the start of the
/// next. A status of -1 is a restart by hand. Returns the time as well.
fn journal(runs: &[(u32, i32)]) -> (String, u32) {
    let (mut lines, mut now) = (vec![(100, STARTED.to_owned())], 100);
    for (seconds, status) in runs {
        now += seconds;
        let said = match status {
            -1 | 0 => vec!["Deactivated successfully.".to_owned()],
            _ => vec![
                format!("Main process exited, code=exited, status={status}/n/a"),
                "Failed with result 'exit-code'.".to_owned(),
            ],
        };
        lines.extend(said.iter().map(|words| (now, format!("remuda-start.service: {words}"))));
        now += 2;
        lines.extend((*status >= 0).then(|| (now, AGAIN.to_owned())));
        lines.push((now, STARTED.to_owned()));
    }
    let lines =
        lines.iter().map(|(at, words)| format!("[{at:5}.000000] web systemd[1]: {words}\n"));
    (lines.collect(), now)
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn start_fails_when_it_keeps_exiting_badly_and_recovers_by_running() {
    let node = booted();
    node.substitute("systemctl", "echo SubState=running; echo NRestarts=2");
    node.substitute("journalctl", r#"cat "$NODE/journal""#);
    for (runs, running_for, is_failing) in [
        (&[(0, 7), (0, 7)][..], 1, true),
        (&[(0, 7), (0, 7)], 6, false),
        (&[(90, 7), (90, 7)], 100, true),
        (&[(5000, 7), (5000, 7)], 1, false),
        (&[(0, 7)], 1, false),
        (&[(0, 0), (0, 0), (0, 0)], 1, false),
        (&[(0, 7), (0, 7), (0, 0)], 1, false),
        (&[(0, 7), (0, 7), (0, -1), (0, 7)], 1, false),
    ] {
        let (text, now) = journal(runs);
        node.write("/journal", &text);
        node.write("/proc/uptime", &format!("{}.00 1.00\n", now + running_for));
        let why = if is_failing { "`start` keeps failing: it exited with status 7" } else { "" };
        assert_eq!(complaint(&node), why, "{runs:?} and {running_for} s");
    }
    node.substitute("systemctl", "echo SubState=dead");
    assert_eq!(complaint(&node), "`start` has been stopped");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn after_the_first_failure_of_start_a_check_waits_for_the_next_run() {
    let node = booted();
    node.substitute("systemctl", r#"cat "$NODE/unit""#);
    node.substitute("journalctl", r#"cat "$NODE/journal""#);
    node.substitute("sleep", r#"echo SubState=running NRestarts=1 >"$NODE/unit""#);
    for (runs, why) in [(1, ""), (2, "`start` keeps failing: it exited with status 127")] {
        let (text, now) = journal(&vec![(0, 127); runs]);
        node.write("/unit", "SubState=auto-restart ExecMainStatus=127 NRestarts=0");
        node.write("/journal", &text);
        node.write("/proc/uptime", &format!("{now}.00 1.00\n"));
        assert_eq!(complaint(&node), why);
    }
}
