//! Runs the scripts on the hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

use remuda_bootstrap::{END_PROCESSES, shell};
use remuda_driver_kit::prelude::*;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::report::Report;

const COMMON: &str = include_str!("scripts/common.sh");
const SURVEY: &str = include_str!("scripts/survey.sh");
const REMOVE: &str = include_str!("scripts/remove.sh");
pub const CLAIM: &[&str] = &[END_PROCESSES, REMOVE, include_str!("scripts/claim.sh")];
pub const RELEASE: &[&str] = &[END_PROCESSES, REMOVE, include_str!("scripts/release.sh")];

/// Limits the logins at once, since by default a jump host starts to drop them at ten.
static LOGINS: Semaphore = Semaphore::const_new(8);
/// For how long a script counts among those, so that silent hosts do not hold up the others.
const LOGIN_TIME: Duration = Duration::from_secs(1);
const SURVEY_TIMEOUT: Duration = Duration::from_secs(30);
/// A host that has timed out is not surveyed again for this many times as long as that took.
const REST_FACTOR: u32 = 4;
const SLOW_FAILURE: Duration = Duration::from_secs(5);

pub struct Hosts {
    pub ssh: Ssh,
    dir: String,
    notes: Mutex<Notes>,
}

/// What this process has learnt of the hosts.
#[derive(Default)]
pub struct Notes {
    /// The hosts that a create should try last.
    pub taken: BTreeSet<String>,
    /// The ids of the nodes whose hosts have confirmed their removal.
    pub released: BTreeSet<String>,
    /// The hosts that have timed out, with the time of their next survey.
    silent: BTreeMap<String, (Instant, CloudError)>,
}

impl Hosts {
    pub fn new(environment: &Environment, dir: &str) -> Self {
        Self { ssh: Ssh::lent(environment), dir: dir.to_owned(), notes: Mutex::default() }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks a host for its nodes, and whether any of `folders` may be there without a claim.
    pub async fn survey(&self, host: &str, folders: &[&str]) -> Result<Report> {
        self.ask(host, "with_hardware=", folders).await
    }

    pub async fn survey_with_hardware(&self, host: &str) -> Result<Report> {
        self.ask(host, "with_hardware=yes", &[]).await
    }

    async fn ask(&self, host: &str, setting: &str, folders: &[&str]) -> Result<Report> {
        let began = Instant::now();
        let silent = self.notes().silent.get(host).cloned();
        if let Some((_, error)) = silent.filter(|(until, _)| began < *until) {
            return Err(error);
        }
        let report = self.run(host, &[setting, SURVEY], folders, SURVEY_TIMEOUT).await;
        let report = report.and_then(|report| match report.refusal() {
            Some(why) => Err(invalid(format!("{host}: {why}"))),
            None => Ok(report),
        });
        let (mut notes, took) = (self.notes(), began.elapsed());
        match &report {
            Ok(report) if !report.is_claimed() && report.defect().is_none() => {
                notes.taken.remove(host)
            }
            _ => notes.taken.insert(host.to_owned()),
        };
        if let Some(error) = report.as_ref().err().filter(|_| took > SLOW_FAILURE) {
            let until = Instant::now() + took * REST_FACTOR;
            notes.silent.insert(host.to_owned(), (until, error.clone()));
        }
        report
    }

    /// Runs a script. `Busy` means that it has not been seen to end.
    pub async fn run(
        &self,
        host: &str,
        parts: &[&str],
        arguments: &[&str],
        limit: Duration,
    ) -> Result<Report> {
        let (dir, arguments) = (shell::quote(&self.dir), shell::line(arguments.iter().copied()));
        let code = shell::joined(&[&[COMMON], parts].concat());
        let script = format!("dir={dir}\nset -- {arguments}\n{code}");
        let permit = LOGINS.acquire().await;
        let mut running = pin!(timeout(limit, self.ssh.run_on(host, &script)));
        let early = timeout(LOGIN_TIME, &mut running).await;
        drop(permit);
        let ended = match early {
            Ok(ended) => ended,
            Err(_) => running.await,
        };
        let late = |_| busy(format!("{host} has not answered within {}s", limit.as_secs()));
        let report = Report::read(&ended.map_err(late)??)
            .ok_or_else(|| busy(format!("{host} has not run Remuda's script to its end")))?;
        self.notes().silent.remove(host);
        Ok(report)
    }
}
