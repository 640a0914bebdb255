//! The forms of Google's replies.

use serde_json::{Value, json};

use super::PROJECT;
use crate::fake::Reply;

/// How an operation has failed: its HTTP status, its code and its message.
pub type Fault = (u16, &'static str, String);

/// `json` without the fields that are null or an empty list.
fn sparse(json: Value) -> Value {
    match json {
        Value::Object(fields) => (fields.into_iter())
            .filter(|(_, value)| !value.is_null() && *value != json!([]))
            .map(|(key, value)| (key, sparse(value)))
            .collect(),
        Value::Array(entries) => entries.into_iter().map(sparse).collect(),
        scalar => scalar,
    }
}

pub fn ok(body: Value) -> Reply {
    Reply::json(200, sparse(body))
}

pub fn refusal(status: u16, reason: &str, message: impl ToString) -> Reply {
    let message = message.to_string();
    let errors = json!([{ "domain": "global", "reason": reason, "message": message }]);
    Reply::json(
        status,
        json!({ "error": { "code": status, "message": message, "errors": errors } }),
    )
}

pub fn absent(path: &str) -> Reply {
    refusal(404, "notFound", format!("The resource 'projects/{PROJECT}/{path}' was not found"))
}

pub fn require(holds: bool, message: impl ToString) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(refusal(400, "invalid", message)) }
}

/// The URL of what has this path below the project.
pub fn url(path: &str) -> String {
    format!("https://www.googleapis.com/compute/v1/projects/{PROJECT}/{path}")
}

/// The path below the project of a whole or partial URL.
pub fn path_in(link: &Value) -> &str {
    let link = link.as_str().unwrap_or_default();
    link.split_once(&format!("projects/{PROJECT}/")).map_or(link, |(_, path)| path)
}

pub fn last_word(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The zone, the region or `global`, as a path starts with it.
pub fn scope_of(path: &str) -> &str {
    path.rsplitn(3, '/').last().unwrap_or(path)
}

pub fn is_name(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && !text.ends_with('-')
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

pub fn check_labels(labels: &Value) -> Result<(), Reply> {
    let is_plain = |text: &str| {
        text.len() <= 63 && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'))
    };
    labels.as_object().into_iter().flatten().try_for_each(|(key, value)| {
        require(
            is_plain(key) && value.as_str().is_some_and(is_plain),
            format!("Invalid label {key}"),
        )
    })
}
