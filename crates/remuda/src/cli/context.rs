//! What most commands need: the fleet file, the ledger, and the user's consent.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use remuda_clouds::{Clouds, KINDS};
use remuda_control::workdir::Taking;
use remuda_control::{Change, Control, Edit};
use remuda_core::load::Loader;
use remuda_core::spec::{Cloud, Fleet};
use remuda_core::state::{Aim, Goal};
use remuda_core::store::{Snapshot, Store};
use remuda_core::{Environment, console};
use remuda_engine::{Interrupt, RunKind, Runtime, Session};
use remuda_ledger::{FleetStore, Ledger, Location};
use tokio::sync::watch;

use super::args::Options;
use super::exit::{Exit, Failure};
use super::progress::Warnings;
use super::{fleets, keeper, output, signals};

const DEFAULT_FILES: [&str; 3] = ["remuda.yaml", "remuda.yml", "remuda.json"];

pub struct Context {
    pub options: Options,
    pub environment: Environment,
    pub runtime: Runtime,
    pub interrupts: watch::Receiver<Interrupt>,
    /// The path of this program. It is read at the start, since after an upgrade the system names
    /// the deleted file.
    pub program: PathBuf,
    /// The values of `--var`, which replace those of the fleet file.
    pub vars: Vec<(String, String)>,
    restart: Restart,
    /// Set once the command has opened its ledger.
    opened: OnceLock<Control>,
}

/// When a command starts the background keepers that have died.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    AtOnce,
    /// While its work is under way, since that is often shorter than the wait would be.
    Meanwhile,
    /// At its end, since the command may be about to move the limit that a keeper would enforce.
    Afterwards,
    Never,
}

/// Whether a command that names no fleet may take the ledger's only one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    Allowed,
    Forbidden,
}

impl Context {
    pub fn new(options: Options, restart: Restart) -> Result<Self, Failure> {
        let environment = Environment::of_process();
        let runtime = Runtime::new(Arc::new(Clouds(environment.clone())));
        Ok(Self {
            options,
            environment,
            runtime,
            interrupts: signals::listen().map_err(Failure::failed)?,
            program: std::env::current_exe().unwrap_or_else(|_| "remuda".into()),
            vars: Vec::new(),
            restart,
            opened: OnceLock::new(),
        })
    }

    pub fn loader(&self) -> Loader<'_> {
        Loader { kinds: KINDS, environment: &self.environment }
    }

    pub fn file_path(&self) -> PathBuf {
        let present = || DEFAULT_FILES.into_iter().find(|name| Path::new(name).exists());
        self.options.file.clone().unwrap_or_else(|| present().unwrap_or(DEFAULT_FILES[0]).into())
    }

    /// The file's path as a goal stores it.
    pub fn source(&self) -> Option<String> {
        remuda_control::source_of(&self.file_path())
    }

    pub fn file(&self) -> Result<Fleet, Failure> {
        Ok(self.loader().load_with_vars(&self.file_path(), &self.vars)?)
    }

    /// The fleet file. If it is that of a `known` fleet, mistakes in its pools are tolerated.
    pub fn file_of(&self, known: &[String]) -> Result<Fleet, Failure> {
        self.file().or_else(|failure| {
            let unchecked = self.loader().load_unchecked(&self.file_path()).ok();
            unchecked.filter(|fleet| known.contains(&fleet.name)).ok_or(failure)
        })
    }

    /// The fleet file, for a command that would create its nodes and so needs their secrets.
    pub fn file_to_launch(&self) -> Result<Fleet, Failure> {
        let fleet = self.file()?;
        fleet.check_secrets(&self.environment)?;
        Ok(fleet)
    }

    /// How to take snapshots of workdirs, with their progress on stderr.
    pub fn taking(&self, is_dry_run: bool) -> Taking {
        let mut taking = Taking::new(&self.environment);
        (taking.is_dry_run, taking.progress) = (is_dry_run, Arc::new(output::say));
        taking
    }

    /// The fleet file. `None` if no file was named and the default one is not there.
    pub fn optional_file(&self) -> Result<Option<Fleet>, Failure> {
        self.has_file().then(|| self.file()).transpose()
    }

    pub fn has_file(&self) -> bool {
        self.options.file.is_some() || self.file_path().exists()
    }

    pub fn locate(&self, ledger: Option<&Path>) -> Result<Location, Failure> {
        remuda_ledger::locate(ledger, &self.environment).map_err(Failure::bad_input)
    }

    /// Opens the ledger. A dry run creates none.
    pub async fn open(&self, dry_run: bool) -> Result<Control, Failure> {
        let location = self.locate(self.options.state.as_deref())?;
        let ledger = if dry_run {
            Ledger::open_or_empty(location).await?
        } else {
            Ledger::open(location).await?
        };
        Ok(self.control_of(ledger))
    }

    pub fn control_of(&self, ledger: Ledger) -> Control {
        Control::new(ledger, self.runtime.clone(), self.environment.clone())
    }

    /// Like [`open`](Self::open), but the first call also warns of abandoned runs and failing
    /// keepers.
    pub async fn control(&self, dry_run: bool) -> Result<Control, Failure> {
        if let Some(opened) = self.opened.get().filter(|it| it.ledger.is_stored()) {
            return Ok(opened.clone());
        }
        let control = self.open(dry_run).await?;
        if self.restart != Restart::Meanwhile {
            self.look_after(&control).await?;
        }
        let _ = self.opened.set(control.clone());
        Ok(control)
    }

    async fn look_after(&self, control: &Control) -> Result<(), Failure> {
        for fleet in control.ledger.abandoned_runs().await? {
            output::warn(format!(
                "a `remuda run` of fleet `{fleet}` ended before its teardown did, and its machines \
                 may still be billed. To finish it, run: remuda down {fleet}"
            ));
        }
        let keepers = control.ledger.keepers().await?;
        keeper::show_complaints(&keepers);
        if matches!(self.restart, Restart::AtOnce | Restart::Meanwhile) {
            if keepers.iter().any(|it| !it.is_running) {
                keeper::restart_dead(self, control, None).await;
            }
            keeper::stand_in(self, control).await;
        }
        Ok(())
    }

    /// Runs `work` beside what [`control`](Self::control) has left out for [`Restart::Meanwhile`].
    pub async fn meanwhile<T>(&self, work: impl Future<Output = T>) -> T {
        let looking = async { self.look_after(self.opened.get()?).await.ok() };
        tokio::join!(work, looking).0
    }

    pub async fn ledger(&self, dry_run: bool) -> Result<Ledger, Failure> {
        Ok(self.control(dry_run).await?.ledger)
    }

    /// Restarts dead keepers if that was put off. It is called after every command, even a failed
    /// one.
    pub async fn finish(&self) {
        if let Some(control) = self.opened.get().filter(|_| self.restart == Restart::Afterwards) {
            keeper::restart_dead(self, control, None).await;
            keeper::stand_in(self, control).await;
        }
    }

    pub fn is_billed(&self, cloud: &Cloud) -> bool {
        self.runtime.connector.open(cloud).is_ok_and(|driver| driver.capabilities().billed)
    }

    /// A change to the named fleet or the file's.
    pub async fn change(
        &self,
        control: &Control,
        name: Option<&str>,
        guess: Guess,
        edit: Edit,
    ) -> Result<Change, Failure> {
        let (name, file) = self.recorded_fleet(control, name, guess).await?;
        Ok(Change { file, ..Change::new(&name, edit) })
    }

    /// Like [`choose_fleet`](Self::choose_fleet), but it reports a fleet that the ledger has never
    /// had.
    async fn recorded_fleet(
        &self,
        control: &Control,
        name: Option<&str>,
        guess: Guess,
    ) -> Result<(String, Option<Fleet>), Failure> {
        let known = control.ledger.fleet_names().await?;
        let (name, file) = self.choose_fleet(&known, name, guess, || self.file_of(&known))?;
        if !known.contains(&name) {
            fleets::report_unknown_fleet(
                self,
                &name,
                file.is_some(),
                &fleets::list(control).await?,
            )?;
        }
        Ok((name, file))
    }

    /// What is stored of the named fleet or the file's, and its goal. For a file that was never
    /// brought up, the goal is to stay down.
    async fn stored(
        &self,
        ledger: &Ledger,
        name: Option<&str>,
    ) -> Result<(FleetStore, Snapshot, Goal), Failure> {
        let (name, file) =
            self.recorded_fleet(&self.control_of(ledger.clone()), name, Guess::Allowed).await?;
        let mut store = ledger.fleet(&name);
        let snapshot = store.load().await?;
        let goal =
            snapshot.goal_with(file.as_ref()).or(file.map(|fleet| Goal::new(fleet, Aim::Down)));
        Ok((store, snapshot, goal.ok_or_else(|| Failure::unknown("recorded fleet", &name, []))?))
    }

    pub async fn stored_goal(&self, ledger: &Ledger, name: Option<&str>) -> Result<Goal, Failure> {
        self.stored(ledger, name).await.map(|(.., goal)| goal)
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
        Ok((name, file))
    }

    pub async fn session(&self, ledger: &Ledger, goal: Goal) -> Result<Session, Failure> {
        Ok(self.control_of(ledger.clone()).session(goal).await?)
    }

    /// A session of a stored fleet, which has not asked its clouds yet.
    pub async fn recorded(&self, ledger: &Ledger, name: Option<&str>) -> Result<Session, Failure> {
        let (store, snapshot, goal) = self.stored(ledger, name).await?;
        let session = Session::new(Box::new(store), snapshot, goal, self.runtime.clone())?;
        Ok(session.with_kind(RunKind::Maintain))
    }

    /// A session of a stored fleet, refreshed from its clouds.
    pub async fn refreshed(&self, ledger: &Ledger, name: Option<&str>) -> Result<Session, Failure> {
        let mut session = self.recorded(ledger, name).await?;
        session.refresh(&mut Warnings).await;
        Ok(session)
    }

    pub fn is_interrupted(&self) -> bool {
        *self.interrupts.borrow() != Interrupt::None
    }

    /// Runs `work` until an interrupt drops it, so it must change nothing.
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
        console::message("Go ahead? [y/N] ");
        let reading = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok());
        let answer = self.unless_interrupted(async { Ok(reading.await.ok().flatten()) }).await?;
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::bad_input("not confirmed; nothing was changed")),
        }
    }
}
