//! From a file to a checked fleet that needs no file any more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::AdmissionPolicy;
use super::config::Config;
use super::kinds::Opened;
use crate::Environment;
use crate::driver::{BlueprintRequest, CloudKind, Permission};
use crate::spec::decode::decode_value;
use crate::spec::document::Document;
use crate::spec::error::{Fault, RECEIVED};
use crate::spec::validate::{check_cloud, undefined_cloud};
use crate::spec::{
    Cloud, File, Fleet, LoadError, MaybeSecret, Pool, Problem, Ready, Text, Workdir, text,
};

/// The name, and the kind, of the cloud that needs no entry.
const LOCAL: &str = "local";

/// Reads fleet files. It calls no cloud and needs no credentials.
///
/// A loaded fleet stands alone: it holds every cloud that it uses and the text of its files,
/// and refers to secrets only by variable or by absolute path.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    pub kinds: &'a [CloudKind],
    pub environment: &'a Environment,
}

impl Loader<'_> {
    pub fn load(&self, path: &Path) -> Result<Fleet, LoadError> {
        self.load_with_vars(path, &[])
    }

    /// Loads a file with other values for some of its `vars`.
    pub fn load_with_vars(
        &self,
        path: &Path,
        vars: &[(String, String)],
    ) -> Result<Fleet, LoadError> {
        let not_found = || LoadError::not_found(&path.display().to_string());
        self.fleet(&Document::read(path)?.ok_or_else(not_found)?, vars, None)
    }

    /// Reads a file's keys and clouds, but does not check its pools. That is enough to name a fleet
    /// that is up, even when nothing could be launched from the file any more.
    pub fn load_unchecked(&self, path: &Path) -> Result<Fleet, LoadError> {
        let not_found = || LoadError::not_found(&path.display().to_string());
        let document = Document::read(path)?.ok_or_else(not_found)?;
        let mut fleet = read_keys(&document).map_err(|problem| document.error(problem))?;
        self.gather_clouds(&mut fleet, &document, &Config::load(self.environment)?)?;
        Ok(fleet)
    }

    /// Loads a fleet from text. `name` is for messages, and `dir` is what the names of files are
    /// relative to.
    pub fn parse(&self, text: &str, name: &str, dir: &Path) -> Result<Fleet, LoadError> {
        text::check_size(text.len()).map_err(|problem| Fault::from(problem).in_file(name))?;
        self.fleet(&Document::parse(text, name, dir)?, &[], None)
    }

    /// Loads a file that somebody else has sent. Nothing that `policy` forbids is opened.
    pub fn receive(&self, bytes: &[u8], policy: &AdmissionPolicy) -> Result<Fleet, LoadError> {
        let text = text::check_size(bytes.len()).map_err(Fault::from);
        let text =
            text.and_then(|()| text::from_bytes(bytes)).map_err(|it| it.in_file(RECEIVED))?;
        self.fleet(&Document::parse(&text, RECEIVED, Path::new("."))?, &[], Some(policy))
    }

    /// The clouds of the user's configuration file.
    pub fn configured_clouds(&self) -> Result<BTreeMap<String, Cloud>, LoadError> {
        let config = Config::load(self.environment)?;
        let mut clouds = config.clouds.clone();
        for (name, cloud) in &mut clouds {
            self.open(name, cloud, &config.document, &config)?;
        }
        Ok(clouds)
    }

    /// The configured clouds, and `local`.
    pub fn clouds_with_local(&self) -> Result<BTreeMap<String, Cloud>, LoadError> {
        let mut clouds = self.configured_clouds()?;
        clouds.entry(LOCAL.to_owned()).or_insert_with(local);
        Ok(clouds)
    }

    /// The clouds that a fleet can name under this policy.
    pub fn clouds_within(
        &self,
        policy: &AdmissionPolicy,
    ) -> Result<BTreeMap<String, Cloud>, LoadError> {
        match policy.0.contains(&Permission::Local) {
            true => self.clouds_with_local(),
            false => self.configured_clouds(),
        }
    }

    fn fleet(
        &self,
        document: &Document,
        vars: &[(String, String)],
        policy: Option<&AdmissionPolicy>,
    ) -> Result<Fleet, LoadError> {
        let located = |problem| document.error(problem);
        let mut fleet = read_keys(document).map_err(located)?;
        fleet.set_vars(vars).map_err(located)?;
        let config = Config::load(self.environment)?;
        policy.map_or(Ok(()), |it| it.check(&fleet, &config)).map_err(located)?;
        let clouds = self.gather_clouds(&mut fleet, document, &config)?;
        policy.map_or(Ok(()), |it| it.check_kinds(&fleet, self.kinds)).map_err(located)?;
        for (name, pool) in &mut fleet.pools {
            let completed = self.complete(pool, &document.dir, &config);
            completed.map_err(|problem| located(problem.within("pools", name)))?;
        }
        for job in fleet.jobs.values_mut() {
            job.run = job.run.replace("\r\n", "\n");
        }
        fleet.validate().and_then(|()| check_placements(&fleet, &clouds)).map_err(located)?;
        fleet.check_jobs_fit().map_err(located)?;
        Ok(fleet)
    }

    /// Opens the file's clouds, and adds those that it uses without defining them.
    fn gather_clouds(
        &self,
        fleet: &mut Fleet,
        document: &Document,
        config: &Config<'_>,
    ) -> Result<BTreeMap<String, Opened>, LoadError> {
        let mut opened = BTreeMap::new();
        for (name, cloud) in &mut fleet.clouds {
            opened.insert(name.clone(), self.open(name, cloud, document, config)?);
        }
        for (pool_name, pool) in &fleet.pools {
            for (position, name) in pool.from.iter().map(|placement| &placement.cloud).enumerate() {
                let (mut cloud, source) = match config.clouds.get(name) {
                    _ if opened.contains_key(name) => continue,
                    Some(cloud) => (cloud.clone(), &config.document),
                    None if name == LOCAL => (local(), document),
                    None => {
                        let known = fleet.clouds.keys().chain(config.clouds.keys());
                        let problem =
                            undefined_cloud(name, known.map(|name| &**name).chain([LOCAL]));
                        let problem = problem.within("from", position).within("pools", pool_name);
                        return Err(document.error(problem));
                    }
                };
                opened.insert(name.clone(), self.open(name, &mut cloud, source, config)?);
                fleet.clouds.insert(name.clone(), cloud);
            }
        }
        Ok(opened)
    }

    fn open(
        &self,
        name: &str,
        cloud: &mut Cloud,
        source: &Document,
        config: &Config<'_>,
    ) -> Result<Opened, LoadError> {
        check_cloud(name, cloud)
            .and_then(|()| config.resolve(&mut cloud.options, &source.dir))
            .and_then(|()| Opened::new(cloud, self.kinds, self.environment))
            .map_err(|problem| source.error(problem.within("clouds", name)))
    }

    /// Inlines the files and resolves the secrets that a pool refers to, and fixes its scripts'
    /// line ends.
    fn complete(&self, pool: &mut Pool, dir: &Path, config: &Config<'_>) -> Result<(), Problem> {
        for (position, placement) in pool.from.iter_mut().enumerate() {
            let resolved = config.resolve(&mut placement.options, dir);
            resolved.map_err(|problem| problem.within("from", position))?;
        }
        self.inline_files(pool, dir)?;
        if let Some(path) = &mut pool.ssh.identity_file {
            let located = text::locate(path, dir, self.environment);
            *path = located.map_err(|problem| problem.within("ssh", "identity_file"))?;
        }
        for place in pool.secrets() {
            *place.value =
                config.follow(place.value, dir).map_err(|problem| place.locate(problem))?;
        }
        let check = if let Ready::Command(script) = &mut pool.ready { Some(script) } else { None };
        for script in [pool.setup.as_mut(), pool.start.as_mut(), check].into_iter().flatten() {
            *script = script.replace("\r\n", "\n");
        }
        Ok(())
    }

    pub(super) fn inline_files(&self, pool: &mut Pool, dir: &Path) -> Result<(), Problem> {
        if let Some(Workdir { folder, snapshot: None }) = &mut pool.workdir {
            *folder = self.find_folder(folder, dir).map_err(|problem| problem.under("workdir"))?;
        }
        if let Some(cloud_init) = &mut pool.cloud_init {
            let text = self.inline(cloud_init, dir).map_err(|problem| problem.under("cloud_init"));
            *cloud_init = Text::Inline { text: text? };
        }
        pool.files.iter_mut().enumerate().try_for_each(|(index, file)| {
            self.inline_file(file, dir).map_err(|problem| problem.within("files", index))
        })
    }

    fn find_folder(&self, written: &Path, dir: &Path) -> Result<PathBuf, Problem> {
        let path = text::locate(written, dir, self.environment)?;
        let found = path.canonicalize().ok().filter(|it| it.is_dir() && it.to_str().is_some());
        found.ok_or_else(|| {
            Problem::new(format!("there is no folder {}", path.display()))
                .hint("name a folder relative to this file, such as `.`")
        })
    }

    fn inline(&self, written: &Text, dir: &Path) -> Result<String, Problem> {
        let (Text::File(text) | Text::Inline { text }) = written;
        match written.file_name() {
            Some(name) => self.read(name, dir, "cloud_init", text::tidy),
            None => Ok(text.replace("\r\n", "\n")),
        }
    }

    /// Inlines a file's `source`. Its line ends stay, except in a script: no kernel runs one whose
    /// first line ends in CRLF.
    fn inline_file(&self, file: &mut File, dir: &Path) -> Result<(), Problem> {
        if let Some(name) = file.source.take_if(|_| file.content.is_none()) {
            let fix_line_ends = |text: &str| match text.starts_with("#!") {
                true => text::tidy(text),
                false => Ok(text.to_owned()),
            };
            let text = self.read(&name, dir, "content", fix_line_ends);
            file.content =
                Some(MaybeSecret::Text(text.map_err(|problem| problem.under("source"))?));
        }
        Ok(())
    }

    /// Reads a file that the fleet names. `key` is where its lines could be written instead.
    fn read(
        &self,
        name: &str,
        dir: &Path,
        key: &str,
        fix_line_ends: impl FnOnce(&str) -> Result<String, Fault>,
    ) -> Result<String, Problem> {
        let path = text::locate(Path::new(name), dir, self.environment)?;
        match text::read(&path).and_then(|text| text.as_deref().map(fix_line_ends).transpose()) {
            Ok(Some(text)) => Ok(text),
            Ok(None) => Err(Problem::new(format!("there is no file {}", path.display())).hint(
                format!("name a file relative to this one, or write its lines under `{key}: |`"),
            )),
            Err(fault) => {
                let error = fault.in_file(&path.display().to_string());
                Err(Problem { hint: error.hint.clone(), ..Problem::new(error.headline()) })
            }
        }
    }
}

fn local() -> Cloud {
    Cloud { kind: LOCAL.to_owned(), ..Cloud::default() }
}

pub(super) fn read_keys(document: &Document) -> Result<Fleet, Problem> {
    let value = document.value();
    if value.is_null() {
        return Err(Problem::new("the file is empty").hint("a fleet needs `fleet` and `pools`"));
    }
    decode_value(&value)
}

fn check_placements(fleet: &Fleet, clouds: &BTreeMap<String, Opened>) -> Result<(), Problem> {
    for (pool_name, pool) in &fleet.pools {
        let boot = &fleet
            .sample_boot(pool_name, pool)
            .map_err(|problem| problem.within("pools", pool_name))?;
        for (position, placement) in pool.from.iter().enumerate() {
            let request = BlueprintRequest::new(&fleet.name, pool_name, pool, position, boot);
            let Some(cloud) = clouds.get(&placement.cloud) else { continue };
            cloud.check(&request)?;
            if fleet.idle_limit(pool).is_some() {
                cloud
                    .check_idle(&placement.cloud)
                    .map_err(|problem| request.pool_problem(problem))?;
            }
        }
    }
    Ok(())
}
