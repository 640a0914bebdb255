//! Ctrl-Z. A command that stopped inside a write would keep a SQLite ledger locked for every fleet.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, thread};

use nix::unistd::{getpgrp, getsid};
use signal_hook::consts::{SIGCONT, SIGSTOP, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

static BEFORE_SUSPENSION: Mutex<Option<Command>> = Mutex::new(None);

/// Has `command` run before the next suspension.
pub fn run_first(command: Command) {
    *BEFORE_SUSPENSION.lock().unwrap_or_else(PoisonError::into_inner) = Some(command);
}

/// Makes SIGTSTP wait for the end of a write.
pub fn only_between_writes() {
    // The group of a session's leader has no shell to resume it, so the kernel ignores its Ctrl-Z.
    // A group that began outside this PID namespace reads as 0, and may well have a shell.
    let group = getpgrp();
    if group.as_raw() == 0 || getsid(None) != Ok(group) {
        // The command still works if the handler cannot be installed.
        let _ = listen();
    }
}

/// Handles SIGTSTP on a thread of its own, so that a busy or blocked command is suspended too.
fn listen() -> io::Result<()> {
    let mut signals = Signals::new::<_, i32>([])?;
    let (handle, latest) = (signals.handle(), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&latest);
    thread::Builder::new().name("suspend".into()).spawn(move || {
        for _ in signals.forever() {
            if let Some(mut command) =
                BEFORE_SUSPENSION.lock().unwrap_or_else(PoisonError::into_inner).take()
            {
                let _ = command.status();
            }
            let seen = Arc::clone(&seen);
            remuda_ledger::between_writes(move || {
                // An `fg` that came in the meantime cancels it.
                if seen.swap(0, Ordering::SeqCst) == SIGTSTP as usize {
                    let _ = low_level::raise(SIGSTOP);
                }
            });
        }
    })?;
    for signal in [SIGCONT, SIGTSTP] {
        flag::register_usize(signal, Arc::clone(&latest), signal as usize)?;
    }
    handle.add_signal(SIGTSTP)
}
