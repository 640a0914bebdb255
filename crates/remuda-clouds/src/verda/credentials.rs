//! Finds the client's id and secret where Verda's own tools keep them.

use std::path::PathBuf;

use remuda_core::spec::read_yaml;
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::read_credentials;
use remuda_driver_kit::token::Grant;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{CloudOptions, api};

pub const SIGN_IN: &str = "set VERDA_CLIENT_ID and VERDA_CLIENT_SECRET, or run `verda auth login`";
const VARIABLES: [&str; 2] = ["VERDA_CLIENT_ID", "VERDA_CLIENT_SECRET"];
const PROFILE: &str = "VERDA_PROFILE";
const FILE: &str = "VERDA_SHARED_CREDENTIALS_FILE";
const HOME: &str = "VERDA_HOME";

struct Client {
    source: String,
    id_and_secret: [SecretString; 2],
    /// The name and the API's URL of the profile that it is from.
    profile: Option<(String, Option<String>)>,
}

pub fn check(options: &CloudOptions) -> Result<(), Problem> {
    Err(match (&options.client_id, &options.client_secret, &options.profile) {
        (Some(_), None, _) => Problem::at("client_id", "`client_id` needs `client_secret` too"),
        (None, Some(_), _) => Problem::at("client_secret", "`client_secret` needs `client_id` too"),
        (Some(_), _, Some(_)) => Problem::at("profile", "set `profile` or `client_id`, not both"),
        _ => return Ok(()),
    })
}

/// `chosen` is an endpoint that the user has set, which beats a profile's.
pub fn session(options: &CloudOptions, chosen: Option<Url>, env: &Environment) -> Result<Session> {
    let Client { source, id_and_secret, profile } = client(options, env)?;
    let written = profile.and_then(|(_, url)| url);
    let base = chosen.map_or_else(|| endpoint(written.as_deref().unwrap_or(api::URL)), Ok);
    let base = ending_in(base.map_err(|it| denied(format!("{source}: {}", it.message)))?, "/v1");
    let url = ending_in(base.clone(), "/oauth2/token");
    let [id, secret] = id_and_secret.map(|it| it.expose_secret().trim().to_owned());
    let grant = ("grant_type", "client_credentials".to_owned());
    let fields = vec![grant, ("client_id", id.clone()), ("client_secret", secret)];
    let grant = move || Ok(Grant::Json(url.clone(), fields.clone()));
    Ok(Session { base, credential: Credential::renewed(&id, &source, grant) })
}

pub fn find(env: &Environment) -> Option<Found> {
    Some(Found::at(client(&CloudOptions::default(), env).ok()?.source))
}

/// The profile is named, since `verda auth use` can switch it.
pub fn choices(options: &CloudOptions, env: &Environment) -> Variables {
    let profile = client(options, env).ok().and_then(|client| client.profile);
    let mut sign_in = env.unset_choices(&VARIABLES);
    sign_in.extend(env.path_choices(&[FILE, HOME]));
    sign_in.insert(PROFILE.to_owned(), profile.unwrap_or_default().0);
    sign_in
}

/// Only the first source that is set up is used: the next might belong to another project.
fn client(options: &CloudOptions, env: &Environment) -> Result<Client> {
    let profile = options.profile.as_deref().or(env.var(PROFILE));
    let (source, pair) = match options.client_id.clone().zip(options.client_secret.clone()) {
        Some(own) => ("the cloud's `client_id`", own.into()),
        None if profile.is_none() && VARIABLES.iter().any(|name| env.var(name).is_some()) => {
            (VARIABLES[0], VARIABLES.map(|name| Secret::Env(name.to_owned())))
        }
        None => return from_file(profile, env),
    };
    let [id, secret] = pair.map(|secret: Secret| secret.reveal(env).map_err(denied));
    Ok(Client { source: source.to_owned(), id_and_secret: [id?, secret?], profile: None })
}

fn from_file(profile: Option<&str>, env: &Environment) -> Result<Client> {
    let lacks = |what: String| denied(what).hint(SIGN_IN);
    let home = env.var(HOME).map(PathBuf::from).or_else(|| Some(env.home()?.join(".verda")));
    let path = env.var(FILE).map(PathBuf::from).or(home.as_ref().map(|it| it.join("credentials")));
    let path = path.ok_or_else(|| lacks("there are no credentials".to_owned()))?;
    let shown = path.display();
    let text = read_credentials(&path)?.ok_or_else(|| lacks(format!("there is no {shown}")))?;
    let file = ini::Ini::load_from_str_noescape(&text);
    let file = file.map_err(|_| lacks(format!("{shown} is not an INI file")))?;
    let config = home.map_or(Ok(None), |home| read_yaml(&home.join("config.yaml")));
    let config = config.map_err(|error| denied(error.to_string()))?.unwrap_or_default();
    let names = Vec::from_iter(file.sections().flatten());
    let usual = if let [only] = names[..] { only } else { "default" };
    let name = profile.or(config["auth"]["profile"].as_str()).unwrap_or(usual);
    let source = format!("profile `{}` of {shown}", excerpt(name));
    let value = |key| file.get_from(Some(name), key).filter(|it| !it.is_empty());
    let needed = |key| value(key).ok_or_else(|| lacks(format!("{source} has no {key}")));
    let id_and_secret = [needed("verda_client_id")?.into(), needed("verda_client_secret")?.into()];
    let profile = Some((name.to_owned(), value("verda_base_url").map(str::to_owned)));
    Ok(Client { source, id_and_secret, profile })
}
