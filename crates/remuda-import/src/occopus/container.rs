//! The `docker` contextualisation: a container's environment and command.

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{self, Map};
use serde_json::Value;

use super::pool::Boot;
use super::template::{Scope, Stage, has_tags, tags};
use crate::notes::{names_a_credential, placeholder};
use crate::section::Section;
use crate::shell::shell_word;
use crate::source::{Data, Node};

/// A container's own address, by Occopus's name and by Remuda's.
const FQDN: [&str; 2] = ["_OCCOPUS_ALLOCATED_FQDN", "REMUDA_FQDN"];

/// Part of a scalar, and the scalar.
type Word<'a> = (String, &'a Node);

struct Container<'a> {
    env: Vec<(&'a str, Word<'a>)>,
    /// The names of those variables whose values are left out.
    secrets: Vec<&'a str>,
    command: Vec<Word<'a>>,
    /// Whether `command` is one line that is still to be split into words.
    is_line: bool,
}

pub fn translate(section: &Section<'_>, scope: &Scope<'_>) -> Result<Boot, LoadError> {
    let scope = with_context_variables(section, scope)?;
    let container = Container::read(section, &scope)?;
    let (placement, script) = match scope.implementation.handler {
        "docker" => (Map::default(), Some(container.docker_run(&scope))),
        _ => container.on_azure(&scope),
    };
    script.iter().for_each(|script| scope.warn_if_invalid(script, section.node));
    let mut pool = Map::default();
    pool.offer("start", script);
    Ok(Boot { pool, placement })
}

impl<'a> Container<'a> {
    fn read(section: &Section<'a>, scope: &Scope<'_>) -> Result<Self, LoadError> {
        let notes = scope.context.notes;
        let word = |text: &str, node: &'a Node| {
            notes.list_placeholders(&node.place, text);
            (text.replace(FQDN[0], FQDN[1]), node)
        };
        let (mut env, mut secrets) = (Vec::new(), Vec::new());
        for node in section.items("env") {
            match node.text()?.split_once('=') {
                None => notes.warn(&node.place, "this entry of `env` has no `=`, and is left out"),
                Some((name, value))
                    if names_a_credential(name) || scope.context.auth.holds(value) =>
                {
                    let message =
                        format!("`{name}` looks like a credential: its value is left out");
                    notes.warn(&node.place, message);
                    secrets.push(name);
                }
                Some((name, value)) => env.push((name, word(value, node))),
            }
        }
        let command = section.items("command").iter().map(|node| Ok(word(node.text()?, node)));
        let is_line = section.get("command").and_then(Node::as_str).is_some();
        Ok(Self { env, secrets, command: command.collect::<Result<_, LoadError>>()?, is_line })
    }

    /// Keys of a placement, and `start` for what can be filled in only when the node is made.
    fn on_azure(&self, scope: &Scope<'_>) -> (Map, Option<String>) {
        let fill = |(text, node): &Word<'_>| scope.fill(text, &node.place, Stage::Value);
        let is_late = |(text, _): &Word<'_>| {
            let reads_nodes =
                |tag: &str| ["getip", "getprivip", "node_id"].iter().any(|word| tag.contains(word));
            !self.command.is_empty() && tags(text).any(reads_nodes)
        };
        let (late, early): (Vec<_>, Vec<_>) = self.env.iter().partition(|(_, it)| is_late(it));
        let mut placement = Map::default();
        let early = early.iter().map(|(name, value)| (*name, fill(value).into()));
        placement.offer("env", Some(early.collect::<Map>()));
        let reference = |name: &&'a str| (*name, Map::default().with("env", *name).into());
        placement.offer("secure_env", Some(self.secrets.iter().map(reference).collect::<Map>()));
        if late.is_empty() && !self.is_line && !self.command.iter().any(is_late) {
            placement.offer("command", Some(self.command.iter().map(fill).collect::<Vec<_>>()));
            return (placement, None);
        }
        let exports = late
            .iter()
            .map(|(name, value)| format!("export {}={}\n", shell_word(name), quoted(value, scope)));
        let script = format!("{}exec {}\n", exports.collect::<String>(), self.command_line(scope));
        (placement, Some(script))
    }

    fn docker_run(&self, scope: &Scope<'_>) -> String {
        let resource = scope.implementation.resource;
        let mut words = vec!["exec docker run --rm".to_owned()];
        let env = self.env.iter().map(|(name, value)| (name, quoted(value, scope)));
        let secrets = self.secrets.iter().map(|name| (name, placeholder(name)));
        words.extend(env.chain(secrets).map(|(name, it)| format!("-e {}={it}", shell_word(name))));
        let image = ["image", "tag"].iter().filter_map(|key| resource.get_str(key));
        words.push(quoted(&(image.collect::<Vec<_>>().join(":"), resource), scope));
        words.push(self.command_line(scope));
        format!("{}\n", words.join(" ").trim_end())
    }

    fn command_line(&self, scope: &Scope<'_>) -> String {
        let words = self.command.iter().map(|word| match self.is_line {
            true => scope.script(&word.0, &word.1.place),
            false => quoted(word, scope),
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

/// `context_variables` gives `env` and `command` further names.
fn with_context_variables<'a>(
    section: &Section<'_>,
    scope: &Scope<'a>,
) -> Result<Scope<'a>, LoadError> {
    let values = match section.get("context_variables") {
        None => return Ok(scope.with([])),
        Some(node @ Node { data: Data::Scalar { text, .. }, .. }) => {
            yaml::read(&scope.fill(text, &node.start_of_text(), Stage::Value))
        }
        Some(node) => Some(scope.fill_tree("", node).to_value()),
    };
    let Some(Value::Object(values)) = values else {
        let hint = "write lines of `name: value`";
        return Err(section.node.place.error("`context_variables` is not a mapping", hint));
    };
    let whole = ("context_variables".to_owned(), values.clone().into());
    Ok(scope.with(values.into_iter().chain([whole])))
}

/// A template that gives one word for the shell, whatever is filled in.
fn quoted((source, node): &Word<'_>, scope: &Scope<'_>) -> String {
    let template = scope.script(source, &node.place);
    let expression = template.strip_prefix("{{ ").and_then(|rest| rest.strip_suffix(" }}"));
    match expression.filter(|expression| !expression.contains(' ')) {
        Some(expression) => format!("{{{{ {expression} | quote }}}}"),
        None if has_tags(&template) => format!("{{% filter quote %}}{template}{{% endfilter %}}"),
        None => shell_word(&template),
    }
}
