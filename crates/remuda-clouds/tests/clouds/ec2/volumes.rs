//! Volumes as parts of a node, whether they came with its instance or later.

use std::collections::BTreeMap;

use remuda_core::Mark;
use remuda_core::driver::{Device, ErrorKind, Inputs, Resource, Status};
use serde_json::{Value, json};

use super::calls::{instances, launch};
use super::fake::{Fake, Params, failure, success};
use super::{build, query, wanted};
use crate::by_hand::{changes, keeping, mark};

type Attributes = BTreeMap<String, String>;

fn pool(names: &[&str]) -> Value {
    let volumes = names.iter().map(|name| json!({ "name": name, "size": "9GiB" }));
    json!({ "volumes": Vec::from_iter(volumes) })
}

/// One of 9 GiB, on an instance under a device's name.
fn item(id: &str, place: Option<(&str, &str)>) -> String {
    let attachment = place.map(|(instance, device)| {
        format!(
            "<item><instanceId>{instance}</instanceId><device>{device}</device>
             <status>attached</status><deleteOnTermination>true</deleteOnTermination></item>"
        )
    });
    format!(
        "<item><volumeId>{id}</volumeId><size>9</size><status>{}</status>
         <attachmentSet>{}</attachmentSet></item>",
        if place.is_some() { "in-use" } else { "available" },
        attachment.unwrap_or_default()
    )
}

fn page(items: &[String]) -> String {
    success("DescribeVolumes", &format!("<volumeSet>{}</volumeSet>", items.concat()))
}

async fn listed(place: Option<(&str, &str)>) -> Resource {
    let fake = Fake::answering([page(&[item("vol-1", place)])]);
    fake.driver.list("volume", &query(&[])).await.unwrap().remove(0)
}

/// What `volume` lacks to be the volume `data` of `i-1`.
fn differing(volume: &Resource, names: &[&str]) -> Attributes {
    let blueprint = build(&*Fake::answering([]).driver, pool(names), json!({})).unwrap();
    let made = Inputs::from([("machine".to_owned(), Resource::new("i-1", None, Status::Active))]);
    let mut attributes = wanted(blueprint.part("volume-data").unwrap(), &made);
    attributes.retain(|name, value| volume.attribute(name) != Some(value));
    attributes
}

fn ebs(name: &str) -> Option<Device> {
    Some(Device::Named(&remuda_bootstrap::EBS, name.to_owned()))
}

#[tokio::test]
async fn one_that_came_with_its_instance_is_its_part_wherever_the_list_puts_it() {
    let volume = listed(Some(("i-1", "/dev/sdg"))).await;
    assert_eq!(
        (volume.position, volume.size, &volume.device),
        (Some(1), Some(9), &ebs("/dev/sdg"))
    );
    for names in [&["logs", "data"][..], &["new", "logs", "data"], &["data"]] {
        assert_eq!(differing(&volume, names), Attributes::new(), "{names:?}");
    }
    assert_eq!(listed(Some(("i-1", "/dev/sda1"))).await.position, None);
}

#[tokio::test]
async fn one_is_attached_at_the_device_of_its_position_or_else_at_a_free_one() {
    let volume = listed(None).await;
    let attributes = differing(&volume, &["logs", "data"]);
    for (taken, device) in [
        (&["/dev/sda1", "/dev/sdf"][..], "/dev/sdg"),
        (&["/dev/sdg"], "/dev/sdz"),
        (&["/dev/xvdg", "xvdz"], "/dev/sdy"),
    ] {
        let others =
            taken.iter().zip(2..).map(|(it, n)| item(&format!("vol-{n}"), Some(("i-1", it))));
        let attaching = success("AttachVolume", "<status>attaching</status>");
        let fake = Fake::answering([page(&Vec::from_iter(others)), attaching]);
        let now = fake.driver.update("volume", &volume, &changes(&attributes)).await.unwrap();
        assert_eq!(fake.calls()[1]["Device"], device);
        assert_eq!((&now.device, &now.status), (&ebs(device), &Status::Pending));
        assert_eq!(differing(&now, &["logs", "data"]), Attributes::new());
    }
}

#[tokio::test]
async fn an_attach_is_safe_to_repeat_and_waits_for_a_rival() {
    let volume = listed(None).await;
    let attributes = differing(&volume, &["data"]);
    let fake = Fake::answering([page(&[item("vol-1", Some(("i-1", "/dev/sdz")))])]);
    assert_eq!(
        fake.driver.update("volume", &volume, &changes(&attributes)).await.unwrap().device,
        ebs("/dev/sdz")
    );

    let words =
        "Invalid value '/dev/sdf' for unixDevice. Attachment point /dev/sdf is already in use";
    let fake = Fake::answering([page(&[]), failure(400, "InvalidParameterValue", words)]);
    for volume in [volume, listed(Some(("i-2", "/dev/sdf"))).await] {
        assert_eq!(
            fake.driver.update("volume", &volume, &changes(&attributes)).await.unwrap_err().kind,
            ErrorKind::Busy
        );
    }
    assert_eq!(fake.actions(), ["DescribeVolumes", "AttachVolume"]);
}

#[tokio::test]
async fn a_volume_has_not_grown_until_a_listing_says_so() {
    let fake = Fake::answering([success("ModifyVolume", "")]);
    let larger = [("size".to_owned(), "20".to_owned())].into();
    let now = fake.driver.update("volume", &listed(None).await, &changes(&larger)).await.unwrap();
    assert_eq!((now.size, now.status, &*fake.calls()[0]["Size"]), (Some(9), Status::Pending, "20"));
}

#[tokio::test]
async fn a_volume_is_marked_as_kept_only_once_it_cannot_go_with_its_instance() {
    let kept = Mark { keep: true, ..mark("volume-data", 1) };
    let volume = Resource { mark: Some(kept), ..listed(Some(("i-1", "/dev/sdg"))).await };
    let keep = keeping(true);
    let fake = Fake::answering([
        failure(403, "UnauthorizedOperation", ""),
        success("ModifyInstanceAttribute", ""),
        success("CreateTags", ""),
    ]);
    fake.driver.update("volume", &volume, &keep).await.unwrap_err();
    assert_eq!(fake.driver.update("volume", &volume, &keep).await.unwrap().mark, volume.mark);
    let [_refused, untie, tag] = &fake.calls()[..] else { panic!("{:?}", fake.actions()) };
    assert_eq!(untie["BlockDeviceMapping.1.DeviceName"], "/dev/sdg");
    assert_eq!(untie["BlockDeviceMapping.1.Ebs.DeleteOnTermination"], "false");
    assert!(["remuda:keep", "volume-data"].iter().all(|word| tag.values().any(|it| it == word)));
}

#[tokio::test]
async fn a_launch_makes_no_volume_that_has_outlived_the_last_instance() {
    let fake = Fake::answering([success("RunInstances", &instances("i-1", "pending", ""))]);
    let extra =
        json!({ "BlockDeviceMapping.3.Ebs.Iops": 4000, "BlockDeviceMapping.4.Ebs.Iops": 5000 });
    let mut create = launch(&fake, pool(&["data", "logs"]), json!({ "extra": extra }));
    assert_eq!(create.part.soft_dependencies, ["volume-data", "volume-logs"]);
    let outlived = Resource { zone: Some("z-b".to_owned()), ..listed(None).await };
    create.inputs.insert("volume-data".to_owned(), outlived);
    fake.driver.create(&create).await.unwrap();
    let call: Params = fake.calls().pop().unwrap();
    assert_eq!(call["Placement.AvailabilityZone"], "z-b");
    assert_eq!(call["BlockDeviceMapping.3.DeviceName"], "/dev/sdg");
    assert_eq!(call["BlockDeviceMapping.3.Ebs.Iops"], "5000");
    assert!(!call.keys().any(|name| name.starts_with("BlockDeviceMapping.4")), "{call:?}");
}

#[tokio::test]
async fn a_launch_is_refused_if_the_node_would_take_another_disk_for_a_volume() {
    let fake = Fake::answering([]);
    let kept = json!({ "volumes": [{ "name": "data", "size": "1GB", "keep": true }] });
    let extra = json!({ "BlockDeviceMapping.3.DeviceName": "/dev/xvdf" });
    let error =
        fake.driver.create(&launch(&fake, kept, json!({ "extra": extra }))).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert!(error.message.starts_with("the volume `data` needs the device /dev/sdf"), "{error}");
}
