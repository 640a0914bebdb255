//! The catalogue.

use remuda_core::market::{Catalogue, Money};
use remuda_testkit::fake::verda::GPU_TYPE;
use serde_json::json;

use super::{SIGNED_IN, driver_at, open, start};
use crate::by_hand::described;

fn of_type(catalogue: &Catalogue, name: &str) -> Vec<String> {
    catalogue.offers.iter().filter(|it| it.name == name).map(described).collect()
}

#[tokio::test]
async fn each_location_has_its_own_price_and_stock_on_demand_and_as_spot() {
    let cloud = start();
    cloud.account().sold_out = ["spot".to_owned()].into();
    let driver = driver_at(cloud.url());
    let market = driver.market().unwrap();
    let catalogue = market.catalogue().await.unwrap();
    let (name, hardware) = ("8H100.80S.176V", "8x H100 80GB SXM, 176 CPUs, 1515520 MiB");
    let expected = [
        format!("{name}, FIN-01, {hardware}, $20.00"),
        format!("{name}, FIN-03, {hardware}, $25.00"),
        format!("{name}, FIN-01, spot, {hardware}, $10.00, out of stock"),
        format!("{name}, FIN-03, spot, {hardware}, $12.50, out of stock"),
    ];
    assert_eq!(of_type(&catalogue, name), expected);
    assert!(of_type(&catalogue, "1V100.6V")[0].contains("1x V100 16GB"));
    assert_eq!(
        of_type(&catalogue, "CPU.4V.16G")[0],
        "CPU.4V.16G, FIN-01, 4 CPUs, 16384 MiB, $0.04"
    );
    let disk = market.price_list().unwrap().disk(&catalogue, None, 730);
    assert_eq!(disk, Money::from_dollars(0.2));
}

#[tokio::test]
async fn a_region_leaves_out_the_other_locations() {
    let cloud = start();
    let driver = open(json!({ "endpoint": cloud.url(), "region": "fin-03" }), SIGNED_IN).unwrap();
    let offers = driver.market().unwrap().catalogue().await.unwrap().offers;
    assert_eq!(offers.len(), 8);
    assert!(
        offers.iter().all(|it| it.zone.as_deref() == Some("FIN-03") && it.unavailable.is_none())
    );
}

#[tokio::test]
async fn without_an_account_the_prices_are_known_and_the_stock_is_not() {
    let cloud = start();
    let driver = open(json!({}), &[("VERDA_BASE_URL", cloud.url())]).unwrap();
    let market = driver.market().unwrap();
    let catalogue = market.catalogue().await.unwrap();
    assert!(market.is_public() && catalogue.warnings[0].starts_with("the stock is unknown"));
    assert!(of_type(&catalogue, GPU_TYPE)[0].ends_with("$2.50"));
    let [only] = &cloud.take_exchanges()[..] else { panic!("one call is enough") };
    assert_eq!(only.request.header("authorization"), None);
}
