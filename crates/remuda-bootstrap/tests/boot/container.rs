//! A pool's container, against a substitute for Docker.

use std::fs;

use remuda_bootstrap::node;
use remuda_core::driver::Probe;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::{DISK, Launch, SECRET};

const PRIVATE: &str = "registry.example:5000/private";

fn pool(changes: Value) -> Launch {
    let mut pool = json!({
        "container": { "image": "one" },
        "env": { "HIDDEN": { "env": "SECRET" } },
        "setup": r#"echo "$OF_THE_IMAGE ${PATH%%:*} $REMUDA_NODE $HIDDEN" >>setups"#,
        "start": "true",
    });
    pool.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Launch::of(pool)
}

fn machine(launch: &Launch) -> Sandbox {
    let node = Sandbox::new(launch);
    node.write("/bin/docker", include_str!("docker.sh"));
    node.write("/docker/password", SECRET);
    node.add_disk(DISK);
    node
}

fn booted(launch: &Launch) -> Sandbox {
    let node = machine(launch);
    assert_eq!(node.boot(), Probe::Passed);
    node.forget();
    changes(&node);
    node
}

/// The commands since the last look that changed what Docker has.
fn changes(node: &Sandbox) -> String {
    let calls = node.read("/docker/calls");
    node.write("/docker/calls", "");
    let commands = calls.lines().filter_map(|call| call.split(' ').next());
    let is_change = |it: &&str| !["version", "image", "container", "exec"].contains(it);
    commands.filter(is_change).collect::<Vec<_>>().join(" ")
}

fn options(node: &Sandbox) -> String {
    let root = node.path("").display().to_string();
    node.read("/docker/containers/remuda/options").replace(&root, "/").replace('\n', " ")
}

fn setups(node: &Sandbox) -> usize {
    node.read("/root/setups").matches("web-3").count()
}

#[test]
fn only_a_pool_with_a_container_gets_its_scripts() {
    let plain = Launch::of(json!({ "setup": "true" })).text();
    assert!(!plain.contains("docker exec") && !plain.contains("REMUDA_CONTAINER"));
    let with = pool(json!({})).text();
    assert!(with.contains("docker exec") && with.contains("export REMUDA_CONTAINER=remuda"));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn setup_runs_inside_after_a_sign_in_that_leaves_no_trace() {
    let registry = json!({ "username": "$oauthtoken", "password": { "env": "SECRET" } });
    let node = machine(&pool(json!({ "container": { "image": PRIVATE, "registry": registry } })));
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.read("/root/setups"), format!("yes /of/the/image web-3 {SECRET}\n"));
    let calls = node.read("/docker/calls");
    assert!(
        calls.contains("login --username=$oauthtoken --password-stdin registry.example:5000\n")
    );
    assert!(!(calls + &node.read("/var/log/remuda.log")).contains("marker"));
    assert!(!node.path("/run/remuda/sign-in").exists());
    assert_eq!(node.mode("/var/lib/remuda/registry"), 0o600);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_wrong_password_fails_the_step_and_its_correction_passes() {
    let registry = json!({ "username": "me", "password": { "env": "SECRET" } });
    let mut launch = pool(json!({ "container": { "image": PRIVATE, "registry": registry } }));
    let node = machine(&launch);
    node.write("/docker/password", "another");
    let why = node.failure();
    assert!(why.starts_with("`container` exited") && why.contains("unauthorized"), "{why}");
    launch.environment = [("SECRET", "another")].into_iter().collect();
    assert_eq!(node.update(&launch), Probe::Passed);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn the_container_gets_what_the_machine_has() {
    let plain = options(&booted(&pool(json!({}))));
    assert!(
        plain.contains("--ipc host") && !plain.contains("--gpus") && !plain.contains("--device")
    );

    let node = machine(&pool(json!({
        "container": { "image": "one", "shm_size": "16GB" },
        "volumes": [{ "name": "data", "size": 1, "mount": "/a, \"b\":c/" }],
        "files": [
            { "path": "/etc/app.conf", "content": "" },
            { "path": "/root/seen", "content": "" },
            { "path": "/a, \"b\":c/seen", "content": "" },
        ],
    })));
    node.substitute("nvidia-smi", "");
    for device in ["nvidia0", "nvidiactl", "kfd", "dri/renderD128", "infiniband/uverbs0"] {
        node.write(&format!("/dev/{device}"), "");
    }
    assert_eq!(node.boot(), Probe::Passed);
    let options = options(&node);
    for option in [
        "--init --user 0:0 --network host",
        "--ulimit memlock=-1",
        "--shm-size 16g",
        "--gpus all --device /dev/nvidia0 --device /dev/nvidiactl",
        "--device /dev/kfd --device /dev/dri --device /dev/infiniband",
        r#""src=/a, ""b"":c","dst=/a, ""b"":c""#,
        r#""src=/root","dst=/root""#,
        r#""src=/etc/remuda","dst=/etc/remuda""#,
    ] {
        assert!(options.contains(option), "{option} in {options}");
    }
    assert!(!options.contains("--ipc"));
    assert_eq!(node.read("/docker/copied"), "./etc/app.conf\n");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn only_a_change_of_the_container_or_its_mounts_makes_it_anew() {
    let registry = json!({ "username": "me", "password": { "env": "SECRET" } });
    let volume =
        |mount: Value| json!([{ "name": "data", "size": 1, "format": "xfs", "mount": mount }]);
    let anew = "stop rename create start";
    for (change, expected, setups_after) in [
        (json!({ "start": "false" }), "", 1),
        (json!({ "env": { "A": "b" } }), "", 2),
        (json!({ "volumes": volume(Value::Null) }), "", 2),
        (json!({ "container": { "image": "one", "registry": registry } }), "", 1),
        (json!({ "container": { "image": "one", "shm_size": 1 } }), anew, 2),
        (json!({ "container": { "image": "two" } }), "pull stop rename create start", 2),
        (json!({ "volumes": volume("/data".into()) }), anew, 2),
    ] {
        let node = booted(&pool(json!({})));
        assert_eq!(node.update(&pool(change.clone())), Probe::Passed, "{change}");
        assert_eq!((&*changes(&node), setups(&node)), (expected, setups_after), "{change}");
        let containers = fs::read_dir(node.path("/docker/containers")).unwrap().count();
        assert_eq!(containers, if expected.is_empty() { 1 } else { 2 }, "the former one is kept");
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_image_that_cannot_be_pulled_leaves_the_old_container_running() {
    let node = booted(&pool(json!({})));
    let probe = node.update(&pool(json!({ "container": { "image": "absent" } })));
    assert!(matches!(&probe, Probe::Failed(why) if why.contains("manifest unknown")), "{probe:?}");
    assert!(node.path("/docker/containers/remuda/running").exists());
    assert!(!node.calls().iter().any(|call| call.starts_with("systemctl stop")));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_dead_container_is_unhealthy_until_a_restart_or_a_reboot() {
    let launch = pool(json!({}));
    let node = booted(&launch);
    node.substitute("systemctl", "echo SubState=running; echo NRestarts=0");
    let complaint = || String::from_utf8(node.ask(&node::health(&[], &[]), "").stdout).unwrap();
    for reboots in [false, true] {
        assert_eq!(complaint(), "");
        fs::remove_file(node.path("/docker/containers/remuda/running")).unwrap();
        assert_eq!(complaint(), "the container does not run: container remuda is not running\n");
        node.send(&launch.update(!reboots));
        assert_eq!(if reboots { node.boot() } else { node.resume() }, Probe::Passed);
    }
    assert_eq!((complaint(), setups(&node)), (String::new(), 1));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_container_is_added_to_a_running_node_and_taken_away() {
    let without = pool(json!({ "container": null }));
    let node = machine(&without);
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.update(&pool(json!({}))), Probe::Passed);
    assert_eq!(node.update(&without), Probe::Passed);
    let log = node.read("/root/setups");
    let runs = log.lines().filter(|line| line.contains("web-3"));
    let was_inside: Vec<_> = runs.map(|line| line.starts_with("yes")).collect();
    assert_eq!(was_inside, [false, true, false]);
    assert!(!node.path("/etc/remuda/enter").exists());
    assert!(!node.path("/docker/containers/remuda/running").exists());
}
