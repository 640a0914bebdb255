//! What needs a real node: root, sudo, and its own /etc. One guest boots, since that is slow.

use std::io::{Read, Write};
use std::net::TcpStream;

use remuda_testkit::guest::Guests;
use remuda_testkit::processes;
use remuda_testkit::user::{User, eventually};

use super::Streaming;

const POOL: &str = r#"    timeout: 30m
    env: { TOKEN: { env: TOKEN } }
    setup: |
      groupadd crew && usermod -aG crew debian
      echo "Host mine" >.ssh/config
      until ssh "$REMUDA_PRIVATE_IP" true; do sleep 1; done
      echo "root reaches $(ssh "$REMUDA_PRIVATE_IP" whoami) with $TOKEN"
    ready: { command: id -Gn | grep -w crew }
"#;

#[test]
#[ignore = "needs labs/guest-image"]
fn a_guest_is_worked_on_over_one_connection() {
    let (guests, mut user) = (Guests::start(), User::new(env!("CARGO_BIN_EXE_remuda")));
    user.set([("TOKEN", "marker-5ecret")]);
    user.write("remuda.yaml", guests.fleet_file("f", "work") + POOL);
    user.slowly("up --yes").exits(0);

    a_log_is_tailed_and_followed(&user);
    a_port_on_either_address_is_forwarded(&user);
    what_root_has_made_is_claimed(&user);
    a_command_under_sudo_ends_with_its_client(&user);
    peers_and_commands_land_in_the_container(&user);

    let masters = || processes::mentioning(&user.path("remuda-ssh")).len();
    assert_eq!(masters(), 1);
    user.remuda("down --yes").exits(0);
    eventually("the master to end", || masters() == 0);
}

#[track_caller]
fn sh(user: &User, script: &str) -> String {
    user.run(&["exec", "work-0", "--", "sh", "-ec", script]).exits(0).stdout
}

fn a_log_is_tailed_and_followed(user: &User) {
    let last = "root reaches root with ********";
    assert_eq!(user.remuda("logs work --tail 1").exits(0).stdout, format!("{last}\n"));
    let mut following = Streaming::start(user, "logs work --follow --tail 1");
    assert_eq!(following.line(), last);
    sh(user, "(printf 'new marker-'; sleep 2; echo 5ecret) | sudo tee -a /var/log/remuda.log");
    assert_eq!(following.line(), "new ********");
    following.interrupt();
    eventually("the follower to end", || sh(user, "pgrep -f ' 1 [f]ollow$' || true").is_empty());
}

fn a_port_on_either_address_is_forwarded(user: &User) {
    sh(
        user,
        r#"mkdir site; cd site; echo served >page
        for place in "127.0.0.1 8001" "$REMUDA_PRIVATE_IP 8002"; do
            python3 -m http.server --bind $place >/dev/null 2>&1 &
            until curl -s "${place% *}:${place#* }" >/dev/null; do sleep 1; done
        done"#,
    );
    let mut forward = Streaming::start(user, "forward work 0:8001 0:8002 0:8003");
    for is_served in [true, true, false] {
        let line = forward.line();
        let mut client = TcpStream::connect(line.split_once(' ').unwrap().0).unwrap();
        let mut reply = String::new();
        client.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
        let _ = client.read_to_string(&mut reply);
        assert_eq!(reply.ends_with("\r\n\r\nserved\n"), is_served, "{line}: {reply}");
    }
    forward.interrupt();
}

fn what_root_has_made_is_claimed(user: &User) {
    sh(user, "sudo install -m 600 /etc/hostname private");
    assert_eq!(sh(user, "cat private"), "f-work-0\n");
}

fn a_command_under_sudo_ends_with_its_client(user: &User) {
    user.write("job", "echo $$; exec sleep 600 >/dev/null");
    user.remuda("cp job work:").exits(0);
    let mut job = Streaming::start(user, "exec work-0 -- sudo sh job");
    let is_running = format!("ls /proc | grep -x {} || true", job.line());
    job.interrupt();
    eventually("the command to end", || sh(user, &is_running).is_empty());
}

/// The guest is its own peer, since guests cannot reach each other.
fn peers_and_commands_land_in_the_container(user: &User) {
    let peer = r#"ssh "$REMUDA_PRIVATE_IP" 'echo "$(whoami) ${INSIDE-outside}"'"#;
    let files = r#"scp -q job "$REMUDA_PRIVATE_IP:copy"; cmp job copy; cat .ssh/config
        ls .ssh/known_hosts 2>/dev/null || true"#;
    assert_eq!(sh(user, &format!("{peer}; {files}")), "debian outside\nHost mine\n");

    user.write("enter", "#!/bin/sh\nINSIDE=inside exec \"$@\"\n");
    user.remuda("cp enter work:").exits(0);
    sh(user, "sudo install enter /etc/remuda/enter");
    assert_eq!(sh(user, &format!("echo $INSIDE; {peer}")), "inside\ndebian inside\n");
    assert_eq!(user.remuda("ssh work -- printenv INSIDE").exits(0).stdout, "inside\n");
}
