//! `logs` and `exec --json` with more output than they may hold in memory.

use std::io::Read;
use std::process::Stdio;

use remuda_testkit::user::{User, eventually};

use super::{PAIR, up, user};

const MIB: usize = 1 << 20;
const LINE: usize = 50_000;

fn peak_memory(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

/// A command's stdout, which has more than `least` bytes, and its peak memory after that many.
fn watch(user: &User, args: &[&str], least: usize) -> (Vec<u8>, usize) {
    let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
    let mut child = command.args(args).stdout(Stdio::piped()).spawn().unwrap();
    let (mut pipe, mut stdout) = (child.stdout.take().unwrap(), vec![0; least]);
    pipe.read_exact(&mut stdout).unwrap();
    let peak = peak_memory(child.id());
    pipe.read_to_end(&mut stdout).unwrap();
    assert!(child.wait().unwrap().success());
    (stdout, peak)
}

/// Prints so many mebibytes of `x`, and a little more, in lines.
fn print(mebibytes: usize) -> String {
    let lines = mebibytes * MIB / LINE + 10;
    format!("yes $(head -c {LINE} /dev/zero | tr '\\0' x) | head -n {lines}")
}

#[test]
fn memory_does_not_grow_with_the_output() {
    let pool = |mebibytes| serde_json::json!({ "from": [{ "cloud": "local" }], "setup": print(mebibytes) + " || true" });
    let file =
        serde_json::json!({ "fleet": "demo", "pools": { "small": pool(1), "large": pool(24) } });
    let user = up(&file.to_string());
    let grows_by = |command: &dyn Fn(&str, usize) -> Vec<String>| {
        let [small, large] = [("small", 1), ("large", 24)].map(|(pool, mebibytes)| {
            let args = command(pool, mebibytes);
            let args = Vec::from_iter(args.iter().map(String::as_str));
            let (stdout, peak) = watch(&user, &args, mebibytes * MIB);
            if args.contains(&"--json") && pool == "small" {
                serde_json::from_slice::<serde_json::Value>(&stdout).unwrap();
            }
            peak
        });
        large.saturating_sub(small) / MIB
    };
    let words = |line: String| Vec::from_iter(line.split(' ').map(str::to_owned));
    assert!(grows_by(&|pool, _| words(format!("logs {pool}"))) < 12);
    assert!(grows_by(&|pool, _| words(format!("logs {pool} --json"))) < 12);
    let exec =
        |pool: &str, size| [words(format!("exec {pool} --json -- sh -c")), vec![print(size)]];
    assert!(grows_by(&|pool, size| exec(pool, size).concat()) < 12);
}

#[test]
fn a_long_log_without_lines_has_its_secrets_masked_and_its_characters_whole() {
    let mut user = user(
        r#"
fleet: demo
pools:
  work:
    from: [{ cloud: local }]
    env: { KEY: { env: TOKEN } }
    setup: yes "é$KEY€" | head -n 40000 | tr -d '\n' || true
"#,
    );
    user.set([("TOKEN", "hush-hush-hush-1")]);
    user.remuda("up").exits(0);
    user.variables.remove("TOKEN");
    let expected = "é********€".repeat(40_000);
    assert!(user.remuda("logs work-0").exits(0).stdout == expected);
    assert!(user.remuda("logs work-0 --json").exits(0).json()["log"] == expected);
}

#[test]
fn each_node_keeps_its_own_output_and_a_spool_without_room_is_a_failure() {
    let mut user = up(PAIR);
    let script = "yes $REMUDA_NODE | head -n 30000; echo é >&2";
    let args = ["exec", "work", "--json", "--", "sh", "-c", script];
    let nodes = user.run(&args).exits(0).json()["nodes"].take();
    for index in 0..2 {
        assert!(nodes[index]["stdout"] == format!("work-{index}\n").repeat(30_000));
        assert_eq!(nodes[index]["stderr"], "é\n");
    }

    user.set([("TMPDIR", user.path("absent").to_str().unwrap())]);
    let ran = user.run(&args).exits(1).says("cannot keep the command's output");
    assert_eq!(ran.json()["nodes"][0]["exit_code"], 1);
}

#[test]
fn run_tears_down_while_nobody_reads_its_document() {
    let user = user(PAIR);
    let script = r#"yes | head -n 100000; touch "$HOME/ran""#;
    let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
    command.args(["run", "--json", "--", "sh", "-c", script]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    user.wait_for_file("ran");
    let nodes = user.local_cloud().join("nodes");
    eventually("the teardown", || std::fs::read_dir(&nodes).unwrap().count() == 0);
    let output = child.wait_with_output().unwrap();
    let document: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success() && document["nodes"][1]["stdout"] == "y\n".repeat(100_000));
}
