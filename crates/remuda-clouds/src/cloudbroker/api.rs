//! Requests to one installation of the platform.

use bytes::Bytes;
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::{Call, Login, LoginKeys};
use url::Position;

use super::options::CloudOptions;
use super::xml::Element;
use super::{digest, error, unreadable};

static SERVICE: Service = Service {
    media_type: "application/xml",
    read_error: error::read,
    errors: error::RULES,
    ..Service::new(super::KIND.name, "CloudBroker")
};

const VARIABLES: [&str; 2] = ["CLOUDBROKER_EMAIL", "CLOUDBROKER_PASSWORD"];

pub struct Api {
    pub rest: Rest,
    keys: Arc<LoginKeys>,
    pub currency: Option<String>,
}

impl Api {
    pub fn new(cloud: &Cloud, environment: &Environment) -> Result<Self, Problem> {
        let CloudOptions { email, password, currency } = decode(&cloud.options)?;
        let written = cloud.endpoint.as_deref().ok_or_else(|| {
            Problem::new("a cloud of kind `cloudbroker` needs an `endpoint`")
                .hint("add the URL at which you sign in to the platform")
        })?;
        let (base, keys) = (endpoint(written)?, Arc::new(LoginKeys::new(email, password)?));
        let own = Arc::clone(&keys);
        let rest = Rest::new(&SERVICE, environment, move |environment| {
            Ok(Session {
                base: base.clone(),
                credential: Credential::basic(login(&own, environment)?)?,
            })
        });
        Ok(Self { rest: rest.signing_in_each_time(), keys, currency })
    }

    /// The account's name. No call gives one, so it is made of the e-mail address, as a digest
    /// since it is stored.
    pub fn account(&self) -> Result<String, CloudError> {
        let user = digest(&login(&self.keys, self.rest.environment())?.email.to_lowercase(), 8);
        let session = self.rest.session()?;
        let site = session.base[Position::BeforeHost..].trim_end_matches('/');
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
        let path: Vec<_> = path.split('/').collect();
        let reply =
            self.rest.send(Call { body, secrets, ..Call::new(method.clone(), &path) }).await?;
        match Element::parse(reply.body()) {
            Some(root) if root.name == error::ROOT => {
                Err(self.rest.failure(&method, &reply, secrets).into())
            }
            root => Ok((root, reply.into_body())),
        }
    }
}

fn login(keys: &LoginKeys, environment: &Environment) -> Result<Login> {
    keys.reveal(environment, VARIABLES)?.ok_or_else(|| {
        denied(
            "found no CloudBroker credentials: set CLOUDBROKER_EMAIL and CLOUDBROKER_PASSWORD, or \
             give the cloud `email` and `password`",
        )
    })
}
