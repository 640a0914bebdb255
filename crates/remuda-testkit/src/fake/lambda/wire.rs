//! The forms of Lambda's replies.

use serde_json::{Value, json};

use crate::fake::{Answer, Reply};

pub const LONG_AGO: &str = "2026-01-01T00:00:00Z";

pub fn data(data: impl Into<Value>) -> Answer {
    Ok(Reply::json(200, json!({ "data": data.into() })))
}

pub fn refusal(status: u16, code: &str, message: &str) -> Reply {
    let error = json!({ "code": code, "message": message, "suggestion": "See the console." });
    Reply::json(status, json!({ "error": error }))
}

pub fn absent(id: &str) -> Reply {
    refusal(404, "global/object-does-not-exist", &format!("{id} does not exist."))
}

/// For a route, and for an SSH key.
pub fn not_found() -> Reply {
    refusal(404, "global/not-found", "Not found.")
}

pub fn throttled(seconds: u64) -> Reply {
    refusal(429, "global/rate-limited", "Too many requests.").header("retry-after", seconds)
}

/// Refuses with a 400 unless a condition holds.
pub fn require(holds: bool, code: &str, message: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(refusal(400, code, message)) }
}

pub fn valid(holds: bool, message: &str) -> Result<(), Reply> {
    require(holds, "global/invalid-parameters", message)
}
