//! A run's `env` and its image, and the `${{ ... }}` that dstack fills in.

use std::sync::LazyLock;

use regex::Regex;
use remuda_core::spec::LoadError;

use crate::notes::Notes;
use crate::section::Section;
use crate::source::{Data, Node};
use crate::task::Task;
use crate::task::env::{self, Env, Value};

/// Where a registry's password is expected, if the run has it in plain text.
const PASSWORD: &str = "REGISTRY_PASSWORD";

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{\{\s*(secrets|env|run)\.([\w-]+)\s*\}\}").expect("a valid pattern")
});

pub fn read(top: &Section<'_>, task: &mut Task, notes: &Notes) -> Result<(), LoadError> {
    let mut variables = Vec::new();
    if let Some(Node { data: Data::Map(entries), .. }) = top.get("env") {
        for (name, node) in entries {
            let value = (!matches!(node.data, Data::Null)).then(|| node.text()).transpose()?;
            variables.push((&**name, value, node));
        }
    } else {
        for node in top.items("env") {
            let text = node.text()?;
            let (name, value) = text.split_once('=').map_or((text, None), |it| (it.0, Some(it.1)));
            variables.push((name, value, node));
        }
    }
    for (name, value, Node { place, .. }) in variables {
        match value.filter(|text| REFERENCE.is_match(text)).map(|text| resolve(text, &task.env)) {
            Some(Some(value)) => task.env.set(name, value, place, notes),
            Some(None) => task.env.add_secret(name, value, place, notes),
            None => task.env.add(name, value, place, notes),
        }
    }
    if let Some(image) = top.get("image") {
        task.container.push("image", image.text()?);
        if let Some(node) = top.get("registry_auth") {
            registry(node, task, notes)?;
        }
    } else {
        top.leave_out(&[("registry_auth", "there is no `image`")], notes);
    }
    task.env.hide_copies(notes);
    Ok(())
}

fn registry(node: &Node, task: &mut Task, notes: &Notes) -> Result<(), LoadError> {
    let section = Section::new(node, "`registry_auth`")?;
    let (username, password) = (section.require("username")?, section.require("password")?);
    section.finish(notes);
    let name = match resolve(username.text()?, &task.env) {
        Some(Value::Text(name)) => Some(name),
        _ => None,
    };
    let variable = match resolve(password.text()?, &task.env) {
        Some(Value::Reference(variable)) => variable,
        other => {
            if let Some(Value::Text(text)) = other {
                task.env.remember_secret(PASSWORD, &text);
            }
            notes.warn(&password.place, env::not_copied(PASSWORD));
            PASSWORD.to_owned()
        }
    };
    task.container
        .push("registry", env::registry(name.as_deref(), &variable, &username.place, notes));
    Ok(())
}

/// Text, or what one `${{ secrets.NAME }}` or `${{ env.NAME }}` stands for. `None` for a mixture.
fn resolve(text: &str, env: &Env) -> Option<Value> {
    let Some(found) = REFERENCE.captures(text) else { return Some(Value::Text(text.to_owned())) };
    (found[0].len() == text.trim().len()).then(|| match env.get(&found[2]) {
        Some(value) if &found[1] == "env" => value.clone(),
        _ => Value::Reference(found[2].replace('-', "_")),
    })
}

/// A command without `${{ run.args }}`, which dstack takes from its own command line.
pub fn without_arguments(command: &Node, notes: &Notes) -> Result<String, LoadError> {
    let replaced = REFERENCE.replace_all(command.text()?, |found: &regex::Captures<'_>| {
        if &found[1] == "run" {
            notes.warn(
                &command.place,
                "`${{ run.args }}` is left out; write the arguments in its place",
            );
            return String::new();
        }
        let variable = format!("${{{}}}", &found[2]);
        notes.warn(
            &command.place,
            format!("`{}` becomes `{variable}`, which `env` has to set", &found[0]),
        );
        variable
    });
    Ok(replaced.into_owned())
}
