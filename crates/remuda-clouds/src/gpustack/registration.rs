//! What a GPUStack server tells the workers of one of its clusters to start with.

use std::collections::BTreeMap;

use http::Method;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::Secret;
use serde::Deserialize;

use super::api::{Api, url};

/// What a worker needs to join a cluster. It holds secrets, so it has no `Debug`.
#[derive(Default, Deserialize)]
pub struct Registration {
    pub token: String,
    /// Where workers reach the server, which need not be where we do.
    pub server_url: Option<String>,
    pub image: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub args: Option<Vec<String>>,
}

impl Registration {
    pub async fn fetch(
        server: &str,
        cluster: u64,
        api_key: &Secret,
        environment: &Environment,
    ) -> Result<Self, CloudError> {
        let url = url(server, &format!("clusters/{cluster}/registration-token"))?;
        let body = Api::new(environment).send(api_key, Method::GET, &url).await?;
        // The parser's own message might quote the token.
        let read = serde_json::from_slice(&body).ok().filter(|read: &Self| !read.token.is_empty());
        read.ok_or_else(|| {
            CloudError::new(ErrorKind::Unknown, "GPUStack's reply is not a registration")
        })
    }
}
