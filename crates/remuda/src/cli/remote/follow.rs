//! Shows an operation's progress until it ends, through restarts of the server.

use std::time::Duration;

use http::Method;
use remuda_engine::{Observer, Report};
use remuda_server::wire::{Events, Operation};
use tokio::time::{Instant, sleep, timeout};

use super::Remote;
use super::client::CallError;
use crate::cli::exit::{Exit, Failure};
use crate::cli::progress::Progress;

/// How long a lost server is retried: enough for a restart, or for a load balancer to find another
/// replica.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The deadline of one poll. A frozen replica keeps its connections open, and the next poll may
/// reach another.
const POLL_DEADLINE: Duration = Duration::from_secs(30);

struct Follower<'a> {
    remote: &'a Remote<'a>,
    operation: Operation,
    /// The id of the last event that was shown.
    shown: String,
    progress: Progress,
    has_interrupted: bool,
}

impl Remote<'_> {
    pub(super) async fn follow(&self, operation: Operation) -> Result<Report, Failure> {
        let (shown, progress) = (operation.events_after.clone(), Progress::new(self.context));
        let mut follower =
            Follower { remote: self, operation, shown, progress, has_interrupted: false };
        let mut lost_since = None;
        loop {
            let failure = match timeout(POLL_DEADLINE, follower.poll()).await {
                Ok(Ok(())) if follower.operation.finished_at.is_some() => break,
                Ok(Ok(())) => {
                    lost_since = None;
                    continue;
                }
                Ok(Err(error)) if error.is_transient() => Failure::from(error),
                Ok(Err(error)) => return Err(lost_contact(&error.into())),
                Err(_) => Failure::failed("the server does not answer"),
            };
            if lost_since.is_none() {
                follower.progress.say(&format!("warning: {failure}; still trying"));
            }
            if lost_since.get_or_insert_with(Instant::now).elapsed() > RECONNECT_TIMEOUT {
                return Err(lost_contact(&failure));
            }
            sleep(RETRY_PAUSE).await;
        }
        let Operation { report, complaint, .. } = follower.operation;
        report.ok_or_else(|| Failure::failed(complaint.unwrap_or_default()))
    }
}

impl Follower<'_> {
    async fn poll(&mut self) -> Result<(), CallError> {
        let (Remote { client, context }, id) = (self.remote, self.operation.id.as_str());
        if context.is_interrupted() && !self.has_interrupted {
            client
                .send::<Operation>(client.call(Method::POST, &["operations", id, "interrupt"]))
                .await?;
            self.has_interrupted = true;
        }
        self.operation = client.send(client.get(&["operations", id]).with("wait", 1)).await?;
        // Read after the operation, so that all of a finished one's events are shown.
        let call = client.get(&["fleets", &self.operation.fleet, "events"]);
        let after = Some(self.shown.clone());
        for event in client.items(call, after, usize::MAX, |list: Events| list.events).await? {
            self.shown.clone_from(&event.id);
            self.progress.event(&event.into());
        }
        self.progress.progress(&self.operation.progress);
        Ok(())
    }
}

fn lost_contact(cause: &Failure) -> Failure {
    Failure::new(Exit::LEFTOVERS, format!("cannot see how the work ends: {cause}")).hint(
        "the request is stored, and the server carries on with it; check with `remuda status`",
    )
}
