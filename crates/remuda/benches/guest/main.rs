//! Remuda beside plain `ssh` on a shared connection, on a real guest with a workdir of 10,000 files.
//!
//! `cargo bench --bench guest`. It needs `labs/guest-image`.

mod fixture;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fixture::{Guest, HOST, NODE, SSH_CONFIG, medians, time};

fn main() {
    let guest = Guest::up(|user| {
        for index in 0..10_000 {
            fs::create_dir_all(user.path(&format!("code/{}", index / 100))).unwrap();
            user.write(&format!("code/{}/{index}.py", index / 100), "print()\n".repeat(100));
        }
        "    workdir: code\n    setup: dpkg -i /opt/lab/rsync.deb\n".into()
    });
    exec(&guest);
    submit(&guest);
    time(&mut guest.remuda(&["down", "--yes"]));
}

fn exec(guest: &Guest) {
    // By its path, since the login shell would run a `true` of its own, and start no program.
    let mut commands = [guest.ssh("/bin/true"), guest.remuda(&["exec", NODE, "--", "/bin/true"])];
    // After a pause, Remuda first tests its connection.
    for (pause, rounds) in [(Duration::ZERO, 101), (Duration::from_secs(3), 11)] {
        let times = medians(rounds, || {
            commands.each_mut().map(|command| {
                sleep(pause);
                time(command)
            })
        });
        report(&format!("`exec` after {pause:?}"), times);
    }
}

/// From an edit of one file until a command has printed that file.
fn submit(guest: &Guest) {
    let mut rsync = guest.user.command("rsync");
    rsync.args(["-a", "-e", &format!("ssh -F {SSH_CONFIG}"), "code/", &format!("{HOST}:copy")]);
    time(&mut rsync);
    let mut edits = 0;
    let mut timed = |run: &mut dyn FnMut() -> Command| {
        // Whatever the last round left running is over by then.
        sleep(Duration::from_secs(3));
        edits += 1;
        guest.user.write("code/7/700.py", format!("{edits}\n"));
        let (began, mut line) = (Instant::now(), String::new());
        let mut printer = run().stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(printer.stdout.take().unwrap());
        output.read_line(&mut line).unwrap();
        let took = began.elapsed();
        assert!(printer.wait().unwrap().success() && line == format!("{edits}\n"), "{line}");
        took
    };
    let times = medians(11, || {
        let plain = timed(&mut || {
            time(&mut rsync);
            guest.ssh("cat copy/7/700.py")
        });
        let job = timed(&mut || {
            let said = guest.remuda(&["job", "submit", "--", "cat", "7/700.py"]).output().unwrap();
            guest.remuda(&["job", "logs", str::from_utf8(&said.stdout).unwrap().trim(), "--follow"])
        });
        [plain, job]
    });
    report("`job submit`", times);
}

fn report(what: &str, [plain, remuda]: [Duration; 2]) {
    println!(
        "{what}: {remuda:.1?} beside {plain:.1?}, {:.2} times",
        remuda.div_duration_f64(plain)
    );
}
