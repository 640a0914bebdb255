//! The background keeper: limits hold after a plain `up`, with no other command.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use remuda::Fleet;
use remuda_testkit::fake::digitalocean::{DigitalOcean, GPU_SIZE};
use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::processes;
use remuda_testkit::server::Served;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::{Running, User, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::PAIR;

const STARTED: &str = "Started a background keeper for fleet `demo`";
pub const WAIT: [&str; 7] =
    ["run", "--yes", "--local", "--", "sh", "-c", "touch began; exec sleep 600"];

fn user(file: &str) -> User {
    let mut user = super::user(file);
    user.variables.remove("REMUDA_KEEPER");
    user
}

fn limited(limit: &str) -> User {
    user(&format!("{limit}{PAIR}"))
}

/// By the kernel's word.
fn keepers(user: &User) -> Vec<i32> {
    let all = processes::mentioning(&user.path(".local/state/remuda/ledger.db")).into_iter();
    all.filter(|process| process.mentions("keeper\0run\0")).map(|process| process.pid).collect()
}

#[track_caller]
fn the_keeper(user: &User) -> i32 {
    eventually("one keeper", || keepers(user).len() == 1);
    keepers(user)[0]
}

fn await_no_keeper(user: &User) {
    eventually("the keeper to exit", || keepers(user).is_empty());
}

fn kill(pid: i32) {
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    eventually("its end", || !processes::is_alive(pid as u32));
}

pub fn await_no_node(user: &User) {
    let nodes = user.local_cloud().join("nodes");
    eventually("the nodes to go", || fs::read_dir(&nodes).is_ok_and(|it| it.count() == 0));
}

fn files_with(directory: &Path, text: &str) -> Vec<String> {
    let found = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).map(|path| {
        let has_it =
            || String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).contains(text);
        match path.is_dir() {
            true => files_with(&path, text),
            false => Vec::from_iter(has_it().then(|| path.display().to_string())),
        }
    });
    found.flatten().collect()
}

fn on_moto(moto: &Moto, limit: &str) -> User {
    let mut user = user(&format!(
        "fleet: demo\n{limit}\nclouds: {{ aws: {{ kind: ec2, region: us-east-1, settle: 1s }} }}\n\
         pools: {{ gpu: {{ ready: running, from: [{{ cloud: aws, type: g5.xlarge, image: {AMI}, price: 3600 }}] }} }}"
    ));
    user.set([("AWS_ACCESS_KEY_ID", "testing"), ("AWS_SECRET_ACCESS_KEY", "hush-7f3a")]);
    user.set([("AWS_ENDPOINT_URL", moto.url())]);
    user
}

fn await_empty(moto: &Moto, user: &User) {
    // The keeper's exit is cheaper to watch for than moto's inventory.
    await_no_keeper(user);
    assert_eq!(moto.inventory(), Default::default());
    assert_eq!(files_with(&user.path(""), "hush-7f3a"), [""; 0]);
}

/// On a busy machine the limit may come while `up` is still at work, which then proves nothing.
fn moto_is_emptied_at(limit: impl Fn(u32) -> String) {
    let moto = Moto::start();
    let outlived = [15, 60, 200].into_iter().find_map(|seconds| {
        let user = on_moto(&moto, &limit(seconds));
        let up = user.remuda("up --yes").says(STARTED);
        (up.code == 0 && moto.inventory().contains_key("instance")).then_some(user)
    });
    await_empty(&moto, &outlived.expect("an `up` that ends before its limit"));
}

#[test]
#[ignore = "needs labs/moto"]
fn after_a_plain_up_moto_is_emptied_at_the_ttl() {
    moto_is_emptied_at(|seconds| format!("ttl: {seconds}s"));
}

#[test]
#[ignore = "needs labs/moto"]
fn after_a_plain_up_moto_is_emptied_at_the_total_budget() {
    moto_is_emptied_at(|seconds| format!("budget: {{ total: {seconds} }}"));
}

#[test]
#[ignore = "needs labs/moto"]
fn after_a_run_is_killed_moto_is_emptied() {
    let moto = Moto::start();
    let user = on_moto(&moto, "");
    let run = user.start(&WAIT);
    user.wait_for_file("began");
    assert!(moto.inventory().contains_key("instance"));
    run.signal(Signal::KILL);
    run.finish();
    await_empty(&moto, &user);
}

#[test]
fn a_run_that_is_killed_while_it_brings_the_fleet_up_is_brought_down() {
    let user = user(super::SLOW);
    let run = user.start(&["run", "--", "true"]);
    user.wait_for_file("began");
    run.signal(Signal::KILL);
    run.finish().says(STARTED);
    await_no_keeper(&user);
    user.assert_nothing_local();
    assert!(user.remuda("events").stdout.contains("`remuda run` ended without bringing it down"));
    assert_eq!(user.remuda("status").stderr, "");
}

#[test]
fn a_keeper_follows_a_changed_limit_and_leaves_no_pipe_open() {
    let user = limited("ttl: 1h");
    // Reading to the end hangs while any process has the pipes, also as another descriptor.
    let mut command = user.command("sh");
    command.args(["-c", r#"exec "$0" up 7>&1"#, env!("CARGO_BIN_EXE_remuda")]);
    user.write("remuda.yaml", format!("ttl: 1h{}", PAIR.replace("count: 2", "count: 0")));
    let up = command.stdout(Stdio::piped()).stderr(Stdio::piped()).output().unwrap();
    assert!(String::from_utf8_lossy(&up.stderr).contains(STARTED), "{up:?}");

    user.write("remuda.yaml", format!("ttl: 1h{PAIR}"));
    user.remuda("up")
        .exits(0)
        .says("While this computer is off or asleep, nothing enforces `ttl` (on local)");
    let listed = user.remuda("keeper status --json").exits(0).json();
    assert_eq!(listed["keepers"][0]["pid"], the_keeper(&user), "{listed}");
    user.write("remuda.yaml", PAIR);
    user.remuda("up").exits(0);
    await_no_keeper(&user);
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);
}

#[test]
fn a_keeper_removes_a_fleet_whose_time_is_up_and_then_exits() {
    let user = limited("ttl: 5s");
    user.remuda("up").says(STARTED);
    await_no_keeper(&user);
    user.assert_nothing_local();
    user.remuda("scale work 1").exits(2).says("is not up: its time ran out");
    user.assert_nothing_local();
}

#[test]
fn a_keeper_that_died_is_started_again_and_one_that_was_stopped_is_not() {
    let user = limited("ttl: 1h");
    user.remuda("up").exits(0);
    kill(the_keeper(&user));
    assert!(user.remuda("keeper status").says("nothing enforces").stdout.contains("died"));
    user.remuda("ls").exits(0).says(STARTED);
    the_keeper(&user);

    user.remuda("keeper stop").exits(0).says("Stopped 1 background keeper");
    assert!(!user.remuda("status").exits(0).says("nothing enforces").stderr.contains(STARTED));
    user.remuda("keeper start").exits(0).says(STARTED);
    user.remuda("down").exits(0);
    await_no_keeper(&user);
}

#[test]
fn a_keeper_exits_with_its_ledger_follows_a_move_and_keeps_no_copy() {
    let user = limited("ttl: 1h");
    user.remuda("up").exits(0);
    let first = the_keeper(&user);
    // A copy's limits go out of date, and enforcing them would end a fleet that has been extended.
    user.remuda("state backup backup.db").exits(0);
    fs::copy(user.path(".local/state/remuda/ledger.db"), user.path("copy.db")).unwrap();
    for copy in ["backup.db", "copy.db"] {
        assert!(!user.run(&["status", "--state", copy]).exits(0).stderr.contains(STARTED));
    }
    user.remuda("state move .local/state/remuda/ledger.db moved.db").exits(0).says(STARTED);
    eventually("the first to exit", || !processes::is_alive(first as u32));
    let second =
        user.remuda("keeper status --json --state moved.db").json()["keepers"][0]["pid"].take();
    assert!(processes::is_alive(second.as_u64().unwrap() as u32));
    fs::remove_file(user.path("moved.db")).unwrap();
    eventually("the second to exit", || !processes::is_alive(second.as_u64().unwrap() as u32));
    assert!(!user.path("moved.db").exists());
}

#[test]
fn no_keeper_is_started_beside_a_server_or_a_watch_until_that_stops() {
    let user = limited("ttl: 1h");
    let server = Served::start(&user, "");
    eventually("the server", || user.remuda("keeper status").stdout.contains("server"));
    user.remuda("up").exits(0).says("enforces its limits");
    assert_eq!(keepers(&user), [0; 0]);
    server.stop().says("Started a background keeper for every fleet");
    kill(the_keeper(&user));
    assert!(!user.remuda("plan").exits(0).stderr.contains("Started"));
    user.remuda("ls").says("Started a background keeper for every fleet");
    user.remuda("keeper stop").exits(0);
    await_no_keeper(&user);

    let watch = user.start_hearing_hangups(&["up", "--watch"]);
    watch.wait_for("Watching");
    user.remuda("extend --by 1h").exits(0);
    assert_eq!(keepers(&user), [0; 0]);
    watch.signal(Signal::HUP);
    watch.finish().exits(130).says(STARTED);
    the_keeper(&user);
}

#[test]
fn after_a_down_is_killed_the_next_command_has_its_teardown_finished() {
    let user = user(&PAIR.replace("sleep 600", "trap '' TERM; touch $HOME/began; sleep 600"));
    user.remuda("up").exits(0);
    user.wait_for_file("began");
    let down = user.start(&["down"]);
    down.wait_for("removing");
    down.signal(Signal::KILL);
    down.finish();
    user.remuda("ls").says(STARTED);
    await_no_keeper(&user);
    user.assert_nothing_local();
}

#[test]
fn a_watch_that_is_suspended_leaves_a_keeper() {
    let user = limited("ttl: 1h");
    let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
    let watch = Running::start(command.args(["up", "--watch"]).process_group(0));
    watch.wait_for("Watching");
    watch.signal(Signal::TSTP);
    watch.wait_for(STARTED);
    the_keeper(&user);
}

#[test]
fn what_a_keeper_could_not_do_is_shown_and_is_done_once_it_can_be() {
    let ocean = DigitalOcean::start();
    ocean.account().throttle_every = usize::MAX;
    let mut cloud = ocean.cloud();
    cloud["token"] = json!({ "file": "token" });
    let pool = json!({ "ready": "running", "from": [{ "cloud": "do", "type": GPU_SIZE }] });
    let user = user(
        &json!({ "fleet": "demo", "clouds": { "do": cloud }, "pools": { "gpu": pool } })
            .to_string(),
    );
    let token = ocean.environment().var("DIGITALOCEAN_TOKEN").unwrap().to_owned();
    user.write("token", &token);
    let run = user.start(&WAIT);
    user.wait_for_file("began");
    user.write("token", "expired");
    run.signal(Signal::KILL);
    run.finish();
    eventually("the complaint", || {
        let said = user.remuda("ls").stderr;
        said.contains("the background keeper is failing") && said.contains("Unable to authenticate")
    });
    assert!(ocean.inventory().contains_key("droplet"));
    user.write("token", &token);
    user.remuda("status");
    await_no_keeper(&user);
    assert!(ocean.inventory().is_empty());
}

#[test]
fn the_unit_runs_a_keeper_for_every_fleet_and_holds_no_secret() {
    let mut user = super::user(&format!("ttl: 4s{PAIR}"));
    user.set([("AWS_SECRET_ACCESS_KEY", "hush-7f3a")]);
    user.remuda("keeper install").exits(0).says("loginctl enable-linger");
    user.remuda("keeper install").exits(0);
    let wanted = fs::read_dir(user.path(".config/systemd/user/default.target.wants")).unwrap();
    let unit = fs::read_to_string(wanted.last().unwrap().unwrap().path()).unwrap();
    assert!(!unit.contains("hush"), "{unit}");

    user.remuda("up");
    let values = |key| unit.lines().filter_map(move |line: &str| line.strip_prefix(key));
    let start = values("ExecStart=").next().unwrap();
    let script = format!("env -i {} {start}", Vec::from_iter(values("Environment=")).join(" "));
    let script = script.replace("env -i", r#"env -i "HOME=$HOME""#);
    Running::start(user.command("sh").args(["-c", &script])).finish().exits(0);
    user.assert_nothing_local();
}

#[test]
fn the_library_starts_a_keeper_only_if_it_is_asked_to() {
    let user = user("");
    let file = json!({
        "fleet": "demo",
        "ttl": "1h",
        "clouds": { "local": { "kind": "local", "dir": user.local_cloud() } },
        "pools": { "work": { "from": [{ "cloud": "local" }] } },
    });
    let ledger = user.path(".local/state/remuda/ledger.db");
    let fleet = Fleet::parse(&file.to_string()).unwrap().with_state(ledger);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(fleet.up()).unwrap();
    assert_eq!(keepers(&user), [0; 0]);
    let fleet = fleet.with_keeper(env!("CARGO_BIN_EXE_remuda"));
    runtime.block_on(fleet.up()).unwrap();
    the_keeper(&user);
    runtime.block_on(fleet.down()).unwrap();
    await_no_keeper(&user);
}
