//! Finds the API token where doctl and Terraform keep it.

use std::path::PathBuf;

use remuda_core::driver::{Found, Onboarding};
use remuda_core::spec::read_yaml;
use remuda_driver_kit::prelude::*;

use super::options::CloudOptions;

const VARIABLES: [&str; 2] = ["DIGITALOCEAN_TOKEN", "DIGITALOCEAN_ACCESS_TOKEN"];
const DEFAULT_CONTEXT: &str = "default";
const CONTEXT: &str = "DIGITALOCEAN_CONTEXT";
const CONFIG: &str = "DIGITALOCEAN_CONFIG";
/// The name under which doctl's file is remembered.
const FILE: &str = "doctl_config";

pub const ONBOARDING: Onboarding = Onboarding {
    sign_in: "set DIGITALOCEAN_TOKEN, or run `doctl auth init`",
    find: |environment| {
        let file = || doctl_files(environment).find(|path| path.is_file());
        let found = Found::among(environment, &VARIABLES, &[]);
        Some(found.or_else(|| Some(Found::at(file()?.display())))?.with("region", "tor1"))
    },
};

/// Only the first source that is set up is used: the next might belong to another account.
pub fn token(options: &CloudOptions, environment: &Environment) -> Result<Credential> {
    let variable = VARIABLES.into_iter().find_map(|name| Some((name, environment.var(name)?)));
    match (&options.token, options.context.as_deref(), variable) {
        (Some(secret), ..) => Credential::bearer_in(secret, "the cloud's `token`", environment),
        (None, None, Some((name, token))) => Credential::bearer(token, name),
        (None, context, _) => from_doctl(context.or(environment.var(CONTEXT)), environment),
    }
}

/// Where [`token`] looks. doctl's current context is named, since it can be switched.
pub fn choices(options: &CloudOptions, environment: &Environment) -> Variables {
    let mut sign_in = environment.unset_choices(&VARIABLES);
    if options.token.is_none()
        && (options.context.is_some() || sign_in.len() == VARIABLES.len())
        && let Some(path) = doctl_files(environment).find(|path| path.is_file())
    {
        let config = read_yaml(&path).ok().flatten().unwrap_or_default();
        let context = environment.var(CONTEXT).unwrap_or(current_context(&config));
        sign_in.extend(options.context.is_none().then(|| (CONTEXT.into(), context.into())));
        let path = std::path::absolute(&path).unwrap_or(path);
        sign_in.insert(FILE.to_owned(), path.display().to_string());
    }
    sign_in
}

fn current_context(config: &Value) -> &str {
    config["context"].as_str().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_CONTEXT)
}

fn from_doctl(context: Option<&str>, environment: &Environment) -> Result<Credential> {
    let read = |path: PathBuf| Some((path.display().to_string(), read_yaml(&path).transpose()?));
    let Some((path, config)) = doctl_files(environment).find_map(read) else {
        return Err(denied(match (context, environment.var(CONFIG)) {
            (_, Some(path)) => format!("{CONFIG} names {path}, which does not exist: correct it"),
            (Some(context), _) => format!(
                "there is no doctl configuration with a context `{context}`: \
                 run `doctl auth init --context {context}`"
            ),
            _ => "no API token: set DIGITALOCEAN_TOKEN, or run `doctl auth init`".to_owned(),
        }));
    };
    let config = config.map_err(|error| denied(error.to_string()))?;
    // doctl stores the names in lower case.
    let context = context.unwrap_or(current_context(&config)).to_lowercase();
    // In YAML a value takes in the lines that are indented under it, and they may hold a token.
    let shown = if context.contains(char::is_whitespace) { "NAME" } else { &context };
    let token = match context.as_str() {
        DEFAULT_CONTEXT => &config["access-token"],
        named => &config["auth-contexts"][named],
    };
    let Some(token) = token.as_str().filter(|token| !token.is_empty()) else {
        let fix = format!("run `doctl auth init --context {shown}`");
        return Err(denied(format!("{path} has no token for the context `{shown}`: {fix}")));
    };
    Credential::bearer(token, &format!("context `{shown}` of {path}"))
}

/// Where doctl keeps its configuration, on Linux and on macOS.
fn doctl_files(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let under_home = |folder| Some(environment.home()?.join(folder));
    let chosen = environment.var("XDG_CONFIG_HOME").map(PathBuf::from);
    let mut folders = [chosen.or(under_home(".config")), under_home("Library/Application Support")];
    if cfg!(target_os = "macos") {
        folders.reverse();
    }
    let usual = folders.into_iter().flatten().map(|folder| folder.join("doctl/config.yaml"));
    // A file that is named is the only one: the usual one may be another account's.
    let named = environment.var(CONFIG).map(PathBuf::from);
    let usual = named.is_none().then_some(usual).into_iter().flatten();
    environment.remembered(FILE).map(PathBuf::from).into_iter().chain(named).chain(usual)
}
