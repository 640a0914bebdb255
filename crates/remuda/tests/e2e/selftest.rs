//! `selftest`, on each fake up to its login, and to its end on `local` and the real guest.

use remuda_testkit::fake::digitalocean::DigitalOcean;
use remuda_testkit::fake::{Reply, Server};
use remuda_testkit::guest::Guests;
use remuda_testkit::suite::{Backend, TestCloud};
use remuda_testkit::user::User;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::backends::{azure, cloudbroker, cloudsigma, digitalocean, ec2, openstack};

const STEPS: [&str; 10] = [
    "sign in",
    "create",
    "ready",
    "exec",
    "volume",
    "update",
    "stop",
    "start",
    "delete",
    "nothing left",
];

fn user() -> User {
    User::new(env!("CARGO_BIN_EXE_remuda"))
}

/// A user whose fleet file has one entry of `from`, on the cloud `main`.
fn user_of(cloud: &dyn TestCloud) -> User {
    let mut user = user();
    user.set(cloud.environment().vars());
    let mut placement = cloud.placement();
    placement["cloud"] = json!("main");
    let pool = json!({ "ready": "running", "from": [placement] });
    let file =
        json!({ "fleet": "mine", "clouds": { "main": cloud.cloud() }, "pools": { "p": pool } });
    user.write("remuda.yaml", file.to_string());
    user
}

/// A letter for each step: passed, skipped or failed.
#[track_caller]
fn outcomes(report: &Value) -> String {
    let steps = report["steps"].as_array().unwrap();
    let letter = |name| match steps.iter().find(|step| step["name"] == name) {
        Some(step) => &step["outcome"].as_str().unwrap()[..1],
        None => "-",
    };
    STEPS.map(letter).concat()
}

#[track_caller]
fn passes_up_to_its_login(backend: &Backend, expected: &str) -> Value {
    let cloud = (backend.start)();
    let before = cloud.inventory();
    let ran = user_of(&*cloud).remuda("selftest main --no-login --yes --json").exits(0);
    let report = ran.says("It is given back after the test, or after 10m.").json();
    assert_eq!(outcomes(&report), expected, "{}: {report:#}", backend.name);
    assert_eq!(cloud.inventory(), before, "{}", backend.name);
    report
}

#[test]
fn it_passes_on_nebius() {
    passes_up_to_its_login(&crate::backends::nebius::BACKEND, "ppsspppppp");
}

#[test]
fn it_passes_on_gcp() {
    passes_up_to_its_login(&crate::backends::gcp::BACKEND, "ppsspppppp");
}

#[test]
fn it_passes_on_azure() {
    passes_up_to_its_login(&azure::VM, "ppsspppppp");
    passes_up_to_its_login(&azure::ACI, "ppssspsspp");
    passes_up_to_its_login(&azure::AKS, "ppssspsspp");
}

#[test]
fn it_passes_on_verda() {
    passes_up_to_its_login(&crate::backends::verda::BACKEND, "ppsspspppp");
}

#[test]
fn it_passes_on_the_small_clouds() {
    passes_up_to_its_login(&cloudbroker::BACKEND, "ppsssssspp");
    passes_up_to_its_login(&cloudsigma::BACKEND, "ppsspppppp");
    passes_up_to_its_login(&digitalocean::BACKEND, "ppsspppppp");
}

#[test]
fn it_passes_on_vast() {
    passes_up_to_its_login(&crate::backends::vast::BACKEND, "ppsssspppp");
}

#[test]
fn it_passes_on_runpod() {
    passes_up_to_its_login(&crate::backends::runpod::BACKEND, "ppsssspppp");
}

#[test]
fn it_passes_on_lambda_and_makes_no_filesystem() {
    passes_up_to_its_login(&crate::backends::lambda::BACKEND, "ppssspsspp");
}

#[test]
#[ignore = "needs labs/sshd"]
fn it_passes_on_a_lent_host_and_leaves_its_home_as_it_was() {
    let cloud = (crate::backends::lent::BACKEND.start)();
    let before = cloud.inventory();
    let report = user_of(&*cloud).remuda("selftest main --json").exits(0).json();
    assert_eq!((&*outcomes(&report), cloud.inventory()), ("ppppspsspp", before), "{report:#}");
}

#[test]
#[ignore = "needs labs/moto"]
fn it_passes_on_ec2_with_a_smaller_machine_than_the_files() {
    let report = passes_up_to_its_login(&ec2::BACKEND, "ppsspppppp");
    assert!(report["type"].as_str().unwrap().ends_with(".nano"), "{report:#}");
}

#[test]
#[ignore = "needs the OpenStack lab"]
fn it_passes_on_openstack_in_a_lease() {
    passes_up_to_its_login(&openstack::BACKEND, "ppsspppppp");
}

#[test]
fn it_shows_the_price_of_the_cheapest_machine_and_buys_nothing_unconfirmed() {
    let cloud = (digitalocean::BACKEND.start)();
    let (before, user) = (cloud.inventory(), user_of(&*cloud));
    let price = |args: &str| {
        let ran = user.remuda(&format!("selftest main --no-login{args}")).exits(2).says("--yes");
        assert!(ran.stderr.contains("If it cannot be had, others up to $"), "{}", ran.stderr);
        let cost = ran.stderr.split_once("Cost: $").unwrap().1;
        (cost.split(' ').next().unwrap().parse::<f64>().unwrap(), ran.stderr.contains("GB)"))
    };
    let (small, gpu) = (price(""), price(" --gpu"));
    assert!(small.0 < 0.1 && !small.1 && gpu.0 > small.0 && gpu.1, "{small:?} {gpu:?}");
    assert_eq!(cloud.inventory(), before);
    user.remuda("selftest mian").exits(2).says("did you mean `main`?");
}

#[test]
fn it_buys_nothing_much_dearer_than_what_was_shown() {
    let cloud = DigitalOcean::start();
    let (before, user) = (cloud.inventory(), user_of(&cloud));
    let offers = user.remuda("offers --gpu 1+ --json").exits(0).json();
    let offers = offers["offers"].as_array().unwrap().iter();
    let offers: Vec<_> =
        offers.filter(|it| it["spot"] == false && it["unavailable"].is_null()).collect();
    let price = |offer: &Value| offer["hourly_price"].as_f64().unwrap();
    let cheap = offers.iter().filter(|it| price(it) <= 2.0 * price(offers[0]));
    cloud.account().sold_out = cheap.map(|it| it["type"].as_str().unwrap().to_owned()).collect();
    assert!(cloud.account().sold_out.len() < offers.len());
    let report = user.remuda("selftest main --gpu --no-login --yes --json").exits(1).json();
    assert_eq!((&*outcomes(&report), cloud.inventory()), ("pf------pp", before));
}

#[test]
fn a_failure_is_reported_without_what_identifies_the_account() {
    let words = "ada@example.org of account 123456789012 may not call from 203.0.113.7";
    let server = Server::answering(move |_| {
        Reply::json(403, json!({ "id": "forbidden", "message": words }))
    });
    let mut user = user();
    user.set([("DIGITALOCEAN_TOKEN", "dop_v1_secret")]);
    let cloud = json!({ "kind": "digitalocean", "region": "nyc2", "endpoint": server.url() });
    let pool = json!({ "cpus": "1+", "from": [{ "cloud": "main" }] });
    let file = json!({ "fleet": "mine", "clouds": { "main": cloud }, "pools": { "p": pool } });
    user.write("remuda.yaml", file.to_string());
    let ran = user.remuda("selftest main --yes").exits(1).says(words);
    let expected = "FAILED: [hidden] of account [hidden] may not call from [hidden]";
    assert!(ran.stdout.contains(expected) && !ran.stdout.contains("dop_v1"), "{}", ran.stdout);
}

#[test]
fn it_passes_on_local_with_no_file() {
    let user = user();
    assert_eq!(outcomes(&user.remuda("selftest local --json").exits(0).json()), "pppppppppp");
    user.assert_nothing_local();
}

#[test]
fn an_interrupt_or_the_end_of_its_time_leaves_nothing() {
    let cloud = (azure::VM.start)();
    let (before, user) = (cloud.inventory(), user_of(&*cloud));
    let running = user.start(&["selftest", "main", "--no-login", "--yes"]);
    running.wait_for("launching on");
    running.signal(Signal::INT);
    assert!(running.finish().exits(130).stdout.contains("nothing left  passed"));
    assert_eq!(cloud.inventory(), before);

    let report = user.remuda("selftest main --no-login --yes --json --ttl 1s").exits(1).json();
    assert!(outcomes(&report).contains('f') && outcomes(&report).ends_with("pp"), "{report:#}");
    assert_eq!(cloud.inventory(), before);
}

#[test]
#[ignore = "needs labs/guest-image"]
fn it_passes_on_the_real_guest() {
    let (guests, user) = (Guests::start(), user());
    user.write("remuda.yaml", guests.fleet_file("mine", "p"));
    let report = user.slowly("selftest vm --json --ttl 50m").exits(0).json();
    assert_eq!(outcomes(&report), "pppppppppp", "{report:#}");
    assert_eq!([guests.folders("guests"), guests.folders("disks")].concat(), [""; 0]);
    assert!(guests.processes().is_empty());
}
