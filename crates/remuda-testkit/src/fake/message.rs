//! What a fake is asked, and what it answers.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// The server's own URL, for links in replies.
    pub origin: String,
    pub method: String,
    /// As it was sent, without the query.
    pub path: String,
    /// Decoded, in order.
    pub query: Vec<(String, String)>,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// A reply, or a refusal that `?` can return early.
pub type Answer = Result<Reply, Reply>;

pub(super) fn decoded(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into()
}

impl Request {
    /// A request with no origin and no headers. `target` is the path and the query.
    pub(super) fn new(method: &str, target: &str, body: String) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Self {
            origin: String::new(),
            method: method.to_owned(),
            path: path.to_owned(),
            query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            headers: BTreeMap::new(),
            body,
        }
    }

    /// The decoded parts of the path, without empty ones.
    pub fn segments(&self) -> Vec<String> {
        let segments = self.path.split('/').filter(|segment| !segment.is_empty());
        segments.map(decoded).collect()
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_lowercase()).map(String::as_str)
    }

    pub fn has_basic_auth(&self, user: &str, password: &str) -> bool {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.header("authorization") == Some(&format!("Basic {encoded}"))
    }

    /// This request's URL with one parameter replaced, as a link to another page.
    pub fn link_with(&self, name: &str, value: impl ToString) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.query.iter().filter(|(other, _)| other != name))
            .append_pair(name, &value.to_string())
            .finish();
        format!("{}{}?{query}", self.origin, self.path)
    }

    /// Null unless the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The body, read as a form.
    pub fn form(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(self.body.as_bytes()).into_owned().collect()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// If set, the connection is closed after at most this many bytes.
    pub(super) cut_at: Option<usize>,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self::text(status, "")
    }

    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self { status, headers: BTreeMap::new(), body: body.into(), cut_at: None }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_string());
        self
    }

    /// Closes the connection instead of answering.
    pub fn lost(self) -> Self {
        Self { cut_at: Some(0), ..self }
    }

    /// Closes the connection one byte short of the end.
    pub fn cut_short(self) -> Self {
        Self { cut_at: Some(self.to_wire().len().saturating_sub(1)), ..self }
    }

    pub(super) fn to_wire(&self) -> Vec<u8> {
        let Self { status, body, .. } = self;
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = body.len();
        let mut wire =
            format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n{headers}\r\n{body}")
                .into_bytes();
        wire.truncate(self.cut_at.unwrap_or(usize::MAX));
        wire
    }
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub reply: Reply,
}
