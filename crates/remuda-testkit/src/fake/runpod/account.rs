//! What an account holds, its routes, and its network volumes.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{KEY, catalogue, pods};
use crate::fake::json::text;
use crate::fake::{Answer, Api, Fake, Reply, Request, Store};

const LAG: Duration = Duration::from_millis(25);

pub type Account = Fake<Holdings>;

pub struct Holdings {
    /// Each as a `GET` of it would show it while it runs.
    pub pods: Store<Value>,
    pub volumes: Store<Value>,
    /// While set, no GPU is free: no pod is created, and none starts again.
    pub is_sold_out: bool,
    /// While set, whatever would cost money is refused.
    pub is_balance_empty: bool,
    /// A GPU whose pool the account may not use.
    pub barred: Option<&'static str>,
    /// Where pods land, whatever data centre their create prefers.
    pub diverts_to: Option<&'static str>,
    /// The loopback port at which a test serves port 22 of the next pod that starts.
    pub sshd_port: Option<u16>,
    /// What RunPod may well have done as it was asked, and no driver may ask.
    pub abuses: Vec<String>,
}

impl Default for Holdings {
    fn default() -> Self {
        Self {
            pods: Store::new(LAG, |_| problem(404, "pod not found")),
            volumes: Store::new(LAG, |_| problem(404, "network volume not found")),
            is_sold_out: false,
            is_balance_empty: false,
            barred: None,
            diverts_to: None,
            sshd_port: None,
            abuses: Vec::new(),
        }
    }
}

pub fn problem(status: u16, detail: &str) -> Reply {
    Reply::json(status, json!({ "title": "Error", "status": status, "detail": detail }))
        .header("content-type", "application/problem+json")
}

pub fn require(holds: bool, status: u16, detail: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(problem(status, detail)) }
}

impl Api for Holdings {
    const PREFIX: &str = "/v2/";
    const LONGEST_PAGE: usize = 2;

    fn screen(&mut self, request: &Request) -> Option<Reply> {
        let is_known = request.header("authorization") == Some(&format!("Bearer {KEY}"));
        require(is_known, 401, "invalid bearer token").err()
    }

    fn throttled(&self) -> Reply {
        problem(429, "rate limit exceeded for the minute window").header("retry-after", 0)
    }

    fn no_route() -> Reply {
        problem(404, "resource not found")
    }

    fn advance(&mut self, now: Instant) {
        self.pods.advance(now, None);
        self.volumes.advance(now, None);
    }

    fn route(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
        let ok = |body| Ok(Reply::json(200, body));
        match (request.method.as_str(), path) {
            ("GET", ["catalog", "gpus"]) => catalogue::gpus(account, request),
            ("GET", ["catalog", "datacenters"]) => ok(catalogue::data_centers(request)),
            ("GET", ["pods"]) => {
                let all = account.pods.listed().map(|it| (it.number, pods::shown(it, false)));
                ok(page(account, request, "pods", all))
            }
            ("POST", ["pods"]) => pods::create(account, request),
            ("GET", ["pods", id]) => ok(pods::shown(account.pods.get(id)?, true)),
            ("POST", ["pods", id, "action"]) => pods::act(account, id, request),
            ("DELETE", ["pods", id]) => account.pods.delete(id),
            ("GET", ["network-volumes"]) => {
                let all = account.volumes.listed().map(|it| (it.number, it.fields.clone()));
                ok(page(account, request, "networkVolumes", all))
            }
            ("POST", ["network-volumes"]) => create_volume(account, request.json()),
            ("GET", ["network-volumes", id]) => ok(account.volumes.get(id)?.fields.clone()),
            ("PATCH", ["network-volumes", id]) => {
                let (volume, changes) = (account.volumes.get_mut(id)?, request.json());
                let size = changes.get("size").unwrap_or(&volume["size"]).as_u64();
                require(size >= volume["size"].as_u64(), 400, "size cannot be reduced")?;
                for (key, value) in changes.as_object().into_iter().flatten() {
                    volume[key] = value.clone();
                }
                ok(volume.fields.clone())
            }
            ("DELETE", ["network-volumes", id]) => {
                if account.pods.all().any(|pod| pod["mounts"]["network"][0]["volumeId"] == *id) {
                    account.abuses.push(format!("volume {id} was deleted under its pod"));
                }
                account.volumes.delete(id)
            }
            (method, ["account", ..]) if method != "GET" => {
                account.abuses.push(format!("{method} {} changes the whole account", request.path));
                Ok(Reply::empty(204))
            }
            _ => Err(Self::no_route()),
        }
    }
}

/// A cursor is the number of the last item of the page before.
fn page(
    account: &Account,
    request: &Request,
    key: &str,
    all: impl Iterator<Item = (u64, Value)>,
) -> Value {
    let after = request.param("cursor").and_then(|it| it.strip_prefix("after-")?.parse().ok());
    let limit = request.param("limit").and_then(|it| it.parse().ok()).unwrap_or(1000);
    let (page, has_more) = account.page(all.filter(|it| Some(it.0) > after).collect(), 0, limit);
    let next = page.last().filter(|_| has_more).map(|(number, _)| format!("after-{number}"));
    let items = Value::from_iter(page.into_iter().map(|(_, item)| item));
    json!({ key: items, "pagination": { "hasNextPage": has_more, "nextCursor": next } })
}

fn create_volume(account: &mut Account, mut volume: Value) -> Answer {
    let size = volume["size"].as_u64().unwrap_or_default();
    require((10..=4096).contains(&size), 422, "Request validation failed.")?;
    require(!account.is_balance_empty, 402, "insufficient balance")?;
    let has_volumes = catalogue::WITH_VOLUMES.contains(&text(&volume["dataCenter"]));
    require(has_volumes, 400, "the data center has no network volumes")?;
    let id = format!("vol{}", account.next_number());
    // Without a tier it gets the data centre's default, which is the dearer one here.
    let tier = volume.get("type").cloned().unwrap_or(json!("HIGH_PERFORMANCE"));
    (volume["id"], volume["type"]) = (json!(id), tier);
    Ok(Reply::json(201, account.volumes.insert(id, volume).fields.clone()))
}
