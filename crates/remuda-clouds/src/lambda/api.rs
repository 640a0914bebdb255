//! Where the API key is, and how the API lists and refuses.

use remuda_core::driver::ErrorKind::{Busy, Capacity, Exists, Invalid, NotFound, Quota, Unknown};
use remuda_driver_kit::prelude::*;

pub const URL: &str = "https://cloud.lambda.com";
const ABSENT: &[&str] = &["global/object-does-not-exist"];
const IN_USE: &[&str] =
    &["filesystems/filesystem-in-use", "firewall-rulesets/firewall-ruleset-in-use"];
const WRONG: &[&str] = &[
    "global/invalid-parameters",
    "instance-operations/launch/file-system-in-wrong-region",
    "instance-operations/launch/file-system-not-in-vpc",
];

/// Lambda has no client of its own, so the file is SkyPilot's.
pub const API_KEY: ApiKey = ApiKey {
    variable: "LAMBDA_API_KEY",
    files: |it| Vec::from_iter(it.home().map(|home| home.join(".lambda_cloud/lambda_keys"))),
    in_text: |text| {
        Some(ini::Ini::load_from_str(text).ok()?.general_section().get("api_key")?.into())
    },
    sign_in: "make a key at https://cloud.lambda.com/api-keys, and set LAMBDA_API_KEY",
};

pub static SERVICE: Service = Service {
    // Pages come only if a size is asked for, but a token is followed all the same.
    paging: Paging::Cursor { cursor: "page_token", size: None, next: "page_token" },
    // At one call a second, a listing that also asked for several ids would never get through.
    trusts_single_page: true,
    read_error: |reply| ApiError::in_json(reply, "/error/code", &["/error/message"]),
    errors: &[
        // An absent key has the same code as an absent route, so no read counts as `NotFound`.
        when("404").on_reads().then(Invalid),
        when("404").then(NotFound),
        when("401").hint(API_KEY.sign_in),
        when("403").hint("check the account's standing and billing address in Lambda's console"),
        when("4xx")
            .code(&["instance-operations/launch/insufficient-capacity"])
            .then(Capacity)
            .hint("`remuda offers` shows what is in stock, and where"),
        when("4xx")
            .code(&["global/quota-exceeded"])
            .then(Quota)
            .hint("delete some, or ask Lambda's support to raise the account's limit"),
        when("4xx").code(&["global/duplicate"]).then(Exists),
        when("4xx").code(IN_USE).then(Busy),
        when("400").code(WRONG).then(Invalid),
        when("400").code(ABSENT).then(Invalid),
        // Lambda's own faults, such as `provider/*`, come with these statuses too.
        when("400 409").then(Unknown),
    ],
    ..Service::new(super::KIND.name, "Lambda")
};

/// A collection whose replies have all under `data`.
pub const fn collection(path: &'static [&'static str]) -> Collection {
    Collection { many: "data", ..Collection::new(path, "data") }
}
