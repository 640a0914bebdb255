//! The disks and addresses that a fleet's cost leaves out, because no price is known for them.

use std::collections::BTreeSet;

use remuda_core::state::{Item, Record};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ItemKind;
use crate::model::prices;
use crate::plan::View;

/// Disks or addresses on one cloud, of which some have no known price.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub cloud: String,
    pub item: ItemKind,
}

type Found<'s> = BTreeSet<(&'s str, ItemKind)>;

impl LeftOut {
    pub(super) fn now(view: &View) -> Vec<Self> {
        Self::list(on_record(view, view.existing().filter(|record| record.id.is_some())))
    }

    /// What the cost leaves out once the nodes have all their parts.
    pub(super) fn afterwards(view: &View) -> Vec<Self> {
        let state = view.state;
        let mut found = on_record(view, view.existing().filter(|record| !record.to_delete));
        let new = view.nodes().filter(|node| !node.is_complete());
        for shape in new.map(|node| node.config.shape).collect::<BTreeSet<_>>() {
            let cloud = state.stored.shapes[&shape].placement.cloud.as_str();
            let unpriced = view.planned_extras(shape).filter(|(_, quote)| quote.price.is_none());
            found.extend(unpriced.map(|(item, _)| (cloud, ItemKind::of(&item))));
            let kinds = state
                .desired
                .clients
                .get(cloud)
                .map_or(&[][..], |client| client.capabilities.kinds);
            let is_disk = |name: &&str| kinds.iter().any(|kind| kind.name == *name && kind.disk);
            let brings_disk =
                kinds.iter().any(|kind| kind.machine && kind.implicit_children.iter().any(is_disk));
            found.extend(
                (brings_disk && !prices_disks(view, cloud)).then_some((cloud, ItemKind::Disk)),
            );
        }
        Self::list(found)
    }

    fn list(found: Found) -> Vec<Self> {
        found.into_iter().map(|(cloud, item)| Self { cloud: cloud.to_owned(), item }).collect()
    }
}

fn on_record<'s>(view: &View<'s>, records: impl Iterator<Item = &'s Record>) -> Found<'s> {
    let state = view.state;
    let (mut found, mut unmeasured) = (Found::new(), BTreeSet::new());
    for record in records {
        let cloud = record.key.cloud.as_str();
        let unpriced = record.extras().filter(|meter| meter.price.is_none());
        found.extend(unpriced.map(|meter| (cloud, ItemKind::of(&meter.item))));
        // A disk has no meter until a listing has shown its size.
        let has_disk =
            || state.desired.is_disk(record) || state.desired.disk_kind_of(record).is_some();
        if !record.extras().any(|meter| meter.item.is_disk()) && has_disk() {
            unmeasured.insert(cloud);
        }
    }
    found.extend(
        unmeasured.into_iter().filter(|it| !prices_disks(view, it)).map(|it| (it, ItemKind::Disk)),
    );
    found
}

fn prices_disks(view: &View, cloud: &str) -> bool {
    let any = Item::Disk { volume: None, gb: Some(32), disk_type: None };
    prices::quote_today(view.state, cloud, &any, None).price.is_some()
}
