//! Credentials: a bearer token that lasts or is renewed, or an e-mail address and a password by
//! HTTP Basic.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::{Problem, Secret};
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::errors::{HIDDEN, denied};
use crate::http::{Http, excerpt};
use crate::token::{Grant, Token, Tokens};

/// Where calls go, and as whom.
pub struct Session {
    pub base: Url,
    pub credential: Credential,
}

pub struct Credential {
    proof: Proof,
    /// Tells it from other credentials, and gives nothing of it away.
    pub(super) digest: String,
    /// Each form in which a cloud might echo the credential.
    secrets: Vec<SecretString>,
    /// Where a token was found, for the message when it is refused.
    pub(super) source: Option<String>,
}

enum Proof {
    None,
    Header(HeaderValue),
    Renewed { grant: Box<dyn Fn() -> Result<Grant, CloudError> + Send + Sync>, tokens: Tokens },
}

/// What one request shows of a credential.
#[derive(Default)]
pub(super) struct Authorization {
    pub header: Option<HeaderValue>,
    /// The token in the header, if it is one that expires.
    pub token: Option<Arc<Token>>,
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
    fn new(proof: Proof, identity: &str, secrets: Vec<SecretString>, source: Option<&str>) -> Self {
        let digest = digest(&SHA256, identity.as_bytes());
        let digest = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Self { proof, digest, secrets, source: source.map(str::to_owned) }
    }

    /// For the parts of an API that are public.
    pub fn none() -> Self {
        Self::new(Proof::None, "", Vec::new(), None)
    }

    pub fn bearer(token: &str, source: &str) -> Result<Self, CloudError> {
        let token = token.trim();
        let header = bearer_header(token);
        let header =
            header.ok_or_else(|| denied(format!("{source} does not hold an API token")))?;
        Ok(Self::new(Proof::Header(header), token, vec![token.into()], Some(source)))
    }

    /// Bearer tokens that expire. `grant` is called for each new one, and `identity` says whose
    /// they are, such as a client's id.
    pub fn renewed(
        identity: &str,
        source: &str,
        grant: impl Fn() -> Result<Grant, CloudError> + Send + Sync + 'static,
    ) -> Self {
        let proof = Proof::Renewed { grant: Box::new(grant), tokens: Tokens::default() };
        Self::new(proof, identity, Vec::new(), Some(source))
    }

    pub(super) async fn authorize(
        &self,
        http: &Http,
        environment: &Environment,
    ) -> Result<Authorization, CloudError> {
        let (grant, tokens) = match &self.proof {
            Proof::None => return Ok(Authorization::default()),
            Proof::Header(it) => {
                return Ok(Authorization { header: Some(it.clone()), token: None });
            }
            Proof::Renewed { grant, tokens } => (grant, tokens),
        };
        let doing = || format!("cannot sign in with {}", self.source.as_deref().unwrap_or("it"));
        let token = tokens.fresh(async { grant()?.trade(http, environment).await }).await;
        let token = token.map_err(|error| error.context(doing()))?;
        let Some(header) = bearer_header(token.value.expose_secret()) else {
            token.withdraw();
            let error = CloudError::new(ErrorKind::Unreachable, "what came is not a token");
            return Err(error.context(doing()));
        };
        Ok(Authorization { header: Some(header), token: Some(token) })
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
        Ok(Self::new(
            Proof::Header(header),
            &encoded,
            vec![password, encoded.as_str().into()],
            None,
        ))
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

fn bearer_header(token: &str) -> Option<HeaderValue> {
    let is_one_word = !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
    sensitive(format!("Bearer {token}")).filter(|_| is_one_word)
}

fn sensitive(value: String) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(value).ok()?;
    header.set_sensitive(true);
    Some(header)
}
