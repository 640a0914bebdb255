//! `context_template` as `cloud_init`.
//!
//! An imported file is kept as its author wrote it, comments and all, if that comes to the same as
//! filling in each of its values. Otherwise it is written anew, with values quoted where need be.

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{self, Map, Style, Yaml};
use serde_json::{Value, json};

use super::template::{Scope, Stage, has_tags, tags};
use crate::source::{Data, Node, Place};

const HEADER: &str = "#cloud-config";

pub fn translate(template: &Node, scope: &Scope<'_>) -> Result<Yaml, LoadError> {
    let text = match &template.data {
        Data::Map(_) => cloud_config(template, scope),
        Data::Scalar { text, .. } => {
            let place = template.start_of_text();
            scope.context.notes.list_placeholders(&place, text);
            script(text, &place, scope)
        }
        Data::Null | Data::List(_) => {
            let hint = "import a cloud-config with `!yaml_import`, or a script with `!text_import`";
            return Err(template.place.error("`context_template` is a mapping or text", hint));
        }
    };
    scope.warn_if_invalid(&text, template);
    let text = format!("{}\n", text.trim_end_matches('\n'));
    // On one line, it would be a file's name.
    Ok(if text.lines().count() > 1 {
        text.into()
    } else {
        Map::default().with("text", text).into()
    })
}

fn script(source: &str, place: &Place, scope: &Scope<'_>) -> String {
    let text = scope.script(source, place);
    // Occopus fills in cloud-init's own templates too, and Remuda would not.
    let header: String = text.lines().next().unwrap_or_default().split_whitespace().collect();
    match text.trim_start().strip_prefix("##") {
        Some(rest) if header.eq_ignore_ascii_case("##template:jinja") && has_tags(rest) => {
            format!("{{{{ '##' }}}}{rest}")
        }
        _ => text,
    }
}

fn cloud_config(template: &Node, scope: &Scope<'_>) -> String {
    let mut parts = Vec::new();
    collect(template, &mut parts);
    for (text, place) in &parts {
        scope.context.notes.list_placeholders(place, text);
    }
    let as_written = template.imported.as_ref().filter(|file| {
        let in_values = parts.iter().flat_map(|(text, _)| tags(text));
        parts.iter().all(|(_, place)| place.file.path == file.path)
            && tags(&file.text).eq(in_values)
    });
    // Folded lines blur where a tag is, so warnings come from the file itself if they can.
    let as_written = as_written.map(|file| {
        let text = scope.script(&file.text, &Place::start_of(file));
        if text.starts_with(HEADER) { text } else { format!("{HEADER}\n{text}") }
    });
    let translate = || scope.translate_all(&parts, Stage::Script);
    let translated = match as_written {
        Some(_) => scope.context.notes.muted(translate),
        None => translate(),
    };
    let Yaml::Map(config) = rebuild(template, &mut translated.into_iter(), scope) else {
        return HEADER.to_owned();
    };
    let anew = format!("{HEADER}\n{}", config.to_document(Style::Readable));
    match (as_written, outcome(&anew, scope)) {
        (Some(text), expected) if expected.is_none() || outcome(&text, scope) == expected => text,
        _ => anew,
    }
}

/// Every key and scalar, in order, with where its text starts.
fn collect<'a>(node: &'a Node, parts: &mut Vec<(&'a str, Place)>) {
    match &node.data {
        Data::Null => {}
        Data::Scalar { text, .. } => parts.push((text, node.start_of_text())),
        Data::List(items) => items.iter().for_each(|item| collect(item, parts)),
        Data::Map(entries) => {
            for (key, value) in entries {
                parts.push((key, value.place.clone()));
                collect(value, parts);
            }
        }
    }
}

/// `node` with the texts that [`collect`] found replaced by `translated`.
fn rebuild(node: &Node, translated: &mut impl Iterator<Item = String>, scope: &Scope<'_>) -> Yaml {
    match &node.data {
        Data::Null => Yaml::bare("null"),
        Data::Scalar { is_bare, .. } => match translated.next().unwrap_or_default() {
            text if has_tags(&text) => quoted_if_need_be(text, scope),
            text if *is_bare && yaml::can_be_bare(&text) => Yaml::Bare(text),
            text => text.into(),
        },
        Data::List(items) => {
            Yaml::List(items.iter().map(|item| rebuild(item, translated, scope)).collect())
        }
        Data::Map(entries) => {
            let entries = entries.iter().map(|(_, value)| {
                (translated.next().unwrap_or_default(), rebuild(value, translated, scope))
            });
            Yaml::Map(entries.collect())
        }
    }
}

/// Quotes a template where needed: a value with a quote or a line break in it would end the scalar
/// that it is put into.
fn quoted_if_need_be(template: String, scope: &Scope<'_>) -> Yaml {
    let Some(filled) = scope.render_with_credentials(&template) else { return template.into() };
    let plain = Yaml::Text(template.clone());
    let trial = Map::default().with("key", plain.clone());
    let trial = trial
        .with("list", Map::default().with("key", vec![plain.clone()]))
        .to_document(Style::Readable);
    let expected = evened(json!({ "key": filled, "list": { "key": [filled] } }));
    if outcome(&trial, scope) == Some(expected) {
        return plain;
    }
    Yaml::Bare(format!("{{% filter tojson %}}{template}{{% endfilter %}}"))
}

/// What cloud-init would read.
fn outcome(template: &str, scope: &Scope<'_>) -> Option<Value> {
    yaml::read(&scope.render_with_credentials(template)?).map(evened)
}

/// Trims the blank line that a tag on a block's last line leaves, which YAML drops and nobody
/// misses.
fn evened(value: Value) -> Value {
    match value {
        Value::String(text) if text.ends_with('\n') => format!("{}\n", text.trim_end()).into(),
        Value::Array(items) => items.into_iter().map(evened).collect(),
        Value::Object(map) => map.into_iter().map(|(key, value)| (key, evened(value))).collect(),
        other => other,
    }
}
