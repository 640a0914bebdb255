//! A node's container. Three scripts serve it, each made of a part that is shared with `local` and
//! a part for the kind of node: one that makes it, `enter` on the host, and `inside`.

use remuda_core::spec::{Boot, Container, Problem};

use crate::payload::{PRIVATE, Payload};
use crate::secrets::Vault;
use crate::shell::{joined, quote};

/// Defines `ensure_container`.
pub const ENSURE: &str = include_str!("scripts/container/ensure.sh");
/// Defines `run_inside`, for `enter`.
pub const TETHER: &str = include_str!("scripts/container/tether.sh");
/// The end of `inside`.
pub const INSIDE: &str = include_str!("scripts/container/inside.sh");

/// The container's name on a machine.
pub(crate) const NAME: &str = "remuda";

/// The size of `/dev/shm` as `ensure_container` takes it.
pub fn shm_size(container: &Container) -> String {
    container.shm_size.map(|size| format!("{}g", size.gib())).unwrap_or_default()
}

/// The assignments that tell [`ENSURE`] where to sign in, and as whom.
pub fn account(container: &Container) -> String {
    let username = container.registry.as_ref().map(|registry| &*registry.username);
    let [host, username] =
        [container.registry_host(), username].map(|text| quote(text.unwrap_or_default()));
    format!("REMUDA_REGISTRY={host}\nREMUDA_USERNAME={username}\n")
}

/// Adds the step `container`, and the scripts that lead into it.
pub(crate) fn add(
    container: &Container,
    boot: &Boot,
    payload: &mut Payload,
    vault: &mut Vault,
) -> Result<(), Problem> {
    if let Some(registry) = &container.registry {
        let password = (vault.secret(&registry.password))
            .map_err(|problem| problem.under("password").under("registry"))?;
        let text = format!("{}REMUDA_PASSWORD={}\n", account(container), quote(&password));
        payload.file("registry", PRIVATE, text);
    }
    let enter = joined(&[TETHER, include_str!("scripts/container/machine-enter.sh")]);
    payload.program("/etc/remuda/enter", enter);
    let inside = joined(&[include_str!("scripts/container/machine-inside.sh"), INSIDE]);
    payload.program("/etc/remuda/inside", inside);

    payload.define(ENSURE);
    payload.define(include_str!("scripts/container/machine-step.sh"));
    payload.call("check_container");
    let mounts =
        boot.volumes.iter().filter_map(|it| Some(it.mount.as_ref()?.trim_end_matches('/')));
    let files = boot.files.iter().map(|file| &*file.path).filter(|path| path.starts_with('/'));
    let shm_size = shm_size(container);
    let command = ["start_container", &container.image, &shm_size].into_iter();
    payload.step("container", command.chain(mounts).chain(["--"]).chain(files));
    Ok(())
}
