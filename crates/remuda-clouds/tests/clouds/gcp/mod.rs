//! The `gcp` driver, in what the shared suite cannot know.

mod credentials;
mod fleets;
mod keys;
mod lab;
mod offers;
mod replies;
mod timer;

use std::sync::Arc;
use std::time::Duration;

use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{Connector, Create, Driver, Inputs, Resource, Status};
use remuda_core::spec::Problem;
use remuda_testkit::fake::gcp::{Gcp, PROJECT, REGION, TOKEN, path_of};
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use crate::by_hand::{self, merged, typed};

fn open(keys: Value, vars: &[(&str, &str)]) -> Result<Arc<dyn Driver>, Problem> {
    let cloud = merged(json!({ "kind": "gcp", "project": PROJECT, "region": REGION }), keys);
    Clouds(Environment::from_iter(vars.iter().copied())).open(&typed(cloud))
}

fn driver_at(url: &str) -> Arc<dyn Driver> {
    open(json!({ "endpoint": url }), &[("CLOUDSDK_AUTH_ACCESS_TOKEN", TOKEN)]).unwrap()
}

fn unthrottled() -> Gcp {
    let cloud = Gcp::start();
    cloud.account().throttle_every = usize::MAX;
    cloud
}

async fn harness(cloud: &Gcp) -> Harness<'_> {
    Harness::new(cloud, Duration::from_millis(10)).await
}

/// The keys of a pool of one plain node from this placement, and then `more`.
fn plain(placement: Value, more: Value) -> Value {
    let from = Harness::from(placement);
    merged(json!({ "count": 1, "volumes": null, "public_ip": null, "from": from }), more)
}

fn instance(cloud: &Gcp, id: &str) -> Value {
    cloud.call("GET", &path_of("instances", id), Value::Null)
}

/// The create of a machine, as if its firewall rules existed.
fn launch(driver: &dyn Driver, placement: Value) -> Create {
    let blueprint = by_hand::build(driver, json!({}), merged(json!({ "cloud": "g" }), placement));
    let rule = |name: &str| (name.to_owned(), Resource::new(name, None, Status::Active));
    let rules = ["peers-default", "shut-default", "ports-default"].map(rule);
    by_hand::request(&blueprint.unwrap(), "machine", &Inputs::from(rules))
}
