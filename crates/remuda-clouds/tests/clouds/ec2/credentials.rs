//! Each source of credentials, told apart by the key that signs the call.

use remuda_core::driver::{CloudError, ErrorKind};
use serde_json::{Value, json};

use super::fake::{KEYS, driver_for, failure, params, success};
use crate::canned::{Seen, Server, reply};

const CONFIG: &str = r#"
[default]
region = eu-west-1
[profile work]
region = eu-west-2
aws_access_key_id = WORKKEY
aws_secret_access_key = hush
[profile process]
credential_process = /bin/sh -c "read -r line < $HOME/keys.json; echo $line"
[profile garbled]
credential_process = /bin/sh -c "read -r line < $HOME/garbled.json; echo $line"
[profile role]
role_arn = arn:aws:iam::111111111111:role/first
source_profile = process
[profile chained]
role_arn = arn:aws:iam::111111111111:role/second
source_profile = role
[profile circle]
role_arn = arn:aws:iam::111111111111:role/first
source_profile = circle
[profile sso]
sso_start_url = https://example.invalid/start
sso_region = us-east-1
sso_account_id = 111111111111
sso_role_name = admin
"#;
const FILES: [(&str, &str); 5] = [
    (".aws/config", CONFIG),
    (".aws/credentials", "[default]\naws_access_key_id=FILEKEY\naws_secret_access_key=hush\n"),
    ("keys.json", r#"{"Version":1,"AccessKeyId":"PROCESSKEY","SecretAccessKey":"hush"}"#),
    ("garbled.json", r#""hush""#),
    ("token", "hush-jwt"),
];

fn signing_key(seen: &Seen) -> &str {
    let scope = seen.headers.get("authorization").and_then(|value| value.split_once("Credential="));
    scope.and_then(|(_, scope)| scope.split('/').next()).unwrap_or("WEB")
}

/// STS, with the signing key as the account, and a container's credential service.
fn answer(seen: &Seen) -> String {
    const EXPIRY: &str = "2099-01-01T00:00:00Z";
    let key = signing_key(seen);
    let Some(action) = params(seen).remove("Action") else {
        let keys = json!({
            "AccessKeyId": "TASKKEY", "SecretAccessKey": "hush", "Token": "hush", "Expiration": EXPIRY,
        });
        return reply(200, &[], &keys.to_string());
    };
    let result = match action.as_str() {
        "GetCallerIdentity" if key == "STALE" => return failure(403, "ExpiredToken", ""),
        "GetCallerIdentity" => format!("<Account>{key}</Account>"),
        _ => format!(
            "<Credentials><AccessKeyId>ASIAROLE0000FROM{key}</AccessKeyId>
             <SecretAccessKey>hush</SecretAccessKey><SessionToken>hush</SessionToken>
             <Expiration>{EXPIRY}</Expiration></Credentials>"
        ),
    };
    success(&action, &format!("<{action}Result>{result}</{action}Result>"))
}

/// In the values of `vars`, `~` stands for the home directory and `@` for the server.
async fn account(keys: Value, vars: &[(&str, &str)]) -> Result<String, CloudError> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".aws")).unwrap();
    for (name, text) in FILES {
        std::fs::write(home.path().join(name), text).unwrap();
    }
    let server = Server::start(answer);
    let fill = |v: &str| v.replace('@', &server.url).replace('~', home.path().to_str().unwrap());
    let vars: Vec<_> = [("HOME", "~")].iter().chain(vars).map(|(k, v)| (*k, fill(v))).collect();
    let vars: Vec<_> = vars.iter().map(|(name, value)| (*name, value.as_str())).collect();
    driver_for(&server, keys, &vars).account().await
}

#[tokio::test]
async fn each_source_is_found_in_its_turn() {
    let given = json!({ "access_key_id": { "env": "ID" }, "secret_access_key": { "env": "ID" } });
    let region = ("AWS_REGION", "us-west-2");
    let web = [
        ("AWS_ROLE_ARN", "arn:aws:iam::111111111111:role/ci"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "~/token"),
    ];
    let task = [("HOME", ""), region, ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "@/keys")];
    let cases: [(Value, &[_], &str); 8] = [
        (json!({}), &[], "FILEKEY/eu-west-1"),
        (json!({ "region": "ap-south-1" }), &KEYS, "ENVKEY/ap-south-1"),
        (given, &[KEYS[0], KEYS[1], ("ID", "GIVENKEY")], "GIVENKEY/eu-west-1"),
        (json!({ "profile": "work" }), &KEYS, "WORKKEY/eu-west-2"),
        (json!({}), &[("AWS_PROFILE", "process"), region], "PROCESSKEY/us-west-2"),
        (
            json!({ "profile": "chained" }),
            &[region],
            "ASIAROLE0000FROMASIAROLE0000FROMPROCESSKEY/us-west-2",
        ),
        (json!({}), &web, "ASIAROLE0000FROMWEB/eu-west-1"),
        (json!({}), &task, "TASKKEY/us-west-2"),
    ];
    for (keys, vars, expected) in cases {
        assert_eq!(account(keys, vars).await.as_deref(), Ok(expected));
    }
}

#[tokio::test]
async fn a_missing_or_broken_source_is_named_and_no_other_is_tried() {
    let other = ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "@/keys");
    let cases: [&[_]; 6] = [
        &[("HOME", "")],
        &[KEYS[0]],
        &[("AWS_PROFILE", "misspelt"), other],
        &[("AWS_PROFILE", "garbled"), other],
        &[("AWS_PROFILE", "circle"), other],
        &[("AWS_PROFILE", "sso"), other],
    ];
    let mut messages = Vec::new();
    for vars in cases {
        let error = account(json!({ "region": "us-east-1" }), vars).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied, "{error}");
        assert!(!error.message.contains("hush"), "{error}");
        messages.push(error.message);
    }
    insta::assert_snapshot!(messages.join("\n"));
}

#[tokio::test]
async fn expired_credentials_are_looked_for_again() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_owned();
    let write = move |key: &str| {
        let keys = format!("aws_access_key_id={key}\naws_secret_access_key=hush");
        std::fs::write(&path, format!("[default]\n{keys}\naws_session_token=for-{key}")).unwrap();
    };
    write("STALE");
    let server = Server::start(move |seen| {
        write("FRESH");
        answer(seen)
    });
    let vars = [("AWS_SHARED_CREDENTIALS_FILE", file.path().to_str().unwrap())];
    let driver = driver_for(&server, json!({ "region": "us-east-1" }), &vars);
    assert_eq!(driver.account().await.unwrap_err().kind, ErrorKind::Unreachable);
    assert_eq!(driver.account().await.unwrap(), "FRESH/us-east-1");
}
