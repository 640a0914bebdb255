//! Stopping and starting a droplet.

use remuda_core::driver::{CloudError, ErrorKind, Power, Resource, Status, Stopping};
use remuda_testkit::fake::digitalocean::CPU_SIZE;
use serde_json::json;

use super::{Node, query};

impl Node {
    async fn set_power(&self, power: Power) -> Result<(), CloudError> {
        self.driver.set_power(&self.made["machine"], power).await
    }

    /// As listed with its action still under way.
    async fn droplet_meanwhile(&self) -> Resource {
        self.driver.list("droplet", &query(&[])).await.unwrap().remove(0)
    }
}

#[tokio::test]
async fn a_droplet_is_shut_down_cleanly_and_started_and_a_repeat_is_no_error() {
    let node = Node::planned(json!({}), json!({})).built_until(None).await;
    node.cloud.account().is_frozen = true;
    node.cloud.take_exchanges();
    for (power, opposite, meanwhile, end) in [
        (Power::Off, Power::On, Status::Stopping, Status::Stopped),
        (Power::On, Power::Off, Status::Pending, Status::Active),
    ] {
        node.set_power(power).await.unwrap();
        assert_eq!(node.droplet_meanwhile().await.status, meanwhile);
        node.set_power(power).await.unwrap();
        assert_eq!(node.set_power(opposite).await.unwrap_err().kind, ErrorKind::Busy);
        let droplet = node.listed("machine").await.unwrap();
        assert_eq!((droplet.status, droplet.is_billed_stopped), (end, power == Power::Off));
        node.set_power(power).await.unwrap();
    }
    let accepted = node.cloud.take_exchanges().into_iter().filter(|one| one.reply.status == 201);
    let verbs: Vec<_> = accepted.map(|one| one.request.json()["type"].take()).collect();
    assert_eq!(verbs, ["shutdown", "power_on"]);
}

#[tokio::test]
async fn a_start_that_fails_leaves_the_droplet_stopped_and_says_so() {
    let node = Node::planned(json!({}), json!({})).built_until(None).await;
    node.cloud.account().failing_starts = 1;
    let mut seen = Vec::new();
    for power in [Power::Off, Power::On, Power::On] {
        node.set_power(power).await.unwrap();
        let droplet = node.listed("machine").await.unwrap();
        seen.push((droplet.status, droplet.ended_by.is_some()));
    }
    assert_eq!(seen, [(Status::Stopped, false), (Status::Stopped, true), (Status::Active, false)]);
}

#[test]
fn every_droplet_is_billed_while_off_and_only_one_with_gpus_has_a_scratch_disk() {
    for (placement, has_scratch) in [(json!({}), true), (json!({ "type": CPU_SIZE }), false)] {
        let node = Node::planned(json!({}), placement);
        let machine = node.blueprint.part("machine").unwrap();
        assert_eq!((machine.stopping, machine.scratch.is_some()), (Stopping::Billed, has_scratch));
    }
}
