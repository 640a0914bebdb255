//! What becomes of a user's disks on EC2, by moto's own account.

use std::collections::{BTreeMap, BTreeSet};

use remuda_testkit::moto::{AMI, Moto, Proxy, Xml};
use remuda_testkit::user::User;
use serde_json::Value;

use super::user;

const SOLD_OUT: &str = "p5.48xlarge";
const DATA: &str = "volumes: [{ name: data, size: 10GiB }]";
const KEPT: &str = "volumes: [{ name: data, size: 10GiB, keep: true }]";

/// One node with these keys, on the cloud `aws`. The endpoint is left to AWS_ENDPOINT_URL.
fn file(keys: &str) -> String {
    format!(
        "fleet: demo
clouds:
  aws: {{ kind: ec2, settle: 1s, types: {{ g5.xlarge: {{ price: 1 }} }} }}
pools:
  gpu: {{ ready: running, from: [{{ cloud: aws, type: g5.xlarge, image: {AMI} }}], {keys} }}
"
    )
}

/// A fleet that is up.
struct Lab {
    user: User,
    _proxy: Proxy,
    moto: Moto,
}

impl Lab {
    fn up(file: &str) -> Self {
        let moto = Moto::start();
        let proxy = moto.proxy(&["--no-capacity", SOLD_OUT]);
        let mut user = user(file);
        user.set(moto.environment().vars().chain([("AWS_ENDPOINT_URL", proxy.url())]));
        user.remuda("up --yes").exits(0);
        Self { user, _proxy: proxy, moto }
    }

    fn edit(&self, file: &str) {
        self.user.write("remuda.yaml", file);
    }

    fn plan(&self) -> Value {
        self.user.remuda("plan --json").exits(0).json()
    }

    fn ids(&self, kind: &str) -> Vec<String> {
        self.moto.inventory().remove(kind).unwrap_or_default()
    }

    #[track_caller]
    fn instance(&self) -> String {
        let [only] = <[String; 1]>::try_from(self.ids("instance")).unwrap();
        only
    }

    fn described(&self, instance: &str) -> Xml {
        let reply = self.moto.call("DescribeInstances", &[("InstanceId.1", instance)]);
        reply.all("reservationSet/item/instancesSet/item")[0].clone()
    }

    fn state(&self, instance: &str) -> String {
        self.described(instance).text("instanceState/name").to_owned()
    }

    /// The ids of an instance's volumes, by their devices.
    fn disks(&self, instance: &str) -> BTreeMap<String, String> {
        let disk = |it: &Xml| (it.text("deviceName").into(), it.text("ebs/volumeId").into());
        self.described(instance).all("blockDeviceMapping/item").into_iter().map(disk).collect()
    }

    fn size(&self, volume: &str) -> String {
        let reply = self.moto.call("DescribeVolumes", &[("VolumeId.1", volume)]);
        reply.text("volumeSet/item/size").to_owned()
    }

    fn tag(&self, id: &str, key: &str) -> String {
        let reply = self.moto.call("DescribeTags", &[]);
        let mut tags = reply.all("tagSet/item").into_iter();
        let tag = tags.find(|it| it.text("resourceId") == id && it.text("key") == key);
        tag.map(|it| it.text("value").to_owned()).unwrap_or_default()
    }

    fn shutdown_behaviour(&self, instance: &str) -> String {
        let attribute = "instanceInitiatedShutdownBehavior";
        let params = [("InstanceId", instance), ("Attribute", attribute)];
        let reply = self.moto.call("DescribeInstanceAttribute", &params);
        reply.text(&format!("{attribute}/value")).to_owned()
    }

    fn console(&self, action: &str, instance: &str) {
        self.moto.call(action, &[("InstanceId.1", instance)]);
    }

    fn set_attribute(&self, instance: &str, attribute: &str, value: &str) {
        let params = [("InstanceId", instance), ("Attribute", attribute), ("Value", value)];
        self.moto.call("ModifyInstanceAttribute", &params);
    }

    fn detach(&self, instance: &str, device: &str) {
        let volume = &self.disks(instance)[device];
        let params = [("VolumeId", &**volume), ("InstanceId", instance), ("Device", device)];
        self.moto.call("DetachVolume", &params);
    }

    /// Takes over all that has the owner of this resource.
    fn adopt_into_a_new_ledger(&self, id: &str) {
        let owner = self.tag(id, "remuda:owner");
        std::fs::remove_dir_all(self.user.path(".local/state/remuda")).unwrap();
        self.user.remuda(&format!("orphans --owner {owner} --adopt --yes")).exits(0);
    }

    #[track_caller]
    fn down_leaves(&self, volumes: &[&str]) {
        self.user.remuda("down --yes").exits(0);
        let left: Vec<_> = self.moto.inventory().into_values().flatten().collect();
        assert_eq!(left, volumes);
    }
}

#[test]
#[ignore = "needs the moto lab"]
fn an_instance_that_is_stopped_in_the_console_stays_until_up_starts_it() {
    let lab = Lab::up(&file(DATA));
    let (instance, before) = (lab.instance(), lab.moto.inventory());
    let watch = lab.user.start(&["up", "--watch", "--interval", "1s", "--yes"]);
    watch.wait_for("ready");
    lab.console("StopInstances", &instance);
    watch.wait_for("stopped");
    lab.user.remuda("reap");
    watch.signal(rustix::process::Signal::INT);
    watch.finish();
    assert_eq!(lab.user.states(), ["gpu-0 stopped"]);
    assert_eq!((lab.state(&instance), &lab.moto.inventory()), ("stopped".to_owned(), &before));

    lab.user.remuda("up --yes").exits(0);
    assert_eq!((lab.state(&instance), &lab.moto.inventory()), ("running".to_owned(), &before));
    lab.down_leaves(&[]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_start_that_finds_no_capacity_leaves_the_node_stopped_with_its_disks() {
    let lab = Lab::up(&file(DATA));
    let (instance, before) = (lab.instance(), lab.moto.inventory());
    lab.user.remuda("stop --yes").exits(0);
    // The proxy goes by the type to tell what is sold out.
    lab.set_attribute(&instance, "instanceType", SOLD_OUT);
    for command in ["start --yes", "up --yes"] {
        lab.user.remuda(command).exits(1).says("InsufficientInstanceCapacity");
        assert_eq!((lab.state(&instance), &lab.moto.inventory()), ("stopped".to_owned(), &before));
    }
    lab.set_attribute(&instance, "instanceType", "g5.xlarge");
    lab.user.remuda("start --yes").exits(0);
    assert_eq!(lab.state(&instance), "running");
    lab.down_leaves(&[]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_spot_instance_is_not_stopped() {
    let lab = Lab::up(&file(DATA).replace("cloud: aws,", "cloud: aws, spot: true,"));
    lab.user.remuda("stop --yes").exits(2).says("spot instance cannot stop");
    assert_eq!(lab.state(&lab.instance()), "running");
    lab.down_leaves(&[]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_replacement_names_the_disks_and_is_granted_before_the_old_instance_goes() {
    let lab = Lab::up(&file(&format!("{DATA}, env: {{ LR: one }}")));
    let (old, before) = (lab.instance(), lab.moto.inventory());
    let disks = lab.disks(&old);
    let changed = file(&format!("{DATA}, env: {{ LR: two }}"));
    lab.edit(&changed);
    let plan = lab.plan();
    assert_eq!(plan["nodes"][0]["action"], "replace");
    let erased = plan["erased"].as_array().unwrap().iter();
    let erased = erased.map(|disk| (disk["name"].as_str().unwrap(), disk["id"].as_str()));
    let expected = [
        ("boot disk", Some(&*disks["/dev/sda1"])),
        ("instance store", None),
        ("volume data", Some(&*disks["/dev/sdf"])),
    ];
    assert_eq!(BTreeSet::from_iter(erased), expected.into(), "{plan:#}");
    lab.user.remuda("up").exits(2);

    lab.edit(&changed.replace("type: g5.xlarge", &format!("type: {SOLD_OUT}")));
    lab.user.remuda("up --yes").exits(1).says("InsufficientInstanceCapacity");
    assert_eq!((lab.state(&old), lab.moto.inventory()), ("running".to_owned(), before));

    lab.edit(&changed);
    let said = lab.user.remuda("up --yes --verbose").exits(0).stderr;
    let new = lab.instance();
    assert!(said.find(&new).unwrap() < said.find(&old).unwrap(), "{said}");
    assert_eq!(BTreeSet::from_iter(lab.ids("volume")), lab.disks(&new).into_values().collect());
    assert_eq!(lab.user.states(), ["gpu-0 ready"]);
    lab.down_leaves(&[]);
}

#[test]
#[ignore = "needs the moto lab"]
fn shrinking_a_kept_volume_is_refused_before_anything_goes() {
    let lab = Lab::up(&file(KEPT));
    let (volume, before) = (&lab.disks(&lab.instance())["/dev/sdf"], lab.moto.inventory());
    lab.edit(&file(&KEPT.replace("10GiB", "5GiB")));
    for command in ["plan", "up --yes"] {
        lab.user.remuda(command).exits(2).says("shrink");
    }
    assert_eq!((lab.size(volume), lab.moto.inventory()), ("10".to_owned(), before));
    lab.down_leaves(&[volume]);
}

#[test]
#[ignore = "needs the moto lab"]
fn adding_keep_protects_the_volume_that_is_there_even_for_a_new_ledger() {
    let lab = Lab::up(&file(DATA));
    let instance = lab.instance();
    let volume = &lab.disks(&instance)["/dev/sdf"];
    lab.edit(&file(KEPT));
    let plan = lab.plan();
    assert!(plan["nodes"][0]["action"] == "update" && plan["erased"][0].is_null(), "{plan:#}");
    lab.user.remuda("up --yes").exits(0);
    assert_eq!(lab.instance(), instance);
    lab.down_leaves(&[volume]);

    lab.adopt_into_a_new_ledger(volume);
    lab.user.remuda("up --yes").exits(0);
    assert_eq!(&lab.disks(&lab.instance())["/dev/sdf"], volume);

    lab.edit(&file(DATA));
    lab.user.remuda("up --yes").exits(0);
    assert_eq!(lab.tag(volume, "remuda:keep"), "");
    lab.down_leaves(&[]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_node_is_ready_before_the_ledger_has_the_volume_that_came_with_it() {
    let lab = Lab::up(&file(DATA));
    lab.adopt_into_a_new_ledger(&lab.instance());
    assert_eq!(lab.user.states(), ["gpu-0 ready"]);
    assert!(lab.plan()["nodes"][0].is_null());
    // No `up` sees this.
    lab.edit(&file(KEPT));
    lab.down_leaves(&[&lab.disks(&lab.instance())["/dev/sdf"]]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_volume_is_grown_and_another_put_before_it_on_the_same_instance() {
    let lab = Lab::up(&file(DATA));
    let instance = lab.instance();
    let before = lab.disks(&instance);
    lab.edit(&file("volumes: [{ name: logs, size: 5GiB }, { name: data, size: 20GiB }]"));
    lab.user.remuda("up --yes").exits(0);
    let mut disks = lab.disks(&lab.instance());
    let logs = disks.remove("/dev/sdz").unwrap();
    assert_eq!(disks, before);
    assert_eq!([lab.size(&logs), lab.size(&disks["/dev/sdf"])], ["5", "20"]);
    assert!(lab.plan()["nodes"][0].is_null());

    // What was attached later outlives a lost instance, and no repair erases it.
    lab.console("TerminateInstances", &instance);
    lab.user.remuda("up --yes").exits(0);
    let disks = lab.disks(&lab.instance());
    assert_eq!([lab.size(&disks["/dev/sdf"]), lab.size(&disks["/dev/sdg"])], ["5", "20"]);
    assert!(lab.ids("volume").contains(&logs));
    lab.down_leaves(&[]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_new_ledger_tells_volumes_apart_after_their_order_has_changed() {
    let models = "{ name: models, size: 7GiB }";
    let lab = Lab::up(&file(&DATA.replace(']', &format!(", {models}]"))));
    let before = lab.disks(&lab.instance());
    let swapped = |data: &str| file(&data.replace('[', &format!("[{models}, ")));
    lab.edit(&swapped(DATA));
    lab.user.remuda("up --yes").exits(0);
    lab.adopt_into_a_new_ledger(&lab.instance());
    lab.user.remuda("up --yes").exits(0);
    assert_eq!(
        (lab.disks(&lab.instance()), lab.size(&before["/dev/sdg"])),
        (before.clone(), "7".to_owned())
    );
    lab.edit(&swapped(KEPT));
    lab.down_leaves(&[&before["/dev/sdf"]]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_lost_node_comes_back_on_the_cloud_of_its_kept_volume() {
    let first = Moto::start();
    let with_first = |endpoint: &str, instance_type: &str| {
        let cloud =
            format!("clouds:\n  first: {{ kind: ec2, settle: 1s, endpoint: '{endpoint}' }}");
        let from = format!("from: [{{ cloud: first, type: {instance_type}, image: {AMI} }}, ");
        file(KEPT).replace("clouds:", &cloud).replace("from: [", &from)
    };
    let full = first.proxy(&["--no-capacity", "g5.xlarge"]);
    let lab = Lab::up(&with_first(full.url(), "g5.xlarge"));
    let lost = lab.instance();
    let volume = &lab.disks(&lost)["/dev/sdf"];

    lab.console("TerminateInstances", &lost);
    lab.edit(&with_first(full.url(), "g5.2xlarge"));
    lab.user.remuda("up --yes").exits(0);
    assert_eq!(&lab.disks(&lab.instance())["/dev/sdf"], volume);
    assert_eq!(first.inventory(), [].into());
    lab.down_leaves(&[volume]);
}

#[test]
#[ignore = "needs the moto lab"]
fn an_instance_that_is_copied_with_its_tags_is_reported_and_left() {
    let lab = Lab::up(&file(DATA));
    let original = lab.described(&lab.instance());
    let mut tags = Vec::new();
    for (n, tag) in (1..).zip(original.all("tagSet/item")) {
        tags.push((format!("TagSpecification.1.Tag.{n}.Key"), tag.text("key")));
        tags.push((format!("TagSpecification.1.Tag.{n}.Value"), tag.text("value")));
    }
    let mut params = vec![("ImageId", AMI), ("MinCount", "1"), ("MaxCount", "1")];
    params.push(("TagSpecification.1.ResourceType", "instance"));
    params.extend(tags.iter().map(|(name, value)| (name.as_str(), *value)));
    let launched = lab.moto.call("RunInstances", &params);
    let copy = launched.text("instancesSet/item/instanceId");

    lab.user.remuda("up --yes").exits(3).says(copy).says("left alone");
    assert_eq!(lab.ids("instance").len(), 2);
    lab.user.remuda("down --yes").exits(3).says(copy);
    assert_eq!((&*lab.instance(), &*lab.state(copy)), (copy, "running"));
}

#[test]
#[ignore = "needs the moto lab"]
fn a_ttl_does_not_make_a_poweroff_terminate_and_moves_while_the_node_is_stopped() {
    let lab = Lab::up(&format!("ttl: 2h\n{}", file(DATA)));
    let instance = lab.instance();
    assert_eq!(lab.shutdown_behaviour(&instance), "stop");

    // As an earlier release launched it.
    lab.set_attribute(&instance, "instanceInitiatedShutdownBehavior", "terminate");
    let tag =
        [("ResourceId.1", &*instance), ("Tag.1.Key", "remuda:timer"), ("Tag.1.Value", "true")];
    lab.moto.call("CreateTags", &tag);
    assert_eq!(lab.plan()["nodes"][0]["action"], "update");
    lab.user.remuda("up --yes").exits(0);
    assert_eq!(lab.shutdown_behaviour(&instance), "stop");
    assert!(lab.plan()["nodes"][0].is_null());

    lab.console("StopInstances", &instance);
    let end = lab.tag(&instance, "remuda:expires");
    lab.user.remuda("extend --by 1h --yes").exits(0);
    assert!(lab.tag(&instance, "remuda:expires") > end);
    assert_eq!(lab.state(&instance), "stopped");
    lab.down_leaves(&[]);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_node_whose_volume_is_detached_is_not_ready_until_up_attaches_it_again() {
    let lab = Lab::up(&file(DATA));
    let instance = lab.instance();
    let before = lab.disks(&instance);
    lab.detach(&instance, "/dev/sdf");
    assert_ne!(lab.user.states(), ["gpu-0 ready"]);
    lab.user.remuda("up --yes").exits(0);
    assert_eq!(lab.disks(&lab.instance()), before);
    assert_eq!(lab.user.states(), ["gpu-0 ready"]);
    lab.down_leaves(&[]);
}
