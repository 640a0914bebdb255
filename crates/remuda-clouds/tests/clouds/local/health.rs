use std::fs;
use std::net::TcpListener;
use std::time::SystemTime;

use remuda_core::driver::{Health, Host, Probe, Resource, Update};
use remuda_core::spec::Ready;
use serde_json::json;

use super::bench::{Bench, eventually, open, update_to};

async fn failure(bench: &Bench, host: &Host, check: &Ready) -> Option<String> {
    match bench.access().health(host, check).await {
        Health::Healthy => None,
        Health::Failing(why) => Some(why),
        Health::Unreachable(why) => panic!("{why}"),
    }
}

#[tokio::test]
async fn a_start_that_keeps_failing_is_unhealthy_until_it_stays_up() {
    let bench = Bench::new();
    let start = "[ -e fixed ] || { echo no GPU; exit 3; }; echo up; exec sleep 600";
    let (node, quitter) =
        (bench.boot(json!({ "start": start })).await, bench.boot(json!({ "start": "true" })).await);
    let host = Host::of(&node);
    let why = eventually(async || failure(&bench, &host, &Ready::Booted).await).await;
    assert!(
        why.starts_with("`start` keeps exiting with status 3") && why.contains("no GPU"),
        "{why}"
    );
    eventually(async || (bench.logs(&quitter).await.lines().count() > 1).then_some(())).await;
    assert_eq!(failure(&bench, &Host::of(&quitter), &Ready::Booted).await, None);

    bench.output(&node, &["touch", "fixed"]);
    bench.await_log(&node, "up\n").await;
    let exits = fs::File::open(bench.path(&node).join("start.status")).unwrap();
    exits.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(failure(&bench, &host, &Ready::Booted).await, None);
}

#[tokio::test]
async fn a_missing_volume_is_unhealthy_until_a_restart() {
    let bench = Bench::new();
    let pool = json!({ "volumes": [{ "name": "data", "size": 1 }] });
    let node = bench.boot(pool.clone()).await;
    let update = Update { restarts: true, ..update_to(pool) };
    let host = Host { volumes: update.boot.volumes.clone(), ..Host::of(&node) };
    assert_eq!(failure(&bench, &host, &Ready::Booted).await, None);

    bench.output(&node, &["rm", "volumes/data"]);
    let why = failure(&bench, &host, &Ready::Booted).await.unwrap();
    assert!(why.starts_with("the volume `data` is missing"), "{why}");
    bench.access().update(&host, &update).await.unwrap();
    assert_eq!(bench.verdict(&node, &Ready::Booted).await, Probe::Passed);
    assert_eq!(failure(&bench, &host, &Ready::Booted).await, None);
}

#[tokio::test]
async fn a_service_that_hangs_is_unhealthy() {
    let bench = Bench::new();
    let node = bench.boot(json!({})).await;
    let silent = TcpListener::bind((node.private_ip.as_deref().unwrap(), 0)).unwrap();
    let check = Ready::Http(format!("http://localhost:{}/", silent.local_addr().unwrap().port()));
    let why = failure(&bench, &Host::of(&node), &check).await.unwrap();
    assert!(why.ends_with("did not answer in 4 s"), "{why}");
}

#[tokio::test]
async fn a_check_has_the_nodes_secrets_even_if_remuda_has_not() {
    let mut bench = Bench::with(json!({}), &[("TOKEN", "hush-hush")]);
    let node = bench.boot(json!({ "env": { "KEY": { "env": "TOKEN" } } })).await;
    bench.driver = open(json!({ "dir": bench.dir }), &[]).unwrap();
    let check = Ready::Command(r#"test "$KEY" = hush-hush"#.into());
    assert_eq!(failure(&bench, &Host::of(&node), &check).await, None);
    let check = Ready::Command(r#"echo "$KEY"; false"#.into());
    let why = failure(&bench, &Host::of(&node), &check).await.unwrap();
    assert!(why.ends_with("its output ends:\n********"), "{why}");
}

fn assert_stored_nowhere(bench: &Bench, node: &Resource, words: &str) {
    for file in fs::read_dir(bench.path(node)).unwrap().map(|entry| entry.unwrap().path()) {
        let text = fs::read_to_string(&file).unwrap_or_default();
        assert!(file.ends_with("log") || !text.contains(words), "{file:?}");
    }
}

#[tokio::test]
async fn logs_mask_every_secret_that_a_node_has_had_and_none_is_stored() {
    let variables = [("TOKEN", "hush-first"), ("LENT", "hush-lent"), ("PEM", "hush-é\n}\nhush-2")];
    let mut bench = Bench::with(json!({ "pass_env": ["LENT"] }), &variables);
    let pool = json!({
        "env": { "KEY": { "env": "TOKEN" }, "PLAIN": "shown" },
        "files": [{ "path": "pem", "content": { "env": "PEM" } }],
        "setup": r#"echo "$KEY<$LENT>$PLAIN"; cat pem; printf '\377\n'"#,
    });
    let node = bench.boot(pool.clone()).await;
    bench.stop(&node).await;
    let variables = [("TOKEN", "hush-second"), ("PEM", "hush-é\n}\nhush-3")];
    bench.driver = open(json!({ "dir": bench.dir }), &variables).unwrap();
    bench.start(&node).await;
    assert_eq!(bench.update(&node, pool).await, Probe::Passed);
    bench.stop(&node).await;

    bench.driver = open(json!({ "dir": bench.dir }), &[]).unwrap();
    let mut logs = Vec::new();
    bench.access().logs(&Host::of(&node), &mut logs).await.unwrap();
    let run = |existing| {
        [format!("********<{existing}>shown\n********\n}}\n********").as_bytes(), b"\xff\n"]
            .concat()
    };
    assert_eq!(logs, [run("********"), run("")].concat(), "{}", String::from_utf8_lossy(&logs));
    assert_stored_nowhere(&bench, &node, "hush");
}
