//! Access tokens that expire, and the ways to get another.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{Request, header};
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::{Url, form_urlencoded};

use crate::Result;
use crate::errors::{denied, hide};
use crate::http::{Http, excerpt, kind_by_status};

const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// The lifetime assumed for a token that states none.
const ASSUMED_LIFE: Duration = Duration::from_secs(120);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Token {
    pub value: SecretString,
    /// When to renew the token, by the wall clock, which goes on while a laptop sleeps.
    renew_at: SystemTime,
    worked: AtomicBool,
    withdrawn: AtomicBool,
}

impl Token {
    pub fn has_worked(&self) {
        self.worked.store(true, Ordering::Relaxed);
    }

    /// Stops its use after a 401. Returns whether it used to work, so that a new one may.
    pub fn withdraw(&self) -> bool {
        self.withdrawn.store(true, Ordering::Relaxed);
        self.worked.load(Ordering::Relaxed)
    }

    fn is_fresh(&self) -> bool {
        !self.withdrawn.load(Ordering::Relaxed) && SystemTime::now() < self.renew_at
    }

    fn read(reply: &Value) -> Option<Self> {
        let value = ["access_token", "accessToken"].iter().find_map(|key| reply[key].as_str());
        let value = value.filter(|value| !value.is_empty())?;
        // Some services write their numbers as text.
        let seconds = |name: &str| {
            let number = &reply[name];
            number.as_u64().or_else(|| number.as_str()?.parse().ok()).map(Duration::from_secs)
        };
        let now = SystemTime::now();
        let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let until_end = || Some(seconds("expires_on")?.saturating_sub(since_epoch));
        let life = seconds("expires_in").or_else(until_end).unwrap_or(ASSUMED_LIFE);
        let renew_at = now + (life - RENEW_AHEAD.min(life / 2)).min(LONGEST_LIFE);
        Some(Self { value: value.into(), renew_at, worked: false.into(), withdrawn: false.into() })
    }
}

/// Holds the latest token of one sign-in.
#[derive(Default)]
pub struct Tokens(Mutex<Option<Arc<Token>>>);

impl Tokens {
    /// The token that is held, or else the one in the OAuth 2 reply that `fetch` gets. Calls that
    /// need a new one at the same time wait for one request.
    pub async fn fresh(&self, fetch: impl Future<Output = Result<Value>>) -> Result<Arc<Token>> {
        let mut held = self.0.lock().await;
        if let Some(token) = held.as_ref().filter(|token| token.is_fresh()) {
            return Ok(Arc::clone(token));
        }
        let token = Token::read(&fetch.await.map_err(CloudError::before_sending)?);
        let token = token.ok_or_else(|| {
            CloudError::new(ErrorKind::Unreachable, "the reply to the sign-in holds no token")
        })?;
        Ok(Arc::clone(held.insert(Arc::new(token))))
    }
}

/// What is traded for a token.
pub enum Grant {
    /// These fields are posted as a form.
    Form(Url, Vec<(&'static str, String)>),
    /// These fields are posted as a JSON object.
    Json(Url, Vec<(&'static str, String)>),
    /// A metadata service answers a GET that has this header.
    Get(Url, (&'static str, &'static str)),
    /// This program, with these arguments, prints the token.
    Command(&'static str, Vec<String>),
}

impl Grant {
    /// Returns the OAuth 2 reply. Whatever is refused for good is `Denied`.
    pub(crate) async fn trade(self, http: &Http, environment: &Environment) -> Result<Value> {
        let post = |url: &Url, media_type, body: String| {
            Request::post(url.as_str()).header(header::CONTENT_TYPE, media_type).body(body.into())
        };
        let (request, fields) = match self {
            Self::Command(program, arguments) => {
                return run(program, &arguments, environment).await;
            }
            Self::Get(url, (name, value)) => {
                (Request::get(url.as_str()).header(name, value).body(Bytes::new()), Vec::new())
            }
            Self::Form(url, fields) => {
                let mut form = form_urlencoded::Serializer::new(String::new());
                let form = form.extend_pairs(&fields).finish();
                (post(&url, "application/x-www-form-urlencoded", form), fields)
            }
            Self::Json(url, fields) => {
                let body = Value::from_iter(fields.iter().cloned()).to_string();
                (post(&url, "application/json", body), fields)
            }
        };
        let reply = http.send(request.map_err(|error| denied(error.to_string()))?).await?;
        let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let kind = match kind_by_status(&reply) {
            _ if reply.status().is_success() => return Ok(json),
            ErrorKind::Invalid => ErrorKind::Denied,
            kind => kind,
        };
        let places = ["/error_description", "/message", "/error/message", "/error"];
        let words = places.iter().find_map(|pointer| json.pointer(pointer)?.as_str());
        let hidden = |words| excerpt(&hide(words, fields.iter().map(|(_, value)| value.as_str())));
        Err(CloudError::new(kind, words.map_or(reply.status().to_string(), hidden)))
    }
}

async fn run(program: &str, arguments: &[String], environment: &Environment) -> Result<Value> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env_clear().envs(environment.vars());
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let late = |_| CloudError::new(ErrorKind::Unreachable, format!("`{program}` did not finish"));
    let output = tokio::time::timeout(COMMAND_TIMEOUT, output).await.map_err(late)?;
    let output = output.map_err(|error| denied(format!("cannot run `{program}`: {error}")))?;
    if !output.status.success() {
        let said = excerpt(&String::from_utf8_lossy(&output.stderr));
        return Err(denied(format!("`{program}` gave no token: {said}")));
    }
    Ok(json!({ "access_token": String::from_utf8_lossy(&output.stdout).trim() }))
}
