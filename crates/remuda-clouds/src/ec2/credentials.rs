//! Finds credentials where the AWS tools keep them.
//!
//! A source that is set up but fails ends the search: the next might be another account's.

use std::time::Duration;

use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::Secret;
use remuda_driver_kit::http::{Http, excerpt};
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider,
    ProcessCredentialProvider, Profile, RequestSigner, SSOCredentialProvider, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, Error, ProvideCredential, Signer};
use secrecy::ExposeSecret;

use super::host;
use super::options::CloudOptions;

/// The timeout for the metadata service. Off EC2 it never answers, and the user is waiting for an
/// error.
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_ROLE_CHAIN: usize = 8;

type Found = Result<Option<Credential>, Error>;

pub struct Search<'a> {
    pub options: &'a CloudOptions,
    pub environment: &'a Environment,
    pub context: &'a Context,
    pub region: &'a str,
    pub sts: &'a str,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Credential, CloudError> {
        if let Some(found) = self.given().map_err(failed("the cloud's entry"))? {
            return Ok(found);
        }
        let mut looked = Vec::new();
        // A profile that the cloud names beats the environment, as `aws --profile` does.
        if self.options.profile.is_none() {
            if let Some(found) = self.in_environment().await.map_err(failed("the environment"))? {
                return Ok(found);
            }
            looked.push("AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY".to_owned());
            looked.push("AWS_WEB_IDENTITY_TOKEN_FILE".to_owned());
        }

        let named = self.options.profile.as_deref().or(self.environment.var("AWS_PROFILE"));
        let name = named.unwrap_or("default");
        let place = format!(
            "the profile `{name}` in {} and {}",
            self.environment.var("AWS_SHARED_CREDENTIALS_FILE").unwrap_or("~/.aws/credentials"),
            self.environment.var("AWS_CONFIG_FILE").unwrap_or("~/.aws/config"),
        );
        let profile = self.profile(name).await.map_err(failed(&place))?;
        if let Some(found) = self.in_profile(&profile, 0).await.map_err(failed(&place))? {
            return Ok(found);
        }
        looked.push(place);

        // A misspelt profile must not fall through to the machine's own role.
        if named.is_none() || profile.get("region").is_some() {
            if let Some(found) = self.in_container().await.map_err(failed("the container"))? {
                return Ok(found);
            }
            looked.push("the container's role".to_owned());
            let disabled = self.environment.var("AWS_EC2_METADATA_DISABLED");
            if !disabled.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
                if let Ok(Some(found)) = self.in_instance().await {
                    return Ok(found);
                }
                looked.push("the instance's role".to_owned());
            }
        }
        let message = format!(
            "found no AWS credentials; looked at {}. Run `aws configure` or `aws sso login`",
            looked.join(", ")
        );
        Err(CloudError::new(ErrorKind::Denied, message))
    }

    fn given(&self) -> Found {
        let reveal = |secret: &Option<Secret>| {
            let value = secret.as_ref().map(|secret| secret.reveal(self.environment));
            let value = value.transpose().map_err(Error::config_invalid)?;
            Ok::<_, Error>(value.map(|value| value.expose_secret().trim().to_owned()))
        };
        Ok(keys(
            reveal(&self.options.access_key_id)?,
            reveal(&self.options.secret_access_key)?,
            reveal(&self.options.session_token)?,
        ))
    }

    async fn in_environment(&self) -> Found {
        if let Some(found) = EnvCredentialProvider.provide_credential(self.context).await? {
            return Ok(Some(found));
        }
        if self.environment.var("AWS_ACCESS_KEY_ID").is_some() {
            let message = "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not";
            return Err(Error::config_invalid(message));
        }
        self.web_identity(AssumeRoleWithWebIdentityCredentialProvider::new()).await
    }

    async fn profile(&self, name: &str) -> Result<Profile, Error> {
        SharedConfig::new().with_profile(name).load(self.context).await
    }

    async fn in_profile(&self, profile: &Profile, depth: usize) -> Found {
        let own_keys = profile_keys(profile);
        // As a source, a profile's keys beat its role. This lets a profile be its own source.
        let role = profile.get("role_arn").filter(|_| depth == 0 || own_keys.is_none());
        if let Some(role) = role {
            return self.assume(role, profile, depth).await;
        }
        if own_keys.is_some() {
            return Ok(own_keys);
        }
        if let Some(command) = profile.get("credential_process") {
            let process = ProcessCredentialProvider::new().with_command(command);
            // A parser's complaint would quote the output.
            return process.provide_credential(self.context).await.map_err(|error| {
                match error.to_string().starts_with("failed to parse") {
                    true => Error::config_invalid("credential_process printed no credentials"),
                    false => error,
                }
            });
        }
        let sso = SSOCredentialProvider::new().with_profile(profile.name());
        sso.provide_credential(self.context).await
    }

    async fn assume(&self, role: &str, profile: &Profile, depth: usize) -> Found {
        let session = profile.get("role_session_name").unwrap_or("remuda").to_owned();
        if let Some(file) = profile.get("web_identity_token_file") {
            let provider =
                AssumeRoleWithWebIdentityCredentialProvider::with_config(role.into(), file.into());
            return self.web_identity(provider.with_role_session_name(session)).await;
        }
        if profile.get("mfa_serial").is_some() {
            let message = "Remuda cannot ask for an MFA code: use credential_process";
            return Err(Error::config_invalid(message));
        }
        let source = self.source_of(profile, depth).await?.ok_or_else(|| {
            Error::config_invalid(format!("the source of `{}` has no credentials", profile.name()))
        })?;
        let mut keys =
            StaticCredentialProvider::new(&source.access_key_id, &source.secret_access_key);
        if let Some(token) = &source.session_token {
            keys = keys.with_session_token(token);
        }
        let signer =
            Signer::new(self.context.clone(), keys, RequestSigner::new("sts", self.region));
        let mut provider = AssumeRoleCredentialProvider::new(role.to_owned(), signer)
            .with_role_session_name(session)
            .with_region(self.region.to_owned())
            .with_sts_endpoint(self.sts);
        if let Some(id) = profile.get("external_id") {
            provider = provider.with_external_id(id.to_owned());
        }
        if let Some(seconds) = profile.get("duration_seconds").and_then(|text| text.parse().ok()) {
            provider = provider.with_duration_seconds(seconds);
        }
        provider.provide_credential(self.context).await
    }

    async fn source_of(&self, profile: &Profile, depth: usize) -> Found {
        match (profile.get("source_profile"), profile.get("credential_source")) {
            _ if depth == LONGEST_ROLE_CHAIN => {
                Err(Error::config_invalid("its source_profile settings go round in a circle"))
            }
            (Some(name), None) => {
                Box::pin(self.in_profile(&self.profile(name).await?, depth + 1)).await
            }
            (None, Some("Environment")) => self.in_environment().await,
            (None, Some("EcsContainer")) => self.in_container().await,
            (None, Some("Ec2InstanceMetadata")) => self.in_instance().await,
            _ => Err(Error::config_invalid("role_arn needs source_profile or credential_source")),
        }
    }

    async fn web_identity(&self, provider: AssumeRoleWithWebIdentityCredentialProvider) -> Found {
        provider.with_sts_endpoint(self.sts).provide_credential(self.context).await
    }

    async fn in_container(&self) -> Found {
        ECSCredentialProvider::new().provide_credential(self.context).await
    }

    async fn in_instance(&self) -> Found {
        let http =
            Http::for_cloud(super::KIND.name, self.environment).timing_out_after(METADATA_TIMEOUT);
        let context = host::context(self.environment, http);
        IMDSv2CredentialProvider::new().provide_credential(&context).await
    }
}

fn profile_keys(profile: &Profile) -> Option<Credential> {
    let get = |name| profile.get(name).map(str::to_owned);
    keys(get("aws_access_key_id"), get("aws_secret_access_key"), get("aws_session_token"))
}

fn keys(id: Option<String>, secret: Option<String>, token: Option<String>) -> Option<Credential> {
    Some(Credential {
        access_key_id: id?,
        secret_access_key: secret?,
        session_token: token,
        expires_in: None,
    })
}

fn failed(place: &str) -> impl Fn(Error) -> CloudError {
    move |error| {
        let kind = if error.is_retryable() { ErrorKind::Unreachable } else { ErrorKind::Denied };
        CloudError::new(kind, excerpt(&format!("cannot get AWS credentials from {place}: {error}")))
    }
}
