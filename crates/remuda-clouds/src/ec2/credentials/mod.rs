//! Finds credentials where botocore does, in its order.
//!
//! A source that is set up but fails ends the search: the next might be another account's. No error
//! quotes AWS's files, since a misplaced line can put a secret into any value.

mod ini;
mod keys;
mod login;
mod process;
mod profiles;
mod roles;
mod sso;
mod variables;

use std::time::Duration;

use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind, Onboarding};
use remuda_driver_kit::errors::denied;
use remuda_driver_kit::http::{Http, excerpt};
use reqsign_aws_v4::{Credential, ECSCredentialProvider, IMDSv2CredentialProvider};
use reqsign_core::{Context, Error, ProvideCredential};

use self::ini::Section;
pub use self::profiles::Profiles;
pub use self::variables::choices;
use super::host;
use super::options::CloudOptions;

/// The timeout for the metadata service. Off EC2 it never answers, and the user is waiting for an
/// error.
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);

type Found = Result<Option<Credential>, Error>;

pub struct Search<'a> {
    pub options: &'a CloudOptions,
    pub environment: &'a Environment,
    pub profiles: &'a Profiles,
    pub context: &'a Context,
    pub region: &'a str,
    pub sts: &'a str,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Credential, CloudError> {
        let Self { options, environment, profiles, .. } = *self;
        let read = |place: &str, found: Result<Option<Credential>, String>| {
            found.map_err(misconfigured).map_err(failed(place))
        };
        if let Some(found) = read("the cloud's entry", keys::given(options, environment))? {
            return Ok(found);
        }
        let place = format!("the profile `{}`", profiles.name);
        // botocore refuses a broken session even where another source would come first.
        self.sso_session(&profiles.chosen).map_err(misconfigured).map_err(failed(&place))?;
        let mut looked = Vec::new();
        // A profile that the cloud names beats the environment, as `aws --profile` does.
        let with_variables = options.profile.is_none();
        if with_variables {
            if let Some(found) = read("the environment", keys::in_environment(environment))? {
                return Ok(found);
            }
            looked.extend(["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"]);
        }

        let found = match roles::has_sourced_role(&profiles.chosen) {
            true => self.role_chain().await,
            false => self.in_profile(&profiles.name, &profiles.chosen, with_variables).await,
        };
        if let Some(found) = found.map_err(failed(&place))? {
            return Ok(found);
        }
        // botocore would go on, and so act as somebody whom the user did not mean.
        if let Some(setting) = profiles.intended_identity() {
            return Err(denied(format!(
                "{place} gives no AWS credentials, though {setting} seems meant to: check its \
                 section's header, its spelling, its indentation and the keys that go with it"
            )));
        }
        let place = format!("{place} in {}", profiles.files);
        looked.push(&place);

        if let Some(found) = read("AWS_CREDENTIAL_FILE", keys::in_ec2_file(environment))? {
            return Ok(found);
        }
        if let Some(found) = read("boto's file", keys::in_boto_file(environment))? {
            return Ok(found);
        }
        if let Some(found) = self.in_container().await.map_err(failed("the container"))? {
            return Ok(found);
        }
        looked.push("the container's role");
        let disabled = environment.var("AWS_EC2_METADATA_DISABLED");
        if !disabled.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            if let Ok(Some(found)) = self.in_instance().await {
                return Ok(found);
            }
            looked.push("the instance's role");
        }
        Err(denied(format!(
            "found no AWS credentials; looked at {}. Run `aws login`, `aws sso login` or \
             `aws configure`",
            looked.join(", ")
        )))
    }

    /// What a profile has of its own, without a role that needs other credentials.
    async fn in_profile(&self, name: &str, profile: &Section, with_variables: bool) -> Found {
        let mut found = self.web_identity(profile, with_variables).await?;
        if found.is_none() {
            found = self.sso(profile).await?;
        }
        if found.is_none() {
            found = self.on_this_computer(name, profile).await.map_err(misconfigured)?;
        }
        Ok(found)
    }

    async fn on_this_computer(
        &self,
        name: &str,
        profile: &Section,
    ) -> Result<Option<Credential>, String> {
        let mut found = keys::in_section(self.profiles.in_credentials.get(name))?;
        if found.is_none() {
            found = self.login(name, profile).await?;
        }
        if found.is_none() {
            found = process::of_profile(profile, self.environment).await?;
        }
        if found.is_none() {
            found = keys::in_section(self.profiles.in_config.get(name))?;
        }
        Ok(found)
    }

    async fn in_container(&self) -> Found {
        // Where both of a pair of variables are set, the library would take the other.
        let mut provider = ECSCredentialProvider::new();
        if let Some(path) = self.environment.var("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            provider = provider.with_relative_uri(path);
        }
        if let Some(file) = self.environment.var("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
            provider = provider.with_auth_token_file(file);
        }
        let found = provider.provide_credential(self.context).await;
        found.map_err(|error| hinted(error, "check its role, and the AWS_CONTAINER_* variables"))
    }

    async fn in_instance(&self) -> Found {
        let http =
            Http::for_cloud(super::KIND.name, self.environment).timing_out_after(METADATA_TIMEOUT);
        let context = host::context(self.environment, http);
        let found = IMDSv2CredentialProvider::new().provide_credential(&context).await;
        found.map_err(|error| hinted(error, "give the instance a role"))
    }
}

fn misconfigured(message: impl Into<String>) -> Error {
    Error::config_invalid(message)
}

/// Adds the step that would mend one of the library's errors, unless it may pass by itself.
fn hinted(error: Error, step: &str) -> Error {
    match error.is_retryable() {
        true => Error::unexpected(excerpt(&error.to_string())).set_retryable(true),
        false => misconfigured(format!("{}: {step}", excerpt(&error.to_string()))),
    }
}

fn failed(place: &str) -> impl Fn(Error) -> CloudError + use<> {
    let place = excerpt(place);
    move |error| {
        let kind = if error.is_retryable() { ErrorKind::Unreachable } else { ErrorKind::Denied };
        CloudError::new(kind, format!("cannot get AWS credentials from {place}: {error}"))
    }
}

pub const ONBOARDING: Onboarding = Onboarding {
    sign_in: "run `aws login` or `aws configure`",
    find: |environment| {
        let variables = [
            "AWS_ACCESS_KEY_ID",
            "AWS_PROFILE",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_SHARED_CREDENTIALS_FILE",
            "AWS_CONFIG_FILE",
        ];
        let found = remuda_core::driver::Found::among(
            environment,
            &variables,
            &[".aws/credentials", ".aws/config"],
        )?;
        let profiles = Profiles::load(&CloudOptions::default(), environment);
        let region = profiles.and_then(|profiles| profiles.region(environment, false));
        Some(found.with("region", region.as_deref().unwrap_or("us-east-1")))
    },
};
