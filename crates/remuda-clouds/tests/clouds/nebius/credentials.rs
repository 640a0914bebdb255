//! Signing in.

use std::os::unix::fs::PermissionsExt;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_testkit::fake::jwt::private_key_pem;
use remuda_testkit::fake::nebius::{
    KEY_ID, Nebius, PROJECT, SERVICE_ACCOUNT, TOKEN, credentials_file,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{open, unthrottled};
use crate::by_hand::merged;

struct Home(TempDir, Nebius);

impl Home {
    /// With these files in `~/.nebius`, as an editor on Windows saves them.
    fn with(files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".nebius")).unwrap();
        for (name, text) in files {
            let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            std::fs::write(home.path().join(".nebius").join(name), text).unwrap();
        }
        Self(home, unthrottled())
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    async fn sign_in(&self, keys: Value, vars: &[(&str, &str)]) -> Result<String, CloudError> {
        let vars = [&[("HOME", self.path()), ("PATH", self.path())], vars].concat();
        open(merged(json!({ "endpoint": self.1.url() }), keys), &vars).unwrap().account().await
    }
}

fn config(profile: &str) -> String {
    format!(
        "default: work\nprofiles:\n  home: {{ auth-type: federation }}\n  work: {{ parent-id: {PROJECT}, {profile} }}\n"
    )
}

#[tokio::test]
async fn a_service_account_signs_in_from_each_place_that_holds_its_key() {
    let (file, pem) = (credentials_file(), private_key_pem());
    let ids = format!(
        "auth-type: service account, service-account-id: {SERVICE_ACCOUNT}, public-key-id: {KEY_ID}"
    );
    for profile in [
        "auth-type: service account, service-account-credentials-file-path: ~/.nebius/sa.json"
            .to_owned(),
        format!("{ids}, private-key-file-path: ~/.nebius/key.pem"),
        format!("{ids}, private-key: {pem:?}"),
    ] {
        let home = Home::with(&[
            ("config.yaml", &config(&profile)),
            ("sa.json", &file),
            ("key.pem", &pem),
        ]);
        assert_eq!(home.sign_in(json!({}), &[]).await.unwrap(), PROJECT, "{profile}");
    }
    let home = Home::with(&[("credentials.json", &file)]);
    assert_eq!(home.sign_in(json!({}), &[]).await.unwrap(), PROJECT);
    let own =
        json!({ "credentials": { "file": format!("{}/.nebius/credentials.json", home.path()) } });
    assert_eq!(home.sign_in(own, &[("NEBIUS_IAM_TOKEN", "other")]).await.unwrap(), PROJECT);
}

#[tokio::test]
async fn a_person_gets_a_token_from_the_cli_and_the_profile_is_remembered() {
    let home = Home::with(&[("config.yaml", &config("auth-type: federation"))]);
    let missing = home.sign_in(json!({}), &[]).await.unwrap_err();
    assert!(missing.message.contains("cannot run `nebius`"), "{missing}");
    let program = home.0.path().join("nebius");
    let script = format!(
        "#!/bin/sh\n[ \"$*\" = 'iam get-access-token --no-browser --profile=work' ] && echo {TOKEN}\n"
    );
    std::fs::write(&program, script).unwrap();
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(home.sign_in(json!({}), &[]).await.unwrap(), PROJECT);
    assert_eq!(
        home.sign_in(json!({ "profile": "home" }), &[]).await.unwrap_err().kind,
        ErrorKind::Denied
    );

    let choices = open(json!({}), &[("HOME", home.path())]).unwrap().choices();
    assert_eq!(
        (choices.get("NEBIUS_PROFILE"), choices.get("NEBIUS_IAM_TOKEN")),
        (Some("work"), Some(""))
    );
    let find = KINDS.iter().find(|kind| kind.name == "nebius").unwrap().onboarding.unwrap().find;
    assert_eq!(
        find(&Environment::from_iter([("HOME", home.path())])).unwrap().keys["project"],
        PROJECT
    );
    assert_eq!(find(&Environment::from_iter([("HOME", "/nonexistent")])), None);
}

#[tokio::test]
async fn a_broken_source_is_named_and_not_quoted_and_no_other_is_tried() {
    let good = credentials_file();
    let wrong_key = good.replace(KEY_ID, "publickey-e00other");
    let cut = &good[..good.len() / 2];
    let lost =
        config("auth-type: service account, service-account-credentials-file-path: /nonexistent");
    for (files, vars, expected) in [
        (&[][..], &[][..], "run `nebius profile create`"),
        (&[("credentials.json", cut)], &[], "is not a service account's credentials file"),
        (&[("credentials.json", &*wrong_key)], &[], "cannot exchange [hidden]"),
        (&[("credentials.json", &good)], &[("NEBIUS_IAM_TOKEN", "stale")], "from NEBIUS_IAM_TOKEN"),
        (&[("credentials.json", &good)], &[("NEBIUS_PROFILE", "x")], "has no profile x"),
        (&[("credentials.json", &good), ("config.yaml", &lost)], &[], "does not exist"),
    ] {
        let error = Home::with(files).sign_in(json!({}), vars).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied, "{error}");
        let words = &error.message;
        assert!(
            words.contains(expected) && !words.contains("MII") && !words.contains("eyJ"),
            "{error}"
        );
    }
    let home = Home::with(&[("credentials.json", &good)]);
    let error = home.sign_in(json!({ "project": "project-e00typo" }), &[]).await.unwrap_err();
    assert!(
        error.kind == ErrorKind::Denied && error.message.contains("no project project-e00typo")
    );
}
