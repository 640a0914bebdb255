//! Volumes, as they change under a running droplet.

use remuda_core::Mark;
use remuda_core::driver::{Device, ErrorKind, Resource};
use remuda_testkit::suite::TestCloud;
use serde_json::{Value, json};

use super::Node;
use crate::by_hand::keeping;

const DATA: &str = "volume-data";

fn pool(size: u32) -> Value {
    json!({ "volumes": [{ "name": "data", "size": size }] })
}

impl Node {
    /// Returns whether a listing then shows the volume as kept.
    async fn set_keep(&self, keep: bool) -> bool {
        let mut volume = self.listed(DATA).await.unwrap();
        volume.mark = volume.mark.map(|mark| Mark { keep, ..mark });
        let reply = self.driver.update("volume", &volume, &keeping(keep)).await.unwrap();
        assert_eq!(Some(&reply), self.listed(DATA).await.as_ref());
        reply.mark.unwrap().keep
    }

    fn volume_tags(&self) -> Vec<String> {
        serde_json::from_value(self.shown("volumes", DATA)["volume"]["tags"].take()).unwrap()
    }

    fn put_tag(&self, tag: &str, kind: &str, part: &str) {
        self.cloud.call("POST /tags", json!({ "name": tag }));
        let bearer = json!({ "resource_id": self.made[part].id, "resource_type": kind });
        self.cloud.call(&format!("POST /tags/{tag}/resources"), json!({ "resources": [bearer] }));
    }
}

#[tokio::test]
async fn the_limit_on_volumes_is_a_quota_though_its_status_is_429() {
    let node = Node::planned(pool(1), json!({})).built_until(Some(DATA)).await;
    node.cloud.account().volume_limit = 0;
    let error = node.driver.create(&node.request(DATA)).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Quota, "{error}");
}

#[tokio::test]
async fn a_volume_grows_but_never_shrinks_and_is_detached_to_be_deleted() {
    let mut node = Node::planned(pool(10), json!({})).built_until(None).await;
    for size in [20, 15] {
        node.rebuild(pool(size));
        node.update(DATA).await.unwrap();
        assert_eq!(node.shown("volumes", DATA)["volume"]["size_gigabytes"], 20);
    }
    assert_eq!(node.made[DATA].size, Some(20));

    assert_eq!(node.delete(DATA).await.unwrap_err().kind, ErrorKind::Busy);
    node.delete(DATA).await.unwrap();
    assert!(!node.cloud.inventory().contains_key("volume"));
}

#[tokio::test]
async fn a_detached_volume_is_attached_again_as_the_device_that_its_node_knows() {
    let pool = json!({ "volumes": [{ "name": "my_data", "size": 1 }] });
    let mut node = Node::planned(pool, json!({})).built_until(None).await;
    let (part, droplet) = ("volume-my_data", node.made["machine"].id.clone());
    let detach = json!({ "type": "detach", "droplet_id": droplet.parse::<u64>().unwrap() });
    node.cloud.call(&format!("POST /volumes/{}/actions", node.made[part].id), detach);
    assert_eq!(node.listed(part).await.unwrap().device, None);

    node.update(part).await.unwrap();
    let path = "/dev/disk/by-id/scsi-0DO_Volume_remuda-????????????-my-data";
    assert_eq!(node.made[part].attached_to, Some(droplet));
    assert_eq!(node.made[part].device, Some(Device::Paths(vec![path.to_owned()])));
}

#[tokio::test]
async fn a_volume_that_was_attached_since_the_last_listing_is_not_detached_unseen() {
    let node = Node::planned(pool(1), json!({})).built_until(None).await;
    let stale = Resource { attached_to: None, ..node.made[DATA].clone() };
    assert_eq!(node.driver.delete("volume", &[stale]).await.unwrap_err().kind, ErrorKind::Busy);
    assert_eq!(node.listed(DATA).await.unwrap(), node.made[DATA]);
}

#[tokio::test]
async fn keep_changes_in_place_and_leaves_no_tag_behind() {
    let node = Node::planned(pool(1), json!({})).built_until(None).await;
    let (plain, before) = (node.volume_tags().remove(0), node.cloud.inventory());
    for (keep, tag) in [(true, format!("{plain}:keep:true")), (false, plain)] {
        assert_eq!(node.set_keep(keep).await, keep);
        assert_eq!((node.volume_tags(), node.cloud.inventory()), (vec![tag], before.clone()));
    }
}

#[tokio::test]
async fn a_change_of_keep_that_was_cut_short_keeps_the_volume_and_can_be_finished() {
    let node = Node::planned(pool(1), json!({})).built_until(None).await;
    let plain = node.volume_tags().remove(0);
    node.put_tag(&format!("{plain}:keep:true"), "volume", DATA);
    assert!(node.listed(DATA).await.unwrap().mark.unwrap().keep);
    assert!(!node.set_keep(false).await);
    assert_eq!(node.volume_tags(), [plain]);
}

#[tokio::test]
async fn a_change_of_keep_takes_the_old_tag_off_nothing_else() {
    let node = Node::planned(pool(1), json!({})).built_until(None).await;
    let plain = node.volume_tags().remove(0);
    node.put_tag(&plain, "droplet", "machine");
    assert!(node.set_keep(true).await);
    assert_eq!(node.volume_tags(), [format!("{plain}:keep:true")]);
    let on_droplet = node.shown("droplets", "machine")["droplet"]["tags"].take();
    assert!(on_droplet.as_array().unwrap().contains(&json!(plain)), "{on_droplet}");
}
