//! One claim while it is being worked on: its latest edition, and the ways to write to it.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Event;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::api::{ClaimStatus, Finding, NodeClaim, Truth, names, time};
use super::books::Books;
use super::cluster::{Part, Setback};
use super::context::Context;
use super::lock;

/// Others label and annotate a claim too, and their writes are no reason to give up.
const ATTEMPTS: usize = 5;

/// Where Kubernetes wants the Events of an object that is in no namespace.
pub const EVENTS_NAMESPACE: &str = "default";

#[derive(Clone, Copy, Debug)]
pub enum Tone {
    Normal,
    Warning,
}

/// Clones share the latest edition.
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

    pub fn books(&self) -> Result<Books, Setback> {
        Books::of(&self.object()).map_err(Setback::Failed)?.ok_or(Setback::Stale)
    }

    /// Puts the finalizer and the first books on a claim, as one write.
    pub async fn open_books(&self, books: &Books) -> Result<(), Setback> {
        let object = self.object();
        let mut finalizers = object.finalizers().to_vec();
        finalizers.extend((!object.has_finalizer()).then(|| names::FINALIZER.to_owned()));
        let annotations = json!({ names::BOOKS: json!(books).to_string() });
        let change =
            json!({ "metadata": { "finalizers": finalizers, "annotations": annotations } });
        self.keep(self.context.cluster.patch(&*object, Part::Object, change).await?);
        Ok(())
    }

    /// Changes the books, and adds to the claim's labels in the same write.
    pub async fn record(
        &self,
        labels: &super::Labels,
        change: impl FnOnce(&mut Books),
    ) -> Result<(), Setback> {
        let Some(text) = self.books()?.changed(change) else { return Ok(()) };
        let change =
            json!({ "metadata": { "annotations": { names::BOOKS: text }, "labels": labels } });
        self.write(Part::Object, change).await
    }

    /// Writes the status if `change` makes a difference, and returns whether it did.
    pub async fn report(&self, change: impl FnOnce(&mut ClaimStatus)) -> Result<bool, Setback> {
        let object = self.object();
        let mut status = object.status.clone();
        change(&mut status);
        let parts = [names::LAUNCHED, names::REGISTERED, names::INITIALIZED];
        status.conditions.sum_up(names::READY, &parts, self.context.now());
        if status == object.status {
            return Ok(false);
        }
        status.conditions.observe(object.metadata.generation);
        self.write(Part::Status, json!({ "status": status })).await.map(|()| true)
    }

    /// Sets a condition that needs somebody's attention, with an Event if it is news.
    pub async fn complain(&self, name: &str, truth: Truth, why: Finding) -> Result<(), Setback> {
        let now = self.context.now();
        if self.report(|status| status.conditions.set(name, truth, why.clone(), now)).await? {
            self.announce(Tone::Warning, why).await;
        }
        Ok(())
    }

    /// Logs a finding, and makes an Event of it. An Event that is lost holds nothing up.
    pub async fn announce(&self, tone: Tone, Finding { reason, message }: Finding) {
        let (object, cluster) = (self.object(), &self.context.cluster);
        match tone {
            Tone::Normal => tracing::info!("claim {}: {reason}: {message}", object.name_any()),
            Tone::Warning => tracing::warn!("claim {}: {reason}: {message}", object.name_any()),
        }
        self.context.metrics.count_event(&reason);
        let now = Some(time(self.context.now()));
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", object.id())),
                ..Default::default()
            },
            involved_object: object.object_ref(&()),
            type_: Some(format!("{tone:?}")),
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

    /// Has the claim terminated, as if its owner had deleted it.
    pub async fn delete(&self, tone: Tone, why: Finding) -> Result<(), Setback> {
        self.context.cluster.delete(&*self.object()).await?;
        self.announce(tone, why).await;
        Ok(())
    }

    /// The fence: it writes only while nobody else has touched the books or the finalizer.
    pub async fn write(&self, part: Part, change: Value) -> Result<(), Setback> {
        let (cluster, mut object) = (&self.context.cluster, self.object());
        let hold = |it: &NodeClaim| {
            (it.uid(), it.annotations().get(names::BOOKS).cloned(), it.has_finalizer())
        };
        for _ in 0..ATTEMPTS {
            match cluster.patch(&*object, part, change.clone()).await {
                Err(Setback::Stale) => {}
                written => return written.map(|written| self.keep(written)),
            }
            let newer = cluster.call(cluster.api::<NodeClaim>().get(&object.name_any())).await?;
            if hold(&newer) != hold(&object) || newer.status != object.status {
                break;
            }
            object = Arc::new(newer);
        }
        Err(Setback::Stale)
    }

    fn keep(&self, written: NodeClaim) {
        *lock(&self.latest) = Arc::new(written);
    }
}
