//! Holds the driver and the fake to what others wrote.

use remuda_core::driver::{ErrorKind, ListQuery, Resource, Status};
use remuda_testkit::fake::cloudsigma::{self, EMAIL, IMAGE_NAME, PASSWORD};
use remuda_testkit::fake::{Reply, Server};
use remuda_testkit::lab;
use serde_json::{Value, json};

use super::{open, request, start};
use crate::by_hand::query;

fn recorded(name: &str) -> Value {
    let path = lab::shared(&format!("specs/cloudsigma/libcloud/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Answers the requests with these, in turn.
fn replaying(replies: &[(u16, &str)]) -> Server {
    let replies: Vec<_> =
        replies.iter().map(|(status, name)| Reply::json(*status, recorded(name))).collect();
    let mut replies = replies.into_iter();
    Server::answering(move |_| replies.next().expect("no more requests"))
}

async fn listed(kind: &str, name: &str) -> Vec<Resource> {
    let objects = recorded(name)["objects"].take();
    let ids = objects.as_array().unwrap().iter().map(|one| one["uuid"].as_str().unwrap().into());
    let cloud = replaying(&[(200, name)]);
    open(cloud.url()).list(kind, &ListQuery { fleet: None, expected: ids.collect() }).await.unwrap()
}

#[tokio::test]
#[ignore = "needs the recorded replies"]
async fn recorded_listings_are_read() {
    let servers = listed("server", "servers_detail_mixed_state").await;
    let seen: Vec<_> = servers.iter().map(|one| (&one.status, one.public_ip.as_deref())).collect();
    assert_eq!(seen, [(&Status::Active, Some("185.12.5.181")), (&Status::Stopped, None)]);

    let drives = listed("drive", "drives_detail").await;
    let objects = recorded("drives_detail")["objects"].take();
    assert_eq!(drives.len(), 4);
    for (drive, object) in drives.iter().zip(objects.as_array().unwrap()) {
        assert_eq!((&drive.status, &drive.mark), (&Status::Active, &None));
        assert_eq!(drive.size.map(u64::from), object["size"].as_u64().map(|bytes| bytes >> 30));
        assert_eq!(drive.attached_to.as_deref(), object["mounted_on"][0]["uuid"].as_str());
    }

    let cloud = Server::answering(|request| match request.path.ends_with("/detail/") {
        true => Reply::json(200, json!({ "meta": { "total_count": 0 }, "objects": [] })),
        false => Reply::json(200, recorded("drives_get")),
    });
    let id = "b02311e2-a83c-4c12-af10-b30d51c86913";
    let drives = open(cloud.url()).list("drive", &query(&[id])).await.unwrap();
    assert_eq!((drives[0].id.as_str(), drives[0].attribute("size")), (id, Some("1")));
}

#[tokio::test]
#[ignore = "needs the recorded replies"]
async fn recorded_answers_to_changes_are_read() {
    let cloud = replaying(&[
        (201, "servers_create"),
        (202, "start_success"),
        (500, "unknown_error"),
        (403, "start_already_started"),
        (403, "stop_already_stopped"),
        (202, "start_success"),
    ]);
    let driver = open(cloud.url());
    let create = request(&*driver, "machine", json!({}), "d");
    let server = driver.create(&create).await.unwrap().remove(0);
    assert_eq!(server.id, "9de75ed6_fd33_45e2_963f_d405f31fd911");
    let server = [start(&*driver, &server.id).await.unwrap()];
    assert_eq!(server[0].status, Status::Pending);

    let error = driver.create(&create).await.unwrap_err();
    assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Unknown, "unknown error (500)"));
    // A 403 for the state is no denial, and a server that is stopped already is deleted.
    assert_eq!(driver.delete("server", &server).await.unwrap_err().kind, ErrorKind::Busy);
    driver.delete("server", &server).await.unwrap();
    let last = cloud.requests().pop().unwrap();
    assert_eq!((last.method.as_str(), last.query.len()), ("DELETE", 0));
}

#[test]
#[ignore = "needs CloudSigma's SDK"]
fn the_vendors_sdk_creates_lists_and_deletes() {
    let cloud = cloudsigma::start();
    cloud.state().throttle_every = usize::MAX;
    let inventory = || {
        let mut state = cloud.state();
        (state.servers(), state.drives())
    };
    let before = inventory();
    let arguments = [cloud.url(), EMAIL, PASSWORD, IMAGE_NAME];
    let printed = lab::run_sdk("cloudsigma", "cloudsigma_round_trip.py", &arguments);
    assert_eq!(printed, "USD 24 32\n192.0.2.3 mounted 10\nrenamed 1 2\n");
    assert_eq!(inventory(), before);
}
