//! Refusals, operations, and replies that say less than they should.

use remuda_core::driver::{ErrorKind, Status};
use remuda_testkit::fake::gcp::{GPU_TYPE, ZONES};
use remuda_testkit::fake::{Reply, Request, Server};
use serde_json::{Value, json};

use super::{driver_at, launch, unthrottled};
use crate::by_hand::query;

/// A region with one zone, which answers all else as `answer` says.
fn answering(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Server {
    Server::answering(move |request| match request.path.ends_with("/regions/us-central1") {
        true => Reply::json(200, json!({ "zones": [ZONES[0]] })),
        false => answer(request),
    })
}

fn refusal(status: u16, reason: &str, message: &str) -> Reply {
    Reply::json(
        status,
        json!({ "error": { "message": message, "errors": [{ "reason": reason }] } }),
    )
}

fn failed(status: u16, code: &str, message: &str) -> Reply {
    let error = json!({ "errors": [{ "code": code, "message": message }] });
    let done =
        json!({ "name": "o", "status": "DONE", "httpErrorStatusCode": status, "error": error });
    Reply::json(200, done)
}

#[tokio::test]
async fn a_refusal_means_what_its_reason_says_in_a_reply_or_in_an_operation() {
    let unpaid = json!({ "message": "no", "details": [{ "reason": "BILLING_DISABLED" }] });
    for (reply, kind) in [
        (refusal(403, "rateLimitExceeded", "Quota exceeded"), ErrorKind::Throttled(None)),
        (refusal(403, "quotaExceeded", "Quota 'CPUS' exceeded"), ErrorKind::Quota),
        (refusal(403, "forbidden", "Required 'compute.x' permission"), ErrorKind::Denied),
        (refusal(403, "forbidden", "Project p has billing disabled."), ErrorKind::Balance),
        (Reply::json(403, json!({ "error": unpaid })), ErrorKind::Balance),
        (refusal(404, "notFound", "no such image"), ErrorKind::Invalid),
        (refusal(409, "alreadyExists", "exists"), ErrorKind::Exists),
        (refusal(400, "resourceNotReady", "not ready"), ErrorKind::Busy),
        (refusal(503, "backendError", "try again"), ErrorKind::Unknown),
        (failed(503, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "full"), ErrorKind::Capacity),
        (failed(400, "UNSUPPORTED_OPERATION", "It was preempted"), ErrorKind::Capacity),
        (failed(403, "QUOTA_EXCEEDED", "Quota 'SSD_TOTAL_GB' exceeded"), ErrorKind::Quota),
        (failed(503, "INTERNAL_ERROR", "try again"), ErrorKind::Unknown),
        (Reply::json(200, json!({})), ErrorKind::Unknown),
    ] {
        let body = reply.body.clone();
        let cloud = answering(move |_| reply.clone());
        let driver = driver_at(cloud.url());
        let request = launch(&*driver, json!({ "type": GPU_TYPE, "zone": ZONES[0] }));
        assert_eq!(driver.create(&request).await.unwrap_err().kind, kind, "{body}");
    }
}

#[tokio::test]
async fn a_refusal_does_not_repeat_the_user_data() {
    for refuse in [refusal, failed] {
        let cloud = answering(move |request| {
            let sent = request.json()["metadata"]["items"][0]["value"].take();
            refuse(400, "invalid", &format!("bad value {}", sent.as_str().unwrap()))
        });
        let driver = driver_at(cloud.url());
        let request = launch(&*driver, json!({ "type": GPU_TYPE, "zone": ZONES[0] }));
        assert_eq!(driver.create(&request).await.unwrap_err().message, "bad value [hidden] (400)");
    }
}

#[tokio::test]
async fn a_repeated_create_makes_nothing_more_even_once_another_zone_looks_better() {
    let cloud = unthrottled();
    let driver = driver_at(cloud.url());
    let [first, second, third] = [(); 3].map(|()| launch(&*driver, json!({ "type": GPU_TYPE })));
    let made = driver.create(&first).await.unwrap();
    cloud.account().finish_everything();
    cloud.account().sold_out = vec![ZONES[1].to_owned()];
    driver.create(&second).await.unwrap();
    cloud.account().finish_everything();
    assert_eq!(driver.create(&first).await.unwrap(), made);
    assert_eq!(cloud.account().inventory()["instance"], [&*made[0].id]);
    assert_eq!(driver.create(&third).await.unwrap()[0].zone.as_deref(), Some(ZONES[2]));
}

#[tokio::test]
async fn an_instance_that_only_its_operation_shows_is_pending_and_ours() {
    let cloud = unthrottled();
    cloud.account().hides_new_instances = true;
    cloud.account().is_frozen = true;
    let driver = driver_at(cloud.url());
    let request = launch(&*driver, json!({ "type": GPU_TYPE }));
    let id = driver.create(&request).await.unwrap().remove(0).id;
    let listed = driver.list("instance", &query(&[&id])).await.unwrap().remove(0);
    let mark = listed.mark.unwrap();
    assert_eq!(listed.status, Status::Pending);
    assert_eq!((mark.owner, mark.token), (request.mark.owner, request.mark.token));
}

#[tokio::test]
async fn a_delete_that_fails_late_is_reported_and_sent_again() {
    let cloud = unthrottled();
    let driver = driver_at(cloud.url());
    let made = driver.create(&launch(&*driver, json!({ "type": GPU_TYPE }))).await.unwrap();
    let status = async || {
        let listed = driver.list("instance", &query(&[&made[0].id])).await.unwrap();
        listed.first().map(|it| it.status.clone())
    };
    cloud.account().finish_everything();
    cloud.account().is_frozen = true;
    cloud.account().failing_deletes = 1;
    driver.delete("instance", &made).await.unwrap();
    assert_eq!(status().await, Some(Status::Deleting));
    cloud.account().finish_everything();
    assert_eq!(status().await, Some(Status::Active));
    let error = driver.delete("instance", &made).await.unwrap_err();
    assert!(error.kind == ErrorKind::Busy && error.message.contains("Internal error"), "{error}");
    cloud.account().finish_everything();
    assert_eq!(status().await, None);
}

#[tokio::test]
async fn only_google_s_own_not_found_and_no_running_insert_make_an_instance_gone() {
    let shown = |status: &str| Reply::json(200, json!({ "name": "i", "status": status }));
    let (absent, none) = (refusal(404, "notFound", "not found"), Reply::json(200, json!({})));
    for (reply, operations, expected) in [
        (&absent, &none, Some(vec![])),
        (&shown("TERMINATED"), &none, Some(vec![Status::Stopped])),
        (&shown("DEPROVISIONING"), &none, Some(vec![Status::Stopping])),
        (&shown("HIBERNATING"), &none, Some(vec![Status::Pending])),
        (&absent, &refusal(403, "forbidden", "no permission"), None),
        (&Reply::text(404, "<html>Not found</html>"), &none, None),
        (&none, &none, None),
        (&Reply::json(200, Value::Null), &none, None),
    ] {
        let (reply, operations) = (reply.clone(), operations.clone());
        let cloud = answering(move |request| match request.path.rsplit('/').next() {
            Some("i") => reply.clone(),
            Some("operations") => operations.clone(),
            _ => Reply::json(200, json!({})),
        });
        let listed = driver_at(cloud.url()).list("instance", &query(&["us-central1-a/i"])).await;
        assert_eq!(listed.ok().map(|all| all.into_iter().map(|it| it.status).collect()), expected);
    }
}
