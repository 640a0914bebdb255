use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use remuda_core::driver::{Host, Probe};
use remuda_core::spec::Ready;
use remuda_testkit::processes::is_alive;
use serde_json::json;

use super::fixture::{Fixture, eventually, until};

#[tokio::test]
async fn a_failing_line_fails_setup_and_start_never_runs() {
    let fixture = Fixture::new();
    let setup = "seq 5000; echo no GPU >&2\n(exit 7)\necho carried on";
    let node = fixture.launch(json!({ "setup": setup, "start": "echo started" })).await;
    let Probe::Failed(why) = fixture.verdict(&node, &Ready::Port(1)).await else { panic!() };
    assert!(why.starts_with("`setup` exited with status 7; its log ends:\n4987\n"), "{why}");
    assert!(why.ends_with("5000\nno GPU"), "{why}");
    let supervisor = fixture.supervisor(&node);
    until(|| fs::read_to_string(format!("/proc/{supervisor}/comm")).unwrap() == "sleep\n").await;
    assert!(fixture.logs(&node).await.ends_with("no GPU\n"));
}

#[tokio::test]
async fn a_node_is_not_booted_while_setup_runs() {
    let fixture = Fixture::new();
    let node = fixture.launch(json!({ "setup": "sleep 600" })).await;
    let probe = fixture.access().probe(&Host::of(&node), &Ready::Booted).await;
    assert_eq!(probe, Probe::NotYet("`setup` has not finished".into()));
}

#[tokio::test]
async fn a_script_reaches_its_own_interpreter_intact() {
    let fixture = Fixture::new();
    let setup = format!("#! /usr/bin/env cat\n'\"$(exit 1) `\\\n{}", "é".repeat(200_000));
    let node = fixture.boot(json!({ "setup": setup })).await;
    assert!(fixture.logs(&node).await == setup);
}

#[tokio::test]
async fn start_is_restarted_and_a_waiting_check_says_so() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({ "start": "echo out of memory; exit 3" })).await;
    let check = Ready::Command("echo nothing yet; false".into());
    let why = eventually(async || match fixture.access().probe(&Host::of(&node), &check).await {
        Probe::NotYet(why) => (why.matches("out of memory").count() > 1).then_some(why),
        other => panic!("{other:?}"),
    });
    let why = why.await;
    for part in ["status 1; its output ends:\nnothing yet", "`start` keeps exiting", "status 3"] {
        assert!(why.contains(part), "{why}");
    }
}

#[tokio::test]
async fn scripts_and_commands_get_the_nodes_variables_and_no_credentials() {
    let variables =
        [("AWS_SECRET_ACCESS_KEY", "hush"), ("HF_TOKEN", "lent"), ("CUDA_VISIBLE_DEVICES", "")];
    let fixture = Fixture::with(json!({ "pass_env": ["HF_TOKEN"] }), &variables);
    let node =
        fixture.create(&fixture.request(json!({ "count": 3, "setup": "env" }), 2).await).await;
    assert_eq!(fixture.verdict(&node, &Ready::Booted).await, Probe::Passed);

    let files = fixture.path(&node).join("files").display().to_string();
    let expected = format!(
        "HF_TOKEN=lent\nCUDA_VISIBLE_DEVICES=\nREMUDA_FLEET=herd\nREMUDA_POOL=work\n\
         REMUDA_NODE=work-2\nREMUDA_NODE_INDEX=2\nREMUDA_POOL_SIZE=3\nREMUDA_PRIVATE_IP={}\n\
         PWD={files}\nREMUDA_NODE_DIR={files}\nREMUDA_VOLUMES={files}/volumes",
        node.private_ip.as_ref().unwrap()
    );
    let log = fs::read_to_string(fixture.path(&node).join("log")).unwrap();
    for seen in [log, fixture.output(&node, &["env"])] {
        assert!(!seen.contains("hush") && !seen.contains("CARGO_PKG_NAME"), "{seen}");
        for variable in expected.lines() {
            assert!(seen.lines().any(|line| line == variable), "no {variable} in {seen}");
        }
    }
    let record = fs::read_to_string(fixture.path(&node).join("node.json")).unwrap();
    assert!(!record.contains("HF_TOKEN"), "{record}");
}

#[tokio::test]
async fn a_command_runs_word_for_word_and_gives_its_status() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    let output = fixture.output(&node, &["printf", "[%s]", "a b", "", "$HOME; *", "'\n"]);
    assert_eq!(output, "[a b][][$HOME; *]['\n]");
    let status = |argv| fixture.run(&node, argv).output().unwrap().status.code();
    assert_eq!(status(&["sh", "-c", "exit 42"]), Some(42));
    assert_eq!(status(&["no-such-program"]), Some(127));
}

#[tokio::test]
async fn port_and_http_checks_go_to_the_nodes_own_address() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    let other = fixture.boot(json!({})).await;
    let listener = TcpListener::bind((node.private_ip.as_deref().unwrap(), 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
        (listener, request)
    });

    for check in [Ready::Http(format!("http://localhost:{port}/health")), Ready::Port(port)] {
        let Probe::NotYet(why) = fixture.access().probe(&Host::of(&other), &check).await else {
            panic!()
        };
        assert!(why.contains(&format!("{}:{port}", other.private_ip.as_ref().unwrap())), "{why}");
        assert_eq!(fixture.access().probe(&Host::of(&node), &check).await, Probe::Passed);
    }
    assert_eq!(server.join().unwrap().1[0], "GET /health HTTP/1.1");
}

#[tokio::test]
async fn a_command_check_runs_on_the_node_and_dies_with_its_future() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({ "setup": "touch work-0" })).await;
    let check = Ready::Command(r#"test -e "$REMUDA_NODE""#.into());
    assert_eq!(fixture.access().probe(&Host::of(&node), &check).await, Probe::Passed);

    let check = Ready::Command(r#"sleep 600 & echo $! >"$HOME/child"; wait"#.into());
    let host = Host::of(&node);
    let child = tokio::select! {
        probe = fixture.access().probe(&host, &check) => panic!("{probe:?}"),
        child = fixture.pid("child") => child,
    };
    until(|| !is_alive(child) && fixture.processes() == [fixture.supervisor(&node)]).await;
}
