//! Credentials: a bearer token, or an e-mail address and a password by HTTP Basic.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use remuda_core::Environment;
use remuda_core::driver::CloudError;
use remuda_core::spec::{Problem, Secret};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::errors::{HIDDEN, denied};
use crate::http::excerpt;

/// Where calls go, and as whom.
pub struct Session {
    pub base: Url,
    pub credential: Credential,
}

pub struct Credential {
    pub(super) header: HeaderValue,
    /// Each form in which a cloud might echo the credential.
    secrets: Vec<SecretString>,
    /// Where a token was found, for the message when it is refused.
    pub(super) source: Option<String>,
}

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

impl Credential {
    pub fn bearer(token: &str, source: &str) -> Result<Self, CloudError> {
        let token = token.trim();
        let is_one_word = !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
        let header = sensitive(format!("Bearer {token}")).filter(|_| is_one_word);
        let header =
            header.ok_or_else(|| denied(format!("{source} does not hold an API token")))?;
        Ok(Self { header, secrets: vec![token.into()], source: Some(source.to_owned()) })
    }

    /// The bearer token that a secret refers to.
    pub fn bearer_in(
        secret: &Secret,
        source: &str,
        environment: &Environment,
    ) -> Result<Self, CloudError> {
        Self::bearer(secret.reveal(environment).map_err(denied)?.expose_secret(), source)
    }

    pub fn basic(Login { email, password }: Login) -> Result<Self, CloudError> {
        let encoded = BASE64_STANDARD.encode(format!("{email}:{}", password.expose_secret()));
        let header = sensitive(format!("Basic {encoded}"));
        let header = header.ok_or_else(|| denied("the credentials do not fit in a header"))?;
        Ok(Self { header, secrets: vec![password, encoded.into()], source: None })
    }

    /// A cloud's message, made safe to show. It may quote the credential or what was `sent`, and a
    /// long value only in part.
    pub(super) fn quote(&self, words: &str, sent: &[&str]) -> String {
        const TELLING_LENGTH: usize = 16;
        let mut secrets: Vec<_> = self.secrets.iter().map(ExposeSecret::expose_secret).collect();
        secrets.extend(sent);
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

fn sensitive(value: String) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(value).ok()?;
    header.set_sensitive(true);
    Some(header)
}
