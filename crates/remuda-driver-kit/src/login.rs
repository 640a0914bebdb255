//! Signing in with an e-mail address and a password, by HTTP Basic.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use remuda_core::Environment;
use remuda_core::driver::CloudError;
use remuda_core::spec::{Problem, Secret};
use secrecy::{ExposeSecret, SecretString};

use crate::errors::{HIDDEN, denied};
use crate::http::excerpt;

pub struct Login {
    pub email: String,
    pub password: SecretString,
}

/// A cloud's `email` and `password` keys.
pub struct LoginKeys(Option<(Secret, Secret)>);

impl LoginKeys {
    pub fn new(email: Option<Secret>, password: Option<Secret>) -> Result<Self, Problem> {
        match (email, password) {
            (Some(_), None) => Err(Problem::at("email", "`email` needs `password` too")),
            (None, Some(_)) => Err(Problem::at("password", "`password` needs `email` too")),
            (email, password) => Ok(Self(email.zip(password))),
        }
    }

    /// What the keys refer to; without them, the two `variables` if either is set. Half a login
    /// is an error, since the next source might lead to another account.
    pub fn reveal(
        &self,
        environment: &Environment,
        variables: [&str; 2],
    ) -> Result<Option<Login>, CloudError> {
        let is_set = variables.iter().any(|name| environment.var(name).is_some());
        let usual = variables.map(|name| Secret::Env(name.to_owned()));
        let (email, password) = match (&self.0, &usual) {
            (Some((email, password)), _) => (email, password),
            (None, [email, password]) if is_set => (email, password),
            (None, _) => return Ok(None),
        };
        let reveal = |secret: &Secret| secret.reveal(environment).map_err(denied);
        let email = reveal(email)?.expose_secret().trim().to_owned();
        Ok(Some(Login { email, password: reveal(password)? }))
    }
}

impl Login {
    pub fn header(&self) -> Result<HeaderValue, CloudError> {
        let mut header = HeaderValue::try_from(format!("Basic {}", self.encoded()))
            .map_err(|_| denied("the credentials do not fit in a header"))?;
        header.set_sensitive(true);
        Ok(header)
    }

    fn encoded(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.email, self.password.expose_secret()))
    }

    /// A cloud's complaint, fit to be shown. It may quote the password or what was `sent`, and a
    /// long value only in part.
    pub fn quote(&self, words: &str, sent: &[&str]) -> String {
        const TELLING_LENGTH: usize = 16;
        let encoded = self.encoded();
        let mut secrets = [&[self.password.expose_secret(), &encoded], sent].concat();
        secrets.retain(|secret| !secret.is_empty());
        let words = secrets.iter().fold(words.to_owned(), |text, one| text.replace(one, HIDDEN));
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/');
        let hide_fragment = |piece: &str| {
            let run = piece.trim_end_matches(is_separator);
            match run.len() >= TELLING_LENGTH && secrets.iter().any(|one| one.contains(run)) {
                true => piece.replace(run, HIDDEN),
                false => piece.to_owned(),
            }
        };
        excerpt(&words.split_inclusive(is_separator).map(hide_fragment).collect::<String>())
    }
}
