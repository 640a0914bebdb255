//! Requests that are wrong, too large or too slow.

use std::io::{Read, Write};
use std::net::TcpStream;

use remuda_testkit::server::{Answer, TOKEN};
use serde_json::json;

use super::{Site, on_ocean};

#[test]
fn a_wrong_request_gets_its_true_status_and_has_no_effect() {
    let site = Site::start("");
    site.up(&on_ocean(1, ""));
    let events = site.api.get("/v1/events");
    let (put, scale, extend) =
        ("PUT /v1/fleets/demo", "POST /v1/fleets/demo/scale", "POST /v1/fleets/demo/extend");
    let bomb = (1..12).fold("x-0: &a0 [x, x, x, x]\n".to_owned(), |text, n| {
        format!("{text}x-{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))
    });
    for (line, body, status, words) in [
        (put, "", 422, "empty"),
        (put, "fleet: [", 422, ""),
        (put, &"[".repeat(100_000), 422, ""),
        (put, &bomb, 422, ""),
        (put, &on_ocean(100_001, ""), 422, "limit of 100,000"),
        (put, &on_ocean(9, "budget: { hourly: 1 }"), 422, "below the cheapest plan"),
        ("PUT /v1/fleets/other", &on_ocean(1, ""), 422, "the file names `demo`"),
        (scale, "{", 400, "not JSON"),
        (scale, "[]", 400, "not a JSON object"),
        (scale, r#"{"pool": "gpu", "count": -1}"#, 422, "count"),
        (scale, r#"{"pool": "gup", "count": 1}"#, 422, "did you mean `gpu`?"),
        (scale, r#"{"pool": "gpu", "count": 4000000000}"#, 422, "limit of 100,000"),
        (extend, "{}", 422, "one of `by` and `until`"),
        (extend, r#"{"until": "tomorrow"}"#, 422, "not a time"),
        (extend, r#"{"by": "1h"}"#, 409, "no time limit"),
        ("PUT /v1/fleets/demo?replace=gup", &on_ocean(1, ""), 422, "did you mean `gpu`?"),
        ("POST /v1/fleets/demo/stop", r#"{"nodes": ["gpu-9"]}"#, 422, "`gpu-9`"),
        ("POST /v1/fleets/demo/stop", r#"{"node": ["gpu-0"]}"#, 422, "did you mean `nodes`?"),
        ("POST /v1/fleets/demo/stop", "", 400, "not JSON"),
        ("POST /v1/fleets/demo/start", r#"{"nodes": [""]}"#, 422, "there is no"),
        ("POST /v1/fleets/demo/volumes/delete", r#"{"ids": []}"#, 422, "names no volume"),
        ("POST /v1/fleets/demo/volumes/delete", r#"{"ids": ["v-1"]}"#, 422, "v-1"),
        ("DELETE /v1/fleets/demo?keep=gpu/data&include_kept=true", "", 400, "one of the two"),
        ("DELETE /v1/fleets/demo?dryrun=true", "", 400, "did you mean `dry_run`?"),
        ("DELETE /v1/fleets/demo?dry_run=maybe", "", 400, "dry_run"),
        ("DELETE /v1/fleets/dmeo", "", 404, "did you mean `demo`?"),
        ("DELETE /v1/fleets/demo/nodes/gpu-9", "", 404, "no node `gpu-9`"),
        ("GET /v1/fleets/%00%0d%0aX-Evil:%201", "", 404, "no recorded fleet"),
        ("GET /v1/fleets/%ff", "", 400, ""),
        ("GET /v1/operations/demo.99", "", 404, "no operation"),
        ("GET /v1/nodes?limit=0", "", 400, "from 1 to 1000"),
        ("GET /v1/nodes?after=x", "", 400, "not a cursor"),
        ("GET /v1/nodes?state=happy", "", 400, "ready"),
        ("GET /v1/offers?gpu=H100:x", "", 400, "gpu"),
        ("GET /v2/fleets", "", 404, "no such route"),
        ("PATCH /v1/fleets/demo", "", 405, ""),
    ] {
        site.api.send(line, body).refuses(status, words);
    }
    site.api.send(put, b"fleet: \xff").refuses(422, "not valid UTF-8");
    let problem = site.api.send(put, on_ocean(1, "tll: 1h")).refuses(422, "did you mean `ttl`?");
    assert_eq!((&problem["line"], &problem["column"]), (&json!(2), &json!(1)));
    assert!(site.api.send("PATCH /v1/fleets/demo", "").headers["allow"].contains("PUT"));

    site.user.write("config.json", "clouds: 7");
    let problem = site.api.send(put, on_ocean(1, "")).refuses(500, "its log says why");
    assert!(!problem.to_string().contains("config.json"));
    site.served.process.wait_for("config.json:1:");
    assert_eq!((site.api.get("/v1/events"), site.droplets().len()), (events, 1));
}

#[test]
fn an_oversized_or_slow_request_is_cut_off_while_others_are_served() {
    let site = Site::start("");
    let (api, put, file) = (&site.api, "PUT /v1/fleets/demo", on_ocean(1, ""));
    let connect = || TcpStream::connect(&api.address).unwrap();
    let mut half_a_body = api.begin(put, &format!("content-length: {}\r\n", file.len() + 1));
    half_a_body.write_all(file.as_bytes()).unwrap();
    let (silent, mut half_a_head) = (connect(), connect());
    half_a_head.write_all(b"GET /healthz HTTP/1.1\r\nhost: ").unwrap();

    Answer::read(api.begin(put, "content-length: 4194305\r\n")).refuses(413, "4 MiB");
    let mut chunked = connect();
    let head = format!(
        "{put} HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    let _ = write!(chunked, "{head}400001\r\n{}", "#".repeat(0x40_0001));
    Answer::read(chunked).refuses(413, "4 MiB");
    let mut long_head = connect();
    let _ = write!(long_head, "GET /healthz HTTP/1.1\r\nx: {}", "x".repeat(70_000));
    Answer::read(long_head).is(431);
    api.get("/healthz");

    Answer::read(half_a_body).refuses(408, "did not arrive");
    for mut connection in [silent, half_a_head] {
        connection.set_read_timeout(Some(std::time::Duration::from_secs(100))).unwrap();
        connection.read_to_end(&mut Vec::new()).expect("the server hangs up");
    }
    assert_eq!(api.get("/v1/fleets")["fleets"], json!([]));
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let site = Site::start("");
    let serve = |flags: &str| site.user.remuda(&format!("serve {flags}")).exits(2);
    serve(&format!("--listen {}", site.api.address)).says("Choose another address");
    serve("--listen 127.0.0.1:0 --interval 0s").says("more than zero");
    serve("--listen 127.0.0.1:0 --webhook ftp://127.0.0.1/").says("not an http://");
    site.user.write("config.json", "clouds: { x: { kind: ec3 } }");
    serve("--listen 127.0.0.1:0").says("did you mean `ec2`?");
}
