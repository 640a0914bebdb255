//! Offers and prices.

use remuda_core::market::Money;
use remuda_testkit::fake::gcp::{CLUSTER_TYPE, GPU_TYPE};

use super::{driver_at, unthrottled};
use crate::by_hand::described;

#[tokio::test]
async fn each_type_is_offered_in_its_zones_at_the_sum_of_its_skus() {
    let cloud = unthrottled();
    let driver = driver_at(cloud.url());
    let market = driver.market().unwrap();
    let catalogue = market.catalogue().await.unwrap();
    assert_eq!((catalogue.region.as_deref(), catalogue.warnings.len()), (Some("us-central1"), 0));
    insta::assert_snapshot!(Vec::from_iter(catalogue.offers.iter().map(described)).join("\n"));
    for (name, spot, dollars) in [
        (GPU_TYPE, false, 8.0 * 0.025 + 32.0 * 0.003 + 0.56),
        (GPU_TYPE, true, 8.0 * 0.01 + 32.0 * 0.001 + 0.2),
        ("n1-standard-8+2xt4", false, 8.0 * 0.03 + 30.0 * 0.004 + 2.0 * 0.35),
        ("a3-highgpu-8g", false, 208.0 * 0.025 + 1872.0 * 0.002 + 8.0 * 9.8 + 6000.0 * 0.0001),
        ("a4-highgpu-8g", true, 8.0 * 4.0),
    ] {
        let offer = catalogue.offers.iter().find(|it| it.name == name && it.spot == spot).unwrap();
        assert_eq!(offer.price, Money::from_dollars(dollars), "{name}");
    }
    let list = market.price_list().unwrap();
    assert_eq!(list.disk(&catalogue, None, 1000), Money::from_dollars(0.1));
    let hyperdisk = list.disk(&catalogue, Some("hyperdisk-balanced"), 1000);
    assert_eq!(hyperdisk, Money::from_dollars(0.1 + 0.06 + 0.15));
    assert_eq!(list.address(&catalogue), Money::from_dollars(0.005));

    let offer = market.describe(CLUSTER_TYPE).await.unwrap().unwrap();
    assert_eq!(offer.fabric.unwrap().to_string(), "RoCE 3200 Gbps");
    let offer = market.describe("n1-standard-1+1xt4").await.unwrap().unwrap();
    assert_eq!(offer.gpus.unwrap().to_string(), "1x T4 16GB");
}

#[tokio::test]
async fn without_the_billing_api_the_offers_come_with_a_warning() {
    let cloud = unthrottled();
    cloud.account().has_price_list = false;
    let catalogue = driver_at(cloud.url()).market().unwrap().catalogue().await.unwrap();
    assert!(!catalogue.offers.is_empty() && catalogue.offers.iter().all(|it| it.price.is_none()));
    assert!(catalogue.warnings[0].contains("gcloud services enable"), "{:?}", catalogue.warnings);
}
