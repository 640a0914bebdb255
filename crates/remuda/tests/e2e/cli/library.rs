//! The public library.

use std::sync::{Arc, Mutex};

use remuda::{ErrorKind, Fleet};
use remuda_testkit::user::User;

use super::user;

fn fleet(user: &User, setup: &str) -> Fleet {
    let file = serde_json::json!({
        "fleet": "demo",
        "clouds": { "local": { "kind": "local", "dir": user.local_cloud() } },
        "pools": { "work": { "count": 2, "from": [{ "cloud": "local" }], "setup": setup } },
    });
    Fleet::parse(&file.to_string()).unwrap().with_state(user.path("ledger.db"))
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

#[test]
fn a_fleet_goes_up_and_down_and_tells_of_it() {
    let user = user("");
    let ready = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&ready);
    let fleet = fleet(&user, "true").on_event(move |event| {
        seen.lock().unwrap().extend(event.node.clone().filter(|_| event.kind == "node_ready"));
    });
    // Spawned, since callers depend on the futures being `Send`.
    let work = async move { (fleet.up().await.unwrap(), fleet.down().await.unwrap()).0 };
    let nodes = block_on(async { tokio::spawn(work).await.unwrap() });
    ready.lock().unwrap().sort();
    assert_eq!(
        *ready.lock().unwrap(),
        nodes.iter().map(|node| node.name.as_str()).collect::<Vec<_>>()
    );
    assert!(nodes.len() == 2 && nodes[0].private_ip.unwrap().is_loopback());
    user.assert_nothing_local();
}

#[test]
fn a_fleet_is_stopped_and_started_with_the_same_machines() {
    let user = user("");
    let fleet = fleet(&user, "true");
    let work = async move {
        assert_eq!(fleet.start(&[]).await.unwrap_err().kind(), ErrorKind::BadInput);
        let before = fleet.up().await.unwrap();
        assert_eq!(fleet.stop(&["wrok"]).await.unwrap_err().kind(), ErrorKind::BadInput);
        fleet.stop(&[]).await.unwrap();
        let started = fleet.start(&["work-1"]).await.unwrap();
        assert_eq!(Vec::from_iter(started.iter().map(|node| &node.id)), [&before[1].id]);
        fleet.down().await.unwrap();
    };
    block_on(async { tokio::spawn(work).await.unwrap() });
    user.assert_nothing_local();
}

#[test]
fn errors_have_a_kind_and_a_failed_scope_cleans_up() {
    assert_eq!(Fleet::parse("fleet: x").unwrap_err().kind(), ErrorKind::BadInput);
    let user = user("");
    let error = block_on(fleet(&user, "test $REMUDA_NODE = work-0").run(|_| async {})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert!(error.to_string().starts_with("pool `work` has 1 of 2 nodes ready"), "{error}");
    user.assert_nothing_local();
}

#[test]
fn a_scope_returns_what_its_work_does() {
    let user = user("");
    assert_eq!(block_on(fleet(&user, "true").run(|nodes| async move { nodes.len() })).unwrap(), 2);
    user.assert_nothing_local();
}

#[test]
fn a_scope_that_is_cancelled_cleans_up_before_its_runtime_ends() {
    for (setup, cancel_on) in [("true", "node_ready"), ("sleep 600", "resource_created")] {
        let user = user("");
        let cancel = Arc::new(tokio::sync::Notify::new());
        let trigger = Arc::clone(&cancel);
        let fleet = fleet(&user, setup).on_event(move |event| {
            if event.kind == cancel_on {
                trigger.notify_one();
            }
        });
        block_on(async {
            tokio::select! {
                ended = fleet.run(|_| std::future::pending::<()>()) => panic!("{ended:?}"),
                () = cancel.notified() => {}
            }
        });
        assert!(user.local_cloud().exists());
        user.assert_nothing_local();
    }
}

#[test]
fn a_scope_ends_with_its_fleets_time() {
    let user = user("");
    let file = serde_json::json!({
        "fleet": "demo",
        "ttl": "3s",
        "clouds": { "local": { "kind": "local", "dir": user.local_cloud() } },
        "pools": { "work": { "from": [{ "cloud": "local" }] } },
    });
    let fleet = Fleet::parse(&file.to_string()).unwrap().with_state(user.path("ledger.db"));
    let error = block_on(fleet.run(|_| std::future::pending::<()>())).unwrap_err();
    assert!(error.to_string().contains("its time ran out"), "{error}");
    user.assert_nothing_local();
}

#[test]
fn a_scope_that_is_refused_leaves_a_fleet_that_is_up_alone() {
    let user = user("");
    let live = fleet(&user, "true");
    let before = block_on(live.up()).unwrap();
    let env = serde_json::json!({ "KEY": { "env": "REMUDA_TEST_NEVER_SET" } });
    let file = serde_json::json!({
        "fleet": "demo",
        "clouds": { "local": { "kind": "local", "dir": user.local_cloud() } },
        "pools": { "work": { "count": 2, "from": [{ "cloud": "local" }], "env": env } },
    });
    let refused = Fleet::parse(&file.to_string()).unwrap().with_state(user.path("ledger.db"));
    assert_eq!(block_on(refused.run(|_| async {})).unwrap_err().kind(), ErrorKind::BadInput);
    let after = block_on(live.up()).unwrap();
    block_on(live.down()).unwrap();
    assert_eq!(format!("{after:?}"), format!("{before:?}"));
}
