//! How the API pages, limits and refuses calls, and what volumes and addresses do alike.

use remuda_core::driver::ErrorKind::{
    Balance, Busy, Capacity, Denied, Exists, Invalid, NotFound, Quota,
};
use remuda_driver_kit::prelude::*;

use super::MACHINE;

pub const URL: &str = "https://api.digitalocean.com";
pub const PAGE_SIZE: (&str, &str) = ("per_page", "200");
/// Most refusals come as 422, and only their words tell them apart.
const REFUSED: &str = "400 409 412 422";
const OVER_QUOTA: &[&str] = &["exceed your", "limit reached", "limit exceeded"];
const NO_STOCK: &[&str] = &["not available", "unavailable", "temporarily disabled", "capacity"];
pub const RAISE_LIMIT: &str =
    "delete some, or request an increase of the team's resource limits in the control panel";
pub const SEE_ACCOUNT: &str = "see the team's billing page, or ask DigitalOcean's support";
const DUPLICATE: &[&str] = &["already in use on your account", "already exists", "duplicate name"];

pub static SERVICE: Service = Service {
    paging: Paging::Numbered {
        page: "page",
        size: PAGE_SIZE,
        total: "/meta/total",
        next: "/links/pages/next",
    },
    trusts_single_page: true,
    limits: &[RateLimit::Reported {
        remaining: "ratelimit-remaining",
        reset: "ratelimit-reset",
        period: Period::Hour,
    }],
    // The calls about tags have an error of their own shape.
    read_error: |reply| ApiError::in_json(reply, "/id", &["/message", "/error"]),
    errors: &[
        when("404").code(&["not_found"]).then(NotFound),
        when("401").hint("make a personal access token under API in the control panel"),
        when("402").then(Balance).hint(SEE_ACCOUNT),
        when("403 422")
            .says(&["size is currently restricted"])
            .then(Quota)
            .about(Concern::Type)
            .hint("ask DigitalOcean's support to allow this size for the team"),
        when("403").says(OVER_QUOTA).then(Quota).hint(RAISE_LIMIT),
        // The quota of volumes. The words of a real throttle have "limit exceeded" too.
        when("429").says(&["capacity limit exceeded"]).then(Quota).hint(RAISE_LIMIT),
        when("4xx").says(&["account is locked"]).then(Denied).hint(SEE_ACCOUNT),
        when("403").hint("use a token that has the scope for this, or one with full access"),
        when(REFUSED).says(&["pending event", "in progress", "is locked"]).then(Busy),
        when(REFUSED).says(OVER_QUOTA).then(Quota).hint(RAISE_LIMIT),
        when(REFUSED).says(&["smaller disk"]).about(Concern::Type).hint("choose a larger `type`"),
        when(REFUSED)
            .says(&["invalid size"])
            .about(Concern::Type)
            .hint("set `type` to one that `remuda offers` shows"),
        when(REFUSED)
            .says(&["invalid region"])
            .hint("set `region` to one that `doctl compute region list` shows"),
        when(REFUSED).says(&["image"]).then(Invalid),
        when(REFUSED)
            .says(NO_STOCK)
            .then(Capacity)
            .hint("try later, or add a placement with another `type` or `region`"),
        when(REFUSED).says(DUPLICATE).then(Exists),
        when("409").then(Busy),
    ],
    catalogue_paths: &CataloguePath::all(
        ["images", "images/*", "regions", "sizes"],
        &["page", "per_page", "private", "tag_name", "type"],
    ),
    ..Service::new(super::KIND.name, "DigitalOcean")
};

/// An id, as requests spell that of a droplet or a key.
pub fn number(id: &str) -> Result<u64> {
    id.parse().map_err(|_| invalid(format!("the id `{id}` is not a number")))
}

/// `resource`, showing the droplet that it is attached to.
pub fn attached(mut resource: Resource, droplet: Option<u64>) -> Resource {
    resource.attached_to = droplet.map(|id| id.to_string());
    resource.attributes.extend(droplet.map(|id| (MACHINE.to_owned(), id.to_string())));
    resource
}

/// Starts an action, such as an attachment. Only a listing tells when it is done.
pub async fn begin<T: Item>(api: &Rest, resource: Resource, action: Value) -> Result<Resource> {
    match api.act::<T>(&resource.id, "actions", action).await {
        // It may have been sent before, and have finished just now: a listing will show.
        Err(e) if says(&e.message, &["already", "must be larger"]) => Err(recast(Invalid, Busy)(e)),
        begun => begun.map(|()| Resource { status: Status::Pending, ..resource }),
    }
}

/// Deletes a volume or an address. If it is still attached, starts to detach it.
pub async fn delete_attached<T: Item>(api: &Rest, seen: &Resource, parting: &str) -> Result<()> {
    let refusal = match api.delete::<T>(&seen.id).await {
        Err(refusal) if matches!(refusal.kind, Busy | Invalid) => refusal,
        outcome => return outcome,
    };
    let holder = api.show::<T>(&seen.id).await?.resource().attached_to;
    if holder != seen.attached_to {
        // The engine must first see the new droplet, which may not be ours.
        return Err(busy(refusal.message));
    }
    let Some(droplet) = &holder else { return Err(refusal) };
    let action = json!({ "type": parting, "droplet_id": number(droplet)? });
    match api.act::<T>(&seen.id, "actions", action).await {
        Err(error) if matches!(error.kind, Denied | ErrorKind::Throttled(_)) => Err(error),
        // It also fails if the droplet is being deleted, or they are detached already.
        _ => Err(busy(refusal.message)),
    }
}
