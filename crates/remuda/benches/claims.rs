//! Launches KAITO's claims on the Kubernetes lab and the AKS fake, and then watches them idle.
//!
//! `cargo bench --bench claims`. `REMUDA_CLAIMS` sets their number.

use std::time::{Duration, Instant};

use remuda_testkit::controller::*;
use remuda_testkit::fake::azure::Azure;
use serde_json::{Value, json};

const IDLE: Duration = Duration::from_secs(45);
const LULL: Duration = Duration::from_secs(5);

fn main() {
    let count = std::env::var("REMUDA_CLAIMS").map_or(500, |it| it.parse().expect("a number"));
    let azure = Azure::start();
    let clouds = json!({ "kaito": azure.cloud("azure-aks") });
    let mut site = Site::new(env!("CARGO_BIN_EXE_remuda"), clouds, &azure.environment());
    site.user.variables.remove("LOG_LEVEL");
    let names: Vec<_> = (0..count).map(|index| format!("ws{index:09x}")).collect();
    for name in &names {
        site.create(CLAIMS, &kaito_claim(name, "Standard_NC24ads_A100_v4"));
    }

    let began = Instant::now();
    let _controller = site.start("--sweep-interval 10s --no-leader-election");
    for name in &names {
        site.wait_until(name, "Launched=True");
        site.join(name, &aks_provider_id(name), aks_labels(name), Value::Null);
    }
    names.iter().for_each(|name| _ = site.wait_until(name, "Ready=True"));
    let (took, calls) = (began.elapsed(), azure.requests().len());
    let pools = azure.inventory()["agent-pool"].len() - 1;
    println!(
        "{count} claims ready in {took:.0?}, with {pools} agent pools and {calls} calls to Azure"
    );

    // Kubernetes' own controllers take a while to write an Event for each new Node.
    let mut before = writes(&site);
    for _ in 0..12 {
        std::thread::sleep(LULL);
        if std::mem::replace(&mut before, writes(&site)) == before {
            break;
        }
    }
    std::thread::sleep(IDLE);
    let changes = azure.requests()[calls..].iter().filter(|it| it.method != "GET").count();
    let writes = writes(&site) - before;
    println!("in {IDLE:?} of idling: {writes} writes to the cluster, and {changes} to Azure");
    let controller = &remuda_testkit::processes::mentioning(&site.home())[0];
    println!("peak memory: {} MiB", controller.peak_mebibytes());
}

/// By the API server's own count, which also has those that change nothing.
fn writes(site: &Site) -> u64 {
    let metrics = site.get("", "metrics");
    let is_any = |line: &str, key, values: &[&str]| {
        values.iter().any(|it| line.contains(&format!("{key}=\"{it}\"")))
    };
    let lines = text(&metrics).lines().filter(|line| {
        line.starts_with("apiserver_request_total")
            && is_any(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
            && is_any(line, "resource", &["nodeclaims", "remudanodeclasses", "nodes", "events"])
    });
    let total = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    assert!(total > 0, "the API server's metrics have changed their form");
    total
}
