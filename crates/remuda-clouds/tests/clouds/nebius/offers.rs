//! Offers and prices.

use remuda_core::market::Money;
use remuda_testkit::fake::nebius::CLUSTER_TYPE;

use super::{driver_at, unthrottled};
use crate::by_hand::described;

#[tokio::test]
async fn each_preset_is_priced_and_offered_on_each_fabric_that_has_it() {
    let cloud = unthrottled();
    let driver = driver_at(cloud.url());
    let market = driver.market().unwrap();
    let catalogue = market.catalogue().await.unwrap();
    assert_eq!((catalogue.region.as_deref(), catalogue.warnings.len()), (Some("eu-north1"), 0));
    insta::assert_snapshot!(Vec::from_iter(catalogue.offers.iter().map(described)).join("\n"));
    for offer in &catalogue.offers {
        let fabric = offer.fabric.map(|fabric| fabric.to_string());
        assert_eq!(fabric.as_deref(), offer.zone.as_ref().map(|_| "InfiniBand 3200 Gbps"));
    }
    let disk = |name| market.price_list().unwrap().disk(&catalogue, name, 1000);
    assert_eq!(disk(None), Money::from_dollars(0.1));
    assert_eq!(disk(Some("network_hdd")), Money::from_dollars(0.05));
}

#[tokio::test]
async fn without_the_advice_and_the_calculator_the_offers_come_with_a_warning() {
    let cloud = unthrottled();
    cloud.account().has_tenant_role = false;
    cloud.account().has_calculator = false;
    let catalogue = driver_at(cloud.url()).market().unwrap().catalogue().await.unwrap();
    assert!(
        catalogue.offers.iter().all(|offer| offer.price.is_none()) && catalogue.rates.is_empty()
    );
    assert!(catalogue.warnings[0].contains("permission denied"), "{:?}", catalogue.warnings);
    let own = catalogue.offers.iter().filter(|offer| offer.name == CLUSTER_TYPE && !offer.spot);
    let zones: Vec<_> = own.filter_map(|offer| offer.zone.as_deref()).collect();
    assert_eq!(zones, ["fabric-2", "fabric-3", "fabric-4", "fabric-6"]);
}
