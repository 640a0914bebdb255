//! The files that user data or an update writes for us, among them the script that runs the steps.

use remuda_core::Timestamp;
use remuda_core::driver::Delivery;

use crate::END_PROCESSES;
use crate::shell::{joined, line, minified};

pub const LIB: &str = "/var/lib/remuda";

pub const PRIVATE: &str = "0600";
pub const PUBLIC: &str = "0644";
pub const PROGRAM: &str = "0700";

pub struct File {
    pub path: String,
    pub mode: &'static str,
    pub content: String,
}

#[derive(Default)]
pub struct Payload {
    files: Vec<File>,
    /// The scripts that define the functions which the steps call.
    functions: Vec<&'static str>,
    steps: Vec<String>,
}

impl Payload {
    /// Adds a file. A relative path starts at [`LIB`].
    pub fn file(&mut self, path: &str, mode: &'static str, content: String) {
        let path = if path.starts_with('/') { path.to_owned() } else { format!("{LIB}/{path}") };
        self.files.push(File { path, mode, content });
    }

    /// Adds a script that any user may run.
    pub fn program(&mut self, path: &str, text: String) {
        self.file(path, "0755", text);
    }

    pub fn define(&mut self, functions: &'static str) {
        if !self.functions.contains(&functions) {
            self.functions.push(functions);
        }
    }

    /// Adds a step. `name` is what the user sees if it fails.
    pub fn step<'a>(&mut self, name: &'a str, command: impl IntoIterator<Item = &'a str>) {
        self.steps.push(line(["step", name].into_iter().chain(command)));
    }

    /// A line of the script, which runs at every boot and update.
    pub fn call(&mut self, code: &str) {
        self.steps.push(code.to_owned());
    }

    /// Leaves the code of all steps but the first to an update.
    pub fn drop_functions(&mut self) {
        self.functions.clear();
    }

    /// Has the boot stop after its first step, until an update has come.
    pub fn await_secrets(&mut self) {
        self.steps.insert(1, "await_secrets".to_owned());
    }

    /// One of the user's scripts.
    pub fn script(&mut self, name: &str, text: &str) {
        let interpreter = if text.starts_with("#!") { "" } else { "#!/bin/bash -e\n" };
        self.file(&format!("scripts/{name}"), PROGRAM, format!("{interpreter}{text}"));
    }

    /// Adds the power-off timer. It is separate from the steps, so that it runs even if they fail.
    pub fn timer(&mut self, end: Timestamp, moved_end: Option<&str>) {
        let seconds = format!("{}\n", end.to_jiff().as_second());
        self.file("/var/lib/cloud/instance/remuda-end", PUBLIC, seconds);
        let moved_end = moved_end.unwrap_or("#!/bin/sh\nmoved_end() { false; }\n");
        self.file("timer", PROGRAM, joined(&[moved_end, include_str!("scripts/timer.sh")]));
        self.unit("remuda-timer", include_str!("scripts/remuda-timer.service"));
    }

    /// Adds the watcher for a spot notice. No update touches it. `check` defines `await_notice`.
    pub fn notice(&mut self, check: &str) {
        self.file("notice", PROGRAM, joined(&[check, include_str!("scripts/notice.sh")]));
        self.unit("remuda-notice", include_str!("scripts/remuda-notice.service"));
    }

    pub fn into_files(mut self, delivery: Delivery, has_start: bool) -> Vec<File> {
        // Steps call functions by name, and quote what looks like code to keep it text.
        let mut boot =
            String::from("#!/bin/bash\n# shellcheck disable=SC1003,SC2016,SC2317,SC2329\n");
        for functions in [include_str!("scripts/runner.sh")].iter().chain(&self.functions) {
            boot.push_str(
                minified(functions)
                    .trim_start_matches("#!/bin/bash\n")
                    .trim_start_matches("#!/bin/sh\n"),
            );
        }
        boot.extend(self.steps.iter().flat_map(|step| [step.as_str(), "\n"]));
        boot.push_str(if has_start { "finish start\n" } else { "finish idle\n" });
        self.file("boot", PROGRAM, boot);
        self.file("run", PROGRAM, minified(include_str!("scripts/run.sh")));
        self.file("log", "0755", minified(include_str!("scripts/log.sh")));
        if !delivery.is_whole_machine() {
            self.file("wake", PROGRAM, minified(include_str!("scripts/delivery/wake.sh")));
            let service = joined(&[END_PROCESSES, include_str!("scripts/delivery/service.sh")]);
            self.file("service", PROGRAM, service);
            return self.files;
        }
        self.unit("remuda-boot", include_str!("scripts/remuda-boot.service"));
        if has_start {
            self.unit("remuda-start", include_str!("scripts/remuda-start.service"));
        }
        self.files
    }

    fn unit(&mut self, name: &str, text: &str) {
        self.file(&format!("/etc/systemd/system/{name}.service"), PUBLIC, minified(text));
    }
}
