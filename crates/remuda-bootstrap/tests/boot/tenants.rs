//! Nodes without cloud-init. A container or a lent host runs here with the real tools, in a
//! directory.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use remuda_bootstrap::{Delivery, END_PROCESSES, Key, node};
use remuda_core::driver::Probe;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::sandbox::{Sandbox, until};
use crate::{HOSTILE, Launch, SECRET};

const CONTAINER: Delivery = Delivery::Container { sshd_port: None, kept_folder: Some("/kept") };

fn launch(delivery: Delivery, keys: Value) -> Launch {
    Launch::of(keys).on(|machine| (machine.delivery, machine.key) = (delivery, Key::ForDefaultUser))
}

struct Tenant {
    directory: TempDir,
    delivery: Delivery,
}

impl Tenant {
    fn new(delivery: Delivery) -> Self {
        let directory = tempfile::Builder::new().prefix("a tenant").tempdir().unwrap();
        let tenant = Self { directory, delivery };
        fs::create_dir_all(tenant.path("")).unwrap();
        symlink("/usr", tenant.path("usr")).unwrap();
        tenant.substitute("sudo", "echo sudo was run >&2; exit 1");
        tenant
    }

    fn started(launch: &Launch) -> Self {
        let tenant = Self::new(launch.machine.delivery);
        tenant.start(launch);
        tenant
    }

    fn path(&self, path: &str) -> PathBuf {
        self.directory.path().join("root").join(path)
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    fn substitute(&self, name: &str, body: &str) {
        let path = self.directory.path().join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn sh(&self, line: &str, input: &str) -> Output {
        let mut command = Command::new("setsid");
        command.args(["-w", "sh", "-c", line]).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.directory.path().display()));
        command.env("REMUDA_ROOT", self.directory.path().join("root")).env("HOME", "/their/home");
        command.envs((self.delivery == Delivery::Lent).then_some(("REMUDA_LENT", "1")));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap()
    }

    fn ask(&self, argv: &[String]) -> String {
        String::from_utf8(self.sh(&node::command_line(argv), "").stdout).unwrap()
    }

    fn start(&self, launch: &Launch) {
        let output = self.sh("OF_THE_IMAGE='a b' exec sh", &launch.text());
        assert!(output.status.success(), "{output:?}");
    }

    fn settled(&self) -> Probe {
        let status = || node::parse_status(&self.ask(&node::status(self.delivery, &[])));
        until(|| !matches!(status(), Probe::NotYet(_)));
        status()
    }

    fn update(&self, launch: &Launch) -> Probe {
        let output = self.sh(&node::command_line(&node::receive_update()), &launch.update(false));
        assert!(output.status.success(), "{output:?}");
        self.settled()
    }

    fn health(&self) -> String {
        self.ask(&node::health(&[], &[]))
    }

    fn end_all(&self) -> bool {
        self.sh(&format!("{END_PROCESSES}end_processes \"REMUDA_ROOT=$REMUDA_ROOT\""), "")
            .status
            .success()
    }

    /// Whether the process runs whose id is in a file.
    fn runs(&self, file: &str) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.read(file).trim()));
        self.read(file).ends_with('\n') && stat.is_ok_and(|stat| !stat.contains(") Z "))
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.end_all();
    }
}

fn pool() -> Value {
    json!({
        "env": { "PLAIN": HOSTILE, "HIDDEN": { "env": "SECRET" } },
        "files": [{ "path": "a/file", "content": HOSTILE }],
        "setup": r#"printf %s "$PLAIN$HIDDEN" >seen; echo "$HOME $REMUDA_NODE" >>setups; echo "$HIDDEN""#,
        "start": "echo $$ >pid; exec sleep 600",
    })
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_tenant_gets_its_steps_by_an_update_and_runs_them_in_its_working_folder() {
    for (delivery, folder) in [(Delivery::Lent, "work"), (CONTAINER, "kept")] {
        let launch = launch(delivery, pool()).deferring();
        assert!(!launch.text().contains("seen") && !launch.text().contains("marker"));
        let tenant = Tenant::started(&launch);
        assert_eq!(tenant.settled(), Probe::AwaitsSecrets);
        assert_eq!(tenant.update(&launch), Probe::Passed);
        assert_eq!(tenant.read(&format!("{folder}/seen")), format!("{HOSTILE}{SECRET}"));
        assert_eq!(tenant.read(&format!("{folder}/a/file")), HOSTILE);
        until(|| tenant.runs(&format!("{folder}/pid")));
        assert_eq!(tenant.health(), "");
        let log = tenant.ask(&node::logs(Default::default()));
        assert!(log.contains("********") && !log.contains("marker"), "{log}");

        // Neither a second run of the user data nor the same update disturbs it.
        let pid = tenant.read(&format!("{folder}/pid"));
        tenant.start(&launch);
        assert_eq!(tenant.update(&launch), Probe::Passed);
        assert_eq!(tenant.read(&format!("{folder}/setups")), "/their/home web-3\n");
        assert_eq!(tenant.read(&format!("{folder}/pid")), pid);
    }
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_login_to_a_container_has_the_images_variables_below_the_pools() {
    let enter = |keys| {
        let tenant = Tenant::started(&launch(CONTAINER, keys));
        assert_eq!(tenant.settled(), Probe::Passed);
        tenant
            .ask(&node::script(&format!("{}echo \"$OF_THE_IMAGE ${{PWD##*/}}\"", node::ENTER), &[]))
    };
    assert_eq!(enter(json!({})), "a b kept\n");
    assert_eq!(enter(json!({ "env": { "OF_THE_IMAGE": "ours" } })), "ours kept\n");
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_changed_start_replaces_all_that_the_old_one_began() {
    let start = "setsid env -i sh -c 'echo $$ >daemon; exec sleep 600' & wait";
    let tenant = Tenant::started(&launch(Delivery::Lent, json!({ "start": start })));
    until(|| tenant.runs("work/daemon"));
    assert_eq!(tenant.update(&launch(Delivery::Lent, pool())), Probe::Passed);
    assert!(!tenant.runs("work/daemon"));
    until(|| tenant.runs("work/pid"));
    assert_eq!(tenant.update(&launch(Delivery::Lent, json!({}))), Probe::Passed);
    assert!(!tenant.runs("work/pid"));
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn start_is_run_again_and_one_that_keeps_failing_is_unhealthy() {
    let tenant = Tenant::started(&launch(Delivery::Lent, json!({ "start": "exit 7" })));
    assert_eq!(tenant.settled(), Probe::Passed);
    until(|| tenant.health() == "`start` keeps failing: it exited with status 7\n");
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn after_a_reboot_the_next_check_launches_start_and_not_setup() {
    let tenant = Tenant::started(&launch(Delivery::Lent, pool()));
    assert_eq!(tenant.settled(), Probe::Passed);
    until(|| tenant.runs("work/pid"));
    assert!(tenant.end_all());
    assert_eq!(tenant.health(), "`start` has been stopped\n");
    fs::write(tenant.path("run/remuda/woken"), "an earlier boot").unwrap();
    assert_eq!(tenant.settled(), Probe::Passed);
    until(|| tenant.runs("work/pid"));
    assert_eq!(tenant.read("work/setups").lines().count(), 1);
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn ending_one_nodes_processes_leaves_anothers() {
    let [ours, theirs] = [(); 2].map(|()| Tenant::started(&launch(Delivery::Lent, pool())));
    until(|| ours.runs("work/pid") && theirs.runs("work/pid"));
    assert!(ours.end_all());
    assert_eq!((ours.runs("work/pid"), theirs.runs("work/pid")), (false, true));
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_lent_host_needs_no_root_for_packages_that_it_has_and_is_never_rebooted() {
    let keys =
        json!({ "packages": ["there"], "setup": r#"touch "$REMUDA_ROOT/run/remuda/reboot""# });
    let tenant = Tenant::new(Delivery::Lent);
    tenant.substitute("dpkg-query", "printf installed");
    for never in ["apt-get", "dpkg", "systemctl"] {
        tenant.substitute(never, r#"echo "$0" >>"${0%/*}/root/calls""#);
    }
    tenant.start(&launch(Delivery::Lent, keys));
    let Probe::Failed(why) = tenant.settled() else { panic!("it has passed") };
    assert!(why.starts_with("`setup`") && why.contains("it asks for a reboot"), "{why}");
    assert_eq!(tenant.read("calls"), "");
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_tenant_counts_the_gpus_that_the_driver_shows() {
    let boot = |promised| {
        let tenant = Tenant::new(Delivery::Lent);
        tenant.substitute("nvidia-smi", "echo 'GPU 0: NVIDIA H100'");
        tenant.start(&launch(Delivery::Lent, json!({})).on(|it| it.gpus = Some(promised)));
        tenant.settled()
    };
    assert_eq!(boot(1), Probe::Passed);
    assert!(matches!(boot(2), Probe::Failed(why) if why.contains("shows 1 of its 2 GPUs")));
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_lent_hosts_script_does_nothing_without_its_folder() {
    let text = launch(Delivery::Lent, json!({})).text();
    let head = text.lines().take(2).collect::<Vec<_>>().join("\n");
    let output = Tenant::new(Delivery::Lent).sh("REMUDA_ROOT= exec sh", &(head + "\necho on"));
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
}

#[test]
fn a_containers_script_leaves_room_in_four_kilobytes_whatever_the_pool() {
    let keys = json!({ "setup": "#".repeat(50_000), "env": { "BIG": "x".repeat(50_000) } });
    let size = launch(CONTAINER, keys).deferring().text().len();
    assert!(size < 3700, "{size}");
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_machine_that_boots_by_script_takes_its_steps_under_systemd() {
    let launch =
        launch(Delivery::Script, json!({ "setup": "echo >ran", "start": "true" })).deferring();
    let node = Sandbox::from_config(&json!({ "write_files": [] }));
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
    let status = || {
        let output = node.ask(&node::status(Delivery::Script, &[]), "");
        node::parse_status(&String::from_utf8_lossy(&output.stdout))
    };
    assert_eq!(status(), Probe::NotYet("its start-up script has not finished".into()));
    assert!(node.ask(&["sh".to_owned()], &launch.text()).status.success());
    assert_eq!(node.calls(), ["systemctl enable --now --no-block remuda-boot.service"]);
    assert!(node.read("/root/.ssh/authorized_keys").contains("ssh-ed25519 AAAA remuda"));
    assert_eq!(node.boot(), Probe::AwaitsSecrets);
    assert_eq!(node.update(&launch), Probe::Passed);
    assert_eq!((node.read("/root/ran"), node.mode("/var/log/remuda.log")), ("\n".into(), 0o600));
    assert!(node.calls().contains(&"systemctl restart remuda-start.service".to_owned()));
}

#[test]
#[ignore = "needs Linux, bash and GNU coreutils"]
fn a_container_with_no_room_for_the_steps_gets_its_key_and_variables_if_it_asks_for_none() {
    let cramped = |keys| launch(CONTAINER, keys).on(|machine| machine.limit = 4000);
    let bare = cramped(json!({}));
    let tenant = Tenant::started(&bare);
    let key = bare.request.public_key.as_deref().unwrap().trim();
    assert!(tenant.read("root/.ssh/authorized_keys").contains(key));
    let shown = tenant.sh(r#". "$REMUDA_ROOT/etc/remuda/env" && echo "$OF_THE_IMAGE""#, "");
    assert_eq!(String::from_utf8(shown.stdout).unwrap(), "a b\n");
    tenant.settled();

    for (key, value) in pool().as_object().unwrap() {
        let asking = cramped(json!({ key: value }));
        assert!(asking.bytes().unwrap_err().contains("remove `ready: running`"), "{key}");
        assert!(asking.deferring().bytes().is_ok(), "{key}");
    }
}
