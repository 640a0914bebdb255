//! Real QEMU, with a blank disk.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{
    CloudError, Create, Driver, ErrorKind, Host, Inputs, Keys, Lifetime, ListQuery, Probe,
    Resource, Status,
};
use remuda_core::spec::Ready;
use remuda_core::units::Protocol;
use remuda_testkit::guest::Guests;
use remuda_testkit::processes;
use serde_json::{Value, json};

use super::open;
use crate::by_hand::{build, changes, merged, request};

pub struct Cloud {
    pub driver: Arc<dyn Driver>,
    placement: Value,
}

impl Cloud {
    fn new(keys: Value, placement: Value) -> Self {
        let driver = open(keys, &std::env::var("PATH").unwrap()).unwrap();
        Self { driver, placement: merged(placement, json!({ "cloud": "vm" })) }
    }

    pub fn of(guests: &Guests) -> Self {
        Self::new(guests.cloud(), guests.blank_placement())
    }

    /// The request for a guest, after making those of its disks that are not in `made`.
    pub async fn prepare(&self, pool: Value, index: u32, made: &mut Inputs) -> Create {
        let blueprint = build(&*self.driver, pool, self.placement.clone()).unwrap();
        for part in blueprint.parts.iter().filter(|part| part.kind == "disk") {
            if !made.contains_key(&part.name) {
                let mut request = request(&blueprint, &part.name, made);
                request.mark.keep = part.lifetime == Lifetime::Kept;
                (request.mark.pool, request.mark.index) = (Some("gpu".into()), Some(index));
                made.insert(part.name.clone(), self.create(&request).await.unwrap());
            }
        }
        let mut request = request(&blueprint, "machine", made);
        (request.mark.pool, request.mark.index) = (Some("gpu".into()), Some(index));
        request
    }

    async fn create(&self, request: &Create) -> Result<Resource, CloudError> {
        Ok(self.driver.create(request).await?.remove(0))
    }

    /// Gives the guest once it is no longer on its way.
    pub async fn launch(&self, pool: Value, index: u32, made: &mut Inputs) -> Resource {
        let id = self.create(&self.prepare(pool, index, made).await).await.unwrap().id;
        for _ in 0..6000 {
            let listed = self.list("guest").await.into_iter().find(|guest| guest.id == id).unwrap();
            if listed.status != Status::Pending {
                return listed;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("{id} stays pending");
    }

    pub async fn list(&self, kind: &str) -> Vec<Resource> {
        self.driver.list(kind, &ListQuery::default()).await.unwrap()
    }

    async fn clear(&self, kind: &str) {
        for _ in 0..6000 {
            match self.driver.delete(kind, &self.list(kind).await).await {
                Err(error) if error.kind == ErrorKind::Busy => {}
                result => return result.unwrap(),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("a {kind} stays busy");
    }
}

pub fn way_to(guest: &Resource, port: u16) -> String {
    format!(
        "{}:{}",
        guest.public_ip.as_ref().unwrap(),
        guest.public_port(Protocol::Tcp, port).unwrap()
    )
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn ports_keep_their_numbers_unless_they_are_privileged_or_taken() {
    let guests = Guests::start();
    let cloud = Cloud::of(&guests);
    let spare = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = spare.local_addr().unwrap().port();
    drop(spare);
    let pool = json!({ "ports": [80, port, format!("{port}/udp")] });

    let first = cloud.launch(pool.clone(), 0, &mut Inputs::new()).await;
    let second = cloud.launch(pool.clone(), 1, &mut Inputs::new()).await;
    assert_ne!(first.public_ip, second.public_ip);
    for guest in [&first, &second] {
        assert_eq!(guest.status, Status::Active);
        assert!(way_to(guest, port).starts_with("127.") && way_to(guest, 80) != way_to(guest, 22));
        assert_eq!(guest.public_port(Protocol::Tcp, port), Some(port));
        assert_eq!(guest.public_port(Protocol::Udp, port), Some(port));
        [22, 80, port]
            .iter()
            .for_each(|port| drop(TcpStream::connect(way_to(guest, *port)).unwrap()));
    }
    // No guest holds the port on any address but its own.
    TcpListener::bind(("127.0.0.1", port)).unwrap();

    cloud.clear("guest").await;
    let _squatter = TcpListener::bind(way_to(&first, port)).unwrap();
    let third = cloud.launch(pool, 0, &mut Inputs::new()).await;
    assert_eq!((&third.status, &third.public_ip), (&Status::Active, &first.public_ip));
    assert_ne!(way_to(&third, port), way_to(&first, port));
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn ports_change_on_a_running_guest_and_isolation_does_not() {
    let guests = Guests::start();
    let cloud = Cloud::of(&guests);
    let old = cloud.launch(json!({ "ports": [80] }), 0, &mut Inputs::new()).await;
    let mut wanted =
        cloud.prepare(json!({ "ports": [443] }), 0, &mut Inputs::new()).await.attributes;
    wanted.retain(|name, value| old.attribute(name) != Some(value));
    let new = cloud.driver.update("guest", &old, &changes(&wanted)).await.unwrap();
    assert_eq!(cloud.driver.update("guest", &new, &changes(&wanted)).await.unwrap(), new);
    assert_eq!((way_to(&new, 22), new.public_port(Protocol::Tcp, 80)), (way_to(&old, 22), None));

    let is_open = |guest, port| TcpStream::connect(way_to(guest, port)).is_ok();
    for _ in 0..6000 {
        if is_open(&new, 443) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!([is_open(&new, 22), is_open(&old, 80), is_open(&new, 443)], [true, false, true]);

    assert_eq!(new.attribute("isolated"), Some("true"));
    let opened = [("isolated".to_owned(), "false".to_owned())].into();
    assert_eq!(
        cloud.driver.update("guest", &new, &changes(&opened)).await.unwrap_err().kind,
        ErrorKind::Invalid
    );
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_guest_starts_with_or_without_kvm_and_its_files_are_private() {
    let guests = Guests::start();
    let keys = merged(guests.cloud(), json!({ "emulate": false }));
    let pool = json!({ "volumes": [{ "name": "a-name-too-long-for-a-serial", "size": 1 }] });
    let guest =
        Cloud::new(keys, guests.blank_placement()).launch(pool, 0, &mut Inputs::new()).await;
    assert_eq!(guest.status, Status::Active);

    let mut paths = vec![guests.dir()];
    while let Some(path) = paths.pop() {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{path:?}");
        paths.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
    }
    assert!(guests.dir().join("guests").join(&guest.id).join("seed/user-data").exists());
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_qemu_that_cannot_start_fails_its_guest_in_its_own_words() {
    let guests = Guests::start();
    let blank = guests.blank_placement();
    let no_kernel = json!({ "kernel": blank["image"], "initrd": blank["image"] });
    let cloud = Cloud::new(guests.cloud(), merged(blank, no_kernel));
    let guest = cloud.launch(json!({}), 0, &mut Inputs::new()).await;
    let Status::Failed(error) = guest.status else { panic!("{guest:?}") };
    assert!(error.message.contains("did not start") && error.message.contains("kernel"), "{error}");
    cloud.clear("guest").await;
    assert_eq!(guests.folders("guests"), [""; 0]);
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn a_guest_that_will_not_shut_down_is_ended_in_the_end() {
    let guests = Guests::start();
    let (cloud, mut made) = (Cloud::of(&guests), Inputs::new());
    let pool = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
    let guest = [cloud.launch(pool, 0, &mut made).await];
    let file = guests.dir().join("disks").join(&made["volume-data"].id).join("disk.raw");
    fs::File::options().write(true).open(file).unwrap().write_all_at(b"data", 0).unwrap();

    for _ in 0..2 {
        let error = cloud.driver.delete("guest", &guest).await.unwrap_err();
        assert!(error.message.ends_with("is shutting down"), "{error}");
        assert_eq!(cloud.list("guest").await[0].status, Status::Deleting);
    }
    let asked = guests.dir().join("guests").join(&guest[0].id).join("shutdown.json");
    fs::write(asked, json!(std::time::UNIX_EPOCH).to_string()).unwrap();
    cloud.clear("guest").await;
    assert!(guests.processes().is_empty() && guests.folders("guests").is_empty());
}

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn the_console_speaks_for_a_guest_that_does_not_answer() {
    let guests = Guests::start();
    let cloud = Cloud::of(&guests);
    let guest = cloud.launch(json!({}), 0, &mut Inputs::new()).await;
    // Else each try would wait for a greeting.
    processes::kill_all(&guests.dir().join("guests"));
    let boot = "\x1b[32mfine\x1b[0m\r\n".repeat(100) + "Kernel panic\r\n";
    fs::write(&guest.attributes["console"], boot).unwrap();

    let keys = Keys { private_key: guests.dir().join("key"), pins: guests.dir().join("pins") };
    let host = Host { keys: Some(keys), ..Host::of(&guest) };
    let access = cloud.driver.access().unwrap();
    let Probe::NotYet(why) = access.probe(&host, &Ready::Booted).await else { panic!() };
    assert!(
        why.ends_with(&format!("its console ends:\n{}Kernel panic", "fine\n".repeat(14))),
        "{why}"
    );
    let mut logs = Vec::new();
    access.logs(&host, Default::default(), &mut logs).await.unwrap();
    let logs = String::from_utf8(logs).unwrap();
    assert!(logs.starts_with(&("fine\n".repeat(100) + "Kernel panic\n")), "{logs}");
}

/// Makes a second copy of the test play Remuda's part, with this cloud and placement.
const VICTIM: &str = "REMUDA_TEST_VICTIM";

#[tokio::test]
#[ignore = "needs labs/guest-image"]
async fn whenever_remuda_is_killed_a_listing_shows_all_that_it_left() {
    if let Ok(keys) = std::env::var(VICTIM) {
        let (keys, placement) = serde_json::from_str(&keys).unwrap();
        let cloud = Cloud::new(keys, placement);
        for _ in 0..1000 {
            let pool = json!({ "volumes": [{ "name": "data", "size": 1 }] });
            cloud.create(&cloud.prepare(pool, 0, &mut Inputs::new()).await).await.unwrap();
            cloud.clear("guest").await;
            cloud.clear("disk").await;
        }
        return;
    }
    let mut found = 0;
    for round in 0..40 {
        let guests = Guests::start();
        let name = "qemu::lab::whenever_remuda_is_killed_a_listing_shows_all_that_it_left";
        let mut victim = Command::new(std::env::current_exe().unwrap());
        victim.args(["--ignored", "--exact", name]).stdout(Stdio::null());
        victim.env(VICTIM, json!([guests.cloud(), guests.blank_placement()]).to_string());
        let mut victim = victim.spawn().unwrap();
        while !guests.dir().exists() {
            assert_eq!(victim.try_wait().unwrap(), None);
            std::thread::yield_now();
        }
        // Only spreads the kills over the steps: any instant must do.
        std::thread::sleep(Duration::from_micros(round * round * 25));
        victim.kill().unwrap();
        victim.wait().unwrap();

        let cloud = Cloud::of(&guests);
        found += cloud.list("guest").await.len();
        cloud.clear("guest").await;
        cloud.clear("disk").await;
        assert!(guests.processes().is_empty(), "round {round}");
        assert_eq!([guests.folders("guests"), guests.folders("disks")].concat(), [""; 0]);
    }
    assert!(found > 0);
}
