//! Volumes of a node that may hold work: none hides it, and `start` never runs without them.

use remuda_core::driver::Probe;
use serde_json::json;

use crate::sandbox::{Sandbox, until};
use crate::updates::{RESTART, nodes, pool};
use crate::{DISK, Launch};

const MORE: &str = "/dev/disk/by-id/virtio-more";

fn with_more_at(mount: &str) -> Launch {
    let data = json!({ "name": "data", "size": 1, "mount": "/data" });
    pool(json!({ "volumes": [{ "name": "more", "size": 1, "mount": mount }, data] }))
}

/// One whose volume is not mounted, as after a boot at which systemd did not find it.
fn unmounted() -> Sandbox {
    let [node, _] = nodes();
    node.run("/bin/umount", &["-l", node.path("/data").to_str().unwrap()]);
    node.forget();
    node
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_added_volume_is_not_mounted_over_files() {
    for node in nodes() {
        node.add_disk(MORE);
        node.write("/work/checkpoint", "weights");
        for _ in 0..2 {
            let Probe::Failed(why) = node.update(&with_more_at("/work")) else { panic!() };
            assert!(why.contains("would hide what is in /work: move that away"), "{why}");
            assert_eq!(node.read(MORE), "", "neither formatted nor mounted");
        }
        std::fs::rename(node.path("/work/checkpoint"), node.path("/checkpoint")).unwrap();
        assert_eq!(node.update(&with_more_at("/work")), Probe::Passed);
        assert!(node.calls().contains(&format!("mount {MORE} /work")));
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_volume_that_never_came_unmounts_nothing_when_it_moves() {
    let [node, _] = nodes();
    node.add_disk(MORE);
    node.write("/mnt/.mounted", "");
    assert!(matches!(node.update(&with_more_at("/mnt")), Probe::Failed(_)));
    assert_eq!(node.update(&with_more_at("/more")), Probe::Passed);
    assert!(node.path("/mnt/.mounted").exists());
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_first_boot_mounts_over_what_the_image_has_and_the_outer_volume_first() {
    let node = Sandbox::new(&with_more_at("/data/more").on(|machine| {
        machine.devices.insert("more".into(), remuda_bootstrap::Device::Paths(vec![MORE.into()]));
    }));
    [DISK, MORE].into_iter().for_each(|disk| node.add_disk(disk));
    node.write("/data/README", "");
    assert_eq!(node.boot(), Probe::Passed);
    let mounts: Vec<_> = node.calls().into_iter().filter(|it| it.starts_with("mount")).collect();
    assert_eq!(mounts, [format!("mount {DISK} /data"), format!("mount {MORE} /data/more")]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_boot_mounts_a_volume_that_systemd_gave_up_on_before_start() {
    let node = unmounted();
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.calls(), [&format!("mount {DISK} /data"), RESTART]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_new_disk_takes_the_place_of_a_lost_one_in_fstab() {
    let node = unmounted();
    node.write(DISK, "");
    let lost = node.read("/etc/fstab").replace("virtio-data", "lost");
    node.write("/etc/fstab", &format!("LABEL=root / ext4 defaults 0 1{lost}"));
    assert_eq!(node.boot(), Probe::Passed);
    let (format, mount) = (format!("mkfs.ext4 -q {DISK}"), format!("mount {DISK} /data"));
    assert_eq!(node.calls(), [&format, "systemctl daemon-reload", &mount, RESTART]);
    let table = node.read("/etc/fstab");
    let sources: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(sources, ["LABEL=root", "UUID=virtio-data"]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn start_waits_for_a_volume_that_is_gone_and_an_update_ends_that_wait() {
    let node = unmounted();
    std::fs::remove_file(node.path(DISK)).unwrap();
    node.write("/bin/sleep", "#!/bin/sh\n/bin/sleep 0.1");
    std::thread::scope(|scope| {
        let boot = scope.spawn(|| node.boot());
        until(|| node.read("/var/log/remuda.log").contains("waiting for the volume"));
        node.send(&pool(json!({})).update(true));
        boot.join().unwrap();
    });
    assert!(!node.read("/var/log/remuda.log").contains("never attached"));
    assert!(!node.read("/calls").contains(RESTART));
    node.add_disk(DISK);
    assert_eq!(node.resume(), Probe::Passed);
    assert_eq!(node.calls()[1..], [&format!("mount {DISK} /data"), RESTART]);
}
