use std::path::Path;
use std::sync::Arc;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::Probe;
use remuda_core::load::Loader;
use remuda_core::spec::{Addresses, Slot};
use serde_json::json;

use super::fixture::Fixture;

#[tokio::test]
async fn the_examples_workers_are_ready_once_the_head_has_answered_them() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/local.yaml");
    let fleet = Loader { kinds: KINDS, environment: &Environment::default() }.load(&file).unwrap();
    let environment = Environment::of_process();
    let toolchain = environment.vars().filter(|(name, _)| name.starts_with("RUSTUP_"));
    let fixture = Fixture::with(json!({}), &toolchain.collect::<Vec<_>>());

    let mut addresses = Addresses::new();
    let mut nodes = Vec::new();
    for name in ["head", "workers"] {
        let pool = &fleet.pools[name];
        for index in 0..pool.count {
            let mut request = fixture.request(json!({}), nodes.len().try_into().unwrap()).await;
            request.boot = Arc::new(fleet.boot(&Slot::new(name, index), pool, &addresses).unwrap());
            let node = fixture.create(&request).await;
            assert_eq!(fixture.verdict(&node, &pool.ready).await, Probe::Passed);
            addresses.entry(name.into()).or_default().private_ips.extend(node.private_ip.clone());
            nodes.push(node);
        }
    }
    let heard = fixture.logs(&nodes[0]).await;
    assert!((1..=3).all(|index| heard.contains(&format!("work-{index} is here"))), "{heard}");

    for node in &nodes {
        fixture.delete("node", node).await;
    }
    assert_eq!(fixture.processes(), [0; 0]);
}
