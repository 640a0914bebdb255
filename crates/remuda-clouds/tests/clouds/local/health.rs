use std::fs;
use std::net::TcpListener;
use std::time::SystemTime;

use remuda_core::driver::{Health, Host, Probe, Resource, Update};
use remuda_core::spec::Ready;
use serde_json::json;

use super::fixture::{Fixture, eventually, open, update_to};

async fn failure(fixture: &Fixture, host: &Host, check: &Ready) -> Option<String> {
    match fixture.access().health(host, check).await.health {
        Health::Healthy => None,
        Health::Failing(why) => Some(why),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_start_that_keeps_failing_is_unhealthy_until_it_stays_up() {
    let fixture = Fixture::new();
    let start = "[ -e fixed ] || { echo no GPU; exit 3; }; echo up; exec sleep 600";
    let (node, quitter) = (
        fixture.boot(json!({ "start": start })).await,
        fixture.boot(json!({ "start": "true" })).await,
    );
    let host = Host::of(&node);
    let why = eventually(async || failure(&fixture, &host, &Ready::Booted).await).await;
    assert!(
        why.starts_with("`start` keeps exiting with status 3") && why.contains("no GPU"),
        "{why}"
    );
    eventually(async || (fixture.logs(&quitter).await.lines().count() > 1).then_some(())).await;
    assert_eq!(failure(&fixture, &Host::of(&quitter), &Ready::Booted).await, None);

    fixture.output(&node, &["touch", "fixed"]);
    fixture.await_log(&node, "up\n").await;
    let exits = fs::File::open(fixture.path(&node).join("start.status")).unwrap();
    exits.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(failure(&fixture, &host, &Ready::Booted).await, None);
}

#[tokio::test]
async fn a_missing_volume_is_unhealthy_until_a_restart() {
    let fixture = Fixture::new();
    let pool = json!({ "volumes": [{ "name": "data", "size": 1 }] });
    let node = fixture.boot(pool.clone()).await;
    let update = Update { restarts: true, ..update_to(pool) };
    let host = Host { volumes: update.boot.volumes.clone(), ..Host::of(&node) };
    assert_eq!(failure(&fixture, &host, &Ready::Booted).await, None);

    fixture.output(&node, &["rm", "volumes/data"]);
    let why = failure(&fixture, &host, &Ready::Booted).await.unwrap();
    assert!(why.starts_with("the volume `data` is missing"), "{why}");
    fixture.access().update(&host, &update).await.unwrap();
    assert_eq!(fixture.verdict(&node, &Ready::Booted).await, Probe::Passed);
    assert_eq!(failure(&fixture, &host, &Ready::Booted).await, None);
}

#[tokio::test]
async fn a_service_that_hangs_is_unhealthy() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    let silent = TcpListener::bind((node.private_ip.as_deref().unwrap(), 0)).unwrap();
    let check = Ready::Http(format!("http://localhost:{}/", silent.local_addr().unwrap().port()));
    let why = failure(&fixture, &Host::of(&node), &check).await.unwrap();
    assert!(why.ends_with("did not answer in 4 s"), "{why}");
}

#[tokio::test]
async fn a_check_has_the_nodes_secrets_even_if_remuda_has_not() {
    let mut fixture = Fixture::with(json!({}), &[("TOKEN", "hush-hush")]);
    let node = fixture.boot(json!({ "env": { "KEY": { "env": "TOKEN" } } })).await;
    fixture.driver = open(json!({ "dir": fixture.dir }), &[]).unwrap();
    let check = Ready::Command(r#"test "$KEY" = hush-hush"#.into());
    assert_eq!(failure(&fixture, &Host::of(&node), &check).await, None);
    let check = Ready::Command(r#"echo "$KEY"; false"#.into());
    let why = failure(&fixture, &Host::of(&node), &check).await.unwrap();
    assert!(why.ends_with("its output ends:\n********"), "{why}");
}

fn assert_stored_nowhere(fixture: &Fixture, node: &Resource, words: &str) {
    for file in fs::read_dir(fixture.path(node)).unwrap().map(|entry| entry.unwrap().path()) {
        let text = fs::read_to_string(&file).unwrap_or_default();
        assert!(file.ends_with("log") || !text.contains(words), "{file:?}");
    }
}

#[tokio::test]
async fn logs_mask_every_secret_that_a_node_has_had_and_none_is_stored() {
    let variables = [("TOKEN", "hush-first"), ("LENT", "hush-lent"), ("PEM", "hush-é\n}\nhush-2")];
    let mut fixture = Fixture::with(json!({ "pass_env": ["LENT"] }), &variables);
    let pool = json!({
        "env": { "KEY": { "env": "TOKEN" }, "PLAIN": "shown" },
        "files": [{ "path": "pem", "content": { "env": "PEM" } }],
        "setup": r#"echo "$KEY<$LENT>$PLAIN"; cat pem; printf '\377\n'"#,
    });
    let node = fixture.boot(pool.clone()).await;
    fixture.stop(&node).await;
    let variables = [("TOKEN", "hush-second"), ("PEM", "hush-é\n}\nhush-3")];
    fixture.driver = open(json!({ "dir": fixture.dir }), &variables).unwrap();
    fixture.start(&node).await;
    assert_eq!(fixture.update(&node, pool).await, Probe::Passed);
    fixture.stop(&node).await;

    fixture.driver = open(json!({ "dir": fixture.dir }), &[]).unwrap();
    let mut logs = Vec::new();
    fixture.access().logs(&Host::of(&node), Default::default(), &mut logs).await.unwrap();
    let run = |existing| {
        [format!("********<{existing}>shown\n********\n}}\n********").as_bytes(), b"\xff\n"]
            .concat()
    };
    assert_eq!(logs, [run("********"), run("")].concat(), "{}", String::from_utf8_lossy(&logs));
    assert_stored_nowhere(&fixture, &node, "hush");
}
