//! Where the credentials come from, and where they go.

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::{ErrorKind, is_account_of_key};
use remuda_testkit::fake::verda::{CLIENT_ID, CLIENT_SECRET};
use serde_json::json;
use tempfile::TempDir;

use super::{SIGNED_IN, open, start};

fn profile(name: &str, secret: &str) -> String {
    format!("[{name}]\nverda_client_id = {CLIENT_ID}\nverda_client_secret = {secret}\n")
}

fn home_with(credentials: &str, config: &str) -> TempDir {
    let home = TempDir::new().unwrap();
    let folder = home.path().join(".verda");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("credentials"), credentials).unwrap();
    std::fs::write(folder.join("config.yaml"), config).unwrap();
    home
}

#[tokio::test]
async fn the_profile_is_the_one_that_verdas_cli_would_use_and_is_remembered() {
    let cloud = start();
    let (good, bad) = (profile("good", CLIENT_SECRET), profile("default", "wrong"));
    let both = format!("\u{feff}{bad}{good}").replace('\n', "\r\n");
    let wrong = [("VERDA_CLIENT_ID", "a"), ("VERDA_CLIENT_SECRET", "b")];
    let named = [&wrong[..], &[("VERDA_PROFILE", "good")]].concat();
    let own = json!({ "client_id": { "env": "ID" }, "client_secret": { "env": "SECRET" } });
    let with_own = [&wrong[..], &[("ID", CLIENT_ID), ("SECRET", CLIENT_SECRET)]].concat();
    for (file, config, keys, variables, remembered) in [
        (&good, "", json!({}), &[][..], "good"),
        (&both, "auth:\n  profile: good\n", json!({}), &[], "good"),
        (&both, "", json!({}), &named, "good"),
        (&both, "", json!({ "profile": "good" }), &wrong, "good"),
        (&bad, "", json!({}), SIGNED_IN, ""),
        (&bad, "", own, &with_own, ""),
    ] {
        let home = home_with(file, config);
        let usual = [("HOME", home.path().to_str().unwrap()), ("VERDA_BASE_URL", cloud.url())];
        let driver = open(keys, &[&usual, variables].concat()).unwrap();
        assert!(is_account_of_key(&driver.account().await.unwrap()));
        let choices = driver.choices();
        assert_eq!(choices.get("VERDA_PROFILE"), Some(remembered));
        assert_eq!(choices.get("VERDA_BASE_URL"), Some(cloud.url()));
        assert!(!format!("{choices:?}").contains(CLIENT_SECRET));
    }
}

#[tokio::test]
async fn a_source_that_fails_is_named_and_not_quoted_and_no_other_is_tried() {
    let cloud = start();
    let good = profile("default", CLIENT_SECRET);
    for (file, variable, words) in [
        (&*good, ("VERDA_CLIENT_ID", CLIENT_ID), "VERDA_CLIENT_SECRET"),
        (&good, ("VERDA_PROFILE", "other"), "has no verda_client_id"),
        (&good, ("VERDA_HOME", "/nonexistent"), "there is no /nonexistent/credentials; set VERDA"),
        (&good, ("VERDA_SHARED_CREDENTIALS_FILE", "/nonexistent"), "there is no /nonexistent;"),
        ("[default\nhush", ("A", "b"), "is not an INI file"),
        (&profile("default", "hush-wrong"), ("A", "b"), "cannot sign in with profile `default` of"),
    ] {
        let home = home_with(file, "");
        let variables = [("HOME", home.path().to_str().unwrap()), variable];
        let driver = open(json!({ "endpoint": cloud.url() }), &variables).unwrap();
        let error = driver.account().await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied);
        assert!(error.message.contains(words) && !error.message.contains("hush"), "{error}");
    }
    assert_eq!(cloud.take_exchanges().len(), 1);
}

#[tokio::test]
async fn an_endpoint_that_the_user_set_beats_the_profiles() {
    let (chosen, written) = (start(), start());
    let file =
        format!("{}verda_base_url = {}/v1/\n", profile("default", CLIENT_SECRET), written.url());
    let home = home_with(&file, "");
    let variables = [("HOME", home.path().to_str().unwrap())];
    let calls = || (chosen.take_exchanges().len(), written.take_exchanges().len());
    open(json!({ "endpoint": chosen.url() }), &variables).unwrap().account().await.unwrap();
    assert_eq!(calls(), (2, 0));
    open(json!({}), &variables).unwrap().account().await.unwrap();
    assert_eq!(calls(), (0, 2));
}

#[test]
fn onboarding_finds_the_variables_or_the_file() {
    let onboarding = KINDS.iter().find(|kind| kind.name == "verda").unwrap().onboarding.unwrap();
    let find = |variables: &[(&str, &str)]| {
        (onboarding.find)(&Environment::from_iter(variables.iter().copied())).map(|it| it.source)
    };
    assert_eq!(find(SIGNED_IN).unwrap(), "VERDA_CLIENT_ID");
    assert_eq!(find(&[("HOME", "/nonexistent")]), None);
    let home = home_with(&profile("default", CLIENT_SECRET), "");
    assert!(
        find(&[("HOME", home.path().to_str().unwrap())]).unwrap().ends_with(".verda/credentials")
    );
}
