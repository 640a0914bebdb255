//! The shapes that all replies share.

use serde_json::{Value, json};

use super::Account;
use crate::fake::{Reply, Request};

pub const LONG_AGO: &str = "2026-01-01T00:00:00Z";

pub type Answer = Result<Reply, Reply>;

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

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn texts(list: &Value) -> Vec<String> {
    items(list).iter().map(|item| text(item).to_owned()).collect()
}

pub fn page(account: &Account, request: &Request, key: &str, all: Vec<Value>) -> Answer {
    let number = |name, default: usize| request.param(name).map_or(Ok(default), str::parse);
    let (Ok(page @ 1..), Ok(size @ 1..=200)) = (number("page", 1), number("per_page", 20)) else {
        return Err(unprocessable("invalid page or per_page"));
    };
    let (size, total) = (size.min(account.longest_page), all.len());
    let mut links = json!({});
    if page * size < total {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(request.query.iter().filter(|(name, _)| name != "page"))
            .append_pair("page", &(page + 1).to_string())
            .finish();
        links["pages"] = json!({ "next": format!("{}{}?{query}", request.origin, request.path) });
    }
    let shown: Vec<_> = all.into_iter().skip((page - 1) * size).take(size).collect();
    Ok(Reply::json(200, json!({ key: shown, "links": links, "meta": { "total": total } })))
}
