//! Refusals, and replies that say less than they should.

use remuda_core::driver::{Create, Driver, ErrorKind, Inputs, Power, Resource, Status};
use remuda_testkit::fake::nebius::{GPU_TYPE, SUBNET};
use remuda_testkit::fake::{Reply, Server};
use serde_json::{Value, json};

use super::{driver_at, unthrottled};
use crate::by_hand::{self, query};

fn create_of(driver: &dyn Driver, part: &str) -> Create {
    let placement = json!({ "cloud": "neb", "type": GPU_TYPE });
    let blueprint = by_hand::build(driver, json!({}), placement).unwrap();
    let group = |name: &str| (name.to_owned(), Resource::new(name, None, Status::Active));
    by_hand::request(&blueprint, part, &Inputs::from(["peers", "ports"].map(group)))
}

/// A cloud with one subnet, which answers a create as `answer` says.
fn answering(answer: impl Fn(Value) -> Reply + Send + 'static) -> Server {
    Server::answering(move |request| match request.method.as_str() {
        "GET" => Reply::json(200, json!({ "items": [{ "metadata": { "id": SUBNET } }] })),
        _ => answer(request.json()),
    })
}

#[tokio::test]
async fn a_429_is_capacity_quota_or_throttling_as_its_detail_or_its_words_say() {
    let with = |sort: &str| json!({ "code": 8, "message": "no", "details": [{ sort: {} }] });
    let plain = |code: u8, message: &str| json!({ "code": code, "message": message });
    for (status, body, kind) in [
        (429, with("notEnoughResources"), ErrorKind::Capacity),
        (429, with("quotaFailure"), ErrorKind::Quota),
        (429, with("tooManyRequests"), ErrorKind::Throttled(None)),
        (429, plain(8, "Not enough resources"), ErrorKind::Capacity),
        (429, plain(8, "Too many requests"), ErrorKind::Throttled(None)),
        (429, plain(8, "exhausted"), ErrorKind::Quota),
        (429, json!("<html>"), ErrorKind::Throttled(None)),
        (400, plain(9, "the tenant is suspended"), ErrorKind::Balance),
        (400, plain(9, "the image needs a larger disk"), ErrorKind::Invalid),
        (400, plain(9, "the allocation is already assigned"), ErrorKind::Busy),
        (404, plain(5, "no such image"), ErrorKind::Invalid),
        (409, plain(6, "exists"), ErrorKind::Exists),
        (503, plain(14, "Not enough resources"), ErrorKind::Unknown),
        (200, json!({}), ErrorKind::Unknown),
    ] {
        let reply = Reply::json(status, body.clone());
        let cloud = answering(move |_| reply.clone());
        let driver = driver_at(cloud.url());
        let error = driver.create(&create_of(&*driver, "machine")).await.unwrap_err();
        assert_eq!(error.kind, kind, "{body}: {error}");
    }
}

#[tokio::test]
async fn a_refusal_does_not_repeat_the_user_data() {
    let cloud = answering(|body| {
        let message = format!("bad value {}", body["spec"]["cloudInitUserData"].as_str().unwrap());
        Reply::json(400, json!({ "code": 3, "message": message }))
    });
    let driver = driver_at(cloud.url());
    let error = driver.create(&create_of(&*driver, "machine")).await.unwrap_err();
    assert_eq!(error.message, "bad value [hidden] (400)");
}

#[tokio::test]
async fn a_repeated_create_makes_nothing_more() {
    let cloud = unthrottled();
    let driver = driver_at(cloud.url());
    let request = create_of(&*driver, "peers");
    assert_eq!(driver.create(&request).await.unwrap(), driver.create(&request).await.unwrap());
    assert_eq!(cloud.account().inventory()["security-group"].len(), 1);
}

#[tokio::test]
async fn only_nebius_s_own_not_found_makes_an_instance_gone() {
    let own = json!({ "metadata": { "id": "i" }, "status": { "state": "HIBERNATING" } });
    for (reply, expected) in [
        (Reply::json(404, json!({ "code": 5, "message": "not found" })), Some(vec![])),
        (Reply::json(200, own), Some(vec![Status::Pending])),
        (Reply::text(404, "<html>Not found</html>"), None),
        (Reply::json(200, json!({})), None),
        (Reply::json(200, Value::Null), None),
    ] {
        let cloud = Server::answering(move |request| match request.path.ends_with("/i") {
            true => reply.clone(),
            false => Reply::json(200, json!({})),
        });
        let listed = driver_at(cloud.url()).list("instance", &query(&["i"])).await;
        assert_eq!(listed.ok().map(|all| all.into_iter().map(|it| it.status).collect()), expected);
    }
}

#[tokio::test]
async fn a_bad_request_names_the_field_that_is_wrong() {
    let violation = json!({ "field": "spec.filesystems[0].mount_tag", "message": "is required" });
    let details = json!([{ "badRequest": { "violations": [violation] } }]);
    let body = json!({ "code": 3, "message": "invalid argument", "details": details });
    let cloud = answering(move |_| Reply::json(400, body.clone()));
    let driver = driver_at(cloud.url());
    let error = driver.create(&create_of(&*driver, "machine")).await.unwrap_err();
    assert_eq!(
        (error.kind, &*error.message),
        (ErrorKind::Invalid, "invalid argument: spec.filesystems[0].mount_tag: is required (400)")
    );
}

#[tokio::test]
async fn a_429_without_a_reason_does_not_end_a_stop() {
    for (power, state, kind) in [
        (Power::Off, "RUNNING", ErrorKind::Throttled(None)),
        (Power::On, "STOPPED", ErrorKind::Quota),
    ] {
        let cloud = Server::answering(move |request| match request.method.as_str() {
            "GET" => {
                Reply::json(200, json!({ "metadata": { "id": "i" }, "status": { "state": state } }))
            }
            _ => Reply::json(429, json!({ "code": 8, "message": "exhausted" })),
        });
        let machine = Resource::new("i", None, Status::Active);
        assert_eq!(driver_at(cloud.url()).set_power(&machine, power).await.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn a_disk_that_another_instance_reads_is_attached_and_is_not_deleted() {
    let status = json!({ "state": "READY", "readOnlyAttachments": ["theirs"] });
    let disk = json!({ "metadata": { "id": "d" }, "status": status });
    let cloud = Server::answering(move |request| match request.path.ends_with("/d") {
        true => Reply::json(200, disk.clone()),
        false => Reply::json(200, json!({ "items": [disk] })),
    });
    let driver = driver_at(cloud.url());
    let listed = driver.list("disk", &query(&["d"])).await.unwrap();
    assert_eq!(listed[0].attached_to.as_deref(), Some("theirs"));
    let seen_free = Resource::new("d", None, Status::Active);
    assert_eq!(driver.delete("disk", &[seen_free]).await.unwrap_err().kind, ErrorKind::Busy);
    assert!(cloud.requests().iter().all(|request| request.method == "GET"));
}
