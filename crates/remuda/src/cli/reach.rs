//! The nodes that a command names, and the connection to each.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use remuda_core::driver::{Access, Host};
use remuda_core::spec::Slot;
use remuda_engine::{NodeState, NodeStatus, Session};
use remuda_ledger::Ledger;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Mutex;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::loss::NodeLosses;
use super::progress::Warnings;
use super::{output, render};

/// The pause between two connections through a jump host, which drops some once ten are logging in.
const JUMP_GAP: Duration = Duration::from_millis(150);

/// A fleet's nodes, and how to reach them.
pub struct Nodes {
    pub fleet: String,
    /// Every node that is not being deleted.
    pub all: Vec<NodeStatus>,
    hosts: BTreeMap<String, Host>,
    session: Session,
    ledger: Ledger,
    losses: NodeLosses,
}

impl Nodes {
    /// The nodes as the clouds show them now.
    pub async fn load(context: &Context, fleet: Option<&str>) -> Result<Self, Failure> {
        let loading = async { Ok(Self::recorded(context, fleet).await?.refreshed().await) };
        context.unless_interrupted(loading).await
    }

    /// The nodes, for commands on the pools and nodes in `targets`, or on all if there is none. If
    /// each of those still has its connection, no cloud is asked: that takes longer than a command.
    pub async fn load_for(
        context: &Context,
        fleet: Option<&str>,
        targets: &[&str],
    ) -> Result<Self, Failure> {
        let loading = async {
            let nodes = Self::recorded(context, fleet).await?;
            Ok(match nodes.connected_hosts(targets).await {
                Some(hosts) => Self { hosts, ..nodes },
                None => nodes.refreshed().await,
            })
        };
        context.unless_interrupted(loading).await
    }

    /// The nodes that the ledger has, with no hosts yet.
    async fn recorded(context: &Context, fleet: Option<&str>) -> Result<Self, Failure> {
        let ledger = context.ledger(false).await?;
        let began = context.runtime.clock.now();
        let session = context.recorded(&ledger, fleet).await?;
        let fleet = session.goal().fleet.name.clone();
        ledger.sync_keys(&fleet).await?;
        let losses = NodeLosses::new(ledger.clone(), session.goal().clone(), began);
        Ok(Self { fleet, all: nodes_of(&session), hosts: BTreeMap::new(), session, ledger, losses })
    }

    async fn refreshed(mut self) -> Self {
        self.session.refresh(&mut Warnings).await;
        Self { all: nodes_of(&self.session), hosts: self.session.hosts(), ..self }
    }

    /// The hosts of `targets`, if there are some and all of them are still connected.
    async fn connected_hosts(&self, targets: &[&str]) -> Option<BTreeMap<String, Host>> {
        let mut chosen = if targets.is_empty() { self.working() } else { Vec::new() };
        for target in targets {
            chosen.extend(self.pool_or_one(target).ok()?);
        }
        let recorded = self.session.recorded_hosts();
        let connected = chosen.iter().map(async |node| {
            let access = access(&self.session, &node.cloud).ok()?;
            Some((node.name.clone(), access.still_connected(recorded.get(&node.name)?).await?))
        });
        Option::from_iter(join_all(connected).await).filter(|_| !chosen.is_empty())
    }

    pub fn goal(&self) -> &remuda_core::state::Goal {
        self.session.goal()
    }

    /// The nodes other than `POOL-N-failed` and `POOL-N-new`, which are reached only by name.
    pub fn working(&self) -> Vec<&NodeStatus> {
        let is_regular =
            |node: &&NodeStatus| node.name == Slot::new(&node.pool, node.index).to_string();
        self.all.iter().filter(is_regular).collect()
    }

    /// A pool's working nodes, or `None` if there is no pool of that name with any.
    pub fn of_pool(&self, pool: &str) -> Option<Vec<&NodeStatus>> {
        let nodes: Vec<_> = self.working().into_iter().filter(|node| node.pool == pool).collect();
        (!nodes.is_empty()).then_some(nodes)
    }

    /// A node by its name, or by its pool's if it is the only one there.
    pub fn one(&self, name: &str) -> Result<&NodeStatus, Failure> {
        let names = self.all.iter().map(|node| node.name.as_str());
        match (self.all.iter().find(|node| node.name == name), self.of_pool(name).as_deref()) {
            (Some(node), _) | (None, Some(&[node])) => Ok(node),
            (None, Some([first, ..])) => {
                Err(Failure::bad_input(format!("pool `{name}` has several nodes"))
                    .hint(format!("name one, such as {}", first.name)))
            }
            _ if self.all.is_empty() => {
                Err(Failure::bad_input("the fleet has no nodes")
                    .hint("bring it up with `remuda up`"))
            }
            _ => Err(Failure::unknown("node", name, names)),
        }
    }

    pub fn pool_or_one(&self, name: &str) -> Result<Vec<&NodeStatus>, Failure> {
        self.of_pool(name).map_or_else(|| Ok(vec![self.one(name)?]), Ok)
    }

    /// Prepares a connection to a node, without logging in.
    pub fn connection(&self, node: &NodeStatus) -> Result<Connection<'_>, Failure> {
        let access = access(&self.session, &node.cloud)?;
        if matches!(node.state, NodeState::Stopped | NodeState::Stopping) {
            let (name, fleet) = (&node.name, &self.fleet);
            let cause = render::stop_cause(node).unwrap_or("stopped");
            return Err(Failure::failed(format!(
                "{name} was {cause}. To start it, run: remuda start {name} --fleet {fleet}"
            )));
        }
        let host = self.hosts.get(&node.name).filter(|_| node.state != NodeState::Gone);
        let absent = || Failure::failed(format!("{} is {}", node.name, node.state.as_str()));
        Ok(Connection { access, host: host.ok_or_else(absent)?, losses: &self.losses })
    }

    /// Returns a connection to a node, once a login has succeeded.
    pub async fn log_in(
        &self,
        context: &Context,
        node: &NodeStatus,
    ) -> Result<Connection<'_>, Failure> {
        let connection = self.connect(context, node).await?;
        self.share_pins().await;
        Ok(connection)
    }

    /// Uploads new pins to the ledger. Should this fail, the next command does it.
    async fn share_pins(&self) {
        let _ = self.ledger.sync_keys(&self.fleet).await;
    }

    async fn connect(
        &self,
        context: &Context,
        node: &NodeStatus,
    ) -> Result<Connection<'_>, Failure> {
        let connection = self.connection(node)?;
        let connecting =
            async { connection.access.connect(connection.host).await.map_err(Failure::failed) };
        context.unless_interrupted(connecting).await?;
        Ok(connection)
    }

    /// Logs in to all of `chosen` and works on them at once. The results are in their order.
    pub async fn on_each<'n, T>(
        &'n self,
        context: &Context,
        chosen: &[&'n NodeStatus],
        work: impl AsyncFn(&'n NodeStatus, Result<Connection<'n>, Failure>) -> T,
    ) -> Vec<T> {
        // Each node takes several descriptors.
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

        let gate = Mutex::new(());
        let log_in = async |node| {
            let connection = self.connect(context, node).await?;
            if connection.host.ssh.jump.is_some() {
                let delay = async {
                    let _guard = gate.lock().await;
                    tokio::time::sleep(JUMP_GAP).await;
                    Ok(())
                };
                context.unless_interrupted(delay).await?;
            }
            Ok(connection)
        };
        let results =
            join_all(chosen.iter().map(async |node| work(node, log_in(node).await).await)).await;
        self.share_pins().await;
        results
    }
}

fn nodes_of(session: &Session) -> Vec<NodeStatus> {
    session.status().nodes.into_iter().filter(|node| node.state != NodeState::Deleting).collect()
}

pub fn access<'s>(session: &'s Session, cloud: &str) -> Result<&'s dyn Access, Failure> {
    session.driver(cloud).and_then(|driver| driver.access()).ok_or_else(|| {
        Failure::bad_input(format!("this version cannot reach into the nodes of cloud `{cloud}`"))
    })
}

#[derive(Clone, Copy)]
pub struct Connection<'n> {
    pub access: &'n dyn Access,
    pub host: &'n Host,
    losses: &'n NodeLosses,
}

impl Connection<'_> {
    pub fn command(&self, argv: &[String]) -> Result<Command, Failure> {
        self.access.command(self.host, argv).map_err(Failure::failed)
    }

    /// Says why a command failed, if the cause was the node or the connection.
    pub async fn explain(&self, context: &Context, exit: Exit) -> Exit {
        if exit == Exit::DONE || context.is_interrupted() {
            return exit;
        }
        let diagnosis = async {
            let name = &self.host.name;
            Ok(match self.losses.of(context, name, exit).await {
                Some(loss) => Some(format!("{name} went away under the command: {loss}")),
                None => self.access.diagnose(self.host, exit.0).await.map(|it| it.to_string()),
            })
        };
        if let Ok(Some(error)) = context.unless_interrupted(diagnosis).await {
            output::say(format!("error: {error}"));
        }
        exit
    }
}
