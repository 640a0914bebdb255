//! The cache of classes. Each is validated and has its offerings fetched once for all its claims,
//! and its status shows the result.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, Store};
use remuda_core::Timestamp;
use serde_json::json;

use super::class::{self, Class, Offering};
use crate::controller::api::{
    ClassStatus, ConditionStatus, InstanceType, NodeClass, Reason, names,
};
use crate::controller::cluster::{PatchTarget, ReconcileError};
use crate::controller::context::Context;
use crate::controller::lock;

const FRESH_FOR: Duration = Duration::from_secs(60 * 60);
/// How long a class that is invalid or has no offers is cached. A secret or a cloud may come back.
const NOT_READY_FOR: Duration = Duration::from_secs(30);
/// How long a class is cached if one of its catalogues is incomplete.
const INCOMPLETE_FOR: Duration = Duration::from_secs(5 * 60);
/// The most instance types in a status, to stay far below the API server's size limit.
const MOST_LISTED: usize = 500;

pub struct Classes {
    watched: Store<NodeClass>,
    known: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Option<Entry>>>>>,
}

#[derive(Clone)]
struct Entry {
    generation: String,
    fresh_until: Timestamp,
    class: Result<Arc<Class>, Reason>,
}

impl Classes {
    pub fn new(watched: Store<NodeClass>) -> Self {
        Self { watched, known: Mutex::default() }
    }

    pub fn get(&self, name: &str) -> Option<Arc<NodeClass>> {
        self.watched.get(&ObjectRef::new(name))
    }

    pub async fn resolve(&self, context: &Context, name: &str) -> Result<Arc<Class>, Reason> {
        let missing = || {
            Reason::new(
                "NodeClassNotFound",
                format!("there is no RemudaNodeClass `{name}`; create it"),
            )
        };
        let object = self.get(name).ok_or_else(missing)?;
        let not_ready = |it: Reason| {
            Reason::new("NodeClassNotReady", format!("RemudaNodeClass `{name}`: {}", it.message))
        };
        self.entry(context, &object).await.class.map_err(not_ready)
    }

    async fn entry(&self, context: &Context, object: &NodeClass) -> Entry {
        let slot = {
            let mut known = lock(&self.known);
            known.retain(|name, _| self.get(name).is_some());
            Arc::clone(known.entry(object.name_any()).or_default())
        };
        let (mut slot, generation) = (slot.lock().await, object.generation());
        if let Some(entry) =
            slot.as_ref().filter(|it| it.generation == generation && context.now() < it.fresh_until)
        {
            return entry.clone();
        }
        let class = load(context, object).await;
        let life = match &class {
            Ok(class) if class.warnings.is_empty() => FRESH_FOR,
            Ok(_) => INCOMPLETE_FOR,
            Err(_) => NOT_READY_FOR,
        };
        slot.insert(Entry { generation, fresh_until: context.now() + life, class }).clone()
    }
}

async fn load(context: &Context, object: &NodeClass) -> Result<Arc<Class>, Reason> {
    let pool = class::check(context, &object.spec).map_err(|it| Reason::new("InvalidSpec", it))?;
    let class = class::fetch_offerings(context, &object.spec, pool).await;
    if class.offerings.is_empty() {
        let causes = ["its clouds offer nothing that meets it".to_owned()].into_iter();
        let causes: Vec<_> = causes.chain(class.warnings).collect();
        return Err(Reason::new("NoOffers", causes.join("; ")));
    }
    Ok(Arc::new(class))
}

/// Reconciles a class's status.
pub async fn publish(
    object: Arc<NodeClass>,
    context: Arc<Context>,
) -> Result<Action, ReconcileError> {
    let Entry { class, fresh_until, .. } = context.classes.entry(&context, &object).await;
    let (value, why, instance_types) = match class {
        Ok(class) => (
            ConditionStatus::True,
            Reason::new(names::READY, class.warnings.join("; ")),
            instance_types(&class),
        ),
        Err(why) => (ConditionStatus::False, why, Vec::new()),
    };
    let mut status = ClassStatus { instance_types, conditions: object.status.conditions.clone() };
    status.conditions.set(names::READY, value, why, context.now());
    status.conditions.set_observed_generation(object.metadata.generation);
    if status != object.status {
        context.cluster.patch(&*object, PatchTarget::Status, json!({ "status": status })).await?;
    }
    Ok(Action::requeue(fresh_until - context.now()))
}

fn instance_types(class: &Class) -> Vec<InstanceType> {
    let mut types: Vec<InstanceType> = Vec::new();
    for offering @ Offering { source, offer } in &class.offerings {
        let is_it = |it: &InstanceType| it.name == offer.name && it.cloud == source.placement.cloud;
        let listed = match types.iter().position(is_it) {
            Some(place) => &mut types[place],
            None if types.len() == MOST_LISTED => continue,
            None => types.push_mut(InstanceType {
                name: offer.name.clone(),
                cloud: source.placement.cloud.clone(),
                gpu: offer.gpus.as_ref().map(|gpus| gpus.model.clone()),
                gpu_count: offer.gpus.as_ref().map_or(0, |gpus| gpus.count),
                cpus: offer.cpus,
                memory_mib: offer.memory_mib,
                ..InstanceType::default()
            }),
        };
        listed.zones.extend(offering.zone());
        listed.capacity_types.insert(names::capacity_type(offer.spot).to_owned());
        let prices = listed.price.into_iter().chain(offer.price.map(|price| price.dollars()));
        listed.price = prices.reduce(f64::min);
    }
    types
}
