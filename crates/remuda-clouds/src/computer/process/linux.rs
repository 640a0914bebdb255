//! The process table as `/proc` shows it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, thread};

use rustix::io::Errno;

use super::{Identity, Process};
use crate::computer::directory::{LOG, MARKER, cannot};

/// The boot's id. Start times count from the boot, so they mean nothing without it.
static BOOT: LazyLock<String> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
});

pub fn all() -> io::Result<Vec<Process>> {
    let mut processes = Vec::new();
    for entry in fs::read_dir("/proc").map_err(cannot("read", Path::new("/proc")))? {
        let entry = entry?;
        let Ok(pid) = entry.file_name().to_string_lossy().parse() else { continue };
        if let Some(process) = inspect(pid)? {
            processes.push(Process { claims: claims(pid), ..process });
        }
    }
    Ok(processes)
}

/// One process, without its claims.
pub fn inspect(pid: u32) -> io::Result<Option<Process>> {
    let path = PathBuf::from(format!("/proc/{pid}/stat"));
    match fs::read(&path) {
        Ok(stat) => Ok(parse(pid, &String::from_utf8_lossy(&stat))),
        Err(error) => match Errno::from_io_error(&error) {
            // It has ended, or it is another user's and hidden.
            Some(Errno::NOENT | Errno::SRCH | Errno::PERM | Errno::ACCESS) => Ok(None),
            _ => Err(cannot("read", &path)(error)),
        },
    }
}

/// A field of a `stat` file, from the third on, by its number in proc(5).
fn stat_field(stat: &str, number: usize) -> Option<&str> {
    // The second field is the program's name, which may hold anything.
    stat.rsplit_once(')')?.1.split_ascii_whitespace().nth(number - 3)
}

fn parse(pid: u32, stat: &str) -> Option<Process> {
    let field = |number| stat_field(stat, number);
    let threads: u32 = field(20)?.parse().ok()?;
    Some(Process {
        identity: Identity { pid, started: format!("{}/{}", *BOOT, field(22)?) },
        parent: field(4)?.parse().ok()?,
        group: field(5)?.parse().ok()?,
        session: field(6)?.parse().ok(),
        // A process whose first thread has ended looks like a zombie, while the others work on.
        zombie: matches!(field(3)?, "Z" | "X") && threads <= 1,
        claims: Vec::new(),
    })
}

/// A process's variables, each ended by a NUL, or `None` if it shows none.
///
/// During an `exec` the file ends early, and then reads as empty until the new program is loaded.
/// That is waited out, or a node's process would seem to have no secrets and no marker.
pub fn environment(pid: u32) -> Option<Vec<u8>> {
    for _ in 0..5000 {
        let mut file = fs::File::open(format!("/proc/{pid}/environ")).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        // An open file stays with its program, so it was read whole if it can still be read.
        if !bytes.is_empty() && file.read_at(&mut [0], 0).ok()? == 1 {
            return Some(bytes);
        }
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let [memory, code, start, end] = [23, 26, 50, 51].map(|number| stat_field(&stat, number));
        let is_loading = memory? != "0" && code? == "0";
        if is_loading {
            thread::sleep(Duration::from_millis(1));
        } else if start == end {
            break;
        }
    }
    None
}

/// The resource directories that a process belongs to. Servers that set their title write over
/// their environment, so where output goes counts too.
fn claims(pid: u32) -> Vec<PathBuf> {
    let environment = environment(pid).unwrap_or_default();
    let marked = (environment.split(|&byte| byte == 0))
        .filter_map(|variable| variable.strip_prefix(MARKER.as_bytes())?.strip_prefix(b"="))
        .map(|directory| PathBuf::from(OsStr::from_bytes(directory)));
    let logging = [1, 2].into_iter().filter_map(|stream| {
        let file = fs::read_link(format!("/proc/{pid}/fd/{stream}")).ok()?;
        let is_log = file.file_name()?.to_str()?.trim_end_matches(" (deleted)") == LOG;
        file.parent().filter(|_| is_log).map(Path::to_owned)
    });
    marked.chain(logging).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(name: &str, state: char, threads: u32) -> String {
        format!("7 ({name}) {state} 4 5 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 991 0 0\n")
    }

    #[test]
    fn a_programs_name_cannot_shift_the_fields() {
        let process = parse(7, &stat("a) Z 1 1 (b", 'S', 1)).unwrap();
        assert_eq!((process.parent, process.group, process.session), (4, 5, Some(6)));
        assert!(process.identity.started.ends_with("/991") && !process.zombie);
    }

    #[test]
    fn a_process_shows_its_variables_and_its_claim_while_it_changes_its_program() {
        let (again, long) = (r#"exec /bin/sh -c "$0" "$0""#, "x".repeat(20_000));
        let mut command = std::process::Command::new("/bin/sh");
        command.args(["-c", again, again]).env("KEY", &long).env(MARKER, "/nodes/a");
        let mut child = command.spawn().unwrap();
        let (identity, key) = (Identity::of_child(&child).unwrap(), ("KEY".to_owned(), long));
        let is_whole = || {
            identity.variables().contains(&key)
                && claims(identity.pid).contains(&PathBuf::from("/nodes/a"))
        };
        let missed = (0..200).filter(|_| !is_whole()).count();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!((missed, identity.variables()), (0, Vec::new()));
    }

    #[test]
    fn a_zombie_is_dead_once_its_last_thread_is() {
        assert!(parse(7, &stat("server", 'Z', 1)).unwrap().zombie);
        assert!(!parse(7, &stat("server", 'Z', 2)).unwrap().zombie);
    }
}
