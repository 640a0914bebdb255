//! One entry of the route table: a handler, and what the OpenAPI document says about it.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{self, MethodRouter};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use crate::Shared;

pub const JSON: &str = "application/json";
pub const BYTES: &str = "application/octet-stream";
pub const EVENT_STREAM: &str = "text/event-stream";

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub handler: MethodRouter<Arc<Shared>>,
    pub info: RouteInfo,
}

pub struct RouteInfo {
    pub method: Method,
    pub path: &'static str,
    pub id: &'static str,
    pub summary: &'static str,
    pub needs_token: bool,
    /// The name and the schema of each of its query's parameters.
    pub query: Vec<(String, Value)>,
    pub body: Option<Body>,
    pub answers: Vec<Answer>,
}

pub enum Body {
    Fleet,
    Bytes,
    Json(Describe),
}

pub struct Answer {
    pub status: u16,
    pub description: &'static str,
    pub media_type: &'static str,
    pub schema: Describe,
}

macro_rules! by_method {
    ($($name:ident: $method:ident),*) => {$(
        pub fn $name<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<Shared>>) -> Self {
            Self::new(Method::$method, path, routing::$name(handler))
        }
    )*};
}

impl Route {
    by_method!(get: GET, put: PUT, post: POST, delete: DELETE);

    fn new(method: Method, path: &'static str, handler: MethodRouter<Arc<Shared>>) -> Self {
        let (query, answers) = Default::default();
        let info = RouteInfo {
            method,
            path,
            id: "",
            summary: "",
            needs_token: true,
            query,
            body: None,
            answers,
        };
        Self { handler, info }
    }

    pub fn named(mut self, id: &'static str, summary: &'static str) -> Self {
        (self.info.id, self.info.summary) = (id, summary);
        self
    }

    pub fn without_token(mut self) -> Self {
        self.info.needs_token = false;
        self
    }

    /// Adds each field of `T` as an optional query parameter.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        if let Some(Value::Object(fields)) =
            T::json_schema(&mut settings.into()).remove("properties")
        {
            self.info.query.extend(fields);
        }
        self
    }

    pub fn takes<T: JsonSchema>(mut self) -> Self {
        self.info.body = Some(Body::Json(SchemaGenerator::subschema_for::<T>));
        self
    }

    pub fn takes_fleet(mut self) -> Self {
        self.info.body = Some(Body::Fleet);
        self
    }

    pub fn takes_bytes(mut self) -> Self {
        self.info.body = Some(Body::Bytes);
        self
    }

    pub fn answers<T: JsonSchema>(self, status: u16, description: &'static str) -> Self {
        let schema = SchemaGenerator::subschema_for::<T>;
        self.answering(Answer { status, description, media_type: JSON, schema })
    }

    pub fn gives<T: JsonSchema>(self) -> Self {
        self.answers::<T>(200, "OK")
    }

    pub fn gives_text(self, media_type: &'static str) -> Self {
        let schema = |_: &mut SchemaGenerator| json_schema!({});
        self.answering(Answer { status: 200, description: "OK", media_type, schema })
    }

    pub fn streams<T: JsonSchema>(self) -> Self {
        let description = "Each message has one of these as its data, and that one's `id`.";
        let schema = SchemaGenerator::subschema_for::<T>;
        self.answering(Answer { status: 200, description, media_type: EVENT_STREAM, schema })
    }

    fn answering(mut self, answer: Answer) -> Self {
        self.info.answers.push(answer);
        self
    }
}

impl RouteInfo {
    /// Whether the rest of the route's path, and its query, are passed on to another API.
    pub fn is_proxy(&self) -> bool {
        self.path.contains("{*")
    }
}
