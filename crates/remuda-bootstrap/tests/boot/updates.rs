//! Updates of a running node, and the secrets that come the same way.

use std::fs;
use std::os::unix::fs::MetadataExt;

use remuda_core::driver::Probe;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, until};
use crate::{DISK, HOSTILE, Launch, SECRET, full, join};

pub const RESTART: &str = "systemctl restart remuda-start.service";
const STOP: &str = "systemctl stop remuda-start.service";

/// The pool of `first_release.yaml`, with `changes`. A null removes a key.
pub fn pool(changes: Value) -> Launch {
    let mut keys = json!({
        "gpu_driver": "none",
        "volumes": [{ "name": "data", "size": 1, "mount": "/data" }],
        "env": { "A": "one", "HIDDEN": { "env": "SECRET" } },
        "files": [{ "path": "note", "content": "hello" }],
        "packages": ["git"],
        "setup": "echo \"$A $REMUDA_NODE $REMUDA_POOL_SIZE\" >>setups",
        "start": "true",
    });
    let all = keys.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    Launch { environment: [("SECRET", "old-marker")].into_iter().collect(), ..Launch::of(keys) }
}

fn booted(node: Sandbox) -> Sandbox {
    node.add_disk(DISK);
    assert_eq!(node.boot(), Probe::Passed);
    node.forget();
    node
}

/// One that Remuda's first release booted, which knew no updates.
fn old_node() -> Sandbox {
    let text =
        include_str!("first_release.yaml").replace("find_ebs /dev/sdf", "find_path /dev/sdf");
    let node = Sandbox::from_config(&serde_saphyr::from_str(&text).unwrap());
    node.add_disk(DISK);
    std::os::unix::fs::symlink(node.path(DISK), node.path("/dev/sdf")).unwrap();
    booted(node)
}

pub fn nodes() -> [Sandbox; 2] {
    [booted(Sandbox::new(&pool(json!({})))), old_node()]
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn only_the_steps_whose_inputs_changed_run_again_and_those_after_them() {
    let all = ["files", "packages", "setup", "start"];
    for node in nodes() {
        assert_eq!(node.update(&pool(json!({}))), Probe::Passed);
        assert!(node.steps().iter().all(|step| !all.contains(&step.as_str())));
        let mut changes = json!({});
        for (key, value, first) in [
            ("start", json!("sleep 1"), 3),
            ("setup", json!("true"), 2),
            ("packages", json!(["git", "jq"]), 1),
            ("files", json!([{ "path": "note", "content": HOSTILE }]), 0),
            ("files", json!([{ "path": "note", "content": HOSTILE, "mode": "0600" }]), 0),
            ("env", json!({ "A": "one" }), 0),
            ("env", json!({ "A": "one\nexport REMUDA_NODE=x\n" }), 0),
        ] {
            changes[key] = value;
            assert_eq!(node.update(&pool(changes.clone())), Probe::Passed);
            assert_eq!(node.steps(), all[first..], "{changes}");
            assert_eq!(node.calls().last().unwrap(), RESTART);

            node.send(&pool(changes.clone()).update(false));
            assert_eq!((node.status(), node.calls()), (Probe::Passed, vec![]), "a repeat");
        }
        assert_eq!((node.read("/root/note"), node.mode("/root/note")), (HOSTILE.into(), 0o600));
        assert!(!node.path("/etc/remuda/secret-env").exists());
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_node_keeps_its_identity_and_its_work_and_learns_a_new_address() {
    for node in nodes() {
        let mut launch =
            pool(json!({ "env": { "A": "two" }, "start": "echo $REMUDA_PRIVATE_IP >ip" }));
        std::sync::Arc::make_mut(&mut launch.request.boot).pool_size = 20;
        launch.request.mark.index = Some(4);
        assert_eq!(node.update(&launch), Probe::Passed);
        assert_eq!(node.read("/root/setups"), "one web-3 8\ntwo web-3 8\n");

        node.write("/bin/ip", "#!/bin/sh\necho 2: eth0 inet 10.9.9.9/8");
        assert_eq!(node.boot(), Probe::Passed);
        node.run("/var/lib/remuda/run", &["start"]);
        assert_eq!(node.read("/root/ip"), "10.9.9.9\n");
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_update_outlasts_a_reboot_wherever_that_cuts_it() {
    let launch =
        pool(json!({ "env": { "A": "two" }, "files": [{ "path": "note", "content": "new" }] }));
    for make in [|| booted(Sandbox::new(&pool(json!({})))), old_node] {
        for cut in 1.. {
            let node = make();
            node.send(&launch.update(false));
            assert_eq!(node.status(), Probe::NotYet("the update has not finished".into()));
            if !node.resume_until_move(cut) {
                assert!(cut > 5);
                break;
            }
            assert!(["hello", "new"].contains(&&*node.read("/root/note")), "{cut}");
            assert_eq!(node.boot(), Probe::Passed, "{cut}");
            assert_eq!(node.calls().last().unwrap(), RESTART, "{cut}");
            assert!(node.read("/root/setups").ends_with("two web-3 8\n"), "{cut}");
            assert_eq!(node.read("/root/note"), "new");
        }
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn part_of_an_update_is_none_of_it() {
    let node = booted(Sandbox::new(&pool(json!({}))));
    let script = pool(json!({ "env": { "A": "two" } })).update(false);
    for length in [script.len() / 2, script.len() - 1] {
        assert_ne!(node.receive(&script[..length]), 0);
        assert_eq!((node.status(), node.calls()), (Probe::Passed, vec![]));
    }
    let unbooted = Sandbox::new(&pool(json!({})));
    assert_eq!(unbooted.receive(&script), remuda_bootstrap::node::TOO_EARLY);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_failed_step_leaves_start_running_and_runs_again_at_each_request() {
    let node = booted(Sandbox::new(&pool(json!({}))));
    let broken = pool(json!({ "setup": "echo no luck; exit 7" }));
    for _ in 0..5 {
        let why = "`setup` exited with status 7; its log ends:\nno luck";
        assert_eq!(node.update(&broken), Probe::Failed(why.into()));
        assert_eq!((node.steps(), node.calls()), (vec!["setup".to_owned()], vec![]));
    }
    assert_eq!(node.update(&pool(json!({}))), Probe::Passed);
    assert_eq!(node.steps(), ["setup", "start"]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_setup_that_hangs_is_left_by_a_repeat_and_ended_by_its_correction() {
    let node = booted(Sandbox::new(&pool(json!({}))));
    let hanging = pool(json!({ "setup": "echo >>hangs; /bin/sleep 300" }));
    node.send(&hanging.update(false));
    std::thread::scope(|scope| {
        let runner = scope.spawn(|| node.resume());
        until(|| node.path("/root/hangs").exists());
        node.send(&hanging.update(false));
        assert_eq!(node.status(), Probe::NotYet("`setup` has not finished".into()));
        node.send(&pool(json!({ "setup": "true" })).update(false));
        runner.join().unwrap();
    });
    assert_eq!((node.resume(), node.read("/root/hangs")), (Probe::Passed, "\n".into()));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn start_is_stopped_when_it_is_removed_and_restarted_on_request() {
    let node = booted(Sandbox::new(&pool(json!({}))));
    node.run("/bin/umount", &["-l", node.path("/data").to_str().unwrap()]);
    node.forget();
    node.send(&pool(json!({})).update(true));
    assert_eq!(node.resume(), Probe::Passed);
    assert_eq!(node.calls(), [&format!("mount {DISK} /data"), RESTART]);

    assert_eq!(node.update(&pool(json!({ "start": null }))), Probe::Passed);
    assert_eq!(node.calls(), [STOP]);
    assert_eq!((node.boot(), node.calls()), (Probe::Passed, vec![]));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_volume_is_grown_moved_and_added() {
    let node = booted(Sandbox::new(&pool(json!({}))));
    node.update(&pool(json!({})));
    node.forget();
    let with = |volumes: Value| pool(json!({ "volumes": volumes }));

    // The kernel learns of the new size a moment late.
    node.write("/bin/sleep", "#!/bin/sh\necho $((5 << 30)) >\"$NODE/size\"");
    node.write("/size", "1073741824");
    node.update(&with(json!([{ "name": "data", "size": 5, "mount": "/data" }])));
    assert_eq!(
        (node.steps(), node.calls()),
        (vec!["grow-data".into()], vec![format!("resize2fs {DISK}")])
    );
    assert_eq!(node.read("/size"), "5368709120\n");

    let more = "/dev/disk/by-id/virtio-more";
    node.add_disk(more);
    let both = with(json!([
        { "name": "more", "size": 1, "format": "xfs", "mount": "/data" },
        { "name": "data", "size": 5, "mount": "/my data" },
    ]));
    assert_eq!(node.update(&both), Probe::Passed);
    let expected = [
        STOP,
        "umount -l /data",
        "systemctl daemon-reload",
        &format!("mkfs.xfs -q {more}"),
        &format!("mount {more} /data"),
        "xfs_growfs /data",
        &format!("mount {DISK} /my data"),
    ];
    assert_eq!(node.calls()[..7], expected);
    let table = node.read("/etc/fstab");
    let entries: Vec<_> = table.lines().filter_map(|line| line.split(" auto").next()).collect();
    assert_eq!(entries.concat(), "UUID=virtio-more /dataUUID=virtio-data /my\\040data");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn deferred_secrets_are_not_in_the_user_data_and_the_boot_waits_for_them() {
    for kind in ["gpustack", "k3s", "kubeadm"] {
        assert!(!Launch::of(full(kind)).deferring().text().contains("marker"), "{kind}");
    }
    assert_eq!(Sandbox::new(&Launch::of(json!({})).deferring()).boot(), Probe::Passed);

    let launch = Launch::of(json!({
        "env": { "HIDDEN": { "env": "SECRET" } },
        "files": [{ "path": "key", "content": { "env": "SECRET" } }],
        "cloud_init": { "text": "#!/bin/sh\nprintf %s \"$HIDDEN\" >>seen; echo \"$HIDDEN\"" },
        "join": join("k3s"),
    }));
    let mut launch = launch.deferring().on(|machine| machine.provider_id = Some("vm://7".into()));
    assert!(!launch.text().contains("marker"));
    let node = Sandbox::new(&launch);
    assert_eq!([node.boot(), node.boot()], [Probe::AwaitsSecrets, Probe::AwaitsSecrets]);
    assert_eq!(node.update(&launch), Probe::Passed);
    assert_eq!([node.read("/root/seen"), node.read("/root/key")], [SECRET; 2]);
    let config = node.read("/etc/rancher/k3s/config.yaml.d/50-remuda.yaml");
    assert!(config.contains("second-marker") && config.contains("provider-id=vm://7"), "{config}");
    assert_eq!(
        ["/etc/remuda/secret-env", "/var/lib/remuda/masks"].map(|it| node.mode(it)),
        [0o600; 2]
    );

    node.forget();
    node.write("/var/log/remuda.log", SECRET);
    launch.environment = [("SECRET", "rotated")].into_iter().collect();
    assert_eq!(node.update(&launch), Probe::Passed);
    assert!(!node.run("/var/lib/remuda/log", &[]).contains("marker"), "the old one stays masked");
    assert_eq!((node.steps(), node.read("/root/key")), (vec!["files".into()], "rotated".into()));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn the_working_folder_is_the_home_of_the_login_with_the_fleets_key() {
    let node = Sandbox::new(&Launch::of(json!({
        "files": [{ "path": "src/train.py", "content": "" }],
        "setup": "mkdir ~/venv; chmod -R 777 .",
    })));
    let ours = fs::metadata(node.path("/")).unwrap();
    let (uid, gid) = if ours.uid() == 0 { (1234, 1234) } else { (ours.uid(), ours.gid()) };
    let users =
        format!("root:x:0:0::/root:\npacker:x:9:9::/home/p:\nann:x:{uid}:{gid}::/home/a n:\n");
    node.write("/etc/passwd", &users);
    for (home, key) in [("/root", "AAAA"), ("/home/p", "BBBB"), ("/home/a n", "AAAA")] {
        node.write(&format!("{home}/.ssh/authorized_keys"), &format!("ssh-ed25519 {key}\n"));
    }
    assert_eq!(node.boot(), Probe::Passed);
    for made in ["src", "src/train.py", "venv"] {
        assert_eq!(fs::metadata(node.path("/home/a n").join(made)).unwrap().uid(), uid, "{made}");
    }
    for checked_by_sshd in ["", "/.ssh", "/.ssh/authorized_keys"] {
        assert_eq!(node.mode(&format!("/home/a n{checked_by_sshd}")), 0o755);
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn where_room_is_short_the_code_of_the_steps_comes_with_an_update() {
    let launch = Launch::of(json!({ "packages": ["git"], "setup": ": >ran" }));
    let room = launch.text().len() - 3000;
    let launch = launch.on(|machine| machine.limit = room);
    assert!(launch.bytes().is_err());
    let launch = launch.deferring();
    let node = Sandbox::new(&launch);
    assert_eq!([node.boot(), node.update(&launch)], [Probe::AwaitsSecrets, Probe::Passed]);
    assert!(node.path("/root/ran").exists());
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_login_that_the_pool_names_has_the_working_folder() {
    let node = Sandbox::new(&Launch::of(json!({ "ssh": { "user": "root" }, "setup": ": >made" })));
    node.write("/etc/passwd", "ann:x:1234:1234::/home/ann:\nroot:x:0:0::/root:\n");
    node.write("/home/ann/.ssh/authorized_keys", "ssh-ed25519 AAAA\n");
    assert_eq!(node.boot(), Probe::Passed);
    assert!(node.path("/root/made").exists());
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_new_start_does_not_run_ahead_of_its_setup() {
    for node in nodes() {
        let with_setup = |setup: &str| pool(json!({ "setup": setup, "start": ": >started" }));
        for (setup, has_run) in [("exit 7", false), ("true", true)] {
            node.update(&with_setup(setup));
            node.run("/var/lib/remuda/run", &["start"]);
            assert_eq!(node.path("/root/started").exists(), has_run);
        }
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn neither_start_nor_a_file_shuts_the_fleets_key_out() {
    let keys = "/root/.ssh/authorized_keys";
    let node = Sandbox::new(&Launch::of(json!({
        "files": [{ "path": ".ssh/authorized_keys", "content": "ssh-ed25519 PEER" }],
        "start": "chmod 777 . .ssh; while [[ $(find . -type d -perm -002) ]]; do /bin/sleep 0.02; ((++turns < 3000)); done",
    })));
    node.write(keys, "ssh-ed25519 OLD\nssh-ed25519 AAAA remuda\n");
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.read(keys), "ssh-ed25519 PEER\nssh-ed25519 AAAA remuda\n");
    node.run("/var/lib/remuda/run", &["start"]);
    assert_eq!([node.mode("/root"), node.mode("/root/.ssh")], [0o755; 2]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_edit_made_on_the_node_stays_until_the_files_own_content_changes() {
    let note = |content: &str| json!({ "path": "note", "content": content, "mode": "0600" });
    let other = json!({ "path": "other", "content": "" });
    for node in nodes() {
        for (changes, left) in [
            (json!({ "env": { "A": "two" } }), "edited"),
            (json!({ "files": [other, note("hello")] }), "edited"),
            (json!({ "files": [note("new")] }), "new"),
            (json!({ "files": [note("hello")] }), "hello"),
        ] {
            node.write("/root/note", "edited");
            assert_eq!(node.update(&pool(changes.clone())), Probe::Passed);
            assert_eq!(node.read("/root/note"), left, "{changes}");
            assert!(changes["files"].is_null() || node.mode("/root/note") == 0o600, "{changes}");
        }
        fs::remove_file(node.path("/root/note")).unwrap();
        assert_eq!(node.update(&pool(json!({}))), Probe::Passed);
        assert_eq!(node.read("/root/note"), "hello");
    }
}
