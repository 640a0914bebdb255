//! The step `scratch`. A disk is a file that holds its label.

use remuda_core::driver::Probe;
use serde_json::{Value, json};

use crate::Launch;
use crate::sandbox::Sandbox;

const MODEL: &str = "Amazon EC2 NVMe Instance Storage";
const FORMAT: &str = "mkfs.xfs -K -q -L remuda-tmp";

pub fn with_scratch(keys: Value) -> Launch {
    Launch::of(keys).on(|machine| machine.scratch_model = Some(MODEL))
}

/// A node with a blank EBS volume, and local disks with these contents.
fn node(disks: &[&str]) -> Sandbox {
    let node = Sandbox::new(&with_scratch(json!({})));
    let local = disks.iter().map(|content| (MODEL, *content));
    for (n, (model, content)) in
        [("Amazon Elastic Block Store", "")].into_iter().chain(local).enumerate()
    {
        node.write(&format!("/sys/block/nvme{n}n1/device/model"), &format!("{model}    \n"));
        node.write(&format!("/dev/nvme{n}n1"), content);
    }
    node.write("/bin/lsblk", "#!/bin/sh\n");
    node.write("/bin/blkid", "#!/bin/sh\nfor last; do :; done; grep . \"$last\" || exit 2");
    node.substitute("mkfs.xfs", r#"echo "$4" >"$5""#);
    node.substitute("mdadm", r#"mkdir -p "$NODE/dev/md"; : >"$2"; echo raid >"$5""#);
    node
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn blank_disks_are_striped_kept_over_a_reboot_and_made_anew_after_a_stop() {
    let node = node(&["", ""]);
    let made = [
        "mdadm --create /dev/md/remuda-tmp --level=0 --raid-devices=2 /dev/nvme1n1 /dev/nvme2n1",
        &format!("{FORMAT} /dev/md/remuda-tmp"),
        "mount /dev/md/remuda-tmp /ephemeral",
    ];
    assert_eq!((node.boot(), node.mode("/ephemeral")), (Probe::Passed, 0o1777));
    assert_eq!(node.calls(), made);
    assert_eq!(node.update(&with_scratch(json!({ "setup": "true" }))), Probe::Passed);
    assert_eq!(node.calls(), [""; 0]);
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.calls(), made[2..]);
    std::fs::remove_dir_all(node.path("/dev/md")).unwrap();
    node.write("/dev/nvme1n1", "");
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.calls(), made);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_single_disk_needs_no_array() {
    let node = node(&[""]);
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.calls(), [&format!("{FORMAT} /dev/nvme1n1"), "mount /dev/nvme1n1 /ephemeral"]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_folder_named_scratch_stays_on_the_boot_disk() {
    let node = node(&[""]);
    std::fs::create_dir(node.path("/scratch")).unwrap();
    assert_eq!(node.boot(), Probe::Passed);
    let calls = node.calls();
    assert!(!calls.is_empty() && !calls.iter().any(|it| it.contains("/scratch")), "{calls:?}");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn nothing_that_is_in_use_is_touched() {
    for disks in [&["theirs"][..], &["", "theirs"]] {
        let node = node(disks);
        assert_eq!((node.boot(), node.calls()), (Probe::Passed, vec![]));
        assert!(node.warnings()[0].contains("not mounted at /ephemeral"));
    }
    let filled = node(&[""]);
    filled.write("/ephemeral/work", "");
    assert_eq!((filled.boot(), filled.calls()), (Probe::Passed, vec![]));

    let dlami = node(&["lvm"]);
    dlami.write("/bin/findmnt", "#!/bin/sh\ncase $3 in */dlami/nvme) echo mounted; esac");
    assert_eq!(dlami.boot(), Probe::Passed);
    assert_eq!(dlami.calls(), ["mount --bind /opt/dlami/nvme /ephemeral"]);
}

#[test]
fn a_pool_that_sets_disks_up_itself_or_has_no_room_goes_without() {
    let has_step = |launch: Launch| launch.text().contains("mount_scratch");
    assert!(has_step(with_scratch(json!({}))) && !has_step(Launch::of(json!({}))));
    for keys in [
        json!({ "setup": "mkfs.ext4 $disk" }),
        json!({ "cloud_init": { "text": "mounts: [[/dev/nvme1n1, /a]]" } }),
        json!({ "files": [{ "path": "raid.sh", "content": "mdadm --create" }] }),
        json!({ "volumes": [{ "name": "data", "size": 1, "mount": "/ephemeral/" }] }),
    ] {
        assert!(!has_step(with_scratch(keys)));
    }
    // Without the checks of GPUs, which would give way first.
    let limit = Launch::of(json!({})).on(|machine| machine.gpus = Some(0)).text().len();
    assert!(!has_step(with_scratch(json!({})).on(|machine| machine.limit = limit)));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_blank_volume_whose_model_begins_like_a_local_disk_s_is_left_alone() {
    let node = node(&[""]);
    node.write("/sys/block/nvme0n1/device/model", &format!("{MODEL}-pd  \n"));
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.calls(), [&format!("{FORMAT} /dev/nvme1n1"), "mount /dev/nvme1n1 /ephemeral"]);
}
