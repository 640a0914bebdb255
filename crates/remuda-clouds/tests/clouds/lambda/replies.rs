//! Refusals, and replies that are not as documented.

use std::time::Duration;

use remuda_core::driver::{ErrorKind, Status};
use remuda_testkit::fake::lambda::{GPU_TYPE, JUPYTER_TOKEN};
use remuda_testkit::fake::{Reply, Server};
use serde_json::{Value, json};

use super::{Node, driver_at};
use crate::by_hand::{self, query};

#[tokio::test]
async fn a_refused_launch_is_told_by_its_code() {
    let node = Node::prepared(json!({}), json!({})).await;
    node.cloud.account().sold_out.push(GPU_TYPE.to_owned());
    assert_eq!(node.launch().await.unwrap_err().kind, ErrorKind::Capacity);
    node.cloud.account().instance_limit = 0;
    assert_eq!(node.launch().await.unwrap_err().kind, ErrorKind::Quota);
    node.cloud.account().launch_interval = Duration::from_secs(100);
    assert!(matches!(node.launch().await.unwrap_err().kind, ErrorKind::Throttled(Some(_))));
    node.cloud.account().is_active = false;
    assert_eq!(node.launch().await.unwrap_err().kind, ErrorKind::Denied);
    for placement in
        [json!({ "type": "gpu_9x" }), json!({ "image": "dos" }), json!({ "key_name": "no" })]
    {
        let error = Node::prepared(json!({}), placement).await.launch().await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Invalid, "{error}");
    }
}

#[tokio::test]
async fn a_repeated_delete_finds_nothing() {
    let node = Node::prepared(json!({}), json!({})).await;
    for (kind, part) in [("ssh-key", "key"), ("firewall-ruleset", "firewall-ruleset")] {
        let made = [node.made[part].clone()];
        node.driver.delete(kind, &made).await.unwrap();
        assert_eq!(node.driver.delete(kind, &made).await.unwrap_err().kind, ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn a_launch_with_an_unclear_answer_is_in_doubt() {
    let node = Node::prepared(json!({}), json!({})).await;
    let error = |code| json!({ "error": { "code": code, "message": "No." } });
    for reply in [
        Reply::json(400, error("provider/internal-unavailable")),
        Reply::json(409, error("global/internal-error")),
        Reply::json(200, json!({ "data": { "instance_ids": [] } })),
        Reply::json(200, json!({ "data": null })),
        Reply::text(200, "<html>"),
    ] {
        let server = Server::answering(move |_| reply.clone());
        let request = by_hand::request(&node.blueprint, "machine", &node.made);
        assert_eq!(
            driver_at(server.url()).create(&request).await.unwrap_err().kind,
            ErrorKind::Unknown
        );
    }
}

#[tokio::test]
async fn only_an_instance_that_lambda_has_ended_is_gone() {
    let status_of = async |fields: Value| {
        let page = json!({ "data": [by_hand::merged(json!({ "id": "a" }), fields)] });
        let server = Server::answering(move |_| Reply::json(200, page.clone()));
        driver_at(server.url()).list("instance", &query(&["a"])).await.unwrap().remove(0).status
    };
    for (status, ip, expected) in [
        (json!("active"), json!("203.0.113.1"), Status::Active),
        (json!("active"), json!(null), Status::Pending),
        (json!("active"), json!(""), Status::Pending),
        (json!("migrating"), json!("203.0.113.1"), Status::Pending),
        (json!(null), json!(null), Status::Pending),
        (json!("terminating"), json!(null), Status::Deleting),
        (json!("terminated"), json!(null), Status::Gone),
        (json!("preempted"), json!(null), Status::Stopped),
    ] {
        assert_eq!(status_of(json!({ "status": status, "ip": ip, "tags": null })).await, expected);
    }
    let over = json!({ "status": "preempted", "actions": { "terminate": { "available": false } } });
    assert_eq!(status_of(over).await, Status::Gone);
}

#[tokio::test]
async fn a_listing_follows_a_page_token_and_one_that_cannot_be_read_is_not_quoted() {
    let server = Server::answering(|request| match request.param("page_token") {
        None => Reply::json(200, json!({ "data": [{ "id": "a" }], "page_token": "next" })),
        Some(_) => Reply::json(200, json!({ "data": [{ "id": "b" }], "page_token": null })),
    });
    let listed = driver_at(server.url()).list("instance", &query(&["a", "b"])).await.unwrap();
    assert_eq!(listed.len(), 2);
    for reply in [
        Reply::json(200, json!({ "data": [{ "id": "a", "tags": JUPYTER_TOKEN }] })),
        Reply::json(200, json!({ "data": null })),
        Reply::text(404, format!("<html>{JUPYTER_TOKEN}")),
        Reply::json(404, json!({ "error": { "code": "global/not-found", "message": "No." } })),
    ] {
        let server = Server::answering(move |_| reply.clone());
        let error = driver_at(server.url()).list("instance", &query(&["a"])).await.unwrap_err();
        assert!(
            error.kind != ErrorKind::NotFound && !error.message.contains(JUPYTER_TOKEN),
            "{error}"
        );
    }
}
