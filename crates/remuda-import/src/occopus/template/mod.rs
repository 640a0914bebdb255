//! From Occopus's Jinja to Remuda's: other names, other functions, and strict where it was lax.

mod expression;
mod functions;
mod lex;
mod term;

use std::collections::BTreeMap;

use minijinja::value::Serde;
use remuda_core::spec::layers;
use remuda_core::spec::yaml::Yaml;
use serde_json::{Value, json};

use super::Context;
use super::definitions::Implementation;
use super::variables::Carrier;
use crate::source::{Data, Node, Place};
use expression::Translator;
use lex::Piece;

/// When a template is filled in, which decides what it can know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// By Remuda, when the node is made.
    Script,
    /// Now, since the key takes no template.
    Value,
    /// Now, for the start of machines' names. Remuda makes them unique, so ids are left out.
    Name,
}

/// What the templates of one implementation of one node can read.
pub struct Scope<'a> {
    pub context: &'a Context<'a>,
    /// Its position among the infrastructure's nodes.
    pub node: usize,
    pub implementation: &'a Implementation<'a>,
    /// Further names, such as `ip` in a health check.
    pub bound: BTreeMap<String, Value>,
}

impl Scope<'_> {
    /// A template of Remuda's for a source that starts at `place`.
    pub fn script(&self, source: &str, place: &Place) -> String {
        self.translate(source, place, Stage::Script)
    }

    /// The text of a scalar, with its template filled in.
    pub fn fill(&self, source: &str, place: &Place, stage: Stage) -> String {
        if !has_tags(source) {
            return source.to_owned();
        }
        let template = self.translate(source, place, stage);
        self.try_out(&template).unwrap_or_else(|_| {
            let message = "this template cannot be filled in now, and is carried over as text";
            self.context.notes.warn(place, message);
            source.to_owned()
        })
    }

    /// The value of `key` with all its templates filled in, and without its credentials.
    pub fn fill_tree(&self, key: &str, node: &Node) -> Yaml {
        match &node.data {
            Data::Scalar { text, .. } if has_tags(text) => {
                self.fill(text, &node.start_of_text(), Stage::Value).into()
            }
            Data::List(items) => {
                Yaml::List(items.iter().map(|it| self.fill_tree(key, it)).collect())
            }
            Data::Map(entries) => {
                Yaml::Map(entries.iter().map(|(key, it)| (key, self.fill_tree(key, it))).collect())
            }
            _ => Carrier { auth: Some(&self.context.auth), notes: self.context.notes }
                .value(key, node),
        }
    }

    /// The same scope with further names.
    pub fn with(&self, names: impl IntoIterator<Item = (String, Value)>) -> Self {
        Self { bound: self.bound.clone().into_iter().chain(names).collect(), ..*self }
    }

    fn translate(&self, source: &str, place: &Place, stage: Stage) -> String {
        self.translate_all(&[(source, place.clone())], stage).concat()
    }

    /// Translates the parts of one template, whose blocks may reach from one into the next.
    pub fn translate_all(&self, parts: &[(&str, Place)], stage: Stage) -> Vec<String> {
        let translate = |is_lax| {
            let mut translator = Translator::new(self, stage, is_lax);
            let parts = parts.iter().map(|(source, place)| translator.template(source, place));
            parts.collect::<Vec<_>>()
        };
        // Only running it shows whether a loop reads a key that one of its items lacks.
        let strict = translate(false);
        match self.try_out(&strict.concat()) {
            Err(error) if error.kind() == minijinja::ErrorKind::UndefinedError => translate(true),
            _ => strict,
        }
    }

    /// Fills in a template of Remuda's as `check` would, with made-up addresses.
    pub fn try_out(&self, template: &str) -> Result<String, minijinja::Error> {
        self.render(template, &self.context.variables.values)
    }

    /// Like [`try_out`](Self::try_out), with the real credentials among the variables, so only for
    /// comparing.
    pub fn render_with_credentials(&self, template: &str) -> Option<String> {
        self.render(template, &self.context.variables.true_values).ok()
    }

    fn render(&self, template: &str, vars: &Value) -> Result<String, minijinja::Error> {
        if !has_tags(template) {
            return Ok(template.to_owned());
        }
        let infra = &self.context.infra;
        let pools = infra.after(self.node).into_iter().map(|other| {
            let other = &infra.nodes[other];
            let addresses = vec!["192.0.2.1"; other.min.min(100) as usize];
            (&other.pool, json!({ "private_ips": addresses, "public_ips": addresses }))
        });
        let names = json!({
            "vars": vars,
            "pools": pools.collect::<Value>(),
            "node": { "name": format!("{}-0", infra.nodes[self.node].pool) },
        });
        layers::render(template, Serde(names).into(), layers::MAX_BYTES)
    }

    /// Warns if `check` would refuse a template that came from `origin`.
    pub fn warn_if_invalid(&self, template: &str, origin: &Node) {
        if let Err(error) = self.try_out(template) {
            let cause = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
            let message =
                format!("Remuda cannot fill in this template, so fix it by hand: {cause}");
            self.context.notes.warn(&origin.place, message);
        }
    }
}

pub fn has_tags(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

/// All that is not plain text, to tell whether two sources have the same.
pub fn tags(source: &str) -> impl Iterator<Item = &str> {
    let pieces = lex::pieces(source);
    pieces.filter_map(|(piece, text)| (!matches!(piece, Piece::Verbatim(_))).then_some(text))
}
