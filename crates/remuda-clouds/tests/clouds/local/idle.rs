//! The sampler of GPU load, with scripts in the place of the vendors' tools.

use std::fs;
use std::path::PathBuf;

use remuda_core::driver::{Host, Resource};
use remuda_testkit::processes::is_alive;
use remuda_testkit::sshd::write_program;
use serde_json::json;
use tempfile::TempDir;

use super::fixture::{Fixture, eventually, kill, until};

/// Prints the file `load`.
const TOOL: &str = r#"exec cat "${0%/*}/load""#;
/// Waits for the file `turn`, in place of the sampler's pause.
const SLEEP: &str = r#"[ "$1" = 15 ] || exec /bin/sleep "$@"
until rm "${0%/*}/turn" 2>/dev/null; do /bin/sleep 0.01; done"#;

struct Node {
    fixture: Fixture,
    machine: Resource,
    tools: TempDir,
}

impl Node {
    async fn with(tool: &str, load: &str) -> Self {
        let tools = TempDir::new().unwrap();
        write_program(&tools.path().join(tool), TOOL);
        write_program(&tools.path().join("sleep"), SLEEP);
        // Not the whole of PATH, where this computer may have real tools.
        for name in "cat find grep id mkdir mv rm sed sh timeout tr".split(' ') {
            let places = ["/usr/bin", "/bin"].map(|dir| PathBuf::from(dir).join(name));
            let program = places.into_iter().find(|path| path.exists()).unwrap();
            std::os::unix::fs::symlink(program, tools.path().join(name)).unwrap();
        }
        let fixture = Fixture::with(json!({}), &[("PATH", tools.path().to_str().unwrap())]);
        let node = Self { machine: fixture.boot(json!({})).await, fixture, tools };
        node.show(load);
        node
    }

    fn show(&self, load: &str) {
        fs::write(self.tools.path().join("load"), load).unwrap();
    }

    async fn idle(&self) -> Result<Option<u64>, String> {
        let answer = self.fixture.access().gpus_idle_for(&Host::of(&self.machine)).await;
        answer.map(|idle| idle.map(|idle| idle.as_secs())).map_err(|error| error.message)
    }

    fn note(&self, name: &str) -> PathBuf {
        self.fixture.path(&self.machine).join("gpu-idle").join(name)
    }

    fn sampler(&self) -> u32 {
        fs::read_to_string(self.note("sampler"))
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    }

    /// As if the last work had been when this computer booted.
    fn backdate(&self) {
        fs::write(self.note("worked"), "0\n").unwrap();
    }

    fn is_backdated(&self) -> bool {
        fs::read_to_string(self.note("worked")).unwrap() == "0\n"
    }

    /// Lets the sampler look once.
    async fn sample(&self) {
        let notes = fs::read(self.note("sampled")).unwrap();
        fs::write(self.note("sampled"), [&notes[..], b"old\n"].concat()).unwrap();
        fs::write(self.tools.path().join("turn"), "").unwrap();
        until(|| !fs::read_to_string(self.note("sampled")).unwrap().contains("old")).await;
    }
}

fn uptime() -> u64 {
    fs::read_to_string("/proc/uptime").unwrap().split('.').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn work_between_two_questions_is_seen_and_the_sampler_goes_with_its_node() {
    let node = Node::with("nvidia-smi", "0\n0\n").await;
    assert_eq!(node.idle().await, Ok(Some(0)));
    let (sampler, before) = (node.sampler(), uptime());
    node.backdate();
    node.sample().await;
    assert!(node.idle().await.unwrap().unwrap() >= before);

    for load in ["0\n7\n", "0\n[N/A]\n"] {
        node.backdate();
        node.show(load);
        node.sample().await;
        node.show("0\n0\n");
        assert!(node.idle().await.unwrap().unwrap() <= uptime() - before, "{load}");
    }
    assert_eq!(node.sampler(), sampler);

    node.fixture.delete("node", &node.machine).await;
    assert!(!is_alive(sampler));
    assert_eq!(node.fixture.processes(), [0; 0]);
}

#[tokio::test]
async fn time_that_nobody_watched_is_not_idle() {
    let faults: [fn(&Node); 4] = [
        |node| kill(node.sampler()),
        |node| fs::write(node.note("sampler"), format!("boot {} 1\n", node.sampler())).unwrap(),
        |node| fs::write(node.note("sampled"), "0\n").unwrap(),
        |node| fs::write(node.note("sampled"), "$(exit)\n").unwrap(),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let node = Node::with("nvidia-smi", "0\n").await;
        node.idle().await.unwrap();
        let old = node.sampler();
        node.backdate();
        fault(&node);
        until(|| number > 0 || !is_alive(old)).await;
        assert_eq!(node.idle().await, Ok(Some(0)), "fault {number}");
        assert!(!node.is_backdated() && node.sampler() != old, "fault {number}");
        // The one that was replaced ends by itself.
        eventually(async || {
            fs::write(node.tools.path().join("turn"), "").unwrap();
            (!is_alive(old)).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn each_vendors_tool_is_read_and_one_that_cannot_tell_is_an_error() {
    for (tool, form) in [
        ("nvidia-smi", "0\nLOAD\n"),
        (
            "rocm-smi",
            "=== % time GPU is busy ===\nGPU[1]\t\t: GPU use (%): LOAD\nGFX Activity: 9\n",
        ),
        ("amd-smi", "GPU: 1\n    USAGE:\n        GFX_ACTIVITY: LOAD %\n        MM_ACTIVITY: N/A\n"),
    ] {
        let node = Node::with(tool, &form.replace("LOAD", "0")).await;
        node.idle().await.unwrap();
        node.backdate();
        assert!(node.idle().await.unwrap() > Some(0), "{tool}");
        node.show(&form.replace("LOAD", "100"));
        assert_eq!(node.idle().await, Ok(Some(0)), "{tool}");

        for load in [&form.replace("LOAD", "N/A"), ""] {
            node.backdate();
            node.show(load);
            assert!(node.idle().await.unwrap_err().contains("does not give the load"), "{tool}");
            assert!(!node.is_backdated());
        }
        fs::remove_file(node.tools.path().join("load")).unwrap();
        assert!(node.idle().await.unwrap_err().starts_with(&format!("{tool} fails with status 1")));
    }
}

#[tokio::test]
async fn a_node_without_a_gpu_tool_has_no_answer_and_no_sampler() {
    let node = Node::with("other-tool", "").await;
    assert_eq!(node.idle().await, Ok(None));
    assert!(!node.note("").exists());
}
