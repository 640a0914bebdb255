//! A command that is suspended in the middle of a write to a SQLite ledger.

use std::fs::File;
use std::os::unix::process::CommandExt;

use remuda_testkit::processes;
use remuda_testkit::server::{Served, TOKEN};
use remuda_testkit::user::{Running, User, eventually};
use rustix::process::{Flock, FlockType, Signal, fcntl_getlk};

use super::{PAIR, user};

const LEDGER: &str = ".local/state/remuda/ledger.db";

/// Has `token create` spend a second or more inside its write.
fn with_slow_writes() -> User {
    const SLOW: &str = "CREATE TABLE slow AS WITH RECURSIVE numbers (n) AS \
        (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 300) SELECT n FROM numbers; \
        CREATE TRIGGER slowly AFTER INSERT ON tokens \
        BEGIN SELECT SUM(a.n + b.n + c.n) FROM slow a, slow b, slow c; END";
    let user = user(PAIR);
    user.remuda("token create first").exits(0);
    super::sql(&user, SLOW);
    user
}

/// The process that has SQLite's write lock.
fn writer(user: &User) -> Option<u32> {
    let index = File::open(user.path(&format!("{LEDGER}-shm"))).ok()?;
    let lock = Flock { start: 120, length: 1, ..Flock::from(FlockType::ReadLock) };
    Some(fcntl_getlk(index, &lock).unwrap()?.pid?.as_raw_nonzero().get() as u32)
}

/// Starts a command as a shell starts a job, and signals it in its slow write.
fn suspend_in_write(user: &User, signal: Signal) -> (Running, u32) {
    let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
    let running = Running::start(command.args(["token", "create", "second"]).process_group(0));
    // SQLite also takes the lock for a moment when it opens the ledger.
    let mut sightings = Vec::new();
    eventually("the write", || {
        sightings.extend(writer(user));
        sightings.len() == 5
    });
    let pid = sightings[4];
    running.signal(signal);
    eventually("it to stop", || processes::stat(pid).unwrap()[0] == "T");
    (running, pid)
}

#[test]
fn ctrl_z_waits_for_the_end_of_a_write_and_fg_resumes() {
    let user = with_slow_writes();
    let (running, _) = suspend_in_write(&user, Signal::TSTP);
    assert_eq!(writer(&user), None);
    user.remuda("token revoke first").exits(0);
    running.signal(Signal::CONT);
    assert!(running.finish().exits(0).stdout.starts_with("remuda_"));
}

#[test]
fn after_sigstop_commands_and_the_server_name_the_process() {
    let mut user = with_slow_writes();
    user.set([("REMUDA_API_TOKEN", TOKEN)]);
    let api = Served::start(&user, "--allow local").client;
    let (running, pid) = suspend_in_write(&user, Signal::STOP);
    let (cause, remedy) =
        (format!("process {pid} (remuda), which is suspended"), format!("kill -CONT {pid}"));

    api.send("GET /readyz", "").refuses(503, "locked by another process");
    let alerts = api.get("/v1/alerts").to_string();
    assert!(alerts.contains(&cause) && alerts.contains(&remedy), "{alerts}");
    let command = user.start(&["token", "revoke", "first"]);
    let file = "{ fleet: demo, pools: { work: { from: [{ cloud: local }] } } }";
    api.send("PUT /v1/fleets/demo", file).refuses(503, &cause);
    command.finish().exits(1).says(&cause).says(&remedy);

    running.signal(Signal::CONT);
    running.finish().exits(0);
    api.get("/readyz");
}

/// As under `nsenter`, or an init that starts no session.
#[test]
#[ignore = "needs root, for a PID namespace"]
fn commands_work_where_the_session_and_the_process_group_are_0() {
    const SCRIPT: &str = r#"cut -d' ' -f5,6 /proc/self/stat && "$0" up >&2 && "$0" down >&2"#;
    let user = user(PAIR);
    let mut command = user.command("unshare");
    command.args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", SCRIPT]);
    let ran = Running::start(command.arg(env!("CARGO_BIN_EXE_remuda"))).finish().exits(0);
    assert_eq!(ran.stdout, "0 0\n");
    user.assert_nothing_local();
}
