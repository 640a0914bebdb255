//! A claim that is being reconciled: its latest version, and the ways to write to it.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Event;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::api::{ClaimStatus, ConditionStatus, NodeClaim, Reason, names, time};
use super::claim_state::ClaimState;
use super::cluster::{PatchTarget, ReconcileError};
use super::context::Context;
use super::lock;

/// How often a write is tried. Others label and annotate claims too, which causes conflicts.
const ATTEMPTS: usize = 5;

/// The namespace in which Kubernetes expects the Events of cluster-scoped objects.
pub const EVENTS_NAMESPACE: &str = "default";

#[derive(Clone, Copy, Debug)]
pub enum EventType {
    Normal,
    Warning,
}

/// A handle to a NodeClaim. Clones share the latest version of the object.
#[derive(Clone)]
pub struct Claim {
    pub context: Arc<Context>,
    latest: Arc<Mutex<Arc<NodeClaim>>>,
}

impl Claim {
    pub fn new(context: Arc<Context>, object: Arc<NodeClaim>) -> Self {
        Self { context, latest: Arc::new(Mutex::new(object)) }
    }

    pub fn object(&self) -> Arc<NodeClaim> {
        Arc::clone(&lock(&self.latest))
    }

    pub fn stored_state(&self) -> Result<ClaimState, ReconcileError> {
        ClaimState::of(&self.object()).map_err(ReconcileError::Failed)?.ok_or(ReconcileError::Stale)
    }

    /// Adds the finalizer and the initial state to the claim, in one write.
    pub async fn init_state(&self, stored: &ClaimState) -> Result<(), ReconcileError> {
        let object = self.object();
        let mut finalizers = object.finalizers().to_vec();
        finalizers.extend((!object.has_finalizer()).then(|| names::FINALIZER.to_owned()));
        let annotations = json!({ names::LEDGER: json!(stored).to_string() });
        let change =
            json!({ "metadata": { "finalizers": finalizers, "annotations": annotations } });
        self.set_latest(self.context.cluster.patch(&*object, PatchTarget::Object, change).await?);
        Ok(())
    }

    /// Changes the stored state, and adds `labels` to the claim in the same write.
    pub async fn update_state(
        &self,
        labels: &super::Labels,
        change: impl FnOnce(&mut ClaimState),
    ) -> Result<(), ReconcileError> {
        let Some(text) = self.stored_state()?.changed(change) else { return Ok(()) };
        let change =
            json!({ "metadata": { "annotations": { names::LEDGER: text }, "labels": labels } });
        self.write(PatchTarget::Object, change).await
    }

    /// Writes the status if `change` makes a difference, and returns whether it did.
    pub async fn update_status(
        &self,
        change: impl FnOnce(&mut ClaimStatus),
    ) -> Result<bool, ReconcileError> {
        let object = self.object();
        let mut status = object.status.clone();
        change(&mut status);
        let parts = [names::LAUNCHED, names::REGISTERED, names::INITIALIZED];
        status.conditions.summarise(names::READY, &parts, self.context.now());
        if status == object.status {
            return Ok(false);
        }
        status.conditions.set_observed_generation(object.metadata.generation);
        self.write(PatchTarget::Status, json!({ "status": status })).await.map(|()| true)
    }

    /// Sets a condition that needs attention, and emits a warning Event if the status changed.
    pub async fn set_condition_and_warn(
        &self,
        name: &str,
        value: ConditionStatus,
        why: Reason,
    ) -> Result<(), ReconcileError> {
        let now = self.context.now();
        if self.update_status(|status| status.conditions.set(name, value, why.clone(), now)).await?
        {
            self.emit_event(EventType::Warning, why).await;
        }
        Ok(())
    }

    /// Logs a reason and emits it as an Event. A failure to create the Event is ignored.
    pub async fn emit_event(&self, event_type: EventType, Reason { reason, message }: Reason) {
        let (object, cluster) = (self.object(), &self.context.cluster);
        match event_type {
            EventType::Normal => tracing::info!("claim {}: {reason}: {message}", object.name_any()),
            EventType::Warning => {
                tracing::warn!("claim {}: {reason}: {message}", object.name_any())
            }
        }
        self.context.metrics.count_event(&reason);
        let now = Some(time(self.context.now()));
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", object.id())),
                ..Default::default()
            },
            involved_object: object.object_ref(&()),
            type_: Some(format!("{event_type:?}")),
            reason: Some(reason),
            message: Some(message),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            reporting_component: Some("remuda".to_owned()),
            ..Event::default()
        };
        let events = Api::<Event>::namespaced(cluster.client.clone(), EVENTS_NAMESPACE);
        let _ = cluster.call(events.create(&PostParams::default(), &event)).await;
    }

    /// Deletes the claim, which starts its termination, and emits an Event that says why.
    pub async fn delete(&self, event_type: EventType, why: Reason) -> Result<(), ReconcileError> {
        self.context.cluster.delete(&*self.object()).await?;
        self.emit_event(event_type, why).await;
        Ok(())
    }

    /// Patches the claim. This is the fence: a conflict is retried only if nobody else has changed
    /// the stored state, the finalizer or the status.
    pub async fn write(&self, target: PatchTarget, change: Value) -> Result<(), ReconcileError> {
        let (cluster, mut object) = (&self.context.cluster, self.object());
        let fence = |it: &NodeClaim| {
            (it.uid(), it.annotations().get(names::LEDGER).cloned(), it.has_finalizer())
        };
        for _ in 0..ATTEMPTS {
            match cluster.patch(&*object, target, change.clone()).await {
                Err(ReconcileError::Stale) => {}
                written => return written.map(|written| self.set_latest(written)),
            }
            let newer = cluster.call(cluster.api::<NodeClaim>().get(&object.name_any())).await?;
            if fence(&newer) != fence(&object) || newer.status != object.status {
                break;
            }
            object = Arc::new(newer);
        }
        Err(ReconcileError::Stale)
    }

    fn set_latest(&self, written: NodeClaim) {
        *lock(&self.latest) = Arc::new(written);
    }
}
