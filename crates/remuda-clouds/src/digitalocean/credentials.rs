//! Finds the API token where doctl and Terraform keep it.

use std::path::PathBuf;

use http::HeaderValue;
use remuda_core::spec::read_yaml;
use remuda_core::{Environment, Variables};
use remuda_driver_kit::errors::hide;
use secrecy::{ExposeSecret, SecretString};

use super::options::CloudOptions;

const VARIABLES: [&str; 2] = ["DIGITALOCEAN_TOKEN", "DIGITALOCEAN_ACCESS_TOKEN"];
const DEFAULT_CONTEXT: &str = "default";
const CONTEXT: &str = "DIGITALOCEAN_CONTEXT";
/// The name under which doctl's file is remembered.
const FILE: &str = "doctl_config";

pub struct Token {
    secret: SecretString,
    pub header: HeaderValue,
    /// Where it was found, for the message when it is refused.
    pub source: String,
}

impl Token {
    /// Only the first source that is set up is used: the next might belong to another account.
    pub fn find(options: &CloudOptions, environment: &Environment) -> Result<Self, String> {
        if let Some(secret) = &options.token {
            return Self::new(secret.reveal(environment)?.expose_secret(), "the cloud's `token`");
        }
        let variable = VARIABLES.into_iter().find_map(|name| Some((name, environment.var(name)?)));
        match (options.context.as_deref(), variable) {
            (None, Some((name, token))) => Self::new(token, name),
            (context, _) => from_doctl(context.or(environment.var(CONTEXT)), environment),
        }
    }

    /// Where [`find`](Self::find) looks. doctl's current context is named, since it can be switched.
    pub fn choices(options: &CloudOptions, environment: &Environment) -> Variables {
        let mut choices = environment.unset_choices(&VARIABLES);
        if options.token.is_none()
            && (options.context.is_some() || choices.len() == VARIABLES.len())
            && let Some(path) = doctl_files(environment).find(|path| path.is_file())
        {
            let config = read_yaml(&path).ok().flatten().unwrap_or_default();
            let current = config["context"].as_str().filter(|name| !name.is_empty());
            let context = environment.var(CONTEXT).or(current).unwrap_or(DEFAULT_CONTEXT);
            choices.extend(options.context.is_none().then(|| (CONTEXT.into(), context.into())));
            let path = std::path::absolute(&path).unwrap_or(path);
            choices.insert(FILE.to_owned(), path.display().to_string());
        }
        choices
    }

    fn new(token: &str, source: &str) -> Result<Self, String> {
        let token = token.trim();
        let is_one_word = !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
        let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| is_one_word);
        let mut header = header.ok_or_else(|| format!("{source} does not hold an API token"))?;
        header.set_sensitive(true);
        Ok(Self { secret: token.into(), header, source: source.to_owned() })
    }

    pub fn mask_in(&self, text: &str) -> String {
        hide(text, [self.secret.expose_secret()])
    }
}

fn from_doctl(context: Option<&str>, environment: &Environment) -> Result<Token, String> {
    let mut files = doctl_files(environment).filter_map(|path| {
        Some(read_yaml(&path).transpose()?.map(|config| (path.display().to_string(), config)))
    });
    let Some((path, config)) = files.next().transpose().map_err(|error| error.to_string())? else {
        return Err(match context {
            Some(context) => format!("there is no doctl configuration with a context `{context}`"),
            None => "no API token: set DIGITALOCEAN_TOKEN, or run `doctl auth init`".to_owned(),
        });
    };
    let current = config["context"].as_str().filter(|name| !name.is_empty());
    // doctl stores the names in lower case.
    let context = context.or(current).unwrap_or(DEFAULT_CONTEXT).to_lowercase();
    let token = match context.as_str() {
        DEFAULT_CONTEXT => &config["access-token"],
        named => &config["auth-contexts"][named],
    };
    match token.as_str().filter(|token| !token.is_empty()) {
        Some(token) => Token::new(token, &format!("context `{context}` of {path}")),
        None => Err(format!(
            "{path} has no token for the context `{context}`: run `doctl auth init --context \
             {context}`"
        )),
    }
}

/// Where doctl keeps its configuration, on Linux and on macOS.
fn doctl_files(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let under_home = |folder| Some(environment.home()?.join(folder));
    let chosen = environment.var("XDG_CONFIG_HOME").map(PathBuf::from);
    let folders = [chosen.or(under_home(".config")), under_home("Library/Application Support")];
    let usual = folders.into_iter().flatten().map(|folder| folder.join("doctl/config.yaml"));
    environment.remembered(FILE).map(PathBuf::from).into_iter().chain(usual)
}
