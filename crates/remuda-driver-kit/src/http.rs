//! The HTTP client for all calls to clouds' APIs.
//!
//! A request is sent once: never repeated, never redirected. An error names the host and the
//! cause, but no path, query, header or body, because any of them may hold a secret.
//!
//! Each request to a cloud is one `tracing` event at the debug level. It has the path, but no query,
//! body or header other than the request's id.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response, StatusCode, header};
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Environment, Variables};
use reqwest::{Client, NoProxy, Proxy};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long an idle connection stays open. It is shorter than servers keep a connection: one closed
/// under a create leaves its outcome unknown.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const REPLY_LIMIT: usize = 64 << 20;
/// Loopback and link-local addresses mean something else on the proxy's machine.
const NEVER_PROXIED: &str = "localhost,127.0.0.0/8,::1,169.254.0.0/16,fd00:ec2::/32";

/// A pool of connections. Making one costs nothing until its first request.
#[derive(Clone)]
pub struct Http {
    /// The kind of cloud that the logs name. Without one, nothing is logged.
    cloud: Option<&'static str>,
    environment: Environment,
    extra_ca: Option<PathBuf>,
    timeout: Duration,
    reply_limit: usize,
    /// The client for plain HTTP. It is separate from `secure`, so that it needs no CA store.
    plain: OnceLock<Result<Client, String>>,
    secure: OnceLock<Result<Client, String>>,
}

impl Http {
    /// Takes its proxies from `environment`. It logs nothing, since a path that is not a cloud's,
    /// such as a webhook's, may be a secret.
    pub fn new(environment: &Environment) -> Self {
        Self {
            cloud: None,
            environment: environment.clone(),
            extra_ca: None,
            timeout: TOTAL_TIMEOUT,
            reply_limit: REPLY_LIMIT,
            plain: OnceLock::new(),
            secure: OnceLock::new(),
        }
    }

    /// A client that logs each request as made to this kind of cloud.
    pub fn for_cloud(kind: &'static str, environment: &Environment) -> Self {
        Self { cloud: Some(kind), ..Self::new(environment) }
    }

    /// Trusts the certificates in a PEM file, as authorities or as a server's own, beside the system's.
    #[must_use]
    pub fn trusting(self, extra_ca: Option<PathBuf>) -> Self {
        Self { extra_ca, ..self }
    }

    /// Bounds each request, from connecting to the last byte of the reply.
    #[must_use]
    pub fn timing_out_after(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    #[must_use]
    pub fn reading_at_most(self, reply_limit: usize) -> Self {
        Self { reply_limit, ..self }
    }

    /// Sends a request once. Any whole reply is `Ok`, whatever its status. An error is
    /// `Unreachable` if the request was certainly not sent, and otherwise `Unknown`.
    pub fn send(
        &self,
        request: Request<Bytes>,
    ) -> BoxFuture<'_, Result<Response<Bytes>, CloudError>> {
        Box::pin(async move {
            let Some(cloud) = self.cloud.filter(|_| tracing::enabled!(tracing::Level::DEBUG))
            else {
                return self.exchange(request).await;
            };
            let mut log = LogEntry::begin(cloud, &request);
            let outcome = self.exchange(request).await;
            log.end(&outcome);
            outcome
        })
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, CloudError> {
        let request = reqwest::Request::try_from(request).map_err(|error| {
            CloudError::new(ErrorKind::Unreachable, format!("not a usable URL: {}", cause(error)))
        })?;
        let origin = request.url().origin().ascii_serialization();
        let unsent = |why: &str| {
            CloudError::new(ErrorKind::Unreachable, format!("cannot reach {origin}: {why}"))
        };
        let unanswered = |why: &str| {
            CloudError::new(ErrorKind::Unknown, format!("no whole reply from {origin}: {why}"))
        };
        let failed = |error: reqwest::Error| match error.is_connect() || error.is_builder() {
            true => unsent(&cause(error)),
            false => unanswered(&cause(error)),
        };

        let client = self.client(request.url().scheme() == "https").map_err(unsent)?;
        let mut response = client.execute(request).await.map_err(failed)?;
        let mut body = BytesMut::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > self.reply_limit {
                return Err(unanswered(&format!("it is over {} bytes", self.reply_limit)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response::from(response).map(|_| body.freeze()))
    }

    fn client(&self, secure: bool) -> Result<&Client, &str> {
        let cell = if secure { &self.secure } else { &self.plain };
        cell.get_or_init(|| self.build(secure)).as_ref().map_err(String::as_str)
    }

    fn build(&self, secure: bool) -> Result<Client, String> {
        // This fails only if the process has a provider already, which serves as well.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("remuda/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(self.timeout)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .no_proxy();
        if let Some(proxy) = self.proxy(if secure { "https_proxy" } else { "http_proxy" })? {
            builder = builder.proxy(proxy);
        }
        builder = match (secure, &self.extra_ca) {
            (true, Some(path)) => builder.tls_backend_preconfigured(crate::tls::trusting(path)?),
            (true, None) => builder,
            (false, _) => builder.tls_certs_only([]),
        };
        builder.build().map_err(cause)
    }

    fn proxy(&self, variable: &str) -> Result<Option<Proxy>, String> {
        let var = |name: &str| {
            self.environment.var(name).or_else(|| self.environment.var(&name.to_uppercase()))
        };
        let set = [variable, "all_proxy"].into_iter().find_map(|name| Some((name, var(name)?)));
        let exempt = var("no_proxy").unwrap_or_default();
        let Some((name, address)) = set.filter(|_| exempt.trim() != "*") else { return Ok(None) };
        let proxy = Proxy::all(address).map_err(|_| format!("{name} is not a proxy's URL"))?;
        Ok(Some(proxy.no_proxy(NoProxy::from_string(&format!("{NEVER_PROXIED},{exempt}")))))
    }
}

/// An extension of a request that names it in the logs, in place of its method and path.
#[derive(Clone)]
pub struct Action(pub String);

/// Emits its event when it is dropped, and so also for a request that its caller gave up on.
struct LogEntry {
    cloud: &'static str,
    action: String,
    began: Instant,
    status: Option<u16>,
    request_id: Option<String>,
    error: Option<String>,
}

impl LogEntry {
    fn begin(cloud: &'static str, request: &Request<Bytes>) -> Self {
        let action = match request.extensions().get() {
            Some(Action(name)) => name.clone(),
            None => format!("{} {}", request.method(), request.uri().path()),
        };
        let error = Some("given up before its reply".to_owned());
        Self { cloud, action, began: Instant::now(), status: None, request_id: None, error }
    }

    fn end(&mut self, outcome: &Result<Response<Bytes>, CloudError>) {
        let reply = outcome.as_ref().ok();
        self.status = reply.map(|reply| reply.status().as_u16());
        self.request_id = reply.and_then(|reply| request_id(reply.headers()));
        self.error = outcome.as_ref().err().map(|error| error.message.clone());
    }
}

impl Drop for LogEntry {
    fn drop(&mut self) {
        tracing::debug!(
            cloud = self.cloud,
            action = self.action,
            status = self.status,
            elapsed_ms = u64::try_from(self.began.elapsed().as_millis()).unwrap_or(u64::MAX),
            request_id = self.request_id,
            error = self.error,
            "request"
        );
    }
}

/// The request's id in a reply. Clouds differ in how that header's name starts. Of several, those
/// with longer names trace other hops.
fn request_id(headers: &HeaderMap) -> Option<String> {
    let ids =
        headers.iter().filter(|(name, _)| name.as_str().replace('-', "").ends_with("requestid"));
    let (_, id) = ids.min_by_key(|(name, _)| name.as_str().len())?;
    id.to_str().ok().map(excerpt)
}

/// The innermost cause. The outer ones say little, and may quote the URL.
fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "timed out".to_owned();
    }
    let error = error.without_url();
    let mut innermost: &dyn std::error::Error = &error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    innermost.to_string()
}

/// Checks the value of an `endpoint` key.
pub fn endpoint(text: &str) -> Result<Url, Problem> {
    let usable = |url: &Url| {
        let bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
        bare && url.fragment().is_none() && matches!(url.scheme(), "http" | "https")
    };
    Url::parse(text).ok().filter(usable).ok_or_else(|| {
        Problem::at("endpoint", "this is not an http:// or https:// URL")
            .hint("write it like https://cloud.example.com:8443, with no password or query")
    })
}

/// Where a cloud's API is: at its `endpoint`, or else at the URL in `variable`, or else at `default`.
/// With it comes what that takes from the environment, for [`Choices`](remuda_core::Choices).
pub fn endpoint_of(
    cloud: &Cloud,
    variable: &str,
    default: &str,
    environment: &Environment,
) -> Result<(Url, Variables), Problem> {
    if let Some(written) = &cloud.endpoint {
        return Ok((endpoint(written)?, Variables::new()));
    }
    let url = endpoint(environment.var(variable).unwrap_or(default));
    let url = url.map_err(|problem| Problem::new(format!("{variable}: {}", problem.message)))?;
    Ok((url, environment.choices(&[variable])))
}

/// An endpoint that ends in `suffix`, such as `/v1`, whether or not the user wrote that.
pub fn ending_in(mut base: Url, suffix: &str) -> Url {
    let root = base.path().trim_end_matches('/').trim_end_matches(suffix);
    base.set_path(&format!("{root}{suffix}"));
    base
}

/// Whether an id can stand in a URL's path, or in a message, as it is.
pub fn is_plain_id(id: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    (1..=128).contains(&id.len()) && id.chars().all(allowed)
}

pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

/// The wait that a reply asks for, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let wait = headers.get(header::RETRY_AFTER)?;
    if let Ok(seconds) = wait.to_str().ok()?.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    Some(date(wait)?.duration_since(server_time(headers)).try_into().unwrap_or_default())
}

/// The server's own clock, where a reply gives it. It keeps skew out of a wait.
pub fn server_time(headers: &HeaderMap) -> jiff::Timestamp {
    headers.get(header::DATE).and_then(date).unwrap_or_else(jiff::Timestamp::now)
}

fn date(value: &header::HeaderValue) -> Option<jiff::Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value.to_str().ok()?.trim()).ok()
}

/// What a failed reply means when its body says nothing that the driver knows.
///
/// A bare 404 may come from a gateway, so only a driver can call something `NotFound`.
pub fn kind_by_status<B>(reply: &Response<B>) -> ErrorKind {
    match reply.status() {
        StatusCode::TOO_MANY_REQUESTS => ErrorKind::Throttled(retry_after(reply.headers())),
        StatusCode::UNAUTHORIZED
        | StatusCode::FORBIDDEN
        | StatusCode::PROXY_AUTHENTICATION_REQUIRED => ErrorKind::Denied,
        StatusCode::PAYMENT_REQUIRED => ErrorKind::Balance,
        StatusCode::REQUEST_TIMEOUT => ErrorKind::Unknown,
        status if status.is_client_error() => ErrorKind::Invalid,
        _ => ErrorKind::Unknown,
    }
}

/// A cloud's message, made safe for a terminal: one line, of bounded length.
pub fn excerpt(words: &str) -> String {
    const LIMIT: usize = 500;
    let words = words.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LIMIT) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
