//! Which events are pruned, and that the feed and its readers go on as before.

use std::ops::Range;

use remuda_core::store::Store;
use remuda_core::{Event, Timestamp};
use remuda_ledger::{FeedQuery, FleetStore, Ledger};

use crate::{Site, event};

on_both!(
    events_go_once_they_are_both_old_and_far_from_the_newest,
    an_undelivered_event_outlasts_the_others_but_not_for_ever,
);

async fn add(store: &mut FleetStore, numbers: Range<i64>, day: i64) {
    let at = Timestamp(day * 24 * 60 * 60 * 1000);
    let events = Vec::from_iter(numbers.map(|number| Event { at, ..event(number) }));
    store.commit(&[], &events).await.unwrap();
}

/// The numbers of the events that are left, in runs without a gap.
async fn left(ledger: &Ledger) -> Vec<(i64, i64)> {
    let events = ledger.events("f", u32::MAX).await.unwrap();
    let numbers = Vec::from_iter(events.iter().map(|it| it.message.parse::<i64>().unwrap()));
    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect()
}

async fn events_go_once_they_are_both_old_and_far_from_the_newest(site: Site) {
    let (mut store, ledger) = (site.held().await, site.open().await);
    add(&mut store, 1..501, 0).await;
    assert_eq!(ledger.advance_feed().await.unwrap(), 500);
    add(&mut store, 501..12_000, 0).await;
    add(&mut store, 12_000..12_001, 6).await;
    assert_eq!(left(&ledger).await, [(1, 12_000)]);

    add(&mut store, 12_001..13_001, 8).await;
    assert_eq!(left(&ledger).await, [(500, 500), (3001, 13_000)]);
    // No number is given twice, so a follower who has had 500 misses nothing that is left.
    assert_eq!(ledger.advance_feed().await.unwrap(), 10_500);
    let next = FeedQuery { after: Some(500), limit: 1, ..FeedQuery::default() };
    assert_eq!(ledger.feed(next).await.unwrap()[0].event.message, "3001");
}

async fn an_undelivered_event_outlasts_the_others_but_not_for_ever(site: Site) {
    let (mut store, ledger) = (site.held().await, site.open().await);
    add(&mut store, 1..501, 0).await;
    ledger.advance_feed().await.unwrap();
    ledger.add_reader("webhook", 200).await.unwrap();
    add(&mut store, 501..1001, 0).await;
    add(&mut store, 1001..11_001, 89).await;
    assert_eq!(left(&ledger).await, [(201, 11_000)]);

    ledger.advance_feed().await.unwrap();
    add(&mut store, 11_001..12_001, 100).await;
    assert_eq!(left(&ledger).await, [(1001, 12_000)]);
}
