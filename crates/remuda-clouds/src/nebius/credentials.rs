//! Finds credentials where Nebius's CLI and SDKs keep them.

use std::path::PathBuf;

use remuda_core::spec::read_yaml;
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::token::Grant;
use remuda_driver_kit::{jwt, read_credentials};
use secrecy::ExposeSecret;
use url::Url;

use super::options::{CloudOptions, is_id};

pub const SIGN_IN: &str = "run `nebius profile create`, or set NEBIUS_IAM_TOKEN";
const TOKEN: &str = "NEBIUS_IAM_TOKEN";
const PROFILE: &str = "NEBIUS_PROFILE";
const CONFIG: &str = "~/.nebius/config.yaml";
/// Where SkyPilot has its users keep a service account's file.
const KEY_FILE: &str = "~/.nebius/credentials.json";
const EXCHANGE_URL: &str = "https://auth.eu.nebius.com";
const AUDIENCE: &str = "token-service.iam.new.nebiuscloud.net";
const MAKE_KEY: &str = "make one with `nebius iam auth-public-key generate`";

/// Only the first source that is set up is used: the next might be somebody else's.
pub fn credential(
    options: &CloudOptions,
    own_endpoint: Option<&Url>,
    environment: &Environment,
) -> Result<Credential> {
    if let Some(secret) = &options.credentials {
        let source = "the cloud's `credentials`";
        let text = secret.reveal(environment).map_err(denied)?;
        return ServiceAccount::read(text.expose_secret(), source)?.sign_in(source, own_endpoint);
    }
    if let Some(token) = environment.var(TOKEN).filter(|_| options.profile.is_none()) {
        return Credential::bearer(token, TOKEN);
    }
    if let Some(profile) = Profile::load(options.profile.as_deref(), environment)? {
        return profile.sign_in(own_endpoint, environment);
    }
    let text = read_credentials(&expanded(KEY_FILE, environment))?;
    let text = text.ok_or_else(|| denied("there are no credentials for Nebius").hint(SIGN_IN))?;
    ServiceAccount::read(&text, KEY_FILE)?.sign_in(KEY_FILE, own_endpoint)
}

/// Where [`credential`] looks. The CLI's default profile is named, since it can be switched.
pub fn choices(options: &CloudOptions, environment: &Environment) -> Variables {
    if options.credentials.is_some() || options.profile.is_some() {
        return Variables::new();
    }
    let mut sign_in = environment.unset_choices(&[TOKEN]);
    if let (None, Ok(Some(profile))) = (environment.var(TOKEN), Profile::load(None, environment)) {
        sign_in.insert(PROFILE.to_owned(), profile.name);
    }
    sign_in
}

/// Only a profile names a project, and an entry of `clouds` needs one.
pub fn find(environment: &Environment) -> Option<Found> {
    let profile = Profile::load(None, environment).ok()??;
    let project = profile.text("parent-id").filter(|id| is_id(id, "project-"))?;
    let path = expanded(CONFIG, environment).display().to_string();
    Some(Found::at(environment.var(TOKEN).map_or(&*path, |_| TOKEN)).with("project", project))
}

fn expanded(path: &str, environment: &Environment) -> PathBuf {
    let at_home = path.strip_prefix("~/").zip(environment.home());
    at_home.map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

struct Profile {
    name: String,
    keys: Value,
}

impl Profile {
    /// `None` if there is no configuration, and no profile was asked for.
    fn load(named: Option<&str>, environment: &Environment) -> Result<Option<Self>> {
        let named = named.or(environment.var(PROFILE));
        let config = read_yaml(&expanded(CONFIG, environment));
        let config = config.map_err(|error| denied(error.to_string()))?.unwrap_or_default();
        let profiles = config["profiles"].as_object().cloned().unwrap_or_default();
        if profiles.is_empty() && named.is_none() {
            return Ok(None);
        }
        let only = profiles.keys().next().filter(|_| profiles.len() == 1).map(String::as_str);
        let Some(name) = named.or(config["default"].as_str()).or(only) else {
            return Err(denied(format!("{CONFIG} has no default profile"))
                .hint("set the cloud's `profile`, or run `nebius profile activate`"));
        };
        let keys = profiles.get(name).cloned().ok_or_else(|| {
            // In YAML a value takes in the lines that are indented under it, which may be secret.
            let shown = if name.contains(char::is_whitespace) { "of that name" } else { name };
            denied(format!("{CONFIG} has no profile {}", excerpt(shown)))
                .hint("`nebius profile list` shows the profiles")
        })?;
        Ok(Some(Self { name: name.to_owned(), keys }))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.keys[key].as_str().filter(|text| !text.is_empty())
    }

    fn sign_in(&self, own_endpoint: Option<&Url>, environment: &Environment) -> Result<Credential> {
        let source = format!("the profile {} of {CONFIG}", excerpt(&self.name));
        let host = self.text("endpoint").map(|host| host.trim_end_matches(":443"));
        if own_endpoint.is_none() && host.is_some_and(|host| host != "api.nebius.cloud") {
            return Err(denied(format!("{source} is for another endpoint than api.nebius.cloud"))
                .hint("set the cloud's `endpoint`"));
        }
        if let Some(account) = self.service_account(&source, environment)? {
            return account.sign_in(&source, own_endpoint);
        }
        let profile = format!("--profile={}", self.name);
        Ok(Credential::renewed(&self.name, &source, move || {
            let arguments = ["iam", "get-access-token", "--no-browser", &profile];
            Ok(Grant::Command("nebius", arguments.map(str::to_owned).into()))
        }))
    }

    /// The profile's key, if that is all it takes. Any other way to sign in is left to the CLI.
    fn service_account(
        &self,
        source: &str,
        environment: &Environment,
    ) -> Result<Option<ServiceAccount>> {
        let others = ["token-file", "token-endpoint", "impersonate-service-account-id"];
        if self.text("auth-type") != Some("service account")
            || others.iter().any(|key| self.text(key).is_some())
        {
            return Ok(None);
        }
        let file = |key: &str| {
            let read = |path| {
                let lacks = || denied(format!("the `{key}` of {source} does not exist"));
                read_credentials(&expanded(path, environment))?.ok_or_else(lacks)
            };
            self.text(key).map(read).transpose()
        };
        if let Some(text) = file("service-account-credentials-file-path")? {
            return ServiceAccount::read(&text, &format!("the file of {source}")).map(Some);
        }
        let key = match self.text("private-key") {
            Some(key) => Some(key.to_owned()),
            None => file("private-key-file-path")?,
        };
        let ids = self.text("service-account-id").zip(self.text("public-key-id"));
        Ok(ids.zip(key).map(|((id, key_id), key)| ServiceAccount {
            id: id.to_owned(),
            key_id: key_id.to_owned(),
            key,
        }))
    }
}

#[derive(Deserialize)]
struct ServiceAccount {
    #[serde(rename = "sub")]
    id: String,
    #[serde(rename = "kid")]
    key_id: String,
    #[serde(rename = "private-key")]
    key: String,
}

impl ServiceAccount {
    fn read(text: &str, source: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let file: Value = serde_json::from_str(text).unwrap_or_default();
        Self::deserialize(&file["subject-credentials"]).map_err(|_| {
            denied(format!("{source} is not a service account's credentials file")).hint(MAKE_KEY)
        })
    }

    fn sign_in(self, source: &str, own_endpoint: Option<&Url>) -> Result<Credential> {
        let base = own_endpoint.map_or(EXCHANGE_URL, Url::as_str).trim_end_matches('/');
        let url = Url::parse(&format!("{base}/oauth2/token/exchange"));
        let url = url.map_err(|error| invalid(format!("cannot use the endpoint: {error}")))?;
        Ok(Credential::renewed(&self.id.clone(), source, move || {
            let claims = json!({ "iss": self.id, "sub": self.id, "aud": AUDIENCE });
            let signed = jwt::sign(&self.key, &self.key_id, claims, 300);
            let urn = |name: &str| format!("urn:ietf:params:oauth:{name}");
            let fields = vec![
                ("grant_type", urn("grant-type:token-exchange")),
                ("requested_token_type", urn("token-type:access_token")),
                ("subject_token", signed.map_err(|error| error.hint(MAKE_KEY))?),
                ("subject_token_type", urn("token-type:jwt")),
            ];
            Ok(Grant::Form(url.clone(), fields))
        }))
    }
}
