use serde_json::json;

use super::fixture::{Fixture, open};

#[test]
fn a_pool_key_that_means_nothing_here_is_refused_by_name() {
    let fixture = Fixture::new();
    let placed = |key: &str, value| json!({ "from": [{ "cloud": "local", key: value }] });
    for (pool, path) in [
        (placed("type", json!("m7i.large")), "from[0].type"),
        (placed("image", json!("ubuntu-24.04")), "from[0].image"),
        (placed("spot", json!(true)), "from[0].spot"),
        (placed("extra", json!({ "a": 1 })), "from[0].extra"),
        (placed("subnet", json!("a")), "from[0]"),
        (json!({ "public_ip": "static" }), "public_ip"),
        (json!({ "cloud_init": { "text": "#cloud-config" } }), "cloud_init"),
        (json!({ "allow_from": ["127.0.0.0/8"] }), "allow_from"),
        (json!({ "volumes": [{ "name": "../up", "size": 1 }] }), "volumes[0].name"),
    ] {
        let problem = fixture.blueprint(pool).unwrap_err().to_string();
        assert!(problem.starts_with(&format!("pools.work.{path}")), "{problem}");
    }
    assert!(fixture.blueprint(json!({ "ports": [8000], "gpu_driver": "none" })).is_ok());
}

#[test]
fn a_bad_cloud_key_is_refused_by_name() {
    for (keys, named) in [
        (json!({ "endpoint": "http://127.0.0.1:1" }), "endpoint: "),
        (json!({ "dir": "nodes" }), "dir: "),
        (json!({ "pass_env": ["LANG", "TOKEN=hush"] }), "pass_env[1]: "),
        (json!({ "region": "here" }), "region"),
    ] {
        let problem = open(keys, &[]).err().unwrap().to_string();
        assert!(problem.contains(named) && !problem.contains("hush"), "{problem}");
    }
}

#[tokio::test]
async fn with_no_home_the_first_call_says_what_to_set() {
    let error = open(json!({}), &[]).unwrap().account().await.unwrap_err();
    assert!(error.message.contains("set HOME"), "{error}");
}
