//! Jobs whose nodes are lost, or whose Remuda is killed.

use std::fs;

use remuda_testkit::processes;
use remuda_testkit::user::{User, eventually};
use rustix::process::{Pid, Signal, kill_process};

use super::{
    WAIT, await_log, await_nothing_local, finish, job, lose, node, project, put, read, submit,
    with_keeper,
};

#[test]
fn a_job_starts_again_on_a_replacement_with_its_old_code() {
    let user = with_keeper(project(2, ""));
    let script = r#"echo attempt $REMUDA_ATTEMPT code $(cat version); [ $REMUDA_ATTEMPT = 2 ] || exec sleep 600"#;
    let id = submit(&user, "--down", script);
    await_log(&user, &id, "[rank 0] attempt 1 code 1\n[rank 1] attempt 1");
    put(&user, "code/version", "2\n");
    user.remuda("sync").exits(0);
    lose(&user, 1);
    await_nothing_local(&user);
    assert!(
        finish(&user, &id, 0).ends_with("[rank 0] attempt 2 code 1\n[rank 1] attempt 2 code 1\n")
    );
    user.run(&["job", "logs", &id]).says("attempt 2, since work-1 is gone");
}

#[test]
fn notice_gives_the_job_time_for_a_checkpoint_which_its_replacement_gets() {
    let user = with_keeper(project(1, ""));
    let script = "[ ! -e ckpt/step ] || exec cat ckpt/step seed
        trap 'sleep 1; mkdir ckpt; echo step 41 >ckpt/step; echo 7 >seed; exit' TERM; echo began; sleep 600 & wait";
    let id = submit(&user, "--output ckpt --output seed", script);
    await_log(&user, &id, "began");
    fs::write(node(&user, 0).join("files/.remuda/notice"), "").unwrap();
    eventually("the job to wait", || {
        job(&user, &id)["reason"] == "work-0 is being taken back by its cloud"
    });
    lose(&user, 0);
    assert_eq!(finish(&user, &id, 0), "began\nstep 41\n7\n");
}

#[test]
fn a_job_fails_once_its_retries_are_used_up() {
    let user = project(1, "");
    let id = submit(&user, "--retries 0", "echo began; sleep 600");
    await_log(&user, &id, "began");
    lose(&user, 0);
    user.run(&["job", "wait", &id])
        .exits(1)
        .says("work-0 is gone, and its 0 `retries` are used up");
    assert_eq!(user.run(&["job", "logs", &id]).stdout, "began\n");
}

fn kill_keepers(user: &User) {
    let all = processes::mentioning(&user.path(".local/state/remuda/ledger.db")).into_iter();
    for keeper in all.filter(|process| process.mentions("keeper\0run\0")) {
        let _ = kill_process(Pid::from_raw(keeper.pid).unwrap(), Signal::KILL);
    }
}

#[test]
fn killing_the_keeper_again_and_again_loses_no_task_and_repeats_none() {
    let user = with_keeper(project(3, ""));
    user.write("ran", "");
    let id = submit(
        &user,
        "--array 1-40",
        &format!(r#"{WAIT}; echo $REMUDA_TASK_INDEX | tee -a "$HOME/ran""#),
    );
    user.write("go", "");
    for ran in (2..40).step_by(5) {
        eventually("more tasks", || read(&user, "ran").lines().count() >= ran);
        kill_keepers(&user);
        eventually("a keeper", || {
            user.remuda("job list").exits(0).stderr.contains("Started")
                || job(&user, &id)["state"] == "succeeded"
        });
    }
    assert_eq!(
        finish(&user, &id, 0),
        String::from_iter((1..=40).map(|it| format!("[task {it}] {it}\n")))
    );
    assert_eq!(read(&user, "ran").lines().count(), 40);
}
