//! Finding credentials, and trading them for a token.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use remuda_core::driver::{CloudError, ErrorKind};
use serde_json::{Value, json};

use super::site::{
    PASSWORD, SERVICES, Site, answer, body, entry, is_sign_in, open, token, token_with,
};
use crate::by_hand::query;
use crate::canned::{self, Server, reply};

fn keystone() -> Server {
    Server::start(|seen| token(seen, &SERVICES))
}

/// Signs in with these files in `~/.config/openstack`.
async fn with_files(files: &[(&str, &str)], vars: &[(&str, &str)]) -> Result<String, CloudError> {
    let home = tempfile::tempdir().unwrap();
    let dir = home.path().join(".config/openstack");
    std::fs::create_dir_all(&dir).unwrap();
    // An empty one, so that the machine's own is never reached.
    for (name, text) in [("secure.yaml", "")].iter().chain(files) {
        std::fs::write(dir.join(name), text).unwrap();
    }
    let home = home.path().to_str().unwrap();
    let driver = open(json!({ "cloud": "site" }), &[&[("HOME", home)], vars].concat()).unwrap();
    let hide = |error: CloudError| CloudError::new(error.kind, error.message.replace(home, "~"));
    driver.account().await.map_err(hide)
}

#[tokio::test]
async fn an_entry_is_completed_by_secure_yaml_and_its_profile() {
    let server = keystone();
    let clouds =
        "clouds:\n  site:\n    profile: vendor\n    auth: { username: 007, tenant_name: lab }";
    let secure = "clouds: { site: { auth: { password: 1.50 } } }";
    let public = format!(
        "public-clouds: {{ vendor: {{ auth: {{ auth_url: '{}/v3/', domain_name: uni }} }} }}",
        server.url
    );
    let files = [("clouds.yaml", clouds), ("secure.yaml", secure), ("clouds-public.yaml", &public)];
    let stale = [("OS_PASSWORD", "stale"), ("OS_PROJECT_ID", "stale")];
    assert_eq!(with_files(&files, &stale).await.unwrap(), "project p1 in r1");
    let domain = json!({ "name": "uni" });
    let user = json!({ "name": "007", "password": "1.50", "domain": domain });
    let auth = json!({
        "identity": { "methods": ["password"], "password": { "user": user } },
        "scope": { "project": { "name": "lab", "domain": domain } },
    });
    assert_eq!(body(&server.seen()[0])["auth"], auth);
}

#[tokio::test]
async fn a_mistake_in_clouds_yaml_is_named_and_no_line_is_quoted() {
    let entry = |keys| format!("clouds:\n  site: {{ {keys} }}");
    let mut messages = Vec::new();
    for text in [
        "clouds: { sight: {}, other: {} }".to_owned(),
        "clouds:\n  site:\n    auth:\n      password: hush: x\n".to_owned(),
        entry("auth: { password: hush }"),
        entry("auth: { auth_url: 'keystone:5000' }"),
        entry("auth: { auth_url: 'http://127.0.0.1:1', username: ann }"),
        entry("auth_type: v3chameleonoidc"),
    ] {
        let error = with_files(&[("clouds.yaml", &text)], &[]).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied);
        messages.push(error.message);
    }
    messages.push(open(json!({}), &[]).unwrap().account().await.unwrap_err().message);
    insta::assert_snapshot!(messages.join("\n"));
}

#[tokio::test]
async fn an_application_credential_sends_no_scope() {
    let server = keystone();
    let keys = json!({
        "endpoint": server.url,
        "application_credential_id": "c1",
        "application_credential_secret": { "env": "SECRET" },
    });
    let vars = [("SECRET", "hush"), ("OS_PROJECT_ID", "p1"), ("OS_AUTH_TYPE", "password")];
    open(keys, &vars).unwrap().account().await.unwrap();
    let proof = json!({ "id": "c1", "secret": "hush" });
    let identity =
        json!({ "methods": ["application_credential"], "application_credential": proof });
    assert_eq!(body(&server.seen()[0])["auth"], json!({ "identity": identity }));
}

#[tokio::test]
async fn an_oidc_password_goes_through_the_identity_provider() {
    let server = Server::start(|seen| match seen.line.as_str() {
        "GET /discovery" => answer(
            200,
            json!({ "token_endpoint": format!("http://{}/grant", seen.headers["host"]) }),
        ),
        "POST /grant" => answer(200, json!({ "access_token": "access" })),
        "POST /v3/OS-FEDERATION/identity_providers/chameleon/protocols/openid/auth" => {
            reply(201, &["X-Subject-Token: unscoped"], "{}")
        }
        _ => token(seen, &SERVICES),
    });
    let vars = [
        ("OS_AUTH_TYPE", "v3oidcpassword"),
        ("OS_AUTH_URL", &server.url),
        ("OS_DISCOVERY_ENDPOINT", &format!("{}/discovery", server.url)),
        ("OS_IDENTITY_PROVIDER", "chameleon"),
        ("OS_PROTOCOL", "openid"),
        ("OS_CLIENT_ID", "keystone-uc-prod"),
        ("OS_CLIENT_SECRET", "none"),
        ("OS_USERNAME", "ann@uni.example"),
        ("OS_PASSWORD", "a&b=c"),
        ("OS_PROJECT_ID", "p1"),
    ];
    open(json!({}), &vars).unwrap().account().await.unwrap();
    let [_, grant, federation, scoping] = &server.seen()[..] else { panic!("{:?}", server.seen()) };
    assert_eq!(grant.headers["authorization"], "Basic a2V5c3RvbmUtdWMtcHJvZDpub25l");
    assert_eq!(
        grant.body,
        "grant_type=password&username=ann%40uni.example&password=a%26b%3Dc&scope=openid+profile"
    );
    assert_eq!(federation.headers["authorization"], "Bearer access");
    assert_eq!(body(scoping)["auth"]["identity"]["token"]["id"], "unscoped");
    assert_eq!(body(scoping)["auth"]["scope"], json!({ "project": { "id": "p1" } }));
}

/// A Keystone over TLS, whose authority is written to `ca`.
fn private_keystone(ca: &Path) -> String {
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
    let issuer =
        rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    std::fs::write(ca, issuer.pem()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let chain = vec![leaf.signed_by(&key, &issuer).unwrap().der().clone()];
    #[allow(deprecated, reason = "the provider that the product uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = rustls::ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = key.serialize_der().try_into().unwrap();
    let config = Arc::new(builder.with_single_cert(chain, key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let connection = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
            let mut stream = rustls::StreamOwned::new(connection, stream);
            if let Some(seen) = canned::read(&mut stream) {
                stream.write_all(token(&seen, &SERVICES).as_bytes()).unwrap();
            }
        }
    });
    url
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_it_is_given() {
    let ca = tempfile::NamedTempFile::new().unwrap();
    let url = private_keystone(ca.path());
    let auth = format!("auth: {{ auth_url: '{url}', token: hush }}");
    let with = async |key: &str| {
        with_files(&[("clouds.yaml", &format!("clouds: {{ site: {{ {auth}, {key} }} }}"))], &[])
            .await
    };
    with(&format!("cacert: '{}'", ca.path().display())).await.unwrap();
    let refusal = with("verify: false").await.unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Denied);
    assert!(refusal.message.contains("Remuda always checks certificates"), "{refusal}");
}

#[tokio::test]
async fn the_region_and_the_interface_pick_the_endpoint() {
    let places = [("east", "public"), ("west", "public"), ("west", "internal")];
    let server = Server::start(move |seen| match is_sign_in(seen) {
        true => token_with(vec![entry(seen, "compute", &places)]),
        false => answer(200, json!({ "keypairs": [] })),
    });
    let list = async |keys: Value, interface| {
        let vars = [("OS_AUTH_URL", &*server.url), ("OS_TOKEN", "t"), ("OS_INTERFACE", interface)];
        open(keys, &vars).unwrap().list("key-pair", &query(&[])).await.map_err(|e| e.message)
    };
    list(json!({ "region": "west" }), "internalURL").await.unwrap();
    assert_eq!(server.seen()[1].line, "GET /west/internal/compute/v2.1/os-keypairs");
    assert_eq!(
        list(json!({}), "").await.unwrap_err(),
        "the site has several regions, so set `region`; choose from `east`, `west`"
    );
    assert_eq!(
        list(json!({ "region": "east" }), "internal").await.unwrap_err(),
        "Nova has no interface `internal`; choose from `public`"
    );
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let refusal = || reply(401, &[], "<html>401</html>");
    let site =
        Site::answering([refusal(), answer(200, json!({ "keypairs": [] })), refusal(), refusal()]);
    site.driver.list("key-pair", &query(&[])).await.unwrap();
    let error = site.driver.list("key-pair", &query(&[])).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Denied);
    let signed_in: Vec<_> = site.server.seen().iter().map(is_sign_in).collect();
    assert_eq!(signed_in, [true, false, true, false, false, true, false]);
}

#[tokio::test]
async fn an_echoed_password_stays_out_of_the_error() {
    let echo = json!({ "error": { "message": format!("'{PASSWORD}' is too short") } });
    let server = Server::start(move |_| answer(400, echo.clone()));
    let vars = [("OS_AUTH_URL", &*server.url), ("OS_USERNAME", "ann"), ("OS_PASSWORD", PASSWORD)];
    let message = open(json!({}), &vars).unwrap().account().await.unwrap_err().message;
    assert!(message.contains("'[hidden]' is too short"), "{message}");
}

#[tokio::test]
async fn the_fleet_file_can_name_the_project_and_the_users_domain() {
    let server = keystone();
    let keys = json!({ "project_id": "p1", "user_domain_name": "staff" });
    let vars = [
        ("OS_AUTH_URL", &*format!("{}/v3", server.url)),
        ("OS_USERNAME", "ada"),
        ("OS_PASSWORD", PASSWORD),
        ("OS_PROJECT_NAME", "other"),
        ("OS_USER_DOMAIN_ID", "other"),
    ];
    open(keys, &vars).unwrap().account().await.unwrap();
    let auth = &body(&server.seen()[0])["auth"];
    assert_eq!(auth["scope"], json!({ "project": { "id": "p1" } }));
    assert_eq!(auth["identity"]["password"]["user"]["domain"], json!({ "name": "staff" }));
}
