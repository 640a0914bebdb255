//! What the shared suite cannot know of Azure's three kinds.

mod agent_pools;
mod borrowing;
mod calls;
mod containers;
mod fabric;
mod keys;
mod lab;
mod machines;
mod offers;
mod power;
mod review;
mod sign_in;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{Blueprint, BlueprintRequest, Connector, Driver, ListQuery, Resource};
use remuda_core::spec::{Boot, Fleet, Pool, Problem};
use remuda_core::state::Aim;
use remuda_engine::Verdict;
use remuda_testkit::fake::azure::{Azure, Subscription};
use remuda_testkit::suite::{Harness, TestCloud};
use serde_json::{Value, json};

async fn harness(subscription: &Subscription) -> Harness<'_> {
    Harness::new(subscription, Duration::from_millis(10)).await
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A fleet of one node, with further keys for its pool and its placement.
fn fleet(harness: &Harness, pool: Value, placement: Value) -> Fleet {
    let from = Harness::from(merged(harness.cloud.placement(), placement));
    harness.fleet(merged(json!({ "count": 1, "from": from }), pool))
}

fn open(cloud: Value, environment: Environment) -> Arc<dyn Driver> {
    Clouds(environment).open(&serde_json::from_value(cloud).unwrap()).unwrap()
}

fn driver(subscription: &Subscription) -> Arc<dyn Driver> {
    open(subscription.cloud(), subscription.environment())
}

/// The blueprint that `check` reviews for a pool's first placement.
fn blueprint(driver: &dyn Driver, pool: Value) -> Result<Blueprint, Problem> {
    let (pool, boot): (Pool, _) = (serde_json::from_value(pool).unwrap(), Boot::default());
    let request = BlueprintRequest::new("f", "p", &pool, 0, &boot);
    let placement = &request.examples(driver).pop().unwrap();
    driver.blueprint(&BlueprintRequest { placement, ..request })
}

/// What a command that ends with `verdict` tells the user.
async fn complaint(harness: &Harness<'_>, fleet: &Fleet, aim: Aim, verdict: Verdict) -> String {
    let outcome = harness.command(fleet, aim, None).await;
    let report = outcome.report.unwrap();
    assert_eq!(report.verdict, verdict, "{}\n{}", report.complaint(), outcome.log);
    format!("{}\n{}", report.complaint(), outcome.log)
}

/// A resource as the first listing shows it in which it passes `test`.
async fn once(
    harness: &Harness<'_>,
    kind: &str,
    id: &str,
    test: impl Fn(&Resource) -> bool,
) -> Resource {
    let query = ListQuery { fleet: None, expected: vec![id.to_owned()] };
    for _ in 0..1000 {
        let listed = harness.driver.list(kind, &query).await.unwrap();
        if let Some(found) = listed.into_iter().find(|it| it.id == id && test(it)) {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("{id} never came to pass the test");
}

/// The body of the last PUT to a path that holds `part`.
fn last_put(azure: &Azure, part: &str) -> Value {
    let mut requests = azure.requests().into_iter();
    requests.rfind(|request| request.method == "PUT" && request.path.contains(part)).unwrap().json()
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in:\n{text}");
}
