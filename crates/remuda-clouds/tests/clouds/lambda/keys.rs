//! The keys of the fleet file, and the API key.

use std::time::Duration;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::{BlueprintRequest, ErrorKind};
use remuda_core::spec::{Boot, Pool};
use remuda_testkit::fake::lambda::{API_KEY, GPU_TYPE, Lambda};
use serde_json::{Value, json};

use super::{build, open, unthrottled};
use crate::by_hand::{self, merged, typed};

#[test]
fn what_lambda_cannot_honour_is_refused_before_any_call() {
    let clouds = [json!({ "region": "us/../x" }), json!({ "launch_interval": "soon" })];
    let placements = [
        json!({ "type": null }),
        json!({ "image": "a b" }),
        json!({ "name": "x".repeat(58) }),
        json!({ "zone": "a" }),
        json!({ "extra": { "tags": [] } }),
    ];
    let volume = |keys| json!({ "volumes": [merged(json!({ "name": "data", "size": 1, "keep": true }), keys)] });
    let pools = [
        json!({ "labels": { "my_team": "a" } }),
        json!({ "labels": { "team": "a".repeat(129) } }),
        json!({ "labels": { "lambda-ai-team": "a" } }),
        json!({ "public_ip": "none" }),
        json!({ "allow_from": ["2001:db8::/32"] }),
        volume(json!({ "keep": false })),
        volume(json!({ "format": "xfs" })),
        volume(json!({ "mount": "/mnt/data" })),
        volume(json!({ "mount": "/data/my_files" })),
    ];
    let driver = open(json!({}), &[]).unwrap();
    let problems = (clouds.map(|keys| open(keys, &[]).err()).into_iter())
        .chain(placements.map(|keys| build(&*driver, json!({}), keys).err()))
        .chain(pools.map(|keys| build(&*driver, keys, json!({})).err()));
    let lines: Vec<_> = problems.map(|problem| problem.unwrap().to_string()).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[tokio::test]
async fn the_longest_names_that_are_accepted_fit_and_keep_their_mark() {
    let cloud = unthrottled(Lambda::start());
    let driver = super::driver_at(cloud.url());
    let kept = json!([{ "name": "data", "size": 1, "keep": true }]);
    for (fleet, volumes) in [(28, json!([])), (24, kept)] {
        let from = json!([{ "cloud": "lam", "type": GPU_TYPE }]);
        let (pool, boot): (Pool, _) =
            (typed(json!({ "from": from, "volumes": volumes })), Boot::default());
        let build =
            |fleet: &str| driver.blueprint(&BlueprintRequest::new(fleet, "gpu", &pool, 0, &boot));
        let fleet = format!("a_{}", "b".repeat(fleet - 2));
        assert!(build(&format!("{fleet}c")).unwrap_err().message.contains("too long"));
        let blueprint = build(&fleet).unwrap();
        for part in blueprint.parts.iter().filter(|part| part.name != "machine") {
            let mut request = by_hand::request(&blueprint, &part.name, &Default::default());
            (request.mark.fleet, request.mark.pool) = (fleet.clone(), Some("gpu".to_owned()));
            let mark = driver.create(&request).await.unwrap().remove(0).mark.unwrap();
            assert_eq!((&mark.fleet, mark.token), (&fleet, request.mark.token));
        }
    }
}

#[test]
fn launches_are_twelve_seconds_apart_unless_the_cloud_says_otherwise() {
    let spacing = |keys| {
        let blueprint = build(&*open(keys, &[]).unwrap(), json!({}), json!({})).unwrap();
        blueprint.part("machine").unwrap().spacing
    };
    assert_eq!(spacing(json!({})), Duration::from_secs(12));
    assert_eq!(spacing(json!({ "launch_interval": "30s" })), Duration::from_secs(30));
}

#[test]
fn the_node_closes_what_the_accounts_global_rules_open() {
    let filters = |pool: Value| {
        let blueprint = build(&*open(json!({}), &[]).unwrap(), pool, json!({})).unwrap();
        blueprint.part("machine").unwrap().description.as_ref().unwrap().firewall.is_some()
    };
    assert!(filters(json!({})));
    assert!(filters(json!({ "ready": "running", "allow_from": ["198.51.100.0/24"] })));
    assert!(!filters(json!({ "ready": "running" })));
}

#[test]
fn where_lambda_has_no_firewall_the_node_always_has_its_own() {
    let driver = open(json!({ "region": "us-south-1" }), &[]).unwrap();
    let blueprint = build(&*driver, json!({ "ready": "running" }), json!({})).unwrap();
    assert!(blueprint.part("machine").unwrap().description.as_ref().unwrap().firewall.is_some());
    assert!(blueprint.part("firewall-ruleset").is_none());
}

#[test]
fn a_filesystem_comes_with_a_warning_that_its_size_limits_nothing() {
    let volumes = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
    let blueprint = build(&*open(json!({}), &[]).unwrap(), volumes, json!({})).unwrap();
    assert!(blueprint.part("volume-data").unwrap().caveat.unwrap().contains("limits nothing"));
}

#[tokio::test]
async fn the_api_key_is_read_from_a_file_however_it_was_saved_and_never_quoted() {
    let (cloud, home) = (unthrottled(Lambda::start()), tempfile::tempdir().unwrap());
    let file = home.path().join(".lambda_cloud/lambda_keys");
    let vars = [("HOME", home.path().to_str().unwrap())];
    let account = async |vars: &[(&str, &str)]| {
        open(json!({ "endpoint": format!("{}/api/v1/", cloud.url()) }), vars)
            .unwrap()
            .account()
            .await
    };
    let onboarding = KINDS.iter().find(|kind| kind.name == "lambda").unwrap().onboarding.unwrap();
    let found = || (onboarding.find)(&Environment::from_iter(vars));
    assert!(account(&vars).await.unwrap_err().message.contains("LAMBDA_API_KEY"));
    assert_eq!(found(), None);

    let expected = account(&[("LAMBDA_API_KEY", API_KEY)]).await.unwrap();
    assert!(!expected.contains("hush"));
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    for text in ["api_key = KEY", "\u{feff}api_key=KEY\r\n", "ssh_key_name = a\napi_key = KEY \n\n"]
    {
        std::fs::write(&file, text.replace("KEY", API_KEY)).unwrap();
        assert_eq!(account(&vars).await.unwrap(), expected, "{text}");
    }
    assert_eq!(found().unwrap().source, file.display().to_string());
    for text in [API_KEY, "api_key = hush", "api_key = hush hush", ""] {
        std::fs::write(&file, text).unwrap();
        let error = account(&vars).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied);
        assert!(
            error.message.contains("lambda_keys") && !error.message.contains("hush"),
            "{error}"
        );
    }
}
