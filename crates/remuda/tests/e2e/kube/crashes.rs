//! A controller that is killed, frozen or replaced in the middle of its work.

use std::time::Duration;

use remuda_testkit::controller::*;
use remuda_testkit::fake::Server;
use remuda_testkit::fake::azure::Azure;
use remuda_testkit::fake::digitalocean::DigitalOcean;
use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::eventually;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::gate::{self, Control};
use super::harness::*;

fn through(gate: &Server<Control>, mut cloud: Value) -> Value {
    cloud["endpoint"] = json!(gate.url());
    cloud
}

/// Restarts the controller each time that it is killed, until the claim passes. Returns the calls
/// that it was killed before, and after.
fn survive(
    site: &Site,
    gate: &Server<Control>,
    name: &str,
    passes: fn(&Value) -> bool,
) -> Vec<String> {
    gate.state().kills = Some(Default::default());
    site.wait_for(CLAIMS, name, |claim| {
        gate.state().victim.get_or_insert_with(|| site.start("--no-leader-election"));
        passes(claim)
    });
    let kills = gate.state().kills.take().unwrap();
    assert!(kills.values().all(|times| *times >= 2), "{kills:?}");
    kills.into_keys().collect()
}

fn is_launched(claim: &Value) -> bool {
    verdict(claim, "Launched") == "Launched=True/Launched"
}

#[test]
#[ignore = "needs the Kubernetes and moto labs"]
fn killed_at_each_call_to_ec2_it_makes_one_machine_and_leaves_nothing() {
    let moto = Moto::start();
    let proxy = moto.proxy(&[]);
    let gate = gate::before(proxy.url());
    let cloud = through(&gate, json!({ "kind": "ec2", "settle": "1s" }));
    let site = Site::new(BINARY, json!({ "aws": cloud }), &moto.environment());
    let from = json!([{ "cloud": "aws", "type": "g5.xlarge", "image": AMI }]);
    let spec =
        json!({ "public_ip": "static", "volumes": [{ "name": "data", "size": 10 }], "from": from });
    site.create(CLASSES, &class("gpu", spec));
    site.create(CLAIMS, &claim("one", "gpu", &[]));

    let up = survive(&site, &gate, "one", is_launched);
    let counts: Vec<_> =
        moto.inventory().into_iter().map(|(kind, ids)| (kind, ids.len())).collect();
    assert_eq!(
        counts,
        [("address", 1), ("instance", 1), ("key-pair", 1), ("security-group", 2), ("volume", 2)]
    );
    site.delete(CLAIMS, "one");
    let down = survive(&site, &gate, "one", Value::is_null);
    assert_eq!(moto.inventory(), Default::default());
    for call in [
        "RunInstances",
        "AllocateAddress",
        "AssociateAddress",
        "TerminateInstances",
        "ReleaseAddress",
    ] {
        assert!(up.iter().chain(&down).any(|it| it == call), "{call} is not among {up:?} {down:?}");
    }
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn killed_at_each_call_to_aks_it_makes_one_pool_and_leaves_nothing() {
    let azure = Azure::start();
    let gate = gate::before(azure.url());
    let cloud = through(&gate, azure.cloud("azure-aks"));
    let site = Site::new(BINARY, json!({ "kaito": cloud }), &azure.environment());
    site.create(CLAIMS, &kaito_claim("one", SIZE));
    assert_eq!(survive(&site, &gate, "one", is_launched), ["PUT one"]);
    assert_eq!(pools(&azure), ["one"]);
    site.delete(CLAIMS, "one");
    assert_eq!(survive(&site, &gate, "one", Value::is_null), ["DELETE one"]);
    assert_eq!(pools(&azure), [""; 0]);
}

/// A controller that is frozen with its request for a droplet on the way. Repeating that is not safe.
fn frozen_in_mid_launch(cloud: &DigitalOcean, flags: &str) -> (Site, Server<Control>) {
    let gate = gate::before(cloud.url());
    let site =
        Site::new(BINARY, json!({ "do": through(&gate, cloud.cloud()) }), &cloud.environment());
    site.create(
        CLASSES,
        &class("any", json!({ "from": [{ "cloud": "do", "image": "ubuntu-24.04" }] })),
    );
    *gate.state() = Control {
        victim: Some(site.start(flags)),
        freeze_at: Some("POST droplets"),
        ..Control::default()
    };
    site.create(CLAIMS, &claim("one", "any", &[]));
    eventually("the request", || gate.state().kept.is_some());
    (site, gate)
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn a_change_of_leader_in_mid_launch_leaves_one_machine() {
    const FLAGS: &str = "--lease-duration 6s --sweep-interval 500ms";
    let cloud = DigitalOcean::start();
    let (site, gate) = frozen_in_mid_launch(&cloud, FLAGS);
    let successor = site.start(FLAGS);
    successor.wait_for("waiting to lead");
    assert_eq!(ask(&successor, "health checks", "/readyz").0, 200);
    let [ready] = &bring_up(&site, &["one"])[..] else { unreachable!() };
    let own = droplets(&cloud);

    let Control { victim, kept, .. } = std::mem::take(&mut *gate.state());
    assert_eq!(gate::deliver(cloud.url(), &kept.unwrap()).status, 202, "the twin was not made");
    let deposed = victim.unwrap();
    deposed.signal(Signal::CONT);
    deposed.finish().exits(1).says("could not keep the Lease");
    eventually("the twin to go", || {
        std::thread::sleep(Duration::from_millis(200));
        droplets(&cloud) == own
    });
    assert_eq!(
        own.iter().map(|id| format!("digitalocean://{id}")).collect::<Vec<_>>(),
        [text(&ready["status"]["providerID"])]
    );
    site.delete(CLAIMS, "one");
    site.wait_until_gone(CLAIMS, "one");
    assert_eq!(cloud.inventory(), Default::default());
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn a_claim_that_is_deleted_in_mid_creation_leaves_nothing() {
    let cloud = DigitalOcean::start();
    let (site, gate) = frozen_in_mid_launch(&cloud, "--no-leader-election");
    site.delete(CLAIMS, "one");
    let Control { victim, kept, .. } = std::mem::take(&mut *gate.state());
    assert_eq!(gate::deliver(cloud.url(), &kept.unwrap()).status, 202);
    victim.iter().for_each(|controller| controller.signal(Signal::CONT));
    site.wait_until_gone(CLAIMS, "one");
    assert_eq!(cloud.inventory(), Default::default());
}
