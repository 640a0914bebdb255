//! Each mistake gets exit 2, its cause and its fix, and changes nothing.

use std::fs;

use super::interface::transcript;
use super::{PAIR, user};

const EC2: &str = "
fleet: demo
clouds:
  aws: { kind: EC2, region: us-east-1, endpoint: 'http://127.0.0.1:1' }
pools:
  work:
    from: [{ cloud: aws, type: g5.xlarge, image: ubuntu-24.04 }]
    ready: running
";

#[test]
fn mistakes() {
    let user = user(PAIR);
    let files = [
        ("key.yaml", PAIR.replace("count", "cuont")),
        ("twice.yaml", PAIR.replace("count: 2", "count: 2\n    count: 3")),
        ("type.yaml", PAIR.replace("count: 2", "count: many")),
        ("cycle.yaml", PAIR.replace("count: 2", "after: [work]")),
        ("cloud.yaml", PAIR.replace("cloud: local", "cloud: locl")),
        ("huge.yaml", PAIR.replace("count: 2", "count: 100001")),
        ("spot.yaml", PAIR.replace("cloud: local", "cloud: local, spot: true")),
        ("label.yaml", EC2.replace("ready:", "labels: { 'aws:team': x }\n    ready:")),
    ];
    files.iter().for_each(|(name, text)| user.write(name, text));
    let lines: Vec<_> = files.iter().map(|(name, _)| format!("up -f {name}")).collect();
    let others = [
        "up -f absent.yaml",
        "check --json -f key.yaml",
        "init",
        "scale wrok 1",
        "scale work 100001",
        "down dmeo",
        "exec work -- true",
        "orphans --owner me",
        "status --state mysql://me:hunter2@127.0.0.1/remuda",
    ];
    transcript(
        "mistakes",
        &user,
        &lines.iter().map(String::as_str).chain(others).collect::<Vec<_>>(),
    );
    assert!(!user.local_cloud().exists());
}

#[test]
fn missing_credentials_say_where_remuda_looked() {
    let user = user(EC2);
    user.remuda("check --offline").exits(0);
    for command in ["check", "plan", "up --yes"] {
        user.remuda(command).exits(2).says("AWS_ACCESS_KEY_ID").says(".aws/credentials");
    }
    user.remuda("down").exits(0);
}

#[test]
fn a_file_saved_on_windows_works() {
    let user = user("");
    let text =
        format!("\u{feff}{}", PAIR.replace("count: 2", "count: \"1\"").replace('\n', "\r\n"));
    user.write("remuda.yaml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    user.remuda("up").exits(0);
    assert_eq!(user.remuda("logs work-0").stdout, "set up work-0\n");
}

#[test]
fn a_damaged_ledger_is_left_as_it_is_and_nothing_is_created() {
    let user = user(PAIR);
    user.write("ledger.db", "this was a ledger once, and then it was overwritten");
    user.remuda("up --state ledger.db").exits(2).says("it is damaged").says("remuda orphans");
    assert_eq!(fs::read(user.path("ledger.db")).unwrap().len(), 51);
    assert!(!user.local_cloud().exists());
}

/// A limit on the size of files fails writes as a full disk does, and needs no privileges.
#[test]
fn a_ledger_that_cannot_grow_sends_no_create_and_loses_no_record() {
    let user = user(PAIR);
    user.remuda("up").exits(0);
    let script = r#"trap '' XFSZ; ulimit -f 8; "$0" scale work 5"#;
    let mut limited = user.command("sh");
    limited.args(["-c", script, env!("CARGO_BIN_EXE_remuda")]);
    let ran = remuda_testkit::user::Running::start(&mut limited)
        .finish()
        .says("Check that the disk has room");
    assert_ne!(ran.code, 0);
    assert_eq!(fs::read_dir(user.local_cloud().join("nodes")).unwrap().count(), 2);
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);
}

#[test]
fn a_broken_file_does_not_stand_in_the_way_of_down() {
    let user = user(PAIR);
    user.remuda("up").exits(0);
    user.write("remuda.yaml", "fleet: [");
    user.remuda("down").exits(2).says("no file is needed to name a fleet: demo");
    user.remuda("down demo").exits(0);
    user.assert_nothing_local();
}
