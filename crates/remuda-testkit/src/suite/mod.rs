//! The one suite that every driver passes: the real engine and ledger, the real driver, and a cloud
//! that is asked directly what is left.
//!
//! A kind joins by implementing [`TestCloud`] and adding a [`Backend`] to `tests/drivers`.
//! `REMUDA_SWEEP=full` runs every case of the crash sweep on the slow labs too, and `REMUDA_SEED`
//! picks another sample.

mod cases;
mod changes;
mod faults;
mod harness;
mod mangling;
mod sweep;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Trial};
use remuda_core::Environment;
use serde_json::{Value, json};

pub use faults::Fault;
pub use harness::{Harness, Outcome};

/// The ids of everything that exists, by kind. Machines go under the driver's name for their kind.
pub type Inventory = BTreeMap<String, Vec<String>>;

/// A running cloud, or its fake. It serves one test at a time.
pub trait TestCloud: Send {
    /// With credentials, and every metadata service switched off.
    fn environment(&self) -> Environment;

    /// Its entry in `clouds`, with a short `settle` that still covers its lag.
    fn cloud(&self) -> Value;

    /// An entry of `from`, without `cloud`.
    fn placement(&self) -> Value;

    /// A second placement that the cloud can serve, such as a different machine type.
    fn other_placement(&self) -> Option<Value> {
        None
    }

    /// Keys to add to the suite's pool, or to take from it with `null`.
    fn pool(&self) -> Value {
        json!({})
    }

    /// Everything that exists now, whoever owns it and whatever the listings show. It must share no
    /// code with the driver.
    fn inventory(&self) -> Inventory;

    /// Stops a machine as its console would. Returns false if this cloud cannot.
    fn stop(&self, _machine: &str) -> bool {
        false
    }

    /// Removes what a failed test left, in a lab that outlives the tests.
    fn reset(&self) {}
}

/// One kind of cloud under test, and how to start its fake or its lab.
#[derive(Clone, Copy)]
pub struct Backend {
    /// The prefix of its tests' names.
    pub name: &'static str,
    pub start: fn() -> Box<dyn TestCloud>,
    /// Whether it needs a lab, in which case plain `cargo test` ignores its tests.
    pub needs_lab: bool,
    /// How many clouds may be in use at once: 1 for a lab that is shared.
    pub instances: usize,
    /// Replaces the driver's pause between listings.
    pub poll: Duration,
    /// Unless the full sweep is asked for, about this many of its cases are run.
    pub sample: Option<usize>,
}

impl Backend {
    /// A cloud that is cheap to start and quick to answer.
    pub const fn new(name: &'static str, start: fn() -> Box<dyn TestCloud>) -> Self {
        Self {
            name,
            start,
            needs_lab: false,
            instances: 8,
            poll: Duration::from_millis(10),
            sample: None,
        }
    }
}

/// Why a case does not apply to a kind.
struct Skip(&'static str);

/// A backend's clouds, which pass from one test to the next.
struct CloudPool {
    backend: Backend,
    /// The idle clouds, and how many are in use.
    clouds: Mutex<(Vec<Box<dyn TestCloud>>, usize)>,
    returned: Condvar,
    baseline: OnceLock<sweep::Baseline>,
}

impl CloudPool {
    /// About how many of a sweep's cases to run, or `None` for all.
    fn sample(&self) -> Option<usize> {
        let is_full = std::env::var("REMUDA_SWEEP").is_ok_and(|sweep| sweep == "full");
        self.backend.sample.filter(|_| !is_full)
    }

    fn run(&self, test: impl AsyncFnOnce(&Harness) -> Result<(), Skip>) -> Completion {
        let is_full = |(_, busy): &mut (_, usize)| *busy >= self.backend.instances;
        let mut clouds = self.returned.wait_while(self.clouds.lock().unwrap(), is_full).unwrap();
        clouds.1 += 1;
        let mut checkout = Checkout { cloud_pool: self, cloud: clouds.0.pop() };
        drop(clouds);
        let cloud = checkout.cloud.get_or_insert_with(self.backend.start);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let harness = Harness::new(&**cloud, self.backend.poll).await;
            let result = test(&harness).await;
            harness.assert_empty("at the end");
            result.map_or_else(
                |Skip(reason)| Completion::ignored_with(reason),
                |()| Completion::Completed,
            )
        })
    }
}

struct Checkout<'s> {
    cloud_pool: &'s CloudPool,
    cloud: Option<Box<dyn TestCloud>>,
}

impl Drop for Checkout<'_> {
    fn drop(&mut self) {
        let mut cloud = self.cloud.take();
        if std::thread::panicking() {
            cloud.take().into_iter().for_each(|cloud| cloud.reset());
        }
        let mut clouds = self.cloud_pool.clouds.lock().unwrap();
        clouds.0.extend(cloud);
        clouds.1 -= 1;
        self.cloud_pool.returned.notify_one();
    }
}

pub fn main(backends: &[Backend]) -> ExitCode {
    let mut arguments = Arguments::from_args();
    // The tests mostly wait.
    arguments.test_threads.get_or_insert(8);
    let mut trials = Vec::new();
    for backend in backends {
        let (clouds, returned, baseline) = Default::default();
        let cloud_pool = Arc::new(CloudPool { backend: *backend, clouds, returned, baseline });
        let named = cases::all().into_iter().chain(sweep::all()).chain(changes::all());
        trials.extend(named.map(|(name, test)| {
            let cloud_pool = Arc::clone(&cloud_pool);
            Trial::ignorable_test(format!("{}::{name}", backend.name), move || {
                Ok(test(&cloud_pool))
            })
            .with_ignored_flag(backend.needs_lab)
        }));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

type Test = Box<dyn FnOnce(&CloudPool) -> Completion + Send>;
