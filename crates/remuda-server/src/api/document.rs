//! The OpenAPI document. Its schemas come from the generator that describes the fleet file.

use remuda_core::driver::CloudKind;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::problem::MEDIA_TYPE;
use super::route::{Body, JSON, RouteInfo};
use super::routes;
use super::wire::Problem;

const SCHEMAS: &str = "/components/schemas";

/// The OpenAPI document of a server that has these kinds of cloud.
pub fn openapi(kinds: &[CloudKind]) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = SCHEMAS.into());
    let mut inputs = settings.clone().for_deserialize().into_generator();
    let mut outputs = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for route in routes::all() {
        let (path, method) = (route.info.path.replace("{*", "{"), &route.info.method);
        paths[path][method.as_str().to_lowercase()] =
            operation(&route.info, &mut inputs, &mut outputs);
    }
    let problem = json!({
        "description": "Why not.",
        "content": { MEDIA_TYPE: { "schema": outputs.subschema_for::<Problem>() } },
    });
    let mut schemas = inputs.take_definitions(true);
    schemas.extend(outputs.take_definitions(true));
    // A fleet file may write money as text, but the server never does.
    schemas.insert("Money".into(), json!({ "type": "number", "description": "US dollars." }));
    let mut fleet = remuda_core::load::schema(kinds);
    fleet.as_object_mut().and_then(|keys| keys.remove("$schema"));
    schemas.insert("Fleet".into(), fleet);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Remuda",
            "version": "1",
            "description": "Later releases add keys and values; they remove none.",
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": { "Problem": problem },
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

fn operation(
    info: &RouteInfo,
    inputs: &mut SchemaGenerator,
    outputs: &mut SchemaGenerator,
) -> Value {
    let problem = json!({ "$ref": "#/components/responses/Problem" });
    let mut responses = json!({ "4XX": problem, "5XX": problem });
    for answer in &info.answers {
        let response = &mut responses[answer.status.to_string()];
        response["description"] = answer.description.into();
        response["content"][answer.media_type]["schema"] = (answer.schema)(outputs).into();
    }
    let names = info.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        let name = name.trim_start_matches('*');
        json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })
    });
    let parameters: Vec<_> = in_path.chain(info.query.iter().map(parameter)).collect();
    let mut operation = json!({
        "operationId": info.id,
        "summary": info.summary,
        "parameters": parameters,
        "responses": responses,
    });
    if !info.needs_token {
        operation["security"] = json!([]);
    }
    let content = info.body.as_ref().map(|body| match body {
        Body::Json(schema) => json!({ JSON: { "schema": schema(inputs) } }),
        Body::Bytes => {
            json!({ super::route::BYTES: { "schema": { "type": "string", "format": "binary" } } })
        }
        Body::Fleet => {
            let fleet = json!({ "schema": { "$ref": format!("#{SCHEMAS}/Fleet") } });
            json!({ JSON: fleet, "application/yaml": fleet })
        }
    });
    if let Some(content) = content {
        operation["requestBody"] = json!({ "required": true, "content": content });
    }
    operation
}

/// Describes a query parameter, which may be absent but is never null.
fn parameter((name, schema): &(String, Value)) -> Value {
    let mut schema: Map<_, _> = schema.as_object().cloned().unwrap_or_default();
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|it| it != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    let description = schema.remove("description").unwrap_or_else(|| "".into());
    json!({ "name": name, "in": "query", "description": description, "schema": schema })
}
