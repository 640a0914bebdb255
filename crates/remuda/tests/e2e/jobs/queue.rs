//! How jobs get their nodes, and what their commands are given.

use std::collections::BTreeSet;

use remuda_testkit::processes;
use remuda_testkit::sshd::write_program;
use remuda_testkit::user::{User, eventually};

use super::{WAIT, await_log, finish, job, project, put, read, submit, with_keeper};

fn sorted(log: &str) -> Vec<&str> {
    Vec::from_iter(BTreeSet::from_iter(log.lines()))
}

#[test]
fn each_rank_knows_its_place_and_its_peers() {
    let run = r#"echo $REMUDA_JOB $REMUDA_ATTEMPT $REMUDA_RANK/$REMUDA_NUM_NODES $PET_NODE_RANK/$PET_NNODES $LR $SIZE {{ vars.size }}
      [ "$(sed -n $((REMUDA_RANK + 1))p <<<"$REMUDA_NODE_IPS")" = "$REMUDA_PRIVATE_IP" ]
      [ "$REMUDA_MASTER_ADDR slots=1" = "$(head -1 "$REMUDA_HOSTFILE")" ]"#;
    let jobs = format!(
        "jobs:\n  train:\n    env: {{ LR: 1e-4, SIZE: s }}\n    run: |\n      {run}\nvars: {{ size: small }}\n"
    );
    let user = project(2, &jobs);
    user.remuda("up --var size=big").exits(0);
    assert_eq!(user.remuda("job submit --env SIZE={{x}}").exits(0).stdout, "1\n");
    assert_eq!(
        sorted(&finish(&user, "1", 0)),
        ["[rank 0] 1 1 0/2 0/2 1e-4 {{x}} big", "[rank 1] 1 1 1/2 1/2 1e-4 {{x}} big"]
    );
    assert_eq!(user.remuda("job logs 1 --rank 1").exits(0).stdout, "1 1 1/2 1/2 1e-4 {{x}} big\n");
}

#[test]
fn arguments_and_variables_arrive_as_they_are() {
    let user = project(1, "");
    let words =
        ["a b", "it's \"q\"", "new\nline\n", "-rf", "", "$(touch owned) `id` *", "{{ x }}", "\\"];
    let (text, script) = (format!("TEXT={}", words.concat()), r#"printf '<%s>' "$@" "$TEXT""#);
    user.run(
        &[&["job", "submit", "--env", &text, "--", "sh", "-c", script, "sh"], &words[..]].concat(),
    )
    .exits(0);
    assert_eq!(finish(&user, "1", 0), format!("<{}><{}>", words.join("><"), words.concat()));
    user.remuda("job submit -- no-such-program").exits(0);
    assert!(finish(&user, "2", 127).contains("no-such-program"));
}

#[test]
fn a_queued_job_runs_the_code_of_its_submission_in_its_turn() {
    let user = project(1, "");
    let mut ids = vec![submit(&user, "", &format!("{WAIT}; cat version; echo spoilt >version"))];
    for version in ["1\n", "2\n", "3\n"] {
        put(&user, "code/version", version);
        ids.push(submit(&user, "", r#"cat version; echo $REMUDA_JOB >>"$HOME/order""#));
    }
    put(&user, "code/version", "4\n");
    assert_eq!(
        (&job(&user, "3")["state"], &job(&user, "3")["reason"]),
        (&"queued".into(), &"job 2 is ahead of it".into())
    );
    user.write("go", "");
    assert_eq!(
        Vec::from_iter(ids.iter().map(|id| finish(&user, id, 0))),
        ["1\n", "1\n", "2\n", "3\n"]
    );
    assert_eq!(read(&user, "order"), "2\n3\n4\n");
}

#[test]
fn an_array_runs_each_task_once_over_the_free_nodes() {
    let user = with_keeper(project(3, ""));
    let script = r#"echo $REMUDA_TASK_INDEX >>"$HOME/ran"; echo $REMUDA_NODE >r$REMUDA_TASK_INDEX; [ $REMUDA_TASK_INDEX != 7 ]"#;
    let id = submit(&user, "--array 0-19 --output r$REMUDA_TASK_INDEX", script);
    user.remuda("job wait 1").exits(1).says("1 of its 20 tasks did not succeed; task 7");
    assert_eq!((read(&user, "ran").lines().count(), sorted(&read(&user, "ran")).len()), (20, 20));
    user.run(&["job", "fetch", &id, "got"]).exits(0);
    let nodes =
        String::from_iter((0..20).map(|task| read(&user, &format!("got/task-{task}/r{task}"))));
    assert_eq!(sorted(&nodes), ["work-0", "work-1", "work-2"]);
}

fn with_gpus(mut user: User) -> User {
    write_program(
        &user.path("bin/nvidia-smi"),
        "for gpu in 0 1 2; do echo \"GPU $gpu: Made up\"; done",
    );
    let path = format!("{}:{}", user.path("bin").display(), user.variables["PATH"]);
    user.set([("PATH", path.as_str())]);
    user
}

#[test]
fn jobs_with_gpus_share_a_node_unless_their_code_differs() {
    let user = with_gpus(project(1, ""));
    let script =
        format!("echo [$CUDA_VISIBLE_DEVICES] $REMUDA_GPUS_PER_NODE $(cat version); {WAIT}");
    submit(&user, "--gpus 1", &script);
    put(&user, "code/added", "disturbs nobody");
    submit(&user, "--gpus 2", &script);
    await_log(&user, "1", "[0] 1 1");
    await_log(&user, "2", "[1,2] 2 1");
    put(&user, "code/version", "2\n");
    submit(&user, "--gpus 0", &script);
    submit(&user, "", &script);
    assert_eq!(job(&user, "3")["reason"], "work-0 runs job 1, whose `workdir` has other code");
    user.remuda("job submit --gpus 4 -- true")
        .exits(2)
        .says("the job needs 4 of a node's GPUs, and those of pool `work` have 3");
    user.write("go", "");
    assert_eq!(
        (finish(&user, "3", 0), finish(&user, "4", 0)),
        ("[] 0 2\n".into(), "[] 3 2\n".into())
    );
}

#[test]
fn a_job_that_can_never_run_is_refused_and_nothing_is_made() {
    let user = project(2, "jobs: { a: { run: 'true' }, b: { run: 'true' } }\n");
    for (flags, cause) in [
        ("--nodes 3 -- true", "the job needs 3 of pool `work`'s nodes, and it has 2"),
        ("--nodes 0 -- true", "a job needs a node"),
        ("--pool wrok -- true", "did you mean `work`"),
        ("c", "there is no job `c`"),
        ("", "or name a job: a, b"),
        ("a --array 0-10000", "over the limit of 10,000"),
        ("a --env REMUDA_RANK=1", "are Remuda's own"),
        ("a --output ../x", "not a usable path"),
    ] {
        user.remuda(&format!("job submit {flags}")).exits(2).says(cause);
    }
    assert!(!user.local_cloud().exists());
    user.remuda("job wait 1").exits(2).says("there is no job 1");
    for (job, cause) in [
        ("{ run: x, nodes: 3 }", "jobs.a.nodes: the job needs 3"),
        ("{ run: x, env: { T: { env: T } } }", "move it to the pool's `env`"),
        ("{ run: '{{ node.name }}' }", "jobs.a.run: a job's templates cannot read `node`"),
        ("{ run: '{{ vars.lr }}' }", "jobs.a.run: line 1 of the script: `vars.lr` is not defined"),
    ] {
        project(2, &format!("jobs: {{ a: {job} }}\n"))
            .remuda("check --offline")
            .exits(2)
            .says(cause);
    }
}

#[test]
fn a_failed_rank_ends_the_others_with_all_that_they_started() {
    let user = project(2, "");
    let script = r#"[ $REMUDA_RANK = 0 ] || exit 7; setsid sleep 987 & trap 'echo got TERM; exit 0' TERM; wait"#;
    let id = submit(&user, "", script);
    assert_eq!(finish(&user, &id, 7), "[rank 0] got TERM\n");
    assert_eq!(job(&user, &id)["attempts"], 1);
    assert!(
        !processes::mentioning(&user.local_cloud()).iter().any(|it| it.mentions("sleep\x00987"))
    );
}

#[test]
fn a_timeout_and_a_cancel_end_a_job_and_the_queue_goes_on() {
    let user = project(1, "");
    submit(&user, "--timeout 1s", "echo slow; sleep 600");
    submit(&user, "", "echo second; sleep 600");
    submit(&user, "", r#"touch "$HOME/third""#);
    submit(&user, "", "echo fourth");
    user.remuda("job cancel 3").exits(0).says("Job 3 was cancelled");
    assert_eq!(finish(&user, "1", 124), "slow\n");
    await_log(&user, "2", "second");
    user.remuda("job cancel 2").exits(0);
    assert_eq!(
        (finish(&user, "2", 143), finish(&user, "4", 0)),
        ("second\n".into(), "fourth\n".into())
    );
    assert!(!user.path("third").exists());
}

#[test]
fn submit_applies_an_edit_of_the_file_but_does_not_undo_a_scale() {
    let user = project(1, "    env: { WORD: old }\n");
    user.remuda("up").exits(0);
    user.remuda("scale work 2").exits(0);
    user.write("remuda.yaml", read(&user, "remuda.yaml").replace("old", "new"));
    assert_eq!(
        sorted(&finish(&user, &submit(&user, "", "echo $WORD"), 0)),
        ["[rank 0] new", "[rank 1] new"]
    );
    user.remuda("stop --yes").exits(0);
    std::fs::remove_file(user.path("remuda.yaml")).unwrap();
    put(&user, "code/version", "2\n");
    assert_eq!(finish(&user, &submit(&user, "--fleet demo --nodes 1", "cat version"), 0), "2\n");
}

#[test]
fn with_no_keeper_any_command_moves_the_queue_on() {
    let user = project(1, "");
    submit(&user, "", WAIT);
    submit(&user, "--down", r#"touch "$HOME/second""#);
    user.write("go", "");
    eventually("the fleet to go", || {
        user.remuda("ls --json").exits(0).json()["fleets"] == serde_json::json!([])
    });
    assert!(user.path("second").exists());
    user.assert_nothing_local();
}
