//! A client for a REST API. Every URL is built from the session's base, never taken from a reply.

mod collection;
mod error_table;
mod handler;
mod limits;
mod paging;
mod sign_in;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response, StatusCode, header};
use remuda_core::Environment;
use remuda_core::driver::{
    CataloguePath, CloudError, Document, ErrorKind, Lookup, Proxy, account_of_key,
};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

pub use self::collection::{Collection, Item, without_nulls};
pub use self::error_table::{ApiError, Failure, Rule, when};
pub use self::handler::{ItemHandler, Items, items};
use self::limits::Limiter;
pub use self::limits::{Period, RateLimit};
pub use self::paging::{Listing, Paging};
use self::sign_in::Authorization;
pub use self::sign_in::{Credential, Login, LoginKeys, Session};
use crate::Result;
use crate::errors::invalid;
use crate::http::Http;

/// What is fixed about one cloud's API. Start from [`Service::new`].
pub struct Service {
    /// The cloud's `kind` in the fleet file.
    pub kind: &'static str,
    /// The cloud as a message names it.
    pub name: &'static str,
    pub media_type: &'static str,
    /// Whether every path ends in a slash.
    pub final_slash: bool,
    pub paging: Paging,
    /// Whether the API refuses a call that follows the last too soon. A later page is then read
    /// [patiently](crate::listing::patiently).
    pub throttles_pages: bool,
    /// Whether a reply leaves out a list that is empty, as protobuf's JSON does.
    pub omits_empty_lists: bool,
    /// Whether a listing that comes in one reply shows all that exists, so that what it lacks need
    /// not be asked for by id.
    pub trusts_single_page: bool,
    /// The API's rate limits. All drivers in the process with the same credential share them.
    pub limits: &'static [RateLimit],
    /// Reads a failed reply. `None` for a body that is not in the API's own format, such as a
    /// gateway's.
    pub read_error: fn(&Response<Bytes>) -> Option<ApiError>,
    /// The error table. The first rule that matches counts. If none does, the status decides.
    pub errors: &'static [Rule],
    /// What the server's proxy may read.
    pub catalogue_paths: &'static [CataloguePath],
}

impl Service {
    /// A JSON API without pages or limits, whose errors have a `code` and a `message`.
    pub const fn new(kind: &'static str, name: &'static str) -> Self {
        Self {
            kind,
            name,
            media_type: "application/json",
            final_slash: false,
            paging: Paging::None,
            throttles_pages: false,
            omits_empty_lists: false,
            trusts_single_page: false,
            limits: &[],
            read_error: |reply| ApiError::in_json(reply, "/code", &["/message"]),
            errors: &[],
            catalogue_paths: &[],
        }
    }
}

/// One request. Start from [`Call::new`].
pub struct Call<'a> {
    pub method: Method,
    /// The path's segments. Each is escaped, so that it stays one segment.
    pub path: &'a [&'a str],
    pub query: &'a [(&'a str, &'a str)],
    pub headers: &'a [(&'static str, &'a str)],
    pub body: String,
    /// Values in the body that no error may repeat.
    pub secrets: &'a [&'a str],
}

impl<'a> Call<'a> {
    pub fn new(method: Method, path: &'a [&'a str]) -> Self {
        Self { method, path, query: &[], headers: &[], body: String::new(), secrets: &[] }
    }
}

type SignIn = Box<dyn Fn(&Environment) -> Result<Session> + Send + Sync>;

pub struct Rest {
    service: &'static Service,
    http: Http,
    environment: Environment,
    sign_in: SignIn,
    /// `None` if each call signs in anew.
    session: Option<OnceLock<Arc<Session>>>,
    /// A JSON pointer into an item, and the region that it must hold.
    region: Option<(&'static str, String)>,
}

impl Rest {
    /// `sign_in` runs at the first call, and its session is kept, so that a change to the user's
    /// files cannot switch the account under a command.
    pub fn new(
        service: &'static Service,
        environment: &Environment,
        sign_in: impl Fn(&Environment) -> Result<Session> + Send + Sync + 'static,
    ) -> Self {
        Self {
            service,
            http: Http::for_cloud(service.kind, environment),
            environment: environment.clone(),
            sign_in: Box::new(sign_in),
            session: Some(OnceLock::new()),
            region: None,
        }
    }

    /// Keeps no session, so that a new password takes effect at once.
    #[must_use]
    pub fn signing_in_each_time(self) -> Self {
        Self { session: None, ..self }
    }

    /// Has listings leave out items that name another region at `pointer`. They are another cloud's.
    #[must_use]
    pub fn only_in_region(self, pointer: &'static str, region: &str) -> Self {
        Self { region: Some((pointer, region.to_owned())), ..self }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn session(&self) -> Result<Arc<Session>> {
        if let Some(session) = self.session.as_ref().and_then(OnceLock::get) {
            return Ok(Arc::clone(session));
        }
        let new = Arc::new((self.sign_in)(&self.environment)?);
        Ok(Arc::clone(
            self.session.as_ref().map_or(&new, |kept| kept.get_or_init(|| Arc::clone(&new))),
        ))
    }

    /// The account's name, for a cloud in which no call gives one. It tries no credential.
    pub fn account_of_key(&self) -> Result<String> {
        const SHOWN_DIGITS: usize = 12;
        Ok(account_of_key(&self.session()?.credential.digest[..SHOWN_DIGITS], &self.environment))
    }

    /// A reply with a 2xx status. A call that would pass a rate limit is `Throttled`, and not sent.
    pub fn send<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Response<Bytes>, Failure>> {
        Box::pin(async move {
            let session = self.session()?;
            let Authorization { header: authorization, token } =
                session.credential.authorize(&self.http, &self.environment).await?;
            let mut request = Request::builder()
                .method(&call.method)
                .uri(self.url(&session.base, &call)?.as_str())
                .header(header::ACCEPT, self.service.media_type)
                .header(header::CONTENT_TYPE, self.service.media_type);
            if let Some(authorization) = authorization {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            for (name, value) in call.headers {
                request = request.header(*name, *value);
            }
            if matches!(call.method, Method::POST | Method::PUT) {
                // Some servers refuse an empty body that does not give its length.
                request = request.header(header::CONTENT_LENGTH, call.body.len());
            }
            let request = request.body(call.body.into());
            let request =
                request.map_err(|error| invalid(format!("cannot write a request: {error}")))?;
            let limiter = Limiter::shared(self.service, &session);
            let ticket = limiter.take(&call.method)?;
            let reply = self.http.send(request).await?;
            ticket.answered(reply.headers());
            if reply.status().is_success() {
                token.iter().for_each(|token| token.has_worked());
                return Ok(reply);
            }
            let mut secrets = call.secrets.to_vec();
            secrets.extend(token.iter().map(|token| token.value.expose_secret()));
            let mut failure = self.failure(&call.method, &reply, &secrets);
            if reply.status() == StatusCode::UNAUTHORIZED && token.is_some_and(|it| it.withdraw()) {
                failure.error.kind = ErrorKind::Unreachable;
            }
            Err(failure)
        })
    }

    /// Classifies a failed reply. [`send`](Self::send) does this itself, so it is needed only for
    /// an API that reports failures with a 2xx status.
    pub fn failure(&self, method: &Method, reply: &Response<Bytes>, secrets: &[&str]) -> Failure {
        self.session().map_or_else(Failure::from, |session| {
            error_table::classify(self.service, method, reply, &session.credential, secrets)
        })
    }

    /// A reply that is not JSON comes back as null, which no reader takes for an answer.
    pub async fn json(&self, call: Call<'_>) -> Result<Value, Failure> {
        Ok(serde_json::from_slice(self.send(call).await?.body()).unwrap_or_default())
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        Ok(self.json(Call { query, ..Call::new(Method::GET, path) }).await?)
    }

    pub async fn write(&self, method: Method, path: &[&str], body: Value) -> Result<Value> {
        Ok(self.json(Call { body: body.to_string(), ..Call::new(method, path) }).await?)
    }

    /// What a reply has at a [place](at). The error does not quote the reply, which may echo the
    /// request.
    pub fn field<T: DeserializeOwned>(&self, reply: &Value, place: &str) -> Result<T> {
        T::deserialize(at(reply, place)).map_err(|_| self.unreadable(place))
    }

    pub fn unreadable(&self, place: &str) -> CloudError {
        let message = match place {
            "" => format!("{}'s reply cannot be read", self.service.name),
            _ => format!("{}'s reply has no readable `{place}`", self.service.name),
        };
        CloudError::new(ErrorKind::Unknown, message)
    }

    fn url(&self, base: &Url, call: &Call<'_>) -> Result<Url> {
        // These would drop out of a URL, and leave one that means the whole collection.
        if let Some(part) = call.path.iter().find(|part| matches!(**part, "" | "." | "..")) {
            return Err(invalid(format!("`{part}` is not an id")));
        }
        let mut url = base.clone();
        (url.path_segments_mut().map_err(|()| invalid("the endpoint takes no path"))?)
            .pop_if_empty()
            .extend(call.path)
            .extend(self.service.final_slash.then_some(""));
        if !call.query.is_empty() {
            url.query_pairs_mut().extend_pairs(call.query);
        }
        Ok(url)
    }
}

/// What `json` has at a place: a key, or else a JSON pointer, of which the empty one means all.
pub fn at<'j>(json: &'j Value, place: &str) -> &'j Value {
    json.get(place).or_else(|| json.pointer(place)).unwrap_or(&Value::Null)
}

#[async_trait]
impl Proxy for Rest {
    fn paths(&self) -> &'static [CataloguePath] {
        self.service.catalogue_paths
    }

    async fn browse(&self, lookup: &Lookup) -> Result<Document> {
        match self.get(&lookup.segments(), &lookup.pairs()).await? {
            Value::Null => Err(self.unreadable(lookup.listed.path)),
            document => Ok(Document::Json(document)),
        }
    }
}
