//! A workdir and jobs on a real guest, with its own users and paths. A boot is slow, so it is one test.

use std::fs;
use std::os::unix::fs::symlink;

use remuda_testkit::guest::{Guests, LOGIN};
use remuda_testkit::user::User;
use rustix::process::Signal;

use super::{await_log, finish, put, read, submit};

#[test]
#[ignore = "needs labs/guest-image"]
fn a_job_outlives_its_client_and_its_results_outlive_the_guest() {
    let (guests, mut user) = (Guests::start(), User::new(env!("CARGO_BIN_EXE_remuda")));
    user.set([("TOKEN", "hush-hush")]);
    let keys = "    timeout: 30m\n    workdir: code\n    env: { TOKEN: { env: TOKEN } }\n    setup: cat version >>seen\n";
    user.write("remuda.yaml", guests.fleet_file("trial", "work") + keys);
    put(&user, "code/version", "1\n");
    put(&user, "code/-it's a\nname/x", "odd\n");
    symlink("version", user.path("code/link")).unwrap();
    let on_guest =
        |script: &str| user.run(&["exec", "work-0", "--", "sh", "-ec", script]).exits(0).stdout;
    user.slowly("up --yes").exits(0);
    put(&user, "code/version", "2\n");
    user.slowly("up --yes").exits(0);
    assert_eq!(on_guest("cat seen; stat -c %U version"), format!("1\n2\n{LOGIN}\n"));

    // A reboot ends a job's attempt, and it starts again.
    let first =
        submit(&user, "", "echo $REMUDA_ATTEMPT; sync; [ $REMUDA_ATTEMPT = 2 ] || sleep 9000");
    await_log(&user, &first, "1\n");
    on_guest("sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot");
    user.slowly(&format!("job wait {first}")).exits(0);
    assert_eq!(finish(&user, &first, 0), "1\n2\n");

    put(&user, "code/version", "3\n");
    let script = "id -un; echo $TOKEN; cat link ./-*/x; until [ -e go ]; do sleep 1; done
        mkdir out; echo model >out/model; echo root | sudo tee /var/tmp/o >/dev/null; echo the end; exit 5";
    let id = submit(&user, "--output out --output /var/tmp/o", script);
    let clients =
        [user.start(&["job", "logs", &id, "--follow"]), user.start(&["job", "wait", &id])];
    await_log(&user, &id, "odd\n");
    for client in clients {
        client.signal(Signal::KILL);
        client.finish();
    }
    // With plain `ssh`, so that no Remuda runs from here until the job has ended.
    user.write("ssh_config", user.remuda("ssh-config").exits(0).stdout);
    let ended =
        format!("touch go; until grep -q exited .remuda/jobs/{id}.*/status; do sleep 1; done");
    assert!(
        user.command("ssh")
            .args(["-F", "ssh_config", "trial-work-0", &ended])
            .status()
            .unwrap()
            .success()
    );
    user.slowly("down --yes").exits(0);
    assert!(guests.processes().is_empty() && guests.folders("guests").is_empty());

    assert_eq!(finish(&user, &id, 5), format!("{LOGIN}\n*********\n3\nodd\nthe end\n"));
    user.run(&["job", "fetch", &id, "got"]).exits(0);
    assert_eq!(
        read(&user, "got/rank-0/out/model") + &read(&user, "got/rank-0/var/tmp/o"),
        "model\nroot\n"
    );
    assert_eq!(fs::read_dir(user.path("got/rank-0")).unwrap().count(), 2);
}
