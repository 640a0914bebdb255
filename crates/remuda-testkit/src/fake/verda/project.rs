//! One project: what it holds, its sign-in, its routes, and its keys and scripts.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::instances::{self, DISCONTINUED, Instance};
use super::volumes::{self, Volume};
use super::wire::{not_found, refusal, require};
use super::{ACCESS_TOKEN, CLIENT_ID, CLIENT_SECRET, catalogue};
use crate::fake::json::text;
use crate::fake::{Answer, Api, Fake, Reply, Request, Store};
use crate::suite::Inventory;

const LAG: Duration = Duration::from_millis(20);
const MOST_SCRIPTS: usize = 100;

pub type Account = Fake<Project>;

pub struct Project {
    /// Types, locations or `spot`, of which there is no stock. `*` stands for everything.
    pub sold_out: BTreeSet<String>,
    /// At zero, no instance or volume is created.
    pub balance: f64,
    /// The state that new instances end in, such as `no_capacity`.
    pub outcome: &'static str,
    /// Whether a tag is removed by its id, as users report, and not by its key, as the Go SDK has it.
    pub untags_by_id: bool,
    pub instances: Store<Instance>,
    pub volumes: Store<Volume>,
    pub keys: Store<Value>,
    pub scripts: Store<Value>,
}

impl Default for Project {
    fn default() -> Self {
        Self {
            sold_out: BTreeSet::new(),
            balance: 500.0,
            outcome: "running",
            untags_by_id: false,
            instances: Store::new(LAG, |_| refusal(400, "invalid_request", "Invalid instance id")),
            volumes: Store::new(LAG, not_found),
            keys: Store::new(LAG, not_found),
            scripts: Store::new(Duration::ZERO, not_found),
        }
    }
}

impl Project {
    /// Volumes in the trash count too.
    pub fn inventory(&self) -> Inventory {
        let live = self.instances.all().filter(|it| it.state() != DISCONTINUED);
        let kinds = [
            ("instance", live.map(|it| it.id.clone()).collect()),
            ("volume", self.volumes.ids()),
            ("ssh-key", self.keys.ids()),
            ("script", self.scripts.ids()),
        ];
        let held = kinds.into_iter().filter(|(_, ids): &(_, Vec<_>)| !ids.is_empty());
        held.map(|(kind, ids)| (kind.to_owned(), ids)).collect()
    }

    pub(super) fn has_stock(&self, name: &str, location: &str, is_spot: bool) -> bool {
        let words = ["*", name, location, if is_spot { "spot" } else { "*" }];
        !words.iter().any(|word| self.sold_out.contains(*word))
    }

    pub(super) fn check_balance(&self) -> Result<(), Reply> {
        let refusal = refusal(402, "insufficient_funds", "Not enough balance");
        if self.balance > 0.0 { Ok(()) } else { Err(refusal) }
    }
}

impl Api for Project {
    const PREFIX: &str = "/v1/";

    fn screen(&mut self, request: &Request) -> Option<Reply> {
        let unauthorized = refusal(401, "unauthorized_request", "Invalid credentials");
        if request.path == "/v1/oauth2/token" {
            let wanted = json!({
                "grant_type": "client_credentials", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET,
            });
            let token = json!({
                "access_token": ACCESS_TOKEN, "refresh_token": "hush-refresh", "expires_in": 600,
                "token_type": "Bearer", "scope": "cloud-api-v1",
            });
            return Some(if request.json() == wanted {
                Reply::json(200, token)
            } else {
                unauthorized
            });
        }
        let is_signed_in =
            request.header("authorization") == Some(&format!("Bearer {ACCESS_TOKEN}"));
        (!is_signed_in && request.path != "/v1/instance-types").then_some(unauthorized)
    }

    fn throttled(&self) -> Reply {
        refusal(429, "rate_limit_exceeded", "Rate limit exceeded").header("retry-after", 0)
    }

    fn no_route() -> Reply {
        Reply::text(404, "<html>No such route</html>")
    }

    fn advance(&mut self, now: Instant) {
        self.instances.advance(now, None);
        instances::release_volumes(self);
        self.volumes.advance(now, None);
        self.keys.advance(now, None);
        self.scripts.advance(now, None);
    }

    fn route(fake: &mut Account, request: &Request, path: &[&str]) -> Answer {
        match path {
            ["instances", rest @ ..] => instances::route(fake, request, rest),
            ["volumes", rest @ ..] => volumes::route(fake, request, rest),
            ["ssh-keys" | "sshkeys", rest @ ..] => named(fake, request, "key", rest),
            ["scripts", rest @ ..] => named(fake, request, "script", rest),
            [name] if request.method == "GET" => catalogue::get(fake, request, name),
            _ => Err(Self::no_route()),
        }
    }
}

/// The routes of keys or of scripts. `content` is the field that each has beside its name.
fn named(fake: &mut Account, request: &Request, content: &str, path: &[&str]) -> Answer {
    let (id, longest) = (fake.next_uuid(), fake.longest_page);
    let store = if content == "key" { &mut fake.keys } else { &mut fake.scripts };
    match (request.method.as_str(), path) {
        ("POST", []) => {
            let body = request.json();
            require(!text(&body["name"]).is_empty(), "name should not be empty")?;
            require(!text(&body[content]).is_empty(), "the content should not be empty")?;
            require(store.all().len() < MOST_SCRIPTS, "Quota exceeded")?;
            store.insert(&id, json!({ "id": id, "name": body["name"], content: body[content] }));
            Ok(Reply::text(201, id))
        }
        ("GET", []) => {
            let all = Vec::from_iter(store.listed().map(|it| it.fields.clone()));
            if content == "key" {
                return Ok(Reply::json(200, all.into()));
            }
            let number = |name| request.param(name).and_then(|it| it.parse::<usize>().ok());
            let (page, size) = (number("page").unwrap_or(1), number("pageSize").unwrap_or(10));
            require(page > 0 && (1..=100).contains(&size), "Invalid page")?;
            let (total, size) = (all.len(), size.min(longest));
            let reply = Reply::json(200, fake.page(all, (page - 1) * size, size).0.into());
            Ok(reply
                .header("x-page", page)
                .header("x-page-size", size)
                .header("x-total-count", total))
        }
        ("GET", [id]) => Ok(Reply::json(200, json!([store.get(id)?.fields]))),
        ("DELETE", [id]) => store.delete(id).map(|_| Reply::empty(200)),
        _ => Err(Project::no_route()),
    }
}
