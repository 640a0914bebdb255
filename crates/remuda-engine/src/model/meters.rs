//! Keeps each record's meters in step with what it is billed for, and at what price.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use remuda_core::driver::{Feature, Market};
use remuda_core::market::Money;
use remuda_core::spec::{Placement, PublicIp};
use remuda_core::state::{Item, Meter, Place, PriceSource, Record, RecordId, ShapeId, Term};
use remuda_core::{EventKind, Timestamp};

use super::RunState;
use crate::market::{CatalogueState, has_price_list, quote_item};

/// What is known of an item's price today.
#[derive(Clone, Copy)]
pub struct Quote {
    pub price: Option<Money>,
    pub source: PriceSource,
}

/// By cloud, pool and item, since a fleet's nodes are mostly alike.
type Quotes = BTreeMap<String, BTreeMap<String, BTreeMap<Item, Option<Quote>>>>;

impl RunState {
    /// The entry of `from` that a pool's machine of this shape was bought by, if it is still there.
    pub(super) fn placement_of(&self, pool: &str, shape: ShapeId) -> Option<&Placement> {
        let (pool, bought) =
            (self.desired.goal.fleet.pools.get(pool)?, &self.stored.shapes.get(&shape)?.placement);
        let driver = &self.desired.clients.get(&bought.cloud)?.driver;
        let has_spot = self.supports(&bought.cloud, Feature::Spot);
        pool.from.iter().filter(|written| written.cloud == bought.cloud).find(|written| {
            let mut ways = pool.settle_spot(written, has_spot).into_iter();
            ways.any(|way| Placement { price: None, ..driver.drift_fields(&way) } == *bought)
        })
    }

    /// `None` for a machine that was bought at a price of its placement's, for all that is known,
    /// and whose placement has left the file.
    fn quote_in(&self, cloud: &str, pool: &str, item: &Item) -> Option<Quote> {
        let Item::Machine { shape, resized_to } = item else {
            return Some(self.quote(cloud, item, None));
        };
        let written = self.placement_of(pool, *shape);
        (written.is_some() || resized_to.is_some())
            .then(|| self.quote(cloud, item, written.and_then(|it| it.price)))
    }

    /// `stated` is the `price` of a machine's placement.
    pub fn quote(&self, cloud: &str, item: &Item, stated: Option<Money>) -> Quote {
        let missing = Quote { price: None, source: PriceSource::Missing };
        let Some(client) = self.desired.clients.get(cloud) else { return missing };
        let machine = match item {
            Item::Machine { shape, .. } => self.stored.shapes.get(shape).map(|it| (it, stated)),
            _ => None,
        };
        if let price @ Some(_) = quote_item(client, None, item, machine) {
            return Quote { price, source: PriceSource::Stated };
        }
        match self.stock(cloud) {
            _ if !(item.is_machine() || has_price_list(client)) => missing,
            CatalogueState::Unasked => Quote { source: PriceSource::Unasked, ..missing },
            stock => match quote_item(client, stock.catalogue(), item, machine) {
                None => missing,
                price => Quote { price, source: PriceSource::Listed },
            },
        }
    }

    /// The clouds whose catalogues a meter waits for: one that goes by its old price for now, and
    /// under a budget any. What a catalogue lacked is asked for again at the user's next request.
    pub fn clouds_to_quote(&self) -> BTreeSet<&str> {
        let has_budget = !self.desired.goal.fleet.budget.is_unset();
        let waits = |cloud: &str, meter: &Meter| {
            let is_due = match meter.source {
                PriceSource::Stated | PriceSource::Listed => false,
                PriceSource::Unasked => true,
                PriceSource::Missing if meter.item.is_machine() => {
                    has_budget || self.run.is_request()
                }
                PriceSource::Missing => {
                    self.run.is_request()
                        && self.desired.clients.get(cloud).is_some_and(has_price_list)
                }
            };
            is_due && (has_budget || meter.price.is_some())
        };
        let records = self.stored.records.values();
        let waiting =
            records.filter(|it| it.meters.iter().any(|meter| waits(&it.key.cloud, meter)));
        let past = self.stored.intents.values().filter(|intent| {
            let mut unpriced = intent.usage.iter().filter(|it| has_budget && it.price.is_none());
            unpriced.any(|it| it.item.is_machine() && Term::has(self.stored.term(), it.at))
        });
        waiting.map(|it| it.key.cloud.as_str()).chain(past.map(|it| it.cloud.as_str())).collect()
    }

    /// After a change to the goal's prices, or a new catalogue.
    pub(super) fn update_all_meters(&mut self, now: Timestamp) {
        self.update_meters_where(now, |_| true);
        let mut prices = Vec::new();
        for (token, intent) in self.stored.intents.iter() {
            let unpriced = intent.usage.iter().enumerate().filter(|(_, it)| it.price.is_none());
            for (place, usage) in unpriced.filter(|(_, it)| Term::has(self.stored.term(), it.at)) {
                let quote = self.quote_in(&intent.cloud, &usage.pool, &usage.item);
                let price =
                    quote.unwrap_or_else(|| self.quote(&intent.cloud, &usage.item, None)).price;
                prices.extend(price.map(|price| (*token, place, price)));
            }
        }
        for (token, place, price) in prices {
            self.stored.intents.rewrite(&token, |intent| intent.usage[place].price = Some(price));
        }
    }

    /// After a listing.
    pub(super) fn update_meters_of_kind(&mut self, cloud: &str, kind: &str, now: Timestamp) {
        let kinds =
            self.desired.clients.get(cloud).map_or(&[][..], |client| client.capabilities.kinds);
        let Some(listed) =
            kinds.iter().find(|it| it.name == kind && (it.machine || it.disk || it.address))
        else {
            return;
        };
        let maker =
            kinds.iter().find(|it| it.implicit_children.contains(&listed.name)).map(|it| it.name);
        self.update_meters_where(now, |it| {
            it.key.cloud == cloud && (it.kind == kind || Some(&*it.kind) == maker)
        });
    }

    /// After a reply about one resource.
    pub(super) fn update_meters(&mut self, id: RecordId, now: Timestamp) {
        self.update_record(id, &mut Quotes::new(), now);
    }

    fn update_meters_where(&mut self, now: Timestamp, is_concerned: impl Fn(&Record) -> bool) {
        let concerned = self.stored.records.iter().filter(|(_, it)| {
            it.id.is_some()
                && is_concerned(it)
                && !self.desired.unopened.contains_key(&it.key.cloud)
        });
        let mut quotes = Quotes::new();
        for id in concerned.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.update_record(id, &mut quotes, now);
        }
    }

    fn update_record(&mut self, id: RecordId, quotes: &mut Quotes, now: Timestamp) {
        let record = &self.stored.records[&id];
        let (cloud, pool) = (&record.key.cloud, record.key.place.pool().unwrap_or_default());
        let before: Vec<_> = self.stored.meters_of(record).map(Cow::into_owned).collect();
        let (mut open, mut closed) =
            reconcile(record, &before, self.billed_items(id, record, &before), now);
        let mut unpriced = Vec::new();
        for meter in &mut open {
            let known = quotes.get(cloud).and_then(|it| it.get(pool)?.get(&meter.item)).copied();
            let quote = known.unwrap_or_else(|| {
                let quote = self.quote_in(cloud, pool, &meter.item);
                let of_pool = quotes.entry(cloud.clone()).or_default().entry(pool.to_owned());
                *of_pool.or_default().entry(meter.item.clone()).or_insert(quote)
            });
            let was_missing = meter.source == PriceSource::Missing;
            let quote = match quote {
                Some(quote) => quote,
                None if matches!(meter.source, PriceSource::Stated | PriceSource::Listed) => {
                    continue;
                }
                None => self.quote(cloud, &meter.item, None),
            };
            closed.extend(reprice(meter, quote, now));
            unpriced.extend(
                (meter.source == PriceSource::Missing && !was_missing).then(|| meter.clone()),
            );
        }
        if open != before {
            let record = record.clone();
            unpriced
                .iter()
                .for_each(|meter| self.warn_of_missing_price(&record.key.cloud, meter, now));
            closed.iter().for_each(|meter| self.stored.close_meter(&record, meter, now));
            self.store_meters(id, &record, open, closed.iter().any(|it| it.item.is_machine()), now);
        }
    }

    fn store_meters(
        &mut self,
        id: RecordId,
        record: &Record,
        mut open: Vec<Meter>,
        restarts: bool,
        now: Timestamp,
    ) {
        // A machine that still is what was bought has no meter of its own.
        if !restarts && !record.meters.iter().any(|meter| meter.item.is_machine()) {
            for meter in open.extract_if(.., |meter| meter.item.is_machine()) {
                self.stored.intents.update(&record.token, |intent| {
                    if let Some(purchase) = &mut intent.purchase {
                        (purchase.price, purchase.is_stated) =
                            (meter.price, meter.source == PriceSource::Stated);
                    }
                });
            }
        }
        self.stored.records.update(&id, |record| {
            record.meters = open;
            if restarts {
                (record.stopped_at, record.stopped_ms) = (record.stopped_at.and(Some(now)), 0);
            }
        });
    }

    /// What a resource is billed for, a machine first. Where the cloud has not said, nothing changes.
    fn billed_items(&self, id: RecordId, record: &Record, meters: &[Meter]) -> Vec<Item> {
        let Some(kind) = self.desired.kind(&record.key.cloud, &record.kind) else {
            return meters.iter().map(|meter| meter.item.clone()).collect();
        };
        let resource = self.resource(id);
        let mut items = Vec::new();
        let mut disks = Vec::new();
        if let Some(Item::Machine { shape, resized_to }) = meters.first().map(|meter| &meter.item) {
            let resized_to = match resource
                .and_then(|it| it.machine_type.as_ref())
                .zip(record.first_type.as_ref())
            {
                Some((shown, first)) => (!shown.eq_ignore_ascii_case(first)).then(|| shown.clone()),
                None => resized_to.clone(),
            };
            items.push(Item::Machine { shape: *shape, resized_to });
            // A volume gets a record of its own.
            let unrecorded = self.disks_on(record).filter(|disk| {
                disk.size.is_some()
                    && disk
                        .volume
                        .as_ref()
                        .is_none_or(|it| self.volume_served_by(record, it).is_none())
            });
            disks.extend(unrecorded.map(|it| Item::Disk {
                volume: None,
                gb: it.size,
                disk_type: it.disk_type.clone(),
            }));
            disks.sort();
        } else if let Some(disk) = resource.filter(|it| kind.disk && it.size.is_some()) {
            let volume = record.former_volume().map(Into::into);
            let known = meters.iter().find_map(|meter| match &meter.item {
                Item::Disk { disk_type, .. } => disk_type.clone(),
                _ => None,
            });
            disks.push(Item::Disk {
                volume,
                gb: disk.size,
                disk_type: disk.disk_type.clone().or(known),
            });
        }
        if disks.is_empty() {
            disks.extend(meters.iter().map(|meter| &meter.item).filter(|it| it.is_disk()).cloned());
        }
        items.append(&mut disks);
        items.extend(
            (kind.address || (kind.machine && self.has_billed_address(record)))
                .then_some(Item::Address),
        );
        items
    }

    /// Whether a machine came with an address that has no record, and is billed.
    fn has_billed_address(&self, machine: &Record) -> bool {
        let market =
            self.desired.clients.get(&machine.key.cloud).and_then(|client| client.driver.market());
        machine.public_ip.is_some()
            && market.is_some_and(Market::bills_every_address)
            && self.first_shape(machine).is_some_and(|shape| shape.public_ip == PublicIp::Auto)
    }

    fn warn_of_missing_price(&mut self, cloud: &str, meter: &Meter, now: Timestamp) {
        let (what, key) = match &meter.item {
            Item::Machine { resized_to: Some(name), .. } => (name.clone(), "types"),
            Item::Machine { shape, .. } => {
                let name = self.stored.shapes.get(shape).and_then(|shape| shape.machine_type());
                (name.unwrap_or("machines").to_owned(), "price")
            }
            Item::Disk { .. } => ("disks".to_owned(), "disk_price"),
            Item::Address => ("addresses".to_owned(), "address_price"),
        };
        let message = match meter.price {
            Some(_) => format!(
                "no price is known for {what} on {cloud}, so the earlier one goes on counting"
            ),
            None if self.desired.goal.fleet.budget.is_unset() => return,
            None => format!("the budget leaves out {what} on `{cloud}`, whose price is unknown"),
        };
        let message = format!("{message}; state it with the cloud's `{key}`");
        if self.memory.price_warnings.insert(message.clone()) {
            self.emit(now, EventKind::Warning, &Place::Fleet, message);
        }
    }
}

/// The meters that a record needs for `items`, and those of its present ones that have to close.
fn reconcile(
    record: &Record,
    meters: &[Meter],
    items: Vec<Item>,
    now: Timestamp,
) -> (Vec<Meter>, Vec<Meter>) {
    let mut closed = meters.to_vec();
    let mut take =
        |item: &Item| Some(closed.remove(closed.iter().position(|it| it.item == *item)?));
    let matched: Vec<_> = items.into_iter().map(|item| (take(&item), item)).collect();
    let open = |item: Item| {
        let is_alike = |meter: &&Meter| discriminant(&meter.item) == discriminant(&item);
        // A machine gets a new address with each start. All else was there before it was seen.
        let has_restarted =
            record.stopped_ms > 0 || record.meters.iter().any(|it| it.item.is_machine());
        let is_new =
            meters.iter().any(|it| is_alike(&it)) || (item == Item::Address && has_restarted);
        let price = closed.iter().find(is_alike).and_then(|earlier| earlier.price);
        Meter {
            item,
            since: if is_new { now } else { record.since },
            price,
            source: PriceSource::Unasked,
        }
    };
    let open =
        matched.into_iter().map(|(meter, item)| meter.unwrap_or_else(|| open(item))).collect();
    (open, closed)
}

/// Takes a quote. A price that was missing is filled in from the meter's start. Any other counts from
/// now on, and then the meter as it was is returned, to be closed.
fn reprice(meter: &mut Meter, quote: Quote, now: Timestamp) -> Option<Meter> {
    use PriceSource::{Listed, Missing, Stated, Unasked};
    let is_change = match (meter.source, quote.source) {
        (_, Stated) => meter.price.is_some_and(|price| Some(price) != quote.price),
        (Stated, _) => true,
        // What was bought at the catalogue's price keeps it.
        (Listed, _) | (Missing, Unasked) => return None,
        (Unasked | Missing, _) => false,
    };
    let earlier = is_change.then(|| meter.clone());
    (meter.price, meter.source) = (quote.price.or(meter.price), quote.source);
    if is_change {
        meter.since = now;
    }
    earlier
}
