//! The pool's `env` and `files` on a local node.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use remuda_core::Environment;
use remuda_core::driver::{Boot, CloudError, ErrorKind};
use remuda_core::spec::{File, MaybeSecret, Problem};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::FILES;
use super::variables::Variables;
use crate::computer::directory::{Entry, cannot};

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

/// Fails if a secret cannot be had.
pub fn variables(env: &Env, environment: &Environment) -> Result<Variables, CloudError> {
    let variable = |(name, it): (&String, _)| {
        let found = value(it, environment).map_err(|problem| problem.under(name).under("env"));
        Ok((name.clone(), found.map_err(invalid)?))
    };
    env.iter().map(variable).collect()
}

/// Leaves out a secret that cannot be had.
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

/// Replaces each file in one step.
pub fn place(node: &Entry, contents: &[Content]) -> io::Result<()> {
    contents.iter().try_for_each(|Content { path, mode, text, .. }| {
        let path = node.path.join(FILES).join(path);
        // A volume's link may lead to another filesystem, so the new file starts beside its place.
        let write = |dir: &Path| -> io::Result<()> {
            fs::create_dir_all(dir)?;
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            file.write_all(text.as_bytes())?;
            fs::set_permissions(&file, Permissions::from_mode(*mode))?;
            file.as_file().sync_all()?;
            Ok(file.persist(&path).map(drop)?)
        };
        path.parent().map_or(Ok(()), write).map_err(cannot("write", &path))
    })
}

/// Whether [`place`] would change nothing.
pub fn are_placed(node: &Entry, contents: &[Content]) -> bool {
    contents.iter().all(|Content { path, mode, text, .. }| {
        let path = node.path.join(FILES).join(path);
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o7777 == *mode)
            && fs::read(&path).is_ok_and(|found| found == text.as_bytes())
    })
}
