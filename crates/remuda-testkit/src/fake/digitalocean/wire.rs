//! The shapes that all replies share.

use serde::Serialize;
use serde_json::{Value, json};

use super::Account;
use crate::fake::{Answer, Reply, Request};

pub const LONG_AGO: &str = "2026-01-01T00:00:00Z";

pub fn refusal(status: u16, id: &str, message: &str) -> Reply {
    Reply::json(status, json!({ "id": id, "message": message }))
}

pub fn not_found() -> Reply {
    refusal(404, "not_found", "The resource you were accessing could not be found.")
}

pub fn unprocessable(message: &str) -> Reply {
    refusal(422, "unprocessable_entity", message)
}

pub fn require(holds: bool, otherwise: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(unprocessable(otherwise)) }
}

/// A reply with one resource, under `key`.
pub fn one(status: u16, key: &str, resource: impl Serialize) -> Answer {
    Ok(Reply::json(status, json!({ key: resource })))
}

pub fn page(account: &Account, request: &Request, key: &str, all: Vec<Value>) -> Answer {
    let number = |name, default: usize| request.param(name).map_or(Ok(default), str::parse);
    let (Ok(page @ 1..), Ok(size @ 1..=200)) = (number("page", 1), number("per_page", 20)) else {
        return Err(unprocessable("invalid page or per_page"));
    };
    let (size, total) = (size.min(account.longest_page), all.len());
    let (shown, has_more) = account.page(all, (page - 1) * size, size);
    let next = json!({ "pages": { "next": request.link_with("page", page + 1) } });
    let links = if has_more { next } else { json!({}) };
    Ok(Reply::json(200, json!({ key: shown, "links": links, "meta": { "total": total } })))
}
