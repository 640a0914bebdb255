//! Single calls. Every URL is built here from the endpoint, never taken from a reply.

use std::sync::OnceLock;

use bytes::Bytes;
use http::{Method, Request, header};
use remuda_core::driver::{CloudError, ErrorKind, Resource};
use remuda_core::spec::Problem;
use remuda_core::{Choices, Environment};
use remuda_driver_kit::errors::recast;
use remuda_driver_kit::http::{Http, endpoint};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::allowance::Allowance;
use super::credentials::Token;
use super::error;
use super::listing::Listed;
use super::options::CloudOptions;
use super::{droplet_number, invalid};

const ENDPOINT: &str = "https://api.digitalocean.com";
const VERSION: &str = "v2";

/// Something that the API lists at one path, and shows singly below it.
pub trait Item: DeserializeOwned {
    const PATH: &[&str];
    /// The key of one in a reply, and of a list.
    const ONE: &str;
    const MANY: &str;
}

pub struct Api {
    http: Http,
    base: Url,
    options: CloudOptions,
    environment: Environment,
    /// Read once, so that `doctl auth switch` cannot change the account under a command.
    token: OnceLock<Token>,
    allowance: Allowance,
    /// Whether the cloud's `endpoint` gave `base`.
    has_endpoint: bool,
}

impl Api {
    pub fn new(
        options: CloudOptions,
        chosen_endpoint: Option<&str>,
        environment: &Environment,
    ) -> Result<Self, Problem> {
        let base = match (chosen_endpoint, environment.var("DIGITALOCEAN_API_URL")) {
            (None, Some(url)) => endpoint(url).map_err(|problem| {
                Problem::new(format!("DIGITALOCEAN_API_URL: {}", problem.message))
            })?,
            (chosen, _) => endpoint(chosen.unwrap_or(ENDPOINT))?,
        };
        let (token, allowance) = Default::default();
        let http = Http::new(environment);
        let (environment, has_endpoint) = (environment.clone(), chosen_endpoint.is_some());
        Ok(Self { http, base, options, environment, token, allowance, has_endpoint })
    }

    pub fn choices(&self) -> Choices {
        let url = (!self.has_endpoint).then(|| self.environment.choices(&["DIGITALOCEAN_API_URL"]));
        let sign_in = Token::choices(&self.options, &self.environment);
        Choices { endpoint: url.unwrap_or_default(), sign_in, ..Choices::default() }
    }

    pub fn region(&self) -> &str {
        &self.options.region
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, CloudError> {
        let mut url = self.url(path)?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.exchange(Method::GET, url, None).await
    }

    pub async fn send(
        &self,
        method: Method,
        path: &[&str],
        body: Value,
    ) -> Result<Value, CloudError> {
        self.exchange(method, self.url(path)?, Some(body)).await
    }

    pub async fn show<T: Item>(&self, id: &str) -> Result<T, CloudError> {
        field(&self.get(&[T::PATH, &[id]].concat(), &[]).await?, T::ONE)
    }

    /// `None` only if DigitalOcean says that there is no such thing.
    pub async fn find<T: Item>(&self, id: &str) -> Result<Option<T>, CloudError> {
        match self.show(id).await {
            Err(CloudError { kind: ErrorKind::NotFound, .. }) => Ok(None),
            shown => shown.map(Some),
        }
    }

    pub async fn create<T: Item>(&self, body: Value) -> Result<T, CloudError> {
        let reply = self.send(Method::POST, T::PATH, body).await;
        field(&reply.map_err(recast(ErrorKind::NotFound, ErrorKind::Invalid))?, T::ONE)
    }

    /// Starts an action, such as an attachment. Only a listing tells when it is done.
    pub async fn act<T: Item>(&self, id: &str, action: Value) -> Result<(), CloudError> {
        self.send(Method::POST, &[T::PATH, &[id, "actions"]].concat(), action).await.map(drop)
    }

    pub async fn delete<T: Item>(&self, id: &str) -> Result<(), CloudError> {
        self.exchange(Method::DELETE, self.url(&[T::PATH, &[id]].concat())?, None).await.map(drop)
    }

    /// If its droplet is in the way, starts the action that parts the two.
    pub async fn delete_attached<T: Listed>(
        &self,
        resource: &Resource,
        parting: &str,
    ) -> Result<(), CloudError> {
        let Err(refusal) = self.delete::<T>(&resource.id).await else { return Ok(()) };
        if !matches!(refusal.kind, ErrorKind::Busy | ErrorKind::Invalid) {
            return Err(refusal);
        }
        let holder = self.show::<T>(&resource.id).await?.resource().attached_to;
        if holder != resource.attached_to {
            // The engine must first see the new droplet, which may not be ours.
            return Err(CloudError { kind: ErrorKind::Busy, ..refusal });
        }
        let Some(droplet) = &holder else { return Err(refusal) };
        let action = json!({ "type": parting, "droplet_id": droplet_number(droplet)? });
        match self.act::<T>(&resource.id, action).await {
            Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Throttled(_)) => {
                Err(error)
            }
            // It also fails if the droplet is going, or they have parted already.
            _ => Err(CloudError { kind: ErrorKind::Busy, ..refusal }),
        }
    }

    fn url(&self, path: &[&str]) -> Result<Url, CloudError> {
        // These would drop out of a URL, and leave one that means the whole collection.
        if let Some(part) = path.iter().find(|part| matches!(**part, "" | "." | "..")) {
            return Err(invalid(format!("`{part}` is not an id")));
        }
        let mut url = self.base.clone();
        let prefix = self.base.path().trim_end_matches('/');
        url.set_path(&format!("{}/{VERSION}", prefix.strip_suffix("/v2").unwrap_or(prefix)));
        url.path_segments_mut().map_err(|()| invalid("the endpoint takes no path"))?.extend(path);
        Ok(url)
    }

    fn token(&self) -> Result<&Token, CloudError> {
        if let Some(token) = self.token.get() {
            return Ok(token);
        }
        let found = Token::find(&self.options, &self.environment);
        let found = found.map_err(|message| CloudError::new(ErrorKind::Denied, message))?;
        Ok(self.token.get_or_init(|| found))
    }

    /// A reply that is not JSON comes back as null, which no reader takes for an answer.
    async fn exchange(
        &self,
        method: Method,
        url: Url,
        body: Option<Value>,
    ) -> Result<Value, CloudError> {
        let token = self.token()?;
        let request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::AUTHORIZATION, &token.header)
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.map(|body| Bytes::from(body.to_string())).unwrap_or_default())
            .map_err(|error| invalid(format!("cannot form the request: {error}")))?;
        let ticket = self.allowance.take()?;
        let reply = self.http.send(request).await?;
        ticket.answered(reply.headers());
        if !reply.status().is_success() {
            return Err(error::sort(&reply, token));
        }
        Ok(serde_json::from_slice(reply.body()).unwrap_or_default())
    }
}

/// One member of a reply. The error does not quote the reply, which may echo the request.
pub fn field<T: DeserializeOwned>(reply: &Value, key: &str) -> Result<T, CloudError> {
    T::deserialize(&reply[key]).map_err(|_| {
        CloudError::new(ErrorKind::Unknown, format!("DigitalOcean's reply has no readable `{key}`"))
    })
}
