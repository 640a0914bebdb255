//! Where the API is and who signs in: the cloud's keys, the environment, or the SDK's file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use remuda_core::driver::{CloudError, Found, Onboarding};
use remuda_core::spec::{Cloud, Problem, decode, layers};
use remuda_core::{Choices, Environment};
use remuda_driver_kit::errors::denied;
use remuda_driver_kit::http::endpoint;
use remuda_driver_kit::rest::{Credential, Login, LoginKeys, Session};
use url::Url;

use super::options::CloudOptions;

const VARIABLES: [&str; 2] = ["CLOUDSIGMA_USERNAME", "CLOUDSIGMA_PASSWORD"];
const LOCATION: &str = "CLOUDSIGMA_LOCATION";
const FILE: &str = "CLOUDSIGMA_CONFIG";
const KEYS: [&str; 3] = ["username", "password", "api_endpoint"];

pub const ONBOARDING: Onboarding = Onboarding {
    sign_in: "set CLOUDSIGMA_USERNAME and CLOUDSIGMA_PASSWORD",
    find: |environment| {
        let found = Found::among(environment, &[VARIABLES[0], FILE], &[".cloudsigma.conf"])?;
        let keys = LoginKeys::new(None, None).ok()?;
        let has_location = Sources { base: None, keys, environment: environment.clone() }.base();
        Some(if has_location.is_ok() { found } else { found.with("region", "zrh") })
    },
};

pub struct Sources {
    base: Option<Url>,
    keys: LoginKeys,
    environment: Environment,
}

impl Sources {
    pub fn new(cloud: &Cloud, environment: &Environment) -> Result<Self, Problem> {
        let CloudOptions { region, email, password } = decode(&cloud.options)?;
        let of_region = region.as_deref().map(base_of_region).transpose()?;
        let base = cloud.endpoint.as_deref().map(base_of_endpoint).transpose()?.or(of_region);
        Ok(Self { base, keys: LoginKeys::new(email, password)?, environment: environment.clone() })
    }

    pub fn choices(&self) -> Choices {
        let location = self.base.is_none().then(|| self.environment.choices(&[LOCATION]));
        let mut sign_in = self.environment.path_choices(&[FILE]);
        sign_in.extend(self.environment.unset_choices(&VARIABLES));
        Choices { location: location.unwrap_or_default(), sign_in, ..Choices::default() }
    }

    pub fn resolve(&self) -> Result<Session, CloudError> {
        Ok(Session { credential: Credential::basic(self.login()?)?, base: self.base()? })
    }

    fn login(&self) -> Result<Login, CloudError> {
        if let Some(login) = self.keys.reveal(&self.environment, VARIABLES)? {
            return Ok(login);
        }
        let mut file = self.file()?;
        let (email, password) = file.remove("username").zip(file.remove("password")).ok_or_else(|| {
            denied(
                "found no CloudSigma credentials: set CLOUDSIGMA_USERNAME and CLOUDSIGMA_PASSWORD, \
                 or put `username` and `password` in ~/.cloudsigma.conf",
            )
        })?;
        Ok(Login { email, password: password.into() })
    }

    fn base(&self) -> Result<Url, CloudError> {
        let blame = |source, problem: Problem| denied(format!("{source}: {}", problem.message));
        if let Some(base) = &self.base {
            return Ok(base.clone());
        }
        if let Some(location) = self.environment.var(LOCATION) {
            return base_of_region(location).map_err(|problem| blame(LOCATION, problem));
        }
        let written = self.file()?.remove("api_endpoint").ok_or_else(|| {
            denied("no CloudSigma location is set: give the cloud a `region`, such as zrh")
        })?;
        base_of_endpoint(&written).map_err(|problem| blame("the file's `api_endpoint`", problem))
    }

    /// The keys above the file's first section.
    fn file(&self) -> Result<BTreeMap<String, String>, CloudError> {
        let chosen = self.environment.var(FILE).map(PathBuf::from);
        let usual = || Some(self.environment.home()?.join(".cloudsigma.conf"));
        let Some(path) = chosen.clone().or_else(usual) else { return Ok(BTreeMap::new()) };
        let name = path.display().to_string();
        let text = layers::read(&path)
            .map_err(|fault| denied(fault.in_file(&name).to_string().replace("\nhint:", ";")))?;
        if text.is_none() && chosen.is_some() {
            return Err(denied(format!("{FILE} names {name}, which does not exist: correct it")));
        }
        let mut keys = BTreeMap::new();
        let text = text.unwrap_or_default().replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(str::trim);
        for (index, line) in lines.take_while(|line| !line.starts_with('[')).enumerate() {
            let Some((key, value)) = line.split_once('=') else { continue };
            let (key, value) = (unquoted(key.trim()), unquoted(value.trim()));
            // The SDK refuses a repeat too: either line might be the account that is meant.
            if KEYS.contains(&key) && keys.insert(key.to_owned(), value.to_owned()).is_some() {
                return Err(denied(format!("{name}:{} repeats `{key}`: remove one", index + 1)));
            }
        }
        keys.retain(|_, value| !value.is_empty());
        Ok(keys)
    }
}

/// A value is in quotes, or else ends where a comment starts.
fn unquoted(value: &str) -> &str {
    let quoted = ["\"\"\"", "'''", "\"", "'"].into_iter().find_map(|quote| {
        let inner = value.strip_prefix(quote)?;
        let is_end = |at: &usize| {
            let rest = inner[at + quote.len()..].trim_start();
            rest.is_empty() || rest.starts_with('#')
        };
        inner.match_indices(quote).map(|(at, _)| at).find(is_end).map(|at| &inner[..at])
    });
    quoted.unwrap_or_else(|| value.split('#').next().unwrap_or_default().trim_end())
}

/// A region becomes part of a host name, so nothing else may pass for one.
fn base_of_region(region: &str) -> Result<Url, Problem> {
    if !(2..=16).contains(&region.len()) || !region.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(Problem::at("region", format!("`{region}` is not a location"))
            .hint("write it like zrh, or give a partner's site as `endpoint`"));
    }
    base_of_endpoint(&format!("https://{region}.cloudsigma.com"))
}

fn base_of_endpoint(written: &str) -> Result<Url, Problem> {
    let mut base = endpoint(written)?;
    match base.path().trim_end_matches('/') {
        "" => base.set_path("/api/2.0/"),
        path => base.set_path(&format!("{path}/")),
    }
    Ok(base)
}
