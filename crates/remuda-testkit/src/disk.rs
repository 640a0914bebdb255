//! A small file system that can really fill. Mounting it needs Linux and root.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub struct SmallDisk {
    path: PathBuf,
    filler: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl SmallDisk {
    /// `path` is a new directory in the test's own.
    pub fn mount(path: PathBuf) -> Self {
        fs::create_dir_all(&path).unwrap();
        let mut mount = Command::new("mount");
        let status = mount.args(["-t", "tmpfs", "-o", "size=32m", "tmpfs"]).arg(&path).status();
        assert!(status.unwrap().success(), "cannot mount a tmpfs");
        Self { path, filler: None }
    }

    /// Fills it, and goes on taking whatever becomes free, as a runaway log does.
    pub fn keep_full(&mut self) {
        let mut file = File::create(self.path.join("filler")).unwrap();
        let mut fill = move || while file.write_all(&[1; 4096]).is_ok() {};
        fill();
        let (running, stopped) = mpsc::channel();
        let filler = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
            {
                fill();
            }
        });
        self.filler = Some((running, filler));
    }

    pub fn make_room(&mut self) {
        if let Some((running, filler)) = self.filler.take() {
            drop(running);
            filler.join().unwrap();
            // A test that has failed may have removed its whole directory by now.
            let _ = fs::remove_file(self.path.join("filler"));
        }
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.make_room();
        let _ = Command::new("umount").arg("--lazy").arg(&self.path).status();
    }
}
