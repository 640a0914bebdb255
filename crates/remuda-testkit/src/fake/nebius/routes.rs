//! Signing in, and the calls that are alike for every kind of resource.

use std::time::Instant;

use serde_json::{Value, json};

use super::project::{
    ALLOCATION, Account, CLUSTER, DISK, GROUP, INSTANCE, KINDS, Kind, Project, RULE, Record,
    becomes, operate, removal,
};
use super::wire::{absent, number, ok, refusal, require};
use super::{KEY_ID, PROJECT, SERVICE_ACCOUNT, TOKEN, catalogue, compute, vpc};
use crate::fake::json::text;
use crate::fake::{Answer, Api, Item, Reply, Request, jwt};

impl Api for Project {
    const THROTTLE_EVERY: usize = 211;
    const LONGEST_PAGE: usize = 3;

    fn screen(&mut self, request: &Request) -> Option<Reply> {
        if request.path == "/oauth2/token/exchange" {
            return Some(exchange(request));
        }
        let is_known = request.header("authorization") == Some(&format!("Bearer {TOKEN}"));
        (!is_known).then(|| refusal(16, "token is invalid or expired"))
    }

    fn throttled(&self) -> Reply {
        refusal(8, "Too many requests").header("retry-after", "0")
    }

    fn no_route() -> Reply {
        Reply::text(404, "404 page not found")
    }

    fn advance(&mut self, now: Instant) {
        self.records.advance(now, None);
    }

    fn route(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
        let method = request.method.as_str();
        let kind = KINDS.into_iter().find(|kind| path.starts_with(&[kind.0, "v1", kind.1]));
        let Some(kind) = kind else { return catalogue::route(account, request, path) };
        match (method, &path[3..]) {
            ("GET", []) => return list(account, request, kind),
            ("GET", ["operations"]) => {
                let own =
                    |it: &&Value| Some(text(&it["resourceId"])) == request.param("resourceId");
                let newest_first = account.operations.iter().rev().filter(own).cloned().collect();
                return Ok(page(account, request, "operations", newest_first));
            }
            ("GET", [id]) => return Ok(ok(show(account, account.get(kind, id)?))),
            _ => {}
        }
        let key = request.header("x-idempotency-key");
        let position = match key.and_then(|key| account.keys.get(key)) {
            Some(earlier) => *earlier,
            None => match (method, &path[3..]) {
                ("POST", []) => create(account, kind, &request.json())?,
                ("PATCH", []) => patch(account, kind, request)?,
                ("DELETE", [id]) => delete(account, kind, id)?,
                ("POST", [verb @ ("start" | "stop")]) if kind == INSTANCE => {
                    compute::power(account, text(&request.json()["id"]), *verb == "start")?
                }
                _ => return Err(Self::no_route()),
            },
        };
        account.keys.extend(key.map(|key| (key.to_owned(), position)));
        Ok(ok(account.operations[position].clone()))
    }
}

fn exchange(request: &Request) -> Reply {
    let form = request.form();
    let has =
        |key: &str, name: &str| form.get(key) == Some(&format!("urn:ietf:params:oauth:{name}"));
    let signed = form.get("subject_token").and_then(|token| jwt::verify(token));
    let is_ours = signed.is_some_and(|(header, claims)| {
        header["kid"] == KEY_ID
            && claims["iss"] == SERVICE_ACCOUNT
            && claims["sub"] == SERVICE_ACCOUNT
    });
    let is_exchange = has("grant_type", "grant-type:token-exchange")
        && has("requested_token_type", "token-type:access_token")
        && has("subject_token_type", "token-type:jwt");
    if !(is_ours && is_exchange) {
        let words = format!("cannot exchange {}", form.get("subject_token").map_or("", |it| it));
        return Reply::json(400, json!({ "error": "invalid_request", "error_description": words }));
    }
    Reply::json(200, json!({ "access_token": TOKEN, "token_type": "Bearer", "expires_in": 43200 }))
}

/// One page of a list that does not change.
pub fn page(account: &Account, request: &Request, key: &str, all: Vec<Value>) -> Reply {
    let start = request.param("pageToken").and_then(|token| token.parse().ok()).unwrap_or(0);
    let (items, has_more) = account.page(all, start, usize::MAX);
    let next = has_more.then(|| (start + items.len()).to_string());
    ok(json!({ key: items, "nextPageToken": next }))
}

fn check_parent(project: &Project, kind: Kind, parent: &str) -> Result<(), Reply> {
    require(!parent.is_empty(), 3, "parent_id is required")?;
    match kind {
        RULE => project.get(GROUP, parent).map(drop),
        _ if parent == PROJECT => Ok(()),
        _ => Err(absent(parent)),
    }
}

/// A page's token is the number of its last item, so pages do not shift.
fn list(account: &Account, request: &Request, kind: Kind) -> Answer {
    let parent = request.param("parentId").unwrap_or_default();
    check_parent(account, kind, parent)?;
    let after = request.param("pageToken").and_then(|token| token.parse().ok()).unwrap_or(0);
    let listed = account.records.listed().filter(|it| it.kind == kind && it.number > after);
    let own = listed.filter(|it| it.metadata["parentId"] == parent).collect();
    let (items, has_more) = account.page(own, 0, usize::MAX);
    let next = items.last().filter(|_| has_more).map(|last| last.number.to_string());
    let items: Vec<_> = items.into_iter().map(|item| show(account, item)).collect();
    Ok(ok(json!({ "items": items, "nextPageToken": next })))
}

fn show(project: &Project, item: &Item<Record>) -> Value {
    let status = match item.kind {
        INSTANCE | DISK | CLUSTER => compute::status(project, item),
        _ => vpc::status(project, item),
    };
    json!({ "metadata": item.metadata, "spec": item.spec, "status": status })
}

fn create(account: &mut Account, kind: Kind, body: &Value) -> Result<usize, Reply> {
    let (metadata, mut spec) = (&body["metadata"], body["spec"].clone());
    check_parent(account, kind, text(&metadata["parentId"]))?;
    account.check_metadata(kind, metadata)?;
    require(!account.is_suspended, 9, "the tenant is suspended")?;
    match kind {
        INSTANCE => return compute::create_instance(account, metadata, &spec),
        DISK => compute::check_disk(&spec)?,
        CLUSTER => compute::check_cluster(account, &spec)?,
        _ => vpc::complete(account, kind, metadata, &mut spec)?,
    }
    let id =
        account.insert(kind, metadata, &spec, if kind == GROUP { "READY" } else { "CREATING" });
    Ok(operate(account, &id, None, becomes(if kind == ALLOCATION { "ALLOCATED" } else { "READY" })))
}

/// A field that is absent or empty stays as it is, unless the reset mask names it.
fn patch(account: &mut Account, kind: Kind, request: &Request) -> Result<usize, Reply> {
    let body = super::wire::sparse(request.json());
    let (metadata, id) = (&body["metadata"], text(&body["metadata"]["id"]));
    let item = account.get(kind, id)?;
    let (version, asked) =
        (number(&item.metadata["resourceVersion"]), number(&metadata["resourceVersion"]));
    require(asked == 0 || asked == version, 10, "resource version conflict")?;
    require(item.operation.is_none(), 10, "another operation is in progress")?;
    require(item.managed_by.is_none(), 9, "disk is managed by the instance")?;
    let (mut spec, phase) = (item.spec.clone(), item.phase);
    if request.header("x-resetmask") == Some("spec.secondary_disks") {
        spec["secondaryDisks"] = json!([]);
    }
    for (key, value) in body["spec"].as_object().into_iter().flatten() {
        spec[key] = value.clone();
    }
    let shrinks = number(&spec["sizeGibibytes"]) < number(&item.spec["sizeGibibytes"]);
    require(!shrinks, 3, "a disk cannot shrink")?;
    compute::take_disks(account, id, &spec)?;
    account.records.update(id, |record| {
        record.spec = spec;
        record.metadata["resourceVersion"] = json!((version + 1).to_string());
        if let Some(labels) = metadata.get("labels") {
            record.metadata["labels"] = labels.clone();
        }
    });
    Ok(operate(account, id, Some("UPDATING"), becomes(phase)))
}

fn delete(account: &mut Account, kind: Kind, id: &str) -> Result<usize, Reply> {
    let item = account.get(kind, id)?;
    require(item.phase != "DELETING", 10, "it is being deleted by another operation")?;
    let has_rules = account.all(RULE).any(|rule| rule.metadata["parentId"] == id);
    require(!has_rules, 9, "the security group has rules")?;
    let is_used = item.managed_by.is_some() || compute::user_of(account, id).is_some();
    require(!is_used, 9, format!("{id} is in use"))?;
    account.set_phase(id, "DELETING");
    Ok(operate(account, id, None, removal))
}
