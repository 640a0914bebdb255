//! Changes to a fleet that is up: in place where that can be, and else only when confirmed.

use std::fs;

use remuda_testkit::processes;
use remuda_testkit::user::{User, eventually};
use rustix::process::Signal;

use super::{ids, lose, sh, up};

const ONE: &str = "
fleet: demo
pools:
  work:
    from: [{ cloud: local }]
    env: { RATE: slow }
    setup: echo first >> setups
    start: echo one $RATE > started; exec sleep 600
";

fn edit(user: &User, old: &str, new: &str) {
    let file = fs::read_to_string(user.path("remuda.yaml")).unwrap();
    assert!(file.contains(old));
    user.write("remuda.yaml", file.replace(old, new));
}

/// `ready` does not wait for what `start` does.
fn wait_for_start(user: &User, node: &str, line: &str) {
    eventually(line, || sh(user, node, "cat started || true").trim_end() == line);
}

#[test]
fn env_start_and_setup_change_in_place_and_the_files_stay() {
    let user = up(ONE);
    let before = ids(&user);
    sh(&user, "work-0", "echo epoch 7 > checkpoint");

    edit(&user, "echo one", "echo two");
    let plan = user.remuda("plan --json").exits(0).json();
    assert!(plan["nodes"][0]["action"] == "update" && plan["erased"][0].is_null(), "{plan}");
    user.remuda("up").exits(0);
    wait_for_start(&user, "work-0", "two slow");
    assert_eq!(sh(&user, "work-0", "cat setups"), "first\n");

    edit(&user, "echo first", "echo second");
    user.remuda("up").exits(0);
    assert_eq!(sh(&user, "work-0", "cat setups"), "first\nsecond\n");

    edit(&user, "slow", "fast");
    user.remuda("up").exits(0);
    wait_for_start(&user, "work-0", "two fast");
    assert_eq!(sh(&user, "work-0", "cat checkpoint; echo $RATE"), "epoch 7\nfast\n");
    assert_eq!(ids(&user), before);
    assert!(user.remuda("plan").exits(0).stdout.contains("nothing to do"));
}

#[test]
fn a_mistyped_setup_harms_one_node_and_deletes_none() {
    let user = up(&ONE.replace("    env:", "    count: 3\n    env:"));
    let before = ids(&user);
    edit(&user, "echo first", "ehco second");
    user.remuda("up").exits(1).says("ehco");
    assert_eq!(user.states(), ["work-0 unhealthy", "work-1 ready", "work-2 ready"]);
    assert!(user.remuda("status").exits(0).stdout.contains("status 127"));

    edit(&user, "ehco", "echo");
    user.remuda("up").exits(0);
    assert_eq!(ids(&user), before);
    for node in ["work-0", "work-2"] {
        assert_eq!(sh(&user, node, "cat setups"), "first\nsecond\n");
    }
}

#[test]
fn an_update_goes_on_after_remuda_is_killed_and_after_the_node_is() {
    let user = up(ONE);
    let before = ids(&user);
    let waiting =
        r#"touch "$HOME/began"; until [ -e "$HOME/go" ]; do sleep 0.05; done; echo second"#;
    edit(&user, "echo first", waiting);
    edit(&user, "echo one", "echo two");
    let killed = user.start(&["up"]);
    user.wait_for_file("began");
    killed.signal(Signal::KILL);
    killed.finish();
    assert_eq!(user.states(), ["work-0 updating"]);

    processes::kill_all(&user.local_cloud().join("nodes").join(&before[0]));
    user.write("go", "");
    user.remuda("up").exits(0);
    wait_for_start(&user, "work-0", "two slow");
    assert_eq!((ids(&user), sh(&user, "work-0", "cat setups")), (before, "first\nsecond\n".into()));
}

#[test]
fn the_workers_get_the_address_of_a_new_head() {
    let user = up("
fleet: demo
pools:
  head:
    from: [{ cloud: local }]
  work:
    after: [head]
    from: [{ cloud: local }]
    start: echo {{ pools.head.private_ips[0] }} > started; exec sleep 600
");
    let head = || {
        let status = user.remuda("status --json").exits(0).json();
        status["nodes"][0]["private_ip"].as_str().unwrap().to_owned()
    };
    let worker = ids(&user)[1].clone();
    let follows_the_head = |command: &str| {
        let old = head();
        user.remuda(command).exits(0);
        assert_ne!(head(), old);
        wait_for_start(&user, "work-0", &head());
        assert_eq!(ids(&user)[1], worker);
    };
    follows_the_head("up --replace head --yes");
    // On `local` the next head gets the first one's address, which the workers no longer have.
    lose(&user, &ids(&user)[0]);
    follows_the_head("up");
}

#[test]
fn replace_asks_first_and_renews_only_what_is_named() {
    let volumes = "volumes: [{ name: tmp, size: 1GB }, { name: data, size: 2GB, keep: true }]";
    let user = up(&format!("{ONE}    count: 2\n    {volumes}\n"));
    let before = ids(&user);
    sh(&user, "work-1", "touch old volumes/tmp/old volumes/data/old");

    user.remuda("up --replace wrok --yes").exits(2).says("did you mean `work`?");
    let refused = user.remuda("up --replace work-1").exits(2).says("add --yes");
    let refused = refused.says("2 disks will be erased").says("boot disk").says("volume tmp");
    assert!(!refused.stderr.contains("volume data") && !refused.stderr.contains("work-0"));
    assert_eq!(ids(&user), before);

    user.remuda("up --replace work-1 --yes").exits(0);
    let after = ids(&user);
    assert!(after.len() == 2 && after[0] == before[0] && after[1] != before[1], "{after:?}");
    assert_eq!(sh(&user, "work-1", "find -L . -name old"), "./volumes/data/old\n");
    assert!(user.remuda("plan").exits(0).stdout.contains("nothing to do"));
}

#[test]
fn the_old_machine_works_on_until_the_new_is_ready_unless_it_is_to_go_first() {
    let setup = r#"touch "$HOME/began"; while [ -e "$HOME/hold" ]; do sleep 0.05; done; echo"#;
    let user = up(&ONE.replace("echo first", setup));
    let plan = user.remuda("plan --replace work --delete-first").exits(0).stdout;
    assert!(plan.contains("work-0: the old machine is deleted first"), "{plan}");

    fs::remove_file(user.path("began")).unwrap();
    user.write("hold", "");
    let replacing = user.start(&["up", "--replace", "work", "--yes"]);
    user.wait_for_file("began");
    assert_eq!(user.states(), ["work-0 ready", "work-0-new starting"]);
    assert_eq!(user.remuda("exec work -- echo hi").exits(0).stdout, "[work-0] hi\n");
    fs::remove_file(user.path("hold")).unwrap();
    replacing.finish().exits(0);
    assert_eq!(user.states(), ["work-0 ready"]);
}

#[test]
fn a_renamed_pool_loses_its_disks_only_after_a_question() {
    let user = up(ONE);
    let before = ids(&user);
    user.write("remuda.yaml", ONE.replace("work:", "gpu:"));
    user.remuda("up").exits(2).says("boot disk").says("add --yes");
    assert_eq!(ids(&user), before);
    user.remuda("up --yes").exits(0);
    assert_eq!(user.states(), ["gpu-0 ready"]);
}

#[test]
fn up_fails_on_a_mistyped_start_and_keeps_the_node() {
    let file = |start: &str| {
        format!("fleet: demo\npools:\n  work: {{ from: [{{ cloud: local }}], start: {start} }}")
    };
    let user = up(&file("sleep 600"));
    let before = ids(&user);
    user.write("remuda.yaml", file("slepe 600"));
    user.remuda("up").exits(1).says("`start` keeps exiting with status 127");
    assert_eq!(ids(&user), before);
}
