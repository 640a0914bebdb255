//! A fleet's life over the API.

use std::io::{BufRead, BufReader};

use remuda_testkit::server::Served;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::eventually;
use serde_json::{Value, json};

use super::{SLOW, Site, await_pass, done, each, on_local, on_ocean, operator, shows_metrics};

#[test]
fn a_fleet_is_planned_put_scaled_extended_thinned_and_deleted() {
    let site = Site::start("");
    let (api, file) = (&site.api, on_ocean(3, "ttl: 1h\nbudget: { total: 100 }"));
    let plan = api.send("POST /v1/fleets/demo/plan", &file).is(200).json();
    assert_eq!(
        (each(&plan["nodes"], "action"), &plan["hourly_cost"]),
        (vec!["create".to_owned(); 3], &json!(10.17))
    );
    assert_eq!((&api.get("/v1/fleets")["fleets"], site.droplets().len()), (&json!([]), 0));

    assert_eq!(each(&site.up(&file)["report"]["nodes"], "state"), ["ready"; 3]);
    let droplets = site.droplets();
    site.up(&file);
    assert_eq!(site.droplets(), droplets);
    let fleet = api.get("/v1/fleets/demo");
    let facts = ["state", "gpus", "hourly_cost", "nodes"].map(|key| &fleet[key]);
    assert_eq!(json!(facts), json!(["up", 3, 10.17, { "ready": 3 }]));
    let nodes = json!(api.all("/v1/nodes?limit=2", "nodes"));
    assert_eq!(each(&nodes, "name"), ["gpu-0", "gpu-1", "gpu-2"]);
    assert_eq!(each(&api.get("/v1/fleets/demo/status")["nodes"], "id"), each(&nodes, "id"));
    assert_eq!(api.get("/v1/fleets/demo/nodes?state=starting")["nodes"], json!([]));

    let chosen = api.get("/v1/fleets/demo/nodes/gpu-1")["id"].as_str().unwrap().to_owned();
    done(api.apply("DELETE /v1/fleets/demo/nodes/gpu-1", ""));
    let end =
        |fleet: &Value| fleet["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let extended = done(api.apply("POST /v1/fleets/demo/extend", r#"{"by": "30m"}"#));
    assert_eq!(end(&extended["report"]).as_second() - end(&fleet).as_second(), 1800);
    assert_eq!(site.droplets(), Vec::from_iter(droplets.into_iter().filter(|id| *id != chosen)));

    let scale = r#"{"pool": "gpu", "count": 1}"#;
    let plan = api.send("POST /v1/fleets/demo/scale?dry_run=true", scale).is(200).json();
    assert_eq!(
        (each(&plan["nodes"], "name"), site.droplets().len()),
        (vec!["gpu-2".to_owned()], 2)
    );
    let scaled = done(api.apply("POST /v1/fleets/demo/scale", scale));
    assert_eq!((end(&scaled["report"]), site.droplets().len()), (end(&extended["report"]), 1));
    shows_metrics(
        api,
        &[
            r#"remuda_nodes{fleet="demo",state="ready"} 1"#,
            r#"remuda_hourly_cost_dollars{fleet="demo"} 3.39"#,
            r#"remuda_unresolved_doubts{fleet="demo"} 0"#,
            r#"remuda_cloud_call_duration_seconds_count{cloud="do",operation="create"}"#,
            r#"remuda_cloud_calls_throttled_total{cloud="do",operation="delete"} 0"#,
        ],
    );

    done(api.apply("DELETE /v1/fleets/demo", ""));
    assert_eq!(site.ocean.inventory(), Default::default());
    assert_eq!(api.get("/v1/fleets/demo")["state"], "down");
    api.send("POST /v1/fleets/demo/scale", scale).refuses(409, "is not up");
    api.send("POST /v1/fleets/demo/start", "{}").refuses(409, "is not up");
    let points = api.get("/v1/fleets/demo/spending")["points"].take();
    let (last, total) = (
        points.as_array().unwrap().last().unwrap(),
        api.get("/v1/cost")["total"].as_f64().unwrap(),
    );
    assert!(total > 0.0 && last["hourly_cost"] == 0.0, "{points}");
    assert!((last["spent"].as_f64().unwrap() - total).abs() < 0.02, "{points} against {total}");
    let kinds = each(&json!(api.all("/v1/operations?limit=4", "operations")), "kind");
    assert_eq!(kinds, ["down", "scale", "extend", "remove_node", "up", "up"]);
}

#[test]
fn work_is_followed_from_another_replica_and_outlives_the_one_that_began_it() {
    let user = operator(&json!({}));
    let first = Served::start(&user, "--allow local");
    let accepted = first.client.send("PUT /v1/fleets/demo", on_local(1, SLOW)).is(202);
    user.wait_for_file("began");
    let second = Served::start(&user, "--allow local");
    let (api, location) = (&second.client, &accepted.headers["location"]);
    assert_eq!(
        &api.send("PUT /v1/fleets/demo", on_local(1, SLOW)).is(202).headers["location"],
        location
    );
    eventually("progress", || api.get(location)["progress"]["work"]["starting"] == 1);
    eventually("a machine", || each(&api.get("/v1/nodes")["nodes"], "state") == ["starting"]);
    let machine = each(&api.get("/v1/nodes")["nodes"], "id");
    assert_eq!(
        (&api.get("/v1/fleets/demo")["state"], &api.get("/v1/alerts")["alerts"]),
        (&json!("changing"), &json!([]))
    );

    first.stop().exits(0);
    user.write("go", "");
    assert_eq!(each(&done(api.outcome_of(&accepted))["report"]["nodes"], "id"), machine);
    done(api.apply("DELETE /v1/fleets/demo", ""));
    user.assert_nothing_local();
}

#[test]
fn a_later_request_takes_over_and_an_interrupt_gives_back_what_is_not_ready() {
    let user = operator(&json!({}));
    let api = Served::start(&user, "--allow local --interval 100ms").client;
    let up = api.send("PUT /v1/fleets/demo", on_local(1, SLOW)).is(202);
    user.wait_for_file("began");
    done(api.apply("DELETE /v1/fleets/demo", ""));
    let overtaken = api.outcome_of(&up);
    assert!(
        overtaken["outcome"] == "failed"
            && overtaken["complaint"].as_str().unwrap().contains("goal to: down")
    );

    std::fs::remove_file(user.path("began")).unwrap();
    let up = api.send("PUT /v1/fleets/demo", on_local(1, SLOW)).is(202);
    user.wait_for_file("began");
    let interrupted = api.apply(&format!("POST {}/interrupt", up.headers["location"]), "");
    assert_eq!(interrupted["outcome"], "interrupted");
    await_pass(&api);
    user.assert_nothing_local();
}

#[test]
fn events_are_paged_filtered_streamed_and_resumed() {
    let user = operator(&json!({}));
    let api = Served::start(&user, "--allow local").client;
    let streamed = |stream, count| {
        let lines = BufReader::new(stream).lines().map(Result::unwrap);
        let data = lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
        data.take(count).collect::<Vec<Value>>()
    };
    let live = api.begin("GET /v1/events/stream?fleet=demo", "");
    live.peek(&mut [0]).unwrap();
    done(api.apply("PUT /v1/fleets/other", on_local(1, "").replace("demo", "other")));
    let operation = done(api.apply("PUT /v1/fleets/demo", on_local(2, "")));

    let events = api.all("/v1/fleets/demo/events?limit=2", "events");
    assert_eq!(streamed(live, events.len()), events);
    let resumed = api.begin(
        "GET /v1/events/stream",
        &format!("last-event-id: {}\r\n", events[1]["id"].as_str().unwrap()),
    );
    assert_eq!(streamed(resumed, events.len() - 2), events[2..]);
    let since =
        format!("/v1/events?limit=1000&after={}", operation["events_after"].as_str().unwrap());
    assert_eq!(api.get(&since)["events"], json!(events));
    let mut backwards = api.all("/v1/events?limit=3&order=newest", "events");
    backwards.reverse();
    assert!(backwards.len() > events.len() && backwards.ends_with(&events));

    let of_one = api.get("/v1/fleets/demo/events?node=work-1")["events"].take();
    assert_eq!(of_one, json!(Vec::from_iter(events.iter().filter(|it| it["node"] == "work-1"))));
    assert_eq!(each(&of_one, "kind").last().unwrap(), "node_ready");
    assert_eq!(api.get("/v1/events?node=work_%25")["events"], json!([]));
}
