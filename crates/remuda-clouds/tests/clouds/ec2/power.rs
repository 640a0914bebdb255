//! Stopping and starting.

use remuda_core::driver::{ErrorKind, Power, Status, Stopping};
use remuda_testkit::moto::Moto;
use serde_json::json;

use super::fake::{Fake, failure, success};
use super::{build, open};

#[tokio::test]
async fn an_instance_is_stopped_and_started_by_one_call_each() {
    let fake = Fake::answering([success("StopInstances", ""), success("StartInstances", "")]);
    for power in [Power::Off, Power::On] {
        fake.driver.set_power(&Fake::instance("running", "").await, power).await.unwrap();
    }
    assert_eq!(fake.actions(), ["StopInstances", "StartInstances"]);
    for call in fake.calls() {
        assert!(call.keys().eq(["Action", "InstanceId.1", "Version"]), "{call:?}");
    }
    assert_eq!(Fake::instance("stopping", "").await.status, Status::Stopping);
    let stopped = Fake::instance("stopped", "").await;
    assert_eq!((stopped.status, stopped.is_billed_stopped), (Status::Stopped, false));
}

#[tokio::test]
async fn a_start_that_is_refused_says_whether_to_wait() {
    let stopped = Fake::instance("stopped", "").await;
    for (status, code, kind) in [
        (500, "InsufficientInstanceCapacity", ErrorKind::Capacity),
        (400, "VcpuLimitExceeded", ErrorKind::Quota),
        (400, "IncorrectInstanceState", ErrorKind::Busy),
    ] {
        let fake = Fake::answering([failure(status, code, "")]);
        assert_eq!(fake.driver.set_power(&stopped, Power::On).await.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn what_cannot_stop_is_refused_without_a_call() {
    let fake = Fake::answering([]);
    let stopping = |spot| {
        let blueprint = build(&*fake.driver, json!({}), json!({ "spot": spot })).unwrap();
        blueprint.part("machine").unwrap().stopping
    };
    assert_eq!(stopping(false), Stopping::Free);
    assert_eq!(stopping(true), Stopping::Impossible("a one-time spot instance cannot stop"));
    for (shown, why) in [
        ("<instanceLifecycle>spot</instanceLifecycle>", "spot"),
        ("<rootDeviceType>instance-store</rootDeviceType>", "instance store"),
    ] {
        let instance = Fake::instance("running", shown).await;
        let error = fake.driver.set_power(&instance, Power::Off).await.unwrap_err();
        assert!(error.kind == ErrorKind::Invalid && error.message.contains(why), "{error}");
    }
    assert_eq!(fake.actions(), [""; 0]);
}

#[test]
#[ignore = "needs moto"]
fn a_types_name_tells_whether_a_stop_erases_an_instance_store() {
    let moto = Moto::start();
    let driver = open(json!({}), Default::default()).unwrap();
    let described = moto.call("DescribeInstanceTypes", &[]);
    let mut types = described.all("instanceTypeSet/item");
    types.dedup_by_key(|one| one.text("instanceType").split('.').next().map(str::to_owned));
    assert!(types.len() > 100);
    for one in types {
        let name = one.text("instanceType");
        let blueprint = build(&*driver, json!({}), json!({ "type": name })).unwrap();
        let is_erased =
            blueprint.part("machine").unwrap().scratch.is_some_and(|it| !it.survives_stop);
        assert_eq!(is_erased.to_string(), one.text("instanceStorageSupported"), "{name}");
    }
}
