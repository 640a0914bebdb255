//! The middleware before every handler: it checks the token, role and query, and sets a deadline.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use remuda_core::spec;
use remuda_core::store::StoreError;
use ring::digest::{SHA256, digest};
use secrecy::ExposeSecret;

use super::route::RouteInfo;
use super::wire::{Problem, Role};
use crate::Shared;

/// The actor's name for the token from `REMUDA_API_TOKEN`. No stored token can have this name.
const OPERATOR: &str = "$REMUDA_API_TOKEN";
/// A request's deadline, somewhat longer than one call to a cloud may take.
const DEADLINE: Duration = Duration::from_secs(150);

#[derive(Clone)]
pub struct Gate {
    shared: Arc<Shared>,
    info: Arc<RouteInfo>,
}

/// The name and role of a request's token.
#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub role: Role,
}

pub async fn guard(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    let handled = async { Ok(next.run(gate.check(request).await?).await) };
    let timed_out =
        |_| Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, "a cloud has taken too long"));
    let response =
        tokio::time::timeout(DEADLINE, handled).await.unwrap_or_else(timed_out).into_response();
    gate.shared.metrics.answered(gate.info.id, response.status().as_str());
    response
}

impl Gate {
    pub fn new(shared: Arc<Shared>, info: RouteInfo) -> Self {
        Self { shared, info: Arc::new(info) }
    }

    async fn check(&self, mut request: Request) -> Result<Request, Problem> {
        if !self.info.needs_token {
            return Ok(request);
        }
        let caller = identify(&self.shared, request.headers()).await?;
        if caller.role != Role::Admin && self.info.method != Method::GET {
            let cause = format!("the token `{}` is read-only", caller.name);
            return Err(Problem::new(StatusCode::FORBIDDEN, cause).hint("use an admin's token"));
        }
        self.check_query(request.uri().query().unwrap_or_default())?;
        request.extensions_mut().insert(caller);
        Ok(request)
    }

    /// Refuses unknown parameters, so that a misspelt `dry_run` does not make a real change.
    fn check_query(&self, query: &str) -> Result<(), Problem> {
        let known = self.info.query.iter().map(|(name, _)| name.as_str());
        let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
        match names.find(|name| !self.info.is_proxy() && known.clone().all(|it| it != name)) {
            None => Ok(()),
            Some(name) => Err(Problem::of(
                StatusCode::BAD_REQUEST,
                spec::Problem::unknown("parameter", &name, known),
            )),
        }
    }
}

pub async fn identify(shared: &Shared, headers: &HeaderMap) -> Result<Caller, Problem> {
    let refusal = |cause| {
        Problem::new(StatusCode::UNAUTHORIZED, cause)
            .hint("send `Authorization: Bearer TOKEN`; `remuda token create` makes one")
    };
    let written =
        headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    let Some((_, token)) = written.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
    else {
        return Err(refusal("this needs a token"));
    };
    let token = token.trim();
    if shared.settings.token.as_ref().is_some_and(|own| is_same(own.expose_secret(), token)) {
        return Ok(Caller { name: OPERATOR.to_owned(), role: Role::Admin });
    }
    // The error is converted, since a `LedgerError` would show its cause to somebody without a
    // token.
    let found = shared.ledger.find_token(token).await.map_err(StoreError::from)?;
    let found = found.ok_or_else(|| refusal("the token is wrong, or has been revoked"))?;
    let role = match found.role {
        remuda_ledger::Role::Admin => Role::Admin,
        remuda_ledger::Role::ReadOnly => Role::ReadOnly,
    };
    Ok(Caller { name: found.name, role })
}

/// Compares two tokens by their hashes, so that the timing reveals nothing about the token.
fn is_same(ours: &str, theirs: &str) -> bool {
    digest(&SHA256, ours.as_bytes()).as_ref() == digest(&SHA256, theirs.as_bytes()).as_ref()
}
