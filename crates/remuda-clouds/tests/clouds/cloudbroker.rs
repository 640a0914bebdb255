//! What the shared suite cannot know of CloudBroker.

use std::sync::Arc;

use remuda_clouds::Clouds;
use remuda_core::driver::ErrorKind::{Balance, Busy, Capacity, Denied, Invalid, Unknown};
use remuda_core::driver::{CloudError, Connector, Driver, Inputs, Resource, Status};
use remuda_testkit::fake::cloudbroker::{self, DEPLOYMENT, EMAIL, LAG, PASSWORD, TYPES, errors};
use remuda_testkit::fake::{Reply, Server};
use serde_json::{Value, json};

use crate::by_hand::{self, build, described, merged, query, typed};

fn open(url: &str) -> Arc<dyn Driver> {
    let login = [("CLOUDBROKER_EMAIL", EMAIL), ("CLOUDBROKER_PASSWORD", PASSWORD)];
    let cloud = typed(json!({ "kind": "cloudbroker", "endpoint": url }));
    Clouds(login.into_iter().collect()).open(&cloud).unwrap()
}

fn placement(more: Value) -> Value {
    merged(json!({ "cloud": "broker", "image": DEPLOYMENT, "type": TYPES[0] }), more)
}

async fn create(url: &str, pool: Value, keys: Value) -> Result<Resource, CloudError> {
    let driver = open(url);
    let blueprint = build(&*driver, pool, placement(keys)).unwrap();
    Ok(driver.create(&by_hand::request(&blueprint, "machine", &Inputs::new())).await?.remove(0))
}

#[tokio::test]
async fn users_text_stays_text_and_both_addresses_are_read() {
    const HOSTILE: &str = "</name><isolated>no</isolated> &amp; ]]> \"é'";
    let platform = cloudbroker::start();
    let extra = json!({ "note": HOSTILE, "disable-autostop": false });
    let keys = json!({ "name": HOSTILE, "key_pair": "k1", "extra": extra });
    let made = create(platform.url(), json!({ "ports": [22, "80-81"] }), keys).await.unwrap();
    assert!(made.mark.is_some() && made.status == Status::Pending, "{made:?}");

    let mut fields = platform.state().instances.all().nth(1).unwrap().fields.clone();
    assert!(fields.remove("name").unwrap().starts_with(HOSTILE));
    assert!(fields.remove("cloud-init").is_some());
    let expected = json!({
        "deployment-id": DEPLOYMENT, "instance-type-id": TYPES[0], "key-pair-id": "k1",
        "opened-port": "22,80,81", "cloud-init-b64": "true", "isolated": "true",
        "disable-autostop": "false", "note": HOSTILE,
    });
    assert_eq!(json!(fields), expected);

    // A list that ends early does not make it gone.
    platform.state().longest_page = 1;
    tokio::time::sleep(4 * LAG).await;
    let listed = open(platform.url()).list("instance", &query(&[&made.id])).await.unwrap();
    let [Resource { status: Status::Active, public_ip, private_ip, mark, .. }] = &listed[..] else {
        panic!("{listed:?}");
    };
    assert_eq!((public_ip.as_deref(), mark), (Some("192.0.2.2"), &made.mark));
    assert_eq!(private_ip.as_deref(), Some("198.51.100.2"));
}

#[tokio::test]
async fn failures_are_told_apart_whatever_the_status() {
    for (status, error_type, words, kind, step) in [
        (200, Some("authentication"), "Sign in first", Denied, "; check the e-mail address"),
        (200, Some("missing rights"), "Not your deployment", Denied, "; ask the platform's"),
        (200, Some("wrong status"), "Not now", Busy, ""),
        (200, None, "Deployment can't be <blank>", Invalid, ""),
        (422, None, "Instance type is inactive", Invalid, ""),
        (422, None, "Your balance is too low", Balance, "; add credit"),
        (422, None, "The region has no capacity", Capacity, "; try later"),
        (404, None, "No such deployment", Invalid, "; check the ids"),
        (500, None, "No capacity, or so it seems", Unknown, ""),
    ] {
        let platform = Server::answering(move |_| errors(status, error_type, words));
        let error = create(platform.url(), json!({}), json!({})).await.unwrap_err();
        assert_eq!(error.kind, kind, "{words}");
        assert!(error.message.starts_with(&format!("{words} ({status}){step}")), "{error}");
    }
}

#[tokio::test]
async fn no_secret_comes_back_in_an_error() {
    let platform = Server::answering(|request| {
        let data = request.body.split(['<', '>']).skip_while(|word| *word != "cloud-init").nth(1);
        errors(422, None, &format!("{PASSWORD} may not run {}…", &data.unwrap()[..20]))
    });
    let error = create(platform.url(), json!({}), json!({})).await.unwrap_err();
    assert_eq!(error.message, "[hidden] may not run [hidden]… (422)");
}

#[tokio::test]
async fn what_is_not_a_whole_plain_list_is_an_error() {
    let elsewhere = Server::answering(|_| Reply::text(200, "<instances/>"));
    let deep = format!("<instances>{}{}</instances>", "<a>".repeat(99_999), "</a>".repeat(99_999));
    let instance = "<instances><instance><id>&id;</id></instance></instances>";
    let bodies = [
        String::new(),
        "<html><body>Sign in</body></html>".to_owned(),
        "<instances><instance><id>a</id></instance>".to_owned(),
        "<instances><instance><id nil=\"true\"/></instance></instances>".to_owned(),
        "<instances><instance><id>../users</id></instance></instances>".to_owned(),
        instance.to_owned(),
        format!("<!DOCTYPE instances [<!ENTITY id \"a\">]>{instance}"),
        format!("<!DOCTYPE instances SYSTEM \"{}\"><instances/>", elsewhere.url()),
        deep,
    ];
    let redirect = Reply::empty(307).header("location", elsewhere.url());
    for reply in bodies.map(|body| Reply::text(200, body)).into_iter().chain([redirect]) {
        let platform = Server::answering(move |_| reply.clone());
        let error = open(platform.url()).list("instance", &query(&[])).await.unwrap_err();
        assert_eq!(error.kind, Unknown, "{error}");
    }
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn only_halted_or_the_apis_own_404_means_gone() {
    let with = |status: &str| Reply::text(200, format!("<instance><id>a</id>{status}</instance>"));
    for (reply, expected) in [
        (errors(404, None, "Record not found"), None),
        (with("<status>halted</status>"), Some(Status::Gone)),
        (with("<status>migrating</status>"), Some(Status::Pending)),
        (with("<status nil=\"true\"/>"), Some(Status::Pending)),
        (Reply::text(404, "<html>Not Found</html>"), Some(Status::Pending)),
    ] {
        let platform = Server::answering(move |request| match request.path.as_str() {
            "/instances.xml" => Reply::text(200, "<nil-classes type=\"array\"/>"),
            _ => reply.clone(),
        });
        let mut listed = open(platform.url()).list("instance", &query(&["a"])).await.unwrap();
        assert_eq!(listed.pop().map(|instance| instance.status), expected);
    }
}

#[test]
fn a_key_that_cannot_be_honoured_is_refused_where_it_stands() {
    let driver = open("http://127.0.0.1:9");
    for (pool, keys, path) in [
        (json!({}), json!({ "image": "Ubuntu 24.04" }), "from[0].image"),
        (json!({}), json!({ "name": "a\u{1}" }), "from[0].name"),
        (json!({}), json!({ "extra": { "Opened-Port": 1 } }), "from[0].extra.Opened-Port"),
        (json!({}), json!({ "extra": { "a><b": 1 } }), "from[0].extra.a><b"),
        (json!({}), json!({ "extra": { "list": [1] } }), "from[0].extra.list"),
        (json!({ "ports": ["53/udp"] }), json!({}), "ports"),
        (json!({ "ports": ["1-1000"] }), json!({}), "ports"),
        (json!({ "allow_from": ["198.51.100.0/24"] }), json!({}), "allow_from"),
        (json!({ "public_ip": "none" }), json!({}), "public_ip"),
    ] {
        let problem = build(&*driver, pool, placement(keys)).unwrap_err().to_string();
        assert!(problem.starts_with(&format!("pools.gpu.{path}: ")), "{problem}");
    }
}

#[tokio::test]
async fn types_are_offered_for_their_own_deployments_and_priced_only_in_known_dollars() {
    let platform = cloudbroker::start();
    let login = [("CLOUDBROKER_EMAIL", EMAIL), ("CLOUDBROKER_PASSWORD", PASSWORD)];
    let paying_in = async |currency: Value| {
        let cloud =
            json!({ "kind": "cloudbroker", "endpoint": platform.url(), "currency": currency });
        let driver = Clouds(login.into_iter().collect()).open(&typed(cloud)).unwrap();
        driver.market().unwrap().catalogue().await.unwrap()
    };
    let catalogue = paying_in(json!("usd")).await;
    let lines: Vec<_> = catalogue.offers.iter().map(|it| described(it).split_off(35)).collect();
    assert_eq!(
        lines,
        [
            "1, 2 CPUs, 7680 MiB, $0.12",
            "2, 8 CPUs, $1.50",
            "3, 2 CPUs, 8192 MiB, no price",
            "4, 2 CPUs, 8192 MiB, no price, not active",
        ]
    );
    assert_eq!(catalogue.warnings, [""; 0]);
    let (driver, open_one) = (open(platform.url()), typed(placement(json!({ "type": null }))));
    let allowed = catalogue.offers.iter().map(|it| driver.market().unwrap().allows(&open_one, it));
    assert_eq!(allowed.collect::<Vec<_>>(), [true, true, false, true]);

    for (currency, words) in [(json!(null), "write `currency: USD`"), (json!("CHF"), "not USD")] {
        let catalogue = paying_in(currency).await;
        assert!(catalogue.offers.iter().all(|offer| offer.price.is_none()));
        assert!(catalogue.warnings[0].contains(words), "{:?}", catalogue.warnings);
    }
}

#[tokio::test]
async fn a_name_has_no_room_for_an_expiry_and_keeps_the_rest_of_the_mark() {
    let platform = cloudbroker::start();
    let driver = open(platform.url());
    let blueprint = build(&*driver, json!({}), placement(json!({}))).unwrap();
    let mut request = by_hand::request(&blueprint, "machine", &Inputs::new());
    (request.mark.pool, request.mark.index) = (Some("gpu".to_owned()), Some(0));
    let expected = request.mark.clone();
    request.mark.expires = Some(remuda_core::Timestamp(1_798_221_600_000));
    assert_eq!(driver.create(&request).await.unwrap()[0].mark, Some(expected));
}
