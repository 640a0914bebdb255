//! The files of a boot as a script, with which a running node brings itself up to date.

use remuda_core::driver::{CloudError, Delivery, ErrorKind, Machine, Update};
use remuda_core::spec::Slot;
use remuda_core::{Environment, Token};

use crate::shell::{line, minified};
use crate::{Form, RenderContext, Secrets, script, steps};

/// What to hand to [`receive_update`](crate::node::receive_update). It holds the values of
/// secrets, so it must reach no message and no list of arguments.
pub fn update_script(
    update: &Update,
    slot: &Slot,
    delivery: Delivery,
    environment: &Environment,
) -> Result<String, CloudError> {
    let invalid = |message: String| CloudError::new(ErrorKind::Invalid, message);
    let context = RenderContext {
        fleet: &update.fleet,
        pool: &slot.pool,
        index: slot.index,
        is_batch: false,
        token: Token::from_bits(0),
        public_key: None,
        boot: &update.boot,
        machine: &Machine { delivery, ..with_devices(update)? },
        end: None,
        secrets: Secrets::Shown(environment),
        checks_gpu_fitness: true,
        form: Form::Update,
        watches_notice: false,
        mounts_scratch: false,
    };
    // One compound command, of which bash runs nothing unless all of it has arrived.
    let mut script = format!("#!/bin/bash\n{{\n{}", minified(include_str!("scripts/update.sh")));
    if !delivery.is_whole_machine() {
        script += &minified(include_str!("scripts/delivery/update.sh"));
    }
    for file in steps::files(&context).map_err(|problem| invalid(problem.to_string()))? {
        script += &line(["file", &file.path, file.mode, &file.content]);
        script.push('\n');
    }
    script::refuse_nul(&script).map_err(|problem| invalid(problem.to_string()))?;
    let restarts = if update.restarts { "restarts=1\n" } else { "" };
    Ok(format!("{script}{restarts}\"$1\"\n}}"))
}

fn with_devices(update: &Update) -> Result<Machine, CloudError> {
    let mut machine = Machine::new("this cloud", usize::MAX);
    for volume in update.boot.volumes.iter().filter(|it| it.format.is_some() || it.mount.is_some())
    {
        let name = &volume.name;
        let device = update.volumes.get(name).and_then(|disk| disk.device.clone());
        let device = device.ok_or_else(|| {
            let message = format!("the cloud does not show where volume `{name}` is attached");
            CloudError::new(ErrorKind::Busy, message)
        })?;
        machine.devices.insert(name.clone(), device);
    }
    Ok(machine)
}
