//! The timer that powers a node off, against substitutes for its clock and the metadata service.

use remuda_bootstrap::{EC2_END, GCP_END};
use remuda_core::Timestamp;
use serde_json::json;

use crate::Launch;
use crate::sandbox::Sandbox;

/// 2030-01-01T00:00:00Z.
const END: i64 = 1_893_456_000;
const TOKEN: &str = "case $* in *'-X PUT'*/latest/api/token) echo secret; exit;; esac";

fn node() -> Sandbox {
    node_with(EC2_END)
}

/// A node a minute before its end, on which only `sleep` makes time pass.
fn node_with(moved_end: &'static str) -> Sandbox {
    let launch = Launch::of(json!({})).on(|machine| machine.moved_end = Some(moved_end));
    let node = Sandbox::new(&Launch { end: Some(Timestamp(END * 1000)), ..launch });
    node.write("/now", &(END - 60).to_string());
    node.substitute("sleep", r#"echo $(($(cat "$NODE/now") + $1)) >"$NODE/now""#);
    node.substitute(
        "date",
        r#"[ "$1" = -d ] && PATH=/usr/bin:/bin exec date "$@"; cat "$NODE/now""#,
    );
    node
}

/// Has the metadata service run `answer` when it is asked properly for the tag.
fn serve(node: &Sandbox, answer: &str) {
    let asked = "*'-token: secret '*/latest/meta-data/tags/instance/remuda:expires";
    node.substitute("curl", &format!("{TOKEN}\ncase $* in {asked}) {answer};; *) exit 22;; esac"));
}

/// Runs the timer, and returns how long after [`END`] it powered the node off.
fn run(node: &Sandbox) -> i64 {
    node.run("/var/lib/remuda/timer", &[]);
    assert_eq!(node.calls().last().unwrap(), "systemctl poweroff --ignore-inhibitors");
    node.read("/now").trim().parse::<i64>().unwrap() - END
}

#[test]
fn only_a_node_with_an_end_gets_the_timer() {
    let plain = Launch::of(json!({}));
    assert!(!plain.text().contains("timer"));
    let launcher = Launch { end: Some(Timestamp(END * 1000)), ..plain }.launcher();
    assert!(launcher.contains("enable --now --no-block remuda-timer.service"), "{launcher}");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn the_first_end_stands_while_the_tag_is_unreadable_or_no_time() {
    for answer in ["exit 22", "true", "echo tomorrow", "echo 2031-13-45T00:00:00Z"] {
        let node = node();
        serve(&node, answer);
        assert_eq!(run(&node), 0, "{answer}");
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_tag_that_moves_at_the_last_moment_moves_the_end() {
    let node = node();
    let minute = format!(r#"$(($(cat "$NODE/now") >= {END} ? 5 : 0))"#);
    serve(&node, &format!("echo 2030-01-01T00:0{minute}:00Z"));
    assert_eq!(run(&node), 300);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_moved_end_outlasts_a_reboot_and_the_metadata_service() {
    let node = node();
    serve(&node, "echo 2030-01-01T00:05:00Z");
    assert_eq!(run(&node), 300);
    node.write("/now", &END.to_string());
    node.substitute("curl", "exit 7");
    assert_eq!(run(&node), 300);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_machine_from_a_nodes_image_inherits_no_end() {
    let node = node();
    std::fs::remove_dir_all(node.path("/var/lib/cloud/instance")).unwrap();
    node.write("/now", &(END + 60).to_string());
    serve(&node, "exit 22");
    node.run("/var/lib/remuda/timer", &[]);
    let calls = node.calls();
    assert!(calls.len() == 2 && calls.iter().all(|call| call.starts_with("curl ")), "{calls:?}");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn on_google_the_end_follows_the_metadata_while_that_is_a_time() {
    let later = format!("printf {}", END + 300);
    for (answer, late) in [(&*later, 300), ("exit 22", 0), ("printf 5", 0), ("echo '<html>'", 0)] {
        let node = node_with(GCP_END);
        let asked = "*Metadata-Flavor:Google*/v1/instance/attributes/remuda-end";
        node.substitute("curl", &format!("case $* in {asked}) {answer};; *) exit 22;; esac"));
        assert_eq!(run(&node), late, "{answer}");
    }
}
