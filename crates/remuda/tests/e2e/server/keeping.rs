//! The repair loop, with no client connected.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use remuda_testkit::fake::azure::{Azure, refusal};
use remuda_testkit::fake::{Reply, Server};
use remuda_testkit::relay::Relay;
use remuda_testkit::server::Served;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::eventually;
use ring::hmac;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Site, await_pass, done, each, give, on_local, on_ocean, operator, wait_for_alerts};

fn fleet_of_one(placement: Value) -> String {
    json!({ "fleet": "demo", "pools": { "one": { "from": [placement], "ready": "running" } } })
        .to_string()
}

#[test]
fn a_node_that_is_terminated_behind_our_back_is_replaced() {
    let site = Site::start("--interval 300ms");
    site.up(&on_ocean(2, ""));
    let before = site.droplets();
    site.ocean.call(&format!("DELETE /droplets/{}", before[0]), Value::Null);
    eventually("a replacement", || site.droplets().len() == 2);
    assert!(site.droplets()[0] == before[1] && !before.contains(&site.droplets()[1]));
    site.served.process.wait_for(&format!("lost: droplet {} on do", before[0]));
}

#[test]
fn a_fleet_whose_time_is_up_is_removed_long_before_its_next_pass() {
    let site = Site::start("--interval 1h");
    site.api.send("PUT /v1/fleets/demo", on_ocean(1, "ttl: 8s")).is(202);
    eventually("a droplet", || site.droplets().len() == 1);
    eventually("an empty account", || site.ocean.inventory().is_empty());
    eventually("the record of it", || site.api.get("/v1/fleets/demo")["state"] == "down");
    let fleet = site.api.get("/v1/fleets/demo");
    assert!(fleet["expired"].as_str().unwrap().starts_with("its time ran out"), "{fleet}");
}

#[test]
fn a_cloud_that_never_answers_holds_up_no_other() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::start("");
    let mut stuck = site.ocean.cloud();
    stuck["endpoint"] = format!("http://{}", silent.local_addr().unwrap()).into();
    let config = json!({ "clouds": { "do": site.ocean.cloud(), "stuck": stuck } });
    site.user.write("config.json", config.to_string());
    let file = on_ocean(1, "").replace("demo", "slow").replace("cloud: do", "cloud: stuck");
    let slow = site.api.send("PUT /v1/fleets/slow", file).is(202);
    let _unanswered = silent.accept().unwrap();
    site.up(&on_ocean(1, ""));
    assert_eq!(site.api.get(&slow.headers["location"])["outcome"], Value::Null);
}

#[test]
fn a_delete_that_fails_raises_an_alert_and_is_retried_until_it_works() {
    let azure = Azure::start();
    let at_first = azure.inventory();
    let mut user = operator(&json!({ "clouds": { "az": azure.cloud("azure-aci") } }));
    give(&mut user, &azure.environment());
    let api = Served::start(&user, "--interval 200ms").client;
    done(
        api.apply("PUT /v1/fleets/demo", fleet_of_one(json!({ "cloud": "az", "image": "nginx" }))),
    );
    let is_locked = Arc::new(AtomicBool::new(true));
    let lock = Arc::clone(&is_locked);
    azure.intercept(move |request| {
        let is_refused = request.method == "DELETE" && lock.load(Ordering::SeqCst);
        is_refused
            .then(|| refusal(403, "AuthorizationFailed", "no <b>\"deletes\"</b>\r\nX-Evil: 1"))
    });
    assert_eq!(api.apply("DELETE /v1/fleets/demo", "")["outcome"], "leftovers");
    let alerts = api.get("/v1/alerts")["alerts"].take();
    assert!(
        alerts[0]["kind"] == "failing_delete"
            && each(&alerts, "message")[0].contains("<b>\"deletes\""),
        "{alerts}"
    );
    let metrics = api.send("GET /metrics", "").body;
    assert!(
        !metrics.contains(r#"remuda_alerts{kind="failing_delete"} 0"#) && !metrics.contains("Evil")
    );

    is_locked.store(false, Ordering::SeqCst);
    eventually("the deletes", || azure.inventory() == at_first);
    wait_for_alerts(&api, &[]);
}

#[test]
fn the_search_has_a_late_twin_removed() {
    const FLAGS: &str = "--interval 24h --sweep-interval 300ms";
    const CREATE: &str = "POST /v2/droplets";
    let site = Site::start(FLAGS);
    let network = Relay::to(site.ocean.url().rsplit(':').next().unwrap().parse().unwrap());
    let mut cloud = site.ocean.cloud();
    cloud["endpoint"] = format!("http://127.0.0.1:{}", network.port).into();
    site.user.write("config.json", json!({ "clouds": { "do": cloud } }).to_string());
    network.hold(CREATE);
    let accepted = site.api.send("PUT /v1/fleets/demo", on_ocean(1, "")).is(202);
    eventually("the create", || network.caught() == 1);
    site.served.process.signal(Signal::KILL);

    // The next server's create goes through, while the first is still on its way.
    network.hold_after(1, CREATE);
    let next = Served::start(&site.user, FLAGS);
    done(next.client.outcome_of(&accepted));
    let ours = site.droplets();
    network.release();
    next.process.wait_for("left over from an earlier request");
    eventually("the twin to go", || site.droplets() == ours);
}

#[test]
fn any_other_orphan_is_only_reported() {
    // A copy of the ledger has its owner, and makes what the server has no record of.
    let site = Site::start_with("--interval 200ms --sweep-interval 200ms", |user| {
        user.write("remuda.yaml", on_local(0, "").replace("demo", "first"));
        user.remuda("up").exits(0);
        std::fs::copy(user.path(".local/state/remuda/ledger.db"), user.path("copy.db")).unwrap();
    });
    site.user.write("remuda.yaml", on_ocean(1, ""));
    site.user.remuda("up --yes --state copy.db").exits(0);
    let stray = site.droplets().remove(0);
    let orphans = site.api.get("/v1/orphans");
    assert!(each(&orphans["orphans"], "id").contains(&stray), "{orphans}");
    assert_eq!(wait_for_alerts(&site.api, &["orphan"])[0]["remedy"], "remuda orphans --delete");

    site.api.apply("PUT /v1/fleets/demo", on_ocean(0, ""));
    assert_eq!(site.api.apply("DELETE /v1/fleets/demo", "")["outcome"], "leftovers");
    assert_eq!(site.droplets(), [stray]);
    site.user.remuda("down --yes --state copy.db").exits(0);
    wait_for_alerts(&site.api, &[]);
}

#[test]
fn it_stops_buying_nodes_that_keep_failing_until_it_is_asked_again() {
    let user = operator(&json!({}));
    let api = Served::start(&user, "--allow local --interval 50ms").client;
    let file = on_local(1, r#"setup: echo >> "$HOME/tries"; test -e "$HOME/mended""#) + "ttl: 1h";
    assert_eq!(api.apply("PUT /v1/fleets/demo", &file)["outcome"], "failed");
    wait_for_alerts(&api, &["stalled"]);
    done(api.apply("POST /v1/fleets/demo/extend", r#"{"by": "1h"}"#));
    await_pass(&api);
    wait_for_alerts(&api, &["stalled"]);
    assert_eq!(std::fs::read(user.path("tries")).unwrap().len(), 3);
    user.write("mended", "");
    done(api.apply("PUT /v1/fleets/demo", &file));
    wait_for_alerts(&api, &[]);
}

#[test]
fn a_run_that_was_killed_raises_an_alert_until_its_fleet_is_down() {
    let site = Site::start("--interval 1h");
    site.user.write("remuda.yaml", on_ocean(1, ""));
    let work = "touch began; exec sleep 600";
    let run = site.user.start(&["run", "--yes", "--local", "--", "sh", "-c", work]);
    site.user.wait_for_file("began");
    site.ocean.account().is_frozen = true;
    run.signal(Signal::KILL);
    run.finish();
    let kinds = || each(&site.api.get("/v1/alerts")["alerts"], "kind");
    eventually("the alert", || kinds().contains(&"abandoned_run".to_owned()));
    site.ocean.account().is_frozen = false;
    eventually("an empty account", || site.ocean.inventory().is_empty());
    wait_for_alerts(&site.api, &[]);
}

#[test]
fn two_replicas_post_each_event_once_in_order_signed_and_after_a_refusal() {
    let mut statuses = [500, 302].into_iter();
    let hook = Server::answering(move |_| Reply::empty(statuses.next().unwrap_or(204)));
    let mut user = operator(&json!({}));
    let url = format!("{}/hush-path", hook.url());
    give(
        &mut user,
        &[("REMUDA_WEBHOOK", &*url), ("REMUDA_WEBHOOK_SECRET", "key")].into_iter().collect(),
    );
    let replicas = [(); 2].map(|()| Served::start(&user, "--allow local"));
    done(replicas[0].client.apply("PUT /v1/fleets/demo", on_local(2, "")));
    done(replicas[1].client.apply("DELETE /v1/fleets/demo", ""));

    let events = replicas[0].client.all("/v1/events?limit=1000", "events");
    let delivered = || -> Vec<Value> {
        let taken = hook.exchanges().into_iter().filter(|it| it.reply.status == 204);
        taken.flat_map(|it| it.request.json()["events"].as_array().unwrap().clone()).collect()
    };
    eventually("every event", || delivered().len() >= events.len());
    assert_eq!(delivered(), events);
    for request in hook.requests() {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"key"), request.body.as_bytes());
        let hex: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(request.header("remuda-signature"), Some(&*format!("sha256={hex}")));
    }
    let logs = replicas.map(|replica| replica.stop().stderr).concat();
    assert!(
        logs.contains("the webhook is held up: it answered 500") && !logs.contains("hush"),
        "{logs}"
    );
}
