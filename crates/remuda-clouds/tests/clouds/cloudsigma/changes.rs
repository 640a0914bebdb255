//! Changes to a server that exists: its power and its volumes.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_core::Mark;
use remuda_core::driver::{Changes, Device, Driver, ErrorKind, Inputs, Power, Resource, Status};
use remuda_testkit::fake::Server;
use remuda_testkit::fake::cloudsigma::{self, Cloud, GPU, LAG, Shortage};
use serde_json::{Value, json};

use super::{open, placement};
use crate::by_hand::{self, changes, keeping, query};

/// A running server with a GPU and the volume `data`.
struct Node {
    cloud: Server<Cloud>,
    driver: Arc<dyn Driver>,
    made: Inputs,
}

impl Node {
    async fn up() -> Self {
        let cloud = cloudsigma::start();
        cloud.state().throttle_every = usize::MAX;
        let mut node = Self { driver: open(cloud.url()), cloud, made: Inputs::new() };
        node.create("boot", &["data"], Status::Active).await;
        node.create("volume-data", &["data"], Status::Active).await;
        node.create("machine", &["data"], Status::Stopped).await;
        node.switch(Power::On, Status::Active).await;
        node
    }

    async fn create(&mut self, part: &str, volumes: &[&str], end: Status) {
        let volumes = Value::from_iter(volumes.iter().map(|it| json!({ "name": it, "size": 1 })));
        let keys = placement(json!({ "gpu_type": GPU }));
        let blueprint = by_hand::build(&*self.driver, json!({ "volumes": volumes }), keys).unwrap();
        let mut request = by_hand::request(&blueprint, part, &self.made);
        (request.mark.pool, request.mark.index) = (Some("gpu".to_owned()), Some(0));
        let made = self.driver.create(&request).await.unwrap().remove(0);
        self.made.insert(part.to_owned(), made);
        self.once(part, &end).await;
    }

    /// A part as the first listing shows it that has it in this state.
    async fn once(&self, part: &str, status: &Status) -> Resource {
        let (kind, id) = (if part == "machine" { "server" } else { "drive" }, &self.made[part].id);
        for _ in 0..1000 {
            let listed = self.driver.list(kind, &query(&[id])).await.unwrap();
            if let Some(found) = listed.into_iter().find(|it| it.id == *id && it.status == *status)
            {
                return found;
            }
            tokio::time::sleep(LAG).await;
        }
        panic!("{part} never was {status:?}");
    }

    async fn switch(&self, power: Power, end: Status) -> Resource {
        self.driver.set_power(&self.made["machine"], power).await.unwrap();
        self.once("machine", &end).await
    }
}

fn attributes(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

#[tokio::test]
async fn a_server_is_shut_down_cleanly_and_starts_again_any_number_of_times() {
    let node = Node::up().await;
    for _ in 0..4 {
        node.driver.set_power(&node.made["machine"], Power::Off).await.unwrap();
        assert!(!node.switch(Power::Off, Status::Stopped).await.is_billed_stopped);
        node.switch(Power::On, Status::Active).await;
    }
    node.switch(Power::On, Status::Active).await;
    assert!(node.cloud.requests().iter().all(|request| request.param("do") != Some("stop")));

    node.cloud.state().put_server_in(&node.made["machine"].id, "stopping");
    node.switch(Power::Off, Status::Stopping).await;
}

#[tokio::test]
async fn a_start_without_room_is_for_lack_of_capacity_and_can_be_tried_again() {
    let node = Node::up().await;
    for shortage in [Shortage::Refuses, Shortage::FallsBack] {
        let stopped = node.switch(Power::Off, Status::Stopped).await;
        node.cloud.state().shortage = Some(shortage);
        let refusal = loop {
            match node.driver.set_power(&stopped, Power::On).await {
                Ok(()) => tokio::time::sleep(3 * LAG).await,
                Err(error) => break error,
            }
        };
        assert_eq!(refusal.kind, ErrorKind::Capacity, "{refusal}");
        node.cloud.state().shortage = None;
        node.switch(Power::On, Status::Active).await;
    }
}

#[tokio::test]
async fn a_volume_is_attached_before_the_start_and_moves_no_other() {
    let mut node = Node::up().await;
    node.create("volume-first", &["first", "data"], Status::Active).await;
    let [first, data] = ["volume-first", "volume-data"].map(|part| node.made[part].id.as_str());
    let running = node.once("machine", &Status::Active).await;
    assert_eq!(running.attribute("volume-data"), Some(data));
    let attach = attributes(&[("volume-first", first)]);
    let refusal = node.driver.update("server", &running, &changes(&attach)).await.unwrap_err();
    assert!(refusal.kind == ErrorKind::Invalid && refusal.message.contains("`remuda stop`"));

    let mut server = node.switch(Power::Off, Status::Stopped).await;
    for _ in 0..2 {
        let wanted = Changes { start: true, ..attributes(&[("volume-first", first)]).into() };
        server = node.driver.update("server", &server, &wanted).await.unwrap();
        let shown = ["volume-first", "volume-data"].map(|name| server.attribute(name));
        assert_eq!((&server.status, shown), (&Status::Stopped, [Some(first), Some(data)]));
    }
    for (part, path) in [("volume-data", "/dev/vdb"), ("volume-first", "/dev/vdc")] {
        let drive = node.once(part, &Status::Active).await;
        assert_eq!((drive.device, drive.size), (Some(Device::Paths(vec![path.into()])), Some(1)));
    }
}

#[tokio::test]
async fn keep_changes_while_the_server_runs() {
    let node = Node::up().await;
    for keep in [true, false] {
        let mut drive = node.once("volume-data", &Status::Active).await;
        drive.mark = drive.mark.map(|mark| Mark { keep, ..mark });
        let wanted = keeping(keep);
        assert_eq!(node.driver.update("drive", &drive, &wanted).await.unwrap(), drive);
        assert_eq!(node.once("volume-data", &Status::Active).await, drive);
    }
}

#[test]
fn no_two_servers_have_one_lent_address() {
    let nics = json!([{ "ip_v4_conf": { "conf": "static", "ip": "192.0.2.9" } }, { "vlan": "a" }]);
    let keys = placement(json!({ "nics": nics }));
    let blueprint = by_hand::build(&*open("http://127.0.0.1:1"), json!({}), keys).unwrap();
    assert_eq!(blueprint.part("machine").unwrap().exclusive, ["the address 192.0.2.9"]);
}
