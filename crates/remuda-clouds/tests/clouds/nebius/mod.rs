//! The `nebius` driver, in what the shared suite cannot know.

mod credentials;
mod fleets;
mod keys;
mod lab;
mod offers;
mod replies;

use std::sync::Arc;
use std::time::Duration;

use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{Connector, Driver};
use remuda_core::spec::Problem;
use remuda_testkit::fake::nebius::{Nebius, PROJECT, TOKEN};
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use crate::by_hand::{merged, typed};

fn open(keys: Value, vars: &[(&str, &str)]) -> Result<Arc<dyn Driver>, Problem> {
    let cloud = merged(json!({ "kind": "nebius", "project": PROJECT }), keys);
    Clouds(Environment::from_iter(vars.iter().copied())).open(&typed(cloud))
}

fn driver_at(url: &str) -> Arc<dyn Driver> {
    open(json!({ "endpoint": url }), &[("NEBIUS_IAM_TOKEN", TOKEN)]).unwrap()
}

fn unthrottled() -> Nebius {
    let cloud = Nebius::start();
    cloud.account().throttle_every = usize::MAX;
    cloud
}

async fn harness(cloud: &Nebius) -> Harness<'_> {
    Harness::new(cloud, Duration::from_millis(10)).await.with_market()
}

/// What the cloud shows of a resource of Compute's.
fn shown(cloud: &Nebius, collection: &str, id: &str) -> Value {
    cloud.call(&format!("GET /compute/v1/{collection}/{id}"), Value::Null)
}
