//! What a fleet is estimated to have cost, from its stored state alone.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::{Connector, Lifetime};
use remuda_core::market::{Catalogue, Money};
use remuda_core::state::{Charge, FleetState, Item, Shape};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::market::{CloudClient, quote_item};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ItemKind {
    #[default]
    Machine,
    Disk,
    Address,
}

impl ItemKind {
    pub(super) fn of(item: &Item) -> Self {
        match item {
            Item::Machine { .. } => Self::Machine,
            Item::Disk { .. } => Self::Disk,
            Item::Address => Self::Address,
        }
    }
}

/// One pool's machines, disks or addresses of one type on one cloud, at one price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub fleet: String,
    pub pool: String,
    pub cloud: String,
    #[serde(default)]
    pub item: ItemKind,
    /// A machine's type, or else such as `volume data 100GB gp3`, `disk 8GB` and `address`.
    #[serde(rename = "type")]
    pub machine_type: Option<String>,
    pub spot: bool,
    /// Of all of them, added up.
    #[serde(default)]
    pub hours: f64,
    /// The same for machines, and 0 for disks and addresses.
    pub machine_hours: f64,
    /// How many of them are kept or spared now, and so are billed with no node too.
    #[serde(default)]
    pub kept: usize,
    /// Of one.
    pub hourly_price: Option<Money>,
    pub cost: Option<Money>,
}

/// A fleet's estimated spend. Where no price was stored, today's is used: the user's, or that of
/// `catalogues`.
pub fn spend_of(
    fleet: &str,
    state: &FleetState,
    catalogues: &BTreeMap<String, Catalogue>,
    connector: &dyn Connector,
    now: Timestamp,
) -> Vec<Spend> {
    let mut quotes = BTreeMap::new();
    let mut sums: BTreeMap<_, (Duration, usize)> = BTreeMap::new();
    for charge in state.charges(now).chain(unmeasured(state, now)).filter(|it| !it.time.is_zero()) {
        let Charge { cloud, pool, item, .. } = &charge;
        let shape = match &**item {
            Item::Machine { shape, .. } => state.shapes.get(shape),
            _ => None,
        };
        let price = charge.price.or_else(|| {
            *quotes.entry((*cloud, item.clone())).or_insert_with(|| {
                let spec = &state.clouds.get(*cloud)?.cloud;
                let client = CloudClient::new(spec, connector.open(spec).ok()?);
                quote_item(&client, catalogues.get(*cloud), item, shape.map(|it| (it, None)))
            })
        });
        let spot = shape.is_some_and(|shape| shape.placement.is_spot());
        let key = (*pool, *cloud, ItemKind::of(item), type_of(item, shape), spot, price);
        let (time, kept) = sums.entry(key).or_default();
        let persistent = charge.record.filter(|it| it.lifetime == Lifetime::Kept || it.is_spared);
        *time += charge.time;
        *kept += usize::from(persistent.is_some_and(|it| !it.to_delete));
    }
    let rows =
        sums.into_iter().map(|((pool, cloud, item, machine_type, spot, price), (time, kept))| {
            let hours = (time.as_secs_f64() / 0.36).round() / 10_000.0;
            Spend {
                fleet: fleet.to_owned(),
                pool: pool.to_owned(),
                cloud: cloud.to_owned(),
                item,
                machine_type,
                spot,
                hours,
                machine_hours: if item == ItemKind::Machine { hours } else { 0.0 },
                kept,
                hourly_price: price,
                cost: price.map(|price| price.over(time)),
            }
        });
    rows.collect()
}

/// The volumes that have no meter, since no run has noted their size.
fn unmeasured(state: &FleetState, now: Timestamp) -> impl Iterator<Item = Charge<'_>> {
    let records = state.records.values().filter(|it| it.id.is_some() && it.meters.is_empty());
    records.filter_map(move |record| {
        let volume = Some(record.former_volume()?.to_owned());
        Some(Charge {
            cloud: &record.key.cloud,
            pool: record.key.place.pool().unwrap_or_default(),
            item: Cow::Owned(Item::Disk { volume, gb: None, disk_type: None }),
            price: None,
            time: now - record.since,
            time_in_term: Duration::ZERO,
            record: Some(record),
        })
    })
}

fn type_of(item: &Item, shape: Option<&Shape>) -> Option<String> {
    match item {
        Item::Machine { resized_to, .. } => {
            resized_to.as_deref().or(shape?.machine_type()).map(Into::into)
        }
        Item::Disk { volume, gb, disk_type } => {
            let name = volume.as_ref().map_or("disk".to_owned(), |name| format!("volume {name}"));
            let words = [Some(name), gb.map(|gb| format!("{gb}GB")), disk_type.clone()];
            Some(words.into_iter().flatten().collect::<Vec<_>>().join(" "))
        }
        Item::Address => Some("address".to_owned()),
    }
}
