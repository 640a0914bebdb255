//! The dashboard, in a real browser. The visit itself is `labs/chromium.d/dashboard.py`.

use std::process::Command;

use remuda_testkit::fake::{Reply, Server};
use remuda_testkit::server::TOKEN;
use remuda_testkit::suite::TestCloud;
use serde_json::{Value, json};

use super::Site;

const HOSTILE: &str = "</p><img src=x onerror=alert(1)><script>alert(2)</script> &amp; 'a'";

#[test]
#[ignore = "needs labs/chromium"]
fn a_user_signs_in_watches_a_fleet_come_up_scales_it_and_brings_it_down() {
    let rude = Server::answering(|_| Reply::json(401, json!({ "message": HOSTILE })));
    let site = Site::start_with("", |user| {
        let written = std::fs::read(user.path("config.json")).unwrap();
        let mut config: Value = serde_json::from_slice(&written).unwrap();
        let clouds = &mut config["clouds"];
        clouds["rude"] = clouds["do"].clone();
        clouds["rude"]["endpoint"] = rude.url().into();
        user.write("config.json", config.to_string());
    });
    site.ocean.account().longest_page = 200;
    let reader = site.user.remuda("token create reader --role read-only").exits(0).stdout;

    let visit = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs/chromium"))
        .args(["run", &format!("http://{}", site.api.address)])
        .envs([("ADMIN_TOKEN", TOKEN), ("READER_TOKEN", reader.trim()), ("HOSTILE", HOSTILE)])
        .output()
        .unwrap();
    assert!(visit.status.success(), "{}", String::from_utf8_lossy(&visit.stderr));

    let calls = site.ocean.take_exchanges().into_iter().map(|exchange| exchange.request);
    let mut creates = calls.filter(|call| call.method == "POST" && call.path == "/v2/droplets");
    assert!(creates.any(|call| call.json()["size"] == "gpu-h100x8-640gb"));
    assert_eq!(site.ocean.inventory(), Default::default());
}

#[test]
fn the_page_needs_no_token_and_may_load_nothing_from_elsewhere() {
    let site = Site::start("");
    let stranger = site.api.bearing(None);
    let page = stranger.send("GET /", "").is(200);
    let policy = &page.headers["content-security-policy"];
    assert!(policy.starts_with("default-src 'none'; "), "{policy}");
    let mut sources = policy.split("; ").flat_map(|directive| directive.split(' ').skip(1));
    assert!(sources.all(|it| ["'none'", "'self'", "'script'"].contains(&it)), "{policy}");
    stranger.send("GET /dashboard/main.js", "").is(200);
    stranger.send("GET /dashboard/../Cargo.toml", "").is(404);
}
