//! Calls to a server's API.

use std::ops::Deref;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_driver_kit::http::{Http, endpoint};
use remuda_server::wire::{Paged, Problem};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::cli::exit::{Exit, Failure};
use crate::cli::{output, serve};

/// The timeout of a call. It is long, since the server may have to wait for a cloud.
const TIMEOUT: Duration = Duration::from_secs(180);
/// The most items that the API gives in one page.
const PAGE: usize = 1000;

pub struct Client {
    base: Url,
    authorization: HeaderValue,
    http: Http,
}

/// One request, which can be sent more than once.
#[derive(Clone)]
pub struct Call {
    method: Method,
    url: Url,
    body: Vec<u8>,
}

impl Call {
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.url.query_pairs_mut().append_pair(key, &value.to_string());
        self
    }

    #[must_use]
    pub fn with_some(self, key: &str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |call, value| call.with(key, value))
    }

    /// Adds a comma-separated list to the query, unless it is empty.
    #[must_use]
    pub fn with_list(self, key: &str, names: &[String]) -> Self {
        self.with_some(key, (!names.is_empty()).then(|| names.join(",")))
    }

    #[must_use]
    pub fn sending(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }
}

pub enum CallError {
    Refused(Problem),
    /// A reply that is not the API's, such as a proxy's.
    Foreign(StatusCode),
    Unanswered(CloudError),
}

impl CallError {
    /// Whether the server or its database is unavailable, so that a retry may work.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.status == StatusCode::SERVICE_UNAVAILABLE,
            Self::Foreign(status) => status.is_server_error(),
            Self::Unanswered(_) => true,
        }
    }

    /// Whether the server may have accepted the request all the same.
    pub fn is_in_doubt(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.status >= 500,
            Self::Foreign(status) => status.is_server_error(),
            Self::Unanswered(error) => error.kind != ErrorKind::Unreachable,
        }
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(Problem { status, detail, hint, .. }) => {
                let exit = if status < 500 { Exit::BAD_INPUT } else { Exit::FAILED };
                hint.into_iter().fold(Self::new(exit, detail), Self::hint)
            }
            CallError::Foreign(status) => {
                Self::failed(format!("the server answered {status}, but not as Remuda does"))
                    .hint("check that the URL is that of a `remuda serve` of this release")
            }
            CallError::Unanswered(error) => Self::failed(error)
                .hint("check the server's URL, and that `remuda serve` is running"),
        }
    }
}

impl Client {
    pub fn new(url: &str, environment: &Environment) -> Result<Self, Failure> {
        // The text may hold a token, so it is not repeated.
        let base = endpoint(url).map_err(|_| {
            Failure::bad_input("the server is not an http:// or https:// URL").hint(format!(
                "write it like https://remuda.example.com:7070, and put the token in {}",
                serve::TOKEN
            ))
        })?;
        let token = environment.var(serve::TOKEN).ok_or_else(|| {
            Failure::bad_input("the server needs a token")
                .hint(format!("put it in {}; `remuda token create` makes one", serve::TOKEN))
        })?;
        let bearer = format!("Bearer {}", serve::sendable(token)?);
        let mut authorization = HeaderValue::from_str(&bearer).map_err(Failure::bad_input)?;
        authorization.set_sensitive(true);
        if base.scheme() == "http" && !is_loopback(&base) {
            output::warn("the token travels in the clear; use an https:// URL");
        }
        let authority = environment.var("REMUDA_SERVER_CA").map(Into::into);
        let http = Http::new(environment).trusting(authority).timing_out_after(TIMEOUT);
        Ok(Self { base, authorization, http })
    }

    /// A call to `path`, which is below `/v1`.
    pub fn call(&self, method: Method, path: &[&str]) -> Call {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        Call { method, url, body: Vec::new() }
    }

    pub fn get(&self, path: &[&str]) -> Call {
        self.call(Method::GET, path)
    }

    pub async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T, CallError> {
        let reply = self.exchange(call).await?;
        serde_json::from_slice(reply.body()).map_err(|_| CallError::Foreign(reply.status()))
    }

    /// The reply to a call, if it is a success.
    pub async fn exchange(
        &self,
        call: Call,
    ) -> Result<Response<impl Deref<Target = [u8]> + use<>>, CallError> {
        let request = Request::builder()
            .method(call.method)
            .uri(call.url.as_str())
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json")
            .body(call.body.into());
        let unsent =
            |error: http::Error| CloudError::new(ErrorKind::Unreachable, error.to_string());
        let reply = async { self.http.send(request.map_err(unsent)?).await };
        let reply = reply.await.map_err(CallError::Unanswered)?;
        let foreign = |_| CallError::Foreign(reply.status());
        match reply.status().is_success() {
            true => Ok(reply),
            false => {
                Err(CallError::Refused(serde_json::from_slice(reply.body()).map_err(foreign)?))
            }
        }
    }

    /// The first `most` items of a list that follow the cursor `after`.
    pub async fn items<List: DeserializeOwned, Item>(
        &self,
        call: Call,
        mut after: Option<String>,
        most: usize,
        mut items_of: impl FnMut(List) -> Vec<Item>,
    ) -> Result<Vec<Item>, CallError> {
        let mut items = Vec::new();
        while items.len() < most {
            let page = call.clone().with("limit", PAGE.min(most - items.len()));
            let Paged { list, next } = self.send(page.with_some("after", after)).await?;
            items.extend(items_of(list));
            after = next;
            if after.is_none() {
                break;
            }
        }
        Ok(items)
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
