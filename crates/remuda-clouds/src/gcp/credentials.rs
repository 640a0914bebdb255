//! Finds credentials where Google's SDKs and gcloud keep them.

use std::path::PathBuf;

use remuda_driver_kit::prelude::*;
use remuda_driver_kit::token::Grant;
use remuda_driver_kit::{jwt, read_credentials};
use secrecy::ExposeSecret;
use url::Url;

use super::options::{CloudOptions, is_name, is_project, is_region};

pub const SIGN_IN: &str = "run `gcloud init`, or set GOOGLE_APPLICATION_CREDENTIALS";
const KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const TOKEN: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN";
const FOLDER: &str = "CLOUDSDK_CONFIG";
const ACCOUNT: &str = "CLOUDSDK_CORE_ACCOUNT";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const USUAL_REGION: &str = "us-central1";

/// A place that has credentials.
enum Source {
    /// A credentials file, by a name for messages, and its content.
    File(String, Value),
    Token(String),
    /// An account that gcloud has signed in to.
    Gcloud(String),
}

/// Only the first source that is set up is used: the next might be somebody else's.
fn source(own: Option<&Secret>, environment: &Environment) -> Result<Option<Source>> {
    let file = |name: &str, text: &str| {
        let content = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        Some(Source::File(name.to_owned(), content.unwrap_or_default()))
    };
    if let Some(secret) = own {
        let text = secret.reveal(environment).map_err(denied)?;
        return Ok(file("the cloud's `credentials`", text.expose_secret()));
    }
    if let Some(path) = environment.var(KEY_FILE) {
        // The variable is not quoted, as people put the key itself in it.
        let lacks = || denied(format!("{KEY_FILE} is not the path of a file that can be read"));
        let text = read_credentials(path.as_ref()).ok().flatten().ok_or_else(lacks)?;
        return Ok(file(KEY_FILE, &text));
    }
    if let Some(token) = environment.var(TOKEN) {
        return Ok(Some(Source::Token(token.to_owned())));
    }
    if let Some(path) = in_folder(environment, "application_default_credentials.json")
        && let Some(text) = read_credentials(&path)?
    {
        return Ok(file(&path.display().to_string(), &text));
    }
    Ok(setting(environment, "core", "account").map(Source::Gcloud))
}

fn in_folder(environment: &Environment, file: &str) -> Option<PathBuf> {
    let usual = || Some(environment.home()?.join(".config/gcloud"));
    Some(environment.var(FOLDER).map(PathBuf::from).or_else(usual)?.join(file))
}

/// One of gcloud's properties: from its variable, or else from the active configuration.
fn setting(environment: &Environment, section: &str, key: &str) -> Option<String> {
    if let Some(value) = environment.var(&format!("CLOUDSDK_{section}_{key}").to_uppercase()) {
        return Some(value.to_owned());
    }
    let read = |file: &str| read_credentials(&in_folder(environment, file)?).ok()?;
    let active = environment.var("CLOUDSDK_ACTIVE_CONFIG_NAME").map(str::to_owned);
    let active = active.or_else(|| read("active_config"));
    let active = Some(active.as_deref().map_or("default", str::trim)).filter(|it| is_name(it))?;
    let text = read(&format!("configurations/config_{active}"))?;
    let file = ini::Ini::load_from_str_noescape(&text).ok()?;
    file.get_from(Some(section), key).filter(|value| !value.is_empty()).map(str::to_owned)
}

pub fn credential(
    options: &CloudOptions,
    own_endpoint: Option<&Url>,
    environment: &Environment,
) -> Result<Credential> {
    if options.metadata_server {
        return of_this_machine(environment);
    }
    let found = source(options.credentials.as_ref(), environment)?;
    match found.ok_or_else(|| denied("there are no credentials for Google Cloud").hint(SIGN_IN))? {
        Source::Token(token) => Credential::bearer(&token, TOKEN),
        Source::Gcloud(account) => {
            let arguments = ["auth", "print-access-token", &format!("--account={account}")];
            Ok(from_gcloud(&format!("gcloud's account {}", excerpt(&account)), &arguments))
        }
        Source::File(name, file) => match file["type"].as_str() {
            Some("service_account" | "authorized_user") => in_file(&name, &file, own_endpoint),
            // Federation and impersonation take several steps, which gcloud knows.
            Some(_) if options.credentials.is_none() => {
                Ok(from_gcloud(&name, &["auth", "application-default", "print-access-token"]))
            }
            _ => Err(unusable(&name)),
        },
    }
}

fn unusable(name: &str) -> CloudError {
    denied(format!("{name} is neither a service account's key nor a user's credentials"))
        .hint("make a key with `gcloud iam service-accounts keys create`")
}

fn from_gcloud(source: &str, arguments: &[&str]) -> Credential {
    let arguments: Vec<_> = arguments.iter().chain(&["--quiet"]).map(ToString::to_string).collect();
    Credential::renewed(source, source, move || Ok(Grant::Command("gcloud", arguments.clone())))
}

/// The file's own `token_uri` is not followed: credentials go only to Google, or to the `endpoint`.
fn in_file(name: &str, file: &Value, own_endpoint: Option<&Url>) -> Result<Credential> {
    let is_elsewhere = file["universe_domain"].as_str().is_some_and(|it| it != "googleapis.com");
    if is_elsewhere && own_endpoint.is_none() {
        return Err(denied(format!("{name} is for another universe than googleapis.com")));
    }
    let own = own_endpoint.map(|base| format!("{}/token", base.as_str().trim_end_matches('/')));
    let url = Url::parse(own.as_deref().unwrap_or(TOKEN_URL));
    let url = url.map_err(|error| invalid(format!("cannot use the endpoint: {error}")))?;
    let field = |key: &str| file[key].as_str().map(str::to_owned).ok_or_else(|| unusable(name));
    if file["type"] == "authorized_user" {
        let mut fields = vec![("grant_type", "refresh_token".to_owned())];
        for key in ["client_id", "client_secret", "refresh_token"] {
            fields.push((key, field(key)?));
        }
        let grant = move || Ok(Grant::Form(url.clone(), fields.clone()));
        return Ok(Credential::renewed(&field("refresh_token")?, name, grant));
    }
    let (email, key) = (field("client_email")?, field("private_key")?);
    let key_id = field("private_key_id").unwrap_or_default();
    Ok(Credential::renewed(&email.clone(), name, move || {
        let claims = json!({ "iss": email, "scope": SCOPE, "aud": TOKEN_URL });
        let fields = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".to_owned()),
            ("assertion", jwt::sign(&key, &key_id, claims, 3600)?),
        ];
        Ok(Grant::Form(url.clone(), fields))
    }))
}

fn of_this_machine(environment: &Environment) -> Result<Credential> {
    let host = environment.var("GCE_METADATA_HOST").unwrap_or("169.254.169.254");
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let url = Url::parse(&url).map_err(|_| denied("GCE_METADATA_HOST is not a host"))?;
    let grant = move || Ok(Grant::Get(url.clone(), ("metadata-flavor", "Google")));
    Ok(Credential::renewed(host, "the metadata server", grant))
}

/// The project that a person's calls count against, where an API has none of its own.
pub fn quota_project(options: &CloudOptions, environment: &Environment) -> Option<String> {
    match source(options.credentials.as_ref(), environment).ok()?? {
        Source::File(_, file) if !options.metadata_server => {
            file["quota_project_id"].as_str().filter(|it| is_project(it)).map(str::to_owned)
        }
        _ => None,
    }
}

/// Where [`credential`] looks. gcloud's account is named, since it can be switched.
pub fn choices(options: &CloudOptions, environment: &Environment) -> Variables {
    if options.credentials.is_some() || options.metadata_server {
        return Variables::new();
    }
    let mut sign_in = environment.path_choices(&[KEY_FILE, FOLDER]);
    sign_in.extend(environment.unset_choices(&[TOKEN]));
    match source(None, environment) {
        Ok(Some(Source::Gcloud(account))) => _ = sign_in.insert(ACCOUNT.to_owned(), account),
        // What is no path may be the key itself.
        Err(_) => _ = sign_in.remove(KEY_FILE),
        Ok(_) => {}
    }
    sign_in
}

/// Credentials count only with a project, since an entry of `clouds` needs one.
pub fn find(environment: &Environment) -> Option<Found> {
    let (name, file) = match source(None, environment).ok()?? {
        Source::File(name, file) => (name, Some(file).filter(|it| it["type"].is_string())?),
        Source::Token(_) => (TOKEN.to_owned(), Value::Null),
        Source::Gcloud(_) => (in_folder(environment, "")?.display().to_string(), Value::Null),
    };
    let field = |key: &str| file[key].as_str().map(str::to_owned);
    let project = (environment.var("GOOGLE_CLOUD_PROJECT").map(str::to_owned))
        .or_else(|| field("project_id"))
        .or_else(|| setting(environment, "core", "project"))
        .or_else(|| field("quota_project_id"))
        .filter(|it| is_project(it))?;
    let of_zone = || Some(setting(environment, "compute", "zone")?.rsplit_once('-')?.0.to_owned());
    let region = setting(environment, "compute", "region").or_else(of_zone);
    let region = region.as_deref().filter(|it| is_region(it)).unwrap_or(USUAL_REGION);
    Some(Found::at(name).with("project", &project).with("region", region))
}
