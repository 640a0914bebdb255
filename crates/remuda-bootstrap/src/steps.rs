//! What a node does, and in what order.

use std::path::Path;

use remuda_core::driver::{Delivery, Device, Key, LaunchIndex};
use remuda_core::spec::{Filesystem, GpuDriver, Join, MaybeSecret, Problem};

use crate::payload::{File, PRIVATE, PUBLIC, Payload};
use crate::secrets::Vault;
use crate::shell::{line, quote};
use crate::{Form, RenderContext, cloud_config, container, gpus, join, machine_steps, tenant};

pub const PACKAGES: &str = include_str!("scripts/packages.sh");
/// The last line of a node's file `env`, by which an update knows that its identity is apart.
pub const READ_NODE: &str = ". \"${REMUDA_ROOT-}/etc/remuda/node\"\n";
const DOCKER: &str = include_str!("scripts/docker.sh");

pub fn files(context: &RenderContext) -> Result<Vec<File>, Problem> {
    let (boot, delivery) = (context.boot, context.machine.delivery);
    let is_update = context.form == Form::Update;
    let vault = Vault::new(context.secrets, boot.defers_secrets && !is_update);
    let mut plan = Plan { context, payload: Payload::default(), vault };
    if !is_update {
        plan.machine();
    }
    context.end.into_iter().for_each(|end| plan.payload.timer(end, context.machine.moved_end));
    context.notice().into_iter().for_each(|check| plan.payload.notice(check));
    plan.payload.step("cloud-init", ["check_cloud_init"]);
    tenant::prepare(delivery, &mut plan.payload);
    plan.environment()?;
    machine_steps::firewall(context, &mut plan.payload);
    machine_steps::scratch(context, &mut plan.payload);
    plan.volumes()?;
    plan.files()?;
    plan.packages();
    plan.script("cloud_init", cloud_config::their_script(boot));
    if delivery.is_whole_machine() {
        plan.gpus();
        machine_steps::fabric(context, &mut plan.payload);
        plan.container()?;
    } else {
        tenant::gpus(context, &mut plan.payload);
    }
    plan.workdir();
    plan.script("setup", boot.setup.as_deref());
    plan.join()?;

    let Plan { mut payload, vault, .. } = plan;
    boot.start.iter().for_each(|start| payload.script("start", start));
    if context.form == Form::Lean {
        payload.drop_functions();
    }
    if vault.has_deferred() || context.form == Form::Lean {
        payload.await_secrets();
    }
    payload.file("masks", PRIVATE, vault.masks());
    Ok(payload.into_files(delivery, boot.start.is_some()))
}

struct Plan<'a> {
    context: &'a RenderContext<'a>,
    payload: Payload,
    vault: Vault<'a>,
}

impl Plan<'_> {
    /// Writes the facts that never change after the first boot. The node adds its name, home and
    /// address.
    fn machine(&mut self) {
        let RenderContext { boot, machine, token, public_key, .. } = *self.context;
        let login = match (&boot.login, &machine.key) {
            (None, _) if machine.delivery != Delivery::CloudInit => "root",
            (Some(name), _) | (None, Key::ForUser(name)) => name,
            (None, Key::FromCloud | Key::ForDefaultUser) => "",
        };
        let facts = [
            ("GPUS", &*machine.gpus.unwrap_or(0).to_string()),
            ("PROVIDER_ID", machine.provider_id.as_deref().unwrap_or_default()),
            ("TOKEN", &token.to_string()),
            ("LOGIN", login),
            ("KEY", public_key.and_then(|key| key.split_whitespace().nth(1)).unwrap_or_default()),
        ]
        .map(|(name, value)| format!("REMUDA_{name}={}\n", quote(value)));
        let more = machine_steps::facts(self.context) + &tenant::facts(machine.delivery);
        self.payload.file("machine", PRIVATE, facts.concat() + &more);
        let node = format!("export REMUDA_POOL_SIZE={} REMUDA_PRIVATE_IP=\n", boot.pool_size);
        self.payload.file("/etc/remuda/node", PUBLIC, node);
    }

    fn environment(&mut self) -> Result<(), Problem> {
        let RenderContext { fleet, pool, boot, machine, index, is_batch, .. } = *self.context;
        let export = |name: &str, value: &str| format!("export {name}={}\n", quote(value));
        let mut open = export("REMUDA_FLEET", fleet) + &export("REMUDA_POOL", pool);
        if let Delivery::Container { .. } = machine.delivery {
            open.insert_str(0, ". \"${REMUDA_ROOT-}/etc/remuda/image-env\"\n");
        } else if boot.container.is_some() {
            open += &export("REMUDA_CONTAINER", container::NAME);
        }
        let mut secret = String::new();
        for (name, value) in &boot.env {
            let text = self.vault.value(value).map_err(|p| p.under(name).under("env"))?;
            let file = if matches!(value, MaybeSecret::Text(_)) { &mut open } else { &mut secret };
            file.push_str(&export(name, &text));
        }
        open.push_str(READ_NODE);
        self.payload.file("/etc/remuda/env", PUBLIC, open);
        self.payload.file("/etc/profile.d/remuda.sh", PUBLIC, ". /etc/remuda/env\n".into());
        if !secret.is_empty() {
            self.payload.file("/etc/remuda/secret-env", PRIVATE, secret);
        }
        let place = match machine.launch_index {
            _ if !is_batch => vec![],
            LaunchIndex::Query(key) => vec!["query".to_owned(), key.to_owned()],
            LaunchIndex::Hostname { first } => vec!["hostname".to_owned(), first.to_string()],
            LaunchIndex::Single => {
                return Err(Problem::new(
                    "the machines of this batch could not tell their indices",
                ));
            }
        };
        let index = index.to_string();
        let place = place.iter().map(String::as_str);
        self.payload.step("environment", ["name_node", &index].into_iter().chain(place));
        self.payload.call("note_address");
        Ok(())
    }

    fn volumes(&mut self) -> Result<(), Problem> {
        let RenderContext { boot, machine, .. } = self.context;
        let mut volumes: Vec<_> = boot.volumes.iter().enumerate().collect();
        // Outer mounts go first: a volume that is mounted later would hide those inside it.
        volumes
            .sort_by_key(|(_, it)| it.mount.as_ref().map(|it| Path::new(it).components().count()));
        for (position, volume) in volumes {
            let filesystem = match (volume.format, &volume.mount) {
                (None, None) => continue,
                (Some(Filesystem::Xfs), _) => "xfs",
                (Some(Filesystem::Ext4) | None, _) => "ext4",
            };
            let mount = volume.mount.as_deref().unwrap_or_default().trim_end_matches('/');
            let finder = match machine.devices.get(&volume.name) {
                Some(Device::Paths(paths)) => {
                    ["find_path"].into_iter().chain(paths.iter().map(String::as_str)).collect()
                }
                Some(Device::Named(finder, name)) => {
                    self.payload.define(finder.definition);
                    vec![finder.function, name]
                }
                Some(Device::Mounted) => {
                    self.payload.define(include_str!("scripts/mounted.sh"));
                    let name = format!("volume-{}", volume.name);
                    self.payload.step(&name, ["await_mount", "shared", mount]);
                    continue;
                }
                None => {
                    let message =
                        format!("on {} a node cannot tell its disks apart", machine.cloud);
                    let problem = Problem::new(message).hint("remove `format` and `mount`");
                    return Err(problem.under(position).under("volumes"));
                }
            };
            self.payload.define(PACKAGES);
            self.payload.define(include_str!("scripts/volumes.sh"));
            if !mount.is_empty() {
                self.payload.call(&line(["check_mount", &volume.name, mount]));
            }
            let size = volume.size.gib().to_string();
            let prepare = [&["prepare_volume", filesystem, mount], &finder[..]].concat();
            self.payload.step(&format!("volume-{}", volume.name), prepare);
            let grow = [&["grow_volume", &size], &finder[..]].concat();
            self.payload.step(&format!("grow-{}", volume.name), grow);
        }
        Ok(())
    }

    /// Adds the pool's `files`. A step places them, since one may belong on a volume.
    fn files(&mut self) -> Result<(), Problem> {
        let mut words = vec!["place_files".to_owned()];
        for (number, file) in self.context.boot.files.iter().enumerate() {
            let content = file.content.as_ref().map(|content| self.vault.file(content)).transpose();
            let content = content.map_err(|problem| problem.under(number).under("files"))?;
            self.payload.file(&format!("files/{number}"), PRIVATE, content.unwrap_or_default());
            let owner = file.owner.as_deref().unwrap_or_default();
            let (user, group) = owner.split_once(':').unwrap_or((owner, ""));
            let mode = format!("{:04o}", file.permissions().unwrap_or(0o600));
            words.extend([file.path.clone(), mode, user.to_owned(), group.to_owned()]);
        }
        if words.len() > 1 {
            self.payload.define(include_str!("scripts/files.sh"));
            self.payload.step("files", words.iter().map(String::as_str));
        }
        Ok(())
    }

    fn packages(&mut self) {
        let packages = self.context.boot.packages.iter().map(String::as_str);
        if !self.context.boot.packages.is_empty() {
            self.payload.define(PACKAGES);
            let is_lent = self.context.machine.delivery == Delivery::Lent;
            let install = if is_lent { "install_missing" } else { "install_packages" };
            self.payload.step("packages", [install].into_iter().chain(packages));
        }
    }

    fn workdir(&mut self) {
        if let Some(snapshot) = self.context.boot.workdir {
            self.payload.define(include_str!("scripts/workdir.sh"));
            self.payload.call(&format!("await_workdir {snapshot}"));
        }
    }

    fn script(&mut self, name: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.payload.script(name, text);
            self.payload.step(name, ["run_script", name]);
        }
    }

    fn gpu_mode(&self) -> Option<&'static str> {
        match self.context.boot.gpu_driver {
            GpuDriver::Auto => Some("auto"),
            GpuDriver::Install => Some("install"),
            GpuDriver::None => None,
        }
    }

    fn gpus(&mut self) {
        let RenderContext { boot, machine, form, .. } = self.context;
        let (mode, promised) = (self.gpu_mode(), machine.gpus.unwrap_or(0));
        if let Some(mode) = mode {
            let [driver, toolkit] = [&boot.gpu_versions.driver, &boot.gpu_versions.toolkit]
                .map(|version| version.as_deref().unwrap_or_default());
            self.payload.define(PACKAGES);
            self.payload.define(include_str!("scripts/nvidia.sh"));
            self.payload.step("gpu-driver", ["install_driver", mode, driver, toolkit]);
        }
        if mode.is_some() || promised > 0 || *form == Form::Update {
            self.payload.define(include_str!("scripts/gpu.sh"));
            match mode {
                Some(mode) if machine.gpus == Some(0) || !self.context.checks_gpu_fitness => {
                    self.payload.step("gpu-check", ["check_gpus", mode]);
                }
                Some(mode) => {
                    self.payload.define(include_str!("scripts/gpu_fitness.sh"));
                    self.payload.step("gpu-check", ["check_fitness", mode, &gpus::all_xids()]);
                }
                // An update does not know whether any were promised, but the node does.
                None => self.payload.call("((!REMUDA_GPUS)) || step gpu-check check_gpus none"),
            }
        }
        self.gpu_runtime("gpu-runtime", "docker");
    }

    fn gpu_runtime(&mut self, step: &str, runtime: &str) {
        if let Some(mode) = self.gpu_mode() {
            let toolkit = self.context.boot.gpu_versions.toolkit.as_deref().unwrap_or_default();
            self.payload.step(step, ["set_up_runtime", mode, toolkit, runtime]);
        }
    }

    fn docker(&mut self) {
        self.payload.define(PACKAGES);
        self.payload.define(DOCKER);
        self.payload.step("docker", ["install_docker"]);
    }

    fn container(&mut self) -> Result<(), Problem> {
        let boot = self.context.boot;
        let Some(container) = &boot.container else { return Ok(()) };
        self.docker();
        self.gpu_runtime("container-runtime", "docker");
        container::add(container, boot, &mut self.payload, &mut self.vault)
            .map_err(|problem| problem.under("container"))
    }

    /// Adds the steps that join a cluster. They follow `setup`, which may install the container
    /// runtime.
    fn join(&mut self) -> Result<(), Problem> {
        let Some(cluster) = &self.context.boot.join else { return Ok(()) };
        let runtime = match cluster {
            Join::Gpustack(_) => {
                self.docker();
                "docker"
            }
            Join::K3s(_) => "k3s",
            Join::Kubeadm(_) => "containerd",
        };
        self.gpu_runtime("join-runtime", runtime);
        join::add(cluster, self.context, &mut self.payload, &mut self.vault)
            .map_err(|problem| problem.under(cluster.name()).under("join"))
    }
}
