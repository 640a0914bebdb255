//! Templates in a pool's scripts.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, Serde};
use minijinja::{Error, ErrorKind, Value};
use serde::Serialize;

use super::error::Position;
use super::jinja::render;
use super::mentions::mentions;
use super::text::MAX_BYTES;
use super::{Boot, Fleet, Pool, Problem, PublicIp, Slot};
use crate::suggest::{choices, nearest};

const NAMES: &str =
    "`vars`, `pools`, `fleet.name`, `pool.name`, `pool.size`, `node.name` and `node.index`";
const KEEP_AS_IS: &str =
    "to keep `{{` or `{%` as it is, put it between `{% raw %}` and `{% endraw %}`";

/// The addresses of the pools named in `after`, by pool.
pub type Addresses = BTreeMap<String, PoolAddresses>;

/// In the order of the nodes' indices. A node without such an address has none in the list.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PoolAddresses {
    pub private_ips: Vec<String>,
    pub public_ips: Vec<String>,
}

impl Fleet {
    /// Fills in the templates of one of a pool's nodes. A problem's path is relative to the pool.
    pub fn boot(&self, node: &Slot, pool: &Pool, addresses: &Addresses) -> Result<Boot, Problem> {
        let none = PoolAddresses::default();
        self.fill(node, pool, |name| {
            let PoolAddresses { private_ips, public_ips } = addresses.get(name).unwrap_or(&none);
            [private_ips, public_ips].map(|list| Value::from(Serde(list)))
        })
    }

    /// [`boot`](Self::boot) with placeholder addresses of the greatest length.
    pub fn sample_node_boot(&self, node: &Slot, pool: &Pool) -> Result<Boot, Problem> {
        self.fill(node, pool, |name| {
            let counts = self.pools.get(name).map_or([0, 0], |other| match other.public_ip {
                PublicIp::None => [other.count, 0],
                PublicIp::Auto | PublicIp::Static => [other.count; 2],
            });
            counts.map(|count| Value::from_object(PlaceholderAddresses(count as usize)))
        })
    }

    /// The larger sample of a pool's first and last node, for checking.
    pub fn sample_boot(&self, pool_name: &str, pool: &Pool) -> Result<Boot, Problem> {
        let sample = |index| self.sample_node_boot(&Slot::new(pool_name, index), pool);
        let mut first = sample(0)?;
        if pool.count < 2 || !pool.differs_by_node() {
            return Ok(first);
        }
        let mut last = sample(pool.count - 1)?;
        let size = |boot: &mut Boot| boot.texts().iter().map(|p| p.value.len()).sum::<usize>();
        Ok(if size(&mut first) > size(&mut last) { first } else { last })
    }

    /// Fills in a node's templates. `addresses` gives a pool's private and public addresses.
    fn fill(
        &self,
        node: &Slot,
        pool: &Pool,
        addresses: impl Fn(&str) -> [Value; 2],
    ) -> Result<Boot, Problem> {
        let context = LazyCell::new(|| {
            let pools = pool.after.iter().map(|name| {
                let [private_ips, public_ips] = addresses(name);
                (name.clone(), minijinja::context! { private_ips, public_ips })
            });
            minijinja::context! {
                vars => Value::from(Serde(self.vars_used_by(pool))),
                pools => Value::from(pools.collect::<BTreeMap<_, _>>()),
                fleet => Named::value(&self.name, None),
                pool => Named::value(&node.pool, Some(("size", pool.count))),
                node => Named::value(&node.to_string(), Some(("index", node.index))),
            }
        });
        let mut boot = Boot { has_ttl: self.ttl.is_some(), ..Boot::unfilled(pool) };
        let mut room = MAX_BYTES;
        for place in boot.texts() {
            let source = place.value.as_str();
            if source.contains("{{") || source.contains("{%") {
                let filled = self.check_mentions(pool, source).and_then(|()| {
                    render(source, Value::clone(&context), room)
                        .map_err(|error| self.explain(pool, source, &error))
                });
                *place.value = filled.map_err(|problem| place.locate(problem))?;
                room = room.saturating_sub(place.value.len());
            }
            if place.value.contains('\0') {
                return Err(place.locate(Problem::new("a script cannot hold a NUL character")));
            }
        }
        Ok(boot)
    }

    /// Finds wrong names even in a branch that is not taken today.
    fn check_mentions(&self, pool: &Pool, source: &str) -> Result<(), Problem> {
        let mut own_names = BTreeMap::new();
        for mention in mentions(source) {
            let line = || Some(Position::after(&source[..mention.offset]).line);
            let (root, Some(name)) = (mention.root, mention.name) else {
                let root = mention.root;
                let is_own = *own_names.entry(root).or_insert_with(|| {
                    ["for", "set"].iter().any(|tag| source.contains(&format!("{tag} {root}")))
                });
                if mention.is_compared && !is_own && matches!(root, "fleet" | "pool" | "node") {
                    let problem = on_line(line(), &format!("`{root}` is never equal to text"));
                    return Err(problem.hint(format!("compare `{root}.name`")));
                }
                continue;
            };
            let (cause, hint) = match root {
                "vars" if mention.is_condition && self.vars.get(name).is_some_and(looks_false) => {
                    ("is text, which counts as true", format!("write `{name}: false` in `vars`"))
                }
                "vars" if mention.guarded || self.vars.contains_key(name) => continue,
                "vars" => ("is not defined", name_hint(root, name, self.vars.keys())),
                "fleet" | "pool" | "node" => continue,
                _ if pool.after.iter().any(|other| other == name) => continue,
                _ if self.pools.contains_key(name) => {
                    ("is not in this pool's `after`", format!("add `{name}` to `after`"))
                }
                _ => ("is not defined", name_hint(root, name, self.pools.keys())),
            };
            return Err(on_line(line(), &format!("`{root}.{name}` {cause}")).hint(hint));
        }
        Ok(())
    }

    fn explain(&self, pool: &Pool, source: &str, error: &Error) -> Problem {
        let problem = |cause: &str| on_line(error.line(), cause);
        let cause = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        match error.kind() {
            ErrorKind::SyntaxError => {
                problem(&format!("not a valid template: {cause}")).hint(KEEP_AS_IS)
            }
            ErrorKind::OutOfFuel => problem("the template takes too many steps")
                .hint("let the script do the looping on the node"),
            ErrorKind::WriteFailure => {
                Problem::new("the template expands to more than the limit of 4 MiB")
            }
            ErrorKind::UndefinedError => {
                let expression = error.range().and_then(|range| source.get(range)).unwrap_or("");
                let line = source.lines().nth(error.line().unwrap_or(1).saturating_sub(1));
                let before = error.range().and_then(|range| source.get(..range.start));
                let is_filter = before.is_some_and(|before| before.trim_end().ends_with('|'));
                let subject = if is_filter { "the input of " } else { "" };
                problem(&format!("{subject}`{expression}` has no value"))
                    .hint(self.undefined_hint(pool, line.unwrap_or(source)))
            }
            _ => problem(&cause),
        }
    }

    fn undefined_hint(&self, pool: &Pool, line: &str) -> String {
        let named = |name: &&String| mentions(line).iter().any(|found| found.name == Some(name));
        match pool.after.iter().find(named).and_then(|name| self.pools.get_key_value(name)) {
            Some((name, other)) => format!(
                "`{name}` has `count: {}`, and its nodes are numbered from 0 in `private_ips`{}",
                other.count,
                if other.public_ip == PublicIp::None { " only" } else { " and `public_ips`" },
            ),
            None => format!("templates can read {NAMES}; {KEEP_AS_IS}"),
        }
    }
}

fn looks_false(value: &serde_json::Value) -> bool {
    value.as_str().is_some_and(|text| ["false", "no", "off"].contains(&&*text.to_lowercase()))
}

fn on_line(line: Option<usize>, cause: &str) -> Problem {
    Problem::new(match line {
        Some(line) => format!("line {line} of the script: {cause}"),
        None => cause.to_owned(),
    })
}

fn name_hint<'a>(
    root: &str,
    name: &str,
    known: impl Iterator<Item = &'a String> + Clone,
) -> String {
    let has_hyphen = |full: &&String| full.split_once('-').is_some_and(|(start, _)| start == name);
    match known.clone().find(has_hyphen) {
        Some(full) => format!("a name with `-` needs brackets: `{root}[\"{full}\"]`"),
        None if nearest(name, known.clone()).is_some() => choices(name, known),
        None => format!("add `{name}` to `{root}`"),
    }
}

/// A list of this many placeholder addresses, which takes no memory.
#[derive(Debug)]
struct PlaceholderAddresses(usize);

impl Object for PlaceholderAddresses {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        (key.as_usize()? < self.0).then(|| "255.255.255.255".into())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0)
    }
}

/// Prints as its name, so that `{{ node }}` is `{{ node.name }}`.
#[derive(Debug)]
struct Named {
    name: String,
    number: Option<(&'static str, u32)>,
}

impl Named {
    fn value(name: &str, number: Option<(&'static str, u32)>) -> Value {
        Value::from_object(Self { name: name.to_owned(), number })
    }
}

impl Object for Named {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "name" => Some(self.name.as_str().into()),
            key => self.number.filter(|(name, _)| *name == key).map(|(_, number)| number.into()),
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
