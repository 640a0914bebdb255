use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use remuda_core::driver::{ErrorKind, ListQuery, Resource, Status};
use remuda_testkit::processes::{is_alive, stat};
use serde_json::json;

use super::fixture::{Fixture, kill, read_json, until};

#[tokio::test]
async fn a_node_gets_sigterm_and_goes_on_the_call_after_its_processes() {
    let fixture = Fixture::new();
    let start = r#"trap 'echo >"$HOME/farewell"; exit' TERM
                   mkfifo idle; exec 3<>idle; echo $$ >"$HOME/start"; read -r _ <&3"#;
    let node = fixture.launch(json!({ "start": start })).await;
    fixture.pid("start").await;

    assert_eq!(fixture.delete_once("node", &node).await, Err(ErrorKind::Busy));
    assert_eq!(fixture.list("node").await[0].status, Status::Deleting);
    let (supervisor, start) = (fixture.supervisor(&node), fixture.pid("start").await);
    until(|| !is_alive(supervisor) && !is_alive(start)).await;
    assert!(fixture.home.join("farewell").exists());
    assert_eq!(fixture.delete_once("node", &node).await, Ok(()));
    assert!(!fixture.path(&node).exists());
    assert_eq!(fixture.delete_once("node", &node).await, Ok(()));
}

#[tokio::test]
async fn no_way_of_lingering_outlasts_a_delete() {
    let fixture = Fixture::new();
    let setup = r#"
        echo 'trap "" TERM; echo $$ >"$1"; exec sleep 600' >linger
        sh linger "$HOME/deaf" &
        setsid sh linger "$HOME/own-session" >/dev/null 2>&1 &
        env -i /bin/sh linger "$HOME/unmarked" >/dev/null 2>&1 &
        setsid env -i /bin/sh linger "$HOME/only-logs" &
    "#;
    let start = r#"setsid env -i /bin/sh linger "$HOME/only-a-child" >/dev/null 2>&1 & wait"#;
    let node = fixture.boot(json!({ "setup": setup, "start": start })).await;
    let bystander = fixture.create(&fixture.request(json!({}), 1).await).await;
    let mut command = fixture.run(&node, &["sleep", "600"]).spawn().unwrap();
    for name in ["deaf", "own-session", "unmarked", "only-logs", "only-a-child"] {
        assert!(is_alive(fixture.pid(name).await), "{name}");
    }

    // `command` stays a zombie of this test throughout, and must not hold up the delete.
    fixture.delete("node", &node).await;
    assert_eq!(command.wait().unwrap().signal(), Some(15));
    assert_eq!(fixture.processes(), [fixture.supervisor(&bystander)]);
}

#[tokio::test]
async fn the_processes_of_a_stopped_node_are_ended_too() {
    let fixture = Fixture::new();
    let node = fixture.launch(json!({ "start": r#"echo $$ >"$HOME/start"; sleep 600"# })).await;
    let start = fixture.pid("start").await;
    kill(fixture.supervisor(&node));
    until(|| !is_alive(fixture.supervisor(&node))).await;
    assert!(is_alive(start));
    fixture.delete("node", &node).await;
    assert_eq!(fixture.processes(), [0; 0]);
}

#[tokio::test]
async fn a_node_whose_directory_was_removed_by_hand_is_listed_until_its_processes_end() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({ "start": r#"echo $$ >"$HOME/start"; exec sleep 600"# })).await;
    fixture.pid("start").await;
    fs::remove_dir_all(&fixture.dir).unwrap();
    let query = ListQuery { fleet: Some("herd".into()), expected: vec![node.id.clone()] };
    let listed = fixture.driver.list("node", &query).await.unwrap();
    assert!(matches!(listed[0].status, Status::Failed(_)));

    fixture.delete("node", &node).await;
    assert_eq!(fixture.driver.list("node", &query).await.unwrap(), []);
    until(|| fixture.processes().is_empty()).await;
    assert!(!fixture.dir.exists());
}

#[tokio::test]
async fn a_recycled_pid_is_never_signalled() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    let started = stat(fixture.supervisor(&node)).unwrap().remove(19);
    kill(fixture.supervisor(&node));
    until(|| !is_alive(fixture.supervisor(&node))).await;

    // It leads a group and works in the node's directory, but started at another time.
    let mut stranger = loop {
        let mut sleep = Command::new("sleep");
        sleep.arg("600").process_group(0).current_dir(fixture.path(&node).join("files"));
        let mut stranger = sleep.spawn().unwrap();
        if stat(stranger.id()).unwrap()[19] != started {
            break stranger;
        }
        stranger.kill().unwrap();
        stranger.wait().unwrap();
    };
    let file = fixture.path(&node).join("supervisor.json");
    let mut identity = read_json(&file);
    identity["pid"] = stranger.id().into();
    fs::write(&file, identity.to_string()).unwrap();
    assert_eq!(fixture.list("node").await[0].status, Status::Stopped);

    let since = json!({ "secs_since_epoch": 0, "nanos_since_epoch": 0 });
    let deletion = json!({ "since": since, "processes": [identity], "terminated": [] });
    fs::write(fixture.path(&node).join("deleting.json"), deletion.to_string()).unwrap();
    assert_eq!(fixture.delete_once("node", &node).await, Ok(()));
    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

#[tokio::test]
async fn a_node_with_the_same_id_in_another_directory_is_spared() {
    let (fixture, other) = (Fixture::new(), Fixture::new());
    let (node, namesake) = (fixture.boot(json!({})).await, other.boot(json!({})).await);
    assert_eq!(node.id, namesake.id);
    fixture.delete("node", &node).await;
    assert_eq!(other.list("node").await, [namesake]);
}

#[tokio::test]
async fn a_node_whose_records_are_torn_is_listed_and_deleted() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({ "start": "sleep 600" })).await;
    for name in ["node.json", "supervisor.json"] {
        fs::write(fixture.path(&node).join(name), "{").unwrap();
    }
    let torn = fixture.list("node").await.remove(0);
    assert_eq!((torn.status, torn.mark.unwrap().fleet), (Status::Stopped, "herd".into()));
    fixture.delete("node", &node).await;
    assert_eq!(fixture.processes(), [0; 0]);
}

#[tokio::test]
async fn read_only_directories_go_and_links_are_not_followed() {
    let fixture = Fixture::new();
    let outside = fixture.home.join("outside");
    fs::create_dir_all(outside.join("precious")).unwrap();
    fs::set_permissions(&outside, Permissions::from_mode(0o750)).unwrap();
    let setup = r#"mkdir -p a/b; touch a/b/c
                   ln -s "$HOME/outside" a/b/link; ln -s "$HOME/outside" ../link
                   chmod 000 a/b; chmod 500 a ."#;
    fixture.delete("node", &fixture.boot(json!({ "setup": setup })).await).await;
    assert_eq!(outside.metadata().unwrap().permissions().mode() & 0o777, 0o750);

    let id = "herd.100000000000.zzzzzzzzzzzz";
    symlink(&outside, fixture.dir.join("nodes").join(id)).unwrap();
    for id in [id, outside.to_str().unwrap(), ".."] {
        fixture.delete("node", &Resource::new(id, None, Status::Active)).await;
    }
    assert!(outside.join("precious").exists());
}
