//! The server itself: health, metrics, the OpenAPI document, and who is asking.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde_json::Value;

use super::gate::Caller;
use super::wire::{Health, Me, Problem};
use super::{Reply, State};

pub const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn health() -> Json<Health> {
    Json(Health { status: "ok".to_owned() })
}

/// Reports readiness. It needs no token, so the ledger's path and the remedy appear only in alerts.
pub async fn readiness(shared: State) -> Reply<Health> {
    let checked = async {
        shared.ledger.check_file()?;
        shared.ledger.ping().await
    };
    let cause = match checked.await {
        Ok(()) => return Ok(health().await),
        Err(error) if error.is_gone() => "the ledger has been deleted, replaced or moved away",
        Err(error) if error.is_full() => "the ledger's disk is full",
        Err(error) if error.is_locked() => "the ledger is locked by another process",
        Err(_) => "the ledger cannot be used",
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause))
}

pub async fn metrics(shared: State) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, OPENMETRICS)], crate::metrics::scrape(&shared).await)
}

pub async fn openapi(shared: State) -> Json<Value> {
    Json(super::openapi(shared.settings.kinds))
}

pub async fn me(shared: State, Extension(Caller { name, role }): Extension<Caller>) -> Json<Me> {
    let (owner, version) = (shared.ledger.owner(), env!("CARGO_PKG_VERSION").to_owned());
    Json(Me { name, role, owner, version })
}
