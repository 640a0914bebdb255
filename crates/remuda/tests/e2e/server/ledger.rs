//! A ledger that is deleted under the server.

use std::fs;

use remuda_testkit::user::eventually;
use serde_json::Value;

use super::{Site, on_ocean, wait_for_alerts};

#[test]
fn a_server_whose_ledger_is_deleted_buys_nothing_more_and_says_so() {
    let site = Site::start("--interval 200ms");
    let reader = site.user.remuda("token create grafana").exits(0).stdout;
    site.up(&on_ocean(2, ""));
    fs::remove_file(site.user.path(".local/state/remuda/ledger.db")).unwrap();
    site.ocean.call(&format!("DELETE /droplets/{}", site.droplets()[0]), Value::Null);

    site.api.bearing(None).send("GET /readyz", "").refuses(503, "has been deleted");
    let alerts = wait_for_alerts(&site.api.bearing(Some(reader.trim())), &["ledger"]);
    assert!(alerts[0]["remedy"].as_str().unwrap().contains("remuda orphans"), "{alerts}");
    site.api.send("PUT /v1/fleets/demo", on_ocean(3, "")).refuses(503, "deleted or moved away");
    site.served.process.wait_for("deleted or moved away");

    // A command starts a new ledger beside the files that the server still has open.
    site.user.remuda("token create ada").exits(0);
    eventually("the new ledger to be seen", || {
        site.api.get("/v1/alerts").to_string().contains("another ledger has taken its place")
    });
    let Site { served, user, ocean, .. } = site;
    served.stop();
    assert!(user.remuda("token list").exits(0).stdout.contains("ada"));
    assert_eq!(remuda_testkit::suite::TestCloud::inventory(&ocean)["droplet"].len(), 1);
}
