//! The mark and a pool's labels, as Azure's tags.

use std::collections::BTreeSet;

use remuda_core::Mark;
use remuda_core::driver::{Attribute, BlueprintRequest, CloudError, Create, Part, Resource};
use remuda_core::spec::Problem;
use remuda_driver_kit::labels;
use serde_json::json;

use super::Attributes;
use super::arm::{Arm, Call};
use super::item::Item;
use super::types::Type;

/// Holds the kind of cloud, since two kinds may share a subscription and a type of resource.
pub const KIND: &str = "remuda:kind";
/// Azure allows 50 tags, and the mark needs some.
const MOST_LABELS: usize = 40;
const RESERVED: [&str; 4] = [Mark::TAG_PREFIX, "microsoft", "azure", "windows"];
const FORBIDDEN: &str = r"<>%&\?/";

/// `machine` with the pool's labels as its attributes.
pub fn labelled(mut machine: Part, request: &BlueprintRequest<'_>) -> Result<Part, Problem> {
    check(&request.pool.labels).map_err(|problem| request.pool_problem(problem.under("labels")))?;
    let wanted = labels::wanted(&request.pool.labels).into_iter();
    machine.attributes.extend(wanted.map(|(name, value)| (name, Attribute::Is(value))));
    Ok(machine)
}

fn check(labels: &Attributes) -> Result<(), Problem> {
    if labels.len() > MOST_LABELS {
        return Err(Problem::new(format!("Azure has room for at most {MOST_LABELS} labels")));
    }
    let mut names = BTreeSet::new();
    for (name, value) in labels {
        let folded = name.to_lowercase();
        let fault = if let Some(prefix) = RESERVED.iter().find(|word| folded.starts_with(*word)) {
            format!("on Azure, names that start with `{prefix}` are reserved")
        } else if !names.insert(folded) {
            "Azure ignores the case of a label's name, so this one is there twice".to_owned()
        } else if !(1..=512).contains(&name.chars().count()) || value.chars().count() > 256 {
            "on Azure a label's name has 1 to 512 characters, and its value at most 256".to_owned()
        } else if name.contains(|c| FORBIDDEN.contains(c)) || name.trim() != name {
            format!("on Azure a label's name cannot hold any of {FORBIDDEN} or end in a space")
        } else if [name, value].iter().any(|text| text.contains(char::is_control)) {
            "a label cannot hold control characters".to_owned()
        } else {
            continue;
        };
        return Err(Problem::at(name, fault));
    }
    Ok(())
}

pub fn at_create(kind: &str, request: &Create) -> Attributes {
    let mut tags = labels::tags(&request.attributes);
    tags.retain(|name, value| name != labels::ROSTER_TAG || !value.is_empty());
    tags.extend(request.mark.to_tags());
    tags.insert(KIND.to_owned(), kind.to_owned());
    tags
}

/// All the tags that a machine should have: others' stay, and labels that were dropped go.
pub fn changed(machine: &Item, wanted: &Attributes) -> Attributes {
    let now = Resource { attributes: labels::attributes(machine.tags()), ..machine.resource() };
    let new = labels::tags(wanted);
    let going = labels::dropped(&now, wanted);
    let going: BTreeSet<_> =
        going.iter().chain(new.keys()).map(|name| name.to_lowercase()).collect();
    let staying = machine.tags().filter(|(name, _)| !going.contains(&name.to_lowercase()));
    staying.map(|(name, value)| (name.to_owned(), value.to_owned())).chain(new).collect()
}

/// Gives a machine the labels in `wanted`.
pub async fn update(
    arm: &Arm,
    of: Type,
    machine: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    let read = arm.reread(&machine.id, of.version).await?;
    let body = json!({ "tags": changed(&read, wanted) });
    let written =
        arm.write(Call::patch(&machine.id, of.version, body).only_if_still(&read)).await?;
    let mut machine = machine.clone();
    machine.attributes.retain(|name, _| !name.starts_with(labels::PREFIX));
    machine.attributes.extend(labels::attributes(written.tags()));
    Ok(machine)
}
