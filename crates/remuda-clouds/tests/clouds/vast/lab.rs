//! Holds the fake to what Vast.ai publishes. The shared suite does so for its own calls.

use remuda_core::driver::Power;
use remuda_testkit::fake::Exchange;
use remuda_testkit::fake::vast::{KEY, SPEC, spec};
use remuda_testkit::lab::{run_sdk, shared};
use serde_json::{Value, json};

use super::{Bench, unthrottled};
use crate::by_hand::query;

#[test]
#[ignore = "needs labs/sdks"]
fn vasts_own_client_rents_lists_stops_and_destroys() {
    let cloud = unthrottled();
    let printed = run_sdk("vast", "vast_round_trip.py", &[cloud.url(), KEY]);
    let expected = "user 4711\n\
        offers [('H100 SXM', 2.0), ('H100 SXM', 2.1), ('H100 SXM', 2.2)]\n\
        listed 3 {'-p 8000:8000': '1', 'A': 'b'} ['22/tcp', '8000/tcp']\n";
    assert_eq!(printed, expected);
    assert!(cloud.account().instances.ids().is_empty());
}

#[tokio::test]
#[ignore = "needs the OpenAPI file"]
async fn calls_that_the_suite_never_makes_match_the_spec_and_wrong_ones_do_not() {
    let bench = Bench::new(json!({ "hosts": "datacenter", "countries": ["US"] }));
    let placement = json!({ "type": "1x-H100_SXM-80GB-16cpu-128ram", "spot": true });
    bench.driver.market().unwrap().catalogue().await.unwrap();
    let made = bench.rent(placement.clone()).await.unwrap();
    let made = bench.listed(&made.id).await;
    bench.driver.list("instance", &query(&["1"])).await.unwrap();
    bench.driver.set_power(&made, Power::Off).await.unwrap();
    bench.cloud.account().finish_everything();
    bench.cloud.account().taken.extend([200, 201]);
    bench.driver.set_power(&made, Power::On).await.unwrap_err();
    bench.rent(placement.clone()).await.unwrap_err();
    bench.cloud.account().credit = 0.0;
    bench.rent(placement).await.unwrap_err();

    let (mut spec, exchanges) = (spec(), bench.cloud.take_exchanges());
    let operations: Vec<_> = exchanges.iter().map(|one| spec.check(one).unwrap()).collect();
    let of = |name| &exchanges[operations.iter().position(|one| one == name).expect(name)];
    let faults: [fn(&mut Exchange); 4] = [
        |one| one.request.method = "POST".to_owned(),
        |one| one.request.body = one.request.body.replace("\"disk\"", "\"disc\""),
        |one| one.request.body = one.request.body.replace("ssh_direct", "telnet"),
        |one| one.reply.body = one.reply.body.replace("true", "\"yes\""),
    ];
    for spoil in faults {
        let mut create = of("createInstance").clone();
        spoil(&mut create);
        assert!(spec.check(&create).is_err(), "{create:?}");
    }

    // The file has no schema for an offer, only an example.
    let file: Value = serde_json::from_slice(&std::fs::read(shared(SPEC)).unwrap()).unwrap();
    let reply = &file["paths"]["/api/v0/bundles"]["post"]["responses"]["200"];
    let example = &reply["content"]["application/json"]["example"]["offers"];
    let found: Value = serde_json::from_str(&of("searchOffers").reply.body).unwrap();
    for (field, value) in found["offers"][0].as_object().unwrap() {
        assert_eq!(
            std::mem::discriminant(value),
            std::mem::discriminant(&example[field]),
            "{field}"
        );
    }
}
