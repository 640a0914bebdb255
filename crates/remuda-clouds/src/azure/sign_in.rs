//! Tokens for Resource Manager, from the one source that the settings and the environment name.

use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, header};
use remuda_core::driver::{CloudError, ErrorKind, Found, Onboarding};
use remuda_core::spec::Secret;
use remuda_core::{Choices, Environment};
use remuda_driver_kit::errors::denied;
use remuda_driver_kit::http::{Http, excerpt, kind_by_status};
use remuda_driver_kit::token::{Token, Tokens};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::arm::hide;
use super::item::text_at;
use super::options::{Credential, Identity, is_id};

const METADATA_SERVICE: &str = "http://169.254.169.254";
const CERTIFICATE_VARIABLE: &str = "AZURE_CLIENT_CERTIFICATE_PATH";
const SECRET_VARIABLE: &str = "AZURE_CLIENT_SECRET";
const TOKEN_FILE_VARIABLE: &str = "AZURE_FEDERATED_TOKEN_FILE";
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const CLI_TIMEOUT: Duration = Duration::from_secs(60);

pub struct SignIn {
    identity: Identity,
    /// A URL that replaces those of the directory and the metadata service too.
    endpoint: Option<Url>,
    environment: Environment,
    http: Http,
    token: Tokens,
    /// Set once, so that `az account set` cannot move a run to another subscription.
    cli_subscription: OnceLock<String>,
}

impl SignIn {
    pub fn new(
        identity: Identity,
        endpoint: Option<Url>,
        environment: &Environment,
        http: Http,
    ) -> Self {
        let (token, cli_subscription) = Default::default();
        Self { identity, endpoint, environment: environment.clone(), http, token, cli_subscription }
    }

    pub async fn subscription(&self) -> Result<&str, CloudError> {
        if self.known_subscription()?.is_none() && self.credential() == Credential::Cli {
            self.token().await?;
        }
        self.known_subscription()?.ok_or_else(|| missing("subscription", "AZURE_SUBSCRIPTION_ID"))
    }

    /// The environment's choices. The CLI's subscription is among them, since `az account set`
    /// changes it.
    pub fn choices(&self) -> Choices {
        let (environment, mut choices) = (&self.environment, Choices::default());
        if self.identity.subscription.is_none() {
            let subscription = self.known_subscription().ok().flatten().unwrap_or_default();
            choices.location.insert("AZURE_SUBSCRIPTION_ID".to_owned(), subscription.to_owned());
        }
        choices.sign_in = environment.choices(&["AZURE_AUTHORITY_HOST"]);
        // A value that is not an id may be a secret in the wrong place.
        let ids = environment.choices(&["AZURE_TENANT_ID", "AZURE_CLIENT_ID"]);
        choices.sign_in.extend(ids.into_iter().filter(|(_, id)| id.is_empty() || is_id(id)));
        choices
            .sign_in
            .extend(environment.path_choices(&[TOKEN_FILE_VARIABLE, "AZURE_CONFIG_DIR"]));
        choices.sign_in.extend(environment.unset_choices(&[SECRET_VARIABLE]));
        choices
    }

    pub async fn token(&self) -> Result<Arc<Token>, CloudError> {
        let fetch = async {
            match self.credential() {
                Credential::ClientSecret => self.with_secret().await,
                Credential::WorkloadIdentity => self.with_assertion().await,
                Credential::ManagedIdentity => self.token_from_metadata_service().await,
                Credential::Cli => self.token_from_cli().await,
            }
        };
        self.token.fresh(fetch).await
    }

    fn credential(&self) -> Credential {
        let is_set = |variable| self.environment.var(variable).is_some();
        self.identity.credential.unwrap_or_else(|| {
            if self.identity.client_secret.is_some() || is_set(SECRET_VARIABLE) {
                Credential::ClientSecret
            } else if is_set(TOKEN_FILE_VARIABLE) {
                Credential::WorkloadIdentity
            } else {
                Credential::Cli
            }
        })
    }

    fn known_subscription(&self) -> Result<Option<&str>, CloudError> {
        let named = self.id(&self.identity.subscription, "AZURE_SUBSCRIPTION_ID")?;
        Ok(named.or(self.cli_subscription.get().map(String::as_str)))
    }

    fn tenant(&self) -> Result<Option<&str>, CloudError> {
        self.id(&self.identity.tenant, "AZURE_TENANT_ID")
    }

    fn client_id(&self) -> Result<Option<&str>, CloudError> {
        self.id(&self.identity.client_id, "AZURE_CLIENT_ID")
    }

    fn id<'a>(
        &'a self,
        key: &'a Option<String>,
        variable: &str,
    ) -> Result<Option<&'a str>, CloudError> {
        match key.as_deref().or(self.environment.var(variable)) {
            Some(id) if !is_id(id) => Err(denied(format!("{variable} does not hold an id"))),
            id => Ok(id),
        }
    }

    fn service<'a>(&'a self, usual: &'a str) -> &'a str {
        self.endpoint.as_ref().map_or(usual, Url::as_str).trim_end_matches('/')
    }

    async fn with_secret(&self) -> Result<Value, CloudError> {
        let usual = Secret::Env(SECRET_VARIABLE.to_owned());
        let secret = self.identity.client_secret.as_ref().unwrap_or(&usual);
        let secret = secret.reveal(&self.environment).map_err(denied)?;
        self.token_from_directory("client_secret", &secret, &[]).await
    }

    /// Reads the file each time, since Kubernetes replaces it.
    async fn with_assertion(&self) -> Result<Value, CloudError> {
        let unset = || denied(format!("a workload identity needs {TOKEN_FILE_VARIABLE}"));
        let file = self.environment.var(TOKEN_FILE_VARIABLE).ok_or_else(unset)?;
        let assertion = Secret::File(file.into()).reveal(&self.environment).map_err(denied)?;
        let kind = [("client_assertion_type", ASSERTION_TYPE)];
        self.token_from_directory("client_assertion", &assertion, &kind).await
    }

    async fn token_from_directory(
        &self,
        field: &str,
        proof: &SecretString,
        more: &[(&str, &str)],
    ) -> Result<Value, CloudError> {
        let tenant = self.tenant()?.ok_or_else(|| missing("tenant", "AZURE_TENANT_ID"))?;
        let client = self.client_id()?.ok_or_else(|| missing("client_id", "AZURE_CLIENT_ID"))?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", client)
            .append_pair("scope", &format!("{}/.default", self.identity.environment.arm()))
            .append_pair(field, proof.expose_secret())
            .extend_pairs(more)
            .finish();
        let request = Request::post(format!("{}/{tenant}/oauth2/v2.0/token", self.authority()?))
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        self.request_token(request.body(form.into()), Some(proof)).await
    }

    fn authority(&self) -> Result<String, CloudError> {
        let chosen =
            self.environment.var("AZURE_AUTHORITY_HOST").filter(|_| self.endpoint.is_none());
        let Some(host) = chosen else {
            return Ok(self.service(self.identity.environment.authority()).to_owned());
        };
        match host.strip_prefix("https://").unwrap_or(host).trim_end_matches('/') {
            host if host.contains("://") => Err(denied("AZURE_AUTHORITY_HOST must be https://")),
            host => Ok(format!("https://{host}")),
        }
    }

    async fn token_from_metadata_service(&self) -> Result<Value, CloudError> {
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("api-version", "2018-02-01")
            .append_pair("resource", &format!("{}/", self.identity.environment.arm()))
            .extend_pairs(self.client_id()?.map(|id| ("client_id", id)))
            .finish();
        let url =
            format!("{}/metadata/identity/oauth2/token?{query}", self.service(METADATA_SERVICE));
        self.request_token(Request::get(url).header("metadata", "true").body(Bytes::new()), None)
            .await
    }

    async fn request_token(
        &self,
        request: http::Result<Request<Bytes>>,
        proof: Option<&SecretString>,
    ) -> Result<Value, CloudError> {
        let request = request.map_err(|error| denied(format!("cannot sign in: {error}")))?;
        let reply = self.http.send(request).await?;
        let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let kind = match (reply.status(), kind_by_status(&reply)) {
            (status, _) if status.is_success() => return Ok(json),
            // How the metadata service answers while it is being updated.
            (StatusCode::NOT_FOUND | StatusCode::GONE, _) if proof.is_none() => {
                ErrorKind::Unreachable
            }
            (_, ErrorKind::Invalid) => ErrorKind::Denied,
            (_, kind) => kind,
        };
        let words = text_at(&json, "/error_description").or(text_at(&json, "/error"));
        let words = words.map_or(reply.status().to_string(), |words| excerpt(&hide(words, proof)));
        let error = CloudError::new(kind, format!("cannot sign in to Azure: {words}"));
        let step = match proof {
            Some(_) => "check `tenant`, `client_id`, and the secret or the federated credential",
            None => "give the machine a managed identity, and name one of several in `client_id`",
        };
        Err(if kind == ErrorKind::Denied { error.hint(step) } else { error })
    }

    async fn token_from_cli(&self) -> Result<Value, CloudError> {
        // Azure's SDKs would sign in with the certificate, and the CLI may be somebody else.
        if self.identity.credential.is_none()
            && self.environment.var(CERTIFICATE_VARIABLE).is_some()
        {
            return Err(denied(format!("{CERTIFICATE_VARIABLE} is set, and Remuda reads no certificate"))
                .hint("sign in with `az login --service-principal --certificate`, and set `credential: cli`"));
        }
        // The CLI refuses both at once.
        let account = match (self.known_subscription()?, self.tenant()?) {
            (Some(subscription), _) => Some(["--subscription", subscription]),
            (None, tenant) => tenant.map(|tenant| ["--tenant", tenant]),
        };
        let mut command = tokio::process::Command::new("az");
        command.args(["account", "get-access-token", "--output", "json", "--resource"]);
        command.arg(format!("{}/", self.identity.environment.arm())).args(account.iter().flatten());
        command.env_clear().envs(self.environment.vars()).stdin(Stdio::null()).kill_on_drop(true);
        let late = |_| CloudError::new(ErrorKind::Unreachable, "the Azure CLI did not finish");
        let output = tokio::time::timeout(CLI_TIMEOUT, command.output()).await.map_err(late)?;
        let output = output.map_err(|error| {
            denied(format!(
                "cannot run the Azure CLI, `az`: {error}. Install it and run `az login`, \
                 or set {SECRET_VARIABLE}, or name another `credential`"
            ))
        })?;
        if !output.status.success() {
            let stderr = excerpt(&String::from_utf8_lossy(&output.stderr));
            return Err(denied(format!("the Azure CLI gave no token: {stderr}")));
        }
        let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if let Some(subscription) = text_at(&reply, "/subscription").filter(|id| is_id(id)) {
            self.cli_subscription.get_or_init(|| subscription.to_owned());
        }
        Ok(reply)
    }
}

fn missing(key: &str, variable: &str) -> CloudError {
    denied(format!("give the cloud a `{key}`, or set {variable}"))
}

pub const ONBOARDING: Onboarding = Onboarding {
    sign_in: "run `az login`",
    find: |environment| {
        let variables = ["AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE"];
        let found = Found::among(environment, &variables, &[".azure/azureProfile.json"])?;
        Some(found.with("region", "eastus"))
    },
};
