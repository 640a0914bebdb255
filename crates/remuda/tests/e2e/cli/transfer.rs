//! What goes into nodes loses nothing on the way: stdin, and copies.

use std::fs::{self, File};

use remuda_testkit::user::{Ran, Running, User};

use super::{PAIR, sh, up, user};

fn with_input(user: &User, input: &[u8], args: &[&str]) -> Ran {
    user.write("input", input);
    let mut command = user.command(env!("CARGO_BIN_EXE_remuda"));
    Running::start(command.args(args).stdin(File::open(user.path("input")).unwrap())).finish()
}

#[test]
fn a_pool_of_one_reads_stdin() {
    let user = up(&PAIR.replace("count: 2", "count: 1"));
    let ran = with_input(&user, b"hello\n", &["exec", "work", "--", "cat"]).exits(0);
    assert_eq!(ran.stdout, "[work-0] hello\n");
    let ran = with_input(&user, b"hello\n", &["exec", "work-0", "--json", "--", "cat"]).exits(0);
    assert_eq!(ran.json()["nodes"][0]["stdout"], "hello\n");
}

#[test]
fn every_node_gets_all_of_stdin_though_one_reads_only_after_another() {
    let user = user(PAIR);
    let input: Vec<u8> = (0..251).cycle().take(3_000_000).collect();
    let script = r#"cd; until [ $REMUDA_NODE = work-0 ] || [ -e work-0 ]; do sleep 0.05; done
                    cat > part && mv part $REMUDA_NODE"#;
    with_input(&user, &input, &["run", "--", "sh", "-c", script]).exits(0);
    for node in ["work-0", "work-1"] {
        assert!(fs::read(user.path(node)).unwrap() == input);
    }
}

#[test]
fn stdin_that_cannot_be_spooled_fails_the_command_and_is_not_cut_short() {
    let mut user = up(PAIR);
    user.set([("TMPDIR", user.path("absent").to_str().unwrap())]);
    let args = ["exec", "work", "--", "sh", "-c", "cat; touch \"$HOME/ended\""];
    with_input(&user, b"hello\n", &args).exits(1).says("cannot pass stdin on");
    assert!(!user.path("ended").exists());
}

#[test]
fn sources_that_would_overwrite_each_other_are_refused_before_any_is_copied() {
    let user = up(PAIR);
    for directory in ["a/logs", "b/logs", "c"] {
        fs::create_dir_all(user.path(directory)).unwrap();
    }
    ["first", "a/x", "b/x", "c/y"].into_iter().for_each(|file| user.write(file, file));
    user.remuda("cp a/x work:").exits(0);
    for paths in [
        "a/x b/x work:out",
        "a/logs b/logs/ work-0:out",
        "a/. b/. work:out",
        "a/x b/. work:out",
        "a/x work-1:x work-0:out",
    ] {
        user.remuda(&format!("cp first {paths}")).exits(2).says("would both be copied to");
    }
    for paths in ["work-0:x work-1:x out", "work-0: work-1:x out"] {
        user.remuda(&format!("cp {paths}")).exits(2).says("would both be copied to `x`");
    }
    assert!(!user.path("out").exists());
    user.remuda("exec work -- test ! -e out").exits(0);

    user.remuda("cp a/. c/. first first work:out").exits(0);
    assert_eq!(sh(&user, "work-1", "ls out"), "first\nlogs\nx\ny\n");
}
