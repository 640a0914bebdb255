//! Events: in pages, and as they happen.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, Sse};
use futures_util::{Stream, StreamExt, stream};
use remuda_engine::Time;
use remuda_ledger::{FeedEntry, FeedQuery};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::fleets::FleetFilter;
use super::paging::{Page, read_cursor};
use super::wire::{Event, Events, Paged, Problem};
use super::{Reply, State, gate};
use crate::Shared;

/// How often a stream sends a heartbeat, and has its token checked again.
const HEARTBEAT: Duration = Duration::from_secs(10);
const BATCH: u32 = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Only those about the node of this name, and about its predecessors.
    node: Option<String>,
    /// Which come first.
    #[serde(default)]
    order: Order,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Oldest,
    Newest,
}

#[derive(Deserialize, JsonSchema)]
pub struct Since {
    /// Begin after the event with this id, as `Last-Event-ID` does. Default: now.
    after: Option<String>,
}

impl From<FeedEntry> for Event {
    fn from(FeedEntry { ordinal, fleet, event }: FeedEntry) -> Self {
        let remuda_core::Event { at, kind, node, message, actor } = event;
        Self { id: ordinal.to_string(), fleet, at: Time(at), kind, node, message, actor }
    }
}

impl From<Event> for remuda_core::Event {
    fn from(Event { at: Time(at), kind, node, message, actor, .. }: Event) -> Self {
        Self { at, kind, node, message, actor }
    }
}

pub async fn of_all(
    shared: State,
    Query(page): Query<Page>,
    Query(filter): Query<Filter>,
) -> Reply<Paged<Events>> {
    list(&shared, None, &page, &filter).await
}

pub async fn of_one(
    shared: State,
    Path(fleet): Path<String>,
    Query(page): Query<Page>,
    Query(filter): Query<Filter>,
) -> Reply<Paged<Events>> {
    list(&shared, Some(shared.fleet_entry(&fleet).await?.name()), &page, &filter).await
}

async fn list(
    shared: &Shared,
    fleet: Option<&str>,
    page: &Page,
    filter: &Filter,
) -> Reply<Paged<Events>> {
    let excerpt = FeedQuery {
        fleet,
        node: filter.node.as_deref(),
        after: page.cursor()?,
        newest_first: filter.order == Order::Newest,
        limit: page.limit()? + 1,
    };
    shared.ledger.advance_feed().await?;
    let events = shared.ledger.feed(excerpt).await?.into_iter().map(Event::from);
    let (events, next) = page.take(events, |event| event.id.clone())?;
    Ok(Json(Paged { list: Events { events }, next }))
}

pub async fn stream(
    shared: State,
    headers: HeaderMap,
    Query(since): Query<Since>,
    Query(FleetFilter { fleet }): Query<FleetFilter>,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, axum::Error>>>, Problem> {
    // The fleet need not exist yet.
    let checked = fleet.as_deref().map_or(Ok(()), remuda_core::spec::checks::check_name);
    checked.map_err(|problem| Problem::of(StatusCode::BAD_REQUEST, problem.under("fleet")))?;
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok());
    let after = match resumed.or(since.after.as_deref()) {
        Some(id) => read_cursor(id)?,
        None => shared.ledger.advance_feed().await?,
    };
    let (news, next_beat) = (shared.last_event.subscribe(), Instant::now());
    let follower = Follower { shared: shared.0, headers, fleet, after, news, next_beat };
    let batches = stream::unfold(follower, |mut follower| async move {
        Some((stream::iter(follower.next().await?), follower))
    });
    Ok(Sse::new(batches.flatten()))
}

struct Follower {
    shared: Arc<Shared>,
    headers: HeaderMap,
    fleet: Option<String>,
    after: i64,
    news: watch::Receiver<i64>,
    next_beat: Instant,
}

impl Follower {
    /// The next batch of messages. `None` ends the stream: the server is stopping, the ledger is
    /// unavailable, or the token is revoked.
    async fn next(&mut self) -> Option<Vec<Result<sse::Event, axum::Error>>> {
        let newest = tokio::select! {
            biased;
            () = self.shared.stopped() => return None,
            () = sleep_until(self.next_beat) => None,
            newest = async { self.news.wait_for(|it| *it > self.after).await.map(|it| *it) } => Some(newest.ok()?),
        };
        let Some(newest) = newest else {
            gate::identify(&self.shared, &self.headers).await.ok()?;
            self.next_beat = Instant::now() + HEARTBEAT;
            return Some(vec![Ok(sse::Event::default().comment(""))]);
        };
        let (fleet, after) = (self.fleet.as_deref(), Some(self.after));
        let excerpt = FeedQuery { fleet, after, limit: BATCH, ..FeedQuery::default() };
        let entries = self.shared.ledger.feed(excerpt).await.ok()?;
        let last = entries.last().map_or(newest, |entry| entry.ordinal);
        self.after = if entries.len() < BATCH as usize { last.max(newest) } else { last };
        let message = |event: Event| sse::Event::default().id(&event.id).json_data(&event);
        Some(entries.into_iter().map(Event::from).map(message).collect())
    }
}
