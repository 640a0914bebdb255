//! A server that keeps 10,000 simulated nodes in 100 fleets: its memory, its CPU when idle, and
//! how long a page of nodes takes. The real loop, API and SQLite ledger, in real time. Linux only.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use remuda_core::load::AdmissionPolicy;
use remuda_core::state::{Aim, Goal};
use remuda_core::store::Store;
use remuda_core::{Clock, Environment};
use remuda_engine::Runtime;
use remuda_ledger::{Ledger, Role};
use remuda_server::{Server, Settings};
use remuda_testkit::processes::Process;
use remuda_testkit::server::Client;
use remuda_testkit::sim::SimClouds;
use secrecy::ExposeSecret;
use serde_json::json;

const FLEETS: usize = 100;
const NODES_EACH: usize = 100;
/// As `remuda serve` has them.
const INTERVAL: Duration = Duration::from_secs(30);
const HEARTBEAT: Duration = Duration::from_millis(500);
/// Long enough for two passes over every fleet.
const SPAN: Duration = Duration::from_secs(60);

fn main() {
    let directory = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let began = Instant::now();
    let api = runtime.block_on(start(&directory.path().join("ledger.db")));
    let is_up = |fleet: &serde_json::Value| fleet["state"] == "up";
    while !api.all("/v1/fleets?limit=1000", "fleets").iter().all(is_up) {
        sleep(Duration::from_secs(1));
    }
    let ready = api.all("/v1/nodes?state=ready&limit=1000", "nodes").len();
    assert_eq!(ready, FLEETS * NODES_EACH);
    println!("{ready} nodes in {FLEETS} fleets were ready after {:.0?}", began.elapsed());

    let process = Process::this_one();
    let (cpu, passes_before) = (process.cpu_time(), passes(&api));
    sleep(SPAN);
    let share = (process.cpu_time() - cpu).div_duration_f64(SPAN) * 100.0;
    println!(
        "idle: {share:.1}% of a core, for {} passes in {SPAN:?}",
        passes(&api) - passes_before
    );

    let times = page_times(&api);
    let at = |percent: usize| times[(times.len() - 1) * percent / 100];
    let (count, median, p99, worst) = (times.len(), at(50), at(99), at(100));
    println!("{count} pages of 100 nodes: median {median:.1?}, p99 {p99:.1?}, worst {worst:.1?}");
    println!("peak memory: {} MiB", process.peak_mebibytes());
}

/// Each fleet has a cloud of its own, since a simulated one cannot list by fleet as real ones do.
async fn start(path: &std::path::Path) -> Client {
    let (ledger, clock) = (Ledger::open(path).await.unwrap(), Clock::system());
    let names: Vec<_> = (0..FLEETS).map(|number| format!("fleet-{number}")).collect();
    for name in &names {
        let from = json!([{ "cloud": "sim", "type": "plain", "price": 2.5 }]);
        let fleet = json!({
            "fleet": name,
            "clouds": { "sim": { "kind": "sim", "site": name } },
            "pools": { "workers": { "count": NODES_EACH, "from": from, "ready": "running" } },
        });
        let goal = Goal::new(serde_json::from_value(fleet).unwrap(), Aim::Up);
        ledger.fleet(name).swap_goal(&goal).await.unwrap();
    }
    let token = ledger.create_token("viewer", Role::ReadOnly, clock.now()).await.unwrap().unwrap();
    let sites: Vec<_> = names.iter().map(String::as_str).collect();
    let clouds = SimClouds::new(&sites, ledger.owner(), &clock, &mut fastrand::Rng::with_seed(1));
    let settings = Settings {
        listen: ([127, 0, 0, 1], 0).into(),
        tls: None,
        token: None,
        policy: AdmissionPolicy::default(),
        interval: INTERVAL,
        sweep_interval: Duration::MAX,
        webhook: None,
        kinds: &[],
        environment: Environment::default(),
        runtime: Runtime { heartbeat: HEARTBEAT, ..Runtime::new(Arc::new(clouds)) },
    };
    let server = Server::bind(ledger, settings).await.unwrap();
    let address = server.address().to_string();
    tokio::spawn(server.run(std::future::pending()));
    Client { address, token: Some(token.expose_secret().to_owned()) }
}

/// Walks through all nodes again and again, with a connection for each page. Sorted.
fn page_times(api: &Client) -> Vec<Duration> {
    let (began, mut times, mut after) = (Instant::now(), Vec::new(), String::new());
    while began.elapsed() < SPAN {
        let sent = Instant::now();
        let answer = api.send(&format!("GET /v1/nodes?limit=100{after}"), "");
        times.push(sent.elapsed());
        let page = answer.is(200).json();
        assert_eq!(page["nodes"].as_array().unwrap().len(), 100);
        after = page["next"].as_str().map(|next| format!("&after={next}")).unwrap_or_default();
        sleep(Duration::from_millis(10));
    }
    times.sort();
    times
}

fn passes(api: &Client) -> u64 {
    let metrics = api.send("GET /metrics", "").is(200).body;
    let lines = metrics.lines().filter(|line| line.starts_with("remuda_passes_total"));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}
