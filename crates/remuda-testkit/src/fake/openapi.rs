//! Checks exchanges against a vendor's OpenAPI 3.0 file.

use std::collections::BTreeMap;

use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

use super::json::{items, text};
use super::{Exchange, Request};

const JSON_SCHEMA: &str = "content/application~1json/schema";

pub struct Spec {
    document: Value,
    /// By the JSON pointer of their schema.
    validators: BTreeMap<String, Validator>,
}

impl Spec {
    /// Reads a file that [`lab::shared`](crate::lab::shared) finds. Panics if it is absent.
    pub fn load(relative: &str) -> Self {
        let file = std::fs::read(crate::lab::shared(relative));
        let mut document = serde_json::from_slice(&file.expect("a readable file")).expect("JSON");
        admit_nulls(&mut document);
        Self { document, validators: BTreeMap::new() }
    }

    /// Returns the id of the exchange's operation, or what is wrong with it.
    pub fn check(&mut self, exchange: &Exchange) -> Result<String, String> {
        let Exchange { request, reply } = exchange;
        let blame = |fault| format!("{} {}: {fault}", request.method, request.path);
        let (operation, in_path) =
            self.operation(request).ok_or_else(|| blame("unknown".into()))?;
        self.check_parameters(&operation, in_path.iter().chain(&request.query)).map_err(blame)?;
        self.check_body(&format!("{operation}/requestBody"), &request.body).map_err(blame)?;

        let declared = format!("{operation}/responses/{}", reply.status);
        let response = match self.document.pointer(&declared) {
            None if reply.status >= 400 => format!("{operation}/responses/default"),
            None => return Err(blame(format!("it never answers {}", reply.status))),
            Some(_) => declared,
        };
        self.check_body(&response, &reply.body).map_err(|f| blame(format!("its reply: {f}")))?;
        Ok(text(self.at(&format!("{operation}/operationId"))).to_owned())
    }

    fn at(&self, pointer: &str) -> &Value {
        self.document.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn followed(&self, pointer: &str) -> String {
        self.at(pointer)["$ref"].as_str().map_or(pointer, |target| &target[1..]).to_owned()
    }

    /// The pointer of a request's operation, and its path parameters. A literal segment wins.
    fn operation(&self, request: &Request) -> Option<(String, Vec<(String, String)>)> {
        let (segments, method) = (request.segments(), request.method.to_lowercase());
        let matching = self.document["paths"].as_object()?.iter().filter_map(|(path, methods)| {
            let parts: Vec<_> = path[1..].split('/').collect();
            methods.get(&method).filter(|_| parts.len() == segments.len())?;
            let differing = parts.iter().zip(&segments).filter(|(part, sent)| *part != sent);
            let named = differing.map(|(part, sent)| {
                Some((part.strip_prefix('{')?.strip_suffix('}')?.to_owned(), sent.clone()))
            });
            let pointer = format!("/paths/{}/{method}", path.replace('/', "~1"));
            Some((pointer, named.collect::<Option<Vec<_>>>()?))
        });
        matching.min_by_key(|(_, parameters)| parameters.len())
    }

    fn check_parameters<'a>(
        &mut self,
        operation: &str,
        sent: impl Iterator<Item = &'a (String, String)>,
    ) -> Result<(), String> {
        let list = format!("{operation}/parameters");
        for (name, value) in sent {
            let mut declared =
                (0..items(self.at(&list)).len()).map(|n| self.followed(&format!("{list}/{n}")));
            let parameter = declared.find(|parameter| self.at(parameter)["name"] == *name);
            let schema = parameter.ok_or(format!("it has no parameter `{name}`"))? + "/schema";
            self.validate(&schema, &value.parse::<u64>().map_or(json!(value), Value::from))?;
        }
        Ok(())
    }

    fn check_body(&mut self, holder: &str, body: &str) -> Result<(), String> {
        let schema = format!("{}/{JSON_SCHEMA}", self.followed(holder));
        if self.at(&schema).is_null() {
            return if body.is_empty() { Ok(()) } else { Err("it should have no body".into()) };
        }
        self.validate(&schema, &serde_json::from_str(body).map_err(|error| error.to_string())?)
    }

    fn validate(&mut self, pointer: &str, value: &Value) -> Result<(), String> {
        if !self.validators.contains_key(pointer) {
            let components = json!({ "schemas": self.document["components"]["schemas"] });
            let schema = json!({ "allOf": [self.at(pointer)], "components": components });
            let options = jsonschema::options().with_draft(Draft::Draft4);
            let validator = options.should_validate_formats(true).build(&schema);
            self.validators.insert(pointer.to_owned(), validator.map_err(|e| e.to_string())?);
        }
        let outcome = self.validators[pointer].validate(value);
        outcome.map_err(|error| format!("{error} at `{}`", error.instance_path()))
    }
}

/// Turns OpenAPI's `nullable` into what JSON Schema says for it.
fn admit_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(admit_nulls),
        Value::Object(fields) => {
            fields.values_mut().for_each(admit_nulls);
            if fields.get("nullable") == Some(&Value::Bool(true)) {
                fields.entry("type").and_modify(|name| *name = json!([name, "null"]));
            }
        }
        _ => {}
    }
}
