use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use remuda_core::driver::{ErrorKind, ListQuery, Resource, Status};
use remuda_testkit::processes::{is_alive, stat};
use serde_json::json;

use super::bench::{Bench, kill, read_json, until};

#[tokio::test]
async fn a_node_gets_sigterm_and_goes_on_the_call_after_its_processes() {
    let bench = Bench::new();
    let start = r#"trap 'echo >"$HOME/farewell"; exit' TERM
                   mkfifo idle; exec 3<>idle; echo $$ >"$HOME/start"; read -r _ <&3"#;
    let node = bench.launch(json!({ "start": start })).await;
    bench.pid("start").await;

    assert_eq!(bench.delete_once("node", &node).await, Err(ErrorKind::Busy));
    assert_eq!(bench.list("node").await[0].status, Status::Deleting);
    let (supervisor, start) = (bench.supervisor(&node), bench.pid("start").await);
    until(|| !is_alive(supervisor) && !is_alive(start)).await;
    assert!(bench.home.join("farewell").exists());
    assert_eq!(bench.delete_once("node", &node).await, Ok(()));
    assert!(!bench.path(&node).exists());
    assert_eq!(bench.delete_once("node", &node).await, Ok(()));
}

#[tokio::test]
async fn no_way_of_lingering_outlasts_a_delete() {
    let bench = Bench::new();
    let setup = r#"
        echo 'trap "" TERM; echo $$ >"$1"; exec sleep 600' >linger
        sh linger "$HOME/deaf" &
        setsid sh linger "$HOME/own-session" >/dev/null 2>&1 &
        env -i /bin/sh linger "$HOME/unmarked" >/dev/null 2>&1 &
        setsid env -i /bin/sh linger "$HOME/only-logs" &
    "#;
    let start = r#"setsid env -i /bin/sh linger "$HOME/only-a-child" >/dev/null 2>&1 & wait"#;
    let node = bench.boot(json!({ "setup": setup, "start": start })).await;
    let bystander = bench.create(&bench.request(json!({}), 1).await).await;
    let mut command = bench.run(&node, &["sleep", "600"]).spawn().unwrap();
    for name in ["deaf", "own-session", "unmarked", "only-logs", "only-a-child"] {
        assert!(is_alive(bench.pid(name).await), "{name}");
    }

    // `command` stays a zombie of this test throughout, and must not hold up the delete.
    bench.delete("node", &node).await;
    assert_eq!(command.wait().unwrap().signal(), Some(15));
    assert_eq!(bench.processes(), [bench.supervisor(&bystander)]);
}

#[tokio::test]
async fn the_processes_of_a_stopped_node_are_ended_too() {
    let bench = Bench::new();
    let node = bench.launch(json!({ "start": r#"echo $$ >"$HOME/start"; sleep 600"# })).await;
    let start = bench.pid("start").await;
    kill(bench.supervisor(&node));
    until(|| !is_alive(bench.supervisor(&node))).await;
    assert!(is_alive(start));
    bench.delete("node", &node).await;
    assert_eq!(bench.processes(), [0; 0]);
}

#[tokio::test]
async fn a_node_whose_directory_was_removed_by_hand_is_listed_until_its_processes_end() {
    let bench = Bench::new();
    let node = bench.boot(json!({ "start": r#"echo $$ >"$HOME/start"; exec sleep 600"# })).await;
    bench.pid("start").await;
    fs::remove_dir_all(&bench.dir).unwrap();
    let query = ListQuery { fleet: Some("herd".into()), expected: vec![node.id.clone()] };
    let listed = bench.driver.list("node", &query).await.unwrap();
    assert!(matches!(listed[0].status, Status::Failed(_)));

    bench.delete("node", &node).await;
    assert_eq!(bench.driver.list("node", &query).await.unwrap(), []);
    until(|| bench.processes().is_empty()).await;
    assert!(!bench.dir.exists());
}

#[tokio::test]
async fn a_recycled_pid_is_never_signalled() {
    let bench = Bench::new();
    let node = bench.boot(json!({})).await;
    let started = stat(bench.supervisor(&node)).unwrap().remove(19);
    kill(bench.supervisor(&node));
    until(|| !is_alive(bench.supervisor(&node))).await;

    // It leads a group and works in the node's directory, but started at another time.
    let mut stranger = loop {
        let mut sleep = Command::new("sleep");
        sleep.arg("600").process_group(0).current_dir(bench.path(&node).join("files"));
        let mut stranger = sleep.spawn().unwrap();
        if stat(stranger.id()).unwrap()[19] != started {
            break stranger;
        }
        stranger.kill().unwrap();
        stranger.wait().unwrap();
    };
    let file = bench.path(&node).join("supervisor.json");
    let mut identity = read_json(&file);
    identity["pid"] = stranger.id().into();
    fs::write(&file, identity.to_string()).unwrap();
    assert_eq!(bench.list("node").await[0].status, Status::Stopped);

    let since = json!({ "secs_since_epoch": 0, "nanos_since_epoch": 0 });
    let deletion = json!({ "since": since, "processes": [identity], "terminated": [] });
    fs::write(bench.path(&node).join("deleting.json"), deletion.to_string()).unwrap();
    assert_eq!(bench.delete_once("node", &node).await, Ok(()));
    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

#[tokio::test]
async fn a_node_with_the_same_id_in_another_directory_is_spared() {
    let (bench, other) = (Bench::new(), Bench::new());
    let (node, namesake) = (bench.boot(json!({})).await, other.boot(json!({})).await);
    assert_eq!(node.id, namesake.id);
    bench.delete("node", &node).await;
    assert_eq!(other.list("node").await, [namesake]);
}

#[tokio::test]
async fn a_node_whose_records_are_torn_is_listed_and_deleted() {
    let bench = Bench::new();
    let node = bench.boot(json!({ "start": "sleep 600" })).await;
    for name in ["node.json", "supervisor.json"] {
        fs::write(bench.path(&node).join(name), "{").unwrap();
    }
    let torn = bench.list("node").await.remove(0);
    assert_eq!((torn.status, torn.mark.unwrap().fleet), (Status::Stopped, "herd".into()));
    bench.delete("node", &node).await;
    assert_eq!(bench.processes(), [0; 0]);
}

#[tokio::test]
async fn read_only_directories_go_and_links_are_not_followed() {
    let bench = Bench::new();
    let outside = bench.home.join("outside");
    fs::create_dir_all(outside.join("precious")).unwrap();
    fs::set_permissions(&outside, Permissions::from_mode(0o750)).unwrap();
    let setup = r#"mkdir -p a/b; touch a/b/c
                   ln -s "$HOME/outside" a/b/link; ln -s "$HOME/outside" ../link
                   chmod 000 a/b; chmod 500 a ."#;
    bench.delete("node", &bench.boot(json!({ "setup": setup })).await).await;
    assert_eq!(outside.metadata().unwrap().permissions().mode() & 0o777, 0o750);

    let id = "herd.100000000000.zzzzzzzzzzzz";
    symlink(&outside, bench.dir.join("nodes").join(id)).unwrap();
    for id in [id, outside.to_str().unwrap(), ".."] {
        bench.delete("node", &Resource::new(id, None, Status::Active)).await;
    }
    assert!(outside.join("precious").exists());
}
