//! The values of secrets, for the time that user data or an update is being written.

use remuda_core::Environment;
use remuda_core::spec::{MaybeSecret, Problem, Secret};
use secrecy::{ExposeSecret, SecretString};

use crate::masks::{MASK, Masks};

/// What stands for a secret in user data.
#[derive(Clone, Copy)]
pub enum Secrets<'a> {
    /// Its value.
    Shown(&'a Environment),
    /// Its value if that can be had, and else asterisks.
    IfPresent(&'a Environment),
    /// Asterisks.
    Masked,
}

/// Hands out values, and remembers them so that the node can keep them out of its log.
pub struct Vault<'a> {
    secrets: Secrets<'a>,
    masks: Masks,
    defers: bool,
    has_deferred: bool,
}

impl<'a> Vault<'a> {
    /// A vault that `defers` hands out empty texts. It still reads the values, so that a missing
    /// one is found before a machine is bought.
    pub fn new(secrets: Secrets<'a>, defers: bool) -> Self {
        Self { secrets, masks: Masks::default(), defers, has_deferred: false }
    }

    pub fn has_deferred(&self) -> bool {
        self.has_deferred
    }

    pub fn secret(&mut self, secret: &Secret) -> Result<String, Problem> {
        self.fetch(|environment| secret.for_node(environment))
    }

    pub fn value(&mut self, value: &MaybeSecret) -> Result<String, Problem> {
        match value {
            MaybeSecret::Text(text) => Ok(text.clone()),
            MaybeSecret::Secret(secret) => self.secret(secret),
        }
    }

    pub fn file(&mut self, content: &MaybeSecret) -> Result<String, Problem> {
        match content {
            MaybeSecret::Text(text) => Ok(text.clone()),
            MaybeSecret::Secret(secret) => self.fetch(|environment| secret.for_file(environment)),
        }
    }

    /// The file from which the node knows what to mask.
    pub fn masks(self) -> String {
        self.masks.lines().flat_map(|line| [line, "\n"]).collect()
    }

    fn fetch(
        &mut self,
        reveal: impl FnOnce(&Environment) -> Result<SecretString, Problem>,
    ) -> Result<String, Problem> {
        let value = match self.secrets {
            Secrets::Shown(environment) => Some(reveal(environment)?),
            Secrets::IfPresent(environment) => reveal(environment).ok(),
            Secrets::Masked => None,
        };
        if self.defers {
            self.has_deferred = true;
            return Ok(String::new());
        }
        let value = value.as_ref().map_or(MASK, |value| value.expose_secret());
        self.masks.add(value);
        Ok(value.to_owned())
    }
}
