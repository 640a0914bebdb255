//! On moto's machines. Nothing connects to their addresses: `ssh` is a script, or bound to loopback.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::process::Stdio;

use remuda_testkit::moto::Moto;
use remuda_testkit::postgres::{Postgres, STATE_KEY};
use remuda_testkit::processes;
use remuda_testkit::sshd::{Sshd, write_program};
use remuda_testkit::user::{User, eventually};
use rustix::process::getuid;

use super::{copy_there_and_back, with_fleet};

pub const KEYS: &str = ".local/state/remuda/ledger.db.keys";

/// With nothing in `PATH` but its own `bin`.
pub fn on_ec2(endpoint: &str, pool: &str) -> User {
    let mut user = with_fleet(&format!(
        "clouds: {{ aws: {{ kind: ec2, region: us-east-1, endpoint: '{endpoint}' }} }}\n\
         pools:\n  work: {{ from: [{{ cloud: aws, type: t3.micro, image: ubuntu-24.04 }}], {pool} }}"
    ));
    let bin = user.path("bin").display().to_string();
    user.variables.insert("PATH".into(), bin);
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        user.variables.insert(name.into(), "testing".into());
    }
    user
}

#[test]
fn without_ssh_nothing_is_asked_of_the_cloud() {
    let cloud = TcpListener::bind("127.0.0.1:0").unwrap();
    let user = on_ec2(&format!("http://{}", cloud.local_addr().unwrap()), "count: 1");
    for line in ["check", "up --yes", "run --yes -- true"] {
        user.remuda(line).exits(2).says("there is no `ssh` in PATH");
    }
    user.remuda("check --offline").exits(0);
    cloud.set_nonblocking(true).unwrap();
    assert!(cloud.accept().is_err());
}

#[test]
#[ignore = "needs labs/moto"]
fn a_failed_step_is_on_record_after_its_machine_has_gone() {
    let moto = Moto::start();
    let user = on_ec2(moto.url(), "public_ip: static");
    write_program(&user.path("bin/ssh"), r"printf 'remuda-status\nfailed setup 7\nno GPU\n'");
    user.remuda("up --yes").exits(1);
    let events = user.remuda("events").exits(0).stdout;
    assert!(
        events.contains("`setup` exited with status 7") && events.contains("no GPU"),
        "{events}"
    );
    assert!(!user.path(KEYS).join("f.hosts").exists());
}

#[test]
#[ignore = "needs labs/moto"]
fn a_log_comes_whole_and_as_a_stream() {
    let moto = Moto::start();
    let user = on_ec2(moto.url(), "ready: running, public_ip: static");
    let log_is = |script: &str| {
        let ssh =
            format!(r#"PATH=/usr/bin:/bin; case "$*" in *cloud-init-output*) {script};; esac"#);
        write_program(&user.path("bin/ssh"), &ssh);
    };
    // More than any other answer of a node may have.
    log_is("echo first; head -c 70000000 /dev/zero");
    user.remuda("up --yes").exits(0);
    let log = user.remuda("logs work").exits(0).stdout;
    assert!(log.starts_with("first\n") && log.len() == 70_000_006);

    log_is("echo half; echo it broke >&2; exit 3");
    assert_eq!(user.remuda("logs work --json").exits(1).says("it broke").json()["log"], "half\n");
    log_is("echo it broke >&2; exit 3");
    assert!(user.remuda("logs work --json").exits(1).json()["error"].is_object());

    log_is("exec yes");
    let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
    let mut endless = command.args(["logs", "work"]).stdout(Stdio::piped()).spawn().unwrap();
    endless.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    assert!(endless.wait().unwrap().success());
}

#[test]
#[ignore = "needs labs/moto and labs/sshd"]
fn a_fleet_is_worked_on_and_its_pins_go_with_its_nodes() {
    let (moto, server) = (Moto::start(), Sshd::start(&["ubuntu"]));
    let pool =
        format!("count: 2, ready: running, public_ip: static, ssh: {{ port: {} }}", server.port);
    // moto by itself makes only one machine of a batch.
    let proxy = moto.proxy(&[]);
    let mut user = on_ec2(proxy.url(), &pool);
    user.variables.insert("PATH".into(), server.search_path());
    let up = user.remuda("up --yes --json").exits(0);
    user.remuda("exec work -- true").exits(1).says("does not let `ubuntu` in");
    server.authorize("ubuntu", &user.path(KEYS).join("f"), "");

    let lines = user.run(&["exec", "work", "--", "echo", "a  b"]).exits(0).stdout;
    assert!(lines.contains("[work-0] a  b\n") && lines.contains("[work-1] a  b\n"), "{lines}");
    user.run(&["exec", "work", "--", "sh", "-c", "exit 42"]).exits(42);
    assert_eq!(user.remuda("ssh work-0 -- printenv USER").exits(0).stdout, "ubuntu\n");
    // Both nodes have the same home, so two copies at once would overwrite each other.
    copy_there_and_back(&user, "work-1");

    user.write("config", user.remuda("ssh-config").exits(0).stdout);
    let inventory = user.remuda("inventory").exits(0).json();
    let host = &inventory["work"]["hosts"]["work-1"];
    assert!(up.stdout.contains(&format!("\"public_ip\": {}", host["ansible_host"])), "{host}");
    let arguments = host["ansible_ssh_args"].as_str().unwrap();
    let as_ansible = format!("ssh {arguments} -p {} ubuntu@127.0.0.1 true", server.port);
    let gets_in = |line: &str| user.command("sh").args(["-c", line]).status().unwrap().success();
    let plain_ssh_gets_in = || [gets_in("ssh -F config f-work-1 true"), gets_in(&as_ansible)];
    assert_eq!(plain_ssh_gets_in(), [true; 2]);

    let pins = || fs::read_dir(user.path(KEYS).join("f.hosts")).map_or(0, Iterator::count);
    assert_eq!(pins(), 2);
    let masters = || processes::mentioning(&user.path("remuda-ssh")).len();
    user.remuda("exec work -- true").exits(0);
    assert_eq!(masters(), 2);
    user.remuda("scale work 1 --yes").exits(0);
    let sockets = fs::read_dir(user.path(&format!("remuda-ssh-{}", getuid().as_raw()))).unwrap();
    assert_eq!(sockets.count(), 1);
    eventually("its master to end", || masters() == 1);
    assert_eq!(pins(), 1);
    // Whoever has the address now is not trusted.
    assert_eq!(plain_ssh_gets_in(), [false; 2]);

    server.change_host_key();
    user.remuda("exec work-0 -- true")
        .exits(255)
        .says("does not have the host key that work-0 had");
    user.remuda("down --yes").exits(0);
    assert_eq!(pins(), 0);
}

#[test]
#[ignore = "needs labs/moto, labs/postgres and labs/sshd"]
fn on_postgres_a_colleague_has_the_same_key_and_the_same_pin() {
    let (moto, database, server) = (Moto::start(), Postgres::start(), Sshd::start(&["ubuntu"]));
    let pool = format!("ready: running, public_ip: static, ssh: {{ port: {} }}", server.port);
    let [mut ada, mut bob] = [(); 2].map(|()| {
        let mut user = on_ec2(moto.url(), &pool);
        user.set([("PATH", server.search_path().as_str()), ("REMUDA_STATE", &database.url())]);
        user
    });
    ada.remuda("up --yes").exits(1).says("REMUDA_STATE_KEY is not set");
    assert_eq!(moto.inventory(), [].into());

    ada.set([("REMUDA_STATE_KEY", STATE_KEY)]);
    let up = ada.remuda("up --yes --json").exits(0).json();
    let key = format!(".local/state/remuda/shared/{}.keys/f", up["owner"].as_str().unwrap());
    server.authorize("ubuntu", &ada.path(&key), "");
    ada.remuda("exec work -- true").exits(0);

    bob.remuda("exec work -- true").exits(2).says("REMUDA_STATE_KEY is not set");
    bob.set([("REMUDA_STATE_KEY", STATE_KEY)]);
    server.change_host_key();
    let refused = bob.remuda("exec work -- true").exits(255).says("does not have the host key");
    let pins = bob.path(&format!("{key}.hosts"));
    let pin = fs::read_dir(pins).unwrap().next().unwrap().unwrap().path().join("known_hosts");
    fs::remove_file(&pin).unwrap();
    refused.says(pin.to_str().unwrap());
    for user in [&bob, &ada] {
        user.remuda("exec work -- true").exits(0);
    }

    bob.variables.remove("REMUDA_STATE_KEY");
    bob.remuda("down --yes").exits(0);
    assert_eq!(moto.inventory(), [].into());
    assert_eq!(database.sql("SELECT count(*) FROM pins"), "0");
}
