//! From a claim to a goal: a fleet of one node, with the placements that the claim allows.

mod class;
mod classes;
pub mod kaito;
mod matching;
pub mod snapshot;

pub use classes::{Classes, publish};
pub use matching::as_label;
use remuda_core::spec::{Fleet, Placement, Pool};
use remuda_core::state::FleetState;

use super::Labels;
use super::api::{NodeClaim, NodeClass, Reason};
use super::claim_state::ClassSnapshot;
use super::context::Context;

/// The one pool of a claim's fleet.
pub const POOL: &str = "node";
pub const INVALID_CLAIM: &str = "InvalidClaim";

/// What defines a claim's machine: a RemudaNodeClass, or KAITO's conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Class,
    Kaito,
}

impl Source {
    pub fn of(claim: &NodeClaim) -> Option<Self> {
        use k8s_openapi::Resource;
        let class = &claim.spec.node_class_ref;
        if (&*class.group, &*class.kind) == (NodeClass::GROUP, NodeClass::KIND) {
            return Some(Self::Class);
        }
        kaito::is_kaitos(claim).then_some(Self::Kaito)
    }
}

/// What may be bought for a claim, in the order in which it is tried.
pub struct LaunchRequest {
    /// The pool, whose `from` is filled from the candidates.
    pub pool: Pool,
    pub candidates: Vec<LaunchCandidate>,
}

pub struct LaunchCandidate {
    pub placement: Placement,
    /// The labels that the claim gains if its machine comes from this candidate.
    pub labels: Labels,
    pub snapshot: Option<ClassSnapshot>,
}

impl LaunchRequest {
    /// Builds a claim's request, or says why there can be none now. `state` is its fleet's.
    pub async fn of(
        context: &Context,
        claim: &NodeClaim,
        source: Source,
        state: &FleetState,
    ) -> Result<Self, Reason> {
        match source {
            Source::Kaito => kaito::request(claim),
            Source::Class => {
                let class =
                    context.classes.resolve(context, &claim.spec.node_class_ref.name).await?;
                matching::request(claim, &class, |placement| {
                    is_launched_from(context, state, placement)
                })
            }
        }
    }

    pub fn fleet(&self, claim: &NodeClaim) -> Fleet {
        let from = self.candidates.iter().map(|candidate| candidate.placement.clone()).collect();
        let pools = [(POOL.to_owned(), Box::new(Pool { from, ..self.pool.clone() }))].into();
        Fleet { pools, ..Fleet::named(&claim.fleet()) }
    }
}

/// Whether the fleet's node was made from this placement.
pub fn is_launched_from(context: &Context, state: &FleetState, placement: &Placement) -> bool {
    let mut shapes = state.nodes.values().filter_map(|node| state.shapes.get(&node.shape));
    shapes.any(|shape| {
        let drift_fields =
            context.driver(&placement.cloud).map(|driver| driver.drift_fields(placement));
        drift_fields.is_some_and(|drift_fields| {
            Placement { price: None, ..drift_fields } == shape.placement
        })
    })
}

/// Labels that satisfy the claim's requirements on each key for which `is_free` is true. A key is
/// left out if its absence satisfies them.
fn required_labels(claim: &NodeClaim, is_free: impl Fn(&str) -> bool) -> Result<Labels, Reason> {
    let mut labels = Labels::new();
    for asked in claim.spec.requirements.iter().filter(|it| is_free(&it.key)) {
        let all = || claim.spec.requirements.iter().filter(|it| it.key == asked.key);
        let listed = || all().flat_map(|it| &it.values);
        let numbers = listed().filter_map(|it| it.parse::<i64>().ok());
        let near = numbers.flat_map(|it| [it.saturating_add(1), it.saturating_sub(1).max(0)]);
        let made_up = listed().cloned().chain(near.map(|it| it.to_string())).chain(["true".into()]);
        let mut values: Vec<_> = match kube::ResourceExt::labels(claim).get(&asked.key) {
            Some(own) => vec![Some(own.clone())],
            None => [None].into_iter().chain(made_up.map(Some)).collect(),
        };
        values.retain(|value| all().all(|it| it.allows(value.as_deref())));
        let value = values.into_iter().next().ok_or_else(|| {
            Reason::new(
                INVALID_CLAIM,
                format!("its labels and requirements on `{}` contradict each other", asked.key),
            )
        })?;
        labels.extend(value.map(|value| (asked.key.clone(), value)));
    }
    Ok(labels)
}
