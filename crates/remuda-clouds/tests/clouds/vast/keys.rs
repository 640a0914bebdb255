//! The fleet file's keys, and the credentials.

use std::fs;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_testkit::fake::vast::KEY;
use serde_json::json;

use super::{build, open, unthrottled};

#[test]
fn what_vast_cannot_honour_is_refused_before_any_call() {
    let driver = open(json!({}), &[]).unwrap();
    let container =
        |more| json!({ "container": crate::by_hand::merged(json!({ "image": "a" }), more) });
    let registry = json!({ "username": "me -v", "password": { "env": "P" } });
    let pools = [
        (json!({ "allow_from": ["192.0.2.0/24"] }), "to everybody"),
        (json!({ "public_ip": "none" }), "public address"),
        (json!({ "ports": [22, "1000-1063"] }), "at most 64"),
        (json!({ "ports": [8000] }), "always opens port 22"),
        (json!({ "ssh": { "user": "ubuntu" } }), "is root"),
        (json!({ "ssh": { "port": 2222 } }), "port 22"),
        (json!({ "ssh": { "jump": "gate" } }), "no private address"),
        (container(json!({ "shm_size": "8GB" })), "/dev/shm"),
        (container(json!({ "registry": registry })), "no spaces"),
    ];
    let placements = [
        (json!({ "type": null }), "needs a `type`"),
        (json!({ "type": "RTX 4090" }), "not a class"),
        (json!({ "image": "ubuntu" }), "is a container"),
        (json!({ "zone": "US" }), "unknown key"),
        (json!({ "extra": { "Cancel-Unavail": false } }), "cannot set"),
        (json!({ "extra": { "price": 9 } }), "cannot set"),
    ];
    let of_pools = pools.map(|(keys, words)| (build(&*driver, keys, json!({})).err(), words));
    let of_placements =
        placements.map(|(keys, words)| (build(&*driver, json!({}), keys).err(), words));
    let of_clouds = [
        (json!({ "countries": ["Canada"] }), "`Canada`"),
        (json!({ "hosts": "all" }), "unknown value"),
        (json!({ "filters": { "verified": { "eq": false } } }), "cannot set"),
        (json!({ "filters": { "inet_up": { "min": 1 } } }), "not an operator"),
        (json!({ "region": "US" }), "unknown key"),
    ];
    let of_clouds = of_clouds.map(|(keys, words)| (open(keys, &[]).err(), words));
    for (problem, words) in of_pools.into_iter().chain(of_placements).chain(of_clouds) {
        let problem = problem.expect(words);
        assert!(problem.message.contains(words), "{problem}");
    }
}

#[test]
fn a_machine_warns_of_its_host_and_spaces_its_creates() {
    for (keys, seconds) in [(json!({}), 5), (json!({ "launch_interval": "9s" }), 9)] {
        let blueprint = build(&*open(keys, &[]).unwrap(), json!({}), json!({})).unwrap();
        assert_eq!(blueprint.parts[0].spacing.as_secs(), seconds);
        assert!(blueprint.parts[0].caveat.unwrap().contains("a host's owner can read"));
    }
}

#[tokio::test]
async fn the_key_is_found_where_vasts_own_tool_looks() {
    let (cloud, home) = (unthrottled(), tempfile::tempdir().unwrap());
    let endpoint = format!("{}/api/v0/", cloud.url());
    let vars =
        vec![("HOME", home.path().to_str().unwrap()), ("VAST_URL", &*endpoint), ("OWN", KEY)];
    let onboarding = KINDS.iter().find(|kind| kind.name == "vast").unwrap().onboarding.unwrap();
    let found = || (onboarding.find)(&Environment::from_iter(vars.clone())).map(|it| it.source);
    let account = async |keys, more: &[(&str, &str)]| {
        let driver = open(keys, &[&vars[..], more].concat()).unwrap();
        driver.account().await.unwrap_or_else(|error| error.message)
    };
    assert!(account(json!({}), &[]).await.contains("set VAST_API_KEY") && found().is_none());

    fs::write(home.path().join(".vast_api_key"), format!("\u{feff}{KEY}\r\n")).unwrap();
    assert_eq!(account(json!({}), &[]).await, "user 4711");
    assert!(found().unwrap().ends_with("/.vast_api_key"));

    fs::create_dir_all(home.path().join(".config/vastai")).unwrap();
    fs::write(home.path().join(".config/vastai/vast_api_key"), "revoked\n").unwrap();
    assert!(account(json!({}), &[]).await.contains(".config/vastai/vast_api_key"));
    assert_eq!(account(json!({}), &[("VAST_API_KEY", KEY)]).await, "user 4711");
    let own = json!({ "api_key": { "env": "OWN" } });
    assert_eq!(account(own, &[("VAST_API_KEY", "other")]).await, "user 4711");
}
