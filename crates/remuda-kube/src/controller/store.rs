//! The engine's store for one claim, backed by the claim's annotation.
//!
//! The goal is never stored, as it follows from the claim and its class. Nor is there a fleet lock:
//! the leader is the only writer, and one that has lost the Lease fails the version check.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kube::runtime::reflector::ObjectRef;
use remuda_core::spec::Fleet;
use remuda_core::state::{Aim, Change, FleetState, Goal};
use remuda_core::store::{Snapshot, Store, StoreError};
use remuda_core::{Event, EventKind, Owner, Timestamp};
use remuda_engine::{EngineError, Session};
use ring::rand::{SystemRandom, generate};
use ssh_key::PublicKey;
use ssh_key::private::Ed25519Keypair;

use super::Labels;
use super::api::Reason;
use super::claim::{Claim, EventType};
use super::claim_state::Rows;
use super::cluster::ReconcileError;
use super::context::Context;

struct ClaimStore {
    owner: Owner,
    /// The claim, or `None` for resources that have outlived it. Their marks are then the only
    /// record.
    claim: Option<Claim>,
    goal: Goal,
    rows: Rows,
    /// When the launch is cancelled, if it has no ready machine by then.
    deadline: Option<Timestamp>,
}

impl Claim {
    /// A session that works towards `fleet`, until the claim is deleted or the deadline passes.
    pub async fn launching(
        &self,
        fleet: Fleet,
        deadline: Timestamp,
    ) -> Result<Session, EngineError> {
        open(&self.context, Some(self), Goal::new(fleet, Aim::Up), Some(deadline)).await
    }

    /// A session with no pools, which therefore creates nothing.
    pub async fn session(&self, aim: Aim) -> Result<Session, ReconcileError> {
        let goal = Goal::new(Fleet::named(&self.object().fleet()), aim);
        self.session_for(goal).await
    }

    pub async fn session_for(&self, goal: Goal) -> Result<Session, ReconcileError> {
        Ok(open(&self.context, Some(self), goal, None).await?)
    }
}

/// A session for the resources of a fleet whose claim is gone.
pub async fn without_claim(context: &Context, fleet: &str) -> Result<Session, EngineError> {
    open(context, None, Goal::new(Fleet::named(fleet), Aim::Down), None).await
}

async fn open(
    context: &Context,
    claim: Option<&Claim>,
    mut goal: Goal,
    deadline: Option<Timestamp>,
) -> Result<Session, EngineError> {
    let stored = claim.map(Claim::stored_state).transpose().map_err(StoreError::from)?;
    let rows = stored.map(|stored| stored.rows).unwrap_or_default();
    let state = rows.state().map_err(failed)?;
    let used = state.clouds.iter().filter(|(_, binding)| binding.in_use).map(|(name, _)| name);
    let asked = goal.fleet.pools.values().flat_map(|pool| &pool.from).map(|it| &it.cloud);
    let needed: BTreeSet<_> = used.chain(asked).collect();
    if let Some(name) = needed.into_iter().find(|name| !context.clouds.contains_key(*name)) {
        let fix = "put it into the configuration file, and restart the controller";
        return Err(failed(format!("the controller knows no cloud `{name}`; {fix}")).into());
    }
    goal.fleet.clouds.clone_from(&context.clouds);
    let (owner, claim) = (context.owner, claim.cloned());
    let store = ClaimStore { owner, claim, goal: goal.clone(), rows, deadline };
    let session = Session::open(Box::new(store), goal, context.runtime.clone()).await?;
    session.check_usable()?;
    Ok(session)
}

impl ClaimStore {
    fn state(&self) -> Result<FleetState, StoreError> {
        let mut state = self.rows.state().map_err(failed)?;
        for name in state.clouds.keys().cloned().collect::<Vec<_>>() {
            if !self.goal.fleet.clouds.contains_key(&name) {
                state.clouds.remove(&name);
            }
        }
        Ok(state)
    }

    fn is_cancelled(&self, now: Timestamp) -> Result<bool, StoreError> {
        let (Some(claim), Some(deadline)) = (&self.claim, self.deadline) else { return Ok(false) };
        let own = claim.object();
        let watched = claim.context.claims.get(&ObjectRef::from_obj(&*own));
        if watched.is_some_and(|watched| watched.id() == own.id() && watched.deleted().is_some()) {
            return Ok(true);
        }
        Ok(now >= deadline && self.state()?.nodes.values().all(|node| node.ready_at.is_none()))
    }
}

#[async_trait]
impl Store for ClaimStore {
    fn owner(&self) -> Owner {
        self.owner
    }

    async fn load(&mut self) -> Result<Snapshot, StoreError> {
        Ok(Snapshot { goal: Some(self.goal.clone()), state: self.state()?, version: 0 })
    }

    async fn swap_goal(&mut self, goal: &Goal) -> Result<bool, StoreError> {
        self.goal = goal.clone();
        Ok(true)
    }

    async fn try_lock(&mut self, _: Timestamp) -> Result<bool, StoreError> {
        Ok(true)
    }

    async fn renew(&mut self, now: Timestamp) -> Result<Option<Goal>, StoreError> {
        if self.goal.aim != Aim::Up || !self.is_cancelled(now)? {
            return Ok(None);
        }
        self.goal.aim = Aim::Down;
        Ok(Some(self.goal.clone()))
    }

    async fn commit(&mut self, changes: &[Change], events: &[Event]) -> Result<(), StoreError> {
        self.rows.apply(changes).map_err(failed)?;
        let Some(claim) = &self.claim else { return Ok(()) };
        let rows = self.rows.pruned().map_err(failed)?;
        claim.update_state(&Labels::new(), |stored| stored.rows = rows).await?;
        for Event { kind, message, .. } in events {
            let reason = match kind {
                EventKind::NodeFailed => "AttemptFailed",
                EventKind::Doubt => "Unconfirmed",
                EventKind::Warning => "CloudWarning",
                _ if claim.context.settings.is_verbose => {
                    tracing::info!(
                        "claim {}: {message}",
                        kube::ResourceExt::name_any(&*claim.object())
                    );
                    continue;
                }
                _ => continue,
            };
            claim.emit_event(EventType::Warning, Reason::new(reason, message)).await;
        }
        Ok(())
    }

    async fn release(&mut self) {}

    /// The key is stored, because a retried create must be identical to the first.
    async fn public_key(&mut self) -> Result<String, StoreError> {
        let claim = self.claim.as_ref().ok_or(StoreError::LockLost)?;
        if let Some(key) = claim.stored_state()?.public_key {
            return Ok(key);
        }
        let seed: [u8; 32] = generate(&SystemRandom::new()).map_err(failed)?.expose();
        let key = PublicKey::from(Ed25519Keypair::from_seed(&seed).public);
        let key = key.to_openssh().map_err(failed)?;
        claim.update_state(&Labels::new(), |stored| stored.public_key = Some(key.clone())).await?;
        Ok(key)
    }
}

fn failed(error: impl ToString) -> StoreError {
    StoreError::Failed(error.to_string())
}

impl From<ReconcileError> for StoreError {
    fn from(error: ReconcileError) -> Self {
        match error {
            ReconcileError::Stale | ReconcileError::Gone => Self::LockLost,
            ReconcileError::Failed(cause) => Self::Failed(cause),
        }
    }
}

impl From<EngineError> for ReconcileError {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Store(StoreError::LockLost) => Self::Stale,
            error => Self::Failed(error.to_string()),
        }
    }
}
