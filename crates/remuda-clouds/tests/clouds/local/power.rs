use std::fs;

use remuda_core::driver::{ErrorKind, Host, Power, Probe, Status};
use remuda_core::spec::Ready;
use remuda_testkit::processes::is_alive;
use serde_json::json;

use super::fixture::{Fixture, backdate, kill, open, until};

#[tokio::test]
async fn a_node_starts_again_with_its_files_and_address_and_without_setup() {
    let fixture = Fixture::new();
    let start = r#"trap 'until [ -e "$HOME/go" ]; do sleep 0.01; done; echo saved; exit' TERM
                   echo started; sleep 600 & wait"#;
    let volumes = json!([{ "name": "data", "size": 1 }]);
    let node =
        fixture.boot(json!({ "setup": "echo setup", "start": start, "volumes": volumes })).await;
    fixture.output(&node, &["touch", "work", "volumes/data/set"]);
    fixture.await_log(&node, "setup\nstarted\n").await;

    for _ in 0..2 {
        fixture.driver.set_power(&node, Power::Off).await.unwrap();
        assert_eq!(fixture.list("node").await[0].status, Status::Stopping);
    }
    assert_eq!(fixture.driver.set_power(&node, Power::On).await.unwrap_err().kind, ErrorKind::Busy);
    fs::write(fixture.home.join("go"), "").unwrap();
    fixture.await_status(Status::Stopped).await;
    assert_eq!(fixture.processes(), [0; 0]);
    assert!(fixture.logs(&node).await.ends_with("saved\n"));

    for _ in 0..2 {
        fixture.driver.set_power(&node, Power::On).await.unwrap();
    }
    assert_eq!(fixture.list("node").await, std::slice::from_ref(&node));
    assert_eq!(fixture.verdict(&node, &Ready::Booted).await, Probe::Passed);
    fixture.await_log(&node, "saved\nstarted\n").await;
    assert_eq!(fixture.logs(&node).await.matches("setup").count(), 1);
    assert_eq!(
        fixture.output(&node, &["ls", "work", "volumes/data/set"]),
        "volumes/data/set\nwork\n"
    );
}

#[tokio::test]
async fn a_listing_ends_a_stop_that_is_overdue() {
    let fixture = Fixture::new();
    let start = r#"trap "" TERM; echo $$ >"$HOME/start"; exec sleep 600"#;
    let node = fixture.boot(json!({ "start": start })).await;
    fixture.pid("start").await;
    fixture.driver.set_power(&node, Power::Off).await.unwrap();
    backdate(&fixture.path(&node).join("stopping.json"));
    fixture.await_status(Status::Stopped).await;
    assert_eq!(fixture.processes(), [0; 0]);
}

#[tokio::test]
async fn what_outlived_a_killed_supervisor_ends_before_the_node_starts() {
    let fixture = Fixture::new();
    let start = r#"echo $$ >"$HOME/start"; echo started; exec sleep 600"#;
    let node = fixture.boot(json!({ "start": start })).await;
    fixture.await_log(&node, "started\n").await;
    let old = fixture.pid("start").await;
    kill(fixture.supervisor(&node));
    fixture.await_status(Status::Stopped).await;

    fixture.start(&node).await;
    assert!(!is_alive(old));
    fixture.await_log(&node, "started\nstarted\n").await;
}

#[tokio::test]
async fn a_stopped_node_keeps_its_address() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    fixture.stop(&node).await;
    assert_ne!(fixture.launch(json!({})).await.private_ip, node.private_ip);
}

#[tokio::test]
async fn a_start_that_lacks_a_secret_names_it_and_starts_nothing() {
    let fixture = Fixture::with(json!({}), &[("TOKEN", "hush-hush")]);
    let node = fixture.boot(json!({ "env": { "KEY": { "env": "TOKEN" } } })).await;
    fixture.stop(&node).await;
    let without = open(json!({ "dir": fixture.dir }), &[]).unwrap();
    let error = without.set_power(&node, Power::On).await.unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("TOKEN"), "{error}");
    assert_eq!(fixture.list("node").await[0].status, Status::Stopped);
}

#[tokio::test]
async fn idle_time_starts_afresh_after_a_start_and_a_command_is_noted() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    let notes = fixture.path(&node).join("gpu-idle");
    let argv = ["sleep".to_owned(), "600".to_owned()];
    let mut command = fixture.access().command(&Host::of(&node), &argv).unwrap().spawn().unwrap();
    until(|| notes.join(format!("session.{}", command.id())).exists()).await;
    fs::write(notes.join("worked"), "0\n").unwrap();

    fixture.stop(&node).await;
    assert!(!command.wait().unwrap().success());
    fixture.start(&node).await;
    assert!(!notes.exists());
}
