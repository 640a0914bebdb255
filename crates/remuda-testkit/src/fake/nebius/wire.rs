//! Protobuf's JSON, and gRPC's statuses.

use serde_json::{Value, json};

use crate::fake::Reply;

/// `json` without the fields that are at their default. An empty message is not a default.
pub fn sparse(json: Value) -> Value {
    let is_default = |(key, value): &(String, Value)| {
        [json!(null), json!(false), json!(0), json!(""), json!([])].contains(value)
            || (key == "labels" && *value == json!({}))
    };
    match json {
        Value::Object(fields) => (fields.into_iter())
            .filter(|field| !is_default(field))
            .map(|(key, value)| (key, sparse(value)))
            .collect(),
        Value::Array(entries) => entries.into_iter().map(sparse).collect(),
        scalar => scalar,
    }
}

pub fn ok(body: Value) -> Reply {
    Reply::json(200, sparse(body))
}

/// A status with a `ServiceError` of this sort.
pub fn detailed(code: u8, message: &str, sort: &str) -> Value {
    let detail = json!({ "@type": "type.googleapis.com/nebius.common.v1.ServiceError", sort: {} });
    json!({ "code": code, "message": message, "details": [detail] })
}

/// A refusal as Nebius documents it for REST, which is without details.
pub fn refusal(code: u8, message: impl ToString) -> Reply {
    let status = match code {
        5 => 404,
        6 | 10 => 409,
        7 => 403,
        8 => 429,
        16 => 401,
        _ => 400,
    };
    Reply::json(status, json!({ "code": code, "message": message.to_string() }))
}

pub fn absent(id: &str) -> Reply {
    refusal(5, format!("resource with id {id} not found"))
}

pub fn require(holds: bool, code: u8, message: impl ToString) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(refusal(code, message)) }
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_default()
}
