//! Claims of a RemudaNodeClass: choosing, failover and drift.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_testkit::controller::*;
use remuda_testkit::fake::digitalocean::{CPU_SIZE, DigitalOcean, GPU_SIZE};
use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::openstack::{FLAVOR, IMAGE, Project};
use serde_json::{Value, json};

use super::harness::*;

const TYPE: &str = "node.kubernetes.io/instance-type";

/// Joins, gets a pod, and is drained and deleted.
fn live_and_end(site: &Site, name: &str, provider_id: &str) {
    join_machine(site, name, provider_id);
    assert_eq!(site.wait_until(name, "Ready=True")["status"]["providerID"], provider_id);
    site.run_pod("work", name, json!({}));
    site.delete(CLAIMS, name);
    site.finish_pod("work");
    site.wait_until_gone(CLAIMS, name);
    assert_eq!(site.get(NODES, name), Value::Null);
}

#[test]
#[ignore = "needs the Kubernetes and moto labs"]
fn on_ec2_the_cheapest_offer_that_can_be_had_wins() {
    let moto = Moto::start();
    let proxy = moto.proxy(&["--no-capacity", "g5.2xlarge"]);
    let prices = json!({ "g5.xlarge": { "price": 1 }, "g5.2xlarge": { "price": 2 }, "g5.4xlarge": { "price": 3 }, "g5.8xlarge": { "price": 4 } });
    let cloud = json!({ "kind": "ec2", "endpoint": proxy.url(), "settle": "1s", "types": prices });
    let site = Site::new(BINARY, json!({ "aws": cloud }), &moto.environment());
    let spec = json!({ "gpu": "A10G:1", "volumes": [{ "name": "data", "size": 10 }], "from": [{ "cloud": "aws", "image": AMI }] });
    site.create(CLASSES, &class("gpu", spec));
    let requirements = [
        "topology.kubernetes.io/zone In us-east-1b",
        "karpenter.sh/capacity-type NotIn spot",
        "karpenter.k8s.aws/instance-gpu-count Gt 0",
        "remuda.dev/instance-cpu Gt 4",
        "team In vision",
    ];
    site.create(CLAIMS, &claim("trainer", "gpu", &requirements));
    let _controller = site.start("");

    let launched = site.wait_until("trainer", "Launched=True");
    assert!(site.event(&launched, "AttemptFailed").contains("g5.2xlarge"));
    let reply = moto.call("DescribeInstances", &[]);
    let [instance] = reply.all("reservationSet/item/instancesSet/item")[..] else {
        panic!("{reply:?}")
    };
    let bought = (instance.text("instanceType"), instance.text("placement/availabilityZone"));
    assert_eq!(bought, ("g5.4xlarge", "us-east-1b"));
    let labels = &launched["metadata"]["labels"];
    assert_eq!(
        [&labels[TYPE], &labels["team"], &labels["remuda.dev/instance-gpu-name"]],
        ["g5.4xlarge", "vision", "a10g"]
    );
    assert_eq!(launched["status"]["imageID"], AMI);
    assert!(!launched.to_string().contains("hush") && !launched.to_string().contains(proxy.url()));

    let listed = site.get(CLASSES, "gpu")["status"]["instanceTypes"][0].take();
    assert_eq!(
        (&listed["name"], &listed["gpuCount"], listed["price"].as_f64()),
        (&json!("g5.xlarge"), &json!(1), Some(1.0))
    );
    live_and_end(&site, "trainer", &format!("aws:///us-east-1b/{}", instance.text("instanceId")));
    assert_eq!(moto.inventory(), Default::default());
}

#[test]
#[ignore = "needs the Kubernetes and OpenStack labs"]
fn on_openstack_a_machine_joins_through_kubeadm() {
    let project = Project::create();
    let site = Site::new(
        BINARY,
        json!({ "lab": { "kind": "openstack", "settle": "12s" } }),
        &project.environment(),
    );
    let kubeadm = json!({ "server": "10.0.0.1:6443", "token": { "secret": "join" }, "ca_cert_hash": format!("sha256:{}", "0".repeat(64)) });
    let spec = json!({ "join": { "kubeadm": kubeadm }, "volumes": [{ "name": "data", "size": 1 }], "from": [{ "cloud": "lab", "image": IMAGE }] });
    site.create(CLASSES, &class("lab", spec));
    site.create(CLAIMS, &claim("worker.one", "lab", &[&format!("{TYPE} In {FLAVOR}")]));
    let _controller = site.start("");

    site.wait_until("worker.one", "Launched=True");
    let [server] = &project.inventory()["server"][..] else { panic!("{:?}", project.inventory()) };
    live_and_end(&site, "worker.one", &format!("openstack:///{server}"));
    assert_eq!(project.inventory(), Default::default());
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn a_claim_gets_what_it_asks_for_and_is_ready_only_when_its_node_is() {
    let cloud = DigitalOcean::start();
    let site = on_digitalocean(&cloud);
    let _controller = site.start("");
    let mut gpu = claim("gpu", "any", &["remuda.dev/instance-gpu-manufacturer NotIn amd"]);
    let startup = json!([{ "key": "drivers", "effect": "NoSchedule" }]);
    gpu["spec"]["startupTaints"] = startup.clone();
    gpu["spec"]["resources"] =
        json!({ "requests": { "nvidia.com/gpu": 1, "example.com/fabric": "1" } });
    site.create(CLAIMS, &gpu);
    site.create(CLAIMS, &claim("plain", "any", &[]));
    site.create(CLAIMS, &claim("greedy", "any", &["remuda.dev/instance-gpu-count Gt 8"]));
    let mut choosy = claim("choosy", "any", &[&format!("{TYPE} In {GPU_SIZE},other")]);
    choosy["spec"]["requirements"][0]["minValues"] = json!(2);
    site.create(CLAIMS, &choosy);

    for (name, words) in [("greedy", "instance-gpu-count Gt 8"), ("choosy", "minValues")] {
        let refused = site.wait_until(name, "Launched=False/NoMatchingOffer");
        assert!(text(&condition(&refused, "Launched")["message"]).contains(words));
    }
    assert_eq!(site.wait_until("plain", "Launched=True")["metadata"]["labels"][TYPE], CPU_SIZE);
    let gpu = site.wait_until("gpu", "Launched=True");
    assert_eq!(gpu["metadata"]["labels"][TYPE], GPU_SIZE);
    let creates = cloud.take_exchanges().into_iter().filter(|it| it.request.method == "POST");
    let mut creates = creates.map(|it| it.request.json()).filter(|it| it["size"] == GPU_SIZE);
    let user_data = creates.next().unwrap()["user_data"].take();
    let words = text(&user_data).split_whitespace().map(|word| word.trim_matches('"'));
    let decoded = words.flat_map(|word| BASE64_STANDARD.decode(word).unwrap_or_default());
    let user_data = format!("{user_data}{}", String::from_utf8_lossy(&decoded.collect::<Vec<_>>()));
    let label = format!("remuda.dev/claim={}", text(&gpu["metadata"]["uid"]));
    for words in [JOIN_TOKEN, &label, "karpenter.sh/unregistered:NoExecute"] {
        assert!(user_data.contains(words), "{words} is not in {user_data}");
    }

    join_machine(&site, "gpu", text(&gpu["status"]["providerID"]));
    site.wait_until("gpu", "Initialized=Unknown/StartupTaintsExist");
    site.wait_for(NODES, "gpu", |node| node["spec"]["taints"] == startup);
    site.patch(NODES, "gpu", json!({ "spec": { "taints": null } }));
    site.wait_until("gpu", "Ready=Unknown/ResourceNotRegistered");
    site.patch(
        NODES,
        "gpu/status",
        json!({ "status": { "allocatable": { "example.com/fabric": "1" } } }),
    );
    assert_eq!(site.wait_until("gpu", "Ready=True")["status"]["capacity"]["nvidia.com/gpu"], "1");

    // A machine drifts from its class and back, and is never replaced for it.
    let machines = droplets(&cloud);
    let edit = |spec: Value| site.patch(CLASSES, "any", json!({ "spec": spec }));
    edit(json!({ "setup": "true" }));
    let drifted = site.wait_until("gpu", "Drifted=True/NodeClassDrifted");
    assert_eq!(condition(&drifted, "Drifted")["message"], "the class's `setup` changed");
    edit(json!({ "setup": null, "from": [{ "cloud": "do", "image": "debian-12" }] }));
    site.wait_until("gpu", "Drifted=True/ImageDrifted");
    edit(json!({ "from": [{ "cloud": "do", "image": "ubuntu-24.04" }] }));
    site.wait_for(CLAIMS, "gpu", |claim| condition(claim, "Drifted").is_null());
    assert_eq!(droplets(&cloud), machines);
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn a_bad_class_says_so_and_cannot_reach_into_the_controller() {
    let cloud = DigitalOcean::start();
    let site = on_digitalocean(&cloud);
    site.delete(CLASSES, "any");
    let _controller = site.start("");
    site.create(CLASSES, &class("bad", json!({ "from": [{ "cloud": "aws" }] })));
    site.create(CLAIMS, &claim("patient", "bad", &[]));
    site.wait_until("patient", "Launched=False/NodeClassNotReady");
    for (key, value, words) in [
        ("from", json!([{ "cloud": "local" }]), "spec.from[0].cloud"),
        ("gpus", json!("H100"), "did you mean `gpu`"),
        ("count", json!(2), "each claim is one node"),
        ("on_unhealthy", json!("replace"), "--repair-after"),
        ("env", json!({ "A": { "env": "DIGITALOCEAN_TOKEN" } }), "spec.env.A"),
        ("files", json!([{ "path": "/a", "source": "kubeconfig" }]), "spec.files[0].source"),
        ("volumes", json!([{ "name": "a", "size": 1, "keep": true }]), "use a PersistentVolume"),
    ] {
        let mut spec = json!({ "from": [{ "cloud": "do" }] });
        spec[key] = value;
        let name = key.replace('_', "-");
        site.create(CLASSES, &class(&name, spec));
        let refused =
            site.wait_for(CLASSES, &name, |it| verdict(it, "Ready") == "Ready=False/InvalidSpec");
        assert!(text(&condition(&refused, "Ready")["message"]).contains(words), "{refused:#}");
    }
    assert_eq!(cloud.take_exchanges().len(), 0);

    // The cloud refuses the first mending, and the claim goes on after the second.
    let mend = |image| {
        site.patch(
            CLASSES,
            "bad",
            json!({ "spec": { "from": [{ "cloud": "do", "image": image }] } }),
        )
    };
    mend("no-such-image");
    site.wait_until("patient", "Launched=False/BadRequest");
    mend("ubuntu-24.04");
    site.wait_until("patient", "Launched=True");
    assert_eq!(droplets(&cloud).len(), 1);
}
