//! A container under real Docker, which a real guest installs, with an image from a real registry.

use std::process::Stdio;

use remuda_testkit::guest::Guests;
use serde_json::json;

use super::{MARKER, Project};

/// Prints facts about where it runs, and exits with 7.
const FACTS: &str = r#"echo "$OF_THE_IMAGE ${PATH%%:*} $PWD $(id -u) $HIDDEN|$1"
cat /setups /etc/app.conf '/my, data/note' /root/.ssh/late
ulimit -l; df -m /dev/shm | awk 'NR == 2 { print $2 }'; cat /proc/1/comm; exit 7"#;

/// Checks bytes, signals and detached processes, from the host.
const STREAMS: &str = r#"
head -c 300000 /dev/urandom >/tmp/bytes
/etc/remuda/enter cat </tmp/bytes | cmp - /tmp/bytes
/etc/remuda/enter sh -c 'setsid sleep 7001 >/dev/null 2>&1 &'
for signal in TERM KILL; do
    /etc/remuda/enter sh -c 'sleep 7002 & wait' &
    until pgrep -fx 'sleep 7002' >/dev/null; do sleep 1; done
    kill -$signal $!
    while pgrep -fx 'sleep 7002' >/dev/null; do sleep 1; done
done
/etc/remuda/enter sh -c 'kill $(ps | awk "/[s]leep 700[1]/ { print \$1 }")'
while pgrep -fx 'sleep 7001' >/dev/null; do sleep 1; done
script -qec '/etc/remuda/enter tty' /dev/null | grep -q /dev/pts/"#;

/// Runs a script outside the container, over plain `ssh`, and returns its stdout.
#[track_caller]
fn on_host(project: &Project, status: i32, script: &str) -> String {
    project.0.write("ssh.conf", project.run(0, &["ssh-config"]));
    let config = std::fs::read_to_string(project.path("ssh.conf")).unwrap();
    let host = config.lines().find_map(|line| line.strip_prefix("Host ")).unwrap();
    let mut ssh = project.0.command("ssh");
    ssh.arg("-F").arg(project.path("ssh.conf")).arg(host.split(' ').next().unwrap());
    let output = ssh.arg(format!("set -e; {script}")).stdin(Stdio::null()).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs labs/guest-image"]
fn a_container_serves_a_guest_through_updates_and_a_stop() {
    let guests = Guests::start();
    let registry = json!({ "text": include_str!("registry.sh") });
    let keys = format!("{}    cloud_init: {registry}\n", include_str!("container.yaml"));
    let file = guests.fleet_file("f", "work") + &keys;
    let project = Project::new(&file);
    std::fs::create_dir(project.path("code")).unwrap();
    project.0.write("code/version", "1\n");
    let mut said = project.run(0, &["up", "--verbose"]);
    let host = |status: i32, script: &str| on_host(&project, status, script);
    let inside = |script: &str| host(0, &format!("/etc/remuda/enter {script}"));

    host(0, "sudo sh -c 'echo late >/root/.ssh/late'");
    let facts =
        remuda_bootstrap::shell::line(["/etc/remuda/enter", "sh", "-c", FACTS, "sh", "- '"]);
    let expected = format!(
        "yes /of/the/image /home/debian 0 {MARKER}|- '\nwork-0\nconf\nnote\nlate\nunlimited\n1024\ndocker-init\n"
    );
    assert_eq!(host(7, &facts), expected);
    host(0, STREAMS);

    project.0.write("code/version", "2\n");
    let script = "cat /setups version; echo $HIDDEN; echo made >/made; exit 3";
    said += &project.run(0, &["job", "submit", "--output", "/made", "--", "sh", "-c", script]);
    said += &project.run(3, &["job", "wait", "1"]);
    let masked = "*".repeat(MARKER.len());
    assert_eq!(project.run(0, &["job", "logs", "1"]), format!("work-0\n2\n{masked}\n"));
    project.run(0, &["job", "fetch", "1", "got"]);
    assert_eq!(std::fs::read_to_string(project.path("got/rank-0/made")).unwrap(), "made\n");
    assert_eq!(project.run(0, &["exec", "work-0", "--", "cat", "/setups"]), "work-0\n");

    inside("sh -c 'setsid sleep 7003 >/dev/null 2>&1 &'");
    project.0.write("remuda.yaml", file.replace("MODE: a", "MODE: b"));
    said += &project.run(0, &["up"]);
    assert_eq!(inside("cat /setups"), "work-0\nwork-0\n");
    assert_eq!(host(0, "pgrep -cfx 'sleep 7003'; pgrep -cfx 'sleep 7000'"), "1\n1\n");

    project.0.write("remuda.yaml", file.replace("shm_size: 1GB", "shm_size: 2GB"));
    said += &project.run(0, &["up"]);
    assert_eq!(inside("cat /setups"), "work-0\n");
    let former = "sudo docker cp $(sudo docker ps -aqf status=exited):/setups - | tar -xO";
    assert_eq!(host(0, former), "work-0\nwork-0\n");

    inside(
        r#"sh -c 'setsid sh -c "$0" >/dev/null 2>&1 &' 'trap "echo saved >/saved" TERM; sleep 7004 & wait'"#,
    );
    said += &(project.run(0, &["stop"]) + &project.run(0, &["start"]));
    assert_eq!(inside("cat /setups /saved '/my, data/note'"), "work-0\nsaved\nnote\n");
    said += &project.run(0, &["logs", "work-0"]);
    assert!(
        said.contains("==> setup\nit is ********\n") && said.contains("start was ended"),
        "{said}"
    );

    host(0, "sudo docker kill remuda");
    let health = remuda_bootstrap::node::command_line(&remuda_bootstrap::node::health(&[], &[]));
    assert!(host(1, &health).starts_with("the container does not run"));
    said += &project.run(0, &["down"]);
    assert!(guests.processes().is_empty());
    project.assert_no_marker(&said);
}
