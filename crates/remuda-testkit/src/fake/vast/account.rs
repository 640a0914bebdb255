//! One account, the market that it rents from, and the API's routes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::instances::{self, Instance};
use super::{KEY, offers};
use crate::fake::{Answer, Api, Fake, Reply, Request, Store};

const LAG: Duration = Duration::from_millis(20);

pub type Account = Fake<Rentals>;

pub struct Rentals {
    /// Every offer, rented or not. [`host`](super::host) makes one.
    pub offers: Vec<Value>,
    /// While set, searches find nothing and nothing can be rented.
    pub sold_out: bool,
    /// In dollars. Without any, creates are refused.
    pub credit: f64,
    /// How many more searches today's quota allows.
    pub searches_left: usize,
    /// Offers that others have rented, and that searches still show.
    pub taken: BTreeSet<u64>,
    /// While set, a create is refused and yet leaves a stopped instance.
    pub fails_to_schedule: bool,
    pub instances: Store<Instance>,
}

impl Default for Rentals {
    fn default() -> Self {
        Self {
            offers: offers::usual(),
            sold_out: false,
            credit: 100.0,
            searches_left: usize::MAX,
            taken: BTreeSet::new(),
            fails_to_schedule: false,
            instances: Store::new(LAG, |_| refusal(404, "not_found", "Instance not found")),
        }
    }
}

pub fn refusal(status: u16, error: &str, message: &str) -> Reply {
    Reply::json(status, json!({ "success": false, "error": error, "msg": message }))
}

impl Api for Rentals {
    const PREFIX: &str = "/api/";
    const LONGEST_PAGE: usize = 2;

    fn screen(&mut self, request: &Request) -> Option<Reply> {
        let is_search = request.path == "/api/v0/bundles/";
        match request.header("authorization") {
            None if is_search => None,
            Some(header) if header == format!("Bearer {KEY}") => None,
            _ => Some(refusal(if is_search { 404 } else { 401 }, "auth_error", "Invalid user key")),
        }
    }

    fn throttled(&self) -> Reply {
        Reply::json(429, json!({ "detail": "API requests too frequent endpoint threshold=1.0" }))
    }

    fn no_route() -> Reply {
        Reply::text(404, "<html><body><h1>404 Not Found</h1></body></html>")
    }

    fn advance(&mut self, now: Instant) {
        self.instances.advance(now, None);
    }

    fn route(fake: &mut Account, request: &Request, path: &[&str]) -> Answer {
        match (request.method.as_str(), path) {
            ("GET", ["v0", "users", "current"] | ["v0", "users", "current", ""]) => {
                let user =
                    json!({ "id": 4711, "email": "ada@example.org", "balance": fake.credit });
                Ok(Reply::json(200, user))
            }
            ("POST", ["v0", "bundles", ""]) => offers::search(fake, &request.json()),
            ("PUT", ["v0", "asks", offer, ""]) => instances::create(fake, offer, request.json()),
            ("GET", ["v1", "instances", ""]) => instances::list(fake, request),
            ("GET", ["v0", "instances", id, ""]) => {
                let row = fake.instances.get(id).ok().map(instances::row);
                Ok(Reply::json(200, json!({ "instances": row })))
            }
            ("PUT", ["v0", "instances", id, ""]) => instances::change(fake, id, &request.json()),
            ("DELETE", ["v0", "instances", id, ""]) => instances::destroy(fake, id),
            _ => Err(Self::no_route()),
        }
    }
}
