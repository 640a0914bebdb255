//! The steps of a node that is a tenant on another's machine: a container, or a lent host.

use remuda_core::driver::{Delivery, Machine};
use remuda_core::spec::{Boot, GpuDriver, Problem};

use crate::RenderContext;
use crate::payload::Payload;
use crate::shell::quote;
use crate::steps::PACKAGES;

/// Refuses the keys that need a whole machine. A problem's path is relative to the pool.
pub fn check(boot: &Boot, machine: &Machine) -> Result<(), Problem> {
    let refuse = |key: &str, why: &str, hint: &str| {
        Err(Problem::at(key, format!("on {} {why}", machine.cloud)).hint(hint))
    };
    let pins_versions = boot.gpu_versions != Default::default();
    match machine.delivery {
        Delivery::CloudInit | Delivery::Script => Ok(()),
        _ if boot.join.is_some() => {
            refuse("join", "a node is not a whole machine of Remuda's", "use another cloud")
        }
        Delivery::Container { .. } => {
            let why = "the GPU driver is the host's";
            let formatted = boot.volumes.iter().position(|volume| volume.format.is_some());
            if boot.gpu_driver == GpuDriver::Install {
                refuse("gpu_driver", why, "remove `gpu_driver`")
            } else if pins_versions {
                refuse("gpu_versions", why, "remove `gpu_versions`")
            } else if boot.container.as_ref().is_some_and(|it| it.shm_size.is_some()) {
                refuse("shm_size", "the host sets the size of /dev/shm", "remove `shm_size`")
                    .map_err(|problem| problem.under("container"))
            } else if let Some(position) = formatted {
                refuse("format", "a volume comes with its filesystem", "remove `format`")
                    .map_err(|problem| problem.under(position).under("volumes"))
            } else if boot.login.as_deref().is_some_and(|login| login != "root") {
                refuse("user", "the login is root", "remove `user`")
                    .map_err(|problem| problem.under("ssh"))
            } else {
                Ok(())
            }
        }
        Delivery::Lent => {
            let is_outside =
                |path: &str| path.starts_with('/') || path.split('/').any(|it| it == "..");
            let why = "Remuda writes only in the node's working folder, and as the login";
            let mut files = boot.files.iter();
            if pins_versions && boot.gpu_driver != GpuDriver::Install {
                refuse(
                    "gpu_versions",
                    "no driver is installed unasked",
                    "add `gpu_driver: install`",
                )
            } else if let Some(at) = files.position(|it| is_outside(&it.path) || it.owner.is_some())
            {
                let problem = Problem::new(format!("on {} {why}", machine.cloud));
                Err(problem.hint("give a relative `path`, and no `owner`").under(at).under("files"))
            } else {
                Ok(())
            }
        }
    }
}

/// The assignment of the working folder, for the node's file `machine`.
pub fn facts(delivery: Delivery) -> String {
    let folder = match delivery {
        Delivery::CloudInit | Delivery::Script => return String::new(),
        Delivery::Container { kept_folder, .. } => kept_folder.unwrap_or("/root"),
        Delivery::Lent => "/work",
    };
    format!("REMUDA_FOLDER={}\n", quote(folder))
}

/// Whether a container's pool asks for more than its image.
pub fn asks_for_steps(boot: &Boot) -> bool {
    let Boot { setup, start, volumes, files, env, packages, .. } = boot;
    setup.is_some()
        || start.is_some()
        || !(volumes.is_empty() && files.is_empty() && env.is_empty() && packages.is_empty())
}

/// Replaces the runner's functions that need a whole machine, and installs a container's tools.
pub fn prepare(delivery: Delivery, payload: &mut Payload) {
    if delivery.is_whole_machine() {
        return;
    }
    payload.define(PACKAGES);
    payload.define(include_str!("scripts/delivery/steps.sh"));
    if delivery == Delivery::Lent {
        payload.define(include_str!("scripts/delivery/lent-steps.sh"));
    } else {
        payload.define(include_str!("scripts/delivery/container-steps.sh"));
        payload.step("tools", ["install_tools"]);
    }
}

pub fn gpus(context: &RenderContext, payload: &mut Payload) {
    let Boot { gpu_driver, gpu_versions, .. } = context.boot;
    payload.define(include_str!("scripts/gpu_fitness.sh"));
    if *gpu_driver == GpuDriver::Install {
        let [driver, toolkit] = [&gpu_versions.driver, &gpu_versions.toolkit]
            .map(|version| version.as_deref().unwrap_or_default());
        payload.define(include_str!("scripts/gpu.sh"));
        payload.define(include_str!("scripts/nvidia.sh"));
        payload.step("gpu-driver", ["with_root", "install_driver", "install", driver, toolkit]);
    }
    payload.call("((!REMUDA_GPUS)) || step gpu-check check_shown_gpus");
    if context.machine.delivery != Delivery::Lent && *gpu_driver != GpuDriver::None {
        payload.step("cuda-check", ["check_cuda"]);
    }
}
