//! Checks exchanges against a vendor's OpenAPI 3.0 or 3.1 file.

use std::collections::BTreeMap;

use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

use super::json::{items, text};
use super::{Exchange, Request};

const MEDIA_TYPES: [&str; 2] = ["application~1json", "application~1problem+json"];

pub struct Spec {
    document: Value,
    /// By the JSON pointer of their schema.
    validators: BTreeMap<String, Validator>,
}

impl Spec {
    /// Reads a file that [`lab::shared`](crate::lab::shared) finds. Panics if it is absent.
    pub fn load(relative: &str) -> Self {
        let file = std::fs::read(crate::lab::shared(relative));
        Self::of(serde_json::from_slice(&file.expect("a readable file")).expect("JSON"))
    }

    pub fn of(mut document: Value) -> Self {
        admit_nulls(&mut document);
        Self { document, validators: BTreeMap::new() }
    }

    /// Sets one key of the object at a JSON pointer, where the service is known to differ from its
    /// file. Panics if there is no such object.
    pub fn amended(mut self, pointer: &str, key: &str, value: Value) -> Self {
        let object = self.document.pointer_mut(pointer).and_then(Value::as_object_mut);
        object.unwrap_or_else(|| panic!("the file has no {pointer}")).insert(key.to_owned(), value);
        self
    }

    /// Gives an operation, such as `/paths/~1pods/get`, a query parameter that its file lacks.
    pub fn with_parameter(self, operation: &str, name: &str, schema: Value) -> Self {
        let mut parameters = items(&self.at(operation)["parameters"]).to_vec();
        parameters.push(json!({ "name": name, "in": "query", "schema": schema }));
        self.amended(operation, "parameters", parameters.into())
    }

    /// Panics unless every exchange is as the file says.
    pub fn assert_allows<'a>(&mut self, exchanges: impl IntoIterator<Item = &'a Exchange>) {
        let faults: Vec<_> = exchanges.into_iter().filter_map(|it| self.check(it).err()).collect();
        assert!(faults.is_empty(), "against the OpenAPI file: {faults:#?}");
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
        let path = operation.rsplit_once('/').unwrap_or_default().0;
        let mut declared = Vec::new();
        for list in [operation, path].map(|holder| format!("{holder}/parameters")) {
            let count = items(self.at(&list)).len();
            declared.extend((0..count).map(|n| self.followed(&format!("{list}/{n}"))));
        }
        for (name, value) in sent {
            let parameter = declared.iter().find(|parameter| self.at(parameter)["name"] == *name);
            let parameter = parameter.ok_or(format!("it has no parameter `{name}`"))?;
            let schema = format!("{parameter}/schema");
            // A URL does not tell text from a number or a list.
            let list = Value::from_iter(value.split(','));
            let mut others = serde_json::from_str(value).into_iter().chain([list]);
            if !others.any(|reading| self.validate(&schema, &reading).is_ok()) {
                self.validate(&schema, &json!(value))?;
            }
        }
        Ok(())
    }

    fn check_body(&mut self, holder: &str, body: &str) -> Result<(), String> {
        let holder = self.followed(holder);
        let schemas = MEDIA_TYPES.map(|media_type| format!("{holder}/content/{media_type}/schema"));
        let Some(schema) = schemas.into_iter().find(|schema| !self.at(schema).is_null()) else {
            return if body.is_empty() { Ok(()) } else { Err("it should have no body".into()) };
        };
        self.validate(&schema, &serde_json::from_str(body).map_err(|error| error.to_string())?)
    }

    fn validate(&mut self, pointer: &str, value: &Value) -> Result<(), String> {
        if !self.validators.contains_key(pointer) {
            let components = json!({ "schemas": self.document["components"]["schemas"] });
            let schema = json!({ "allOf": [self.at(pointer)], "components": components });
            let is_older = text(&self.document["openapi"]).starts_with("3.0");
            let draft = if is_older { Draft::Draft4 } else { Draft::Draft202012 };
            let options = jsonschema::options().with_draft(draft);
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
