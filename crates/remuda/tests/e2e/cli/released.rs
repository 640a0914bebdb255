//! A fleet that the release of ledger format 1 brought up.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use remuda_core::Clock;
use remuda_core::state::Goal;
use remuda_core::store::Store;
use remuda_ledger::Ledger;
use remuda_testkit::user::User;
use serde_json::{Value, json};

use super::user;

const LEDGER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../remuda-ledger/tests/released/1.db");

/// The file of that ledger's fleet `kept`.
const FILE: &str = r#"
fleet: kept
ttl: 8h
budget: { hourly: 20, total: 100 }
vars: { greeting: "it's", size: 3 }
pools:
  head:
    from: [{ cloud: local, price: 1.5 }]
    volumes: [{ name: data, size: 1GiB, keep: true }]
    setup: echo {{ vars.greeting | quote }}
    start: sleep 600
    ready: { command: "true" }
  broken:
    after: [head]
    from: [{ cloud: local, price: 1 }]
    setup: exit 7
    on_failure: keep
"#;

/// Moves the fleet to this user's home and to the present. Its nodes, shapes and records stay as
/// they were written.
async fn inherit_ledger(user: &User) {
    fs::copy(LEDGER, user.path("ledger.db")).unwrap();
    let ledger = Ledger::open(&user.path("ledger.db")).await.unwrap();
    let (mut store, now) = (ledger.fleet("kept"), Clock::system().now());
    let mut stored = store.load().await.unwrap();
    store.swap_goal(&Goal { until: None, ..stored.goal.unwrap() }).await.unwrap();
    let account = format!("local {}", user.local_cloud().canonicalize().unwrap().display());
    stored.state.clouds.update(&"local".to_owned(), |binding| binding.account = account);
    stored.state.terms.update(&(), |term| term.began = now);
    for token in stored.state.intents.keys().copied().collect::<Vec<_>>() {
        stored.state.intents.update(&token, |intent| intent.purchase = None);
    }
    assert!(store.try_lock(now).await.unwrap());
    store.commit(&stored.state.take_changes().unwrap(), &[]).await.unwrap();
    store.release().await;
}

/// Writes the head's directories as that release did, with `supervisor` as its first process.
fn inherit_head(user: &User, supervisor: u32) {
    let volume = user.local_cloud().join("volumes/kept.nkn4fm9f4876.9t8dd7wj3c8r.keep");
    let node = user.local_cloud().join("nodes/kept.nkn4fm9f4876.wkrrhbeg2bt9");
    fs::create_dir_all(volume.join("files")).unwrap();
    fs::create_dir_all(node.join("files/volumes")).unwrap();
    symlink(volume.join("files"), node.join("files/volumes/data")).unwrap();
    let store = |path: &Path, value: Value| fs::write(path, value.to_string()).unwrap();
    let mark = |token: &str, part: &str, keep: bool| {
        json!({
            "owner": "nkn4fm9f4876", "fleet": "kept", "token": token,
            "part": part, "pool": "head", "index": 0, "keep": keep,
        })
    };
    store(&volume.join("mark.json"), mark("9t8dd7wj3c8r", "volume-data", true));
    let record = json!({
        "mark": mark("wkrrhbeg2bt9", "machine", false),
        "address": "127.114.186.57",
        "public": true,
        "variables": {},
        "env": {},
        "settings": { "name": "kept-head-0" },
    });
    store(&node.join("node.json"), record);
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let stat = fs::read_to_string(format!("/proc/{supervisor}/stat")).unwrap();
    let started = format!("{}/{}", boot.trim(), stat.split(' ').nth(21).unwrap());
    store(&node.join("supervisor.json"), json!({ "pid": supervisor, "started": started }));
    fs::write(node.join("setup.status"), "0\n").unwrap();
}

#[tokio::test]
async fn a_plan_for_its_unchanged_file_leaves_its_node_and_volume_alone() {
    let user = user(FILE);
    let mut supervisor = user.command("sleep").arg("600").spawn().unwrap();
    inherit_head(&user, supervisor.id());
    inherit_ledger(&user).await;
    let plan = user.remuda("plan --state ledger.db --json").exits(0).json();
    supervisor.kill().and_then(|()| supervisor.wait()).unwrap();

    // The node of `broken` never came up, and is tried again.
    let nodes = plan["nodes"].as_array().unwrap();
    assert!(!nodes.is_empty() && nodes.iter().all(|node| node["pool"] == "broken"), "{plan}");
    assert!(
        plan["resources"].as_array().unwrap().iter().all(|it| it["kind"] != "volume"),
        "{plan}"
    );
    assert!(!plan["erased"].to_string().contains("head-0"), "{plan}");
}
