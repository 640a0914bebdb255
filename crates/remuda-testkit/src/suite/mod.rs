//! The one suite that every driver passes: the real engine and ledger, the real driver, and a cloud
//! that is asked directly what is left.
//!
//! A kind joins by implementing [`TestCloud`] and adding a [`Subject`] to `tests/drivers`.
//! `REMUDA_SWEEP=full` runs every case of the crash sweep on the slow labs too, and `REMUDA_SEED`
//! picks another sample.

mod cases;
mod changes;
mod faults;
mod mangling;
mod rig;
mod sweep;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Trial};
use remuda_core::Environment;
use serde_json::{Value, json};

pub use faults::Fault;
pub use rig::{Outcome, Rig};

/// The ids of everything that exists, by kind. Machines go under the driver's name for their kind.
pub type Inventory = BTreeMap<String, Vec<String>>;

/// A running cloud, or its stand-in. It serves one test at a time.
pub trait TestCloud: Send {
    /// With credentials, and every metadata service switched off.
    fn environment(&self) -> Environment;

    /// Its entry in `clouds`, with a short `settle` that still covers its lag.
    fn cloud(&self) -> Value;

    /// An entry of `from`, without `cloud`.
    fn placement(&self) -> Value;

    /// Another that it can serve, such as a different machine type.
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

#[derive(Clone, Copy)]
pub struct Subject {
    /// Starts the names of its tests.
    pub name: &'static str,
    pub start: fn() -> Box<dyn TestCloud>,
    /// Its tests are then ignored in the plain test command.
    pub needs_lab: bool,
    /// How many clouds may be in use at once: 1 for a lab that is shared.
    pub instances: usize,
    /// Replaces the driver's pause between listings.
    pub poll: Duration,
    /// Unless the full sweep is asked for, about this many of its cases are run.
    pub sample: Option<usize>,
}

impl Subject {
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

/// A subject's clouds, which pass from one test to the next.
struct Stable {
    subject: Subject,
    /// Those that are idle, and how many are in use.
    clouds: Mutex<(Vec<Box<dyn TestCloud>>, usize)>,
    returned: Condvar,
    baseline: OnceLock<sweep::Baseline>,
}

impl Stable {
    fn run(&self, test: impl AsyncFnOnce(&Rig) -> Result<(), Skip>) -> Completion {
        let is_full = |(_, busy): &mut (_, usize)| *busy >= self.subject.instances;
        let mut clouds = self.returned.wait_while(self.clouds.lock().unwrap(), is_full).unwrap();
        clouds.1 += 1;
        let mut loan = Loan { stable: self, cloud: clouds.0.pop() };
        drop(clouds);
        let cloud = loan.cloud.get_or_insert_with(self.subject.start);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let rig = Rig::new(&**cloud, self.subject.poll).await;
            let result = test(&rig).await;
            rig.assert_empty("at the end");
            result.map_or_else(
                |Skip(reason)| Completion::ignored_with(reason),
                |()| Completion::Completed,
            )
        })
    }
}

struct Loan<'s> {
    stable: &'s Stable,
    cloud: Option<Box<dyn TestCloud>>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut cloud = self.cloud.take();
        if std::thread::panicking() {
            cloud.take().into_iter().for_each(|cloud| cloud.reset());
        }
        let mut clouds = self.stable.clouds.lock().unwrap();
        clouds.0.extend(cloud);
        clouds.1 -= 1;
        self.stable.returned.notify_one();
    }
}

pub fn main(subjects: &[Subject]) -> ExitCode {
    let mut arguments = Arguments::from_args();
    // The tests mostly wait.
    arguments.test_threads.get_or_insert(8);
    let mut trials = Vec::new();
    for subject in subjects {
        let (clouds, returned, baseline) = Default::default();
        let stable = Arc::new(Stable { subject: *subject, clouds, returned, baseline });
        let named = cases::all().into_iter().chain(sweep::all()).chain(changes::all());
        trials.extend(named.map(|(name, test)| {
            let stable = Arc::clone(&stable);
            Trial::ignorable_test(format!("{}::{name}", subject.name), move || Ok(test(&stable)))
                .with_ignored_flag(subject.needs_lab)
        }));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

type Test = Box<dyn FnOnce(&Stable) -> Completion + Send>;
