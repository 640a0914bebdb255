//! The OpenAPI document is a promise, and the server keeps it.

use std::process::Command;

use remuda_core::spec::yaml::{Style, Yaml};
use remuda_testkit::server::TOKEN;

use super::{Site, on_ocean};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn the_document_has_not_changed_unnoticed() {
    let mut document = remuda_server::openapi(remuda_clouds::KINDS);
    // The fleet file's schema has a snapshot of its own.
    document["components"]["schemas"]["Fleet"].take();
    insta::assert_snapshot!(Yaml::from_json(&document).to_document(Style::Strict));
}

#[test]
#[ignore = "needs labs/schemathesis"]
fn schemathesis_finds_no_server_error_and_no_reply_off_the_schema() {
    let site = Site::start("--interval 1s");
    site.up(&on_ocean(2, "ttl: 1h\nbudget: { hourly: 20 }"));
    let mut command = Command::new(format!("{REPOSITORY}/labs/schemathesis"));
    command.args(["run", &format!("http://{}", site.api.address)]);
    let ran =
        command.env("REMUDA_API_TOKEN", TOKEN).current_dir(site.user.path("")).output().unwrap();
    println!("{}", String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()));
    assert!(ran.status.success());
    let operations = site.api.get("/v1/operations?limit=1000")["operations"].take();
    assert!(operations.as_array().unwrap().len() > 3, "it changed nothing: {operations}");
    assert!(!site.served.stop().stderr.contains("panicked"));
}
