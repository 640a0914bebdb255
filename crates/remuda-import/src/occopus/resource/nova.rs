//! The `nova` handler.

use remuda_core::spec::LoadError;

use super::{Mapped, Resource, gigabytes};
use crate::notes::{is_placeholder, placeholder};
use crate::section::boolean;
use crate::source::Node;

/// Occopus goes by the key's presence, whatever its value.
pub fn has_floating_ip(resource: &Node) -> bool {
    let mut keys = resource.entries().unwrap_or_default().iter();
    keys.any(|(key, _)| key == "floating_ip") || resource.get("floating_ip_pool").is_some()
}

pub fn translate(resource: &Resource<'_>, mapped: &mut Mapped) -> Result<(), LoadError> {
    let Mapped { cloud, placement, .. } = mapped;
    cloud.push("endpoint", resource.endpoint()?);
    cloud.offer("region", resource.get("region_name")?);
    cloud.offer("project_id", resource.get("project_id")?);
    let domain = resource.get("user_domain_name")?;
    cloud.offer("user_domain_name", domain.filter(|domain| domain != "Default"));
    resource.leave_out("tenant_name", "Occopus ignores it too");

    placement.push("type", resource.require("flavor_name")?);
    placement.push("image", resource.require("image_id")?);
    placement.offer("name", resource.machine_name("server_name")?);
    placement.offer("network", resource.get("network_id")?);
    placement.offer("key_name", resource.get("key_name")?);
    let groups = resource.list("security_groups")?;
    // Nova's choice, where Remuda would make a group of its own.
    placement
        .push("security_groups", if groups.is_empty() { vec!["default".into()] } else { groups });

    if let Some(wish) = resource.section.get("floating_ip") {
        match wish.text()? {
            text if is_placeholder(text) => resource.warn(wish, format!(
                "the placeholder `{text}` counts as yes; for no floating IP, write `public_ip: none`"
            )),
            text if boolean(text) == Some(false) => resource.warn(wish,
                "Occopus gives a floating IP even so; for none, write `public_ip: none`",
            ),
            _ => {}
        }
    }
    // Otherwise the pool says so, for all of its placements.
    let pool_is_public = resource.scope.context.is_public[resource.scope.node].contains(&true);
    let is_exception = pool_is_public && !has_floating_ip(resource.section.node);
    placement.offer("floating_ip", is_exception.then_some("none"));
    placement.offer("floating_ip_pool", resource.get("floating_ip_pool")?);

    let size = resource.get("volume_size")?.map(|size| match &*size {
        "0" => {
            let replacement = placeholder("size");
            let message = format!("a boot volume needs a size: fill in `{replacement}`");
            resource.warn(
                resource.section.get("volume_size").unwrap_or(resource.section.node),
                message,
            );
            replacement.into()
        }
        size => gigabytes(size),
    });
    placement.offer("root_disk", size);
    if resource.get("volume_persist")?.is_some_and(|wish| boolean(&wish) != Some(false)) {
        resource
            .leave_out("volume_persist", "a boot disk goes with its node; see `keep` in `volumes`");
        placement.comment("Left out: volume_persist. The boot disk goes with its node.");
    }
    Ok(())
}
