//! The process table as `ps` shows it, for systems without `/proc`.
//!
//! It shows no claims, so a node's processes are its supervisor's group and their descendants.

use std::io;
use std::path::Path;
use std::process::Command;

use super::{Identity, Process};
use crate::computer::directory::cannot;

pub fn all() -> io::Result<Vec<Process>> {
    let processes = ps(&["-A"])?;
    if processes.is_empty() {
        return Err(io::Error::other("`ps` lists no process"));
    }
    Ok(processes)
}

pub fn inspect(pid: u32) -> io::Result<Option<Process>> {
    Ok(ps(&["-p", &pid.to_string()])?.pop())
}

/// `ps` cannot show where one variable ends and the next begins.
#[cfg(not(target_os = "linux"))]
pub fn environment(_pid: u32) -> Option<Vec<u8>> {
    None
}

fn ps(selection: &[&str]) -> io::Result<Vec<Process>> {
    let program = Path::new("/bin/ps");
    let columns = ["pid=", "ppid=", "pgid=", "stat=", "lstart="].map(|column| ["-o", column]);
    let mut command = Command::new(program);
    // Start times are compared as text, so they must not follow the user's locale or zone.
    command.env_clear().env("TZ", "UTC").args(selection).args(columns.as_flattened());
    let output = command.output().map_err(cannot("run", program))?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<Process> {
    let fields: Vec<_> = line.split_ascii_whitespace().collect();
    let [pid, parent, group, state, started @ ..] = fields.as_slice() else { return None };
    Some(Process {
        identity: Identity { pid: pid.parse().ok()?, started: started.join(" ") },
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        session: None,
        zombie: state.starts_with('Z'),
        claims: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_a_process() {
        let process = parse("  412     1   400 Z+   Fri Dec  4 09:05:01 2026    ").unwrap();
        assert_eq!((process.identity.pid, process.parent, process.group), (412, 1, 400));
        assert_eq!(process.identity.started, "Fri Dec 4 09:05:01 2026");
        assert!(process.zombie);
    }

    #[test]
    #[cfg_attr(target_os = "linux", ignore = "needs /bin/ps")]
    fn the_real_ps_shows_this_process() {
        let own = inspect(std::process::id()).unwrap().unwrap();
        assert_eq!(own.parent, std::os::unix::process::parent_id());
        assert!(all().unwrap().iter().any(|process| process.identity == own.identity));
    }
}
