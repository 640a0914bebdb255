//! The generic fake, on the smallest cloud that uses it.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Answer, Api, Fake, GONE, Reply, Request, Store};

/// Longer than any test, so that only the test moves time.
const LAG: Duration = Duration::from_secs(3600);

struct Tiny(Store<()>);

impl Default for Tiny {
    fn default() -> Self {
        Self(Store::new(LAG, |id| Reply::text(404, id)))
    }
}

impl Api for Tiny {
    const PREFIX: &str = "/v1/";
    const THROTTLE_EVERY: usize = 3;

    fn screen(&mut self, request: &Request) -> Option<Reply> {
        request.param("stranger").map(|_| Reply::empty(401))
    }

    fn throttled(&self) -> Reply {
        Reply::empty(429)
    }

    fn no_route() -> Reply {
        Reply::empty(404)
    }

    fn advance(&mut self, now: Instant) {
        self.0.advance(now, None);
    }

    fn route(fake: &mut Fake<Self>, _: &Request, path: &[&str]) -> Answer {
        let ["servers", id] = path else { return Err(Self::no_route()) };
        fake.0.insert(id, ()).pass(&["new"], "running");
        Ok(Reply::json(201, json!(id)))
    }
}

#[test]
fn a_request_that_is_screened_throttled_or_off_the_routes_has_no_effect() {
    let mut fake = Fake::<Tiny>::default();
    let paths = [
        "/v1/servers/a%20b",
        "/v1/servers/c?stranger",
        "/v2/servers/d",
        "/v1/servers/e",
        "/v1/servers/f/",
    ];
    let statuses = paths.map(|path| fake.answer(&Request::new("PUT", path, String::new())).status);
    assert_eq!(statuses, [201, 401, 404, 429, 404]);
    assert_eq!(fake.0.ids(), ["a b"]);
}

#[test]
fn an_item_is_found_before_it_is_listed_and_passes_through_its_states() {
    let mut store = Tiny::default().0;
    store.insert("a", ()).pass(&["new", "ending"], GONE);
    let start = Instant::now();
    let mut after = |lags, held| {
        store.advance(start + LAG * lags, held);
        (store.listed().count(), store.get("a").map(|item| item.state()).map_err(|no| no.status))
    };
    assert_eq!(after(0, None), (0, Ok("new")));
    assert_eq!(after(1, None), (1, Ok("ending")));
    assert_eq!(after(2, Some("ending")), (1, Ok("ending")));
    assert_eq!(after(2, None), (0, Err(404)));
}

#[test]
fn a_frozen_fake_changes_only_when_told_to_finish() {
    let mut fake = Fake::<Tiny>::default();
    fake.is_frozen = true;
    fake.later(Duration::ZERO, |fake| _ = fake.0.insert("a", ()));
    fake.catch_up();
    assert_eq!(fake.0.all().len(), 0);
    assert_eq!(fake.call("PUT /servers/b", json!({})), "b");
    assert_eq!(fake.0.listed().map(|item| item.state()).collect::<Vec<_>>(), ["", "running"]);
}

#[test]
fn a_change_that_another_schedules_counts_from_when_that_was_due() {
    let mut fake = Fake::<Tiny>::default();
    fake.later(2 * LAG, |fake| fake.later(2 * LAG, |fake| _ = fake.0.insert("at 4", ())));
    fake.later(3 * LAG, |fake| _ = fake.0.insert("at 3", ()));
    fake.finish_everything();
    assert_eq!(fake.0.ids(), ["at 3", "at 4"]);
}

#[test]
fn a_page_is_no_longer_than_the_cloud_allows() {
    let mut fake = Fake::<Tiny>::default();
    fake.longest_page = 2;
    assert_eq!(fake.page(vec![1, 2, 3], 0, 9), (vec![1, 2], true));
    assert_eq!(fake.page(vec![1, 2, 3], 1, 9), (vec![2, 3], false));
    assert_eq!(fake.page(vec![1, 2, 3], 1, 1), (vec![2], true));
}
