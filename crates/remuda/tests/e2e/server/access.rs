//! Tokens, roles and TLS.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use remuda_core::Timestamp;
use remuda_ledger::{Ledger, Role};
use remuda_testkit::server::{Answer, Served, TOKEN};
use remuda_testkit::user::User;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{Site, done, on_ocean, operator};

fn in_ledger<T>(user: &User, work: impl AsyncFnOnce(Ledger) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let path = user.path(".local/state/remuda/ledger.db");
    runtime.block_on(async { work(Ledger::open(path.as_path()).await.unwrap()).await })
}

fn new_token(user: &User, name: &str, role: Role) -> String {
    let made = in_ledger(user, async |ledger| ledger.create_token(name, role, Timestamp(1)).await);
    made.unwrap().unwrap().expose_secret().to_owned()
}

#[test]
fn every_route_needs_a_token_and_a_read_only_one_changes_nothing() {
    let site = Site::start("");
    let operation = site.up(&on_ocean(1, "ttl: 1h"));
    let reader = site.api.bearing(Some(&new_token(&site.user, "viewer", Role::ReadOnly)));
    let strangers =
        [None, Some(""), Some("wrong"), Some(&TOKEN[1..])].map(|it| site.api.bearing(it));
    let events = || site.api.get("/v1/events?limit=1000");
    let (droplets, events_before) = (site.droplets(), events());

    let mut walked = 0;
    for (route, methods) in site.api.get("/openapi.json")["paths"].as_object().unwrap() {
        let names = [
            ("fleet", "demo"),
            ("node", "gpu-0"),
            ("cloud", "do"),
            ("path", "sizes"),
            ("job", "1"),
            ("file", "x"),
        ];
        let path = (names.into_iter().chain([("operation", operation["id"].as_str().unwrap())]))
            .fold(route.clone(), |path, (name, value)| path.replace(&format!("{{{name}}}"), value));
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let line = format!("{method} {path}");
            for answer in strangers.iter().map(|stranger| stranger.send(&line, "")) {
                if matches!(&*path, "/healthz" | "/readyz") {
                    answer.is(200);
                } else {
                    assert_eq!(answer.headers["www-authenticate"], "Bearer", "{line}");
                    answer.refuses(401, "token");
                }
            }
            match &*method {
                "GET" if route.contains("{job}") => _ = reader.send(&line, "").refuses(404, "job"),
                // Only the head, since a stream has no end.
                "GET" => _ = Answer::read(reader.begin(&line, "").take(64)).is(200),
                _ => _ = reader.send(&line, on_ocean(2, "")).refuses(403, "`viewer` is read-only"),
            }
            walked += 1;
        }
    }
    assert!(walked >= 34, "{walked}");
    assert_eq!((site.droplets(), events()), (droplets, events_before));
    assert_eq!(reader.get("/v1/me")["role"], "read-only");
}

#[test]
fn events_name_the_token_that_asked_and_a_revoked_one_stops_working_in_a_stream_too() {
    let site = Site::start("");
    let ada = site.api.bearing(Some(&new_token(&site.user, "ada", Role::Admin)));
    let mut stream = ada.begin("GET /v1/events/stream?after=0", "");
    assert_eq!(done(ada.apply("PUT /v1/fleets/demo", on_ocean(0, "")))["actor"], "ada");
    let first = &site.api.get("/v1/fleets/demo/events")["events"][0];
    assert_eq!((&first["kind"], &first["actor"]), (&json!("goal_changed"), &json!("ada")));

    assert!(in_ledger(&site.user, async |ledger| ledger.revoke_token("ada").await).unwrap());
    ada.send("GET /v1/fleets", "").refuses(401, "revoked");
    stream.read_to_end(&mut Vec::new()).expect("the stream ends");
}

#[test]
fn the_first_token_is_shown_once_and_no_token_is_stored_or_logged() {
    let mut user = operator(&json!({}));
    user.variables.remove("REMUDA_API_TOKEN");
    let first = Served::start(&user, "").stop().exits(0).says("shown only this once");
    let token = first.stdout.trim();
    let again = Served::start(&user, "");
    assert_eq!(again.client.bearing(Some(token)).get("/v1/me")["role"], "admin");
    again.client.send("GET /v1/me", "").is(401);
    let again = again.stop().exits(0);
    let ledger = std::fs::read(user.path(".local/state/remuda/ledger.db")).unwrap();
    let elsewhere =
        [&first.stderr, &again.stderr, &again.stdout, &*String::from_utf8_lossy(&ledger)];
    assert!(token.len() > 40 && elsewhere.iter().all(|text| !text.contains(token)));
}

#[test]
fn it_serves_tls_and_refuses_a_key_of_another_certificate() {
    let user = operator(&json!({}));
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    user.write("cert.pem", ours.cert.pem());
    user.write("key.pem", ours.signing_key.serialize_pem());
    user.write("other.pem", other.signing_key.serialize_pem());
    let refused =
        |files: &str| user.remuda(&format!("serve --listen 127.0.0.1:0 {files}")).exits(2);
    refused("--tls-cert cert.pem --tls-key other.pem").says("does not go with the certificate");
    refused("--tls-cert key.pem --tls-key key.pem").says("holds no certificate");
    refused("--tls-cert cert.pem").says("--tls-key");

    let served = Served::start(&user, "--tls-cert cert.pem --tls-key key.pem");
    let mut roots = rustls::RootCertStore::empty();
    roots.add(ours.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
    let config =
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let tls = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
    let socket = TcpStream::connect(&served.client.address).unwrap();
    let mut stream = rustls::StreamOwned::new(tls.unwrap(), socket);
    write!(stream, "GET /v1/me HTTP/1.0\r\nauthorization: bearer {TOKEN}\r\n\r\n").unwrap();
    assert_eq!(Answer::read(stream).is(200).json()["role"], "admin");

    let mut plain = Vec::new();
    let _ = served.client.begin("GET /healthz", "").read_to_end(&mut plain);
    assert!(!plain.starts_with(b"HTTP"));
    served.stop().exits(0).says("Listening on https://127.0.0.1:");
}
