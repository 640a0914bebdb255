use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use remuda_core::driver::{Host, Probe, Status, Update};
use remuda_core::spec::Ready;
use remuda_testkit::processes::is_alive;
use serde_json::{Value, json};

use super::fixture::{Fixture, backdate, kill, open, until, update_to};

pub fn pool(changes: Value) -> Value {
    let mut pool = json!({
        "count": 2,
        "env": { "MODE": "a" },
        "files": [{ "path": "conf", "content": "one" }],
        "setup": r#"echo "setup $MODE $(cat conf)""#,
        "start": r#"echo "start $MODE $REMUDA_POOL_SIZE"; exec sleep 600"#,
    });
    pool.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    pool
}

#[tokio::test]
async fn only_the_steps_that_changed_run_again_with_those_after_them() {
    let file = json!([{ "path": "conf", "content": "two" }]);
    let more = json!([
        { "path": "other", "content": "" },
        { "path": "conf", "content": "one", "mode": "0600" },
    ]);
    for (change, printed) in [
        (json!({ "env": { "MODE": "b" }, "count": 5 }), "setup b edited\nstart b 2\n"),
        (json!({ "files": file }), "setup a two\nstart a 2\n"),
        (
            json!({ "files": more, "setup": "cat conf; stat -c %a conf" }),
            "edited\n600\nstart a 2\n",
        ),
        (json!({ "setup": "cat conf" }), "edited\nstart a 2\n"),
        (json!({ "start": "cat conf; exec sleep 600" }), "edited\n"),
        (json!({ "count": 3 }), ""),
    ] {
        let fixture = Fixture::new();
        let node = fixture.boot(pool(json!({}))).await;
        let first = "setup a one\nstart a 2\n";
        fixture.await_log(&node, first).await;
        fixture.output(&node, &["sh", "-c", "echo edited >conf; touch work"]);

        let before = fixture.supervisor(&node);
        assert_eq!(fixture.update(&node, pool(change.clone())).await, Probe::Passed);
        let after = fixture.supervisor(&node);
        assert_eq!(after == before, printed.is_empty(), "{change}");
        fixture.await_log(&node, &format!("{first}{printed}")).await;

        assert_eq!(fixture.update(&node, pool(change)).await, Probe::Passed);
        assert_eq!((fixture.supervisor(&node), fixture.processes().len()), (after, 2));
        assert_eq!(fixture.output(&node, &["ls", "work"]), "work\n");
        assert_eq!(fixture.list("node").await, [node]);
    }
}

#[tokio::test]
async fn an_update_ends_all_of_start_and_nothing_of_setup_or_exec() {
    let fixture = Fixture::new();
    let setup = r#"sleep 600 & echo $! >"$HOME/daemon""#;
    let start = r#"(setsid sleep 600 >/dev/null 2>&1 & echo $! >"$HOME/detached")
                   trap "" TERM; echo $$ >"$HOME/deaf"; exec sleep 600"#;
    let node = fixture.boot(json!({ "setup": setup, "start": start })).await;
    let (deaf, detached) = (fixture.pid("deaf").await, fixture.pid("detached").await);
    let mut command = fixture.run(&node, &["sleep", "600"]).spawn().unwrap();

    let (host, new) = (Host::of(&node), json!({ "setup": setup, "start": "echo new; sleep 600" }));
    fixture.access().update(&host, &update_to(new)).await.unwrap();
    assert!(matches!(fixture.access().probe(&host, &Ready::Booted).await, Probe::NotYet(_)));
    assert_eq!(fixture.list("node").await[0].status, Status::Active);
    backdate(&fixture.path(&node).join("handover.json"));
    assert_eq!(fixture.verdict(&node, &Ready::Booted).await, Probe::Passed);

    assert!(!is_alive(deaf) && !is_alive(detached) && is_alive(fixture.pid("daemon").await));
    assert_eq!(command.try_wait().unwrap(), None);
    fixture.delete("node", &node).await;
    command.wait().unwrap();
    assert_eq!(fixture.processes(), [0; 0]);
}

#[tokio::test]
async fn a_step_that_failed_runs_again_at_the_next_update() {
    let fixture = Fixture::new();
    let node = fixture.boot(pool(json!({}))).await;
    fixture.output(&node, &["touch", "blocked"]);
    for (change, said, cure) in [
        (json!({ "setup": "test -e fixed" }), "`setup` exited with status 1", ["touch", "fixed"]),
        (
            json!({ "files": [{ "path": "blocked/a", "content": "" }] }),
            "`files` failed: cannot write",
            ["rm", "blocked"],
        ),
    ] {
        let Probe::Failed(why) = fixture.update(&node, pool(change.clone())).await else {
            panic!()
        };
        assert!(why.starts_with(said), "{why}");
        assert_eq!(fixture.list("node").await[0].status, Status::Active);
        fixture.output(&node, &cure);
        assert_eq!(fixture.update(&node, pool(change)).await, Probe::Passed);
    }
}

#[tokio::test]
async fn a_setup_that_runs_is_not_disturbed_by_a_repeat_and_resumes_after_a_crash() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    let setup = r#"echo begun; until [ -e "$HOME/go" ]; do sleep 0.01; done"#;
    let update = update_to(json!({ "setup": setup, "start": "echo start; sleep 600" }));
    fixture.access().update(&Host::of(&node), &update).await.unwrap();
    fixture.await_log(&node, "begun\n").await;
    let supervisor = fixture.supervisor(&node);
    fixture.access().update(&Host::of(&node), &update).await.unwrap();
    assert_eq!(fixture.supervisor(&node), supervisor);

    kill(supervisor);
    fixture.await_status(Status::Stopped).await;
    fixture.start(&node).await;
    fs::write(fixture.home.join("go"), "").unwrap();
    fixture.await_log(&node, "begun\nstart\n").await;
    assert_eq!(fixture.logs(&node).await.matches("begun").count(), 2);
}

#[tokio::test]
async fn a_restart_launches_start_again_with_what_was_passed_to_it() {
    let keys = json!({ "pass_env": ["LENT"] });
    let mut fixture = Fixture::with(keys, &[("LENT", "abc")]);
    let pool = json!({ "setup": "echo setup", "start": r#"echo "start $LENT"; exec sleep 600"# });
    let node = fixture.boot(pool.clone()).await;
    fixture.await_log(&node, "setup\nstart abc\n").await;

    fixture.driver = open(json!({ "dir": fixture.dir, "pass_env": ["LENT"] }), &[]).unwrap();
    let update = Update { restarts: true, ..update_to(pool) };
    fixture.access().update(&Host::of(&node), &update).await.unwrap();
    fixture.await_log(&node, "setup\nstart abc\nstart abc\n").await;
}

const TEST: &str =
    "local::updating::whenever_remuda_is_killed_each_file_is_whole_and_the_node_runs";
/// Makes a second copy of the test play Remuda's part, in this directory.
const VICTIM_DIR: &str = "REMUDA_TEST_VICTIM_DIR";

#[tokio::test]
async fn whenever_remuda_is_killed_each_file_is_whole_and_the_node_runs() {
    let version = |letter: &str| {
        let files = json!([{ "path": "conf", "content": letter.repeat(20_000) }]);
        pool(json!({ "env": { "MODE": letter }, "files": files, "setup": "true" }))
    };
    let mut fixture = Fixture::new();
    if let Ok(dir) = std::env::var(VICTIM_DIR) {
        fixture.driver = open(json!({ "dir": dir }), &[]).unwrap();
        let host = Host::of(&fixture.list("node").await[0]);
        fs::write(format!("{dir}/begun"), "").unwrap();
        for letter in ["a", "b"].into_iter().cycle().take(10_000) {
            fixture.access().update(&host, &update_to(version(letter))).await.unwrap();
        }
        return;
    }
    let node = fixture.boot(version("c")).await;
    for round in 0..12 {
        let mut victim = Command::new(std::env::current_exe().unwrap());
        victim.args(["--exact", TEST]).env(VICTIM_DIR, &fixture.dir).env("TMPDIR", &fixture.home);
        let mut victim = victim.stdout(Stdio::null()).spawn().unwrap();
        until(|| fs::remove_file(fixture.dir.join("begun")).is_ok()).await;
        // Only spreads the kills over the steps: any instant must do.
        std::thread::sleep(Duration::from_millis(round * round));
        assert_eq!(victim.try_wait().unwrap(), None);
        victim.kill().unwrap();
        victim.wait().unwrap();

        let conf = fs::read_to_string(fixture.path(&node).join("files/conf")).unwrap();
        assert!(conf == conf[..1].repeat(20_000), "round {round}");
        assert_eq!(fixture.list("node").await[0].status, Status::Active, "round {round}");
        let letter = if round % 2 == 0 { "d" } else { "e" };
        assert_eq!(fixture.update(&node, version(letter)).await, Probe::Passed);
        fixture.await_log(&node, &format!("start {letter} 2\n")).await;
        until(|| fixture.processes().len() == 2).await;
    }
}
