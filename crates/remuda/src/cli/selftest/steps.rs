//! The steps of a self-test, from the machine's create until it runs again after a stop.

use std::process::Stdio;
use std::time::Duration;

use remuda_control::{Change, Control, Draft, Edit};
use remuda_core::driver::Feature;
use remuda_engine::{NodeState, Task};

use super::report::{Outcome, TestReport};
use super::subject::{MOUNT, POOL, Stage, Subject, VARIABLE};
use crate::cli::context::Context;
use crate::cli::converge;
use crate::cli::exit::Failure;
use crate::cli::reach::Nodes;

const LONGEST_COMMAND: Duration = Duration::from_secs(120);
const NO_LOGIN: &str = "it needs a login";
/// The file that has to outlast the update and the stop, in the working folder and on the volume.
const FILE: &str = "remuda-selftest";

struct Life<'a> {
    context: &'a Context,
    subject: &'a Subject,
    control: Control,
    /// The id of the machine that was created. No step may replace it.
    machine: Option<String>,
}

type Step = Result<Outcome, Failure>;

/// Takes the steps in order, until one fails. `draft` has been stored.
pub async fn live(context: &Context, subject: &Subject, draft: Draft, report: &mut TestReport) {
    let control = draft.control.clone();
    let up = converge::apply(context, draft).await;
    let node = up.status.nodes.first();
    if let Some(node) = node {
        (report.machine_type, report.hourly_price) = (node.machine_type.clone(), node.hourly_price);
    }
    let life = Life { context, subject, control, machine: node.and_then(|node| node.id.clone()) };
    let was_created = life.machine.is_some() || up.wasted_a_node;
    let mut note = |name, step: Step| {
        let outcome = step.unwrap_or_else(|failure| Outcome::Failed(failure.to_string()));
        report.note(name, outcome) && !context.is_interrupted()
    };
    let ready = match Outcome::of(&up) {
        Outcome::Passed if !subject.logs_in => Outcome::skipped(NO_LOGIN),
        outcome => outcome,
    };
    let _ = note("create", Ok(if was_created { Outcome::Passed } else { Outcome::of(&up) }))
        && note("ready", Ok(ready))
        && note("exec", life.exec().await)
        && note("volume", life.volume().await)
        && note("update", life.update().await)
        && life.stop_and_start(&mut note).await;
}

impl Life<'_> {
    async fn exec(&self) -> Step {
        if !self.subject.logs_in {
            return Ok(Outcome::skipped(NO_LOGIN));
        }
        self.expect_name(&format!("echo \"$1\" >{FILE} && cat {FILE}")).await
    }

    async fn volume(&self) -> Step {
        if !self.subject.supports(Feature::Volumes) {
            return Ok(Outcome::skipped("this kind of cloud has no volumes"));
        }
        if !self.subject.has_volume() {
            return Ok(Outcome::skipped("this kind of cloud has only kept volumes"));
        }
        self.change_to(Stage::WithVolume).await?;
        if !self.subject.mounts() {
            return Ok(Outcome::Passed);
        }
        let script = format!("mountpoint -q {MOUNT} && echo \"$1\" | sudo -n tee {MOUNT}/{FILE}");
        self.expect_name(&script).await
    }

    async fn update(&self) -> Step {
        if !self.subject.updates_in_place() && !self.subject.supports(Feature::Labels) {
            return Ok(Outcome::skipped("nothing of this machine can change in place"));
        }
        self.change_to(Stage::Updated).await?;
        match self.subject.updates_in_place() {
            true => self.expect_name(&format!("echo \"${VARIABLE}\"")).await,
            false => Ok(Outcome::Passed),
        }
    }

    async fn stop_and_start(&self, note: &mut impl FnMut(&'static str, Step) -> bool) -> bool {
        let stop = match self.draft_task(Task::Stop { nodes: Vec::new() }).await {
            Ok(stop) => stop,
            // The ledger alone refuses only a machine that cannot stop.
            Err(remuda_control::Error::Invalid(why)) => {
                let skip = || Ok(Outcome::Skipped(why.message.clone()));
                return note("stop", skip()) && note("start", skip());
            }
            Err(error) => return note("stop", Err(error.into())),
        };
        let stopped = self.apply(stop, NodeState::Stopped).await;
        note("stop", stopped.map(|()| Outcome::Passed)) && note("start", self.start().await)
    }

    async fn start(&self) -> Step {
        let start = self.draft_task(Task::Start { nodes: Vec::new() }).await?;
        self.apply(start, NodeState::Ready).await?;
        match (self.subject.logs_in, self.subject.mounts()) {
            (false, _) => Ok(Outcome::Passed),
            (true, false) => self.expect_name(&format!("cat {FILE}")).await,
            (true, true) => {
                self.expect_name(&format!("cmp {FILE} {MOUNT}/{FILE} && cat {FILE}")).await
            }
        }
    }

    async fn draft_task(&self, task: Task) -> Result<Draft, remuda_control::Error> {
        let change = Change::new(&self.subject.fleet_name, Edit::Nothing);
        self.control.draft(Change { task: Some(task), ..change }).await
    }

    async fn change_to(&self, stage: Stage) -> Result<(), Failure> {
        let change = Change::up(self.subject.fleet(self.context, stage)?, None);
        let mut draft = self.control.draft(change).await?;
        // Only an `up` of a fleet that the `ttl` has ended would buy a second machine.
        if draft.replaces.as_ref().is_none_or(|goal| goal.aim.is_down()) {
            return Err(Failure::failed("its time is up; give it more with --ttl"));
        }
        draft.session.options_mut().confirmed = Some(Default::default());
        if !draft.store().await? {
            return Err(Failure::failed("another command has changed the fleet"));
        }
        self.apply(draft, NodeState::Ready).await
    }

    /// Applies a change, after which the same machine has to be in this state.
    async fn apply(&self, draft: Draft, state: NodeState) -> Result<(), Failure> {
        let report = converge::apply(self.context, draft).await;
        if let Outcome::Failed(why) = Outcome::of(&report) {
            return Err(Failure::failed(why));
        }
        match report.status.nodes.first() {
            Some(node) if node.id != self.machine => Err(Failure::failed("it was replaced")),
            Some(node) if node.state == state => Ok(()),
            Some(node) => Err(Failure::failed(format!("it is {}", node.state.as_str()))),
            None => Err(Failure::failed("it is gone")),
        }
    }

    /// Runs a script on the node, which has to print the fleet's name. It gets that as `$1`.
    async fn expect_name(&self, script: &str) -> Step {
        let (context, name) = (self.context, self.subject.fleet_name.as_str());
        let nodes = Nodes::load(context, Some(name)).await?;
        let connection = nodes.log_in(context, nodes.one(POOL)?).await?;
        let argv = ["sh", "-c", script, "sh", name].map(String::from);
        let mut command = tokio::process::Command::from(connection.command(&argv)?);
        let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let finishing = async {
            let output = tokio::time::timeout(LONGEST_COMMAND, running).await;
            output.map_err(|_| Failure::failed("the command hangs"))?.map_err(Failure::failed)
        };
        let output = context.unless_interrupted(finishing).await?;
        let [said, complaint] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        Ok(match output.status.success() && said.trim() == name {
            true => Outcome::Passed,
            false => Outcome::Failed(format!("`{script}`: {}: {said}{complaint}", output.status)),
        })
    }
}
