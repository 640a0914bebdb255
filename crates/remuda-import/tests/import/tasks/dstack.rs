use serde_json::json;

use super::{DSTACK, Home, import, refusal};

const TASK: &str = "\
type: task
name: train-llm
nodes: 2
image: registry.example.org/trainer:1.2
registry_auth:
  username: ${{ env.REGISTRY_USER }}
  password: ${{ secrets.registry_token }}
env:
  - REGISTRY_USER=me
  - HF_TOKEN
  - FLAGS=a=b {{c}}
  - WANDB_API_KEY=hush-wandb
  - OPENAI=${{ secrets.openai }}
  - HEADER=Bearer ${{ secrets.openai }}
repos: [code]
files:
  - tune.toml:conf/tune.toml
commands:
  - tensorboard --logdir runs &
  - torchrun --node-rank $DSTACK_NODE_RANK train.py ${{ run.args }}
ports: ['8080:6006']
resources:
  gpu: A100,H100:80GB:4..8
  cpu: x86:16..
  memory: 128GB..
  shm_size: 24GB
  disk: 200GB..
backends: [aws, azure, gcp]
regions: [eu-west-1, westeurope, europe-west4]
spot_policy: auto
max_price: 40
max_duration: 6h
idle_duration: 600
retry: {on_events: [interruption]}
volumes: ['/cache:/root/.cache']
privileged: true
tags: {team: vision}
comands: [x]
";

#[test]
fn a_whole_task_becomes_a_pool_and_a_job_and_the_rest_is_named() {
    let home = Home::with(&[("code/train.py", ""), ("tune.toml", "")]);
    insta::assert_snapshot!(home.import(DSTACK, TASK).shown);
}

#[test]
fn a_script_in_the_workdir_has_dstacks_variables() {
    let reads = "echo $DSTACK_NODE_RANK $DSTACK_NODES_NUM $DSTACK_GPUS_PER_NODE $DSTACK_GPUS_NUM \
                 $DSTACK_MASTER_NODE_IP $DSTACK_MPI_HOSTFILE; echo \"$DSTACK_NODES_IPS\" | tail -n 1";
    let task = Home::with(&[("go.sh", reads)]).import(DSTACK, "type: task\ncommands: [bash go.sh]");
    assert_eq!(task.run_job(), (0, "1 2 4 8 192.0.2.1 /hosts\n192.0.2.2\n".to_owned()));
}

#[test]
fn a_command_that_fails_ends_the_job_but_a_line_within_one_does_not() {
    for (commands, status, output) in [
        (&["echo a", "(exit 3)", "echo b"][..], 3, "a\n"),
        (&["false && true", "echo b"], 1, ""),
        (&["false\necho a", "echo b"], 0, "a\nb\n"),
        (&["set -e\n(exit 4)\necho a", "echo b"], 4, ""),
        (&["true &", "cd /", "A=1", "echo $A $PWD"], 0, "1 /\n"),
        (&["cat <<END\na\nEND\n", "# nothing", "false # why", "echo b"], 1, "a\n"),
        (&["echo '{{.Id}} {% x'"], 0, "{{.Id}} {% x\n"),
    ] {
        let task = import(DSTACK, &json!({ "type": "task", "commands": commands }).to_string());
        assert_eq!(task.run_job(), (status, output.to_owned()), "{commands:?}");
    }
}

#[test]
fn commands_are_the_arguments_of_an_entrypoint_and_start_in_the_working_dir() {
    let task = "type: task\nworking_dir: a b\nentrypoint: sh -c\ncommands: ['basename \"$PWD\"']";
    assert_eq!(import(DSTACK, task).run_job(), (0, "a b\n".to_owned()));
}

#[test]
fn mpis_workers_do_not_keep_the_job_running() {
    let task = import(
        DSTACK,
        "type: task\nstop_criteria: master-done\n\
         commands:\n- if [ $DSTACK_NODE_RANK = 0 ]; then mpirun a; else sleep infinity; fi",
    );
    assert!(task.job_script().ends_with("else true; fi\n"));
    task.warns(2, "`sleep infinity` is replaced");
}

#[test]
fn resources_are_read_in_their_long_forms_too() {
    let task = import(
        DSTACK,
        "type: task\nresources:\n  cpu: {arch: arm, count: {min: 4, max: 8}}\n  disk: {size: 1TB, tier: 1}\n  \
         gpu: {name: [A10, Nonesuch], vendor: nvidia, memory: 16..24, count: 2, total_memory: 40GB}",
    );
    assert_eq!(task.pool()["gpu"], "A10:nvidia:16GB..24GB:2");
    assert_eq!(task.pool()["cpus"], "4..8");
    assert_eq!(task.pool()["from"][0]["root_disk"], "1TB");
    task.warns(3, "`arm` is left out");
    task.warns(4, "`tier` is no key");
    task.warns(5, "`Nonesuch` is no GPU");
    task.warns(5, "`total_memory` has no equivalent");
}

#[test]
fn dstacks_defaults_hold() {
    let task = import(DSTACK, "type: task\ncommands: [a]\nresources: {gpu: 24GB}");
    let pool = task.pool();
    assert_eq!([&pool["cpus"], &pool["memory"], &pool["idle"]], ["2+", "8GB+", "5m"]);
    assert_eq!(task.file["jobs"]["train"]["retries"], 0);
}

#[test]
fn a_service_is_not_opened_to_everyone_and_a_dev_environment_has_no_job() {
    let service = import(DSTACK, "type: service\ncommands: [serve]\nport: 8000");
    assert_eq!(service.pool()["ports"], json!(null));
    service.warns(3, "remuda forward workers-0 8000");

    let editor = import(DSTACK, "type: dev-environment\ninit: [echo a]\nresources: {gpu: L4}");
    assert_eq!((&editor.file["jobs"], &editor.pool()["idle"]), (&json!(null), &json!(null)));
    assert_eq!(editor.run(editor.pool()["setup"].as_str().unwrap()), (0, "a\n".to_owned()));
}

#[test]
fn a_registrys_password_in_plain_text_is_printed_nowhere() {
    let task = import(
        DSTACK,
        "type: task\nimage: a\nenv: {P: hush-registry}\ncommands: [a]\n\
         registry_auth: {username: '${{ secrets.user }}', password: '${{ env.P }}'}",
    );
    assert_eq!(
        task.pool()["container"]["registry"]["password"],
        json!({ "env": "REGISTRY_PASSWORD" })
    );
    task.warns(5, "replace_with_username");
}

#[test]
fn what_is_no_run_is_refused_with_its_line() {
    for (task, expected) in [
        ("run: a", "1: a run needs `type`"),
        ("name: a\ntype: volume", "2: only a task"),
        ("type: task\ngroups: [{nodes: 2}]", "2: groups of nodes"),
        ("type: task\nspot_policy: often", "2: not a spot policy"),
        ("type: task\nmax_duration: long", "2: not a duration"),
    ] {
        let refusal = refusal(DSTACK, task);
        assert!(refusal.contains(expected), "{refusal}");
    }
}
