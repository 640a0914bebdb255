//! What a fleet has bought, and since when its limits count.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ClockNote, FleetState, Record, ShapeId};
use crate::Timestamp;
use crate::is_default;
use crate::market::Money;
use crate::spec::Slot;

/// Beyond this many prices for one item, an intent keeps their average. Spot prices never repeat.
const MOST_PRICES: usize = 8;

/// One stretch of a fleet's life, from its first purchase until its teardown. `ttl` and
/// `budget.total` count from its beginning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Term {
    pub began: Timestamp,
    /// The total budget for which the user has been warned that it is nearly spent.
    pub warned_of: Option<Money>,
    /// The slots that were emptied because their GPUs were idle. Only the user's next `up` or
    /// `scale` fills them.
    #[serde(rename = "dismissed")]
    pub idle_slots: BTreeSet<Slot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<ClockNote>,
}

/// What an intent for machines costs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    pub pool: String,
    pub shape: ShapeId,
    /// The hourly price of one machine. An unknown price is filled in when it is learnt.
    pub price: Option<Money>,
    /// Whether the user stated the price.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_stated: bool,
    pub at: Timestamp,
    /// The total running time of the machines that are gone and never had another price.
    pub ran_ms: u64,
}

impl Purchase {
    pub fn new(pool: &str, shape: ShapeId, price: Option<Money>, at: Timestamp) -> Self {
        Self { pool: pool.to_owned(), shape, price, is_stated: false, at, ran_ms: 0 }
    }

    /// The meter that each of its machines starts with.
    pub fn meter(&self) -> Meter {
        Meter {
            item: Item::Machine { shape: self.shape, resized_to: None },
            since: self.at,
            price: self.price,
            source: if self.is_stated { PriceSource::Stated } else { PriceSource::Listed },
        }
    }
}

/// Something that is billed by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Machine {
        shape: ShapeId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resized_to: Option<String>,
    },
    Disk {
        /// The disk's name in `volumes`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        volume: Option<String>,
        gb: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        disk_type: Option<String>,
    },
    Address,
}

impl Item {
    pub fn is_machine(&self) -> bool {
        matches!(self, Self::Machine { .. })
    }

    pub fn is_disk(&self) -> bool {
        matches!(self, Self::Disk { .. })
    }
}

/// Counts the time of one item at one price. When either changes, it is closed and another opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meter {
    pub item: Item,
    pub since: Timestamp,
    /// The hourly price. Until `source` gives one, the previous meter's price is used.
    pub price: Option<Money>,
    pub source: PriceSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PriceSource {
    /// The user, or a cloud that does not bill.
    Stated,
    /// The cloud's catalogue.
    Listed,
    /// The catalogue has yet to be fetched.
    Unasked,
    /// The catalogue had none.
    Missing,
}

impl Meter {
    /// The meter's billed time. While a machine is stopped, only its disks and addresses are
    /// billed.
    pub fn time(&self, record: &Record, now: Timestamp) -> Duration {
        match self.item.is_machine() {
            true => (record.stopped_at.unwrap_or(now) - self.since)
                .saturating_sub(Duration::from_millis(record.stopped_ms)),
            false => now - self.since,
        }
    }

    /// The meter's billed time within a term. A disk that was kept counts from the term's
    /// beginning, and a machine that the last teardown left over does not count.
    fn time_in(&self, term: Option<&Term>, record: &Record, now: Timestamp) -> Duration {
        match term {
            Some(term) if self.since >= term.began => self.time(record, now),
            Some(term) if !self.item.is_machine() => now - term.began,
            _ => Duration::ZERO,
        }
    }
}

/// The total time of closed meters with the same pool, item and price. Either all of it lies in the
/// term, or none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub pool: String,
    pub item: Item,
    pub price: Option<Money>,
    /// When the first of those meters was opened.
    pub at: Timestamp,
    pub ms: u64,
}

impl Usage {
    pub(super) fn add_to(self, all: &mut Vec<Self>, term: Option<&Term>) {
        if self.ms == 0 {
            return;
        }
        let is_alike = |other: &Self| {
            (&other.pool, &other.item, other.price.is_some(), Term::has(term, other.at))
                == (&self.pool, &self.item, self.price.is_some(), Term::has(term, self.at))
        };
        if let Some(same) = all.iter_mut().find(|it| is_alike(it) && it.price == self.price) {
            (same.at, same.ms) = (same.at.min(self.at), same.ms + self.ms);
        } else if all.iter().filter(|it| is_alike(it)).count() < MOST_PRICES {
            all.push(self);
        } else {
            let alike: Vec<_> =
                all.extract_if(.., |it| is_alike(it)).chain([self.clone()]).collect();
            let priced = |it: &Self| (it.price.unwrap_or_default(), Duration::from_millis(it.ms));
            let (price, time) = Money::average(&alike.iter().map(priced).collect::<Vec<_>>());
            let at = alike.iter().map(|it| it.at).fold(self.at, Timestamp::min);
            all.push(Self {
                price: self.price.and(Some(price)),
                at,
                ms: time.as_millis() as u64,
                ..self
            });
        }
    }
}

impl Term {
    /// Whether there is a term, and it had begun at that time.
    pub fn has(term: Option<&Self>, at: Timestamp) -> bool {
        term.is_some_and(|term| at >= term.began)
    }
}

/// Billed time of one item at one price, whether its meter is open or closed.
pub struct Charge<'s> {
    pub cloud: &'s str,
    pub pool: &'s str,
    pub item: Cow<'s, Item>,
    pub price: Option<Money>,
    pub time: Duration,
    pub time_in_term: Duration,
    /// The resource, if its meter is open.
    pub record: Option<&'s Record>,
}

impl FleetState {
    pub fn term(&self) -> Option<&Term> {
        self.terms.get(&())
    }

    /// The purchase that a machine came from. `None` for any other resource.
    pub fn purchase_of(&self, record: &Record) -> Option<&Purchase> {
        self.intents.get(&record.token).filter(|it| it.kind == record.kind)?.purchase.as_ref()
    }

    /// The meter of a machine itself, which is its purchase's until something changes.
    pub fn machine_meter<'s>(&self, record: &'s Record) -> Option<Cow<'s, Meter>> {
        let own = record.meters.iter().find(|meter| meter.item.is_machine()).map(Cow::Borrowed);
        own.or_else(|| Some(Cow::Owned(self.purchase_of(record)?.meter())))
    }

    /// All of a record's open meters: the machine's own, and those of its disks and addresses.
    pub fn meters_of<'s>(
        &self,
        record: &'s Record,
    ) -> impl Iterator<Item = Cow<'s, Meter>> + use<'s> {
        self.machine_meter(record).into_iter().chain(record.extras().map(Cow::Borrowed))
    }

    /// Adds what one of a record's meters has counted to its intent's usage. The caller removes the
    /// meter from the record.
    pub fn close_meter(&mut self, record: &Record, meter: &Meter, now: Timestamp) {
        let term = self.terms.get(&());
        let (time, in_term) = (meter.time(record, now), meter.time_in(term, record, now));
        let began = term.map_or(meter.since, |term| term.began.max(meter.since));
        let pool = record.key.place.pool().unwrap_or_default();
        self.intents.rewrite(&record.token, |intent| {
            for (at, time) in [(meter.since, time.saturating_sub(in_term)), (began, in_term)] {
                let (item, price, ms) = (meter.item.clone(), meter.price, time.as_millis() as u64);
                Usage { pool: pool.to_owned(), item, price, at, ms }
                    .add_to(&mut intent.usage, term);
            }
        });
    }

    /// Adds all that a resource has cost to its intent, once the resource is gone.
    pub fn close_meters(&mut self, record: &Record, now: Timestamp) {
        record.meters.iter().for_each(|meter| self.close_meter(record, meter, now));
        if let (Some(Cow::Owned(meter)), Some(_)) = (self.machine_meter(record), &record.id) {
            let ms = meter.time(record, now).as_millis() as u64;
            self.intents.rewrite(&record.token, |intent| {
                intent.purchase.iter_mut().for_each(|purchase| purchase.ran_ms += ms);
            });
        }
    }

    /// All that the fleet has ever been billed for. A resource in doubt counts once it is found.
    pub fn charges(&self, now: Timestamp) -> impl Iterator<Item = Charge<'_>> {
        let term = self.term();
        let closed = self.intents.values().flat_map(move |intent| {
            let gone = intent.purchase.iter().filter(|it| it.ran_ms > 0);
            let gone =
                gone.map(|it| (&it.pool, Cow::Owned(it.meter().item), it.price, it.at, it.ran_ms));
            let usage = intent
                .usage
                .iter()
                .map(|it| (&it.pool, Cow::Borrowed(&it.item), it.price, it.at, it.ms));
            gone.chain(usage).map(move |(pool, item, price, at, ms)| {
                let time = Duration::from_millis(ms);
                let time_in_term = if Term::has(term, at) { time } else { Duration::ZERO };
                Charge { cloud: &intent.cloud, pool, item, price, time, time_in_term, record: None }
            })
        });
        let existing = self.records.values().filter(|record| record.id.is_some());
        closed.chain(existing.flat_map(move |record| {
            self.meters_of(record).map(move |meter| Charge {
                cloud: &record.key.cloud,
                pool: record.key.place.pool().unwrap_or_default(),
                price: meter.price,
                time: meter.time(record, now),
                time_in_term: meter.time_in(term, record, now),
                record: Some(record),
                item: match meter {
                    Cow::Borrowed(meter) => Cow::Borrowed(&meter.item),
                    Cow::Owned(meter) => Cow::Owned(meter.item),
                },
            })
        }))
    }

    /// Each hourly price that is known, with the time billed at it in this term.
    pub fn priced_time(&self, now: Timestamp) -> impl Iterator<Item = (Money, Duration)> {
        self.charges(now).filter_map(|charge| Some((charge.price?, charge.time_in_term)))
    }

    /// The spend in this term, on items that have a known price.
    pub fn spent(&self, now: Timestamp) -> Money {
        Money::accrued(self.priced_time(now))
    }
}

impl Record {
    /// The record's meters for disks and addresses.
    pub fn extras(&self) -> impl Iterator<Item = &Meter> {
        self.meters.iter().filter(|meter| !meter.item.is_machine())
    }

    /// The hourly cost of the record's disks and addresses, as far as their prices are known.
    pub fn extras_rate(&self) -> Money {
        self.extras().filter_map(|meter| meter.price).sum()
    }
}
