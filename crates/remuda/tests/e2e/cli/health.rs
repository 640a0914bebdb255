//! Nodes that were ready, and stop being fit for work.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;

use remuda_testkit::user::{User, eventually};
use rustix::process::Signal;

use super::{ids, up, user};

fn fleet(keys: &str) -> String {
    format!("fleet: demo\npools:\n  work:\n    from: [{{ cloud: local }}]\n    {keys}\n")
}

/// The node is unhealthy while there is a file `broken`, and is not replaced for that.
fn breaks_and_recovers(user: &User, reason: &str) {
    let before = ids(user);
    user.write("broken", "");
    eventually("the fault to show", || user.states() == ["work-0 unhealthy"]);
    let failed = user.remuda("up").exits(1).says(reason);
    assert!(failed.stdout.contains("unhealthy") && failed.stdout.contains(reason), "{failed}");
    assert!(user.remuda("events --json").stdout.contains("node_unhealthy"));

    fs::remove_file(user.path("broken")).unwrap();
    eventually("the recovery", || user.states() == ["work-0 ready"]);
    user.remuda("up").exits(0);
    assert_eq!(ids(user), before);
}

#[test]
fn a_start_that_keeps_crashing_is_unhealthy_until_it_stops_that() {
    let start = r#"start: until [ -e "$HOME/broken" ]; do sleep 0.05; done; exit 9"#;
    breaks_and_recovers(&up(&fleet(start)), "`start`");
}

#[test]
fn a_service_that_fails_its_check_is_unhealthy_until_it_passes() {
    let ready = r#"ready: { command: 'if [ -e "$HOME/broken" ]; then echo stuck; false; fi' }"#;
    breaks_and_recovers(&up(&fleet(ready)), "stuck");
}

#[test]
fn watch_tells_of_a_fault_once_though_its_log_grows_and_of_the_recovery() {
    let check = r#"[ ! -e "$HOME/broken" ] || { echo $$; echo >> "$HOME/failures"; false; }"#;
    let user = user(&fleet(&format!("ready: {{ command: '{check}' }}")));
    let watch = user.start(&["up", "--watch", "--interval", "100ms"]);
    watch.wait_for("Watching");
    user.write("broken", "");
    // Each pass checks three times, so two have ended.
    eventually("a third pass", || fs::read(user.path("failures")).is_ok_and(|it| it.len() > 6));
    fs::remove_file(user.path("broken")).unwrap();
    watch.wait_for("healthy again");
    watch.signal(Signal::TERM);
    assert_eq!(watch.finish().stderr.matches("has 0 of 1 nodes ready").count(), 1);
}

#[test]
fn a_service_that_hangs_is_not_ready_and_recovers() {
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", service.local_addr().unwrap());
    let user = user(&fleet(&format!("ready: {{ http: '{url}' }}")));
    let broken = user.path("broken");
    std::thread::spawn(move || {
        let mut unanswered = Vec::new();
        for mut stream in service.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            match broken.exists() {
                true => unanswered.push(stream),
                false => _ = stream.write_all(b"HTTP/1.1 204 OK\r\nconnection: close\r\n\r\n"),
            }
        }
    });
    user.remuda("up").exits(0);
    let before = ids(&user);

    user.write("broken", "");
    let (status, up) = (user.start(&["status", "--json"]), user.start(&["up", "--json"]));
    let node = status.finish().exits(0).json()["nodes"][0].clone();
    assert!(node["state"] != "ready" && node["reason"].is_string(), "{node}");
    assert_eq!(up.finish().exits(1).json()["nodes"][0]["state"], "unhealthy");

    fs::remove_file(user.path("broken")).unwrap();
    user.remuda("up").exits(0);
    assert_eq!(ids(&user), before);
}
