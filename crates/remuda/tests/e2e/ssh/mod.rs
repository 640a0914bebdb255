//! `ssh`, `exec`, `cp`, `ssh-config` and `inventory`, through the real binary.

mod local;
mod remote;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use remuda_testkit::user::User;

fn with_fleet(keys: &str) -> User {
    let user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.write("remuda.yaml", format!("fleet: f\n{keys}"));
    user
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
