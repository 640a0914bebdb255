//! `REMUDA_LOG`, and the log's formats.

use remuda_testkit::fake::cloudsigma::{self, EMAIL, IMAGE, PASSWORD};
use remuda_testkit::fake::digitalocean::{DigitalOcean, GPU_SIZE};
use remuda_testkit::server::TOKEN;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::User;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Site, give, on_local, on_ocean, operator};

const EVERYTHING: &str = "trace,hyper=trace,hyper_util=trace,reqwest=trace,sqlx=trace,sqlx::query=trace,kube=trace,reqsign=trace";

fn logging(filter: &str) -> User {
    let mut user = operator(&json!({}));
    user.set([("REMUDA_LOG", filter)]);
    user
}

#[test]
fn the_widest_filter_shows_each_request_and_no_secret_or_user_data() {
    let (ocean, sigma, mut user) =
        (DigitalOcean::start(), cloudsigma::start(), logging(EVERYTHING));
    let environment = ocean.environment();
    give(&mut user, &environment);
    user.set([("EMAIL", EMAIL), ("PASSWORD", PASSWORD), ("KEY", "hush-secret")]);
    let pool = |from: Value| {
        let env = json!({ "KEY": { "env": "KEY" } });
        json!({ "from": [from], "ready": "running", "setup": "echo hush-setup", "env": env })
    };
    let file = json!({
        "fleet": "demo",
        "clouds": {
            "do": ocean.cloud(),
            "sigma": {
                "kind": "cloudsigma", "endpoint": sigma.url(), "settle": "500ms",
                "email": { "env": "EMAIL" }, "password": { "env": "PASSWORD" },
            },
        },
        "pools": {
            "a": pool(json!({ "cloud": "do", "type": GPU_SIZE })),
            "b": pool(json!({ "cloud": "sigma", "image": IMAGE, "cpus": 1, "memory": "1GB" })),
        },
    });
    user.write("remuda.yaml", file.to_string());
    let log = ["up --yes", "down --yes"].map(|args| user.remuda(args).exits(0).stderr).concat();

    let create = r#"call{fleet="demo"}: request cloud="digitalocean" action="POST /v2/droplets" status=202 elapsed_ms="#;
    assert!(log.contains(create) && log.contains(r#"cloud="cloudsigma""#), "{log}");
    let token = environment.var("DIGITALOCEAN_TOKEN").unwrap();
    for secret in [token, PASSWORD, "hush", "Bearer", "Basic", "cloud-config"] {
        assert!(!log.contains(secret), "{secret} is in {log}");
    }
    // An encoded secret would pass the search above, so nothing else may be logged at all.
    for line in log.lines().filter(|line| line.contains(" DEBUG ") || line.contains(" TRACE ")) {
        assert!(line.contains(" request cloud=") || line.contains(" call fleet="), "{line}");
        assert!(line.len() < 300, "{line}");
    }
}

#[test]
fn a_command_logs_nothing_unless_asked() {
    let mut user = logging("");
    user.write("remuda.yaml", on_local(1, ""));
    assert!(!user.remuda("up").exits(0).stderr.contains("DEBUG"));
    user.set([("REMUDA_LOG", "warn, remuda_engine=debug")]);
    user.remuda("down --yes")
        .exits(0)
        .says(r#"call fleet="demo" cloud="local" operation="delete""#);
}

#[test]
fn a_bad_filter_is_refused() {
    for filter in ["degub", "remuda=loud", "remuda[=="] {
        logging(filter).remuda("ls").exits(2).says("REMUDA_LOG is not a log filter").says("hint:");
    }
}

#[test]
fn the_server_logs_what_it_does_and_no_token() {
    let site = Site::start_with("", |user| user.set([("REMUDA_LOG", EVERYTHING)]));
    site.up(&on_ocean(1, "vars: { note: hush }"));
    let log = site.served.stop().exits(0).stderr;
    let is_news =
        |line: &str| line.contains(" INFO ") && line.ends_with(r#"fleet="demo" node="gpu-0""#);
    assert!(log.lines().any(is_news), "{log}");
    assert!(!log.contains(TOKEN) && !log.contains("hush"), "{log}");
}

#[test]
fn every_line_of_a_json_log_is_json_and_no_filter_hides_a_failure_to_start() {
    let lines = |log: &str| -> Vec<Value> {
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    };
    let mut user = logging(EVERYTHING);
    user.write("remuda.yaml", on_local(1, ""));
    user.remuda("up").exits(0);
    let server = user.start(&["serve", "--listen", "127.0.0.1:0", "--log-format", "json"]);
    server.wait_for(r#""fleet":"demo""#);
    server.signal(Signal::TERM);
    let log = lines(&server.finish().exits(0).stderr);
    user.remuda("down --yes").exits(0);
    assert!(log.iter().all(|it| it["target"].as_str().unwrap().starts_with("remuda")), "{log:?}");
    assert!(log.iter().any(|it| it["message"].as_str().unwrap().starts_with("Listening on ")));

    user.set([("REMUDA_LOG", "off"), ("REMUDA_LOG_FORMAT", "json")]);
    let log = lines(&user.remuda("serve --listen 127.0.0.1:0 --interval 0s").exits(2).stderr);
    assert_eq!(log[0]["level"], "ERROR");
}
