//! How the API pages, refuses calls and answers a create.

use remuda_core::driver::ErrorKind::{Balance, Busy, Invalid, NotFound, Quota};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::Failure;

pub const URL: &str = "https://api.verda.com/v1";
pub const URL_VARIABLE: &str = "VERDA_BASE_URL";

pub static SERVICE: Service = Service {
    paging: Paging::Counted { page: "page", size: ("pageSize", "100"), total: "x-total-count" },
    // A gateway's 503 can have a `message` too, and says nothing of stock.
    read_error: |reply| {
        let error = ApiError::in_json(reply, "/code", &["/message"])?;
        (reply.status() != 503 || error.code == "service_unavailable").then_some(error)
    },
    errors: &[
        when("404").code(&["not_found"]).then(NotFound),
        when("4xx").says(&["invalid instance id", "a discontinued instance"]).then(NotFound),
        when("4xx").says(&["a provisioning instance"]).then(Busy),
        when("4xx").code(&["insufficient_funds"]).then(Balance).hint("top up in Verda's console"),
        when("400 403").says(&["quota", "limit"]).then(Quota).hint("ask Verda's support for more"),
        when("400").says(&["operating system"]).hint("remove `image` to get one that suits"),
    ],
    catalogue_paths: &CataloguePath::all(
        ["images", "instance-availability", "instance-types", "locations", "volume-types"],
        &["currency", "instance_type", "is_spot", "location_code"],
    ),
    ..Service::new(super::KIND.name, "Verda")
};

/// Posts a create. The reply is the bare id, with or without quotes.
pub async fn post(api: &Rest, to: &str, body: Value, secret: &str) -> Result<String, Failure> {
    let (path, secrets) = (&[to], &[secret]);
    let call = Call { body: body.to_string(), secrets, ..Call::new(Method::POST, path) };
    let reply = api.send(call).await;
    let reply = reply.map_err(|it| Failure { error: recast(NotFound, Invalid)(it.error), ..it })?;
    let id = str::from_utf8(reply.body()).unwrap_or_default().trim().trim_matches('"');
    Ok(is_uuid(id).then(|| id.to_owned()).ok_or_else(|| api.unreadable(""))?)
}
