use proptest::prelude::*;
use remuda_core::spec::{Addresses, MaybeSecret, Slot};
use serde_json::json;

use super::{Home, SKYPILOT, import, refusal};

const TASK: &str = "\
name: Fine Tune
num_nodes: 2
workdir: ~/code
resources:
  infra: aws/eu-west-1
  accelerators: {H100:8, H200:8, A100:4}
  cpus: 32+
  memory: 256+
  use_spot: true
  disk_size: 512
  disk_tier: best
  ports: [6006, 9000-9010]
  image_id: docker:team/trainer:1.2
  labels: {team: vision}
  autostop: {idle_minutes: 20, down: true}
envs:
  LR: 3e-4
  VERSION: 3.10
  RUN_NAME:
  WANDB_API_KEY: hush-wandb
  SKYPILOT_DOCKER_USERNAME: me
  SKYPILOT_DOCKER_PASSWORD: hush-docker
  SKYPILOT_DOCKER_SERVER: registry.example.org
secrets:
  HF_TOKEN: hush-hugging
file_mounts:
  ~/.netrc: ~/.netrc
  ~/sky_workdir/tune.toml: ~/tune.toml
  /data: s3://corpus
  /out: {name: results, mode: MOUNT}
  /more: ~/code
service:
  replicas: 2
setup: pip install -r requirements.txt
run: |
  cd ~/sky_workdir
  echo $SKYPILOT_CLUSTER_INFO
  torchrun --node-rank $SKYPILOT_NODE_RANK train.py
num_node: 3
";

fn home() -> Home {
    Home::with(&[("code/.skyignore", "data"), (".netrc", "hush"), ("tune.toml", "a = '{{ b }}'")])
}

#[test]
fn a_whole_task_becomes_a_pool_and_a_job_and_the_rest_is_named() {
    insta::assert_snapshot!(home().import(SKYPILOT, TASK).shown);
}

#[test]
fn a_task_reads_the_same_however_it_was_saved() {
    let clean = home().import(SKYPILOT, TASK).shown;
    let windows = format!("\u{feff}{}", TASK.replace('\n', "\r\n"));
    let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), wide] {
        assert_eq!(home().try_import(SKYPILOT, bytes).unwrap().shown, clean);
    }
}

#[test]
fn a_script_in_the_workdir_has_skypilots_variables() {
    let reads = "echo $SKYPILOT_NODE_RANK $SKYPILOT_NUM_NODES $SKYPILOT_NUM_GPUS_PER_NODE \
                 $SKYPILOT_TASK_ID; echo \"$SKYPILOT_NODE_IPS\" | tail -n 1";
    let in_setup = "echo $SKYPILOT_SETUP_NODE_RANK $SKYPILOT_NUM_NODES";
    let home = Home::with(&[("go.sh", reads), ("prepare.sh", in_setup)]);
    let task = home.import(SKYPILOT, "setup: bash prepare.sh\nrun: bash go.sh");
    assert_eq!(task.run_job(), (0, "1 2 4 f-7\n192.0.2.2\n".to_owned()));
    assert_eq!(task.run(task.pool()["setup"].as_str().unwrap()), (0, "1 2\n".to_owned()));
}

#[test]
fn only_the_last_line_decides_a_scripts_status_unless_it_sets_e() {
    let run = |script: &str| import(SKYPILOT, &json!({ "run": script }).to_string()).run_job();
    assert_eq!(run("false\necho on"), (0, "on\n".to_owned()));
    assert_eq!(run("echo on\n(exit 3)"), (3, "on\n".to_owned()));
    assert_eq!(run("set -e\n(exit 4)\necho on"), (4, String::new()));
}

#[test]
fn a_task_whose_name_no_fleet_can_have_is_named_after_its_file() {
    assert_eq!(import(SKYPILOT, "name: 訓練\nrun: a").fleet.name, "train");
}

#[test]
fn a_secret_is_printed_nowhere() {
    let task = import(
        SKYPILOT,
        "secrets: {A: &a hush-secret-a, B: hush}\n\
         envs:\n  COPY: *a\n  DB: postgres://me:hush@db/x\n  X: hf_hush0123456789abcdef\n  my_key: hush\n  C:hush: 1\n\
         run: |\n  true\n  login hush-secret-a\n\
         workdir: {url: 'https://me:hush@example.org/x'}",
    );
    for name in ["A", "B", "COPY", "DB", "X", "my_key"] {
        assert_eq!(task.pool()["env"][name], json!({ "env": name }));
    }
    assert!(task.job_script().ends_with("login ${A}\n"));
    task.warns(7, "this variable is left out");
    task.warns(10, "replaced by `${A}`");
    task.warns(11, "Git repository");
}

#[test]
fn accelerators_keep_their_count_in_every_spelling() {
    for (written, gpu) in [
        ("V100", json!("V100:1")),
        ("a100-80gb:4", json!("a100-80gb:4")),
        ("{L4: 2}", json!("L4:2")),
        ("{L4, A10g}", json!("L4,A10g:1")),
        ("[L4:2, Nonesuch:2, T4:2]", json!("L4,T4:2")),
        ("80GB+", json!("80GB+:1")),
        ("NVIDIA:40GB+:8", json!("NVIDIA:40GB+:8")),
        ("T4:0.25", json!("T4:1")),
        ("tpu-v4-8", json!(null)),
    ] {
        let task = import(SKYPILOT, &format!("resources:\n  accelerators: {written}"));
        assert_eq!(task.pool()["gpu"], gpu, "{written}");
        if gpu.is_null() {
            task.warns(2, "the pool has no `gpu`");
        }
    }
}

#[test]
fn autostop_deletes_only_where_the_task_says_down() {
    for (written, idle, on_idle) in [
        ("autostop: true", json!("5m"), json!("stop")),
        ("autostop: 90", json!("1h 30m"), json!("stop")),
        ("autostop: 1w", json!("7d"), json!("stop")),
        ("autostop: {idle_minutes: 0, down: true}", json!("1m"), json!(null)),
        ("autostop: false", json!(null), json!(null)),
        ("autostop: 10, use_spot: true", json!(null), json!(null)),
    ] {
        let task = import(SKYPILOT, &format!("resources: {{accelerators: L4, {written}}}"));
        assert_eq!((&task.pool()["idle"], &task.pool()["on_idle"]), (&idle, &on_idle), "{written}");
    }
}

#[test]
fn what_is_no_task_is_refused_with_its_line() {
    for (task, expected) in [
        ("", "1: the file has no task"),
        ("kind: Pod", "1: this is no task of SkyPilot"),
        ("type: task\nresources: {}", "use `remuda import dstack`"),
        ("name: a\n---\nrun: b", "3: a second YAML document; save each task"),
        ("run: a\nnum_nodes: two", "2: `num_nodes` is not a whole number"),
        ("run: a\nnum_nodes: 0", "2: a task needs a node"),
        ("run: [a, b]", "1: expected text"),
        ("run: !text_import {url: 'file://train.yaml'}", "1: YAML tags are not supported"),
    ] {
        let refusal = refusal(SKYPILOT, task);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_users_text_is_never_taken_for_a_template(
        text in r#"(\{|\{\{|\{%|\{#|\}\}|%\}|\$|"|'|\\| |\n|-|raw|endraw|node|vars\.a|é){0,12}x"#,
    ) {
        let task = json!({ "envs": { "A": text }, "setup": text, "run": text });
        let task = import(SKYPILOT, &task.to_string());
        let pool = &task.fleet.pools["workers"];
        let boot = task.fleet.boot(&Slot::new("workers", 0), pool, &Addresses::new()).unwrap();
        let ending = format!("\n\n{text}\n");
        prop_assert!(task.job_script().ends_with(&ending));
        prop_assert!(boot.setup.unwrap().ends_with(&ending));
        prop_assert_eq!(&boot.env["A"], &MaybeSecret::Text(text));
    }

    #[test]
    fn any_accelerator_gives_a_file_that_loads(text in r"(H100|nvidia|amd|80GB|\+|:|,|\.|0|8| |é){0,6}") {
        let task = import(SKYPILOT, &json!({ "resources": { "accelerators": text } }).to_string());
        prop_assert!(!task.pool()["gpu"].is_null() || task.warnings.contains("left out"));
    }
}
