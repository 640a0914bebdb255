//! The pool's `env` and `files` on a local node.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::Boot;
use remuda_core::spec::{File, MaybeSecret, Problem};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::variables::Variables;
use super::{FILES, masks};
use crate::computer::directory::{Entry, cannot};

/// The digest of the content that each of the pool's files was last given.
const PLACED: &str = "placed.json";

type Env = BTreeMap<String, MaybeSecret>;

/// A file for a node's working directory.
#[derive(Clone, Serialize, Deserialize)]
pub struct Content {
    path: PathBuf,
    mode: u32,
    pub text: String,
    pub is_secret: bool,
}

fn invalid(problem: Problem) -> CloudError {
    CloudError::new(ErrorKind::Invalid, problem.to_string())
}

fn value(value: &MaybeSecret, environment: &Environment) -> Result<String, Problem> {
    match value {
        MaybeSecret::Text(text) => Ok(text.clone()),
        MaybeSecret::Secret(secret) => Ok(secret.for_node(environment)?.expose_secret().into()),
    }
}

/// The values of a pool's `env`. It fails if a secret cannot be read.
pub fn variables(env: &Env, environment: &Environment) -> Result<Variables, CloudError> {
    let variable = |(name, it): (&String, _)| {
        let found = value(it, environment).map_err(|problem| problem.under(name).under("env"));
        Ok((name.clone(), found.map_err(invalid)?))
    };
    env.iter().map(variable).collect()
}

/// The values of a pool's `env`, without any secret that cannot be read.
pub fn known_variables(env: &Env, environment: &Environment) -> Variables {
    env.iter().filter_map(|(name, it)| Some((name.clone(), value(it, environment).ok()?))).collect()
}

pub fn files(boot: &Boot, environment: &Environment) -> Result<Vec<Content>, CloudError> {
    let content = |file: &File| {
        let text = match &file.content {
            Some(MaybeSecret::Secret(secret)) => {
                secret.for_file(environment).map_err(invalid)?.expose_secret().into()
            }
            Some(MaybeSecret::Text(text)) => text.clone(),
            None => String::new(),
        };
        let is_secret = matches!(file.content, Some(MaybeSecret::Secret(_)));
        let mode = file.permissions().unwrap_or(0o600);
        Ok(Content { path: PathBuf::from(&file.path), mode, text, is_secret })
    };
    boot.files.iter().map(content).collect()
}

impl Content {
    fn path_on(&self, node: &Entry) -> PathBuf {
        node.path.join(FILES).join(&self.path)
    }

    fn digest(&self, node: &Entry) -> String {
        masks::digest(node, self.text.as_bytes())
    }

    /// Replaces the file in one step.
    fn write(&self, path: &Path) -> io::Result<()> {
        // A volume's link may lead to another filesystem, so the new file starts beside its place.
        let Some(dir) = path.parent() else { return Ok(()) };
        fs::create_dir_all(dir)?;
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(self.text.as_bytes())?;
        fs::set_permissions(&file, Permissions::from_mode(self.mode))?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}

/// Writes the files that are missing or have new content. The others keep the edits made to them.
pub fn place(node: &Entry, contents: &[Content]) -> io::Result<()> {
    let mut placed: BTreeMap<PathBuf, String> = node.load(PLACED)?.unwrap_or_default();
    let (same, due): (Vec<_>, Vec<_>) = contents.iter().partition(|file| {
        placed.get(&file.path) == Some(&file.digest(node)) && file.path_on(node).exists()
    });
    // After a crash, a file that was due may hold either content.
    placed.retain(|path, _| due.iter().all(|file| file.path != *path));
    node.store(PLACED, &placed)?;
    for file in due {
        let path = file.path_on(node);
        file.write(&path).map_err(cannot("write", &path))?;
        placed.insert(file.path.clone(), file.digest(node));
    }
    node.store(PLACED, &placed)?;
    for file in same {
        let (path, mode) = (file.path_on(node), Permissions::from_mode(file.mode));
        if !path.is_symlink() {
            fs::set_permissions(&path, mode).map_err(cannot("write", &path))?;
        }
    }
    Ok(())
}

/// Copies each file that differs, on a node of an earlier release. That did not record what it
/// placed, so the file may have been edited.
pub fn keep_possible_edits(node: &Entry, contents: &[Content]) -> io::Result<()> {
    if node.has(PLACED)? {
        return Ok(());
    }
    for file in contents {
        let path = file.path_on(node);
        if fs::read(&path).is_ok_and(|found| found != file.text.as_bytes()) {
            let copy = path.with_added_extension("before-update");
            fs::copy(&path, &copy).map_err(cannot("write", &copy))?;
        }
    }
    Ok(())
}

/// Whether each file has its content and its mode.
pub fn are_placed(node: &Entry, contents: &[Content]) -> bool {
    contents.iter().all(|content @ Content { mode, text, .. }| {
        let path = content.path_on(node);
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o7777 == *mode)
            && fs::read(&path).is_ok_and(|found| found == text.as_bytes())
    })
}
