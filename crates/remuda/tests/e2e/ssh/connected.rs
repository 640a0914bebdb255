//! Commands on a node whose shared connection is open, with moto and a real server.

use std::fs::{self, File};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use remuda_testkit::moto::{Moto, Proxy};
use remuda_testkit::processes;
use remuda_testkit::sshd::Sshd;
use remuda_testkit::user::{User, eventually};

use super::Streaming;
use super::remote::{KEYS, on_ec2};

fn connected(moto: &Moto, server: &Sshd) -> (User, Proxy) {
    let proxy = moto.proxy(&[]);
    let pool = format!("ready: running, public_ip: static, ssh: {{ port: {} }}", server.port);
    let mut user = on_ec2(proxy.url(), &pool);
    user.variables.insert("PATH".into(), server.search_path());
    fs::write(server.path("client/.ssh/config"), "SendEnv LAB_SENT\n").unwrap();
    user.remuda("up --yes").exits(0);
    server.authorize("ubuntu", &user.path(KEYS).join("f"), "");
    user.remuda("exec work-0 -- true").exits(0);
    (user, proxy)
}

fn start(user: &User, server: &Sshd, script: &str) -> Streaming {
    fs::write(server.path("ubuntu/script"), script).unwrap();
    Streaming::start(user, "exec work-0 -- sh script")
}

#[test]
#[ignore = "needs labs/moto and labs/sshd"]
fn the_cloud_is_not_asked_until_the_connection_has_gone() {
    let (moto, server) = (Moto::start(), Sshd::start(&["ubuntu"]));
    let (user, proxy) = connected(&moto, &server);
    drop(proxy);
    user.write("file", "sent\n");
    assert_eq!(user.remuda("cp file work:").exits(0).stderr, "");
    let ran = user.remuda("exec work-0 -- cat file").exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("sent\n", ""));
    assert_eq!(user.remuda("exec work -- cat file").exits(0).stdout, "[work-0] sent\n");

    server.disconnect();
    eventually("the master to end", || processes::mentioning(&user.path("remuda-ssh")).is_empty());
    user.remuda("exec work-0 -- true").exits(1).says("work-0 is unknown");
}

#[test]
#[ignore = "needs labs/moto and labs/sshd"]
fn a_node_that_was_stopped_takes_no_command_while_its_connection_lingers() {
    let (moto, server) = (Moto::start(), Sshd::start(&["ubuntu"]));
    let (user, _proxy) = connected(&moto, &server);
    user.remuda("stop work --yes").exits(0);
    user.remuda("exec work-0 -- true").exits(1).says("remuda start work-0");
}

#[test]
#[ignore = "needs labs/moto and labs/sshd"]
fn a_command_runs_with_no_ssh_process_as_it_would_with_one() {
    let (moto, server) = (Moto::start(), Sshd::start(&["ubuntu"]));
    let (mut user, _proxy) = connected(&moto, &server);
    fs::remove_file(server.path("bin/ssh")).unwrap();
    user.set([("PATH", "/nowhere"), ("LAB_SENT", "a b"), ("LAB_KEPT", "private")]);
    let script = r#"echo "$LAB_SENT,$LAB_KEPT"; echo said >&2; exit 42"#;
    let ran = user.run(&["exec", "work-0", "--", "sh", "-c", script]).exits(42);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("a b,\n", "said\n"));
    // The shell's own `echo` would read the backslash.
    assert_eq!(user.remuda(r"exec work-0 -- echo a\nb").exits(0).stdout, "a\\nb\n");
    user.run(&["exec", "work-0", "--", "sh", "-c", "kill -KILL $$"]).exits(137).says("Killed");

    // More than a pipe holds, and so little that the command ends before its output is read.
    let bytes = Vec::from_iter((0..=255).cycle().take(500_000));
    user.write("input", &bytes);
    let mut cat = user.command(env!("CARGO_BIN_EXE_remuda"));
    cat.args(["exec", "work-0", "--", "sh", "-c", "cat; touch ended"]);
    cat.stdin(File::open(user.path("input")).unwrap()).stdout(Stdio::piped());
    let cat = cat.spawn().unwrap();
    eventually("the command to end", || server.path("ubuntu/ended").exists());
    sleep(Duration::from_millis(500));
    let output = cat.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == bytes);

    let mut killed = start(&user, &server, "echo $$; exec sleep 600");
    let pid = killed.line().parse().unwrap();
    killed.child.kill().unwrap();
    killed.child.wait().unwrap();
    eventually("the command to end", || !processes::is_alive(pid));

    let mut cut_off = start(&user, &server, "echo in; exec sleep 600");
    cut_off.line();
    server.disconnect();
    assert_eq!(cut_off.child.wait().unwrap().code(), Some(255));
}

#[test]
#[ignore = "needs labs/moto and labs/sshd"]
fn commands_past_the_servers_limit_run_once_each() {
    let (moto, server) = (Moto::start(), Sshd::start(&["ubuntu"]));
    let (user, _proxy) = connected(&moto, &server);
    let logins = || server.log().matches("Accepted publickey").count();
    let before = logins();
    let commands = Vec::from_iter((0..12).map(|_| {
        let mut command = start(&user, &server, "echo >>runs; echo in; exec sleep 600");
        assert_eq!(command.line(), "in");
        command
    }));
    assert!(logins() >= before + 2);
    assert_eq!(fs::read(server.path("ubuntu/runs")).unwrap().len(), 12);
    commands.into_iter().for_each(Streaming::interrupt);
}
