//! Runs the pods of the fake RunPod for real, each start in a fresh `labs/container`.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::Value;

use crate::fake::json::{text, texts};
use crate::fake::runpod::RunPod;

const LABS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs");
/// The variables of every image.
const IMAGE: [&str; 2] = ["PATH=/usr/sbin:/usr/bin", "OF_THE_IMAGE=from the image"];

struct Container(Child);

impl Container {
    /// Starts a pod's own command, with its own variables.
    fn start(pod: &Value, dir: &Path, listener: TcpListener) -> Self {
        let args: Value = serde_json::from_str(text(&pod["args"])).expect("`args` in JSON");
        let variables = pod["env"].as_object().into_iter().flatten();
        let mut command = Command::new(format!("{LABS}/container"));
        command.arg(dir.join(text(&pod["id"]))).args(IMAGE);
        command.args(variables.map(|(name, value)| format!("{name}={}", text(value))));
        command.args(texts(&args["entrypoint"])).args(texts(&args["cmd"]));
        Self(command.stdin(OwnedFd::from(listener)).spawn().expect("labs/container starts"))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `test`, and meanwhile the account's one running pod. A pod's `/workspace` is at
/// `dir/ID/workspace`.
pub fn hosting(cloud: &RunPod, dir: &Path, test: impl FnOnce() + Send) {
    let installed = Command::new(format!("{LABS}/sshd")).arg("install").status();
    assert!(installed.expect("labs/sshd starts").success());
    let next_port = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        cloud.account().sshd_port = Some(listener.local_addr().unwrap().port());
        listener
    };
    let mut listener = next_port();
    std::thread::scope(|scope| {
        let test = scope.spawn(test);
        let mut running: Option<(Value, Container)> = None;
        while !test.is_finished() {
            let pod = {
                let account = cloud.account();
                let pod = account.pods.all().find(|pod| pod.state() == "RUNNING");
                pod.map_or(Value::Null, |pod| pod.fields.clone())
            };
            drop(running.take_if(|(start, _)| *start != pod["startedAt"]));
            if running.is_none() && !pod.is_null() {
                let own = std::mem::replace(&mut listener, next_port());
                running = Some((pod["startedAt"].clone(), Container::start(&pod, dir, own)));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    });
}
