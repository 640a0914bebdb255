//! How long it takes to choose among 50,000 cached offers, with the real engine and the real cache.

use std::sync::Arc;
use std::time::Instant;

use remuda_clouds::Clouds;
use remuda_core::driver::{Connector, Driver};
use remuda_core::market::Catalogue;
use remuda_core::spec::{Cloud, Problem};
use remuda_core::state::{Aim, Goal};
use remuda_engine::{Runtime, Session, Silent};
use remuda_testkit::sim::{CLOUDS, Sim, fleet, limited, offer, simulate};
use serde_json::json;

const OFFERS: usize = 50_000;
const RUNS: usize = 21;

/// Simulated clouds with a cache on disk, or in memory to leave out its reading.
struct Cached {
    clouds: Arc<dyn Connector>,
    disk: Clouds,
    memory: Option<Catalogue>,
}

impl Connector for Cached {
    fn open(&self, cloud: &Cloud) -> Result<Arc<dyn Driver>, Problem> {
        self.clouds.open(cloud)
    }

    fn cached_catalogue(&self, cloud: &Cloud, account: &str) -> Option<Catalogue> {
        self.memory.clone().or_else(|| self.disk.cached_catalogue(cloud, account))
    }
}

fn catalogue(sim: &Sim) -> Catalogue {
    let mut random = fastrand::Rng::with_seed(1);
    let offers = (0..OFFERS / CLOUDS.len()).map(|number| {
        let (name, zone) = (format!("type{}", number / 10), format!("zone{}", number % 5));
        // As in a real cloud, a type has the same GPUs in every zone.
        let mut of_type = fastrand::Rng::with_seed(number as u64 / 10);
        let model = of_type.choice(["T4", "L4", "A10G", "L40S", "A100", "H100"]).unwrap();
        let builder =
            offer(&name, &zone, 0.1 + random.f64() * 99.0).with(model, 1 << of_type.u32(..4));
        if number % 10 < 5 { builder.0 } else { builder.spot().0 }
    });
    Catalogue { offers: offers.collect(), fetched: sim.clock.now(), ..Catalogue::default() }
}

async fn median_millis(sim: &Sim, connector: Cached) -> f64 {
    let from = CLOUDS.map(|cloud| json!({ "cloud": cloud }));
    let pool =
        json!({ "count": 8, "gpu": "24GB+", "spot": "prefer", "prefer": "cheapest", "from": from });
    let fleet = limited(fleet(json!({ "w": pool })), &json!({ "budget": { "hourly": 100 } }));
    let runtime = Runtime { connector: Arc::new(connector), ..sim.runtime() };
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let (store, goal) =
            (Box::new(sim.ledger.fleet(&fleet.name)), Goal::new(fleet.clone(), Aim::Up));
        let began = Instant::now();
        let mut session = Session::open(store, goal, runtime.clone()).await.unwrap();
        session.refresh(&mut Silent).await;
        let preview = session.preview();
        times.push(began.elapsed());
        assert!(
            preview.nodes.len() == 8 && preview.hourly_cost.is_some_and(|it| it.dollars() < 2.0)
        );
    }
    times.sort();
    times[RUNS / 2].as_secs_f64() * 1000.0
}

fn main() {
    let home = tempfile::tempdir().unwrap();
    let disk = Clouds([("HOME", home.path().to_str().unwrap())].into_iter().collect());
    simulate(1, async |sim| {
        let catalogue = catalogue(sim);
        for cloud in fleet(json!({})).clouds.values() {
            disk.cache_catalogue(cloud, "first", &catalogue);
        }
        for (place, memory) in [("memory", Some(catalogue)), ("disk", None)] {
            let connector = Cached { clouds: sim.runtime().connector, disk: disk.clone(), memory };
            let millis = median_millis(sim, connector).await;
            println!(
                "a plan from {OFFERS} offers cached in {place}: {millis:.1} ms (median of {RUNS})"
            );
        }
    });
}
