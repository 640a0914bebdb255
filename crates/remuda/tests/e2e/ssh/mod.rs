//! `ssh`, `exec`, `cp`, `ssh-config` and `inventory`, through the real binary.

mod connected;
mod guest;
mod habits;
mod local;
mod remote;

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Lines};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use remuda_testkit::user::User;
use rustix::process::{Pid, Signal, kill_process};

fn with_fleet(keys: &str) -> User {
    let user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.write("remuda.yaml", format!("fleet: f\n{keys}"));
    user
}

/// A command whose stdout is read while it runs.
struct Streaming {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Streaming {
    fn start(user: &User, args: &str) -> Self {
        let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
        let mut child = command.args(args.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn line(&mut self) -> String {
        self.lines.next().expect("another line").unwrap()
    }

    fn interrupt(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(130));
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

/// Copies a tree and a file with awkward names to `target`, and back from `work-1`.
fn copy_there_and_back(user: &User, target: &str) {
    const NAME: &str = "-it's $(a) \\n* ü";
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    fs::create_dir_all(user.path("tree/empty")).unwrap();
    for file in [user.path(NAME), user.path("tree").join(NAME)] {
        fs::write(&file, &bytes).unwrap();
        fs::set_permissions(file, Permissions::from_mode(0o700)).unwrap();
    }
    user.run(&["cp", "--", "tree", NAME, &format!("{target}:in box")]).exits(0);
    user.run(&["cp", "work-1:~/in box/tree", "back"]).exits(0);
    user.run(&["cp", &format!("work-1:in box/{NAME}"), "renamed"]).exits(0);
    user.remuda("cp work-1:absent renamed").exits(1).says("there is no ./absent");
    for file in [user.path("back").join(NAME), user.path("renamed")] {
        assert!(fs::read(&file).unwrap() == bytes);
        assert_eq!(mode(&file), 0o700);
    }
    assert!(user.path("back/empty").is_dir());
}
