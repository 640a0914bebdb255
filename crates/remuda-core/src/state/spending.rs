//! What a fleet has bought, and since when its limits count.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FleetState, Record, ShapeId, Slot};
use crate::market::Money;
use crate::{Moment, Token};

/// One stretch of a fleet's life, from its first purchase until its teardown. `ttl` and
/// `budget.total` count from its beginning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Term {
    pub began: Moment,
    /// The total budget that the user has been told is nearly spent.
    pub warned_of: Option<Money>,
    /// Emptied because their GPUs were idle. Only the user's next `up` or `scale` fills them.
    pub dismissed: BTreeSet<Slot>,
}

/// What an intent for machines costs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    pub pool: String,
    pub shape: ShapeId,
    /// Of one machine for an hour. An unknown one is filled in when it is learnt.
    pub price: Option<Money>,
    pub at: Moment,
    /// The time of those machines that are gone, added up.
    pub ran_ms: u64,
}

impl Purchase {
    /// One machine's billed time: from the request until `now`, less the time that it was stopped.
    pub fn time_of(&self, machine: &Record, now: Moment) -> Duration {
        (machine.stopped_at.unwrap_or(now) - self.at)
            .saturating_sub(Duration::from_millis(machine.stopped_ms))
    }
}

impl FleetState {
    pub fn term(&self) -> Option<&Term> {
        self.terms.get(&())
    }

    /// `None` for all but a machine.
    pub fn purchase_of(&self, record: &Record) -> Option<&Purchase> {
        self.intents.get(&record.token).filter(|it| it.kind == record.kind)?.purchase.as_ref()
    }

    /// Each purchase and its machines' billed time. One in doubt counts once it is found.
    pub fn usage(&self, now: Moment) -> impl Iterator<Item = (&Purchase, Duration)> {
        let mut standing: BTreeMap<Token, Duration> = BTreeMap::new();
        for record in self.records.values().filter(|record| record.id.is_some()) {
            if let Some(purchase) = self.purchase_of(record) {
                *standing.entry(record.token).or_default() += purchase.time_of(record, now);
            }
        }
        self.intents.iter().filter_map(move |(token, intent)| {
            let purchase = intent.purchase.as_ref()?;
            let standing = standing.get(token).copied().unwrap_or_default();
            Some((purchase, Duration::from_millis(purchase.ran_ms) + standing))
        })
    }

    /// Each hourly price that is known, with the time billed at it in this term.
    pub fn priced_time(&self, now: Moment) -> impl Iterator<Item = (Money, Duration)> {
        self.term().into_iter().flat_map(move |term| {
            let usage = self.usage(now).filter(|(purchase, _)| purchase.at >= term.began);
            usage.filter_map(|(purchase, time)| Some((purchase.price?, time)))
        })
    }

    /// In this term, on what has a known price.
    pub fn spent(&self, now: Moment) -> Money {
        Money::accrued(self.priced_time(now))
    }
}
