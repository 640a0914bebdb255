//! What most commands need: the fleet file, the ledger, and the user's consent.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remuda_clouds::{Clouds, KINDS};
use remuda_core::Environment;
use remuda_core::spec::{Fleet, Loader};
use remuda_core::state::{Aim, Goal};
use remuda_core::store::Store;
use remuda_engine::{Interrupt, Runtime, Session};
use remuda_ledger::{Ledger, Location};
use tokio::sync::watch;

use super::args::Options;
use super::exit::{Exit, Failure};
use super::progress::Warnings;
use super::{output, signals};

const DEFAULT_FILES: [&str; 3] = ["remuda.yaml", "remuda.yml", "remuda.json"];

pub struct Context {
    pub options: Options,
    pub environment: Environment,
    pub runtime: Runtime,
    pub interrupts: watch::Receiver<Interrupt>,
}

/// Whether a command that names no fleet may take the ledger's only one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    Allowed,
    Forbidden,
}

impl Context {
    pub fn new(options: Options) -> Result<Self, Failure> {
        let environment = Environment::of_process();
        let runtime = Runtime::new(Arc::new(Clouds(environment.clone())));
        Ok(Self {
            options,
            environment,
            runtime,
            interrupts: signals::listen().map_err(Failure::failed)?,
        })
    }

    pub fn loader(&self) -> Loader<'_> {
        Loader { kinds: KINDS, environment: &self.environment }
    }

    pub fn file_path(&self) -> PathBuf {
        let present = || DEFAULT_FILES.into_iter().find(|name| Path::new(name).exists());
        self.options.file.clone().unwrap_or_else(|| present().unwrap_or(DEFAULT_FILES[0]).into())
    }

    pub fn file(&self) -> Result<Fleet, Failure> {
        Ok(self.loader().load(&self.file_path())?)
    }

    /// The file, whose pools may have faults if it is that of a `known` fleet.
    pub fn file_of(&self, known: &[String]) -> Result<Fleet, Failure> {
        self.file().or_else(|failure| {
            let unchecked = self.loader().load_unchecked(&self.file_path()).ok();
            unchecked.filter(|fleet| known.contains(&fleet.name)).ok_or(failure)
        })
    }

    /// The file, for a command that would create its nodes and so needs their secrets.
    pub fn file_to_launch(&self) -> Result<Fleet, Failure> {
        let fleet = self.file()?;
        fleet.check_secrets(&self.environment)?;
        Ok(fleet)
    }

    /// `None` if no file was named and the default one is not there.
    pub fn optional_file(&self) -> Result<Option<Fleet>, Failure> {
        self.has_file().then(|| self.file()).transpose()
    }

    fn has_file(&self) -> bool {
        self.options.file.is_some() || self.file_path().exists()
    }

    pub fn locate(&self, ledger: Option<&Path>) -> Result<Location, Failure> {
        remuda_ledger::locate(ledger, &self.environment).map_err(Failure::bad_input)
    }

    /// A dry run creates no ledger.
    pub async fn ledger(&self, dry_run: bool) -> Result<Ledger, Failure> {
        let place = self.locate(self.options.state.as_deref())?;
        let ledger =
            if dry_run { Ledger::open_or_empty(place).await? } else { Ledger::open(place).await? };
        for fleet in ledger.broken_runs().await? {
            output::warn(format!(
                "a `remuda run` of fleet `{fleet}` ended before its teardown did, and its machines \
                 may still be billed. To finish it, run: remuda down {fleet}"
            ));
        }
        Ok(ledger)
    }

    /// The goal that is on record for the named fleet or the file's. For a file that was never
    /// brought up, it is to stay down.
    pub async fn stored_goal(
        &self,
        ledger: &Ledger,
        name: Option<&str>,
        guess: Guess,
    ) -> Result<Goal, Failure> {
        let known = ledger.fleet_names().await?;
        let (name, file) = self.choose_fleet(&known, name, guess, || self.file_of(&known))?;
        let stored = ledger.fleet(&name).load().await?.goal_with(file.as_ref());
        let goal = stored.or(file.map(|fleet| Goal::new(fleet, Aim::Down)));
        goal.ok_or_else(|| Failure::unknown("recorded fleet", &name, []))
    }

    /// The name of the fleet that a command means, and its file if that had to be read.
    pub fn choose_fleet(
        &self,
        known: &[String],
        name: Option<&str>,
        guess: Guess,
        read_file: impl Fn() -> Result<Fleet, Failure>,
    ) -> Result<(String, Option<Fleet>), Failure> {
        let is_known = name.is_some_and(|name| known.iter().any(|known| known == name));
        let offer_names = |failure: Failure| match guess == Guess::Forbidden && !known.is_empty() {
            true => {
                failure.hint(format!("no file is needed to name a fleet: {}", known.join(", ")))
            }
            false => failure,
        };
        let file = match is_known && self.options.file.is_none() {
            true => None,
            false => self.has_file().then(&read_file).transpose().map_err(offer_names)?,
        };
        let name = match (name, &file, known) {
            (Some(name), ..) => name.to_owned(),
            (None, Some(file), _) => file.name.clone(),
            (None, None, [only]) if guess == Guess::Allowed => only.clone(),
            (None, None, []) => {
                return Err(read_file().err().unwrap_or_else(|| Failure::bad_input("no fleet")));
            }
            (None, None, _) => {
                let failure =
                    Failure::bad_input("there is no remuda.yaml here to say which fleet is meant");
                return Err(
                    failure.hint(format!("name a file with -f, or a fleet: {}", known.join(", ")))
                );
            }
        };
        let file = file.filter(|file| file.name == name);
        match file.is_some() || known.contains(&name) {
            true => Ok((name, file)),
            false => {
                Err(Failure::unknown("recorded fleet", &name, known.iter().map(String::as_str)))
            }
        }
    }

    pub async fn session(&self, ledger: &Ledger, goal: Goal) -> Result<Session, Failure> {
        let store = Box::new(ledger.fleet(&goal.fleet.name));
        Ok(Session::open(store, goal, self.runtime.clone()).await?)
    }

    /// A stored fleet, as its clouds show it now.
    pub async fn surveyed(&self, ledger: &Ledger, name: Option<&str>) -> Result<Session, Failure> {
        let goal = self.stored_goal(ledger, name, Guess::Allowed).await?;
        let mut session = self.session(ledger, goal).await?.following().without_new_nodes();
        session.survey(&mut Warnings).await;
        Ok(session)
    }

    pub fn is_interrupted(&self) -> bool {
        *self.interrupts.borrow() != Interrupt::None
    }

    /// For work that changes nothing, and so can simply be dropped.
    pub async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            result = work => result,
            () = signals::reached(self.interrupts.clone(), Interrupt::RollBack) => {
                Err(Failure::new(Exit::INTERRUPTED, "interrupted"))
            }
        }
    }

    /// Shows what is about to happen and asks, unless `--yes` has answered.
    pub async fn confirm(&self, description: &str) -> Result<(), Failure> {
        if self.options.yes {
            return Ok(());
        }
        output::say(description);
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            let failure =
                Failure::bad_input("this needs confirmation, and there is no terminal to ask on");
            return Err(failure.hint("add --yes to go ahead"));
        }
        let _ = write!(io::stderr(), "Go ahead? [y/N] ");
        let reading = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok());
        let answer = self.unless_interrupted(async { Ok(reading.await.ok().flatten()) }).await?;
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::bad_input("not confirmed; nothing was changed")),
        }
    }
}
