//! Classes of hosts, their names and their prices.

use remuda_core::driver::{Driver, ErrorKind};
use remuda_testkit::fake::vast::host;
use remuda_testkit::fake::{Reply, Server};
use serde_json::json;

use super::{Bench, dollars, driver_at, open, unthrottled};
use crate::by_hand::{described, typed};

async fn on_demand(driver: &dyn Driver) -> Vec<String> {
    let catalogue = driver.market().unwrap().catalogue().await.unwrap();
    catalogue.offers.iter().filter(|offer| !offer.spot).map(described).collect()
}

#[tokio::test]
async fn the_catalogue_needs_no_key_and_prices_a_class_at_its_middle_host() {
    let cloud = unthrottled();
    let driver = open(json!({}), &[("VAST_URL", cloud.url())]).unwrap();
    let market = driver.market().unwrap();
    assert_eq!(driver.account().await.unwrap_err().kind, ErrorKind::Denied);
    let catalogue = market.catalogue().await.unwrap();
    assert_eq!(
        Vec::from_iter(catalogue.offers.iter().map(described)),
        [
            "1x-H100_SXM-80GB-16cpu-128ram, 1x H100 80GB SXM, 16 CPUs, 131072 MiB, $2.20",
            "1x-H100_SXM-80GB-16cpu-128ram, spot, 1x H100 80GB SXM, 16 CPUs, 131072 MiB, $1.21",
            "1x-RTX_4090-24GB-8cpu-32ram, 1x RTX4090 24GB, 8 CPUs, 32768 MiB, $0.38",
            "1x-RTX_4090-24GB-8cpu-32ram, spot, 1x RTX4090 24GB, 8 CPUs, 32768 MiB, $0.209",
        ]
    );
    let exchanges = cloud.take_exchanges();
    assert!(market.is_public() && exchanges.len() == 1);
    assert_eq!(exchanges[0].request.header("authorization"), None);

    let price = |name: &str| {
        let placement = typed(json!({ "cloud": "va", "type": name }));
        market.custom_offer(&placement, &catalogue)?.price
    };
    let names = ["1x-H100_SXM", "1x-RTX_4090-6cpu", "1x-RTX_4090-64cpu", "2x-RTX_4090"];
    assert_eq!(names.map(price), [dollars(2.2), dollars(0.38), None, None]);

    let wrong = open(json!({}), &[("VAST_URL", cloud.url()), ("VAST_API_KEY", "old")]).unwrap();
    assert_eq!(wrong.market().unwrap().catalogue().await.unwrap_err().kind, ErrorKind::Denied);
}

#[tokio::test]
async fn larger_hosts_count_for_a_smaller_class_and_other_gpus_do_not() {
    let bench = Bench::new(json!({}));
    let a100 = |mib: u32| json!({ "gpu_name": "A100 SXM4", "gpu_ram": mib });
    bench.cloud.account().offers = vec![
        host(1, 0.9, json!({})),
        host(2, 0.4, json!({ "cpu_cores_effective": 21.3 })),
        host(3, 0.5, json!({ "cpu_cores_effective": 32 })),
        host(4, 0.6, a100(40_960)),
        host(5, 1.0, a100(81_920)),
    ];
    let lines = on_demand(&*bench.driver).await;
    let brief = |line: &String| {
        format!("{} {}", line.split(',').next().unwrap(), line.rsplit(' ').next().unwrap())
    };
    assert_eq!(
        Vec::from_iter(lines.iter().map(brief)),
        [
            "1x-A100_SXM4-40GB-8cpu-32ram $0.60",
            "1x-A100_SXM4-80GB-8cpu-32ram $1.00",
            "1x-RTX_4090-24GB-8cpu-32ram $0.50",
            "1x-RTX_4090-24GB-16cpu-64ram $0.50",
            "1x-RTX_4090-24GB-32cpu-128ram $0.50",
        ]
    );
}

#[tokio::test]
async fn rows_that_are_odd_or_break_the_conditions_are_left_out() {
    let changes = [
        json!({ "verification": "deverified" }),
        json!({ "reliability": 0.5 }),
        json!({ "storage_cost": 9 }),
        json!({ "storage_cost": null }),
        json!({ "dph_base": 0 }),
        json!({ "num_gpus": 0 }),
        json!({ "gpu_name": "RTX\u{1b}[2J" }),
        json!({ "gpu_name": "RTX 3060", "gpu_ram": 12_288, "cpu_cores": null }),
    ];
    let rows = Vec::from_iter(changes.map(|it| host(1, 0.1, it)).into_iter().chain([json!(null)]));
    let server = Server::answering(move |_| Reply::json(200, json!({ "offers": rows })));
    let offers = on_demand(&*driver_at(server.url(), json!({}))).await;
    assert_eq!(offers, ["1x-RTX_3060-12GB-8cpu, 1x RTX 3060 12GB, 8 CPUs, $0.10"]);
}

#[tokio::test]
async fn a_name_is_refused_or_read_back_as_it_was_written() {
    let pieces =
        ["1", "80", "0", "+", "x-", "-", "-", "GB", "cpu", "ram", "H100", "_", "é", "4294967296"];
    let driver = open(json!({}), &[]).unwrap();
    let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let start = random.choice(["", "8x-", "8x-A", "8x-A-40"]).unwrap();
        let rest = (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap());
        let name = start.to_owned() + &rest.collect::<String>();
        if let Some(offer) = driver.market().unwrap().describe(&name).await.unwrap() {
            assert_eq!(offer.name, name);
            read += 1;
        }
    }
    assert!((500..4500).contains(&read), "{read}");
}

#[tokio::test]
async fn a_host_elsewhere_or_outside_a_data_centre_is_left_out_even_if_a_search_shows_it() {
    let rows = [
        host(1, 0.1, json!({ "hosting_type": 1, "geolocation": "Guangxi, CN" })),
        host(2, 0.1, json!({ "hosting_type": 1, "geolocation": null })),
        host(3, 0.1, json!({ "hosting_type": 0 })),
        host(4, 0.1, json!({ "hosting_type": null })),
        host(5, 0.7, json!({ "hosting_type": 1, "geolocation": ", CA", "num_gpus": 2 })),
    ];
    let server = Server::answering(move |_| Reply::json(200, json!({ "offers": rows })));
    let driver = driver_at(server.url(), json!({ "hosts": "datacenter", "countries": ["ca"] }));
    let offers = on_demand(&*driver).await;
    assert!(offers.len() == 1 && offers[0].starts_with("2x-"), "{offers:?}");
}

#[tokio::test]
async fn a_lesser_card_does_not_pass_for_the_model_that_it_is_named_after() {
    let bench = Bench::new(json!({}));
    let card = |name: &str, mib: u32| json!({ "gpu_name": name, "gpu_ram": mib });
    bench.cloud.account().offers = vec![
        host(1, 0.1, card("RTX 4080 laptop", 12_282)),
        host(2, 0.2, card("RTX 4080", 16_376)),
        host(3, 0.3, card("A100 PCIE", 65_536)),
        host(4, 0.4, card("RTX PRO 6000 Max-Q", 97_887)),
        host(5, 0.5, card("A10", 22_731)),
    ];
    let lines = on_demand(&*bench.driver).await;
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| line.split(", ").nth(1).unwrap())),
        ["1x A10 24GB", "1x RTX4080 16GB", "1x RTXPRO6000 96GB"]
    );
    let made = bench.rent(json!({ "type": "1x-RTX_PRO_6000_Max-Q-96GB" })).await.unwrap();
    assert_eq!(made.price, dollars(0.4));
}
