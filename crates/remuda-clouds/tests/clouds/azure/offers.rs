//! Sizes and prices as offers, and what a chosen one launches.

use std::sync::Arc;

use remuda_core::driver::{Create, Driver, Inputs, Resource, Status};
use remuda_core::market::{Catalogue, Offer};
use remuda_core::spec::{Placement, Problem};
use remuda_core::{Mark, Owner, Timestamp, Token};
use remuda_testkit::fake::azure::{Azure, REGION, Subscription, refusal};
use remuda_testkit::fake::{Reply, Server};
use serde_json::{Value, json};

use super::{assert_says, driver, fleet, harness, last_put, merged};

const WAIT: &str = "x-ms-ratelimit-retailPrices-retry-after";

async fn catalogue(subscription: &Subscription) -> Catalogue {
    driver(subscription).market().unwrap().catalogue().await.unwrap()
}

fn placement(keys: Value) -> Placement {
    serde_json::from_value(merged(json!({ "cloud": "az" }), keys)).unwrap()
}

/// The zone, price and restriction of each offer of a size.
fn terms(catalogue: &Catalogue, size: &str, spot: bool) -> Vec<String> {
    let name = format!("Standard_{size}");
    let describe = |Offer { zone, price, unavailable, .. }: &Offer| {
        let words = [zone.clone(), price.map(|price| price.to_string()), unavailable.clone()];
        words.map(|word| word.unwrap_or("-".into())).join(" ")
    };
    catalogue.offers.iter().filter(|it| it.name == name && it.spot == spot).map(describe).collect()
}

#[tokio::test]
async fn both_kinds_offer_each_zone_at_the_linux_price_in_force() {
    let barred = |place| {
        format!("not offered to this subscription in {place} (NotAvailableForSubscription)")
    };
    for subscription in [Subscription::machines(), Subscription::agent_pools()] {
        let catalogue = catalogue(&subscription).await;
        assert_eq!((catalogue.region.as_deref(), catalogue.warnings.len()), (Some(REGION), 0));
        let terms = |size, spot| terms(&catalogue, size, spot);
        let first = format!("1 $4.00 {}", barred("zone 1"));
        assert_eq!(terms("NC24ads_A100_v4", false), [&first, "2 $4.00 -", "3 $4.00 -"]);
        assert_eq!(terms("NC24ads_A100_v4", true)[1], "2 $1.00 -");
        assert_eq!(terms("NC40ads_H100_v5", false)[0], "- $9.00 -");
        assert_eq!(terms("ND96isr_H100_v5", false), [format!("- $98.00 {}", barred(REGION))]);
        assert_eq!(terms("ND96isr_MI300X_v5", false), ["- - -"]);
        assert_eq!(terms("B1ls", true), [""; 0]);
        let is_aks = subscription.cloud["kind"] == "azure-aks";
        assert_eq!(terms("B1ls", false)[0].ends_with("AKS needs 2 CPUs or more"), is_aks);

        let slice = catalogue.offers.last().unwrap();
        assert_eq!(slice.gpus.as_ref().unwrap().to_string(), "1x A10 4GB slice");
        assert_eq!((slice.cpus, slice.memory_gib()), (Some(6), Some(55)));
        let requests = subscription.azure.requests();
        let prices: Vec<_> = requests.iter().filter(|it| it.path.ends_with("/prices")).collect();
        assert!(prices.len() > 1 && prices.iter().all(|it| it.header("authorization").is_none()));
    }
}

#[tokio::test]
async fn a_price_list_that_cannot_be_used_is_a_warning_and_missing_sizes_are_an_error() {
    let elsewhere = Server::answering(|_| Reply::empty(200));
    let page = |items, link: Option<&str>| {
        Reply::json(200, json!({ "Items": items, "NextPageLink": link }))
    };
    for (reply, words) in [
        (Reply::empty(429).header(WAIT, 0), "answered 429"),
        (Reply::empty(429).header(WAIT, 3600), "answered 429"),
        (Reply::text(200, "<html>"), "holds no prices"),
        (page(json!([]), None), "nothing for this region"),
        (page(json!([]), Some(elsewhere.url())), "another host"),
        (page(json!([{ "currencyCode": "EUR" }]), None), "is in EUR"),
    ] {
        let subscription = Subscription::machines();
        subscription.azure.intercept(move |it| it.path.ends_with("/prices").then(|| reply.clone()));
        let Catalogue { offers, warnings, .. } = catalogue(&subscription).await;
        assert!(!offers.is_empty() && offers.iter().all(|offer| offer.price.is_none()));
        assert_says(&warnings.concat(), words);
    }
    assert!(elsewhere.requests().is_empty());

    let subscription = Subscription::machines();
    let denial = || refusal(403, "AuthorizationFailed", "No skus/read.");
    subscription.azure.intercept(move |it| it.path.ends_with("/skus").then(denial));
    let error = driver(&subscription).market().unwrap().catalogue().await.unwrap_err();
    assert_says(&error.message, "No skus/read;");
}

#[tokio::test]
async fn a_throttled_page_of_prices_is_asked_for_again_after_its_wait() {
    let subscription = Subscription::agent_pools();
    let mut pages = 0..;
    subscription.azure.intercept(move |it| {
        let is_limited = it.path.ends_with("/prices") && pages.next() == Some(2);
        is_limited.then(|| Reply::empty(429).header(WAIT, 1))
    });
    let began = std::time::Instant::now();
    let catalogue = catalogue(&subscription).await;
    assert!(began.elapsed().as_secs() >= 1 && catalogue.warnings.is_empty());
    assert_eq!(terms(&catalogue, "NV6ads_A10_v5", false)[0], "1 $0.45 -");
    let requests = subscription.azure.requests().into_iter();
    let firsts = requests.filter(|it| it.path.ends_with("/prices") && it.param("$skip").is_none());
    assert_eq!(firsts.count(), 1);
}

#[tokio::test]
async fn only_a_machine_on_demand_and_in_no_zone_is_offered_with_infiniband() {
    for (subscription, expected) in [
        (Subscription::machines(), vec!["None false InfiniBand 200 Gbps"]),
        (Subscription::agent_pools(), vec![]),
    ] {
        let mut offers = catalogue(&subscription).await.offers;
        offers.retain(|offer| offer.name == Subscription::RDMA_SIZES[0]);
        let describe = |it: &Offer| Some(format!("{:?} {} {}", it.zone, it.spot, it.fabric?));
        assert_eq!(Vec::from_iter(offers.iter().filter_map(describe)), expected);
        assert_eq!(offers.iter().filter(|offer| offer.zone.is_some()).count(), 6);
    }
}

#[tokio::test]
async fn debian_12_is_refused_a_volume_that_it_could_not_find() {
    let driver = driver(&Subscription::machines());
    for (size, image, mount, is_refused) in [
        ("Standard_D2s_v6", "debian-12", Some("/data"), true),
        ("Standard_L8s_v4", "Debian:debian-12:12-gen2", Some("/data"), true),
        ("Standard_D2s_v6", "debian-12", None, false),
        ("Standard_D2s_v6", "debian-13", Some("/data"), false),
        ("Standard_D2s_v5", "debian-12", Some("/data"), false),
    ] {
        let from = [placement(json!({ "type": size, "image": image }))];
        let pool = json!({ "from": from, "volumes": [{ "name": "a", "size": 1, "mount": mount }] });
        let problem = super::blueprint(&*driver, pool).err();
        assert_eq!(
            problem.is_some_and(|it| it.message.contains("NVMe")),
            is_refused,
            "{size} {image}"
        );
    }
}

#[tokio::test]
async fn both_kinds_know_an_arm_size() {
    for subscription in [Subscription::machines(), Subscription::agent_pools()] {
        let (driver, offers) = (driver(&subscription), catalogue(&subscription).await.offers);
        let is_arm = |size: &str| {
            driver.market().unwrap().is_arm(offers.iter().find(|it| it.name == size).unwrap())
        };
        assert_eq!(["Standard_D2ps_v5", "Standard_D2s_v5"].map(is_arm), [true, false]);
    }
}

#[tokio::test]
async fn an_open_placement_is_given_only_sizes_that_its_image_and_disks_go_with() {
    let subscription = Subscription::machines();
    let (driver, catalogue) = (driver(&subscription), catalogue(&subscription).await);
    let allowed = |keys, cpus| {
        let placement = placement(keys);
        let offers = catalogue.offers.iter().filter(|offer| offer.cpus == Some(cpus));
        let offers = offers.filter(|offer| driver.market().unwrap().allows(&placement, offer));
        let mut names: Vec<_> = offers.map(|it| it.name.replace("Standard_", "")).collect();
        names.dedup();
        names.join(" ")
    };
    for (keys, cpus, sizes) in [
        (json!({}), 2, "D2_v3 D2s_v5"),
        (json!({ "image": "debian-12" }), 2, "D2_v3 D2s_v5"),
        (json!({ "image": "Canonical:ubuntu-24_04-lts:server" }), 2, "D2s_v5"),
        (json!({ "image": "Canonical:ubuntu-24_04-lts:server-arm64" }), 2, "D2ps_v5"),
        (json!({ "image": "Debian:debian-12:12:latest" }), 24, ""),
        (json!({ "disk_type": "Premium_LRS" }), 2, "D2s_v5"),
        (json!({ "type": "standard_dc2as_v5" }), 2, "DC2as_v5"),
        (json!({}), 6, ""),
        (json!({ "image": "/CommunityGalleries/a/Images/grid" }), 6, "NV6ads_A10_v5"),
        (json!({}), 1, "B1ls"),
        (json!({ "zone": 2 }), 1, ""),
    ] {
        assert_eq!(allowed(keys.clone(), cpus), sizes, "{keys}");
    }
}

#[tokio::test]
async fn a_size_gets_an_image_that_it_boots_with_its_drivers() {
    let subscription = Subscription::machines();
    let harness = harness(&subscription).await;
    for (size, offer, sku) in [
        ("Standard_D2s_v5", "ubuntu-24_04-lts", "server"),
        ("Standard_D2_v3", "ubuntu-24_04-lts", "server-gen1"),
        ("Standard_NC24ads_A100_v4", "ubuntu-hpc", "2404"),
        ("Standard_ND96isr_MI300X_v5", "ubuntu-hpc", "2404-rocm"),
    ] {
        harness.up(&fleet(&harness, json!({}), json!({ "type": size, "image": null }))).await;
        let sent = last_put(&subscription.azure, "/virtualMachines/");
        let image = &sent["properties"]["storageProfile"]["imageReference"];
        assert_eq!([&image["offer"], &image["sku"]], [offer, sku]);
    }
    let problem =
        request(&*harness.driver, json!({ "type": "Standard_NV6ads_A10_v5" })).unwrap_err();
    assert_says(&problem.message, "needs an `image`");
}

/// The create of a machine that has to join others in zone 2, and expires.
fn request(driver: &dyn Driver, keys: Value) -> Result<Create, Problem> {
    let blueprint = super::blueprint(driver, json!({ "from": [placement(keys)] }))?;
    let mark = Mark::new(Owner::from_bits(1), "f", Token::from_bits(2));
    Ok(Create {
        part: Arc::clone(blueprint.part("machine").unwrap()),
        mark: Mark { expires: Some(Timestamp(1_798_221_600_000)), ..mark },
        count: 1,
        whole: false,
        zone: Some("2".to_owned()),
        preferred_zone: None,
        inputs: Inputs::new(),
        attributes: Default::default(),
        end: None,
        price: None,
        boot: Arc::default(),
        public_key: Some("ssh-ed25519 AAAA".to_owned()),
    })
}

#[tokio::test]
async fn every_kind_joins_a_zone_and_carries_an_expiry() {
    for subscription in
        [Subscription::machines(), Subscription::agent_pools(), Subscription::containers()]
    {
        let (azure, driver) = (&subscription.azure, driver(&subscription));
        let mut request = request(&*driver, subscription.placements[0].clone()).unwrap();
        let id = |of, name| Azure::id("g", &format!("Microsoft.Network/{of}"), name);
        let (network, interface) = (id("virtualNetworks", "n"), id("networkInterfaces", "i"));
        let subnet = format!("{network}/subnets/s");
        let configuration = json!({ "name": "a", "properties": { "subnet": { "id": subnet } } });
        for (id, properties) in [
            (&Azure::group_id("g"), json!({})),
            (&network, json!({ "addressSpace": { "addressPrefixes": ["10.0.0.0/16"] } })),
            (&subnet, json!({ "addressPrefix": "10.0.0.0/24" })),
            (&interface, json!({ "ipConfigurations": [configuration] })),
        ] {
            azure.put(id, json!({ "location": REGION, "properties": properties }));
        }
        for part in &request.part.dependencies {
            let id = if part == "interface" { interface.clone() } else { Azure::group_id("g") };
            request.inputs.insert(part.clone(), Resource::new(id, None, Status::Active));
        }
        let made = driver.create(&request).await.unwrap().remove(0);
        assert_eq!((made.zone.as_deref(), made.mark), (Some("2"), Some(request.mark)));
        assert_says(&azure.get(&made.id).unwrap().to_string(), "2026-12-25T18:00:00Z");
    }
}

#[tokio::test]
async fn a_kept_disk_shows_its_zone() {
    let subscription = Subscription::machines();
    let harness = harness(&subscription).await;
    let pool = json!({ "volumes": [{ "name": "data", "size": 1, "keep": true }] });
    harness.up(&fleet(&harness, pool, json!({ "zone": 3 }))).await;
    let query =
        remuda_core::driver::ListQuery { fleet: None, expected: harness.added()["disk"].clone() };
    let disks = harness.driver.list("disk", &query).await.unwrap();
    let kept = disks.iter().find(|disk| disk.mark.as_ref().is_some_and(|mark| mark.keep));
    assert_eq!(kept.unwrap().zone.as_deref(), Some("3"));
}
