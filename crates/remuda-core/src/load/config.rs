//! The user's configuration file, and the references that lead into it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::Environment;
use crate::spec::decode::{decode_value, only_entry};
use crate::spec::document::Document;
use crate::spec::error::Fault;
use crate::spec::{Cloud, LoadError, Options, Problem, Secret, text};
use crate::suggest::nearest;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    clouds: BTreeMap<String, Cloud>,
    secrets: BTreeMap<String, Secret>,
}

pub(super) struct Config<'a> {
    /// The configuration file, or an empty document if there is none.
    pub document: Document,
    /// The clouds as written. Each is checked only when it is used.
    pub clouds: BTreeMap<String, Cloud>,
    secrets: BTreeMap<String, Secret>,
    environment: &'a Environment,
}

impl<'a> Config<'a> {
    pub fn load(environment: &'a Environment) -> Result<Self, LoadError> {
        let document = find(environment)?;
        let keys = decode_value(&document.value()).map_err(|problem| document.error(problem));
        let Keys { clouds, mut secrets } = keys?;
        for (name, secret) in &mut secrets {
            let located = match secret {
                Secret::Env(_) => Ok(()),
                Secret::File(path) => {
                    text::locate(path, &document.dir, environment).map(|found| *path = found)
                }
                Secret::Secret(_) => Err(Problem::new("one secret cannot stand for another")
                    .hint("write `{ env: NAME }` or `{ file: PATH }`")),
            };
            located.map_err(|problem| document.error(problem.within("secrets", name)))?;
        }
        Ok(Self { document, clouds, secrets, environment })
    }

    /// Rewrites the references in a driver's keys so that they need neither this file nor `dir`.
    pub fn resolve(&self, options: &mut Options, dir: &Path) -> Result<(), Problem> {
        options.iter_mut().try_for_each(|(key, value)| {
            self.resolve_value(value, dir).map_err(|problem| problem.under(key))
        })
    }

    fn resolve_value(&self, value: &mut Value, dir: &Path) -> Result<(), Problem> {
        let resolved = match (reference(value), &mut *value) {
            (Some(secret @ (Secret::Secret(_) | Secret::File(_))), _) => {
                self.follow(&secret, dir)?
            }
            (_, Value::Object(options)) => return self.resolve(options, dir),
            (_, Value::Array(items)) => {
                return items.iter_mut().enumerate().try_for_each(|(index, item)| {
                    self.resolve_value(item, dir).map_err(|problem| problem.under(index))
                });
            }
            _ => return Ok(()),
        };
        *value = serde_json::to_value(resolved).map_err(|error| Problem::new(error.to_string()))?;
        Ok(())
    }

    /// Resolves a secret's reference to a variable or an absolute path.
    pub fn follow(&self, secret: &Secret, dir: &Path) -> Result<Secret, Problem> {
        match secret {
            Secret::Env(_) => Ok(secret.clone()),
            Secret::File(name) => text::locate(name, dir, self.environment).map(Secret::File),
            Secret::Secret(name) => self.secret(name),
        }
    }

    /// The references to the secrets that the configured clouds sign in with.
    pub fn credentials(&self) -> Vec<Secret> {
        let values = self.clouds.values().flat_map(|cloud| cloud.options.values());
        let follow = |secret| self.follow(&secret, &self.document.dir).ok();
        values.flat_map(references).filter_map(follow).collect()
    }

    /// Looks up a named secret. The error leaves out the name, as people paste the secret itself
    /// there.
    pub fn secret(&self, name: &str) -> Result<Secret, Problem> {
        self.secrets.get(name).cloned().ok_or_else(|| {
            let hint = match nearest(name, self.secrets.keys()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("add it under `secrets` in {}", self.document.name),
            };
            Problem::new("the configuration file has no secret of this name").hint(hint)
        })
    }
}

fn reference(value: &Value) -> Option<Secret> {
    only_entry(value).and_then(|_| decode_value(value).ok())
}

/// All that could be a secret in the value of a driver's key.
pub(super) fn references(value: &Value) -> Vec<Secret> {
    match (reference(value), value) {
        (Some(secret), _) => vec![secret],
        (_, Value::Object(fields)) => fields.values().flat_map(references).collect(),
        (_, Value::Array(items)) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

fn find(environment: &Environment) -> Result<Document, LoadError> {
    let chosen = environment.var("REMUDA_CONFIG");
    let path =
        chosen.map(PathBuf::from).or_else(|| Some(environment.config_dir()?.join("config.yaml")));
    let name = path.as_ref().map_or("a configuration file".into(), |path| path.to_string_lossy());
    match path.as_deref().map(Document::read).transpose()?.flatten() {
        Some(document) => Ok(document),
        None if chosen.is_none() => Document::parse("", &name, Path::new("")),
        None => {
            let problem = Problem::new("no such file").hint("correct or unset REMUDA_CONFIG");
            Err(Fault::from(problem).in_file(&name))
        }
    }
}
