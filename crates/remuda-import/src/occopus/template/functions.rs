//! What each of Occopus's names and functions becomes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Stage;
use super::expression::{Translator, codes};
use super::term::{Is, Term, literal, step};
use crate::notes::{names_a_credential, placeholder};
use crate::occopus::Context;

const ADDRESS_FUNCTIONS: [&str; 3] = ["getip", "getprivip", "getipall"];

impl Translator<'_> {
    pub fn variable(&self, name: &str) -> Term {
        let variables = &self.scope.context.variables;
        let Some(path) = variables.paths(self.scope.node).remove(name) else {
            // The key may be in `vars` all the same, for another node's own variables.
            let parent = if variables.values.get(name).is_some() { "{}" } else { "vars" };
            let code = format!("{parent}{}", step(&name.into()));
            return Term { code, is: Is::Undefined(format!("variables.{name}")) };
        };
        let steps: String = path.iter().map(|key| step(&(*key).into())).collect();
        let value = path.iter().fold(&variables.values, |parent, key| &parent[key]);
        Term { code: format!("vars{steps}"), is: Is::Variable(value.clone()) }
    }

    pub fn all_variables(&self) -> Term {
        let names = self.scope.context.variables.paths(self.scope.node).into_keys();
        let entry = |name: &str| format!("{}: {}", literal(&name.into()), self.variable(name).code);
        Term::computed(format!("{{ {} }}", names.map(entry).collect::<Vec<_>>().join(", ")))
    }

    pub fn global(&self, name: &str) -> Term {
        if let Some(value) = self.scope.bound.get(name) {
            return Term::constant(value.clone());
        }
        let infra = &self.scope.context.infra;
        let node = &infra.nodes[self.scope.node];
        let section = match name {
            "infra_id" | "node_id" if self.stage == Stage::Name => return Term::constant(""),
            "infra_id" => {
                self.warn("a fleet has no `infra_id`: its name stands in its place");
                return Term::constant(&*infra.fleet);
            }
            "node_id" if self.stage == Stage::Script => {
                self.warn("a node has no `node_id`: its name stands in its place");
                return Term::computed("node.name".to_owned());
            }
            "node_id" | "puppet" | "mappings" | "instance_data" => return self.lost(name, ""),
            "infra_name" => return Term::constant(infra.name),
            "name" => return Term::constant(node.name),
            "scaling" => return Term::constant(json!({ "min": node.min, "max": node.max })),
            "type" => Some(node.node_type),
            "user_id" => infra.user_id,
            "filter" => node.filter,
            _ => self.scope.implementation.whole.get(name),
        };
        match section {
            Some(section) => Term::constant(without_credentials(name, section.to_value())),
            None => Term { code: name.to_owned(), is: Is::Undefined(name.to_owned()) },
        }
    }

    pub fn function(&self, name: &str, arguments: &[Term]) -> Term {
        match (name, arguments) {
            ("cut", [text, start, end]) => {
                let code = format!("{}[{}:{}]", bracketed(text), start.code, end.code);
                let is_constant = arguments.iter().all(|it| matches!(it.is, Is::Constant(_)));
                let cut = is_constant.then(|| self.scope.try_out(&format!("{{{{ {code} }}}}")));
                cut.and_then(Result::ok).map_or(Term::computed(code), Term::constant)
            }
            (_, [node]) if ADDRESS_FUNCTIONS.contains(&name) => self.addresses(name, node),
            ("cmd", _) => self.lost("cmd()", ": Remuda runs nothing on this machine"),
            _ => self.lost(&format!("{name}()"), ""),
        }
    }

    /// Python's methods, which are filters here.
    pub fn method(&self, subject: Term, name: &str, arguments: &[Term]) -> Term {
        let (code, list) = (&subject.code, codes(arguments));
        let call = if arguments.is_empty() { String::new() } else { format!("({list})") };
        Term::computed(match (name, arguments) {
            ("items" | "upper" | "lower" | "title" | "capitalize" | "split" | "replace", _) => {
                format!("({code} | {name}{call})")
            }
            ("strip", _) => format!("({code} | trim{call})"),
            ("keys", []) => format!("({code} | list)"),
            ("values", []) => format!("({code} | items | map('last') | list)"),
            ("join", [items]) => format!("({} | join({code}))", bracketed(items)),
            ("get", [key]) => format!("({code}[{}] | default(none))", key.code),
            ("get", [key, other]) => format!("({code}[{}] | default({}))", key.code, other.code),
            ("startswith", [_]) => format!("({code} is startingwith({list}))"),
            ("endswith", [_]) => format!("({code} is endingwith({list}))"),
            ("cycle" | "changed", _) => format!("{code}.{name}({list})"),
            _ => return self.lost(&format!(".{name}()"), ""),
        })
    }

    pub fn base64(&self, subject: &Term) -> Term {
        let Some(text) = subject.value().and_then(Value::as_str) else {
            return self.lost("b64encode", "");
        };
        self.warn("`b64encode` has no equivalent, so its result is written out");
        Term::constant(BASE64_STANDARD.encode(text))
    }

    /// In Occopus an undefined name matches every node, and so gives the first that was made.
    pub fn address_by_bare_name(&self, function: &str, name: &str) -> Option<Term> {
        if !ADDRESS_FUNCTIONS.contains(&function)
            || !matches!(self.global(name).is, Is::Undefined(_))
        {
            return None;
        }
        let infra = &self.scope.context.infra;
        let first =
            || infra.ancestors(self.scope.node).into_iter().find(|it| infra.after(*it).is_empty());
        let node = infra.nodes[infra.find(name).or_else(first)?].name;
        self.warn(format!("`{name}` is not defined, and is taken for the node `{node}`"));
        Some(self.addresses(function, &Term::constant(node)))
    }

    fn addresses(&self, function: &str, node: &Term) -> Term {
        let call = format!("{function}()");
        if self.stage != Stage::Script {
            return self.lost(&call, " here: only scripts and `cloud_init` can read addresses");
        }
        let found = match node.value().and_then(Value::as_str) {
            Some(name) => self.pool_named(name).map(|(code, node)| (code, vec![node])),
            None => Ok(self.pool_computed(node)),
        };
        let (pool, nodes) = match found {
            Ok(found) => found,
            Err(reason) => return self.lost(&call, &format!(" here: {reason}")),
        };
        let reach = nodes.iter().flat_map(|node| &self.scope.context.is_public[*node]);
        let list = match (reach.clone().any(|public| *public), reach.clone().all(|public| *public))
        {
            (true, true) if function != "getprivip" => format!("{pool}.public_ips"),
            (true, false) if function != "getprivip" => {
                format!("({pool}.public_ips or {pool}.private_ips)")
            }
            _ => format!("{pool}.private_ips"),
        };
        Term::computed(if function == "getipall" { list } else { format!("{list}[0]") })
    }

    fn pool_named(&self, name: &str) -> Result<(String, usize), String> {
        let infra = &self.scope.context.infra;
        let other = infra.find(name).ok_or_else(|| format!("there is no node `{name}`"))?;
        let was_ordered = infra.ancestors(self.scope.node).contains(&other);
        if !infra.wait_for(self.scope.node, other) {
            return Err(format!("`{name}` cannot be up before this node starts"));
        }
        let pool = &infra.nodes[other].pool;
        if !was_ordered {
            let own = &infra.nodes[self.scope.node].pool;
            self.warn(format!("`{own}` reads the address of `{pool}`, so it now waits for it"));
        }
        Ok((format!("pools{}", step(&pool.as_str().into())), other))
    }

    /// The pool for a name that only filling in the template gives: that of any node that is up by
    /// then.
    fn pool_computed(&self, name: &Term) -> (String, Vec<usize>) {
        let Context { infra, .. } = self.scope.context;
        let mut nodes: Vec<_> = infra.ancestors(self.scope.node).into_iter().collect();
        nodes.retain(|other| infra.wait_for(self.scope.node, *other));
        let names = nodes.iter().map(|node| (infra.nodes[*node].name, &*infra.nodes[*node].pool));
        let key = if names.clone().all(|(name, pool)| name == pool) {
            name.code.clone()
        } else if names.clone().all(|(name, pool)| name.to_lowercase() == pool) {
            format!("{} | lower", bracketed(name))
        } else {
            format!("{}[{}]", literal(&names.collect()), name.code)
        };
        (format!("pools[{key}]"), nodes)
    }

    fn lost(&self, what: &str, why: &str) -> Term {
        let replacement = placeholder(what.trim_matches(['.', '(', ')']));
        self.warn(format!("`{what}` has no equivalent{why}; `{replacement}` stands in its place"));
        Term { code: literal(&replacement.into()), is: Is::Lost }
    }
}

/// A term's code, in brackets if it needs them to take a filter or a slice.
fn bracketed(term: &Term) -> String {
    let is_path = term.code.chars().all(|c| c.is_alphanumeric() || "._[]'".contains(c));
    if is_path || term.is != Is::Computed { term.code.clone() } else { format!("({})", term.code) }
}

fn without_credentials(key: &str, value: Value) -> Value {
    match value {
        Value::Object(map) => {
            map.into_iter().map(|(key, it)| (key.clone(), without_credentials(&key, it))).collect()
        }
        Value::Array(items) => items.into_iter().map(|it| without_credentials(key, it)).collect(),
        Value::String(url) if key == "endpoint" && url.contains('@') => placeholder(key).into(),
        _ if names_a_credential(key) => placeholder(key).into(),
        other => other,
    }
}
