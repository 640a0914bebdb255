//! The kind `ssh`, with the real binary and a real OpenSSH server.

mod guest;

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use remuda_testkit::lent::Lab;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::{User, eventually};
use serde_json::{Value, json};

const H100: &str = "NVIDIA H100 80GB HBM3, 81559";

/// A user whose pool `work` has these keys, and by default comes from the lab.
fn borrower(lab: &Lab, keys: &Value) -> User {
    let mut user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.set(lab.environment().vars());
    write_fleet(&user, &lab.cloud(), keys);
    user
}

fn write_fleet(user: &User, cloud: &Value, keys: &Value) {
    let mut pool = json!({ "from": [{ "cloud": "lab" }] });
    pool.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let file = json!({ "fleet": "demo", "clouds": { "lab": cloud }, "pools": { "work": pool } });
    user.write("remuda.yaml", file.to_string());
}

#[track_caller]
fn sh(user: &User, node: &str, script: &str) -> String {
    user.run(&["exec", node, "--", "sh", "-ec", script]).exits(0).stdout
}

/// A field of each node's status.
fn of_nodes(user: &User, field: &str) -> Vec<String> {
    let status = user.remuda("status --json").json();
    let nodes = status["nodes"].as_array().unwrap().iter();
    nodes.map(|node| node[field].as_str().unwrap().to_owned()).collect()
}

fn folder(id: &str) -> PathBuf {
    id.split_once(':').unwrap().1.into()
}

#[test]
#[ignore = "needs labs/sshd"]
fn hosts_do_a_pools_work_without_root_and_are_left_as_they_were() {
    let lab = Lab::start(2);
    fs::write(lab.home("gpu0").join("version"), "the owner's").unwrap();
    let before = lab.inventory();
    let mut keys = json!({
        "count": 2,
        "workdir": "code",
        "env": { "PLAIN": "it's $(plain)", "TOKEN": { "env": "TOKEN" } },
        "files": [{ "path": "conf/note", "content": "noted\n" }],
        "setup": "cat version conf/note >>seen; echo \"set up with $TOKEN\"",
        "start": "echo \"$PLAIN\" >started; exec sleep 600",
        "ready": { "command": "grep -qxF \"$PLAIN\" started" },
    });
    let mut user = borrower(&lab, &keys);
    user.set([("TOKEN", "hush-hush")]);
    fs::create_dir(user.path("code")).unwrap();
    user.write("code/version", "1\n");
    user.remuda("up --yes").exits(0);
    for node in ["work-0", "work-1"] {
        let said = sh(&user, node, "cat seen started; echo $TOKEN $REMUDA_NODE $REMUDA_PRIVATE_IP");
        assert_eq!(said, format!("1\nnoted\nit's $(plain)\nhush-hush {node} 127.0.0.1\n"));
    }
    assert!(user.remuda("logs work-1").exits(0).stdout.contains("set up with ********"));

    let ids = of_nodes(&user, "id");
    keys["env"]["PLAIN"] = json!("changed");
    write_fleet(&user, &lab.cloud(), &keys);
    user.remuda("up --yes").exits(0);
    assert_eq!(
        (sh(&user, "work-1", "cat started"), of_nodes(&user, "id")),
        ("changed\n".into(), ids)
    );

    user.write("code/version", "2\n");
    let script = "echo $REMUDA_NODE $(cat version) >out";
    user.run(&["job", "submit", "--yes", "--output", "out", "--", "sh", "-c", script]).exits(0);
    user.remuda("job wait 1").exits(0);

    // What is printed has to do without the `Host` entries that it comes from, but for the jump host.
    let printed = user.remuda("ssh-config").exits(0).stdout;
    assert!(printed.contains("ProxyJump gate") && printed.contains("User gpu1"), "{printed}");
    lab.configure(&printed);
    for alias in ["demo-work-0", "demo-work-1"] {
        let output = user.command("ssh").args([alias, "ls -d remuda-*/work"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    sh(&user, "work-0", "setsid sleep 600 >/dev/null 2>&1 & mkdir -p shut/in; chmod 0 shut");
    user.remuda("down --yes").exits(0);
    assert_eq!(lab.inventory(), before);
    assert_eq!(fs::read_to_string(lab.home("gpu0").join("version")).unwrap(), "the owner's");
    user.remuda("job fetch 1 got").exits(0);
    assert_eq!(fs::read_to_string(user.path("got/rank-1/out")).unwrap(), "work-1 2\n");
}

#[test]
#[ignore = "needs labs/sshd"]
fn the_lab_is_filled_first_and_no_host_goes_to_two_fleets() {
    let lab = Lab::start(2);
    let before = lab.inventory();
    let both = json!({ "count": 3, "from": [{ "cloud": "lab" }, { "cloud": "local" }] });
    let (first, second) = (borrower(&lab, &both), borrower(&lab, &json!({})));
    first.remuda("up --yes").exits(0);
    let mut clouds = of_nodes(&first, "cloud");
    clouds.sort();
    assert_eq!(clouds, ["lab", "lab", "local"]);

    let held = lab.inventory();
    second.remuda("up --yes").exits(1).says("gpu1: fleet `demo` has it");
    second.remuda("down --yes").exits(0);
    assert_eq!(lab.inventory(), held);
    first.remuda("down --yes").exits(0);
    second.remuda("up --yes").exits(0);
    second.remuda("down --yes").exits(0);
    assert_eq!(lab.inventory(), before);
}

#[test]
#[ignore = "needs labs/sshd"]
fn needs_choose_the_host_and_a_new_ledger_keeps_its_node() {
    let lab = Lab::start(2);
    lab.give_gpus("gpu1", &[H100, H100]);
    let keys = json!({ "gpu": "H100:2", "ready": "running" });
    let (lost, new) = (borrower(&lab, &keys), borrower(&lab, &keys));
    let offers = lost.remuda("offers --gpu H100 --json").exits(0).json();
    let [offer] = &offers["offers"].as_array().unwrap()[..] else { panic!("{offers:#}") };
    assert_eq!(offer["hourly_price"].as_f64(), Some(0.0));
    lost.remuda("up --yes").exits(0);
    let ids = of_nodes(&lost, "id");
    assert!(ids[0].starts_with("gpu1:"), "{ids:?}");

    let claim = fs::read_link(lab.claim("gpu1")).unwrap().display().to_string();
    let facts: Value = serde_json::from_str(claim.split(' ').nth(1).unwrap()).unwrap();
    let owner = facts["mark"]["owner"].as_str().unwrap();
    new.remuda(&format!("orphans --owner {owner} --adopt --yes")).exits(0);
    new.remuda("up --yes").exits(0);
    assert_eq!(of_nodes(&new, "id"), ids);
    new.remuda("down --yes").exits(0);

    lab.unplug("gpu1");
    new.remuda("check").says("no SSH to gpu1");
}

#[test]
#[ignore = "needs labs/sshd"]
fn a_silent_host_is_neither_replaced_nor_forgotten_until_it_is_retired() {
    let lab = Lab::start(2);
    let keys = json!({ "cpus": "1+" });
    let user = borrower(&lab, &keys);
    user.remuda("up --yes").exits(0);
    let (held, ids) = (lab.inventory(), of_nodes(&user, "id"));
    let (host, other) =
        if ids[0].starts_with("gpu0") { ("gpu0", "gpu1") } else { ("gpu1", "gpu0") };

    lab.unplug(host);
    lab.sshd.disconnect();
    assert_eq!(of_nodes(&user, "state"), ["unknown"]);
    user.remuda("up --yes").exits(1).says(&format!("no SSH to {host}"));
    assert_eq!(lab.inventory(), held);
    lab.configure("");
    user.remuda("up --yes").exits(0);
    assert_eq!(of_nodes(&user, "id"), ids);

    // Unlike silence, a strange host key is not asked about again for a minute.
    lab.configure(&format!("Host {host}\n  HostKeyAlias stranger"));
    user.remuda("down --yes").exits(3).says("`retired`");
    write_fleet(
        &user,
        &json!({ "kind": "ssh", "hosts": [other], "retired": [host], "settle": "4s" }),
        &keys,
    );
    user.remuda("down --yes").exits(0);
    assert_eq!(lab.inventory(), held);
}

#[test]
#[ignore = "needs labs/sshd"]
fn a_host_that_falls_silent_as_it_is_claimed_keeps_down_from_succeeding() {
    let lab = Lab::start(1);
    let (before, user) = (lab.inventory(), borrower(&lab, &json!({})));
    // Each script ends at its next `mkdir` or `id` once there is a claim.
    let break_off = |program: &str| {
        let script = r#"[ ! -L "$REMUDA_CLAIM_DIR/remuda-claim" ] || exec kill -KILL 0"#;
        lab.install("gpu0", program, &format!("{script}\nexec /usr/bin/{program} \"$@\""));
    };
    ["mkdir", "id"].into_iter().for_each(break_off);
    user.remuda("up --yes").exits(1);
    assert!(lab.claim("gpu0").is_symlink());
    user.remuda("down --yes").exits(3).says("no clear answer, and a host is left out");

    lab.install("gpu0", "id", r#"exec /usr/bin/id "$@""#);
    user.remuda("down --yes").exits(0);
    assert_eq!(lab.inventory(), before);
}

#[test]
#[ignore = "needs labs/sshd"]
fn no_command_runs_in_the_home_for_want_of_its_working_folder() {
    let lab = Lab::start(1);
    let (before, user) = (lab.inventory(), borrower(&lab, &json!({})));
    user.remuda("up --yes").exits(0);
    fs::remove_dir_all(folder(&of_nodes(&user, "id")[0]).join("work")).unwrap();
    assert_ne!(user.remuda("exec work-0 -- touch stray").says("/work").code, 0);
    assert_ne!(user.remuda("cp remuda.yaml work-0:").code, 0);
    user.remuda("down --yes").exits(0);
    assert_eq!(lab.inventory(), before);
}

#[test]
#[ignore = "needs labs/sshd"]
fn the_users_own_connection_serves_a_host_that_takes_no_unattended_login() {
    let lab = Lab::start(1);
    let (before, user) = (lab.inventory(), borrower(&lab, &json!({ "setup": "echo yes >ran" })));
    let socket = lab.sshd.path("client/mine");
    lab.configure(&format!("Host gpu0\n  ControlPath {}", socket.display()));
    let mut master =
        user.command("ssh").args(["-MN", "gpu0"]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the user's master", || socket.exists());
    fs::write(lab.home("gpu0").join(".ssh/authorized_keys"), "").unwrap();

    user.remuda("up --yes").exits(0);
    assert_eq!(sh(&user, "work-0", "cat ran"), "yes\n");
    user.remuda("down --yes").exits(0);
    assert!(!lab.sshd.log().contains("[preauth]"), "{}", lab.sshd.log());
    assert_eq!((master.try_wait().unwrap(), lab.inventory()), (None, before));
    master.kill().unwrap();
    master.wait().unwrap();
}
