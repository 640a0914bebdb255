//! What an instance's row means, and when one counts as gone.

use std::sync::atomic::{AtomicUsize, Ordering};

use remuda_core::driver::{ErrorKind, Resource, Status};
use remuda_testkit::fake::{Reply, Server};
use serde_json::json;

use super::{Bench, driver_at, show};
use crate::by_hand::{merged, query};

fn summary(machine: &Resource) -> String {
    let state = match &machine.status {
        Status::Failed(error) => format!("Failed {:?}", error.kind),
        status => format!("{status:?}"),
    };
    let flags = [
        (machine.is_billed_stopped, " billed"),
        (machine.is_preempted, " preempted"),
        (machine.is_start_queued, " queued"),
    ];
    flags.iter().filter(|(is_set, _)| *is_set).fold(state, |all, (_, flag)| all + *flag)
}

#[tokio::test]
async fn no_state_is_gone_and_none_quotes_what_the_host_wrote() {
    let bench = Bench::new(json!({}));
    let id = bench.rent(json!({})).await.unwrap().id;
    let off =
        json!({ "actual_status": "exited", "cur_state": "stopped", "intended_status": "stopped" });
    let off_with = |more| merged(off.clone(), more);
    let saying = |state: &str, words: &str| json!({ "actual_status": state, "status_msg": words });
    for (fields, expected) in [
        (json!({}), "Active"),
        (json!({ "ports": null }), "Pending"),
        (json!({ "public_ipaddr": "-oProxyCommand=x" }), "Pending"),
        (json!({ "actual_status": null, "cur_state": "stopped" }), "Pending"),
        (json!({ "actual_status": "hibernating", "disk_space": "x", "ports": [1] }), "Pending"),
        (saying("loading", "hush"), "Pending"),
        (saying("loading", "hush: manifest unknown"), "Failed Invalid"),
        (saying("created", "hush: OCI runtime create failed"), "Failed Capacity"),
        (saying("offline", "hush"), "Failed Capacity"),
        (saying("exited", "hush"), "Stopped billed"),
        (json!({ "intended_status": "stopped" }), "Stopping"),
        (off_with(json!({ "min_bid": 9 })), "Stopped"),
        (off_with(json!({ "intended_status": "running" })), "Stopped queued"),
        (off_with(json!({ "is_bid": true })), "Stopped"),
        (off_with(json!({ "is_bid": true, "min_bid": 9 })), "Stopped preempted"),
    ] {
        show(&bench.cloud, &id, fields.clone());
        let machine = bench.listed(&id).await;
        assert_eq!(summary(&machine), expected, "{fields}");
        assert!(!format!("{machine:?}").contains("hush"), "{machine:?}");
    }
}

#[tokio::test]
async fn an_unlisted_instance_is_gone_only_if_vast_says_so() {
    for (status, body, expected) in [
        (200, r#"{"instances":null}"#, Ok(0)),
        (404, r#"{"error":"no_such_instance"}"#, Ok(0)),
        (200, r#"{"instances":{"id":7}}"#, Ok(1)),
        (200, r#"{"instances":[]}"#, Err(ErrorKind::Unknown)),
        (200, r#"{"success":false,"instances":null}"#, Err(ErrorKind::Unknown)),
        (200, "{}", Err(ErrorKind::Unknown)),
        (200, "null", Err(ErrorKind::Unknown)),
        (404, "<html>Not found</html>", Err(ErrorKind::Invalid)),
        (404, r#"{"error":"auth_error","msg":"Invalid user key"}"#, Err(ErrorKind::Denied)),
    ] {
        let server = Server::answering(move |request| match request.path.as_str() {
            "/api/v1/instances/" => Reply::json(200, json!({ "instances": [] })),
            _ => Reply::text(status, body),
        });
        let listed = driver_at(server.url(), json!({})).list("instance", &query(&["7"])).await;
        assert_eq!(listed.map(|all| all.len()).map_err(|it| it.kind), expected, "{body}");
    }
}

#[tokio::test]
async fn listings_that_may_each_ask_for_one_id_confirm_them_all_in_the_end() {
    let asked = AtomicUsize::new(0);
    let server = Server::answering(move |request| {
        if request.path == "/api/v1/instances/" {
            asked.store(0, Ordering::Relaxed);
            return Reply::json(200, json!({ "instances": [] }));
        }
        match asked.fetch_add(1, Ordering::Relaxed) {
            0 => Reply::json(200, json!({ "instances": null })),
            _ => Reply::text(429, "API requests too frequent"),
        }
    });
    let (driver, query) = (driver_at(server.url(), json!({})), query(&["1", "2", "3"]));
    let mut outcomes = Vec::new();
    for _ in 0..3 {
        outcomes.push(driver.list("instance", &query).await.map_err(|it| it.kind));
    }
    let throttled = Err(ErrorKind::Throttled(None));
    assert_eq!(outcomes, [throttled.clone(), throttled, Ok(Vec::new())]);
}
