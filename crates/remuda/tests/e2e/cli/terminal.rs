//! A terminal that is closed, and output that nobody reads, switch no limit off.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::{Mutex, mpsc};

use remuda::Fleet;
use remuda_testkit::user::{Running, User, eventually};
use rustix::process::{Pid, Signal, kill_process};

use super::keeper::{WAIT, await_no_node};
use super::{PAIR, user};

/// Starts a command whose stdout and stderr are full already. Returns their reading end too.
fn start_blocked(user: &User, args: &[&str]) -> (Child, UnixStream) {
    let (reader, mut writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(b"\n").is_ok() {}
    writer.set_nonblocking(false).unwrap();
    let end = || OwnedFd::from(writer.try_clone().unwrap());
    let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
    (command.args(args).stdout(end()).stderr(end()).spawn().unwrap(), reader)
}

/// A fleet that shows when it has been up, and whose time is up soon after.
fn short_lived() -> User {
    user(&format!("ttl: 4s{}", PAIR.replace("echo set up $REMUDA_NODE", "touch $HOME/began")))
}

#[test]
fn a_run_whose_terminal_is_closed_gives_everything_back() {
    let user = user(PAIR);
    let run = user.start_hearing_hangups(&WAIT);
    user.wait_for_file("began");
    // A second one must not be taken for the impatience of a second Ctrl-C.
    run.signal(Signal::HUP);
    run.wait_for("removing");
    run.signal(Signal::HUP);
    run.finish().exits(130);
    user.assert_nothing_local();
}

#[test]
fn a_run_under_nohup_goes_on() {
    let user = user(PAIR);
    let work = "touch began; until [ -e go ]; do sleep 0.05; done";
    let mut command = user.command("nohup");
    command.args([env!("CARGO_BIN_EXE_remuda"), "run", "--local", "--", "sh", "-c", work]);
    let run = Running::start(&mut command);
    user.wait_for_file("began");
    run.signal(Signal::HUP);
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);
    user.write("go", "");
    run.finish().exits(0);
}

#[test]
fn a_watch_or_a_run_whose_output_is_blocked_ends_its_fleet_and_loses_no_line() {
    for args in [&["up", "--watch"][..], &["run", "--", "yes"]] {
        let user = short_lived();
        let (mut command, mut output) = start_blocked(&user, args);
        user.wait_for_file("began");
        await_no_node(&user);
        let mut said = String::new();
        output.read_to_string(&mut said).unwrap();
        assert!(said.contains("its time ran out") && said.len() < 4 << 20, "{}", said.len());
        command.wait().unwrap();
        user.assert_nothing_local();
    }
}

#[test]
fn a_server_whose_log_is_blocked_ends_a_fleet_and_can_be_stopped() {
    let user = short_lived();
    let (mut server, _unread) = start_blocked(&user, &["serve", "--listen", "127.0.0.1:0"]);
    user.remuda("up");
    await_no_node(&user);
    kill_process(Pid::from_child(&server), Signal::TERM).unwrap();
    eventually("its exit", || server.try_wait().unwrap().is_some());
    user.assert_nothing_local();
}

#[test]
fn a_listener_that_blocks_holds_up_no_limit() {
    let user = user("");
    let file = serde_json::json!({
        "fleet": "demo",
        "ttl": "3s",
        "clouds": { "local": { "kind": "local", "dir": user.local_cloud() } },
        "pools": { "work": { "from": [{ "cloud": "local" }] } },
    });
    let (unblock, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let fleet = Fleet::parse(&file.to_string()).unwrap().with_state(user.path("ledger.db"));
    let fleet = fleet.on_event(move |_| _ = blocked.lock().unwrap().recv());
    let running = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(fleet.run(|_| std::future::pending::<()>()))
    });
    let has_ended = || user.remuda("events demo --state ledger.db").stdout.contains("time ran out");
    user.wait_for_file("ledger.db");
    eventually("the end", has_ended);
    await_no_node(&user);
    drop(unblock);
    assert!(running.join().unwrap().unwrap_err().to_string().contains("its time ran out"));
}
