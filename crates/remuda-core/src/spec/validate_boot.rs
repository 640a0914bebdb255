//! The checks of the keys that make a machine ready for work.

use std::collections::{BTreeMap, BTreeSet};

use super::validate::{check_not_template, check_url, check_words, each, once};
use super::{Boot, Container, File, GpuDriver, Gpustack, Join, MaybeSecret, Pool, Problem, Taint};

pub const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// What can be judged before templates are filled in.
pub(crate) fn check_written(pool: &Pool) -> Result<(), Problem> {
    let mut seen = BTreeSet::new();
    each("volumes", &pool.volumes, |volume| {
        let Some(path) = &volume.mount else { return Ok(()) };
        let checked = check_mount(path).and_then(|()| once(&mut seen, path.trim_end_matches('/')));
        checked.map_err(|problem| problem.under("mount"))
    })?;
    let mut seen = BTreeSet::new();
    each("files", &pool.files, |file| {
        check_file(file)?;
        once(&mut seen, &file.path).map_err(|problem| problem.under("path"))
    })?;
    for name in pool.env.keys() {
        check_variable(name).map_err(|problem| problem.within("env", name))?;
    }
    each("packages", &pool.packages, |package| {
        // apt reads a last `-` as an order to remove the package.
        let is_package = is_word(package, "+-._:=~/*") && !package.ends_with('-');
        require(is_package, "not a package", "write one name an item, such as `git` or `git=1:2.*`")
    })?;
    if let Some(Join::Gpustack(gpustack @ Gpustack { api_key: Some(_), .. })) = &pool.join {
        let is_fixed = !gpustack.server.contains('{');
        let cause = "with `api_key` the server must outlast the fleet, so this is no template";
        at("server", require(is_fixed, cause, "write the URL itself, or remove `api_key`"))
            .map_err(|problem| problem.within("join", "gpustack"))?;
    }
    check_versions(pool).map_err(|problem| problem.under("gpu_versions"))
}

pub(crate) fn check_filled(boot: &Boot) -> Result<(), Problem> {
    at("container", boot.container.as_ref().map_or(Ok(()), check_container))?;
    let Some(join) = &boot.join else { return Ok(()) };
    let checked = match join {
        Join::Gpustack(gpustack) => check_gpustack(gpustack),
        Join::K3s(k3s) => at("server", check_url(&k3s.server))
            .and_then(|()| optional("version", &k3s.version, "+-.", "v1.34.1+k3s1"))
            .and_then(|()| check_node(&k3s.labels, &k3s.taints)),
        Join::Kubeadm(kubeadm) => at("server", check_endpoint(kubeadm.endpoint()))
            .and_then(|()| at("ca_cert_hash", check_hash(&kubeadm.ca_cert_hash)))
            .and_then(|()| check_node(&kubeadm.labels, &kubeadm.taints)),
    };
    checked.map_err(|problem| problem.within("join", join.name()))
}

fn check_container(container: &Container) -> Result<(), Problem> {
    let image = container.image.as_str();
    let hint = "write it as `docker pull` takes it, such as `nvcr.io/nvidia/pytorch:25.06-py3`";
    let path = container.registry_host().map_or(image, |host| &image[host.len() + 1..]);
    at("image", require(is_word(image, "-_./:@") && is_image_path(path), "not an image", hint))?;
    let Some(registry) = &container.registry else { return Ok(()) };
    let name = &registry.username;
    let is_name = !name.trim().is_empty() && !name.contains(char::is_control);
    (require(is_name, "not a user's name", "write the name that `docker login` takes"))
        .and_then(|()| check_not_template(name))
        .map_err(|problem| problem.within("registry", "username"))
}

/// What follows an image's registry: `REPOSITORY[:TAG][@ALGORITHM:DIGEST]`.
fn is_image_path(path: &str) -> bool {
    let (path, digest) = path.split_once('@').map_or((path, None), |(it, end)| (it, Some(end)));
    let (repository, tag) = path.split_once(':').unwrap_or((path, "latest"));
    let is_digest = |text: &str| {
        let (_, digits) = text.split_once(':').unwrap_or_default();
        digits.len() >= 32 && digits.chars().all(|c| c.is_ascii_hexdigit())
    };
    let is_part = |part: &str| is_word(part, "-_.") && !part.contains(char::is_uppercase);
    repository.split('/').all(is_part)
        && (1..=128).contains(&tag.len())
        && !tag.contains([':', '/'])
        && digest.is_none_or(is_digest)
}

pub fn check_mount(path: &str) -> Result<(), Problem> {
    check_path(path.trim_end_matches('/'))?;
    require(path.starts_with('/'), "not an absolute path", "write it like `/data`")
}

fn check_path(path: &str) -> Result<(), Problem> {
    let last = path.rsplit('/').next().unwrap_or_default();
    let is_path = !matches!(last, "" | ".")
        && !path.starts_with('~')
        && !path.contains(char::is_control)
        && !path.split('/').any(|part| part == "..");
    let hint = "end it with a name, and leave out `~`, `..` and control characters";
    require(is_path, "not a usable path", hint).and_then(|()| check_not_template(path))
}

fn check_file(file: &File) -> Result<(), Problem> {
    at("path", check_path(&file.path))?;
    let is_one = file.content.is_some() != file.source.is_some();
    require(is_one, "a file needs either `content` or `source`", "write exactly one of them")?;
    at("mode", require(file.permissions().is_some(), "not a mode", "write it like `0644`"))?;
    optional("owner", &file.owner, "-_.:", "user:group")
}

pub fn check_variable(name: &str) -> Result<(), Problem> {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    require(is_name, "not a variable's name", "use letters, digits and `_`, and no digit first")?;
    let is_free = !name.starts_with("REMUDA_");
    require(is_free, "variables that start with `REMUDA_` are Remuda's own", "choose another name")
}

fn check_versions(pool: &Pool) -> Result<(), Problem> {
    let Some(versions) = &pool.gpu_versions else { return Ok(()) };
    let is_used = pool.gpu_driver != Some(GpuDriver::None);
    require(is_used, "`gpu_driver: none` installs nothing", "remove one of the two keys")?;
    optional("driver", &versions.driver, ".", "580")?;
    optional("toolkit", &versions.toolkit, ".-~", "1.17.8-1")
}

fn check_gpustack(gpustack: &Gpustack) -> Result<(), Problem> {
    at("server", check_url(&gpustack.server))?;
    check_image(&gpustack.image)?;
    optional("worker_name", &gpustack.worker_name, "-_.", "gpu-workers")?;
    gpustack.settings.iter().try_for_each(|(key, value)| {
        let is_free = !["server_url", "token", "worker_name"].contains(&key.as_str());
        let checked =
            require(is_free, "Remuda sets this", "use `server`, `token` or `worker_name`")
                .and_then(|()| check_words(key))
                .and_then(|()| match value {
                    MaybeSecret::Text(text) => check_not_template(text),
                    MaybeSecret::Secret(_) => Ok(()),
                });
        checked.map_err(|problem| problem.within("settings", key))
    })
}

pub fn check_image(image: &Option<String>) -> Result<(), Problem> {
    optional("image", image, "-_./:@", "gpustack/gpustack:v2.1.0")
}

fn check_endpoint(endpoint: &str) -> Result<(), Problem> {
    let has_port = endpoint.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_endpoint =
        has_port && !endpoint.contains('/') && check_url(&format!("https://{endpoint}")).is_ok();
    require(is_endpoint, "not an API server's address", "write it like `10.0.0.1:6443`")
}

fn check_hash(hash: &str) -> Result<(), Problem> {
    let digits = hash.strip_prefix("sha256:").unwrap_or_default();
    let is_hash = digits.len() == 64 && digits.chars().all(|c| c.is_ascii_hexdigit());
    let hint = "copy `sha256:...` from `kubeadm token create --print-join-command`";
    require(is_hash, "not a SHA-256 hash", hint)
}

/// A kubelet with a bad label does not start, which would show only after the purchase.
fn check_node(labels: &BTreeMap<String, String>, taints: &[String]) -> Result<(), Problem> {
    for (key, value) in labels {
        check_pair(key, value).map_err(|problem| problem.within("labels", key))?;
    }
    each("taints", taints, |text| {
        let Taint { key, value, effect } = Taint::split(text);
        let hint = "write `key=value:NoSchedule`, or end it with `PreferNoSchedule` or `NoExecute`";
        require(EFFECTS.contains(&effect), "not a taint", hint)?;
        check_pair(key, value.unwrap_or_default())
    })
}

/// A Kubernetes label, or the key and value of a taint.
pub fn check_pair(key: &str, value: &str) -> Result<(), Problem> {
    let is_name = |text: &str| {
        text.len() <= 63 && is_word(text, "-_.") && text.ends_with(|c: char| c.is_alphanumeric())
    };
    let is_key = match key.split_once('/') {
        Some((domain, name)) => is_word(domain, "-.") && is_name(name),
        None => is_name(key),
    };
    let hint = "a name or value has up to 63 letters, digits, `-`, `_` and `.`";
    require(is_key && (value.is_empty() || is_name(value)), "Kubernetes would refuse this", hint)
}

/// Starts with a letter or a digit, so that no program takes it for an option.
fn is_word(text: &str, marks: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn optional(key: &str, word: &Option<String>, marks: &str, example: &str) -> Result<(), Problem> {
    let is_fine = word.as_deref().is_none_or(|word| is_word(word, marks));
    let hint = format!("use letters, digits and any of `{marks}`, as in `{example}`");
    at(key, require(is_fine, "not a usable value", &hint))
}

pub fn require(holds: bool, cause: &str, hint: &str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::new(cause).hint(hint)) }
}

fn at(key: &str, checked: Result<(), Problem>) -> Result<(), Problem> {
    checked.map_err(|problem| problem.under(key))
}
