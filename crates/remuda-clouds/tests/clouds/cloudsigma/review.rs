//! What `check` warns of.

use remuda_core::driver::ErrorKind;
use remuda_testkit::fake::cloudsigma::{self, GPU, LAG};
use serde_json::json;

use super::{open, placement, request, start};
use crate::by_hand::build;

#[tokio::test]
async fn the_funds_must_last_the_pool_five_days_in_the_accounts_currency() {
    let cloud = cloudsigma::start();
    cloud.state().throttle_every = usize::MAX;
    let driver = open(cloud.url());
    let gpus = placement(json!({ "gpu_type": GPU }));
    let blueprint = build(&*driver, json!({ "count": 2 }), gpus).unwrap();
    // A server costs 2.08 dollars or 1.664 euros an hour.
    for (balance, currency, cost) in [
        (500.0, "USD", None),
        (450.0, "USD", Some("499.20")),
        (450.0, "EUR", None),
        (9.0, "EUR", Some("399.36")),
    ] {
        cloud.state().balance = balance;
        cloud.state().currency = currency;
        let expected = cost.map(|cost| {
            format!(
                "the account has {balance:.2} {currency}, and five days of the pool's new servers \
                 cost {cost}. Unless subscriptions cover the servers, add funds: a start needs \
                 enough for five days at burst prices"
            )
        });
        assert_eq!(driver.review(&blueprint).await, Vec::from_iter(expected));
    }
}

#[tokio::test]
async fn an_unknown_image_and_an_empty_account_are_named_before_the_hardware_is_chosen() {
    let cloud = cloudsigma::start();
    cloud.state().throttle_every = usize::MAX;
    let driver = open(cloud.url());
    let example = driver.market().unwrap().example().name;
    let keys = json!({ "cloud": "sigma", "type": example, "image": "Plan 9" });
    let blueprint = build(&*driver, json!({ "cpus": "2+" }), keys).unwrap();
    for (balance, count) in [(1.0, 1), (0.0, 2)] {
        cloud.state().balance = balance;
        let warnings = driver.review(&blueprint).await;
        assert!(warnings.len() == count && warnings[0].contains("`Plan 9`"), "{warnings:?}");
    }
}

#[tokio::test]
async fn a_start_without_the_funds_is_refused_for_quota() {
    let cloud = cloudsigma::start();
    cloud.state().throttle_every = usize::MAX;
    cloud.state().balance = 5.0;
    let driver = open(cloud.url());
    let boot = driver.create(&request(&*driver, "boot", json!({}), "")).await.unwrap().remove(0);
    while cloud.state().drives()[1]["status"] != "unmounted" {
        tokio::time::sleep(LAG).await;
    }
    let made = driver.create(&request(&*driver, "machine", json!({}), &boot.id)).await.unwrap();
    let error = start(&*driver, &made[0].id).await.unwrap_err();
    assert!(error.kind == ErrorKind::Balance && error.message.contains("five days"), "{error:?}");
}
