//! Power and volumes of a real QEMU, with a blank disk.

use std::collections::BTreeMap;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use remuda_core::driver::{Device, ErrorKind, Inputs, Power, Resource, Status};
use remuda_testkit::guest::Guests;
use remuda_testkit::processes;
use serde_json::{Value, json};

use super::lab::{Cloud, way_to};
use crate::by_hand::{changes, keeping};

fn attribute(name: &str, value: &str) -> BTreeMap<String, String> {
    [(name.to_owned(), value.to_owned())].into()
}

fn folder(guests: &Guests, guest: &Resource) -> PathBuf {
    guests.dir().join("guests").join(&guest.id)
}

/// The limit only keeps a broken test from hanging.
async fn listed(cloud: &Cloud, of: &Resource, holds: impl Fn(&Resource) -> bool) -> Resource {
    for _ in 0..6000 {
        let all = [cloud.list("guest").await, cloud.list("disk").await].concat();
        if let Some(found) = all.into_iter().find(|it| it.id == of.id && holds(it)) {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("{} never came to that", of.id);
}

async fn stop(cloud: &Cloud, guest: &Resource) {
    cloud.driver.set_power(guest, Power::Off).await.unwrap();
    listed(cloud, guest, |it| it.status == Status::Stopped).await;
}

async fn start(cloud: &Cloud, guest: &Resource) -> Resource {
    for _ in 0..2 {
        cloud.driver.set_power(guest, Power::On).await.unwrap();
    }
    listed(cloud, guest, |it| it.status != Status::Pending).await
}

/// How many QEMUs have a volume open, as the kernel has it.
fn openers(guests: &Guests, disk: &Resource) -> usize {
    let file = guests.dir().join("disks").join(&disk.id).join("disk.raw");
    let has_it = |process: &&processes::Process| {
        let open = fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten();
        open.flatten().any(|fd| fs::read_link(fd.path()).is_ok_and(|it| it == file))
    };
    guests.processes().iter().filter(has_it).count()
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_guest_starts_again_as_it_was_however_it_stopped() {
    let guests = Guests::start();
    let cloud = Cloud::of(&guests);
    let pool = json!({ "volumes": [{ "name": "data", "size": 1 }] });
    let guest = cloud.launch(pool, 0, &mut Inputs::new()).await;
    stop(&cloud, &guest).await;
    assert!(guests.processes().is_empty());
    assert_eq!(start(&cloud, &guest).await, guest);

    // What has written to its console is asked to shut down, and this guest never will.
    fs::write(&guest.attributes["console"], "login:").unwrap();
    for _ in 0..2 {
        cloud.driver.set_power(&guest, Power::Off).await.unwrap();
        assert_eq!(cloud.list("guest").await[0].status, Status::Stopping);
    }
    assert_eq!(cloud.driver.set_power(&guest, Power::On).await.unwrap_err().kind, ErrorKind::Busy);
    let asked = folder(&guests, &guest).join("power-off.json");
    fs::write(asked, json!(std::time::UNIX_EPOCH).to_string()).unwrap();
    listed(&cloud, &guest, |it| it.status == Status::Stopped).await;
    assert_eq!(start(&cloud, &guest).await, guest);

    processes::kill_all(&folder(&guests, &guest));
    listed(&cloud, &guest, |it| it.status == Status::Stopped).await;
    let _squatter = TcpListener::bind(way_to(&guest, 22)).unwrap();
    let moved = start(&cloud, &guest).await;
    assert!(moved.public_ip == guest.public_ip && way_to(&moved, 22) != way_to(&guest, 22));
    TcpStream::connect(way_to(&moved, 22)).unwrap();
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_start_that_fails_leaves_the_guest_stopped_and_says_why() {
    let guests = Guests::start();
    let cloud = Cloud::of(&guests);
    let guest = cloud.launch(json!({}), 0, &mut Inputs::new()).await;
    stop(&cloud, &guest).await;
    let image = PathBuf::from(guests.blank_placement()["image"].as_str().unwrap());
    fs::rename(&image, image.with_extension("moved")).unwrap();
    cloud.driver.set_power(&guest, Power::On).await.unwrap();
    let failed = listed(&cloud, &guest, |it| it.status != Status::Pending).await;
    assert_eq!(failed.status, Status::Stopped);
    assert!(failed.ended_by.unwrap().message.contains("blank,disk.raw"));

    fs::rename(image.with_extension("moved"), &image).unwrap();
    assert_eq!(start(&cloud, &guest).await, guest);
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_volume_is_added_and_grown_on_a_running_guest_and_is_there_after_a_start() {
    let guests = Guests::start();
    let (cloud, mut made) = (Cloud::of(&guests), Inputs::new());
    let guest = cloud.launch(json!({}), 0, &mut made).await;
    cloud.prepare(json!({ "volumes": [{ "name": "data", "size": 2 }] }), 0, &mut made).await;
    let disk = &made["volume-data"];
    for _ in 0..2 {
        cloud
            .driver
            .update("guest", &guest, &changes(&attribute("volume:data", &disk.id)))
            .await
            .unwrap();
    }
    let guest = listed(&cloud, &guest, |it| it.attribute("volume:data") == Some(&disk.id)).await;
    assert_eq!(openers(&guests, disk), 1);

    cloud.driver.update("disk", disk, &changes(&attribute("size", "3"))).await.unwrap();
    let grown = listed(&cloud, disk, |it| it.size == Some(3)).await;
    assert_eq!(grown.attached_to.as_ref(), Some(&guest.id));
    assert_eq!(grown.device, Some(Device::Paths(vec!["/dev/disk/by-id/virtio-data".into()])));

    stop(&cloud, &guest).await;
    for (asked, shown) in [("1", 3), ("4", 4)] {
        let changed =
            cloud.driver.update("disk", disk, &changes(&attribute("size", asked))).await.unwrap();
        assert_eq!(changed.size, Some(shown));
    }
    assert_eq!((start(&cloud, &guest).await, openers(&guests, disk)), (guest, 1));
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_kept_disk_is_open_in_one_guest_at_a_time_and_its_next_waits_for_it() {
    let guests = Guests::start();
    let (cloud, mut made) = (Cloud::of(&guests), Inputs::new());
    let pool = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
    let old = cloud.launch(pool.clone(), 0, &mut made).await;
    let new = cloud.launch(pool, 0, &mut made).await;
    let disk = &made["volume-data"];
    assert!(new.status == Status::Active && new.public_ip != old.public_ip);
    assert_eq!([&old, &new].map(|it| it.attribute("volume:data")), [Some(&*disk.id), None]);
    let answers = fs::read_to_string(folder(&guests, &new).join("monitor.out")).unwrap();
    assert!(answers.contains("VM status: paused"));

    let attach = attribute("volume:data", &disk.id);
    assert_eq!(
        cloud.driver.update("guest", &new, &changes(&attach)).await.unwrap_err().kind,
        ErrorKind::Busy
    );
    stop(&cloud, &old).await;
    cloud.driver.update("guest", &new, &changes(&attach)).await.unwrap();
    listed(&cloud, &new, |it| it.attribute("volume:data").is_some()).await;
    assert_eq!(cloud.driver.set_power(&old, Power::On).await.unwrap_err().kind, ErrorKind::Busy);
    assert_eq!(openers(&guests, disk), 1);
}

/// Release 37ccbba recorded neither a guest's hardware nor its volumes, but for the kept ones.
#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_guest_of_an_earlier_release_shows_its_volumes_and_changes_them_after_a_start() {
    let guests = Guests::start();
    let (cloud, mut made) = (Cloud::of(&guests), Inputs::new());
    let volumes = json!([{ "name": "b", "size": 1 }, { "name": "a", "size": 1, "keep": true }]);
    let guest = cloud.launch(json!({ "volumes": volumes }), 0, &mut made).await;
    let at = |name| folder(&guests, &guest).join(name);
    let mut record: Value = serde_json::from_slice(&fs::read(at("node.json")).unwrap()).unwrap();
    record.as_object_mut().unwrap().remove("volumes").unwrap();
    fs::write(at("node.json"), record.to_string()).unwrap();
    fs::remove_file(at("launch.json")).unwrap();
    fs::remove_dir_all(at("volumes")).unwrap();
    let kept = guests.dir().join("disks").join(&made["volume-a"].id).join("disk.raw");
    fs::write(at("kept.json"), json!([kept]).to_string()).unwrap();
    assert_eq!(cloud.list("guest").await, std::slice::from_ref(&guest));

    let (disk, grow) = (&made["volume-b"], attribute("size", "2"));
    let error = cloud.driver.update("disk", disk, &changes(&grow)).await.unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("`remuda stop`"), "{error}");
    let kept = cloud.driver.update("disk", disk, &keeping(true)).await.unwrap();
    assert!(kept.mark.unwrap().keep && kept.attached_to.as_ref() == Some(&guest.id));

    processes::kill_all(&folder(&guests, &guest));
    listed(&cloud, &guest, |it| it.status == Status::Stopped).await;
    assert_eq!((start(&cloud, &guest).await, openers(&guests, disk)), (guest, 1));
    cloud.driver.update("disk", disk, &changes(&grow)).await.unwrap();
    listed(&cloud, disk, |it| it.size == Some(2)).await;
}
