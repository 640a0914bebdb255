//! What nearly every file of a driver imports.

pub use std::sync::Arc;
pub use std::time::Duration;

pub use async_trait::async_trait;
pub use http::Method;
pub use remuda_core::driver::*;
pub use remuda_core::spec::{Cloud, Options, Placement, Pool, Problem, PublicIp, Secret, decode};
pub use remuda_core::{Choices, Environment, Mark, Variables};
pub use schemars::JsonSchema;
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};

pub use crate::api_key::ApiKey;
pub use crate::errors::{busy, denied, invalid, recast, refuse, require, required_type, says};
pub use crate::http::{ending_in, endpoint, endpoint_of, excerpt, is_plain_id, is_uuid};
pub use crate::marks::one_tag;
pub use crate::recent::Recent;
pub use crate::rest::{
    ApiError, Call, Collection, Credential, Item, ItemHandler, Paging, Period, RateLimit, Rest,
    Service, Session, items, when,
};
pub use crate::ssh::Ssh;
pub use crate::{
    Handler, Handlers, Provider, Result, container, described_user_data, extra, ssh_key,
    user_data_text,
};
