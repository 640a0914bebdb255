//! Signing in, listings and operations.

use std::time::Instant;

use serde_json::{Value, json};

use super::project::{Account, Project, collection_of};
use super::wire::{absent, last_word, ok, path_in, refusal, require, scope_of, url};
use super::{PROJECT, REFRESH_TOKEN, REGION, SERVICE_ACCOUNT, TOKEN, ZONES};
use super::{catalogue, instances, resources};
use crate::fake::json::text;
use crate::fake::{Answer, Api, Reply, Request, jwt};

impl Api for Project {
    const THROTTLE_EVERY: usize = 307;
    const LONGEST_PAGE: usize = 4;

    fn screen(&mut self, request: &Request) -> Option<Reply> {
        if request.path == "/token" {
            return Some(sign_in(request));
        }
        let is_known = request.header("authorization") == Some(&format!("Bearer {TOKEN}"));
        (!is_known).then(|| refusal(401, "authError", "Invalid Credentials"))
    }

    fn throttled(&self) -> Reply {
        refusal(429, "rateLimitExceeded", "Rate Limit Exceeded")
    }

    fn no_route() -> Reply {
        Reply::text(404, "<html><title>Error 404 (Not Found)</title></html>")
    }

    fn advance(&mut self, now: Instant) {
        self.records.advance(now, None);
    }

    fn route(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
        let below = match path {
            ["v1", "services", "6F81-5844-456A", "skus"] => {
                return catalogue::skus(account, request);
            }
            ["compute", "v1", "projects", PROJECT, below @ ..] => below,
            ["compute", "v1", "projects", other, ..] => {
                let message = format!("The resource 'projects/{other}' was not found");
                return Err(refusal(404, "notFound", message));
            }
            _ => return Err(Self::no_route()),
        };
        let (scope, rest) = match below {
            ["regions", REGION] => {
                let zones = ZONES.map(|zone| url(&format!("zones/{zone}")));
                return Ok(ok(json!({ "name": REGION, "zones": zones })));
            }
            ["global", rest @ ..] => ("global".to_owned(), rest),
            ["regions", REGION, rest @ ..] => (format!("regions/{REGION}"), rest),
            ["zones", zone, rest @ ..] if ZONES.contains(zone) => (format!("zones/{zone}"), rest),
            _ => return Err(absent(&below.join("/"))),
        };
        match (request.method.as_str(), rest) {
            ("GET", [sort @ ("machineTypes" | "acceleratorTypes"), name @ ..]) => {
                let all = catalogue::sold_in(last_word(&scope), sort);
                let [name] = name else { return Ok(page(account, request, "items", all)) };
                let found = all.into_iter().find(|it| it["name"] == *name);
                found.map(ok).ok_or_else(|| absent(&below.join("/")))
            }
            ("GET", ["operations"]) => operations(account, request, &scope),
            ("POST", ["operations", name, "wait"]) => {
                let position = account.operations.iter().position(|it| it["name"] == *name);
                let position = position.ok_or_else(|| absent(name))?;
                if !account.is_frozen {
                    account.finish(position);
                }
                Ok(ok(account.operations[position].clone()))
            }
            ("GET", [collection]) => list(account, request, &scope, collection),
            ("GET", [_, _]) => Ok(ok(show(account, &below.join("/"))?)),
            _ => change(account, request, &scope, rest),
        }
    }
}

fn change(account: &mut Account, request: &Request, scope: &str, rest: &[&str]) -> Answer {
    let request_id = request.param("requestId");
    let is_earlier = |it: &&Value| {
        request_id.is_some_and(|id| it["clientOperationId"] == id)
            && scope_of(path_in(&it["targetLink"])) == scope
    };
    if let Some(earlier) = account.operations.iter().find(is_earlier) {
        return Ok(ok(earlier.clone()));
    }
    let lengths = request_id.map(|id| Vec::from_iter(id.split('-').map(str::len)));
    require(lengths.is_none_or(|it| it == [8, 4, 4, 4, 12]), "Invalid value for 'requestId'")?;
    let path = format!("{scope}/{}", rest[..rest.len().min(2)].join("/"));
    let position = match (request.method.as_str(), rest) {
        ("POST", [_]) => resources::insert(account, &path, request.json())?,
        ("DELETE", [_, _]) => resources::delete(account, &path)?,
        ("PATCH", ["firewalls", _]) => resources::patch_firewall(account, &path, request.json())?,
        ("POST", ["instances" | "disks", _, "setLabels"]) => {
            resources::set_labels(account, &path, &request.json())?
        }
        ("POST", ["disks", _, "resize"]) => resources::resize(account, &path, request.json())?,
        ("POST", ["instances", _, method]) => instances::act(account, &path, method, request)?,
        _ => return Err(Project::no_route()),
    };
    account.operations[position]["clientOperationId"] = json!(request_id);
    Ok(ok(account.operations[position].clone()))
}

fn sign_in(request: &Request) -> Reply {
    let form = request.form();
    let field = |key: &str| form.get(key).map_or("", String::as_str);
    let is_ours = match field("grant_type") {
        "refresh_token" => {
            field("refresh_token") == REFRESH_TOKEN && field("client_id") == "client"
        }
        "urn:ietf:params:oauth:grant-type:jwt-bearer" => jwt::verify(field("assertion"))
            .is_some_and(|(_, claims)| {
                claims["iss"] == SERVICE_ACCOUNT
                    && claims["aud"] == "https://oauth2.googleapis.com/token"
                    && claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
            }),
        _ => false,
    };
    if !is_ours {
        let words = format!("Bad grant {}{}", field("assertion"), field("refresh_token"));
        return Reply::json(400, json!({ "error": "invalid_grant", "error_description": words }));
    }
    Reply::json(200, json!({ "access_token": TOKEN, "token_type": "Bearer", "expires_in": 3599 }))
}

/// One page of a list that only grows.
pub fn page(account: &Account, request: &Request, key: &str, all: Vec<Value>) -> Reply {
    let start = request.param("pageToken").and_then(|token| token.parse().ok()).unwrap_or(0);
    let (items, has_more) = account.page(all, start, usize::MAX);
    let next = has_more.then(|| (start + items.len()).to_string());
    ok(json!({ key: items, "nextPageToken": next }))
}

/// The oldest come first, unless the request asks for the newest.
fn operations(account: &Account, request: &Request, scope: &str) -> Answer {
    let end = request.param("filter").map(|filter| filter.strip_prefix("targetLink eq .*"));
    let end = end.unwrap_or(Some("")).ok_or_else(|| refusal(400, "invalid", "Invalid filter"))?;
    let own = account.operations.iter().filter(|it| {
        let target = path_in(&it["targetLink"]);
        scope_of(target) == scope && target.ends_with(end)
    });
    if request.param("orderBy") != Some("creationTimestamp desc") {
        return Ok(page(account, request, "items", own.cloned().collect()));
    }
    require(end.is_empty(), "A list cannot be both filtered and sorted")?;
    let most = request.param("maxResults").and_then(|it| it.parse().ok()).unwrap_or(500);
    Ok(ok(json!({ "items": Vec::from_iter(own.rev().take(most)) })))
}

/// A page's token is the number of its last item, so pages do not shift.
fn list(account: &Account, request: &Request, scope: &str, collection: &str) -> Answer {
    let label = request.param("filter").map(|filter| {
        let test = filter.strip_prefix("labels.")?;
        let equal = test.split_once(" = ").map(|(key, it)| (key, Some(it.trim_matches('"'))));
        equal.or_else(|| Some((test.strip_suffix(":*")?, None)))
    });
    require(label != Some(None), "Invalid filter")?;
    let passes = |fields: &Value| {
        label.flatten().is_none_or(|(key, wanted)| {
            let value = &fields["labels"][key];
            value.is_string() && wanted.is_none_or(|wanted| text(value) == wanted)
        })
    };
    let after = request.param("pageToken").and_then(|token| token.parse().ok()).unwrap_or(0);
    let own = account.records.listed().filter(|it| {
        (scope_of(&it.id), collection_of(&it.id)) == (scope, collection) && it.number > after
    });
    let own = own.filter(|it| passes(it) && !account.is_hidden(it)).collect();
    let (items, has_more) = account.page(own, 0, usize::MAX);
    let next = items.last().filter(|_| has_more).map(|last| last.number.to_string());
    let items = items.into_iter().map(|it| show(account, &it.id)).collect::<Result<Vec<_>, _>>()?;
    Ok(ok(json!({ "items": items, "nextPageToken": next })))
}

fn show(project: &Project, path: &str) -> Result<Value, Reply> {
    let mut shown = project.get(path)?.clone();
    let collection = collection_of(path);
    if let ("disks" | "addresses", Some(user)) = (collection, project.user_of(path)) {
        shown["users"] = json!([url(user)]);
        if collection == "addresses" {
            shown["status"] = json!("IN_USE");
        }
    }
    shown["selfLink"] = json!(url(path));
    Ok(shown)
}
