//! Where the key is, and how the API pages and refuses calls.

use std::path::PathBuf;

use bytes::Bytes;
use http::Response;
use remuda_core::driver::ErrorKind::{Balance, Busy, Capacity, Denied, NotFound, Quota, Unknown};
use remuda_driver_kit::prelude::*;

pub const URL: &str = "https://console.vast.ai";
pub const SIGN_IN: &str = "set VAST_API_KEY, or run `vastai set api-key KEY`";
/// Our own code for a refusal that made an instance all the same.
const MADE_ANYWAY: &str = "new_contract";

pub const KEY: ApiKey = ApiKey {
    variable: "VAST_API_KEY",
    files: key_files,
    in_text: |text| Some(text.trim().to_owned()).filter(|key| !key.is_empty()),
    sign_in: SIGN_IN,
};

fn key_files(environment: &Environment) -> Vec<PathBuf> {
    let current = environment.config_dir().map(|ours| ours.with_file_name("vastai/vast_api_key"));
    current.into_iter().chain(environment.home().map(|home| home.join(".vast_api_key"))).collect()
}

pub static SERVICE: Service = Service {
    final_slash: true,
    paging: Paging::Cursor {
        cursor: "after_token",
        size: Some(("limit", "25")),
        next: "next_token",
    },
    throttles_pages: true,
    read_error,
    errors: &[
        when("200 4xx").code(&[MADE_ANYWAY]).then(Unknown),
        when("200 4xx")
            .code(&["insufficient_credit"])
            .then(Balance)
            .hint("add credit on Vast.ai's billing page"),
        // Another may have rented that host just now. The create is repeated with the next one.
        when("200 4xx").code(&["no_such_ask"]).then(Busy),
        when("200 4xx").says(&["no_such_ask"]).then(Busy),
        // A search is refused with 404.
        when("200 4xx").says(&["invalid user key", "session expired"]).then(Denied).hint(SIGN_IN),
        when("200 4xx").code(&["no_such_instance"]).then(NotFound),
        when("404").says(&["instance not found"]).then(NotFound),
        when("429")
            .code(&["search_quota_exceeded"])
            .then(Quota)
            .hint("the account's searches for hosts are used up until midnight UTC"),
        when("200 400").says(&["resources are currently unavailable"]).then(Capacity),
    ],
    ..Service::new(super::KIND.name, "Vast.ai")
};

/// Any of an error's fields may be missing.
fn read_error(reply: &Response<Bytes>) -> Option<ApiError> {
    let body: Value = serde_json::from_slice(reply.body()).ok()?;
    let error = ApiError::in_json(reply, "/error", &["/msg", "/message", "/detail", "/error"]);
    if body["new_contract"].is_null() {
        return error;
    }
    let message = error.map_or_else(|| "Vast.ai gave no reason".to_owned(), |it| it.message);
    Some(ApiError { code: MADE_ANYWAY.to_owned(), message })
}

/// Sends a call, which may be refused with the status 200. A reply that names a new instance is
/// returned whatever else it says.
pub async fn call(api: &Rest, call: Call<'_>) -> Result<Value> {
    let (method, secrets) = (call.method.clone(), call.secrets);
    let reply = api.send(call).await?;
    let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    if !body.is_object() {
        return Err(api.unreadable(""));
    }
    if body["success"] == false && !body["new_contract"].is_u64() {
        return Err(api.failure(&method, &reply, secrets).into());
    }
    Ok(body)
}
