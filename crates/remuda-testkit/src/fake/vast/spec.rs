//! Vast.ai's OpenAPI file, corrected where its SDK shows it to be wrong, and made strict.

use serde_json::json;

use crate::fake::Spec;

pub const SPEC: &str = "specs/vast/openapi.json";

const SEARCH: &str = "/paths/~1api~1v0~1bundles/post";
const CREATE: &str = "/paths/~1api~1v0~1asks~1{id}/put";
const LIST: &str = "/paths/~1api~1v1~1instances/get";
const USER: &str = "/paths/~1api~1v0~1users~1current/get";
const INSTANCE: &str = "/components/schemas/Instance";
const SCHEMA: &str = "content/application~1json/schema";

pub fn spec() -> Spec {
    let [search, create] = [SEARCH, CREATE].map(|it| format!("{it}/requestBody/{SCHEMA}"));
    let row = format!("{LIST}/responses/200/{SCHEMA}/properties/instances/items");
    let refusal = format!("{CREATE}/responses/400/{SCHEMA}/properties/error");
    let throttled =
        json!({ "content": { "application/json": { "schema": { "type": "object" } } } });
    let pairs = json!({ "type": "array", "items": { "type": "array" } });
    let map = json!({ "type": "object", "additionalProperties": { "type": "string" } });
    Spec::load(SPEC)
        // As the SDK sends and reads them.
        .amended(&format!("{create}/properties"), "env", map)
        .amended(&format!("{create}/properties"), "client_id", json!({ "const": "me" }))
        .amended(&format!("{search}/properties/order"), "minItems", json!(1))
        .amended(INSTANCE, "type", json!(["object", "null"]))
        .amended(&format!("{INSTANCE}/properties"), "extra_env", pairs)
        // As the file itself has them for other calls.
        .amended(&format!("{INSTANCE}/properties"), "ports", json!({ "type": "object" }))
        .amended(&format!("{SEARCH}/responses"), "429", throttled.clone())
        .amended(&format!("{USER}/responses"), "429", throttled)
        // As users have seen it.
        .amended(&refusal, "enum", json!(["invalid_args", "invalid_price", "insufficient_credit"]))
        // Otherwise a misspelt field would pass.
        .amended(&search, "additionalProperties", json!(false))
        .amended(&create, "additionalProperties", json!(false))
        .amended(&row, "additionalProperties", json!(false))
}
