use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remuda_clouds::{Clouds, KINDS};
use remuda_control::jobs::Submission;
use remuda_control::keeper::{self, KeeperLaunch};
use remuda_control::workdir::Taking;
use remuda_control::{Change, Control, Draft, Keep, OperationKind};
use remuda_core::Environment;
use remuda_core::load::Loader;
use remuda_core::spec::{self, LoadError};
use remuda_engine::{Interrupt, Report, Runtime, Task};
use remuda_ledger::Ledger;
use tokio::sync::{oneshot, watch};

use crate::listener::{Events, Listener};
use crate::{Error, ErrorKind, Event, Job, JobRequest, Node};

/// A checked fleet file, and the means to bring it up and down.
///
/// Credentials and the default ledger are found as the command finds them, from the environment
/// as it was when the fleet was loaded.
#[derive(Clone)]
pub struct Fleet {
    spec: spec::Fleet,
    environment: Environment,
    /// The path of its file.
    source: Option<String>,
    state: Option<PathBuf>,
    /// The `remuda` program, if it is to start background keepers.
    keeper: Option<PathBuf>,
    listener: Listener,
}

impl Fleet {
    /// Reads and checks a fleet file. It calls no cloud.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let source = remuda_control::source_of(path.as_ref());
        Ok(Self { source, ..Self::new(|loader| loader.load(path.as_ref()))? })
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
        let listener = Listener(Arc::new(|_| {}));
        Ok(Self { spec, environment, source: None, state: None, keeper: None, listener })
    }

    /// Uses this ledger, as `--state` does: a file, or a `postgres://` URL.
    #[must_use]
    pub fn with_state(self, path: impl Into<PathBuf>) -> Self {
        Self { state: Some(path.into()), ..self }
    }

    /// Has the `remuda` program at this path start a background keeper, as the command does, when
    /// the fleet has a limit, a job, a [`run`](Self::run) or an unfinished teardown. Without one, `ttl`,
    /// `budget.total` and `idle` hold only during a `run`, or under a server.
    #[must_use]
    pub fn with_keeper(self, remuda: impl Into<PathBuf>) -> Self {
        Self { keeper: Some(remuda.into()), ..self }
    }

    /// Calls `listener` with each event as it happens, on a thread of its own. A call returns only
    /// once the listener has had all of its events.
    #[must_use]
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { listener: Listener(Arc::new(listener)), ..self }
    }

    /// Creates, starts, updates, repairs and removes nodes until the fleet is as its file says, and
    /// returns them.
    ///
    /// Like `remuda up --yes`, it replaces a node that cannot be updated in place, as after a
    /// change of type. That erases the node's disks but the volumes marked `keep`.
    ///
    /// After an error, nodes that did become ready are still up. Dropping the future is as safe as
    /// a crash: all that was asked for is on record, and the next `up` or `down` deals with it.
    pub async fn up(&self) -> Result<Vec<Node>, Error> {
        self.apply_change(self.up_change()).await.map(Node::all_of)
    }

    /// Stops the pools and nodes with these names, or with none all of them, and keeps their disks.
    ///
    /// If one of them cannot be stopped, the error is [`ErrorKind::BadInput`] and none is. Some
    /// clouds bill a stopped machine in full, and some erase its scratch disks.
    pub async fn stop(&self, nodes: &[&str]) -> Result<(), Error> {
        self.apply_change(Change::task(&self.spec.name, Task::Stop { nodes: owned(nodes) }))
            .await
            .map(drop)
    }

    /// Starts the stopped nodes among these pools and nodes, or with none all of them. It buys
    /// nothing, and returns all of the fleet's nodes that are ready, whose addresses may be new.
    pub async fn start(&self, nodes: &[&str]) -> Result<Vec<Node>, Error> {
        self.apply_change(Change::task(&self.spec.name, Task::Start { nodes: owned(nodes) }))
            .await
            .map(Node::all_of)
    }

    /// Gives everything back but the volumes marked `keep`, and returns once the clouds confirm it.
    pub async fn down(&self) -> Result<(), Error> {
        let keep = Keep::AsIn(Box::new(self.spec.clone()));
        self.apply_change(Change { keep, ..Change::down(&self.spec.name) }).await.map(drop)
    }

    /// Brings the fleet up, runs `work` on its nodes, and brings the fleet down however that ends.
    ///
    /// Meanwhile it renews leases and enforces the fleet's limits. If one ends the fleet, `work` is
    /// dropped and the error says why.
    ///
    /// If the future is dropped or `work` panics, the teardown goes on in the background, and the
    /// runtime waits for it when it shuts down. If the process dies first, a server,
    /// `remuda reap` or a [keeper](Self::with_keeper) finishes it.
    pub async fn run<T, F: Future<Output = T>>(
        &self,
        work: impl FnOnce(Vec<Node>) -> F,
    ) -> Result<T, Error> {
        let (nodes_sender, nodes) = oneshot::channel();
        let (in_scope, scope_ended) = oneshot::channel();
        let fleet = self.clone();
        // A blocking task is the one kind that a runtime does not abandon at shutdown.
        let mut lifecycle = tokio::task::spawn_blocking(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| Error::new(ErrorKind::Failed, error))?;
            runtime.block_on(async {
                let events = fleet.listener.relay();
                let result = fleet.run_scope(nodes_sender, scope_ended, events.sender()).await;
                events.finish().await;
                result
            })
        });
        let working = async { Some(work(nodes.await.ok()?).await) };
        let (result, ended) = tokio::select! {
            result = working => (result, None),
            ended = &mut lifecycle => (None, Some(ended)),
        };
        drop(in_scope);
        let ended = match ended {
            Some(ended) => ended,
            None => lifecycle.await,
        };
        ended.map_err(|error| Error::new(ErrorKind::Leftovers, error))??;
        result.ok_or_else(|| Error::new(ErrorKind::Failed, "the fleet did not come up"))
    }

    /// Queues a job, and returns once the fleet is up for it. The job runs in the `workdir` as it is
    /// now, and goes on if this program ends.
    ///
    /// The queue moves on under a [keeper](Self::with_keeper) or a server, and else only during
    /// [`Job::wait`]. Like [`up`](Self::up), this applies a fleet file that has changed.
    pub async fn submit(&self, request: JobRequest) -> Result<Job, Error> {
        let (control, name) = (self.control().await?, &self.spec.name);
        let (file, taking) =
            (Some((self.spec.clone(), self.source.clone())), Taking::new(&self.environment));
        let prepared = control.prepare_job(name, file, request.finish()?, Some(taking)).await;
        let Submission { request, fleet, mut up } = prepared.map_err(Error::of_control)?;
        let relay = self.listener.relay();
        let submitting = async {
            let mut events = relay.sender();
            if let Some(draft) = &mut up {
                validate_and_store(draft, &mut events).await?;
            }
            let id = control.submit(&fleet, &request, None).await.map_err(Error::of_control)?;
            if let Some(draft) = up
                && let Err(error) =
                    self.apply(draft, true, watch::channel(Interrupt::None).1, events.clone()).await
            {
                let _ = control.fail_waiting_jobs(name, Some(id), &error.to_string()).await;
                // With `down`, the job's failure ends the fleet.
                let _ = control.wait_for_job(id, Arc::new(events)).await;
                return Err(error);
            }
            self.ensure_keeper(&control, KeeperLaunch::WithSecrets(name)).await?;
            control.step_jobs(name, None, Arc::new(drop)).await.map_err(Error::of_control)?;
            Ok(id)
        };
        let id = submitting.await;
        relay.finish().await;
        Ok(Job::new(control, id?, self.listener.clone()))
    }

    /// A job that was submitted earlier, by any program or command.
    pub async fn job(&self, id: i64) -> Result<Job, Error> {
        let job = Job::new(self.control().await?, id, self.listener.clone());
        job.status().await.map(|_| job)
    }

    /// Brings the fleet up, and brings it down when the scope of a [`run`](Self::run) ends.
    async fn run_scope(
        &self,
        nodes: oneshot::Sender<Vec<Node>>,
        mut scope_ended: oneshot::Receiver<()>,
        mut events: Events,
    ) -> Result<(), Error> {
        let mut draft = self.draft(self.up_change()).await?;
        // Validation comes before the promise of a teardown, so that a refusal brings down no fleet
        // that is up already.
        let scope = loop {
            validate(&mut draft, &mut events).await?;
            if let Some(scope) = draft.store_in_scope().await.map_err(Error::of_control)? {
                break scope;
            }
        };
        let (interrupt, interrupts) = watch::channel(Interrupt::None);
        let mut up = std::pin::pin!(self.apply(draft, true, interrupts, events.clone()));
        let mut came_up = tokio::select! {
            report = &mut up => report.map(|report| _ = nodes.send(Node::all_of(report))),
            _ = &mut scope_ended => {
                interrupt.send_replace(Interrupt::RollBack);
                up.await.map(drop)
            }
        };
        if came_up.is_ok() && !scope_ended.is_terminated() {
            came_up = scope.during(scope_ended, Arc::new(events.clone())).await.map(drop).map_err(
                |reason| {
                    Error::new(ErrorKind::Failed, format!("the fleet was brought down: {reason}"))
                },
            );
        }
        let teardown = scope.begin_teardown().await.map_err(|error| {
            let name = &self.spec.name;
            let message = format!("{error}\nThe fleet is still up; run: remuda down {name}");
            Error::new(ErrorKind::Leftovers, message)
        })?;
        if let Some(draft) = teardown {
            self.apply(draft, false, watch::channel(Interrupt::None).1, events).await?;
            let _ = scope.end().await;
        }
        // Whatever the failure left, the teardown has removed.
        came_up.map_err(|error| match error.kind() {
            ErrorKind::Leftovers => Error::new(ErrorKind::Failed, error),
            _ => error,
        })
    }

    fn up_change(&self) -> Change {
        Change::up(self.spec.clone(), self.source.clone())
    }

    async fn apply_change(&self, change: Change) -> Result<Report, Error> {
        let relay = self.listener.relay();
        let applying = async {
            let (mut draft, mut events) = (self.draft(change).await?, relay.sender());
            validate_and_store(&mut draft, &mut events).await?;
            let goal = draft.goal();
            let is_limited = !goal.aim.is_down() && keeper::has_limit(&goal.fleet);
            self.apply(draft, is_limited, watch::channel(Interrupt::None).1, events).await
        };
        let result = applying.await;
        relay.finish().await;
        result
    }

    async fn control(&self) -> Result<Control, Error> {
        let location = remuda_ledger::locate(self.state.as_deref(), &self.environment);
        let ledger =
            Ledger::open(location.map_err(Error::bad_input)?).await.map_err(Error::of_ledger)?;
        let runtime = Runtime::new(Arc::new(Clouds(self.environment.clone())));
        Ok(Control::new(ledger, runtime, self.environment.clone()))
    }

    async fn draft(&self, change: Change) -> Result<Draft, Error> {
        let change = Change { file: Some(self.spec.clone()), ..change };
        self.control().await?.draft(change).await.map_err(Error::of_control)
    }

    /// Applies a stored draft. If a keeper `is_needed`, it is started before anything is bought.
    async fn apply(
        &self,
        draft: Draft,
        is_needed: bool,
        interrupts: watch::Receiver<Interrupt>,
        mut events: Events,
    ) -> Result<Report, Error> {
        let (control, name) = (draft.control.clone(), &self.spec.name);
        let is_up = draft.change.kind().is_some_and(OperationKind::is_up);
        let launch = if is_up { KeeperLaunch::WithSecrets(name) } else { KeeperLaunch::Of(name) };
        if is_needed {
            self.ensure_keeper(&control, launch).await?;
        }
        let report = draft.apply(interrupts, &mut events).await;
        if self.keeper.is_some() && control.needs_keeper(name).await {
            // The report matters more, and says what is left.
            let _ = self.ensure_keeper(&control, launch).await;
        }
        Error::unless_done(report)
    }

    async fn ensure_keeper(
        &self,
        control: &Control,
        launch: KeeperLaunch<'_>,
    ) -> Result<(), Error> {
        let (Some(program), name) = (&self.keeper, &self.spec.name) else { return Ok(()) };
        if control.keepers_of(name).await.is_empty() {
            launch.start(control, program).await.map_err(|error| {
                Error::new(ErrorKind::Failed, format!("cannot start a background keeper: {error}"))
            })?;
        }
        Ok(())
    }
}

async fn validate(draft: &mut Draft, events: &mut Events) -> Result<(), Error> {
    draft.check_tools().map_err(Error::bad_input)?;
    draft.validate(events).await.map_err(Error::bad_input)
}

async fn validate_and_store(draft: &mut Draft, events: &mut Events) -> Result<(), Error> {
    loop {
        validate(draft, events).await?;
        if draft.store().await.map_err(Error::of_control)? {
            return Ok(());
        }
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
