//! Calls to a GPUStack server, as an administrator.

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::Secret;
use remuda_driver_kit::errors::hide;
use remuda_driver_kit::http::{Http, excerpt, kind_by_status};
use secrecy::ExposeSecret;
use url::Url;

pub struct Api {
    http: Http,
    environment: Environment,
}

impl Api {
    pub fn new(environment: &Environment) -> Self {
        Self { http: Http::for_cloud("gpustack", environment), environment: environment.clone() }
    }

    pub async fn send(
        &self,
        api_key: &Secret,
        method: Method,
        url: &Url,
    ) -> Result<Bytes, CloudError> {
        let denied =
            |cause| CloudError::new(ErrorKind::Denied, format!("GPUStack's `api_key`: {cause}"));
        let key = api_key.reveal(&self.environment).map_err(denied)?;
        let request = (Request::builder().method(method).uri(url.as_str()))
            .header(header::AUTHORIZATION, format!("Bearer {}", key.expose_secret()))
            .body(Bytes::new())
            .map_err(|_| denied("it holds a character that no header can".to_owned()))?;
        let reply = self.http.send(request).await?;
        if reply.status().is_success() {
            return Ok(reply.into_body());
        }
        let words = hide(&String::from_utf8_lossy(reply.body()), [key.expose_secret()]);
        let message = format!("GPUStack answered {}: {}", reply.status(), excerpt(&words));
        let is_conflict = reply.status() == StatusCode::CONFLICT;
        Err(CloudError::new(
            if is_conflict { ErrorKind::Busy } else { kind_by_status(&reply) },
            message,
        ))
    }
}

pub fn url(server: &str, path: &str) -> Result<Url, CloudError> {
    Url::parse(&format!("{}/v2/{path}", server.trim_end_matches('/')))
        .map_err(|error| CloudError::new(ErrorKind::Invalid, format!("GPUStack's URL: {error}")))
}
