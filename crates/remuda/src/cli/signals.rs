//! Ctrl-C, SIGTERM, and the SIGHUP of a terminal that is closed.

use std::io;

use remuda_engine::Interrupt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// The first signal asks for a rollback, and the second for an exit.
pub fn listen() -> io::Result<watch::Receiver<Interrupt>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = (!ignores_hangups()).then(|| signal(SignalKind::hangup())).transpose()?;
    let (sender, receiver) = watch::channel(Interrupt::None);
    tokio::spawn(async move {
        for level in [Interrupt::RollBack, Interrupt::Abort] {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                // A hangup never aborts: both the kernel and the shell send one, and nobody is left
                // to clean up after an exit.
                Some(()) = async { hangup.as_mut()?.recv().await }, if level == Interrupt::RollBack => {}
            }
            sender.send_replace(level);
        }
    });
    Ok(receiver)
}

/// Whether SIGHUP is ignored, as under `nohup`. It is the lowest bit of the mask.
#[cfg(target_os = "linux")]
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).is_some_and(|it| it & 1 == 1)
}

/// Whether SIGHUP is ignored, as under `nohup`. It asks a child, which inherits that, since safe
/// Rust has no other way to read it.
#[cfg(not(target_os = "linux"))]
fn ignores_hangups() -> bool {
    use std::process::{Command, Stdio};

    let mut probe = Command::new("/bin/sh");
    probe.args(["-c", "kill -HUP $$"]).stdin(Stdio::null()).stdout(Stdio::null());
    probe.stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// Turns the first interrupt into a suspension, for a loop that is expected to be started again.
pub fn without_rollback(interrupts: watch::Receiver<Interrupt>) -> watch::Receiver<Interrupt> {
    let (sender, receiver) = watch::channel(Interrupt::None);
    tokio::spawn(async move {
        reached(interrupts, Interrupt::RollBack).await;
        sender.send_replace(Interrupt::Suspend);
    });
    receiver
}

/// Completes once an interrupt of at least this level has come.
pub async fn reached(mut interrupts: watch::Receiver<Interrupt>, level: Interrupt) {
    if interrupts.wait_for(|interrupt| *interrupt >= level).await.is_err() {
        std::future::pending().await
    }
}
