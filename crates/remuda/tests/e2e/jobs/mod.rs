//! Workdirs and jobs, with the real binary.

mod guest;
mod library;
mod pod;
mod queue;
mod recovery;
mod results;
mod served;
mod training;
mod workdir;

use std::fs;
use std::path::PathBuf;

use remuda_testkit::processes;
use remuda_testkit::user::{User, eventually};
use serde_json::Value;

/// Waits for a file named `go` in the user's home.
const WAIT: &str = r#"until [ -e "$HOME/go" ]; do sleep 0.05; done"#;

/// A user whose pool `work` has `count` local nodes, the folder `code` as its workdir, and then `rest`.
fn project(count: u32, rest: &str) -> User {
    let user = User::new(env!("CARGO_BIN_EXE_remuda"));
    let pool = format!("count: {count}\n    from: [{{ cloud: local }}]\n    workdir: code\n");
    user.write("remuda.yaml", format!("fleet: demo\npools:\n  work:\n    {pool}{rest}"));
    put(&user, "code/version", "1\n");
    user
}

fn with_keeper(mut user: User) -> User {
    user.variables.remove("REMUDA_KEEPER");
    user
}

/// Writes a file, and the folders above it.
fn put(user: &User, name: &str, content: &str) {
    fs::create_dir_all(user.path(name).parent().unwrap()).unwrap();
    user.write(name, content);
}

#[track_caller]
fn read(user: &User, name: &str) -> String {
    fs::read_to_string(user.path(name)).unwrap()
}

/// Submits a shell script with these flags, and returns the job's id.
#[track_caller]
fn submit(user: &User, flags: &str, script: &str) -> String {
    let args = ["job", "submit", "--yes"].into_iter().chain(flags.split_whitespace());
    let args = Vec::from_iter(args.chain(["--", "sh", "-c", script]));
    user.run(&args).exits(0).stdout.trim().to_owned()
}

/// Waits for a job to end with this status, and returns its log.
#[track_caller]
fn finish(user: &User, id: &str, status: i32) -> String {
    user.run(&["job", "wait", id]).exits(status);
    user.run(&["job", "logs", id]).exits(0).stdout
}

fn job(user: &User, id: &str) -> Value {
    let jobs = user.remuda("job list --json").exits(0).json();
    let is_it = |job: &&Value| job["id"].as_i64() == id.parse().ok();
    jobs["jobs"].as_array().unwrap().iter().find(is_it).unwrap().clone()
}

fn await_log(user: &User, id: &str, text: &str) {
    eventually(text, || user.run(&["job", "logs", id]).stdout.contains(text));
}

/// The folder of a local node, whose working folder is `files`.
fn node(user: &User, index: usize) -> PathBuf {
    let status = user.remuda("status --json").json();
    user.local_cloud().join("nodes").join(status["nodes"][index]["id"].as_str().unwrap())
}

/// Does to a local node what a cloud does to a spot machine.
fn lose(user: &User, index: usize) {
    let folder = node(user, index);
    fs::rename(&folder, user.path(folder.file_name().unwrap().to_str().unwrap())).unwrap();
    processes::kill_all(&folder);
}

/// Waits until the `local` cloud has nothing, without running a command.
fn await_nothing_local(user: &User) {
    let nodes = || fs::read_dir(user.local_cloud().join("nodes")).unwrap().count();
    eventually("the fleet to go", || {
        nodes() == 0 && processes::mentioning(&user.local_cloud()).is_empty()
    });
}
