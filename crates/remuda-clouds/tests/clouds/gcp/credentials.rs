//! Signing in.

use std::os::unix::fs::PermissionsExt;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind, Found};
use remuda_testkit::fake::gcp::{Gcp, PROJECT, REFRESH_TOKEN, TOKEN, key_file, user_file};
use remuda_testkit::fake::{Reply, Server};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{open, unthrottled};
use crate::by_hand::merged;

const DEFAULTS: &str = "application_default_credentials.json";
const VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const ACCOUNT: &str = "my-project in us-central1";
const WORK: [(&str, &str); 2] = [
    ("active_config", "work\n"),
    (
        "configurations/config_work",
        "[core]\naccount = ann@example.com\nproject = other-project\n[compute]\nzone = europe-west4-a\n",
    ),
];

struct Home(TempDir, Gcp);

impl Home {
    /// With these files in gcloud's folder.
    fn with(files: &[(&str, &str)]) -> Self {
        let home = Self(tempfile::tempdir().unwrap(), unthrottled());
        std::fs::create_dir_all(home.file("configurations")).unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(home.file(name), text).unwrap());
        home
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn file(&self, name: &str) -> String {
        format!("{}/.config/gcloud/{name}", self.path())
    }

    /// Installs a `gcloud` that prints the token if it gets these arguments.
    fn gcloud(&self, arguments: &str) {
        let program = self.0.path().join("gcloud");
        let script = format!("#!/bin/sh\n[ \"$*\" = '{arguments} --quiet' ] && echo {TOKEN}\n");
        std::fs::write(&program, script).unwrap();
        std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    async fn sign_in(&self, keys: Value, vars: &[(&str, &str)]) -> Result<String, CloudError> {
        let vars = [&[("HOME", self.path()), ("PATH", self.path())], vars].concat();
        open(merged(json!({ "endpoint": self.1.url() }), keys), &vars).unwrap().account().await
    }

    fn found(&self) -> Option<Found> {
        let onboarding = KINDS.iter().find(|kind| kind.name == "gcp").unwrap().onboarding.unwrap();
        (onboarding.find)(&Environment::from_iter([("HOME", self.path())]))
    }
}

#[tokio::test]
async fn a_key_or_a_user_s_file_signs_in_from_each_place_and_the_first_place_wins() {
    for file in [key_file(), user_file()].map(|it| format!("{it:#}")) {
        let home = Home::with(&[(DEFAULTS, &file)]);
        assert_eq!(home.sign_in(json!({}), &[]).await.unwrap(), ACCOUNT);
        assert_eq!(home.found().unwrap().keys["project"], PROJECT);

        let home = Home::with(&[(DEFAULTS, "{}"), ("own.json", &file)]);
        let path = home.file("own.json");
        assert_eq!(home.sign_in(json!({}), &[(VARIABLE, &path)]).await.unwrap(), ACCOUNT);
        let own = json!({ "credentials": { "file": path } });
        assert_eq!(home.sign_in(own, &[(VARIABLE, "/nonexistent")]).await.unwrap(), ACCOUNT);
    }
}

#[tokio::test]
async fn gcloud_gives_the_token_of_its_account_or_of_a_federated_file() {
    let home = Home::with(&WORK);
    let missing = home.sign_in(json!({}), &[]).await.unwrap_err();
    assert!(missing.message.contains("cannot run `gcloud`"), "{missing}");
    home.gcloud("auth print-access-token --account=ann@example.com");
    assert_eq!(home.sign_in(json!({}), &[]).await.unwrap(), ACCOUNT);
    let choices = open(json!({}), &[("HOME", home.path())]).unwrap().choices();
    assert_eq!(choices.get("CLOUDSDK_CORE_ACCOUNT"), Some("ann@example.com"));
    let keys = Value::from_iter(home.found().unwrap().keys);
    assert_eq!(keys, json!({ "project": "other-project", "region": "europe-west4" }));
    assert_eq!(Home::with(&[]).found(), None);

    let home = Home::with(&[(DEFAULTS, r#"{ "type": "external_account" }"#)]);
    home.gcloud("auth application-default print-access-token");
    assert_eq!(home.sign_in(json!({}), &[]).await.unwrap(), ACCOUNT);
}

#[tokio::test]
async fn the_metadata_server_is_asked_only_if_the_cloud_says_so() {
    let server = Server::answering(|request| match request.header("metadata-flavor") {
        Some("Google") => Reply::json(200, json!({ "access_token": TOKEN, "expires_in": 3599 })),
        _ => Reply::empty(403),
    });
    let (home, vars) = (Home::with(&[]), [("GCE_METADATA_HOST", &server.url()["http://".len()..])]);
    let none = home.sign_in(json!({}), &vars).await.unwrap_err();
    assert!(none.message.contains("run `gcloud init`") && server.requests().is_empty(), "{none}");
    assert_eq!(home.sign_in(json!({ "metadata_server": true }), &vars).await.unwrap(), ACCOUNT);
}

#[tokio::test]
async fn a_broken_source_is_named_and_not_quoted_and_no_other_is_tried() {
    let good = key_file().to_string();
    let stranger = merged(key_file(), json!({ "client_email": "x@example.com" })).to_string();
    let revoked = user_file().to_string().replace(REFRESH_TOKEN, "1//hush-old");
    for (file, vars, expected) in [
        (&good[..good.len() / 2], &[][..], "is neither a service account's key nor"),
        (&*stranger, &[], "Bad grant [hidden]"),
        (&*revoked, &[], "Bad grant [hidden]"),
        (&*good, &[("CLOUDSDK_AUTH_ACCESS_TOKEN", "stale")], "from CLOUDSDK_AUTH_ACCESS_TOKEN"),
        (&*good, &[(VARIABLE, &*good)], "is not the path of a file"),
    ] {
        let error = Home::with(&[(DEFAULTS, file)]).sign_in(json!({}), vars).await.unwrap_err();
        let is_quiet = ["MII", "eyJ", "hush"].iter().all(|it| !error.message.contains(it));
        assert!(error.message.contains(expected) && is_quiet, "{error}");
        assert_eq!(error.kind, ErrorKind::Denied, "{error}");
    }
    assert_eq!(open(json!({}), &[(VARIABLE, &good)]).unwrap().choices().get(VARIABLE), None);
    for typo in [json!({ "project": "my-projet" }), json!({ "region": "us-centrl1" })] {
        let error = Home::with(&[(DEFAULTS, &good)]).sign_in(typo, &[]).await.unwrap_err();
        assert!(error.kind == ErrorKind::Denied && error.message.contains("check the cloud's"));
    }
}
