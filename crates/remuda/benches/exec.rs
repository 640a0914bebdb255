//! `remuda exec` beside plain `ssh` on a shared connection, on a real guest whose home has 10,000
//! files.
//!
//! `cargo bench --bench exec`. It needs `labs/guest-image`.

mod guest;

use std::time::Duration;

use guest::{Guest, NODE, medians, time};

fn main() {
    let setup = "    setup: mkdir many && cd many && seq 10000 | xargs touch\n";
    let guest = Guest::up(|_| setup.to_owned());
    // The shell has `true` built in, and `exec` runs the program.
    let mut commands =
        [guest.ssh("true"), guest.ssh("/bin/true"), guest.remuda(&["exec", NODE, "--", "true"])];
    // After a pause, Remuda first tests its connection.
    for (pause, rounds) in [(Duration::ZERO, 101), (Duration::from_secs(3), 11)] {
        let [ssh, program, exec] = medians(rounds, || {
            commands.each_mut().map(|command| {
                std::thread::sleep(pause);
                time(command)
            })
        });
        let ratio = exec.as_secs_f64() / ssh.as_secs_f64();
        println!(
            "after {pause:?}: `ssh true` {ssh:.1?}, `ssh /bin/true` {program:.1?}, `exec` {exec:.1?}: {ratio:.2} times the first"
        );
    }
}
