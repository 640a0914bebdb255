//! The files and folders of this computer that a task sends to its nodes.

use std::fs;
use std::path::{Path, PathBuf};

use remuda_core::Environment;
use remuda_core::spec::yaml::{Map, Yaml};

use super::Task;
use crate::notes::Notes;
use crate::source::Place;

/// How many bytes `files` may have in all. They go in the user data, of which EC2 takes 16 KiB.
const ROOM: u64 = 4096;

#[derive(Default)]
pub struct Files {
    workdir: Option<String>,
    entries: Vec<Map>,
    size: u64,
}

/// A path of this computer, as the fleet file will have it.
pub struct Local {
    written: String,
    pub path: PathBuf,
    /// Whether it is named like credentials, as `~/.netrc`, `~/.aws` and `server.pem` are.
    is_private: bool,
}

impl Local {
    /// `base` is where a relative path starts, seen from the current folder.
    pub fn new(name: &str, base: &Path, environment: &Environment) -> Self {
        const WORDS: [&str; 8] =
            ["key", "pem", "rsa", "env", "secret", "secrets", "token", "credentials"];
        let is_hidden = |part: &str| part.starts_with('.') && !matches!(part, "." | "..");
        let last = name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let is_private = name.split('/').any(is_hidden)
            || last.split(['.', '-', '_']).any(|word| WORDS.contains(&word));
        if let Some((rest, home)) = Path::new(name).strip_prefix("~").ok().zip(environment.home()) {
            return Self { written: name.to_owned(), path: home.join(rest), is_private };
        }
        let path: PathBuf = base.join(name).components().collect();
        Self { written: path.to_string_lossy().into_owned(), path, is_private }
    }
}

impl Files {
    pub fn set_workdir(&mut self, folder: Local) {
        self.workdir = Some(folder.written);
    }

    pub fn is_empty(&self) -> bool {
        self.workdir.is_none() && self.entries.is_empty()
    }

    pub(super) fn to_map(&self) -> Map {
        let mut map = Map::default();
        map.offer("workdir", self.workdir.as_ref());
        map.offer("files", Some(self.entries.clone()));
        map
    }
}

impl Task {
    /// Sends a file or a folder to `target`, where a relative path starts in the working folder.
    pub fn send(&mut self, source: Local, target: &str, place: &Place, notes: &Notes) {
        let files = &mut self.files;
        let target = target.strip_prefix("~/").unwrap_or(target);
        let leave_out = |cause: &str| notes.warn(place, format!("this is not sent: {cause}"));
        let Ok(metadata) = fs::metadata(&source.path) else {
            return leave_out("there is no such file or folder here");
        };
        if metadata.is_dir() {
            let is_in_place = matches!(target.trim_end_matches('/'), "." | "~");
            if files.workdir.is_some() || (source.is_private && !is_in_place) {
                return leave_out("a pool has one folder, its `workdir`; list single `files`");
            }
            if !is_in_place {
                let message = format!(
                    "this folder becomes the `workdir`, so its contents are in the working folder \
                     and not in `{target}`; change the commands that look there"
                );
                notes.warn(place, message);
            }
            return files.set_workdir(source);
        }
        if target.starts_with('/') && self.container.get("image").is_some() {
            return leave_out("a container sees only the working folder and volumes");
        }
        let mut entry = Map::default().with("path", target.strip_prefix("./").unwrap_or(target));
        if metadata.is_file() && source.is_private {
            // A secret is not stored in the ledger, or sent in the user data.
            entry.push("content", Map::default().with("file", source.written));
        } else if metadata.is_file()
            && files.size + metadata.len() <= ROOM
            && let Ok(text) = fs::read_to_string(&source.path)
        {
            files.size += metadata.len();
            entry.push("source", source.written);
            entry.push("template", Yaml::bare(false));
            entry.offer("mode", text.starts_with("#!").then_some("0755"));
        } else {
            return leave_out("`files` is for small texts; put it in the `workdir`");
        }
        files.entries.push(entry);
    }
}
