//! A fleet of one real guest, and a shared `ssh` connection to it to compare Remuda with.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use remuda_testkit::guest::Guests;
use remuda_testkit::user::User;

/// The guest's name for Remuda.
pub const NODE: &str = "work-0";
/// The guest's name in [`SSH_CONFIG`].
pub const HOST: &str = "bench-work-0";
/// The file for `ssh -F`, in the user's folder.
pub const SSH_CONFIG: &str = "ssh_config";

pub struct Guest {
    pub user: User,
    _guests: Guests,
}

impl Guest {
    /// Boots the guest. `prepare` fills the user's folder, and returns further keys of the pool,
    /// indented by four spaces.
    pub fn up(prepare: impl FnOnce(&User) -> String) -> Self {
        let (guests, mut user) = (Guests::start(), User::new(env!("CARGO_BIN_EXE_remuda")));
        user.variables.remove("REMUDA_KEEPER");
        let file = guests.fleet_file("bench", "work") + "    timeout: 30m\n" + &prepare(&user);
        user.write("remuda.yaml", file);
        let guest = Self { user, _guests: guests };
        time(&mut guest.remuda(&["up", "--yes"]));
        let socket = guest.user.path("master");
        let sharing = format!("ControlPath {}\nControlPersist yes\n", socket.display());
        let hosts = guest.user.remuda("ssh-config").exits(0).stdout;
        guest.user.write(SSH_CONFIG, sharing + &hosts);
        time(guest.user.command("ssh").args(["-F", SSH_CONFIG, "-MN", HOST]));
        guest
    }

    pub fn remuda(&self, args: &[&str]) -> Command {
        let mut command = self.user.command(env!("CARGO_BIN_EXE_remuda"));
        command.args(args);
        command
    }

    /// Plain `ssh`, on its shared connection.
    pub fn ssh(&self, line: &str) -> Command {
        let mut command = self.user.command("ssh");
        command.args(["-F", SSH_CONFIG, HOST, line]);
        command
    }
}

/// How long a command takes. Panics if it fails.
pub fn time(command: &mut Command) -> Duration {
    let began = Instant::now();
    let status = command.stdout(Stdio::null()).status().unwrap();
    assert!(status.success(), "{command:?}: {status}");
    began.elapsed()
}

/// The median of each of `N` measurements, which take turns.
pub fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> [Duration; N],
) -> [Duration; N] {
    let rounds = Vec::from_iter((0..rounds).map(|_| round()));
    std::array::from_fn(|which| {
        let mut times = Vec::from_iter(rounds.iter().map(|round| round[which]));
        times.sort();
        times[times.len() / 2]
    })
}
