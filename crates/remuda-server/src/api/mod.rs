//! The REST API. `routes` is the route table, `wire` has its types, and `gate` checks every request
//! first.

mod body;
mod change_request;
mod changes;
mod clouds;
mod document;
mod events;
mod fleets;
mod gate;
mod jobs;
mod names;
mod operations;
mod paging;
mod problem;
mod route;
mod routes;
mod service;
mod snapshots;
pub mod wire;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Router, middleware};
pub use document::openapi;

use crate::Shared;
use wire::Problem;

type State = axum::extract::State<Arc<Shared>>;
type Reply<T> = Result<axum::Json<T>, Problem>;

pub fn router(shared: &Arc<Shared>) -> Router {
    let mut router = crate::dashboard::router();
    for route::Route { handler, info } in routes::all() {
        let (path, gate) = (info.path, gate::Gate::new(Arc::clone(shared), info));
        router = router
            .route(path, handler.route_layer(middleware::from_fn_with_state(gate, gate::guard)));
    }
    let unknown = async || {
        Problem::new(StatusCode::NOT_FOUND, "there is no such route").hint("see /openapi.json")
    };
    router
        .fallback(unknown)
        .layer(middleware::map_response(problem::explain))
        .with_state(Arc::clone(shared))
}
