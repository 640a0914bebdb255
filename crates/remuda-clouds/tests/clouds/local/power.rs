use std::fs;

use remuda_core::driver::{ErrorKind, Host, Power, Probe, Status};
use remuda_core::spec::Ready;
use remuda_testkit::processes::is_alive;
use serde_json::json;

use super::bench::{Bench, backdate, kill, open, until};

#[tokio::test]
async fn a_node_starts_again_with_its_files_and_address_and_without_setup() {
    let bench = Bench::new();
    let start = r#"trap 'until [ -e "$HOME/go" ]; do sleep 0.01; done; echo saved; exit' TERM
                   echo started; sleep 600 & wait"#;
    let volumes = json!([{ "name": "data", "size": 1 }]);
    let node =
        bench.boot(json!({ "setup": "echo setup", "start": start, "volumes": volumes })).await;
    bench.output(&node, &["touch", "work", "volumes/data/set"]);
    bench.await_log(&node, "setup\nstarted\n").await;

    for _ in 0..2 {
        bench.driver.set_power(&node, Power::Off).await.unwrap();
        assert_eq!(bench.list("node").await[0].status, Status::Stopping);
    }
    assert_eq!(bench.driver.set_power(&node, Power::On).await.unwrap_err().kind, ErrorKind::Busy);
    fs::write(bench.home.join("go"), "").unwrap();
    bench.await_status(Status::Stopped).await;
    assert_eq!(bench.processes(), [0; 0]);
    assert!(bench.logs(&node).await.ends_with("saved\n"));

    for _ in 0..2 {
        bench.driver.set_power(&node, Power::On).await.unwrap();
    }
    assert_eq!(bench.list("node").await, std::slice::from_ref(&node));
    assert_eq!(bench.verdict(&node, &Ready::Booted).await, Probe::Passed);
    bench.await_log(&node, "saved\nstarted\n").await;
    assert_eq!(bench.logs(&node).await.matches("setup").count(), 1);
    assert_eq!(
        bench.output(&node, &["ls", "work", "volumes/data/set"]),
        "volumes/data/set\nwork\n"
    );
}

#[tokio::test]
async fn a_listing_ends_a_stop_that_is_overdue() {
    let bench = Bench::new();
    let start = r#"trap "" TERM; echo $$ >"$HOME/start"; exec sleep 600"#;
    let node = bench.boot(json!({ "start": start })).await;
    bench.pid("start").await;
    bench.driver.set_power(&node, Power::Off).await.unwrap();
    backdate(&bench.path(&node).join("stopping.json"));
    bench.await_status(Status::Stopped).await;
    assert_eq!(bench.processes(), [0; 0]);
}

#[tokio::test]
async fn what_outlived_a_killed_supervisor_ends_before_the_node_starts() {
    let bench = Bench::new();
    let start = r#"echo $$ >"$HOME/start"; echo started; exec sleep 600"#;
    let node = bench.boot(json!({ "start": start })).await;
    bench.await_log(&node, "started\n").await;
    let old = bench.pid("start").await;
    kill(bench.supervisor(&node));
    bench.await_status(Status::Stopped).await;

    bench.start(&node).await;
    assert!(!is_alive(old));
    bench.await_log(&node, "started\nstarted\n").await;
}

#[tokio::test]
async fn a_stopped_node_keeps_its_address() {
    let bench = Bench::new();
    let node = bench.boot(json!({})).await;
    bench.stop(&node).await;
    assert_ne!(bench.launch(json!({})).await.private_ip, node.private_ip);
}

#[tokio::test]
async fn a_start_that_lacks_a_secret_names_it_and_starts_nothing() {
    let bench = Bench::with(json!({}), &[("TOKEN", "hush-hush")]);
    let node = bench.boot(json!({ "env": { "KEY": { "env": "TOKEN" } } })).await;
    bench.stop(&node).await;
    let without = open(json!({ "dir": bench.dir }), &[]).unwrap();
    let error = without.set_power(&node, Power::On).await.unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("TOKEN"), "{error}");
    assert_eq!(bench.list("node").await[0].status, Status::Stopped);
}

#[tokio::test]
async fn idle_time_starts_afresh_after_a_start_and_a_command_is_noted() {
    let bench = Bench::new();
    let node = bench.boot(json!({})).await;
    let notes = bench.path(&node).join("gpu-idle");
    let argv = ["sleep".to_owned(), "600".to_owned()];
    let mut command = bench.access().command(&Host::of(&node), &argv).unwrap().spawn().unwrap();
    until(|| notes.join(format!("session.{}", command.id())).exists()).await;
    fs::write(notes.join("worked"), "0\n").unwrap();

    bench.stop(&node).await;
    assert!(!command.wait().unwrap().success());
    bench.start(&node).await;
    assert!(!notes.exists());
}
