//! A real guest: cloud-init, systemd, a volume and a reboot. One boots, since that is slow.

use remuda_bootstrap::node;
use remuda_core::driver::Probe;
use remuda_testkit::guest::Guests;
use serde_json::json;

use super::{MARKER, Project};

/// Puts another pool's scripts in place, and has systemd run its `setup` and its join.
const BECOME: &str = r#"
python3 -c 'import sys, yaml
for file in yaml.safe_load(sys.argv[1])["write_files"]:
    if file["path"].startswith("/var/lib/remuda/"):
        open(file["path"], "w").write(file["content"])' "$1"
rm -f /var/lib/cloud/instance/remuda/setup.* /var/lib/cloud/instance/remuda/join.* /run/remuda/status
systemctl restart remuda-boot
until grep -qsE '^(done|failed)' /run/remuda/status; do sleep 1; done"#;

#[test]
#[ignore = "needs labs/guest-image"]
fn a_guest_is_made_ready_across_a_reboot() {
    let guests = Guests::start();
    let mut placement = guests.placement();
    placement["cloud"] = "vm".into();
    let pools = include_str!("guest.yaml")
        .replace("PLACEMENT", &placement.to_string())
        .replace("HASH", &"0".repeat(64))
        .replace("SUBSTITUTE", &json!(include_str!("substitute.sh")).to_string());
    let project = Project::new(&(guests.fleet_file("f", "work") + &pools));
    let sh = |script: &str| project.run(0, &["exec", "work-0", "--", "sh", "-ec", script]);

    let mut said = project.run(0, &["up", "--verbose"]);
    let facts = sh("cd '/my data'; findmnt -no FSTYPE .; stat -c %U note; cat note; echo
        cat /var/log/setups; systemctl is-active remuda-start; echo \"$HIDDEN|$PLAIN\"
        sudo grep -c 'running .init-local' /var/log/cloud-init-output.log");
    let expected =
        format!("xfs\ndebian\nwork-0\nwork-0 10.0.2.15\nactive\n{MARKER}|no: $(id) # é\n2\n");
    assert_eq!(facts, expected);
    said += &project.run(0, &["logs", "work-0"]);
    assert!(said.contains("==> setup\nit is ********\n"), "{said}");

    for pool in ["k3s", "kubeadm", "broken"] {
        let data = project.run(0, &["render", "user-data", pool]);
        project.run(0, &["exec", "work-0", "--", "sudo", "sh", "-ec", BECOME, "sh", &data]);
    }
    let failure = "`setup` exited with status 7; its log ends:\nno luck";
    assert_eq!(
        node::parse_status(&sh(&node::command_line(&node::status(
            remuda_bootstrap::Delivery::CloudInit,
            &[]
        )))),
        Probe::Failed(failure.into())
    );
    let calls = sh("cat /var/log/calls");
    let once = ["install git", "install nvidia-open", "nvidia-smi -L", "nvidia-ctk runtime"];
    for call in once.into_iter().chain(["docker run", "k3s-installer", "kubeadm join"]) {
        assert_eq!(calls.matches(call).count(), 1, "{call} in {calls}");
    }

    said += &(calls + &project.run(0, &["down"]));
    assert!(guests.processes().is_empty() && guests.folders("disks").is_empty());
    project.assert_no_marker(&said);
}
