//! The cluster's classes: each is checked and stocked once for all its claims, and says so.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, Store};
use remuda_core::Timestamp;
use serde_json::json;

use super::class::{self, Class, Ware};
use crate::controller::api::{ClassStatus, Finding, InstanceType, NodeClass, Truth, names};
use crate::controller::cluster::{Part, Setback};
use crate::controller::context::Context;
use crate::controller::lock;

const FRESH_FOR: Duration = Duration::from_secs(60 * 60);
/// For one that is at fault or has nothing to sell, as a secret or a cloud may come back.
const UNFIT_FOR: Duration = Duration::from_secs(30);
/// For one of which a cloud has not told all.
const INCOMPLETE_FOR: Duration = Duration::from_secs(5 * 60);
/// Keeps a status far below what the API server takes.
const MOST_LISTED: usize = 500;

pub struct Classes {
    watched: Store<NodeClass>,
    known: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Option<Entry>>>>>,
}

#[derive(Clone)]
struct Entry {
    edition: String,
    fresh_until: Timestamp,
    class: Result<Arc<Class>, Finding>,
}

impl Classes {
    pub fn new(watched: Store<NodeClass>) -> Self {
        Self { watched, known: Mutex::default() }
    }

    pub fn get(&self, name: &str) -> Option<Arc<NodeClass>> {
        self.watched.get(&ObjectRef::new(name))
    }

    pub async fn stocked(&self, context: &Context, name: &str) -> Result<Arc<Class>, Finding> {
        let missing = || {
            Finding::new(
                "NodeClassNotFound",
                format!("there is no RemudaNodeClass `{name}`; create it"),
            )
        };
        let object = self.get(name).ok_or_else(missing)?;
        let unfit = |it: Finding| {
            Finding::new("NodeClassNotReady", format!("RemudaNodeClass `{name}`: {}", it.message))
        };
        self.entry(context, &object).await.class.map_err(unfit)
    }

    async fn entry(&self, context: &Context, object: &NodeClass) -> Entry {
        let slot = {
            let mut known = lock(&self.known);
            known.retain(|name, _| self.get(name).is_some());
            Arc::clone(known.entry(object.name_any()).or_default())
        };
        let (mut slot, edition) = (slot.lock().await, object.edition());
        if let Some(entry) =
            slot.as_ref().filter(|it| it.edition == edition && context.now() < it.fresh_until)
        {
            return entry.clone();
        }
        let class = load(context, object).await;
        let life = match &class {
            Ok(class) if class.warnings.is_empty() => FRESH_FOR,
            Ok(_) => INCOMPLETE_FOR,
            Err(_) => UNFIT_FOR,
        };
        slot.insert(Entry { edition, fresh_until: context.now() + life, class }).clone()
    }
}

async fn load(context: &Context, object: &NodeClass) -> Result<Arc<Class>, Finding> {
    let pool = class::check(context, &object.spec).map_err(|it| Finding::new("InvalidSpec", it))?;
    let class = class::stock(context, &object.spec, pool).await;
    if class.wares.is_empty() {
        let causes = ["its clouds offer nothing that meets it".to_owned()].into_iter();
        let causes: Vec<_> = causes.chain(class.warnings).collect();
        return Err(Finding::new("NoOffers", causes.join("; ")));
    }
    Ok(Arc::new(class))
}

/// Keeps a class's status true.
pub async fn publish(object: Arc<NodeClass>, context: Arc<Context>) -> Result<Action, Setback> {
    let Entry { class, fresh_until, .. } = context.classes.entry(&context, &object).await;
    let (truth, finding, instance_types) = match class {
        Ok(class) => (
            Truth::True,
            Finding::new(names::READY, class.warnings.join("; ")),
            instance_types(&class),
        ),
        Err(finding) => (Truth::False, finding, Vec::new()),
    };
    let mut status = ClassStatus { instance_types, conditions: object.status.conditions.clone() };
    status.conditions.set(names::READY, truth, finding, context.now());
    status.conditions.observe(object.metadata.generation);
    if status != object.status {
        context.cluster.patch(&*object, Part::Status, json!({ "status": status })).await?;
    }
    Ok(Action::requeue(fresh_until - context.now()))
}

fn instance_types(class: &Class) -> Vec<InstanceType> {
    let mut types: Vec<InstanceType> = Vec::new();
    for ware @ Ware { source, offer } in &class.wares {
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
        listed.zones.extend(ware.zone());
        listed.capacity_types.insert(names::capacity_type(offer.spot).to_owned());
        let prices = listed.price.into_iter().chain(offer.price.map(|price| price.dollars()));
        listed.price = prices.reduce(f64::min);
    }
    types
}
