//! moto behind `labs/faultproxy`, with the real binary killed for real.

use std::collections::BTreeMap;
use std::time::Instant;

use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::user::{Ran, Running, User};
use serde_json::Value;

use super::user;

const FAULTPROXY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs/faultproxy");
const FAULTS: [&str; 5] = ["error", "error-after", "drop-reply", "kill-before", "kill-after"];
const SECRET: &str = "marker-secret-7f3a";

/// The endpoint is left to AWS_ENDPOINT_URL.
fn file(count: usize, public_ip: &str) -> String {
    format!(
        "fleet: demo
clouds:
  aws: {{ kind: ec2, region: us-east-1, settle: 2s, access_key_id: {{ env: ID }}, secret_access_key: {{ env: KEY }} }}
pools:
  gpu:
    count: {count}
    from: [{{ cloud: aws, type: g5.xlarge, image: {AMI} }}]
    volumes: [{{ name: data, size: 100GiB }}]
    public_ip: {public_ip}
    ready: running
"
    )
}

fn aws_user(file: &str, endpoint: &str) -> User {
    let mut user = user(file);
    let variables = [("ID", "testing"), ("KEY", SECRET), ("AWS_ENDPOINT_URL", endpoint)];
    user.variables.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    user
}

/// Runs one command behind a proxy of its own, and returns the proxy's report too.
fn behind_proxy(user: &User, upstream: &str, flags: &[&str], verb: &str) -> (Ran, Value) {
    let mut command = user.command(FAULTPROXY);
    // A shim for Python, such as pyenv's, needs the real home.
    command.env("HOME", std::env::var_os("HOME").unwrap_or_default());
    command.args([upstream, "--report", "report.json"]).args(flags);
    command.args([
        "--",
        "env",
        "AWS_ENDPOINT_URL={url}",
        &format!("HOME={}", user.variables["HOME"]),
    ]);
    let ran = Running::start(command.args([env!("CARGO_BIN_EXE_remuda"), verb, "--yes"])).finish();
    (ran, serde_json::from_slice(&std::fs::read(user.path("report.json")).unwrap()).unwrap())
}

fn counts(moto: &Moto) -> BTreeMap<&'static str, usize> {
    moto.inventory().into_iter().map(|(kind, ids)| (kind, ids.len())).collect()
}

#[track_caller]
fn assert_exactly(moto: &Moto, nodes: usize, story: &str) {
    let expected = [
        ("address", nodes),
        ("instance", nodes),
        ("key-pair", 1),
        ("security-group", 2),
        ("volume", 2 * nodes),
    ];
    assert_eq!(counts(moto), expected.into(), "{story}");
    let addresses = moto.call("DescribeAddresses", &[]);
    let mut served = addresses.texts("addressesSet/item/instanceId");
    served.sort_unstable();
    assert_eq!(served, moto.inventory()["instance"], "{story}");
}

/// Every case with REMUDA_SWEEP=full, and otherwise every eleventh.
fn sweep(flags: &[&str], offset: usize) {
    let moto = Moto::start();
    let baseline = aws_user(&file(2, "static"), moto.url());
    let calls = ["up", "down"].map(|verb| {
        (
            verb,
            behind_proxy(&baseline, moto.url(), &["--ec2"], verb).1["mutating"].as_u64().unwrap(),
        )
    });
    let cases =
        calls.into_iter().flat_map(|(verb, calls)| (1..=calls).map(move |call| (verb, call)));
    let cases = cases
        .flat_map(|case| FAULTS.map(|fault| ["up", "down"].map(|then| (case, fault, then))))
        .flatten();
    let step =
        if std::env::var("REMUDA_SWEEP").is_ok_and(|sweep| sweep == "full") { 1 } else { 11 };
    let cases: Vec<_> = cases.skip(offset % step).step_by(step).collect();
    assert!(cases.len() >= 10);
    // The commands mostly wait.
    std::thread::scope(|scope| {
        for share in cases.chunks(cases.len().div_ceil(3)) {
            scope.spawn(move || {
                let moto = Moto::start();
                share.iter().for_each(|((verb, call), fault, then)| {
                    case(&moto, flags, &format!("{fault}:{call}"), verb, then)
                });
            });
        }
    });
    println!("{} cases", cases.len());
}

fn case(moto: &Moto, flags: &[&str], fault: &str, verb: &str, then: &str) {
    moto.reset();
    // This one remembers client tokens across commands. The fault comes from one in front of it.
    let proxy = moto.proxy(flags);
    let user = aws_user(&file(2, "static"), proxy.url());
    if verb == "down" {
        user.remuda("up --yes").exits(0);
    }
    let (first, report) = behind_proxy(&user, proxy.url(), &["--fault", fault], verb);
    assert!(report["fired"].is_object(), "{fault} did not fire: {first}");
    let first = first.exits(if fault.starts_with("kill") { 137 } else { 0 });
    let second = user.run(&[then, "--yes"]).exits(0);
    let story = format!("{fault} in {verb}, then {then}:\n{first}\n{second}");
    if then == "up" {
        assert_exactly(moto, 2, &story);
        user.remuda("down --yes").exits(0);
    }
    assert_eq!(counts(moto), BTreeMap::new(), "{story}");
}

#[test]
#[ignore = "needs the moto lab"]
fn the_crash_sweep_leaves_nothing() {
    sweep(&[], 0);
}

#[test]
#[ignore = "needs the moto lab"]
fn the_crash_sweep_leaves_nothing_under_rate_limits() {
    sweep(&["--throttle"], 5);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_hundred_nodes_take_few_calls() {
    let moto = Moto::start();
    for (public_ip, most_up, most_down) in [("auto", 25, 20), ("static", 225, 120)] {
        let user = aws_user(&file(100, public_ip), moto.url());
        for (verb, most) in [("up", most_up), ("down", most_down)] {
            let began = Instant::now();
            let (ran, report) =
                behind_proxy(&user, moto.url(), &["--latency", "0.05", "--boot-delay", "5"], verb);
            // A command polls while it waits, and on a busy machine it waits longer.
            let most = most + began.elapsed().as_secs() / 5;
            ran.exits(0);
            println!("public_ip {public_ip}, {verb}: {report}");
            assert!(report["calls"].as_u64().unwrap() <= most, "{verb}: {report}");
            assert_eq!(counts(&moto).get("instance"), (verb == "up").then_some(&100));
        }
        assert_eq!(counts(&moto), BTreeMap::new());
        moto.reset();
    }
}

#[test]
#[ignore = "needs the moto lab"]
fn a_fleet_larger_than_the_burst_comes_up_under_rate_limits() {
    let moto = Moto::start();
    let proxy = moto.proxy(&["--throttle", "--boot-delay", "1"]);
    let user = aws_user(&file(70, "static"), proxy.url());
    user.remuda("up --yes").exits(0);
    assert_exactly(&moto, 70, "");
    user.remuda("down --yes").exits(0);
    assert_eq!(counts(&moto), BTreeMap::new());
}

#[test]
#[ignore = "needs the moto lab"]
fn spending_and_deleting_need_consent_and_no_secret_is_stored() {
    let moto = Moto::start();
    let proxy = moto.proxy(&["--no-capacity", "p5.48xlarge"]);
    let file = file(2, "static")
        .replace("from: [", &format!("from: [{{ cloud: aws, type: p5.48xlarge, image: {AMI} }}, "));
    let user = aws_user(&file, proxy.url());
    user.remuda("up").exits(2).says("add --yes");
    assert_eq!(counts(&moto), BTreeMap::new());
    let up = user.remuda("up --yes --verbose").exits(0).says("InsufficientInstanceCapacity");
    assert_exactly(&moto, 2, "");
    user.remuda("up").exits(0);

    let before = moto.inventory();
    user.write("remuda.yaml", file.replace("g5.xlarge", "g5.2xlarge"));
    assert_eq!(user.remuda("plan --json").json()["nodes"][1]["action"], "replace");
    for command in ["up", "scale gpu 1", "down"] {
        user.remuda(command).exits(2).says("needs confirmation");
    }
    assert_eq!(moto.inventory(), before);

    let ledger = std::fs::read(user.path(".local/state/remuda/ledger.db")).unwrap();
    let everything = format!("{up}{}{}", user.remuda("events"), String::from_utf8_lossy(&ledger));
    assert!(everything.contains("secret_access_key") && !everything.contains(SECRET));

    drop(proxy);
    user.remuda("down --yes").exits(3).says(&before["instance"][0]).says("remuda down demo");
}

/// A pool with these lines, on a cloud whose g5.xlarge is the cheapest.
fn priced_file(pool: &str) -> String {
    format!(
        "fleet: demo
clouds:
  aws:
    {{ kind: ec2, region: us-east-1, settle: 2s, access_key_id: {{ env: ID }}, secret_access_key: {{ env: KEY }},
      types: {{ g5.xlarge: {{ price: 1 }}, g5.2xlarge: {{ price: 1.2 }} }} }}
pools:
  gpu: {{ ready: running, {pool} }}
"
    )
}

#[test]
#[ignore = "needs the moto lab"]
fn fifty_nodes_move_on_together_from_a_type_without_capacity() {
    let moto = Moto::start();
    let by_zone = [
        ("LocationType", "availability-zone"),
        ("Filter.1.Name", "instance-type"),
        ("Filter.1.Value.1", "g5.xlarge"),
    ];
    let offered = moto.call("DescribeInstanceTypeOfferings", &by_zone);
    let zones = offered.texts("instanceTypeOfferingSet/item/location");
    let subnets = moto.call("DescribeSubnets", &[]);
    let subnets = subnets.all("subnetSet/item");
    let last = zones.iter().max().unwrap();
    let subnet = subnets.iter().find(|subnet| subnet.text("availabilityZone") == *last).unwrap();
    let in_subnet =
        format!("gpu: A10G, from: [{{ cloud: aws, subnet: {} }}]", subnet.text("subnetId"));
    for (pool, refusals) in [
        ("from: [{ cloud: aws, type: g5.xlarge }, { cloud: aws, type: g5.2xlarge }]", 1),
        ("gpu: A10G, from: [{ cloud: aws }]", zones.len()),
        (&in_subnet, 1),
    ] {
        let user = aws_user(&priced_file(&format!("count: 50, {pool}")), moto.url());
        let (ran, report) = behind_proxy(&user, moto.url(), &["--no-capacity", "g5.xlarge"], "up");
        let ran = ran.exits(0).says("InsufficientInstanceCapacity");
        assert_eq!(report["counts"]["RunInstances"], refusals + 1, "{pool}: {report}\n{ran}");
        let expected = [("instance", 50), ("key-pair", 1), ("security-group", 2), ("volume", 50)];
        assert_eq!(counts(&moto), expected.into(), "{pool}");
        let running = [("Filter.1.Name", "instance-state-name"), ("Filter.1.Value.1", "running")];
        let running = moto.call("DescribeInstances", &running);
        let types = running.texts("reservationSet/item/instancesSet/item/instanceType");
        assert_eq!(types, ["g5.2xlarge"; 50], "{pool}");
        user.remuda("down --yes").exits(0);
        assert_eq!(counts(&moto), BTreeMap::new());
    }
}

#[test]
#[ignore = "needs the moto lab"]
fn extend_says_that_it_cannot_move_a_fixed_timer() {
    let moto = Moto::start();
    let pool = "labels: { a.b/team: x }, from: [{ cloud: aws, type: g5.xlarge }]";
    let user = aws_user(&format!("ttl: 2h\n{}", priced_file(pool)), moto.url());
    user.remuda("up --yes").exits(0);
    let tags = || format!("{:?}", moto.call("DescribeTags", &[]).texts("tagSet/item/value"));
    let before = tags();
    user.remuda("extend --by 1h --yes").exits(1).says("`a.b/team`").says("gpu-0 still ends at");
    assert_eq!(tags(), before);
    user.remuda("down --yes").exits(0);
}

#[test]
#[ignore = "needs moto"]
fn disks_and_a_machines_own_address_count_and_a_kept_volume_stays_in_the_cost() {
    let moto = Moto::start();
    let unstated = file(1, "auto")
        .replace("settle:", "price: 1, settle:")
        .replace("100GiB", "100GiB, keep: true");
    let user = aws_user(&unstated, moto.url());
    user.remuda("up --yes").exits(0);
    let status = user.remuda("status").exits(0).stdout;
    assert!(status.contains("That leaves out disks on aws and addresses on aws"), "{status}");

    // A cent an hour for each GB, of the volume and of the image's own disk.
    let volumes = moto.call(
        "DescribeVolumes",
        &[("Filter.1.Name", "tag-key"), ("Filter.1.Value.1", "remuda:fleet")],
    );
    let sizes = volumes.texts("volumeSet/item/size");
    assert_eq!(sizes.len(), 2);
    let cents: f64 = sizes.iter().map(|gb| gb.parse::<f64>().unwrap()).sum();
    user.write(
        "remuda.yaml",
        unstated.replace("settle:", "disk_price: 7.3, address_price: 0.5, settle:"),
    );
    assert_eq!(
        user.remuda("up --yes --json").exits(0).json()["hourly_cost"],
        (150.0 + cents) / 100.0
    );
    user.remuda("stop --yes").exits(0);
    assert_eq!(user.remuda("status --json").exits(0).json()["hourly_cost"], cents / 100.0);
    user.remuda("down --yes").exits(0);
    let cost = user.remuda("cost").exits(0).stdout;
    assert!(cost.contains("volume data 100GB gp3"), "{cost}");
    assert!(cost.contains("Fleet `demo` keeps 1 volume, at $1.00 an hour."), "{cost}");
    let status = user.remuda("status").exits(0).stdout;
    assert!(status.contains("marked `keep` ($1.00 an hour)"), "{status}");
}
