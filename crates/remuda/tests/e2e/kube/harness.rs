//! A controller's site on each of the two fakes that start at once.

use remuda_testkit::controller::{CLAIMS, Site, aks_labels, aks_provider_id, class, text};
use remuda_testkit::fake::azure::{Azure, CLUSTER, CLUSTER_GROUP};
use remuda_testkit::fake::digitalocean::DigitalOcean;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::Running;
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_remuda");
pub const SIZE: &str = "Standard_NC24ads_A100_v4";

pub fn on_aks(azure: &Azure) -> Site {
    Site::new(BINARY, json!({ "kaito": azure.cloud("azure-aks") }), &azure.environment())
}

pub fn pool_id(name: &str) -> String {
    let cluster = Azure::id(CLUSTER_GROUP, "Microsoft.ContainerService/managedClusters", CLUSTER);
    format!("{cluster}/agentPools/{name}")
}

/// The names of the agent pools, but for the cluster's own.
pub fn pools(azure: &Azure) -> Vec<String> {
    let ids = azure.inventory().remove("agent-pool").unwrap_or_default();
    let names = ids.iter().filter_map(|id| id.rsplit('/').next());
    names.filter(|name| *name != "system").map(str::to_owned).collect()
}

pub fn join_pool(site: &Site, name: &str) {
    site.join(name, &aks_provider_id(name), aks_labels(name), Value::Null);
}

/// With a class `any`, which leaves everything to its claims.
pub fn on_digitalocean(cloud: &DigitalOcean) -> Site {
    let site = Site::new(BINARY, json!({ "do": cloud.cloud() }), &cloud.environment());
    let any = class("any", json!({ "from": [{ "cloud": "do", "image": "ubuntu-24.04" }] }));
    site.create(remuda_testkit::controller::CLASSES, &any);
    site
}

pub fn droplets(cloud: &DigitalOcean) -> Vec<String> {
    cloud.inventory().remove("droplet").unwrap_or_default()
}

/// Joins with the taint that the controller's user data gives a Node.
pub fn join_machine(site: &Site, name: &str, provider_id: &str) {
    let taints = json!([{ "key": "karpenter.sh/unregistered", "effect": "NoExecute" }]);
    site.join(name, provider_id, json!({}), taints);
}

/// Plays the kubelets of some claims, and returns the claims once they are ready.
pub fn bring_up(site: &Site, names: &[&str]) -> Vec<Value> {
    for name in names {
        let claim = site.wait_for(CLAIMS, name, |it| it["status"]["providerID"].is_string());
        join_machine(site, name, text(&claim["status"]["providerID"]));
    }
    names.iter().map(|name| site.wait_until(name, "Ready=True")).collect()
}

/// The status and the body of a GET from a controller's own port.
pub fn ask(controller: &Running, purpose: &str, path: &str) -> (u16, String) {
    let greeting = format!("{purpose} at http://");
    controller.wait_for(&greeting);
    let log = controller.said();
    let address = log.split(&greeting).nth(1).unwrap().lines().next().unwrap();
    let (head, body) = remuda_testkit::http::exchange(address, &format!("GET {path}"), &[], "");
    (remuda_testkit::http::status(&head), body)
}

/// Waits until the controller has looked at its cloud some more times, from start to end.
pub fn let_sweep(controller: &Running, times: u32) {
    let sweeps = || {
        let (_, metrics) = ask(controller, "metrics", "/metrics");
        let line = metrics.lines().find(|it| it.contains("sweeps_total") && it.contains("\"ok\""));
        line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
    };
    let wanted = sweeps() + times + 1;
    remuda_testkit::user::eventually("some sweeps", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        sweeps() >= wanted
    });
}
