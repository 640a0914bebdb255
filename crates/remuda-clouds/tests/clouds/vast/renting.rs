//! Which host a create takes, what it sends, and how it is refused.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::Clock;
use remuda_core::driver::{ErrorKind, Status};
use remuda_core::units::Protocol;
use remuda_testkit::fake::vast::{KEY, host};
use remuda_testkit::fake::{Reply, Server};
use serde_json::json;

use super::{Bench, dollars, driver_at, request, show};
use crate::by_hand::{PUBLIC_KEY, changes, typed};

#[tokio::test]
async fn a_create_carries_the_mark_the_key_the_image_and_the_ports() {
    let bench = Bench::new(json!({}));
    let pool = json!({ "container": { "image": "ghcr.io/a/b:1" }, "ports": [22, 8000, "53/udp"] });
    let mut request = request(&*bench.driver, pool.clone(), json!({ "root_disk": "100GB" }));
    Arc::make_mut(&mut request.boot).container = typed(pool["container"].clone());
    let made = bench.send(&request).await.unwrap();
    let order = bench.order_of(&made.id);
    assert_eq!((&order["image"], &order["disk"]), (&json!("ghcr.io/a/b:1"), &json!(100)));
    assert!(order["cancel_unavail"] == true && order.get("price").is_none());
    assert!(order["onstart"].as_str().unwrap().contains(PUBLIC_KEY));
    assert!(order["label"].as_str().unwrap().starts_with("demo-gpu-0-remuda-"));

    let listed = bench.listed(&made.id).await;
    assert_eq!((&listed.status, &listed.mark), (&Status::Active, &Some(request.mark.clone())));
    assert_eq!(listed.attributes, request.attributes);
    assert_eq!(listed.public_ip.as_deref(), Some("203.0.113.2"));
    let ports = [(Protocol::Tcp, 22), (Protocol::Udp, 53), (Protocol::Tcp, 8000)];
    let ports = ports.map(|(protocol, port)| listed.public_port(protocol, port));
    assert_eq!(ports, [Some(40_000), Some(40_001), Some(40_002)]);
    for it in [&made, &listed] {
        assert_eq!((it.price, it.size, it.disk_price), (dollars(0.30), Some(100), dollars(0.02)));
    }
    let refusal = bench.driver.update("instance", &listed, &changes(&listed.attributes)).await;
    assert!(refusal.unwrap_err().message.contains("up --replace"));

    // Either of the two places keeps it ours.
    for lost in [json!({ "label": "mine" }), json!({ "extra_env": null })] {
        show(&bench.cloud, &made.id, lost);
        assert_eq!(bench.listed(&made.id).await.mark.unwrap().token, request.mark.token);
    }
}

#[tokio::test]
async fn the_clouds_keys_decide_which_hosts_count() {
    for (keys, price) in [
        (json!({}), Some(0.30)),
        (json!({ "hosts": "any" }), Some(0.10)),
        (json!({ "filters": { "inet_down_cost": {} } }), Some(0.11)),
        (json!({ "filters": { "duration": { "gte": 60 } } }), Some(0.12)),
        (json!({ "filters": { "id": { "notin": [100] } } }), Some(0.32)),
        (json!({ "countries": ["ca"] }), Some(0.30)),
        (json!({ "countries": ["US"] }), None),
        (json!({ "hosts": "datacenter" }), None),
        (json!({ "disk_price": 0.1 }), None),
        // Its disk makes the host at $0.13 the dearest.
        (json!({ "disk_price": 50 }), Some(0.30)),
    ] {
        let paid = Bench::new(keys.clone()).rent(json!({})).await.map(|made| made.price);
        assert_eq!(
            paid.map_err(|it| it.kind),
            price.map(dollars).ok_or(ErrorKind::Capacity),
            "{keys}"
        );
    }
}

#[tokio::test]
async fn a_host_has_all_that_its_class_the_disk_and_the_ttl_need() {
    let bench = Bench::new(json!({}));
    bench.cloud.account().offers.extend([
        host(1, 0.5, json!({ "cpu_cores_effective": 16, "cpu_ram": 64_000 })),
        host(2, 0.6, json!({ "cpu_cores_effective": 16 })),
        host(3, 0.7, json!({ "disk_space": 2000 })),
        host(4, 0.8, json!({ "duration": 9_000_000 })),
    ]);
    let large = bench.rent(json!({ "type": "1x-RTX_4090-24GB-16cpu-64ram" })).await.unwrap();
    let roomy = bench.rent(json!({ "root_disk": "1TB" })).await.unwrap();
    let mut lasting = request(&*bench.driver, json!({}), json!({}));
    lasting.mark.expires = Some(Clock::system().now() + Duration::from_secs(60 * 86_400));
    let lasting = bench.send(&lasting).await.unwrap();
    assert_eq!([large.price, roomy.price, lasting.price], [0.6, 0.7, 0.8].map(dollars));
}

#[tokio::test]
async fn no_more_is_paid_than_the_create_allows() {
    let bench = Bench::new(json!({}));
    let mut request = request(&*bench.driver, json!({}), json!({}));
    request.price = dollars(0.30);
    bench.send(&request).await.unwrap();
    let refusal = bench.send(&request).await.unwrap_err();
    assert_eq!(
        (refusal.kind, bench.cloud.account().instances.ids().len()),
        (ErrorKind::Capacity, 1)
    );
    assert!(
        refusal.message.contains("up to $0.30 an hour, and the cheapest costs $0.32"),
        "{refusal}"
    );

    let bid = bench.rent(json!({ "spot": true })).await.unwrap();
    assert_eq!((bid.price, &bench.order_of(&bid.id)["price"]), (dollars(0.176), &json!(0.176)));
}

#[tokio::test]
async fn a_host_that_is_taken_or_broken_is_not_tried_again() {
    let bench = Bench::new(json!({}));
    bench.cloud.account().taken.insert(100);
    assert_eq!(bench.rent(json!({})).await.unwrap_err().kind, ErrorKind::Busy);
    let broken = bench.rent(json!({})).await.unwrap();
    show(&bench.cloud, &broken.id, json!({ "actual_status": "offline" }));
    let broken = bench.listed(&broken.id).await;
    bench.driver.delete("instance", std::slice::from_ref(&broken)).await.unwrap();
    bench.cloud.account().finish_everything();
    let next = bench.rent(json!({})).await.unwrap();
    assert_eq!([broken.price, next.price], [0.32, 0.34].map(dollars));
}

#[tokio::test]
async fn no_stock_no_credit_and_no_searches_are_told_apart() {
    let bench = Bench::new(json!({}));
    bench.cloud.account().credit = 0.0;
    assert_eq!(bench.rent(json!({})).await.unwrap_err().kind, ErrorKind::Balance);
    bench.cloud.account().sold_out = true;
    assert_eq!(bench.rent(json!({})).await.unwrap_err().kind, ErrorKind::Capacity);
    bench.cloud.account().searches_left = 0;
    let refusal = bench.rent(json!({})).await.unwrap_err();
    assert!(refusal.kind == ErrorKind::Quota && refusal.message.contains("midnight"), "{refusal}");
}

/// A server that finds one host and gives this reply to its create.
fn answering_creates(reply: impl Fn(&str) -> Reply + Send + 'static) -> Server {
    Server::answering(move |request| match request.method.as_str() {
        "POST" => Reply::json(200, json!({ "offers": [host(1, 0.3, json!({}))] })),
        _ => reply(&request.body),
    })
}

#[tokio::test]
async fn only_a_clear_refusal_promises_that_nothing_was_made() {
    use ErrorKind::{Balance, Busy, Invalid, Throttled, Unknown};
    for (status, body, kind) in [
        (400, r#"{"success":false,"error":"invalid_args","msg":"x","new_contract":7}"#, Unknown),
        (400, r#"{"success":false,"new_contract":7}"#, Unknown),
        (200, r#"{"success":false,"error":"new_reason"}"#, Unknown),
        (200, r#"{"success":true,"new_contract":null}"#, Unknown),
        (200, "<html>Welcome</html>", Unknown),
        (502, "<html>Bad gateway</html>", Unknown),
        (200, r#"{"success":false,"error":"insufficient_credit"}"#, Balance),
        (410, r#"{"error":"no_such_ask","msg":"error 410/3907"}"#, Busy),
        (400, r#"{"error":"invalid_price","msg":"too high"}"#, Invalid),
        (429, "API requests too frequent", Throttled(None)),
    ] {
        let server = answering_creates(move |_| Reply::text(status, body));
        let driver = driver_at(server.url(), json!({}));
        let error = driver.create(&request(&*driver, json!({}), json!({}))).await.unwrap_err();
        assert_eq!((error.kind, server.requests().len()), (kind, 2), "{body}");
    }
    let failing = Server::answering(|_| Reply::text(502, ""));
    let driver = driver_at(failing.url(), json!({}));
    let error = driver.create(&request(&*driver, json!({}), json!({}))).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unreachable, "a failed search has made nothing");
}

#[tokio::test]
async fn a_registrys_password_stays_one_argument_and_out_of_messages() {
    let server = answering_creates(|body| {
        let sent: serde_json::Value = serde_json::from_str(body).unwrap();
        let echo = format!("{KEY} {} {}", sent["image_login"], sent["onstart"].as_str().unwrap());
        Reply::json(400, json!({ "msg": echo }))
    });
    let driver = driver_at(server.url(), json!({}));
    let refusal = async |variable: &str| {
        let registry = json!({ "username": "me", "password": { "env": variable } });
        let container = json!({ "image": "ghcr.io/a/b", "registry": registry });
        let mut request = request(&*driver, json!({ "container": container }), json!({}));
        Arc::make_mut(&mut request.boot).container = Some(typed(container));
        driver.create(&request).await.unwrap_err().message
    };
    assert!(refusal("BAD").await.contains("no spaces") && server.requests().is_empty());
    assert_eq!(refusal("GOOD").await, r#"[hidden] "-u me -p [hidden] ghcr.io" [hidden] (400)"#);
    assert_eq!(server.requests()[1].json()["image_login"], "-u me -p hush-of-registry ghcr.io");
}
