//! Asks the kernel, not the driver, which processes a test's nodes have, and what they use. Linux only.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

pub struct Process {
    pub pid: i32,
    /// Its arguments and its environment.
    words: String,
}

impl Process {
    pub fn mentions(&self, text: &str) -> bool {
        self.words.contains(text)
    }

    pub fn this_one() -> Self {
        Self { pid: std::process::id() as i32, words: String::new() }
    }

    /// The CPU time of all its threads, in user and kernel mode.
    pub fn cpu_time(&self) -> Duration {
        const TICK: Duration = Duration::from_millis(10);
        let fields = stat(self.pid as u32).unwrap();
        TICK * fields[11..13].iter().map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
    }

    /// The peak of its resident memory.
    pub fn peak_mebibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
    }
}

/// The fields of `/proc/<pid>/stat` from the state on.
pub fn stat(pid: u32) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(')')?.1.split_whitespace().map(String::from).collect())
}

pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|fields| !matches!(&*fields[0], "Z" | "X"))
}

/// A process's arguments and environment. Both read as empty during an `exec`, which is waited out.
fn words(pid: u32) -> Option<String> {
    const EXITING_OR_KERNEL: u32 = 0x4 | 0x20_0000;
    let read = |file| fs::read(format!("/proc/{pid}/{file}")).ok();
    for _ in 0..1000 {
        let (arguments, environment) = (read("cmdline")?, read("environ")?);
        if !arguments.is_empty() && arguments == read("cmdline")? {
            return Some(String::from_utf8_lossy(&[arguments, environment].concat()).into_owned());
        }
        if stat(pid)?[6].parse::<u32>().ok()? & EXITING_OR_KERNEL != 0 {
            break;
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}

/// The processes whose arguments or environment name something in a test's own scratch directory.
pub fn mentioning(directory: &Path) -> Vec<Process> {
    let directory = directory.to_str().unwrap();
    let entries = fs::read_dir("/proc").expect("these tests need Linux's /proc");
    let processes = entries.filter_map(|entry| {
        let pid = entry.ok()?.file_name().to_str()?.parse().ok()?;
        Some(Process { pid, words: words(pid as u32)? })
    });
    processes.filter(|process| process.mentions(directory)).collect()
}

/// Kills the processes that mention a directory, and whatever they start meanwhile.
pub fn kill_all(directory: &Path) {
    for _ in 0..1000 {
        let processes = mentioning(directory);
        if processes.is_empty() {
            return;
        }
        for pid in processes.iter().filter_map(|process| Pid::from_raw(process.pid)) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_is_seen_while_it_changes_its_program() {
        let again = r#"exec sh -c "$0" "$0""#;
        let mut child = Command::new("sh").args(["-c", again, again]).spawn().unwrap();
        let is_seen = || words(child.id()).is_some_and(|words| words.contains(again));
        let missed = (0..300).filter(|_| !is_seen() || !is_alive(child.id())).count();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(missed, 0);
        assert!(!is_alive(child.id()));
    }
}
