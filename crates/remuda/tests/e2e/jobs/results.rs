//! Logs and outputs, and how a fleet ends with its jobs.

use std::fs;

use remuda_testkit::disk::SmallDisk;
use remuda_testkit::sshd::write_program;
use remuda_testkit::user::User;

use super::{
    WAIT, await_log, await_nothing_local, finish, job, project, put, read, submit, with_keeper,
};

#[test]
fn submit_with_down_does_the_whole_thing_with_no_other_command() {
    let user = with_keeper(project(2, "    volumes: [{ name: data, size: 1GB }]\n"));
    let script = r#"ln -s "$REMUDA_VOLUMES/data" ckpt; cat version >ckpt/step; ln -s step ckpt/last; ln -s version link
        echo $REMUDA_RANK >"-a b.pt"; echo done; exit 3"#;
    submit(&user, "--down --output ckpt --output link --output *.pt --output never", script);
    await_nothing_local(&user);

    fs::remove_file(user.path("remuda.yaml")).unwrap();
    assert_eq!(finish(&user, "1", 3), "[rank 0] done\n[rank 1] done\n");
    user.remuda("job fetch 1 got").exits(0);
    let got = ["rank-0/ckpt/last", "rank-0/link", "rank-1/-a b.pt", "rank-1.log"]
        .map(|it| read(&user, &format!("got/{it}")));
    assert_eq!(got, ["1\n", "1\n", "1\n", "done\n"]);
    assert!(user.path("got/rank-0/ckpt/last").is_symlink());

    user.remuda("state backup copy.db").exits(0);
    user.remuda("job delete 1 --yes").exits(0);
    user.remuda("job logs 1").exits(2);
    assert!(!user.path(".local/state/remuda/ledger.db.files/jobs/1").exists());
    assert_eq!(user.remuda("job logs 1 --rank 0 --state copy.db").exits(0).stdout, "done\n");
}

#[test]
fn down_names_the_jobs_that_it_ends_and_saves_their_results_first() {
    let user = project(1, "");
    let script =
        "trap 'sleep 0.3; echo saved >ckpt; echo bye; exit' TERM; echo began; sleep 600 & wait";
    submit(&user, "--output ckpt", script);
    submit(&user, "", r#"touch "$HOME/ran""#);
    await_log(&user, "1", "began");
    assert_eq!(user.remuda("plan --replace work --json").exits(0).json()["ended_jobs"][0]["id"], 1);
    user.remuda("down").exits(2).says("This ends job 1 (sh -c").says("job 2 (");
    user.remuda("down --yes").exits(0).says("ending job 1 and saving the results first");
    user.assert_nothing_local();

    assert_eq!(finish(&user, "1", 143), "began\nbye\n");
    user.remuda("job fetch 1 got").exits(0);
    assert_eq!(read(&user, "got/rank-0/ckpt"), "saved\n");
    user.remuda("up").exits(0);
    user.remuda("job wait 2").exits(143).says("the fleet was brought down");
    assert!(!user.path("ran").exists());
}

/// Has the nodes' `tar` fail to pack while there is a file named `broken`.
fn with_unreliable_tar(mut user: User) -> User {
    let path = user.variables["PATH"].clone();
    let script = format!(
        r#"[ "$1" != -cf ] || [ ! -e "$HOME/broken" ] || {{ echo 'tar: Input/output error' >&2; exit 2; }}; PATH='{path}' exec tar "$@""#
    );
    write_program(&user.path("bin/tar"), &script);
    user.set([("PATH", format!("{}:{path}", user.path("bin").display()).as_str())]);
    user.write("broken", "");
    user
}

#[test]
fn outputs_that_cannot_be_saved_stop_the_nodes_and_are_not_written_over() {
    let user = with_unreliable_tar(project(1, ""));
    submit(&user, "--output model", "echo precious >model; echo trained");
    submit(&user, "--down --output model", "echo other >model");
    user.remuda("job wait 2").exits(1).says("it would write over the outputs of job 1");
    assert_eq!(user.states(), ["work-0 stopped"]);
    assert!(
        user.remuda("events")
            .stdout
            .contains("not brought down after job 1, since its results are still on work-0")
    );
    assert_eq!(finish(&user, "1", 0), "trained\n");

    fs::remove_file(user.path("broken")).unwrap();
    user.remuda("job fetch 1 got").exits(1).says("its results are still on work-0");
    user.remuda("start").exits(0);
    user.remuda("job fetch 1 got").exits(0);
    assert_eq!(read(&user, "got/rank-0/model"), "precious\n");
}

#[test]
fn a_success_with_none_of_its_outputs_stops_the_nodes_too() {
    let user = project(1, "");
    let id = submit(&user, "--down --output chekpoints", "mkdir checkpoints");
    user.run(&["job", "wait", &id]).exits(0).says("it has made none of its `outputs`");
    assert_eq!(user.states(), ["work-0 stopped"]);
}

#[test]
fn a_fleet_that_cannot_come_up_fails_its_job_and_goes_down() {
    let user = project(1, "    setup: exit 9\n  other: { from: [{ cloud: local }] }\n");
    assert_eq!(user.remuda("job submit --pool work --down -- true").exits(1).stdout, "1\n");
    user.assert_nothing_local();
    user.remuda("job wait 1").exits(1).says("`setup` exited with status 9");
}

#[test]
fn a_log_is_followed_whole_and_has_no_secret() {
    let mut user = project(1, "    env: { TOKEN: { env: TOKEN } }\n");
    user.set([("TOKEN", "hush-hush")]);
    user.remuda("up").exits(0);
    user.variables.remove("TOKEN");
    let script = format!("printf 'is hush-'; {WAIT}; echo \"hush $TOKEN\"; seq 1000000");
    let id = submit(&user, "--fleet demo", &script);
    await_log(&user, &id, "is ");
    assert_eq!(user.run(&["job", "logs", &id]).stdout, "is ");
    let following = user.start(&["job", "logs", &id, "--follow"]);
    user.write("go", "");
    let whole = format!(
        "is ********* *********\n{}",
        String::from_iter((1..=1_000_000).map(|it| format!("{it}\n")))
    );
    assert!(following.finish().exits(0).stdout == whole && finish(&user, &id, 0) == whole);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_on_the_node_fails_the_job_with_that_reason() {
    let user = project(1, "");
    let _disk = SmallDisk::mount(user.local_cloud());
    for script in [
        "echo filling; cat /dev/zero >filler; status=$?; rm filler; exit $status",
        "cat /dev/zero >filler; true",
        "true",
    ] {
        let id = submit(&user, "", script);
        user.run(&["job", "wait", &id]).exits(1).says("the disk of work-0 is full");
    }
    put(&user, "code/large", &"x".repeat(1 << 20));
    let id = submit(&user, "", "true");
    user.run(&["job", "wait", &id]).exits(1);
    assert_eq!(job(&user, &id)["reason"], "the disk of work-0 is full");
    user.remuda("down").exits(0);
}

#[test]
fn the_jobs_and_snapshots_of_a_ledger_of_format_4_are_read() {
    let mut user = project(1, "");
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/../remuda-ledger/tests/released");
    assert!(user.command("cp").args(["-R", released, "."]).status().unwrap().success());
    user.set([("REMUDA_STATE", "released/4.db")]);
    assert_eq!(finish(&user, "1", 0), "[rank 0] hello\n[rank 1] hello\n");
    user.remuda("job wait 2").exits(1);
    user.remuda("job fetch 1 got").exits(0);
    assert_eq!(read(&user, "got/rank-1/rank"), "1\n");

    let stored = std::fs::read_dir(user.path("released/4.db.files/workdirs/worked")).unwrap();
    let names = stored.map(|it| it.unwrap().file_name().into_string().unwrap());
    let snapshot = names.filter_map(|it| Some(it.strip_suffix(".manifest")?.to_owned())).next();
    let workdir = format!("{{ folder: /nowhere, snapshot: '{}' }}", snapshot.unwrap());
    let file = read(&user, "remuda.yaml").replace("demo", "worked").replace("code", &workdir);
    user.write("remuda.yaml", file);
    user.remuda("up --yes").exits(0);
    assert_eq!(user.remuda("exec work -- cat greeting").exits(0).stdout, "[work-0] hello\n");
}

#[test]
fn a_job_that_has_failed_unseen_keeps_its_status_through_a_cancel_or_a_down() {
    let user = project(1, "");
    for ending in ["job cancel 1", "down --yes"] {
        let id = submit(&user, "", "exit 5");
        let ranks = super::node(&user, 0).join("files/.remuda/jobs");
        remuda_testkit::user::eventually("its end", || {
            let status = |rank: std::fs::DirEntry| std::fs::read(rank.path().join("status"));
            let mut ranks = std::fs::read_dir(&ranks).unwrap().flatten();
            ranks.all(|rank| status(rank).unwrap().starts_with(b"exited"))
        });
        user.remuda(ending).exits(0);
        user.run(&["job", "wait", &id]).exits(5);
    }
}
