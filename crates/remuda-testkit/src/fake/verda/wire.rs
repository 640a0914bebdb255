//! Verda's refusals and tags.

use serde_json::{Value, json};

use crate::fake::Reply;
use crate::fake::json::{items, text};

const MOST_TAGS: usize = 10;

pub fn refusal(status: u16, code: &str, message: &str) -> Reply {
    Reply::json(status, json!({ "code": code, "message": message }))
}

pub fn not_found(_id: &str) -> Reply {
    refusal(404, "not_found", "Not found")
}

pub fn require(holds: bool, message: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(refusal(400, "invalid_request", message)) }
}

/// Adds tags as Verda stores them: with an id, and with the key in lower case.
pub fn add_tags(present: &mut Vec<Value>, new: &Value) -> Result<(), Reply> {
    for tag in items(new) {
        let (key, value) = (text(&tag["key"]).to_lowercase(), text(&tag["value"]));
        require((1..=63).contains(&key.len()) && value.len() <= 127, "Invalid tag")?;
        require(present.len() < MOST_TAGS, "A resource has at most 10 tags")?;
        if present.iter().any(|it| it["key"] == key) {
            return Err(refusal(409, "conflict", "The tag exists"));
        }
        present.push(json!({ "id": format!("id-of-{key}"), "key": key, "value": value }));
    }
    Ok(())
}
