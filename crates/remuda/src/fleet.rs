use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remuda_clouds::{Clouds, KINDS};
use remuda_core::spec::{self, LoadError, Loader};
use remuda_core::state::{Aim, Goal};
use remuda_core::store::Store;
use remuda_core::{Clock, Environment};
use remuda_engine::{Interrupt, Observer, Report, Runtime, Session, Task, keep_up};
use remuda_ledger::Ledger;
use tokio::sync::{oneshot, watch};

use crate::{Error, ErrorKind, Event, Node};

/// A checked fleet file, and the means to bring it up and down.
///
/// Credentials and the default ledger are found as the command finds them, from the environment
/// as it was when the fleet was loaded.
#[derive(Clone)]
pub struct Fleet {
    spec: spec::Fleet,
    environment: Environment,
    state: Option<PathBuf>,
    listener: Listener,
}

#[derive(Clone)]
struct Listener(Arc<dyn Fn(&Event) + Send + Sync>);

impl Observer for Listener {
    fn event(&mut self, event: &remuda_core::Event) {
        (self.0)(&Event::of(event));
    }
}

impl Fleet {
    /// Reads and checks a fleet file. It calls no cloud.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(|loader| loader.load(path.as_ref()))
    }

    /// Checks a fleet given as YAML or JSON. Files that it names are read from the current
    /// directory.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::new(|loader| loader.parse(text, "fleet", Path::new(".")))
    }

    fn new(read: impl FnOnce(Loader) -> Result<spec::Fleet, LoadError>) -> Result<Self, Error> {
        let environment = Environment::of_process();
        let spec =
            read(Loader { kinds: KINDS, environment: &environment }).map_err(Error::bad_input)?;
        Ok(Self { spec, environment, state: None, listener: Listener(Arc::new(|_| {})) })
    }

    /// Uses this ledger, as `--state` does: a file, or a `postgres://` URL.
    #[must_use]
    pub fn with_state(self, path: impl Into<PathBuf>) -> Self {
        Self { state: Some(path.into()), ..self }
    }

    /// Calls `listener` with each event as it happens. The fleet waits for it, so it should be quick.
    #[must_use]
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { listener: Listener(Arc::new(listener)), ..self }
    }

    /// Creates, starts, updates, repairs and removes nodes until the fleet is as its file says, and
    /// returns them.
    ///
    /// Like `remuda up --yes`, it replaces a node that cannot be updated in place, as after a change
    /// of type. That erases the node's disks but the volumes marked `keep`.
    ///
    /// After an error, nodes that did become ready are still up. Dropping the future is as safe as
    /// a crash: all that was asked for is on record, and the next `up` or `down` deals with it.
    pub async fn up(&self) -> Result<Vec<Node>, Error> {
        self.take_over(Aim::Up).await.map(Node::all_of)
    }

    /// Stops the pools and nodes with these names, or with none all of them, and keeps their disks.
    ///
    /// If one of them cannot be stopped, the error is [`ErrorKind::BadInput`] and none is. Some
    /// clouds bill a stopped machine in full, and some erase its scratch disks.
    pub async fn stop(&self, nodes: &[&str]) -> Result<(), Error> {
        self.carry_out(Task::Stop { nodes: owned(nodes) }).await.map(drop)
    }

    /// Starts the stopped nodes among these pools and nodes, or with none all of them. It buys
    /// nothing, and returns all of the fleet's nodes that are ready, whose addresses may be new.
    pub async fn start(&self, nodes: &[&str]) -> Result<Vec<Node>, Error> {
        self.carry_out(Task::Start { nodes: owned(nodes) }).await.map(Node::all_of)
    }

    /// Gives everything back but the volumes marked `keep`, and returns once the clouds confirm it.
    pub async fn down(&self) -> Result<(), Error> {
        self.take_over(Aim::Down).await.map(drop)
    }

    /// Brings the fleet up, runs `work` on its nodes, and brings the fleet down however that ends.
    ///
    /// Meanwhile it renews leases and enforces the fleet's limits. If one ends the fleet, `work` is
    /// dropped and the error says why.
    ///
    /// If the future is dropped or `work` panics, the teardown goes on in the background, and the
    /// runtime waits for it when it shuts down. If the process dies first, the next `remuda`
    /// command says how to finish it.
    pub async fn run<T, F: Future<Output = T>>(
        &self,
        work: impl FnOnce(Vec<Node>) -> F,
    ) -> Result<T, Error> {
        let (nodes_sender, nodes) = oneshot::channel();
        let (in_scope, scope_ended) = oneshot::channel();
        let fleet = self.clone();
        // A blocking task is the one kind that a runtime does not abandon at shutdown.
        let mut keeper = tokio::task::spawn_blocking(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| Error::new(ErrorKind::Failed, error))?;
            runtime.block_on(fleet.attend(nodes_sender, scope_ended))
        });
        let working = async { Some(work(nodes.await.ok()?).await) };
        let (result, ended) = tokio::select! {
            result = working => (result, None),
            ended = &mut keeper => (None, Some(ended)),
        };
        drop(in_scope);
        let ended = match ended {
            Some(ended) => ended,
            None => keeper.await,
        };
        ended.map_err(|error| Error::new(ErrorKind::Leftovers, error))??;
        result.ok_or_else(|| Error::new(ErrorKind::Failed, "the fleet did not come up"))
    }

    /// Has the fleet up until the scope of a [`run`](Self::run) ends.
    async fn attend(
        &self,
        nodes: oneshot::Sender<Vec<Node>>,
        mut scope_ended: oneshot::Receiver<()>,
    ) -> Result<(), Error> {
        let ledger = self.ledger().await?;
        // A refusal comes before the promise, so that it brings down no fleet that is up already.
        let session = self.vetted_session(&ledger, Aim::Up).await?;
        let _promise = ledger.begin_run(&self.spec.name).await.map_err(Error::of_ledger)?;
        let (interrupt, interrupts) = watch::channel(Interrupt::None);
        let mut up = std::pin::pin!(self.converge(session, interrupts));
        let mut alarm = None;
        let mut came_up = tokio::select! {
            report = &mut up => report.map(|report| {
                alarm = report.alarm;
                let _ = nodes.send(Node::all_of(report));
            }),
            _ = &mut scope_ended => {
                interrupt.send_replace(Interrupt::RollBack);
                up.await.map(drop)
            }
        };
        if came_up.is_ok() && !scope_ended.is_terminated() {
            let open = || async { self.session(&ledger, Aim::Up).await.ok() };
            let (clock, mut listener) = (Clock::system(), self.listener.clone());
            tokio::select! {
                _ = scope_ended => {}
                reason = keep_up(open, alarm, &clock, &mut listener) => {
                    let message = format!("the fleet was brought down: {reason}");
                    came_up = Err(Error::new(ErrorKind::Failed, message));
                }
            }
        }
        let name = &self.spec.name;
        let session = self.vetted_session(&ledger, Aim::Down).await.map_err(|error| {
            let message = format!("{error}\nThe fleet is still up; run: remuda down {name}");
            Error::new(ErrorKind::Leftovers, message)
        })?;
        self.converge(session, watch::channel(Interrupt::None).1).await?;
        let _ = ledger.end_run(name).await;
        // Whatever the failure left, the teardown has removed.
        came_up.map_err(|error| match error.kind() {
            ErrorKind::Leftovers => Error::new(ErrorKind::Failed, error),
            _ => error,
        })
    }

    async fn take_over(&self, aim: Aim) -> Result<Report, Error> {
        let ledger = self.ledger().await?;
        let session = self.vetted_session(&ledger, aim).await?;
        let report = self.converge(session, watch::channel(Interrupt::None).1).await?;
        let _ = ledger.supersede_run(&self.spec.name, aim).await;
        Ok(report)
    }

    /// Works on the fleet as it is stored, so that no edit to the file comes along.
    async fn carry_out(&self, task: Task) -> Result<Report, Error> {
        let (ledger, name) = (self.ledger().await?, &self.spec.name);
        let stored = ledger.fleet(name).load().await.map_err(|it| Error::of_opening(it.into()))?;
        let goal = stored.goal_with(Some(&self.spec)).filter(|goal| !goal.aim.is_down());
        let goal = goal.ok_or_else(|| Error::bad_input(format!("fleet `{name}` is down")))?;
        let mut session = self.open(&ledger, goal).await?;
        session.ask(&task).map_err(Error::bad_input)?;
        if matches!(task, Task::Start { .. }) {
            session.check_tools(false).map_err(Error::bad_input)?;
        }
        session.vet(&mut self.listener.clone()).await.map_err(Error::bad_input)?;
        self.converge(session, watch::channel(Interrupt::None).1).await
    }

    async fn ledger(&self) -> Result<Ledger, Error> {
        let place = remuda_ledger::locate(self.state.as_deref(), &self.environment);
        Ledger::open(place.map_err(Error::bad_input)?).await.map_err(Error::of_ledger)
    }

    async fn session(&self, ledger: &Ledger, aim: Aim) -> Result<Session, Error> {
        self.open(ledger, Goal::new(self.spec.clone(), aim)).await
    }

    async fn open(&self, ledger: &Ledger, goal: Goal) -> Result<Session, Error> {
        let store = Box::new(ledger.fleet(&self.spec.name));
        let runtime = Runtime::new(Arc::new(Clouds(self.environment.clone())));
        Session::open(store, goal, runtime).await.map_err(Error::of_opening)
    }

    async fn vetted_session(&self, ledger: &Ledger, aim: Aim) -> Result<Session, Error> {
        if aim == Aim::Up {
            self.spec.check_secrets(&self.environment).map_err(Error::bad_input)?;
        }
        let mut session = self.session(ledger, aim).await?;
        session.check_tools(false).map_err(Error::bad_input)?;
        session.vet(&mut self.listener.clone()).await.map_err(Error::bad_input)?;
        Ok(session)
    }

    async fn converge(
        &self,
        session: Session,
        interrupts: watch::Receiver<Interrupt>,
    ) -> Result<Report, Error> {
        Error::unless_done(session.run(interrupts, &mut self.listener.clone()).await)
    }
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("name", &self.spec.name).finish_non_exhaustive()
    }
}
