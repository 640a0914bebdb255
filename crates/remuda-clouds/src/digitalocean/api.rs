//! How the API pages, limits and refuses calls, and what volumes and addresses do alike.

use remuda_core::driver::ErrorKind::{Busy, Capacity, Denied, Exists, Invalid, NotFound, Quota};
use remuda_driver_kit::prelude::*;

use super::MACHINE;

pub const URL: &str = "https://api.digitalocean.com";
pub const PAGE_SIZE: (&str, &str) = ("per_page", "200");
/// Most refusals come as 422, and only their words tell them apart.
const REFUSED: &str = "400 409 412 422";
const OVER_QUOTA: &[&str] =
    &["exceed your", "limit reached", "limit exceeded", "size is currently restricted"];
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
        when("403").says(OVER_QUOTA).then(Quota),
        // The quota of volumes. The words of a real throttle have "limit exceeded" too.
        when("429").says(&["capacity limit exceeded"]).then(Quota),
        when(REFUSED).says(&["account is locked"]).then(Denied),
        when(REFUSED).says(&["pending event", "in progress", "is locked"]).then(Busy),
        when(REFUSED).says(OVER_QUOTA).then(Quota),
        when(REFUSED).says(&["image"]).then(Invalid),
        when(REFUSED).says(&["not available", "unavailable"]).then(Capacity),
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
