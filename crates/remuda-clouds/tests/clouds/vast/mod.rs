//! The `vast` driver, in what the shared suite cannot know.

mod fleets;
mod keys;
mod lab;
mod offers;
mod renting;
mod states;

use std::sync::Arc;

use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{Blueprint, CloudError, Connector, Create, Driver, Inputs, Resource};
use remuda_core::market::Money;
use remuda_core::spec::Problem;
use remuda_testkit::fake::vast::{KEY, SMALL, Vast};
use serde_json::{Value, json};

use crate::by_hand::{self, merged, query, typed};

fn open(keys: Value, vars: &[(&str, &str)]) -> Result<Arc<dyn Driver>, Problem> {
    let cloud = merged(json!({ "kind": "vast" }), keys);
    Clouds(Environment::from_iter(vars.iter().copied())).open(&typed(cloud))
}

fn driver_at(url: &str, keys: Value) -> Arc<dyn Driver> {
    let vars = [("VAST_API_KEY", KEY), ("GOOD", "hush-of-registry"), ("BAD", "hush -v /:/x")];
    open(merged(json!({ "endpoint": url }), keys), &vars).unwrap()
}

fn build(driver: &dyn Driver, pool: Value, placement: Value) -> Result<Blueprint, Problem> {
    by_hand::build(driver, pool, merged(json!({ "cloud": "va", "type": SMALL }), placement))
}

fn request(driver: &dyn Driver, pool: Value, placement: Value) -> Create {
    let mut request =
        by_hand::request(&build(driver, pool, placement).unwrap(), "machine", &Inputs::new());
    (request.mark.pool, request.mark.index) = (Some("gpu".to_owned()), Some(0));
    Arc::make_mut(&mut request.boot).defers_secrets = true;
    request
}

fn dollars(amount: f64) -> Option<Money> {
    Money::from_dollars(amount)
}

fn unthrottled() -> Vast {
    let cloud = Vast::start();
    cloud.account().throttle_every = usize::MAX;
    cloud
}

/// Makes an instance's row show these fields.
fn show(cloud: &Vast, id: &str, fields: Value) {
    cloud.account().instances.get_mut(id).unwrap().shown = typed(fields);
}

/// The fake, and a driver for it.
struct Bench {
    cloud: Vast,
    driver: Arc<dyn Driver>,
}

impl Bench {
    fn new(keys: Value) -> Self {
        let cloud = unthrottled();
        Self { driver: driver_at(cloud.url(), keys), cloud }
    }

    async fn rent(&self, placement: Value) -> Result<Resource, CloudError> {
        self.send(&request(&*self.driver, json!({}), placement)).await
    }

    async fn send(&self, request: &Create) -> Result<Resource, CloudError> {
        Ok(self.driver.create(request).await?.remove(0))
    }

    async fn listed(&self, id: &str) -> Resource {
        self.cloud.account().finish_everything();
        let listed = self.driver.list("instance", &query(&[id])).await.unwrap();
        listed.into_iter().find(|resource| resource.id == id).unwrap()
    }

    fn order_of(&self, id: &str) -> Value {
        self.cloud.account().instances.get(id).unwrap().order.clone()
    }
}
