//! Requests to one installation of the platform.

use bytes::Bytes;
use http::{Method, Request, header};
use remuda_core::Environment;
use remuda_core::driver::CloudError;
use remuda_core::spec::{Cloud, Problem, decode};
use remuda_driver_kit::errors::denied;
use remuda_driver_kit::http::{Http, endpoint};
use remuda_driver_kit::login::{Login, LoginKeys};
use url::{Position, Url};

use super::options::CloudOptions;
use super::xml::Element;
use super::{digest, error, invalid, unreadable};

const VARIABLES: [&str; 2] = ["CLOUDBROKER_EMAIL", "CLOUDBROKER_PASSWORD"];

pub struct Api {
    http: Http,
    base: Url,
    keys: LoginKeys,
    environment: Environment,
    pub currency: Option<String>,
}

impl Api {
    pub fn new(cloud: &Cloud, environment: &Environment) -> Result<Self, Problem> {
        let CloudOptions { email, password, currency } = decode(&cloud.options)?;
        let written = cloud.endpoint.as_deref().ok_or_else(|| {
            Problem::new("a cloud of kind `cloudbroker` needs an `endpoint`")
                .hint("add the URL at which you sign in to the platform")
        })?;
        Ok(Self {
            http: Http::new(environment),
            base: endpoint(written)?,
            keys: LoginKeys::new(email, password)?,
            environment: environment.clone(),
            currency,
        })
    }

    fn login(&self) -> Result<Login, CloudError> {
        self.keys.reveal(&self.environment, VARIABLES)?.ok_or_else(|| {
            denied(
                "found no CloudBroker credentials: set CLOUDBROKER_EMAIL and \
                 CLOUDBROKER_PASSWORD, or give the cloud `email` and `password`",
            )
        })
    }

    /// No call names the account, so the address stands for it, as a digest since it is stored.
    pub fn account(&self) -> Result<String, CloudError> {
        let user = digest(&self.login()?.email.to_lowercase(), 8);
        let site = self.base[Position::BeforeHost..].trim_end_matches('/');
        Ok(format!("user {user} at {site}"))
    }

    pub async fn get(&self, path: &str) -> Result<Element, CloudError> {
        let root = self.send(Method::GET, path, String::new(), &[]).await?;
        root.ok_or_else(|| unreadable("it is not XML, or has a DTD"))
    }

    /// The objects of a collection, such as `instance_types`.
    pub async fn list(&self, collection: &str) -> Result<Vec<Element>, CloudError> {
        let root = self.get(&format!("{collection}.xml")).await?;
        // The second is what Rails, whose conventions the platform follows, calls an empty list.
        if root.name != collection.replace('_', "-") && root.name != "nil-classes" {
            return Err(unreadable(&format!("it is not a list of {collection}")));
        }
        Ok(root.children)
    }

    /// The reply's document, if it is one. `secrets` are those in `body`.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: String,
        secrets: &[&str],
    ) -> Result<Option<Element>, CloudError> {
        Ok(self.exchange(method, path, body, secrets).await?.0)
    }

    /// As [`send`](Self::send), with the reply as it came too.
    pub async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: String,
        secrets: &[&str],
    ) -> Result<(Option<Element>, Bytes), CloudError> {
        let login = self.login()?;
        let url = format!("{}/{path}", self.base.as_str().trim_end_matches('/'));
        let request = (Request::builder().method(method).uri(url))
            .header(header::AUTHORIZATION, login.header()?)
            .header(header::ACCEPT, "application/xml")
            .header(header::CONTENT_TYPE, "application/xml")
            .header(header::CONTENT_LENGTH, body.len())
            .body(body.into())
            .map_err(|error| invalid(format!("cannot write a request: {error}")))?;
        let reply = self.http.send(request).await?;
        let root = Element::parse(reply.body());
        error::find(&reply, root.as_ref(), |words| login.quote(words, secrets))
            .map_or(Ok((root, reply.into_body())), Err)
    }
}
