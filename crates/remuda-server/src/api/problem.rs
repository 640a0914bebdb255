//! Errors, as RFC 9457 problem details.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::{self, LoadError};
use remuda_core::store::StoreError;
use remuda_engine::EngineError;
use remuda_ledger::LedgerError;

use super::wire::Problem;

pub const MEDIA_TYPE: &str = "application/problem+json";

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            detail: detail.to_string(),
            hint: None,
            line: None,
            column: None,
        }
    }

    pub(super) fn of(status: StatusCode, mut problem: spec::Problem) -> Self {
        let hint = problem.hint.take();
        Self { hint, ..Self::new(status, problem) }
    }

    /// A 404 for a name in the path that is not among `known`.
    pub(super) fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self::of(StatusCode::NOT_FOUND, spec::Problem::unknown(what, name, known))
    }

    /// A 500 for the server's own fault. The cause may name its files, so it goes only to the log.
    pub(super) fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("{cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server cannot do this")
            .hint("its log says why")
    }

    /// A mistake in the fleet that was sent, or in the configuration file that it led to.
    pub(super) fn in_fleet(error: LoadError) -> Self {
        if !error.is_in_what_was_received() {
            return Self::internal(error);
        }
        let LoadError { message, hint, line, column, .. } = error;
        Self { hint, line, column, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, message) }
    }

    #[must_use]
    pub(super) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let extra = match status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "2")]),
            _ => None,
        };
        (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], extra, axum::Json(self)).into_response()
    }
}

/// Turns the framework's own refusals into problems too, and keeps every reply out of caches.
pub async fn explain(mut response: Response) -> Response {
    let is_problem =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == MEDIA_TYPE);
    let status = response.status();
    if status.is_client_error() && !is_problem {
        let (head, body) = response.into_parts();
        let text = axum::body::to_bytes(body, 1 << 17).await.unwrap_or_default();
        response = match String::from_utf8_lossy(&text) {
            text if text.is_empty() => Problem::new(status, "this route does not take that"),
            text => Problem::new(status, text),
        }
        .into_response();
        let allowed = head.headers.get(header::ALLOW).cloned();
        response.headers_mut().extend(allowed.map(|methods| (header::ALLOW, methods)));
    }
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

impl From<spec::Problem> for Problem {
    fn from(problem: spec::Problem) -> Self {
        Self::of(StatusCode::UNPROCESSABLE_ENTITY, problem)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            // The cause names the database, so it is hidden: the client may have no token.
            StoreError::Unavailable(_) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "the server's database is away")
                    .hint("try again; work goes on by itself when it is back")
            }
            _ => Self::internal(error),
        }
    }
}

impl From<LedgerError> for Problem {
    fn from(error: LedgerError) -> Self {
        if error.is_gone() || error.is_full() || error.is_locked() {
            let problem = Self::new(StatusCode::SERVICE_UNAVAILABLE, error.summary());
            return Self { hint: error.remedy(), ..problem };
        }
        StoreError::from(error).into()
    }
}

impl From<EngineError> for Problem {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Goal(problem) => problem.into(),
            EngineError::Store(error) => error.into(),
        }
    }
}

impl From<remuda_control::Error> for Problem {
    fn from(error: remuda_control::Error) -> Self {
        use remuda_control::Error::{Conflict, Invalid, Io, Ledger, Store, Unknown};
        match error {
            Invalid(problem) => problem.into(),
            Conflict(problem) => Self::of(StatusCode::CONFLICT, problem),
            Unknown(problem) => Self::of(StatusCode::NOT_FOUND, problem),
            Store(error) => error.into(),
            Ledger(error) => error.into(),
            Io(error) => Self::internal(error),
        }
    }
}

impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(format_args!("a row of the ledger cannot be read or written: {error}"))
    }
}

/// A cloud's refusal of the server's credentials becomes a 502, as the client's are not at fault.
impl From<CloudError> for Problem {
    fn from(error: CloudError) -> Self {
        let status = match error.kind {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Throttled(_) => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error)
    }
}
