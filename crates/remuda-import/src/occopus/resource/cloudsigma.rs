//! The `cloudsigma` handler.

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{Map, Yaml};

use super::{Mapped, Resource, number};

const GIB: u64 = 1 << 30;

pub fn translate(resource: &Resource<'_>, mapped: &mut Mapped) -> Result<(), LoadError> {
    let Mapped { cloud, placement, .. } = mapped;
    cloud.push("endpoint", resource.endpoint()?);

    let server = resource.description()?;
    placement.push("image", resource.require("libdrive_id")?);
    placement.offer("name", server.machine_name("name")?);
    placement.push("cpu_mhz", number(&server.require("cpu")?));
    placement.offer("cpus", server.get("smp")?.as_deref().map(number));
    let mut extra = Map::default();
    let memory = server.require("mem")?;
    match memory.parse::<u64>() {
        Ok(bytes) if bytes % GIB == 0 => placement.push("memory", format!("{}GB", bytes / GIB)),
        // `memory` counts whole GiB, and a placeholder here is for bytes.
        _ => extra.push("mem", number(&memory)),
    }
    placement.offer("key_pairs", Some(server.list("pubkeys")?));
    let nics = server.section.items("nics").iter().map(|nic| server.scope.fill_tree("nics", nic));
    placement.offer("nics", Some(Yaml::List(nics.collect())));
    server.leave_out("vnc_password", "Remuda sets a random one");
    server.leave_out("drives", "Occopus replaces it too");
    server.leave_out("meta", "Occopus replaces it with the user data");
    placement.offer("extra", Some(extra.joined(server.extra())));
    Ok(())
}
