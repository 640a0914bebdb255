//! Folds old intents into a few rows, which keep their tokens, their lost ids and their spend.
//!
//! Intents with the same outcome explain the same resources, so one can stand for the others. Only
//! the ids of what they made are dropped: such a resource, if it came back, would be an orphan.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{FleetState, Intent, Purchase, Term, Usage};
use crate::{Timestamp, Token};

/// Fewer finished intents than this are not worth the writes.
const FEWEST: usize = 32;
/// How long an intent must be finished before it is folded. No listing shows a deleted resource for
/// this long.
const FINISHED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// The most tokens in one row. There is a limit because a row is always written whole.
const MOST_TOKENS: usize = 1000;

/// All that still matters about an intent that has no record. Intents with equal outcomes can be
/// folded together.
fn outcome(intent: &Intent, term: Option<&Term>) -> impl Ord + use<> {
    let Intent { made, .. } = intent;
    let purchase = intent.purchase.as_ref();
    (
        (intent.cloud.clone(), intent.kind.clone(), intent.owner),
        (made.is_empty(), made.len() < intent.count as usize, intent.lost.is_empty()),
        (intent.doubt.is_some(), intent.is_settled),
        purchase.map(|it| (it.pool.clone(), it.shape, Term::has(term, it.at))),
    )
}

impl Intent {
    pub fn stands_for(&self, token: Token) -> bool {
        self.folded.binary_search(&token).is_ok()
    }

    fn absorb(&mut self, token: Token, other: Self, term: Option<&Term>) {
        self.folded.extend(other.folded.into_iter().chain([token]));
        self.folded.sort();
        self.lost.extend(other.lost);
        self.lost.sort();
        self.lost.dedup();
        self.doubt = self.doubt.max(other.doubt);
        let bought = other.purchase.map(|it| {
            let item = it.meter().item;
            Usage { pool: it.pool, item, price: it.price, at: it.at, ms: it.ran_ms }
        });
        other.usage.into_iter().chain(bought).for_each(|it| it.add_to(&mut self.usage, term));
    }
}

impl FleetState {
    /// A token's own intent, or the one that it has been folded into.
    pub fn intent_for(&self, token: Token) -> Option<&Intent> {
        self.intents.get(&token).or_else(|| self.intents.values().find(|it| it.stands_for(token)))
    }

    /// Folds together old finished intents that have the same outcome. `settle` is the longest time
    /// that a create takes to show in any of the fleet's clouds.
    pub fn fold_intents(&mut self, settle: Duration, now: Timestamp) {
        let in_use: BTreeSet<_> = self.records.values().map(|record| record.token).collect();
        let (mut new, mut old) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (token, intent) in self.intents.iter() {
            match intent.finished {
                _ if in_use.contains(token) || intent.sending.is_some() => {}
                None => new.push(*token),
                Some(at) if at + settle + FINISHED_FOR <= now => {
                    old.entry(outcome(intent, self.term())).or_default().push(*token);
                }
                Some(_) => {}
            }
        }
        if new.len() >= FEWEST {
            new.iter().for_each(|token| self.intents.rewrite(token, |it| it.finished = Some(now)));
        }
        for mut alike in old.into_values() {
            alike.sort_by_key(|token| Reverse(self.intents[token].folded.len()));
            let mut row = alike[0];
            for &token in &alike[1..] {
                if self.intents[&row].folded.len() + self.intents[&token].folded.len()
                    >= MOST_TOKENS
                {
                    row = token;
                } else if let Some(other) = self.intents.remove(&token) {
                    self.intents.rewrite(&row, |it| it.absorb(token, other, self.terms.get(&())));
                }
            }
        }
    }

    /// Gives a folded token an intent of its own again, so that a record can have it.
    pub fn unfold(&mut self, token: Token, now: Timestamp) {
        if self.intents.contains_key(&token) {
            return self.intents.update(&token, |intent| intent.finished = None);
        }
        let Some((&row, like)) = self.intents.iter().find(|(_, it)| it.stands_for(token)) else {
            return;
        };
        let purchase = like.purchase.clone().map(|it| Purchase { at: now, ran_ms: 0, ..it });
        let (usage, finished, folded) = Default::default();
        let intent = Intent { purchase, usage, finished, folded, ..like.clone() };
        self.intents.insert(token, intent);
        self.intents.rewrite(&row, |it| it.folded.retain(|other| *other != token));
    }
}
