//! Sets a claim's `Drifted` condition. Replacing the machine is left to the claim's owner.

use crate::controller::Labels;
use crate::controller::api::{ConditionStatus, Reason, names};
use crate::controller::claim::Claim;
use crate::controller::claim_state::{Machine, MachineAttributes, Stage};
use crate::controller::cluster::ReconcileError;
use crate::controller::requests::snapshot::{self, CLASS_DRIFTED, IMAGE_DRIFTED};

pub async fn mark(claim: &Claim, machine: &Machine) -> Result<(), ReconcileError> {
    let mut machine = machine.clone();
    if let Some(seen) = claim.context.note(&claim.object(), |note| note.observation.take()) {
        machine.changed_to = change(&machine.at_launch, &seen).map(|_| seen);
        let stage = Stage::Launched(Box::new(machine.clone()));
        claim.update_state(&Labels::new(), |stored| stored.stage = stage).await?;
    }
    let of_machine = machine.changed_to.as_ref().and_then(|now| change(&machine.at_launch, now));
    let of_class = || {
        let (made_from, name) =
            (machine.snapshot.as_ref()?, &claim.object().spec.node_class_ref.name);
        match claim.context.classes.get(name) {
            Some(class) => snapshot::drift(made_from, &class.spec),
            None => {
                Some(Reason::new(CLASS_DRIFTED, format!("there is no class `{name}` any more")))
            }
        }
    };
    match of_machine.or_else(of_class) {
        Some(why) => claim.set_condition_and_warn(names::DRIFTED, ConditionStatus::True, why).await,
        None => {
            claim.update_status(|status| status.conditions.remove(names::DRIFTED)).await.map(drop)
        }
    }
}

/// Compares two observations of a machine. An attribute that either lacks counts as unchanged.
fn change(then: &MachineAttributes, now: &MachineAttributes) -> Option<Reason> {
    let compare = |reason, what, old: &Option<String>, new: &Option<String>| {
        let (old, new) = old.as_ref().zip(new.as_ref())?;
        let message = format!("its machine's {what} changed from {old} to {new}");
        (!old.eq_ignore_ascii_case(new)).then(|| Reason::new(reason, message))
    };
    compare("MachineDrifted", "type", &then.machine_type, &now.machine_type)
        .or_else(|| compare(IMAGE_DRIFTED, "image", &then.image, &now.image))
}
