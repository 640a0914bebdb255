//! The `lambda` driver, in what the shared suite cannot know.

mod filesystems;
mod keys;
mod replies;
mod resources;

use std::sync::Arc;
use std::time::Duration;

use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{Blueprint, CloudError, Connector, Driver, Inputs, Resource};
use remuda_core::spec::Problem;
use remuda_testkit::fake::lambda::{API_KEY, GPU_TYPE, Lambda, REGION};
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use crate::by_hand::{self, merged, query, typed};

fn open(keys: Value, vars: &[(&str, &str)]) -> Result<Arc<dyn Driver>, Problem> {
    let cloud = merged(json!({ "kind": "lambda", "region": REGION }), keys);
    Clouds(Environment::from_iter(vars.iter().copied())).open(&typed(cloud))
}

fn driver_at(url: &str) -> Arc<dyn Driver> {
    open(json!({ "endpoint": url }), &[("LAMBDA_API_KEY", API_KEY)]).unwrap()
}

fn build(driver: &dyn Driver, pool: Value, placement: Value) -> Result<Blueprint, Problem> {
    by_hand::build(driver, pool, merged(json!({ "cloud": "lam", "type": GPU_TYPE }), placement))
}

fn unthrottled(cloud: Lambda) -> Lambda {
    cloud.account().throttle_every = usize::MAX;
    cloud
}

async fn harness(cloud: &Lambda) -> Harness<'_> {
    Harness::new(cloud, Duration::from_millis(10)).await
}

/// A node on the fake that has all its parts but its machine.
struct Node {
    cloud: Lambda,
    driver: Arc<dyn Driver>,
    blueprint: Blueprint,
    made: Inputs,
}

impl Node {
    async fn prepared(pool: Value, placement: Value) -> Self {
        let cloud = unthrottled(Lambda::start());
        let driver = driver_at(cloud.url());
        let blueprint = build(&*driver, pool, placement).unwrap();
        let mut made = Inputs::new();
        for part in blueprint.parts.iter().filter(|part| part.name != "machine") {
            let new = driver.create(&by_hand::request(&blueprint, &part.name, &made)).await;
            made.insert(part.name.clone(), new.unwrap().remove(0));
        }
        Self { cloud, driver, blueprint, made }
    }

    async fn launch(&self) -> Result<Resource, CloudError> {
        let request = by_hand::request(&self.blueprint, "machine", &self.made);
        Ok(self.driver.create(&request).await?.remove(0))
    }

    async fn listed(&self, machine: &Resource) -> Resource {
        self.cloud.account().finish_everything();
        let listed = self.driver.list("instance", &query(&[&machine.id])).await.unwrap();
        listed.into_iter().find(|it| it.id == machine.id).unwrap()
    }
}
