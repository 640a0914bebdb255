//! Keeps each record's meters in step with what it is billed for, and at what price.

use std::borrow::Cow;
use std::mem::discriminant;

use remuda_core::driver::Market;
use remuda_core::market::Money;
use remuda_core::spec::PublicIp;
use remuda_core::state::{Item, Meter, Place, PriceSource, Record, RecordId, Term};
use remuda_core::{EventKind, Name, Timestamp};

use crate::model::{Quote, RunState, prices};

/// A cache of quotes by cloud, pool and item, since a fleet's nodes are mostly alike.
type Quotes = Vec<((Name, Name, Item), Option<Quote>)>;

/// Updates every meter, after a change to the goal's prices or a new catalogue.
pub fn update_all_meters(state: &mut RunState, now: Timestamp) {
    update_meters_where(state, now, |_, _| true);
    let mut prices = Vec::new();
    for (token, intent) in state.stored.intents.iter() {
        let unpriced = intent.usage.iter().enumerate().filter(|(_, it)| it.price.is_none());
        for (position, usage) in unpriced.filter(|(_, it)| Term::has(state.stored.term(), it.at)) {
            let quote = prices::quote_in(state, &intent.cloud, &usage.pool, &usage.item);
            let price = quote
                .unwrap_or_else(|| prices::quote_today(state, &intent.cloud, &usage.item, None))
                .price;
            prices.extend(price.map(|price| (*token, position, price)));
        }
    }
    for (token, position, price) in prices {
        state.stored.intents.rewrite(&token, |intent| intent.usage[position].price = Some(price));
    }
}

/// Updates the meters that a listing of this kind may affect.
pub fn update_meters_of_kind(state: &mut RunState, cloud: &str, kind: &str, now: Timestamp) {
    let kinds =
        state.desired.clients.get(cloud).map_or(&[][..], |client| client.capabilities.kinds);
    let Some(listed) =
        kinds.iter().find(|it| it.name == kind && (it.machine || it.disk || it.address))
    else {
        return;
    };
    let maker =
        kinds.iter().find(|it| it.implicit_children.contains(&listed.name)).map(|it| it.name);
    update_meters_where(state, now, |state, it| {
        let has_changed = it.kind == kind && state.agenda.is_touched(&it.key.place);
        it.key.cloud == cloud && (has_changed || Some(&*it.kind) == maker)
    });
}

/// Updates one record's meters, after a response about its resource.
pub fn update_meters(state: &mut RunState, id: RecordId, now: Timestamp) {
    update_record(state, id, &mut Quotes::new(), now);
}

fn update_meters_where(
    state: &mut RunState,
    now: Timestamp,
    is_concerned: impl Fn(&RunState, &Record) -> bool,
) {
    let concerned = state.stored.records.iter().filter(|(_, it)| {
        it.id.is_some()
            && is_concerned(state, it)
            && !state.desired.unopened.contains_key(it.key.cloud.as_str())
    });
    let mut quotes = Quotes::new();
    for id in concerned.map(|(id, _)| *id).collect::<Vec<_>>() {
        update_record(state, id, &mut quotes, now);
    }
}

fn update_record(state: &mut RunState, id: RecordId, quotes: &mut Quotes, now: Timestamp) {
    let record = &state.stored.records[&id];
    let (cloud, pool) = (&record.key.cloud, record.key.place.pool().unwrap_or_default());
    let before: Vec<_> = state.stored.meters_of(record).map(Cow::into_owned).collect();
    let (mut open, mut closed) =
        reconcile(record, &before, billed_items(state, id, record, &before), now);
    let paid = state.observed.resource(id).map(|resource| (resource.price, resource.disk_price));
    let mut unpriced = Vec::new();
    for meter in &mut open {
        let key = (cloud.clone(), pool.into(), meter.item.clone());
        let known = quotes.iter().find(|(known, _)| *known == key).map(|(_, quote)| *quote);
        let quote = known.unwrap_or_else(|| {
            quotes.push_mut((key, prices::quote_in(state, cloud, pool, &meter.item))).1
        });
        let was_missing = meter.source == PriceSource::Missing;
        let is_stated = quote.is_some_and(|it| it.source == PriceSource::Stated);
        let paid = paid.and_then(|(machine, disk)| match meter.item {
            Item::Machine { .. } => machine,
            Item::Disk { .. } => disk,
            Item::Address => None,
        });
        if let Some(paid) = paid.filter(|_| !is_stated) {
            closed.extend(note_price_paid(meter, paid, now));
            continue;
        }
        let quote = match quote {
            Some(quote) => quote,
            None if matches!(meter.source, PriceSource::Stated | PriceSource::Listed) => {
                continue;
            }
            None => prices::quote_today(state, cloud, &meter.item, None),
        };
        closed.extend(reprice(meter, quote, now));
        unpriced
            .extend((meter.source == PriceSource::Missing && !was_missing).then(|| meter.clone()));
    }
    if open != before {
        let record = record.clone();
        unpriced
            .iter()
            .for_each(|meter| warn_of_missing_price(state, &record.key.cloud, meter, now));
        closed.iter().for_each(|meter| state.stored.close_meter(&record, meter, now));
        store_meters(state, id, &record, open, closed.iter().any(|it| it.item.is_machine()), now);
    }
}

fn store_meters(
    state: &mut RunState,
    id: RecordId,
    record: &Record,
    mut open: Vec<Meter>,
    restarts: bool,
    now: Timestamp,
) {
    // A machine that is unchanged since its purchase has no meter of its own.
    if !restarts && !record.meters.iter().any(|meter| meter.item.is_machine()) {
        for meter in open.extract_if(.., |meter| meter.item.is_machine()) {
            state.stored.intents.update(&record.token, |intent| {
                if let Some(purchase) = &mut intent.purchase {
                    (purchase.price, purchase.is_stated) =
                        (meter.price, meter.source == PriceSource::Stated);
                }
            });
        }
    }
    state.stored.records.update(&id, |record| {
        record.meters = open;
        if restarts {
            (record.stopped_at, record.stopped_ms) = (record.stopped_at.and(Some(now)), 0);
        }
    });
}

/// The items that a resource is billed for, a machine first. What the cloud has not reported stays
/// as it was.
fn billed_items(state: &RunState, id: RecordId, record: &Record, meters: &[Meter]) -> Vec<Item> {
    let Some(kind) = state.desired.kind(&record.key.cloud, &record.kind) else {
        return meters.iter().map(|meter| meter.item.clone()).collect();
    };
    let resource = state.observed.resource(id);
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
        let unrecorded = state.observed.disks_on(record).filter(|disk| {
            disk.size.is_some()
                && disk
                    .volume
                    .as_ref()
                    .is_none_or(|it| state.stored.volume_served_by(record, it).is_none())
        });
        disks.extend(unrecorded.map(|it| Item::Disk {
            volume: None,
            gb: it.size,
            disk_type: it.disk_type.clone(),
        }));
        let own = resource.and_then(|machine| machine.size);
        disks.extend(own.map(|gb| Item::Disk { volume: None, gb: Some(gb), disk_type: None }));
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
        (kind.address || (kind.machine && has_billed_address(state, record)))
            .then_some(Item::Address),
    );
    items
}

/// Whether a machine came with an address that has no record, and is billed.
fn has_billed_address(state: &RunState, machine: &Record) -> bool {
    let market = state
        .desired
        .clients
        .get(machine.key.cloud.as_str())
        .and_then(|client| client.driver.market());
    // A node that its cloud gives no automatic address has one with a record, and a meter, of its own.
    let has_record = || {
        let slot = machine.key.place.slot();
        let mut parts = slot.into_iter().flat_map(|slot| state.stored.records_in(slot));
        parts.any(|(_, it)| {
            !it.to_delete
                && state.desired.kind(&it.key.cloud, &it.kind).is_some_and(|it| it.address)
        })
    };
    machine.public_ip.is_some()
        && market.is_some_and(Market::bills_every_address)
        && state.stored.first_shape(machine).is_some_and(|shape| shape.public_ip == PublicIp::Auto)
        && !has_record()
}

fn warn_of_missing_price(state: &mut RunState, cloud: &str, meter: &Meter, now: Timestamp) {
    let (what, key) = match &meter.item {
        Item::Machine { resized_to: Some(name), .. } => (name.clone(), "types"),
        Item::Machine { shape, .. } => {
            let name = state.stored.shapes.get(shape).and_then(|shape| shape.machine_type());
            (name.unwrap_or("machines").to_owned(), "price")
        }
        Item::Disk { .. } => ("disks".to_owned(), "disk_price"),
        Item::Address => ("addresses".to_owned(), "address_price"),
    };
    let message = match meter.price {
        Some(_) => {
            format!("no price is known for {what} on {cloud}, so the earlier one goes on counting")
        }
        None if state.desired.goal.fleet.budget.is_unset() => return,
        None => format!("the budget leaves out {what} on `{cloud}`, whose price is unknown"),
    };
    let message = format!("{message}; state it with the cloud's `{key}`");
    if state.warned.prices.insert(message.clone()) {
        state.emit(now, EventKind::Warning, &Place::Fleet, message);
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
        // A machine gets a new address at each start. Other items existed before they were seen.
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

/// Gives a meter the price that the cloud shows on its machine. If that replaces another, it counts
/// from now on, and the old meter is returned to be closed.
fn note_price_paid(meter: &mut Meter, paid: Money, now: Timestamp) -> Option<Meter> {
    let earlier = meter.price.is_some_and(|price| price != paid).then(|| meter.clone());
    (meter.price, meter.source) = (Some(paid), PriceSource::Listed);
    if earlier.is_some() {
        meter.since = now;
    }
    earlier
}

/// Applies a quote to a meter. A missing price is filled in from the meter's start. A changed price
/// counts from now on, and the old meter is returned to be closed.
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
