//! What each kind remembers of the environment, and where that leads in another environment.

use std::sync::Arc;

use crate::canned::{Server, reply};
use remuda_clouds::Clouds;
use remuda_core::Choices;
use remuda_core::driver::{Connector, Driver};
use remuda_core::spec::Cloud;
use serde_json::{Value, json};

type Variables<'a> = &'a [(&'a str, &'a str)];

const SECRET: &str = "hush-secret";
const ID: &str = "00000000-0000-0000-0000-000000000001";
const OTHER_ID: &str = "00000000-0000-0000-0000-000000000002";

/// Any call that is not for loopback goes nowhere.
fn open(keys: &Value, remembered: &Choices, variables: Variables) -> Arc<dyn Driver> {
    let guards = [("HTTPS_PROXY", "http://127.0.0.1:1"), ("AWS_EC2_METADATA_DISABLED", "true")];
    let cloud: Cloud = serde_json::from_value(keys.clone()).unwrap();
    let clouds = Clouds(guards.iter().chain(variables).copied().collect());
    clouds.open(&cloud.choosing(remembered)).unwrap()
}

/// As the ledger gives them back.
fn stored(driver: &dyn Driver) -> Choices {
    let text = serde_json::to_string(&driver.choices()).unwrap();
    assert!(!text.contains(SECRET), "{text}");
    serde_json::from_str(&text).unwrap()
}

fn first_use(keys: &Value, variables: Variables) -> Choices {
    stored(&*open(keys, &Choices::default(), variables))
}

fn refusing() -> Server {
    Server::start(|_| reply(401, &[], "{}"))
}

#[test]
fn every_kind_keeps_its_choices_when_the_variables_are_unset_or_name_something_else() {
    let azure = [
        ("AZURE_SUBSCRIPTION_ID", ID, OTHER_ID),
        ("AZURE_TENANT_ID", ID, OTHER_ID),
        ("AZURE_CLIENT_ID", ID, OTHER_ID),
        ("AZURE_CONFIG_DIR", "/a", "/b"),
    ];
    let aws = [
        ("AWS_PROFILE", "a", "b"),
        ("AWS_REGION", "us-east-1", "eu-west-1"),
        ("AWS_CONFIG_FILE", "/a", "/b"),
        ("AWS_ENDPOINT_URL_EC2", "http://127.0.0.1:1", "http://127.0.0.1:2"),
    ];
    let openstack = [
        ("OS_AUTH_URL", "http://127.0.0.1:1", "http://127.0.0.1:2"),
        ("OS_PROJECT_NAME", "a", "b"),
        ("OS_REGION_NAME", "a", "b"),
        ("OS_COMPUTE_ENDPOINT_OVERRIDE", "http://127.0.0.1:1", "http://127.0.0.1:2"),
    ];
    let digitalocean = [("DIGITALOCEAN_API_URL", "http://127.0.0.1:1", "http://127.0.0.1:2")];
    let cloudsigma = [("CLOUDSIGMA_LOCATION", "zrh", "sjc"), ("CLOUDSIGMA_CONFIG", "/a", "/b")];
    let secrets = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "OS_PASSWORD",
        "OS_TOKEN",
        "OS_APPLICATION_CREDENTIAL_SECRET",
        "AZURE_CLIENT_SECRET",
        "DIGITALOCEAN_TOKEN",
        "CLOUDSIGMA_PASSWORD",
    ];
    let secrets = secrets.map(|name| (name, SECRET));
    for (keys, variables) in [
        (json!({ "kind": "ec2" }), &aws[..]),
        (json!({ "kind": "openstack" }), &openstack),
        (json!({ "kind": "azure-vm", "region": "westeurope" }), &azure),
        (json!({ "kind": "azure-aci", "region": "westeurope" }), &azure),
        (json!({ "kind": "azure-aks", "resource_group": "group", "cluster": "cluster" }), &azure),
        (json!({ "kind": "digitalocean", "region": "tor1" }), &digitalocean),
        (json!({ "kind": "cloudsigma" }), &cloudsigma),
    ] {
        let first = variables.iter().map(|(name, first, _)| (*name, *first)).chain(secrets);
        let choices = first_use(&keys, &Vec::from_iter(first));
        let other = Vec::from_iter(variables.iter().map(|(name, _, other)| (*name, *other)));
        for later in [&[][..], &other] {
            let now = open(&keys, &choices, later).choices();
            for (name, first, _) in variables {
                assert_eq!(now.get(name), Some(*first), "{name} of {keys}");
            }
        }
    }
}

#[test]
fn a_url_with_a_password_is_not_remembered() {
    let url = format!("http://ann:{SECRET}@127.0.0.1:1");
    let choices = first_use(&json!({ "kind": "ec2" }), &[("AWS_ENDPOINT_URL", &url)]);
    assert_eq!(choices.get("AWS_ENDPOINT_URL"), None);
}

#[tokio::test]
async fn a_remembered_aws_profile_and_its_region_beat_keys_that_are_in_the_environment_now() {
    let (server, folder) = (refusing(), tempfile::tempdir().unwrap());
    let path = folder.path().join("config");
    let write = |region| {
        let keys = format!("aws_access_key_id=WORK\naws_secret_access_key={SECRET}");
        std::fs::write(&path, format!("[profile work]\nregion={region}\n{keys}\n")).unwrap();
    };
    write("eu-west-1");
    let keys = json!({ "kind": "ec2", "endpoint": server.url });
    let first = [("AWS_PROFILE", "work"), ("AWS_CONFIG_FILE", path.to_str().unwrap())];
    let driver = open(&keys, &Choices::default(), &first);
    driver.account().await.unwrap_err();

    write("us-west-2");
    let later = [("AWS_ACCESS_KEY_ID", "OTHER"), ("AWS_SECRET_ACCESS_KEY", "other")];
    open(&keys, &stored(&*driver), &later).account().await.unwrap_err();
    let signature = &server.seen()[1].headers["authorization"];
    assert!(signature.contains("=WORK/") && signature.contains("/eu-west-1/"), "{signature}");
}

#[tokio::test]
async fn doctls_context_and_file_are_remembered_though_its_current_context_changes() {
    let (server, folder) = (refusing(), tempfile::tempdir().unwrap());
    std::fs::create_dir(folder.path().join("doctl")).unwrap();
    let write = |current| {
        let config =
            format!("context: {current}\nauth-contexts: {{ work: {SECRET}, home: other }}");
        std::fs::write(folder.path().join("doctl/config.yaml"), config).unwrap();
    };
    write("work");
    let keys = json!({ "kind": "digitalocean", "region": "tor1" });
    let first = [
        ("XDG_CONFIG_HOME", folder.path().to_str().unwrap()),
        ("DIGITALOCEAN_API_URL", &server.url),
    ];
    let choices = first_use(&keys, &first);
    write("home");
    open(&keys, &choices, &[("DIGITALOCEAN_TOKEN", "third")]).account().await.unwrap_err();
    assert_eq!(server.seen()[0].headers["authorization"], format!("Bearer {SECRET}"));
}

#[tokio::test]
async fn the_entry_of_clouds_yaml_is_found_again_in_the_file_that_had_it() {
    let (server, folder) = (refusing(), tempfile::tempdir().unwrap());
    let dir = folder.path().join("openstack");
    std::fs::create_dir(&dir).unwrap();
    let auth = format!("auth_url: '{}', username: ann, password: {SECRET}", server.url);
    std::fs::write(
        dir.join("clouds.yaml"),
        format!("clouds: {{ site: {{ auth: {{ {auth} }} }} }}"),
    )
    .unwrap();
    std::fs::write(dir.join("secure.yaml"), "").unwrap();
    let keys = json!({ "kind": "openstack" });
    let first = [("XDG_CONFIG_HOME", folder.path().to_str().unwrap()), ("OS_CLOUD", "site")];
    open(&keys, &first_use(&keys, &first), &[]).account().await.unwrap_err();
    assert!(server.seen()[0].body.contains(SECRET));
}

#[tokio::test]
async fn the_password_of_another_openstack_site_never_goes_to_the_remembered_one() {
    let (server, keys) = (refusing(), json!({ "kind": "openstack" }));
    let choices = first_use(&keys, &[("OS_AUTH_URL", &server.url), ("OS_USERNAME", "ann")]);
    let elsewhere = [("OS_AUTH_URL", "http://127.0.0.1:1"), ("OS_PASSWORD", SECRET)];
    let error = open(&keys, &choices, &elsewhere).account().await.unwrap_err();
    assert_eq!((&*error.message, server.seen().len()), ("OS_PASSWORD is not set", 0));
    open(&keys, &choices, &[("OS_PASSWORD", SECRET)]).account().await.unwrap_err();
    assert!(server.seen()[0].body.contains(SECRET));
}

#[tokio::test]
async fn nor_does_that_of_an_entry_of_the_same_name_in_another_clouds_yaml() {
    let (server, keys) = (refusing(), json!({ "kind": "openstack", "cloud": "openstack" }));
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, url: &str| {
        let path = folder.path().join(name);
        let entry = json!({ "auth": { "auth_url": url, "username": "ann" } });
        std::fs::write(&path, json!({ "clouds": { "openstack": entry } }).to_string()).unwrap();
        path.display().to_string()
    };
    let choices = first_use(&keys, &[("OS_CLIENT_CONFIG_FILE", &file("first", &server.url))]);
    for (url, requests) in [("http://127.0.0.1:1", 0), (&*server.url, 1)] {
        let shell = [("OS_CLIENT_CONFIG_FILE", &*file("later", url)), ("OS_PASSWORD", SECRET)];
        open(&keys, &choices, &shell).account().await.unwrap_err();
        assert_eq!(server.seen().len(), requests);
    }
}

#[tokio::test]
async fn this_computers_clouds_keep_their_folder_unless_it_is_another_computers() {
    for kind in ["local", "qemu"] {
        let (first, later) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [first, later] = [&first, &later].map(|it| it.path().canonicalize().unwrap());
        let keys = json!({ "kind": kind });
        let choices = first_use(&keys, &[("XDG_STATE_HOME", first.to_str().unwrap())]);
        let variables = [("XDG_STATE_HOME", later.to_str().unwrap())];
        let account = async || open(&keys, &choices, &variables).account().await.unwrap();
        assert!(account().await.starts_with(later.to_str().unwrap()));
        std::fs::create_dir_all(first.join("remuda").join(kind)).unwrap();
        assert!(account().await.starts_with(first.to_str().unwrap()));
    }
}
