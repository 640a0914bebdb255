//! Holds exchanges to the discovery documents in Google's `google-api-python-client`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::fake::json::{items, text};
use crate::fake::{Exchange, Request};
use crate::lab::run_sdk;

struct Document {
    schemas: Value,
    /// Each method, with the segments of its path.
    methods: Vec<(Vec<String>, Value)>,
}

static DOCUMENTS: LazyLock<[Document; 2]> = LazyLock::new(|| {
    let folder = run_sdk("gcp", "gcp_documents.py", &[]);
    ["compute", "cloudbilling"].map(|api| {
        let file = std::fs::read(format!("{}/{api}.v1.json", folder.trim())).expect("a document");
        let mut whole: Value = serde_json::from_slice(&file).expect("JSON");
        let mut methods = Vec::new();
        collect(&whole, text(&whole["servicePath"]), &mut methods);
        Document { schemas: whole["schemas"].take(), methods }
    })
});

fn collect(resource: &Value, start: &str, into: &mut Vec<(Vec<String>, Value)>) {
    let values = |key: &str| resource[key].as_object().into_iter().flatten().map(|(_, it)| it);
    for method in values("methods") {
        let path = format!("{start}{}", text(method.get("flatPath").unwrap_or(&method["path"])));
        into.push((path.split('/').map(str::to_owned).collect(), method.clone()));
    }
    values("resources").for_each(|inner| collect(inner, start, into));
}

/// Returns the id of the exchange's method, or what is wrong with it. The documents describe no
/// refusal, so of a refused call only the request is checked.
pub fn check_exchange(Exchange { request, reply }: &Exchange) -> Result<String, String> {
    let blame = |fault| format!("{} {}: {fault}", request.method, request.path);
    let sent = request.segments();
    let all = DOCUMENTS.iter().flat_map(|own| own.methods.iter().map(move |it| (own, it)));
    let matching = all.filter(|(_, (path, method))| {
        let fits = |(part, sent): (&String, &String)| part == sent || part.starts_with('{');
        path.len() == sent.len()
            && method["httpMethod"] == *request.method
            && path.iter().zip(&sent).all(fits)
    });
    let closest =
        matching.min_by_key(|(_, it)| it.0.iter().filter(|it| it.starts_with('{')).count());
    let (document, (path, method)) = closest.ok_or_else(|| blame("no such method".into()))?;
    check_parameters(method, path, request).map_err(blame)?;
    match &method["request"] {
        Value::Null if request.body.is_empty() => {}
        Value::Null => return Err(blame("it takes no body".into())),
        schema => document.check(schema, &request.json(), "request").map_err(blame)?,
    }
    if reply.status == 200 {
        let body = serde_json::from_str(&reply.body).unwrap_or_default();
        document.check(&method["response"], &body, "reply").map_err(blame)?;
    }
    Ok(text(&method["id"]).to_owned())
}

fn check_parameters(method: &Value, path: &[String], request: &Request) -> Result<(), String> {
    let declared = &method["parameters"];
    if let Some((name, _)) = request.query.iter().find(|it| declared[&it.0]["location"] != "query")
    {
        return Err(format!("it has no parameter `{name}`"));
    }
    for (name, schema) in declared.as_object().into_iter().flatten() {
        if schema["required"] == true && schema["location"] == "query" {
            request.param(name).ok_or(format!("it needs `{name}`"))?;
        }
    }
    let mut in_path = path.iter().zip(request.segments());
    in_path.try_for_each(|(part, sent)| check_text(&declared[part.trim_matches(['{', '}'])], &sent))
}

fn check_text(schema: &Value, value: &str) -> Result<(), String> {
    let allowed = items(&schema["enum"]);
    let matches = |pattern: &str| {
        static KNOWN: std::sync::Mutex<Vec<Regex>> = std::sync::Mutex::new(Vec::new());
        let (mut known, whole) = (KNOWN.lock().expect("no panic"), format!("^(?:{pattern})$"));
        let position = known.iter().position(|it| it.as_str() == whole).unwrap_or_else(|| {
            known.push(Regex::new(&whole).expect("a pattern"));
            known.len() - 1
        });
        known[position].is_match(value)
    };
    let is_good = (allowed.is_empty() || allowed.iter().any(|it| it == value))
        && schema["pattern"].as_str().is_none_or(matches)
        && (!text(&schema["format"]).ends_with("int64") || value.parse::<i128>().is_ok());
    if is_good { Ok(()) } else { Err(format!("`{value}` is not allowed")) }
}

impl Document {
    /// Refuses an unknown field, a wrong type or value, and in a request a field that is only output.
    fn check(&self, schema: &Value, value: &Value, place: &str) -> Result<(), String> {
        let schema = schema["$ref"].as_str().map_or(schema, |name| &self.schemas[name]);
        match (text(&schema["type"]), value) {
            ("object", Value::Object(fields)) => fields.iter().try_for_each(|(key, value)| {
                let own = schema["properties"].get(key).or(schema.get("additionalProperties"));
                let is_allowed =
                    |own: &&Value| own["readOnly"] != true || place.starts_with("reply");
                let own = own.filter(is_allowed).ok_or(format!("{place} cannot have `{key}`"))?;
                self.check(own, value, &format!("{place}.{key}"))
            }),
            ("array", Value::Array(entries)) => {
                entries.iter().try_for_each(|entry| self.check(&schema["items"], entry, place))
            }
            ("string", Value::String(value)) => {
                check_text(schema, value).map_err(|fault| format!("{place}: {fault}"))
            }
            ("integer", number) if number.is_i64() => Ok(()),
            ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) => Ok(()),
            (wanted, _) => Err(format!("{place} is no {wanted}")),
        }
    }
}
