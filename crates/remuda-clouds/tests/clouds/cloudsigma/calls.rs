use remuda_core::driver::ErrorKind::{
    Balance, Busy, Capacity, Denied, Invalid, Quota, Throttled, Unknown,
};
use remuda_core::driver::{Concern, Status};
use remuda_testkit::fake::cloudsigma::{self, CD, GPU, LAG, PASSWORD};
use remuda_testkit::fake::{Reply, Server};
use serde_json::{Value, json};

use super::{open, request, start};
use crate::by_hand::{PUBLIC_KEY, ShiftingPages, mark, query};

fn refusal(status: u16, error_type: &str, message: &str) -> Reply {
    let error = json!({ "error_type": error_type, "error_message": message, "error_point": null });
    Reply::json(status, json!([error]))
}

fn listing(objects: Value) -> Reply {
    let count = objects.as_array().unwrap().len();
    Reply::json(200, json!({ "meta": { "total_count": count }, "objects": objects }))
}

fn always(reply: Reply) -> Server {
    Server::answering(move |_| reply.clone())
}

#[tokio::test]
async fn failures_are_told_apart_and_shown_in_the_clouds_words() {
    for (status, error_type, words, kind) in [
        (400, "validation", "Too little memory", Invalid),
        (404, "notexist", "No such key pair", Invalid),
        (402, "billing", "Insufficient funds", Balance),
        (403, "billing", "Subscription limit reached", Quota),
        (403, "permission", "You may not use backfilling", Denied),
        (403, "permission", "Cannot attach a drive in state cloning_dst", Busy),
        (503, "concurrency", "Try again", Busy),
        (503, "backend", "Not enough capacity", Capacity),
        (503, "database", "Lost connection", Unknown),
        (500, "backend", "Cannot allocate", Unknown),
        (429, "permission", "Slow down", Throttled(None)),
    ] {
        let cloud = always(refusal(status, error_type, words));
        let driver = open(cloud.url());
        let error = driver.create(&request(&*driver, "machine", json!({}), "d")).await.unwrap_err();
        assert_eq!(error.kind, kind, "{words}");
        let step = error.message.strip_prefix(&format!("{words} ({status})")).unwrap();
        let is_final = matches!(kind, Balance | Quota | Denied | Capacity) || status == 404;
        assert_eq!(step.starts_with("; "), is_final, "{error}");
    }
}

#[tokio::test]
async fn a_refusal_says_what_it_concerns_and_what_would_mend_it() {
    let about = |point| {
        let error =
            json!({ "error_type": "validation", "error_message": "no", "error_point": point });
        Reply::json(400, json!([error]))
    };
    for (reply, concern, step) in [
        (about("gpus"), Some(Concern::Type), "`remuda offers`"),
        (about("mem"), Some(Concern::Type), "`remuda offers`"),
        (refusal(403, "permission", "No backfilling"), Some(Concern::Spot), "remove `spot`"),
        (Reply::empty(401), None, "an account is of one location"),
        (Reply::empty(402), None, "five days"),
    ] {
        let cloud = always(reply);
        let driver = open(cloud.url());
        let error = driver.create(&request(&*driver, "machine", json!({}), "d")).await.unwrap_err();
        assert!(error.concern == concern && error.message.contains(step), "{error:?}");
    }
}

#[tokio::test]
async fn a_server_carries_its_mark_its_keys_and_a_fresh_vnc_password() {
    let cloud = always(refusal(400, "validation", "no"));
    let driver = open(cloud.url());
    let keys = json!({
        "name": "a \"b\" & c", "gpu_type": GPU, "gpu_count": 2, "key_pairs": [CD], "spot": true,
        "extra": { "cpu_type": "intel" },
    });
    let create = request(&*driver, "machine", keys, "d");
    for _ in 0..2 {
        driver.create(&create).await.unwrap_err();
    }
    let sent: Vec<_> = cloud.requests().iter().map(|r| r.json()["objects"][0].clone()).collect();
    let mut server = sent[0].as_object().unwrap().clone();
    let password = server.remove("vnc_password").unwrap();
    assert!(password.as_str().unwrap().len() >= 16 && password != sent[1]["vnc_password"]);
    let meta = server.remove("meta").unwrap();
    assert_eq!(meta["remuda:token"], create.mark.token.to_string());
    assert_eq!(meta["ssh_public_key"], PUBLIC_KEY);
    assert_eq!(meta["base64_fields"], "cloudinit-user-data");
    let expected = json!({
        "name": "a \"b\" & c-0", "cpu": 4000, "smp": 2, "mem": 4_u64 << 30, "cpu_type": "intel",
        "gpus": [{ "model": GPU }, { "model": GPU }], "pubkeys": [CD], "is_grey": true,
        "nics": [{ "ip_v4_conf": { "conf": "dhcp" }, "model": "virtio" }],
        "drives": [{ "drive": "d", "device": "virtio", "dev_channel": "0:0", "boot_order": 1 }],
    });
    assert_eq!(Value::from(server), expected);
}

#[tokio::test]
async fn no_secret_comes_back_in_an_error() {
    let echoes: [fn(&Value) -> Reply; 4] = [
        |sent| Reply::json(500, sent.clone()),
        |sent| Reply::json(201, json!({ "objects": [sent["vnc_password"]] })),
        |sent| refusal(400, "validation", &format!("{PASSWORD} {} is bad", sent["vnc_password"])),
        |sent| {
            let data = sent["meta"]["cloudinit-user-data"].as_str().unwrap();
            refusal(400, "validation", &format!("'{}...' is too long", &data[..20]))
        },
    ];
    for echo in echoes {
        let cloud = Server::answering(move |request| echo(&request.json()["objects"][0]));
        let driver = open(cloud.url());
        let error = driver.create(&request(&*driver, "machine", json!({}), "d")).await.unwrap_err();
        let sent = &cloud.requests()[0].json()["objects"][0];
        let data = &sent["meta"]["cloudinit-user-data"].as_str().unwrap()[..20];
        for secret in [PASSWORD, sent["vnc_password"].as_str().unwrap(), data] {
            assert!(!error.message.contains(secret), "{error}");
        }
    }
}

#[tokio::test]
async fn only_the_apis_own_404_means_gone() {
    let elsewhere = always(listing(json!([])));
    for (reply, is_gone) in [
        (refusal(404, "notexist", "No such object"), true),
        (Reply::text(404, "<html>Not Found</html>"), false),
        (Reply::text(200, "<html>Maintenance</html>"), false),
        (Reply::json(200, Value::Null), false),
        (refusal(503, "backend", "No capacity"), false),
        (Reply::empty(307).header("location", elsewhere.url()), false),
    ] {
        let whole = always(reply.clone());
        assert!(open(whole.url()).list("server", &query(&[])).await.is_err(), "{reply:?}");
        let cloud = Server::answering(move |request| match request.path.ends_with("/detail/") {
            true => listing(json!([])),
            false => reply.clone(),
        });
        let listed = open(cloud.url()).list("drive", &query(&["d"])).await;
        assert_eq!(listed.ok(), is_gone.then(Vec::new));
    }
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn nulls_and_unknown_states_are_pending() {
    let cloud = always(listing(json!([
        { "uuid": "a", "status": null, "name": null, "meta": null, "nics": null, "size": null },
        { "uuid": "b", "status": "migrating", "meta": { "remuda:owner": 7 }, "mounted_on": null },
    ])));
    for kind in ["server", "drive"] {
        let listed = open(cloud.url()).list(kind, &query(&["a", "b"])).await.unwrap();
        let seen: Vec<_> = listed.into_iter().map(|one| (one.status, one.mark)).collect();
        assert_eq!(seen, [(Status::Pending, None), (Status::Pending, None)]);
    }
}

#[tokio::test]
async fn a_start_that_seems_to_fail_is_judged_by_the_state() {
    for (state, expected) in [("starting", Ok(Status::Pending)), ("stopped", Err(Unknown))] {
        let cloud = Server::answering(move |request| match request.method.as_str() {
            "POST" => refusal(500, "backend", "unknown error"),
            _ => Reply::json(200, json!({ "uuid": "s", "status": state })),
        });
        let started = start(&*open(cloud.url()), "s").await;
        assert_eq!(started.map(|server| server.status).map_err(|error| error.kind), expected);
    }
}

#[tokio::test]
async fn a_start_is_not_put_off_for_ever() {
    let cloud = Server::answering(|request| match request.method.as_str() {
        "POST" => refusal(503, "concurrency", "Try again"),
        _ => Reply::json(200, json!({ "uuid": "s", "status": "stopped" })),
    });
    let driver = open(cloud.url());
    for expected in [Busy; 9].into_iter().chain([Capacity]) {
        assert_eq!(start(&*driver, "s").await.unwrap_err().kind, expected);
    }
}

#[tokio::test]
async fn a_bad_image_is_refused_before_anything_is_made() {
    let cloud = cloudsigma::start();
    let driver = open(cloud.url());
    for (keys, words) in [
        (json!({ "image": CD }), "is an installer"),
        (json!({ "image": "Ubuntu&limit=1#" }), "no drive named `Ubuntu&limit=1#`"),
        (json!({ "image": "ffffffff-0000-4000-8000-000000000000" }), "has no drive ffffffff"),
        (json!({ "root_disk": "1GB" }), "at least 2GB"),
    ] {
        let error = driver.create(&request(&*driver, "boot", keys, "")).await.unwrap_err();
        assert!(error.kind == Invalid && error.message.contains(words), "{error:?}");
    }
    assert!(cloud.requests().iter().all(|request| request.method == "GET"));
}

#[tokio::test]
async fn listings_read_every_page_and_leave_out_a_users_copy() {
    let cloud = cloudsigma::start();
    cloud.state().longest_page = 1;
    let driver = open(cloud.url());
    let drive = driver.create(&request(&*driver, "boot", json!({}), "")).await.unwrap().remove(0);
    tokio::time::sleep(3 * LAG).await;
    let create = request(&*driver, "machine", json!({}), &drive.id);
    let server = driver.create(&create).await.unwrap().remove(0);
    cloud.state().copy_server(&server.id);
    tokio::time::sleep(2 * LAG).await;
    for (kind, id) in [("server", server.id), ("drive", drive.id)] {
        let listed = driver.list(kind, &query(&[])).await.unwrap();
        assert_eq!(listed.into_iter().map(|one| one.id).collect::<Vec<_>>(), [id]);
    }
}

#[tokio::test]
async fn a_delete_between_two_pages_hides_no_server() {
    let pages = ShiftingPages::default();
    let cloud = Server::answering(move |request| {
        let server = |number: u64| {
            let meta = Value::from_iter(mark("machine", number).to_tags());
            json!({ "uuid": number.to_string(), "meta": meta })
        };
        let offset = request.param("offset").unwrap().parse().unwrap();
        let objects = Value::from_iter(pages.read(offset).map(server));
        let meta = json!({ "total_count": ShiftingPages::TOTAL });
        Reply::json(200, json!({ "meta": meta, "objects": objects }))
    });
    let listed = open(cloud.url()).list("server", &query(&[])).await.unwrap();
    ShiftingPages::assert_none_hidden(&listed);
}
