//! The JSON Schema of the fleet file.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::driver::CloudKind;
use crate::spec::decode::items;
use crate::spec::{Cloud, Fleet, MAX_NODES, Options, Placement};

type Describe = fn(&mut SchemaGenerator) -> Schema;

const NAME: &str = "^[a-z0-9][a-z0-9_-]{0,31}$";

/// The schema of the file as users write it, for a build that has these kinds.
pub fn schema(kinds: &[CloudKind]) -> Value {
    let mut root = generator().into_root_schema_for::<Fleet>().to_value();
    root["patternProperties"] = json!({ "^x-": true, r"^\$schema$": true });
    let keys = &mut root["properties"];
    keys["fleet"]["pattern"] = NAME.into();
    keys["clouds"]["propertyNames"] = json!({ "pattern": NAME });
    keys["clouds"]["additionalProperties"] = cloud(kinds);
    keys["pools"]["propertyNames"] = json!({ "pattern": NAME });
    keys["pools"]["minProperties"] = 1.into();
    let pool = &mut keys["pools"]["additionalProperties"]["properties"];
    pool["count"]["maximum"] = MAX_NODES.into();
    pool["volumes"]["items"]["properties"]["name"]["pattern"] = NAME.into();
    pool["from"]["minItems"] = 1.into();
    pool["from"]["items"] = placement(kinds);
    if let Ok(root) = <&mut Schema>::try_from(&mut root) {
        loosen(root);
    }
    root
}

pub(super) fn cloud_keys(kind: &CloudKind) -> Vec<String> {
    keys(&[Cloud::json_schema, kind.cloud_schema])
}

pub fn placement_keys(kind: &CloudKind) -> Vec<String> {
    keys(&[Placement::json_schema, kind.placement_schema])
}

fn keys(parts: &[Describe]) -> Vec<String> {
    properties(parts).into_iter().map(|(key, _)| key).collect()
}

/// Inlines everything, so that two drivers may give their types the same name.
fn generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into()
}

/// The keys of all `parts`. A key that several have takes the values of any of them.
fn properties(parts: &[Describe]) -> Options {
    let mut all = Options::new();
    for describe in parts {
        let Some(Value::Object(own)) = describe(&mut generator()).remove("properties") else {
            continue;
        };
        for (key, schema) in own {
            let known = all.entry(key).or_insert_with(|| schema.clone());
            if *known != schema {
                *known = json!({ "anyOf": [known.take(), schema] });
            }
        }
    }
    all
}

/// One alternative for each kind. A chain of `if`s would say the same, but tools that expand it
/// take twice as long with each kind, and then give up.
fn cloud(kinds: &[CloudKind]) -> Value {
    let by_kind = kinds.iter().map(|kind| {
        let own = (kind.cloud_schema)(&mut generator());
        let required = [&[json!("kind")][..], own.get("required").map_or(&[][..], items)].concat();
        let mut properties = properties(&[Cloud::json_schema, kind.cloud_schema]);
        properties.insert("kind".to_owned(), json!({ "const": kind.name }));
        json!({
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        })
    });
    let names: Vec<_> = kinds.iter().map(|kind| kind.name).collect();
    json!({
        "type": "object",
        "properties": { "kind": { "enum": names } },
        "required": ["kind"],
        "anyOf": by_kind.collect::<Value>(),
    })
}

/// A schema cannot follow a cloud's name to its kind, so this takes the keys of every kind.
fn placement(kinds: &[CloudKind]) -> Value {
    let mut parts: Vec<Describe> = vec![Placement::json_schema];
    parts.extend(kinds.iter().map(|kind| kind.placement_schema));
    json!({
        "type": "object",
        "properties": properties(&parts),
        "required": ["cloud"],
        "additionalProperties": false,
    })
}

/// Makes the schema accept the same loose forms as [`decode`](crate::spec::decode).
fn loosen(schema: &mut Schema) {
    transform_subschemas(&mut loosen, schema);
    allow_empty_values(schema);
    let listed = |key: &str| schema.get(key).map_or(&[][..], items).iter();
    let has_type = |name: &str| listed("type").any(|listed| listed == name);
    let words: Vec<_> = listed("enum").chain(listed("const")).filter_map(Value::as_str).collect();
    let other_form = if !words.is_empty() {
        any_case(&words)
    } else if has_type("array") {
        schema.get("items").cloned().unwrap_or(true.into())
    } else if has_type("boolean") {
        any_case(&["true", "false", "yes", "no", "on", "off"])
    } else if has_type("string") && schema.get("pattern").is_none() {
        json!({ "type": ["number", "boolean"] })
    } else if schema.get("pattern").is_some_and(|pattern| pattern == NAME) && has_type("string") {
        json!({ "type": "integer", "minimum": 0 })
    } else if !has_type("string") && (has_type("integer") || has_type("number")) {
        json!({ "type": "string", "pattern": r"^\s*[-+]?[0-9.]+\s*$" })
    } else {
        return;
    };
    allow(schema, other_form);
}

fn allow_empty_values(schema: &mut Schema) {
    let required = schema.get("required").cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (key, property) in properties {
        if !items(&required).iter().any(|name| name == key)
            && let Ok(property) = property.try_into()
        {
            allow(property, json!({ "type": "null" }));
        }
    }
}

/// Adds an alternative, and keeps the description where editors look for it.
fn allow(schema: &mut Schema, other_form: Value) {
    if let Some(Value::Array(forms)) = schema.get_mut("anyOf") {
        if !forms.contains(&other_form) {
            forms.push(other_form);
        }
        return;
    }
    let description = schema.remove("description");
    *schema = json_schema!({ "anyOf": [schema, other_form] });
    if let Some(description) = description {
        schema.insert("description".to_owned(), description);
    }
}

fn any_case(words: &[&str]) -> Value {
    let letter = |c: char| match c {
        '-' | '_' | '.' => format!("[{c}]"),
        _ => format!("[{}{}]", c.to_ascii_uppercase(), c.to_ascii_lowercase()),
    };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(letter).collect()).collect();
    json!({ "type": "string", "pattern": format!("^({})$", words.join("|")) })
}
