//! The watcher for a spot notice, against a substitute for `curl`.

use remuda_bootstrap::{AZURE_NOTICE, EC2_NOTICE, GCP_NOTICE};
use remuda_core::driver::Probe;
use serde_json::json;

use crate::Launch;
use crate::sandbox::Sandbox;

const NOTICE: &str = "/root/.remuda/notice";

fn spot(check: &'static str) -> Launch {
    Launch::of(json!({})).on(|machine| machine.notice = Some(check))
}

/// Runs the watcher of an updated node that has a stale notice. `curl` is a `case` on its
/// arguments, in which `$n` counts the pauses so far. Returns how many there were.
fn watch(check: &'static str, curl: &str) -> usize {
    let node = Sandbox::new(&spot(check));
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.update(&Launch::of(json!({ "setup": "true" }))), Probe::Passed);
    assert!(node.path("/etc/systemd/system/remuda-notice.service").exists());
    node.write(NOTICE, "");
    node.write("/pauses", "");
    let pause = format!(
        r#"[ -e "$NODE{NOTICE}" ] && echo early >&2; echo >>"$NODE/pauses"
        [ $(wc -l <"$NODE/pauses") -lt 9 ] || kill $PPID"#
    );
    node.substitute("sleep", &pause);
    node.substitute("curl", &format!("n=$(wc -l <\"$NODE/pauses\")\ncase $* in\n{curl}\nesac"));
    node.run("/var/lib/remuda/notice", &[]);
    assert!(node.path(NOTICE).exists());
    node.read("/pauses").len()
}

#[test]
fn only_a_machine_that_gets_notice_has_the_watcher() {
    assert!(!Launch::of(json!({})).text().contains("notice"));
    assert!(spot(EC2_NOTICE).launcher().contains(" remuda-notice.service "));
}

#[test]
fn a_pool_that_just_fits_without_the_watcher_is_not_refused() {
    // Without GPUs, whose checks would give way first.
    let plain = Launch::of(json!({})).on(|machine| machine.gpus = Some(0)).text();
    let spot = spot(EC2_NOTICE).on(|it| (it.gpus, it.limit) = (Some(0), plain.len()));
    assert_eq!(spot.text(), plain);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn on_ec2_an_instance_action_is_notice() {
    let curl = r#"*'-X PUT'*/latest/api/token) [ $n != 0 ] || exit 7; echo secret;;
        *'-token: secret '*/latest/meta-data/spot/instance-action) [ $n = 3 ] || exit 22
            echo '{"action": "terminate", "time": "2030-01-01T00:02:00Z"}';;"#;
    assert_eq!(watch(EC2_NOTICE, curl), 3);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn on_azure_only_this_machines_preemption_is_notice() {
    let event = |kind: &str, name: &str| json!({ "EventType": kind, "Resources": [name] });
    let others = [event("Freeze", "web-1"), event("Preempt", "web-10")];
    let all = [&others[..], &[event("Preempt", "web-1")]].concat();
    let [none, others, all] = [&[][..], &others, &all].map(|events| json!({ "Events": events }));
    let curl = format!(
        "*Metadata:true*/metadata/instance/compute/name?*) printf web-1;;
         *Metadata:true*/metadata/scheduledevents?*)
            case $n in 0) exit 28;; 1) echo '{none}';; 2) echo '{others}';; *) echo '{all:#}';; esac;;"
    );
    assert_eq!(watch(AZURE_NOTICE, &curl), 3);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn on_google_preempted_is_notice() {
    let curl = "*Metadata-Flavor:Google*/v1/instance/preempted)
        case $n in 0) exit 7;; 3) printf TRUE;; *) printf FALSE;; esac;;";
    assert_eq!(watch(GCP_NOTICE, curl), 3);
}
