//! The HTTP layer, against loopback servers.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::sync::Once;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, Connector, ErrorKind};
use remuda_driver_kit::http::{Http, endpoint, excerpt, kind_by_status, retry_after};
use remuda_testkit::fake::{Reply, Server};
use serde_json::json;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

fn http() -> Http {
    Http::new(&Environment::default())
}

/// Sends a request with a secret in every part, and checks that no error repeats it.
async fn post(http: &Http, url: &str) -> Result<Response<Bytes>, CloudError> {
    let request = Request::post(format!("{url}/hush?key=hush")).header("x-key", "hush");
    let outcome = http.send(request.body("hush".into()).unwrap()).await;
    outcome.inspect_err(|error| assert!(!error.message.contains("hush"), "{error}"))
}

#[tokio::test]
async fn failures_and_redirects_are_returned_after_one_request() {
    for status in [307, 429, 503] {
        let server =
            Server::answering(move |_| Reply::text(status, "no").header("location", "/again"));
        let answer = post(&http(), server.url()).await.unwrap();
        assert_eq!((answer.status().as_u16(), &answer.body()[..]), (status, &b"no"[..]));
        assert_eq!(answer.headers()["location"], "/again");
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_refused_connection_was_not_sent() {
    // Bound but not listening, so the port stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let error = post(&http(), &url).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unreachable);
    assert!(error.message.starts_with(&format!("cannot reach {url}: ")), "{error}");
}

#[tokio::test]
async fn a_lost_cut_or_oversized_reply_is_unknown() {
    let whole = Reply::text(200, "whole");
    for answer in
        [whole.clone().lost(), whole.cut_short(), Reply::text(200, "more than eight bytes")]
    {
        let server = Server::answering(move |_| answer.clone());
        let error = post(&http().reading_at_most(8), server.url()).await.unwrap_err();
        assert_eq!((error.kind, server.requests().len()), (ErrorKind::Unknown, 1), "{error}");
    }
}

#[tokio::test]
async fn a_silent_server_times_out_as_unknown() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let error = post(&http().timing_out_after(Duration::from_millis(50)), &url).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unknown);
    assert!(error.message.ends_with("timed out"), "{error}");
}

#[tokio::test]
async fn the_environments_proxy_serves_all_but_loopback() {
    let proxy = Server::answering(|_| Reply::text(200, "proxy"));
    let direct = Server::answering(|_| Reply::text(200, "direct"));
    let http = Http::new(&[("HTTP_PROXY", proxy.url())].into_iter().collect());
    assert_eq!(post(&http, direct.url()).await.unwrap().body(), "direct");
    assert_eq!(post(&http, "http://cloud.invalid").await.unwrap().body(), "proxy");
}

#[tokio::test]
async fn a_bad_ca_file_is_named_and_matters_only_to_https() {
    let server = Server::answering(|_| Reply::text(200, ""));
    let empty = tempfile::NamedTempFile::new().unwrap();
    let http = http().trusting(Some(empty.path().to_owned()));
    assert!(post(&http, server.url()).await.is_ok());
    let error = post(&http, &server.url().replace("http", "https")).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unreachable);
    assert!(error.message.ends_with("holds no PEM certificate"), "{error}");
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let wait = |value| {
        let reply = Response::builder().status(429).header("retry-after", value);
        let reply = reply.header("date", "Sun, 06 Nov 1994 08:49:37 GMT").body(()).unwrap();
        let wait = retry_after(reply.headers());
        assert_eq!(kind_by_status(&reply), ErrorKind::Throttled(wait));
        wait.map(|wait| wait.as_secs())
    };
    assert_eq!(wait("7"), Some(7));
    assert_eq!(wait("Sun, 06 Nov 1994 08:50:07 GMT"), Some(30));
    assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT"), Some(0));
    assert_eq!(["-1", "NaN", "1e99", "soon"].map(wait), [None; 4]);
}

#[test]
fn an_endpoint_is_a_bare_http_url() {
    assert!(endpoint("https://cloud.example.com:8443/v3").is_ok());
    for bad in ["localhost:5000", "ftp://host", "http://me:hush@host", "http://host?hush", ""] {
        assert!(!endpoint(bad).unwrap_err().to_string().contains("hush"));
    }
}

#[test]
fn an_excerpt_is_one_short_line() {
    assert_eq!(excerpt(" no\r\n  room\u{1b}[2J"), "no room [2J");
    assert_eq!(excerpt(&"é".repeat(900)).chars().count(), 501);
}

thread_local! {
    /// `None` outside `logged`, since the subscriber also hears every other test of this binary.
    static LOG: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Writes each of our events as one line to the `LOG` of its thread, and so of its test.
struct Capture;

impl Subscriber for Capture {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("remuda")
    }

    fn event(&self, event: &Event<'_>) {
        if LOG.with_borrow(Option::is_none) {
            return;
        }
        assert_eq!(*event.metadata().level(), Level::DEBUG);
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "elapsed_ms" => line.push_str(" elapsed_ms=N"),
            name => write!(line, " {name}={value:?}").unwrap(),
        });
        LOG.with_borrow_mut(|log| log.as_mut().unwrap().push(line.trim().replace('"', "'")));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// The lines that `work` logs, none of which may hold a secret.
async fn logged(work: impl Future) -> Vec<String> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Capture).unwrap());
    LOG.set(Some(Vec::new()));
    work.await;
    let log = LOG.take().unwrap();
    assert!(log.iter().all(|line| !line.contains("hush")), "{log:?}");
    log
}

#[tokio::test]
async fn a_request_to_a_cloud_is_one_event_however_it_ends_and_any_other_is_none() {
    let answer = Reply::text(201, "hush")
        .header("x-ms-correlation-request-id", "hop")
        .header("x-ms-request-id", "r-1")
        .header("set-cookie", "hush");
    let (lost, whole) = (answer.clone().lost(), answer);
    let (lost, whole) =
        (Server::answering(move |_| lost.clone()), Server::answering(move |_| whole.clone()));
    let cloud = Http::for_cloud("any", &Environment::default());
    let send = |url: &str| {
        let request =
            Request::post(format!("{url}/servers?key=hush")).header("authorization", "hush");
        cloud.send(request.body("hush".into()).unwrap())
    };
    let start = "message=request cloud='any' action='POST /servers'";
    assert_eq!(
        logged(send(whole.url())).await,
        [format!("{start} status=201 elapsed_ms=N request_id='r-1'")]
    );

    let [line] = &logged(send(lost.url())).await[..] else { panic!("not one event") };
    assert!(line.starts_with(&format!("{start} elapsed_ms=N error='no whole reply")), "{line}");

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let waiting = send(&format!("http://{}", silent.local_addr().unwrap()));
    assert_eq!(
        logged(tokio::time::timeout(Duration::from_millis(20), waiting)).await,
        [format!("{start} elapsed_ms=N error='given up before its reply'")]
    );
    assert_eq!(logged(post(&http(), whole.url())).await, [""; 0]);
}

#[tokio::test]
async fn every_cloud_logs_its_first_call_and_no_credential() {
    const ID: &str = "00000000-0000-0000-0000-000000000001";
    let secrets = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AZURE_CLIENT_SECRET",
        "CLOUDBROKER_EMAIL",
        "CLOUDBROKER_PASSWORD",
        "CLOUDSIGMA_USERNAME",
        "CLOUDSIGMA_PASSWORD",
        "DIGITALOCEAN_TOKEN",
        "LAMBDA_API_KEY",
        "OS_APPLICATION_CREDENTIAL_ID",
        "OS_APPLICATION_CREDENTIAL_SECRET",
    ];
    let ids =
        ["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_SUBSCRIPTION_ID"].map(|name| (name, ID));
    let others = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("HOME", "/nonexistent"),
        ("OS_AUTH_TYPE", "v3applicationcredential"),
    ];
    let clouds =
        Clouds(secrets.map(|name| (name, "hush")).into_iter().chain(ids).chain(others).collect());
    let server = Server::answering(|_| Reply::text(403, "hush").header("x-request-id", "r-1"));
    for (mut entry, action) in [
        (json!({ "kind": "ec2", "region": "us-east-1" }), "GetCallerIdentity"),
        (
            json!({ "kind": "azure-vm", "region": "westeurope" }),
            &format!("POST /{ID}/oauth2/v2.0/token"),
        ),
        (json!({ "kind": "openstack" }), "POST /v3/auth/tokens"),
        (json!({ "kind": "digitalocean", "region": "tor1" }), "GET /v2/account"),
        (json!({ "kind": "lambda", "region": "us-east-1" }), "GET /api/v1/regions"),
        (json!({ "kind": "cloudsigma" }), "GET /api/2.0/profile/"),
        (json!({ "kind": "cloudbroker" }), "GET /instances.xml"),
    ] {
        entry["endpoint"] = server.url().into();
        let driver = clouds.open(&serde_json::from_value(entry.clone()).unwrap()).unwrap();
        let kind = entry["kind"].as_str().unwrap();
        assert_eq!(
            logged(driver.account()).await,
            [format!(
                "message=request cloud='{kind}' action='{action}' status=403 elapsed_ms=N request_id='r-1'"
            )]
        );
    }
}
