//! The steps that only some machines have: their firewall, scratch disks and fabric.
//!
//! User data has a step's code only if its machine needs it. An update does not know the machine,
//! so it has the code of all, and the node decides by what its first boot stored.

use std::path::Path;

use remuda_core::spec::{Boot, Interconnect, MaybeSecret};

use crate::payload::{PRIVATE, PUBLIC, Payload};
use crate::shell::quote;
use crate::steps::PACKAGES;
use crate::{Form, RenderContext, firewall};

/// Not `/scratch`, where people keep work that they expect to survive a stop.
const SCRATCH: &str = "/ephemeral";
/// Words by which a pool shows that it sets disks up itself.
const DISK_WORDS: [&str; 8] =
    ["/dev/nvme", "mkfs", "mdadm", "pvcreate", "zpool", "mkswap", "fs_setup", "disk_setup"];

/// The assignments that the steps read from the node's file `machine`.
pub fn facts(context: &RenderContext) -> String {
    let fabric = context.machine.fabric.map(|fabric| {
        format!("REMUDA_FABRIC={}\nREMUDA_CARDS={}\n", fabric.kind.name(), fabric.cards)
    });
    let scratch = context.scratch_model().map(|model| format!("REMUDA_SCRATCH={}\n", quote(model)));
    fabric.into_iter().chain(scratch).collect()
}

pub fn firewall(context: &RenderContext, payload: &mut Payload) {
    if let Some(rules) = &context.machine.firewall {
        let rules = firewall::first_rules(rules, context.boot.defers_secrets);
        payload.file(firewall::RULES, PRIVATE, rules);
    } else if context.form != Form::Update {
        return;
    }
    payload.define(PACKAGES);
    payload.define(firewall::FUNCTIONS);
    let rules = firewall::RULES;
    payload.call(&format!("[[ ! -e $REMUDA_ROOT{rules} ]] || step firewall start_firewall"));
}

pub fn scratch(context: &RenderContext, payload: &mut Payload) {
    if context.scratch_model().is_some() || context.form == Form::Update {
        payload.define(PACKAGES);
        payload.define(include_str!("scripts/scratch.sh"));
        payload.call("[[ ! $REMUDA_SCRATCH ]] || step scratch mount_scratch");
    }
}

pub fn fabric(context: &RenderContext, payload: &mut Payload) {
    if context.machine.fabric.is_some() {
        // A step would come too late for the first login, whose connection later commands share.
        let limits = "* - memlock unlimited\nroot - memlock unlimited\n";
        payload.file("/etc/security/limits.d/remuda.conf", PUBLIC, limits.to_owned());
    }
    if context.machine.fabric.is_some() || context.form == Form::Update {
        let is_required = context.boot.interconnect == Interconnect::Required;
        let mode = if is_required { "required" } else { "auto" };
        payload.define(include_str!("scripts/fabric.sh"));
        payload.call(&format!("[[ ! $REMUDA_FABRIC ]] || step fabric set_up_fabric {mode}"));
    }
}

/// Whether a pool may format the scratch disks itself, or has its own use for their mount point.
pub fn is_scratch_taken(boot: &Boot) -> bool {
    let files = boot.files.iter().filter_map(|file| match file.content.as_ref()? {
        MaybeSecret::Text(text) => Some(text),
        MaybeSecret::Secret(_) => None,
    });
    let mut texts = [&boot.cloud_init, &boot.setup, &boot.start].into_iter().flatten().chain(files);
    let mounts = boot.volumes.iter().filter_map(|volume| volume.mount.as_ref());
    let mut paths = mounts.chain(boot.files.iter().map(|file| &file.path));
    texts.any(|text| DISK_WORDS.iter().any(|word| text.contains(word)))
        || paths.any(|path| Path::new(path).starts_with(SCRATCH))
}
