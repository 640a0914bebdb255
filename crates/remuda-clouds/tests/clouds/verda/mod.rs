//! The `verda` driver, in what the shared suite cannot know.

mod calls;
mod credentials;
mod fleets;
mod keys;
mod lab;
mod offers;

use std::sync::Arc;
use std::time::Duration;

use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{Blueprint, Connector, Driver};
use remuda_core::spec::Problem;
use remuda_testkit::fake::verda::{CLIENT_ID, CLIENT_SECRET, GPU_TYPE, Verda};
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use crate::by_hand::{self, merged, typed};

const SIGNED_IN: &[(&str, &str)] =
    &[("VERDA_CLIENT_ID", CLIENT_ID), ("VERDA_CLIENT_SECRET", CLIENT_SECRET)];

fn start() -> Verda {
    let cloud = Verda::start();
    cloud.account().throttle_every = usize::MAX;
    cloud
}

async fn harness(cloud: &Verda) -> Harness<'_> {
    Harness::new(cloud, Duration::from_millis(10)).await
}

fn open(keys: Value, vars: &[(&str, &str)]) -> Result<Arc<dyn Driver>, Problem> {
    let cloud = typed(merged(json!({ "kind": "verda" }), keys));
    Clouds(Environment::from_iter(vars.iter().copied())).open(&cloud)
}

fn driver_at(url: &str) -> Arc<dyn Driver> {
    open(json!({ "endpoint": url }), SIGNED_IN).unwrap()
}

fn build(driver: &dyn Driver, pool: Value, placement: Value) -> Result<Blueprint, Problem> {
    by_hand::build(driver, pool, merged(json!({ "cloud": "v", "type": GPU_TYPE }), placement))
}
