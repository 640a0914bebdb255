//! The `azure_vm` and `azure_aci` handlers.

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::Map;

use super::{Firewall, Mapped, Resource, gigabytes, number};

pub fn machine(resource: &Resource<'_>, mapped: &mut Mapped) -> Result<(), LoadError> {
    let placement = &mut mapped.placement;
    placement.push("type", resource.require("vm_size")?);
    let image = ["publisher", "offer", "sku", "version"].map(|key| resource.require(key));
    placement.push("image", image.into_iter().collect::<Result<Vec<_>, _>>()?.join(":"));
    placement.offer("name", resource.machine_name("server_name")?);
    placement.offer("admin_user", resource.get("username")?);
    resource.leave_out("password", "Remuda signs in with a key that it generates");
    resource.leave_out("ssh_key_data", "Remuda signs in with a key that it generates");
    resource.leave_out("customdata", "Occopus ignores it too");
    resource.get("public_ip_needed")?;
    if super::is_public(resource.scope.implementation) {
        mapped.firewall = Firewall::Remudas;
    }
    site(resource, mapped)
}

pub fn container(resource: &Resource<'_>, mapped: &mut Mapped) -> Result<(), LoadError> {
    let placement = &mut mapped.placement;
    placement.push("image", resource.require("image")?);
    placement.push("cpus", number(&resource.require("cpu_cores")?));
    placement.push("memory", gigabytes(&resource.require("memory")?));
    let os = resource.get("os_type")?.map(|os| os.to_lowercase());
    placement.offer("os", os.filter(|os| os != "linux"));
    let count = resource.get("gpu_count")?;
    if let Some(model) = resource.get("gpu_type")? {
        let mut gpu = Map::default().with("type", model);
        gpu.offer("count", count.as_deref().map(number));
        placement.push("gpu", gpu);
    }
    resource.get("network_type")?;
    let ports = resource.list("ports")?;
    mapped.ports.extend(ports.iter().map(|port| match port.parse::<u16>() {
        Ok(_) => number(port),
        Err(_) => port.to_lowercase().into(),
    }));
    site(resource, mapped)
}

fn site(resource: &Resource<'_>, mapped: &mut Mapped) -> Result<(), LoadError> {
    // Occopus ignores it, and always calls the public cloud.
    resource.section.get("endpoint");
    mapped.cloud.push("region", resource.require("location")?);
    mapped.cloud.offer("resource_group", resource.get("resource_group")?);
    let implementation = resource.scope.implementation;
    for (theirs, ours) in [("vnet_name", "network"), ("subnet_name", "subnet")] {
        if implementation.handler == "azure_aci" && super::is_public(implementation) {
            resource.leave_out(theirs, "a public container is in no network");
        } else {
            mapped.placement.offer(ours, resource.get(theirs)?);
        }
    }
    Ok(())
}
