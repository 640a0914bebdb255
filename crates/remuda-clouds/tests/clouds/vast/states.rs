//! What an instance's row means, and when one counts as gone.

use remuda_core::driver::{ErrorKind, Resource, Status};
use remuda_testkit::fake::{Reply, Request, Server};
use serde_json::{Value, json};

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
        (off_with(json!({ "is_bid": true, "intended_status": "running" })), "Stopped queued"),
        (
            off_with(json!({ "is_bid": true, "min_bid": 9, "intended_status": "running" })),
            "Stopped preempted",
        ),
        (json!({ "is_bid": true, "min_bid": 9 }), "Active"),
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

/// A server that, like Vast.ai, refuses a call which comes straight after one that it served.
fn wanting_pauses(serve: impl Fn(&Request) -> Value + Send + 'static) -> Server {
    let mut last_served = String::new();
    Server::answering(move |request| {
        let endpoint = request.segments()[..3].join("/");
        if std::mem::take(&mut last_served) == endpoint {
            return Reply::text(429, "API requests too frequent");
        }
        last_served = endpoint;
        Reply::json(200, serve(request))
    })
}

#[tokio::test]
async fn a_listing_of_several_pages_ends_although_each_needs_a_pause() {
    let server = wanting_pauses(|request| {
        let id = request.param("after_token").map_or(1, |it| it.parse::<u32>().unwrap() + 1);
        json!({ "instances": [{ "id": id }], "next_token": (id < 3).then(|| id.to_string()) })
    });
    let listed =
        driver_at(server.url(), json!({})).list("instance", &query(&["1", "2", "3"])).await;
    assert_eq!(Vec::from_iter(listed.unwrap().into_iter().map(|it| it.id)), ["1", "2", "3"]);
}

#[tokio::test]
async fn many_deleted_instances_are_confirmed_in_a_few_listings_and_each_once() {
    let server = wanting_pauses(|request| match request.path.as_str() {
        "/api/v1/instances/" => json!({ "instances": [] }),
        _ => json!({ "instances": null }),
    });
    let ids = Vec::from_iter((1..=13).map(|id| id.to_string()));
    let query = query(&Vec::from_iter(ids.iter().map(String::as_str)));
    let driver = driver_at(server.url(), json!({}));
    let first = driver.list("instance", &query).await;
    assert_eq!(first.unwrap_err().kind, ErrorKind::Throttled(None));
    let before = server.requests().len();
    assert_eq!(driver.list("instance", &query).await, Ok(Vec::new()));
    let paths = server.requests().into_iter().skip(before).map(|it| it.path);
    assert_eq!(Vec::from_iter(paths), ["/api/v1/instances/", "/api/v0/instances/13/"]);
}
