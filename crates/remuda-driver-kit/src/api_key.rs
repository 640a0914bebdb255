//! An API key that is in the cloud's `api_key`, or else in a variable, or else in a file.

use std::path::PathBuf;

use remuda_core::driver::Found;
use remuda_core::spec::Secret;
use remuda_core::{Choices, Environment};
use url::Url;

use crate::errors::denied;
use crate::rest::{Credential, Rest, Service, Session};
use crate::{Result, read_credentials};

/// Where a cloud's own tools keep the key.
pub struct ApiKey {
    pub variable: &'static str,
    /// The first of these that exists is the only one that counts: the next may be another account's.
    pub files: fn(&Environment) -> Vec<PathBuf>,
    /// Finds the key in a file's text.
    pub in_text: fn(&str) -> Option<String>,
    /// What to do for somebody who has none.
    pub sign_in: &'static str,
}

impl ApiKey {
    pub fn credential(
        &self,
        own: Option<&Secret>,
        environment: &Environment,
    ) -> Result<Credential> {
        if let Some(secret) = own {
            return Credential::bearer_in(secret, "the cloud's `api_key`", environment);
        }
        let found = self.look_up(environment)?;
        let (source, key) =
            found.ok_or_else(|| denied("there is no API key").hint(self.sign_in))?;
        Credential::bearer(&key, &source)
    }

    /// A client that sends this key to `base`. `own` is the cloud's `api_key`.
    pub fn client(
        self,
        service: &'static Service,
        base: Url,
        own: Option<Secret>,
        environment: &Environment,
    ) -> Rest {
        Rest::new(service, environment, move |environment| {
            Ok(Session {
                base: base.clone(),
                credential: self.credential(own.as_ref(), environment)?,
            })
        })
    }

    /// For [`Onboarding::find`](remuda_core::driver::Onboarding::find).
    pub fn find(&self, environment: &Environment) -> Option<Found> {
        Some(Found::at(self.look_up(environment).ok()??.0))
    }

    pub fn choices(&self, environment: &Environment) -> Choices {
        Choices { sign_in: environment.unset_choices(&[self.variable]), ..Choices::default() }
    }

    /// Where the key is, and the key.
    fn look_up(&self, environment: &Environment) -> Result<Option<(String, String)>> {
        if let Some(key) = environment.var(self.variable) {
            return Ok(Some((self.variable.to_owned(), key.to_owned())));
        }
        for path in (self.files)(environment) {
            let Some(text) = read_credentials(&path)? else { continue };
            let source = path.display().to_string();
            let lacks = || denied(format!("{source} has no API key")).hint(self.sign_in);
            let key = (self.in_text)(&text).ok_or_else(lacks)?;
            return Ok(Some((source, key)));
        }
        Ok(None)
    }
}
