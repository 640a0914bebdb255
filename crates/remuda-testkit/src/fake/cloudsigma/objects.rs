//! What servers and drives have in common: states that pass, listings, and errors.

use std::collections::VecDeque;
use std::time::Instant;

use serde_json::{Value, json};

use super::{LAG, USER};
use crate::fake::{Reply, Request};

/// The state after which an object no longer exists.
pub const GONE: &str = "gone";

pub struct Object {
    pub id: String,
    /// Counts from 1 in its collection.
    pub number: u32,
    pub fields: Value,
    /// The present state, then those to come.
    states: VecDeque<&'static str>,
    since: Instant,
    born: Instant,
}

impl Object {
    pub fn state(&self) -> &'static str {
        self.states[0]
    }

    /// Whether no further state is on its way.
    pub fn is_at_rest(&self) -> bool {
        self.states.len() == 1
    }

    pub fn pass(&mut self, through: &[&'static str], end: &'static str) {
        self.states = through.iter().copied().chain([end]).collect();
        self.since = Instant::now();
    }

    pub fn show(&self) -> Value {
        let mut shown = self.fields.clone();
        shown["status"] = self.state().into();
        shown
    }
}

pub struct Collection {
    name: &'static str,
    objects: Vec<Object>,
    made: u32,
}

impl Collection {
    pub fn new(name: &'static str) -> Self {
        Self { name, objects: Vec::new(), made: 0 }
    }

    pub fn add(&mut self, mut fields: Value, state: &'static str) -> &mut Object {
        self.made += 1;
        let id = format!("{:08x}-0000-4000-8000-{:012x}", self.name.len(), self.made);
        fields["uuid"] = id.as_str().into();
        fields["resource_uri"] = reference(self.name, &id)["resource_uri"].take();
        fields["owner"] = reference("user", USER);
        let now = Instant::now();
        let (number, states) = (self.made, [state].into());
        self.objects.push(Object { id, number, fields, states, since: now, born: now });
        self.objects.last_mut().expect("just added")
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter()
    }

    pub fn listed(&self) -> impl Iterator<Item = &Object> {
        self.all().filter(|object| object.born.elapsed() >= LAG)
    }

    pub fn get(&self, id: &str) -> Result<&Object, Reply> {
        self.all().find(|object| object.id == id).ok_or_else(|| absent(id))
    }

    pub fn get_mut(&mut self, id: &str) -> Result<&mut Object, Reply> {
        self.objects.iter_mut().find(|object| object.id == id).ok_or_else(|| absent(id))
    }

    /// Lets time pass, except for objects in the state `held`.
    pub fn advance(&mut self, held: Option<&str>) {
        for object in &mut self.objects {
            while !object.is_at_rest()
                && Some(object.state()) != held
                && object.since.elapsed() >= LAG
            {
                object.states.pop_front();
                object.since += LAG;
            }
        }
        self.objects.retain(|object| object.state() != GONE);
    }
}

pub fn reference(collection: &str, id: &str) -> Value {
    json!({ "uuid": id, "resource_uri": format!("/api/2.0/{collection}/{id}/") })
}

pub fn unwrapped(body: &Value) -> &Value {
    body.pointer("/objects/0").unwrap_or(body)
}

pub fn wrapped(status: u16, object: Value) -> Reply {
    Reply::json(status, json!({ "objects": [object] }))
}

pub fn page(
    request: &Request,
    mut objects: Vec<Value>,
    is_detailed: bool,
    longest: usize,
) -> Reply {
    objects.retain(|object| {
        let name = object["name"].as_str().unwrap_or_default();
        let passes = |filter, test: &dyn Fn(&str) -> bool| {
            request.param(filter).is_none_or(|values| values.split(',').any(test))
        };
        passes("name", &|value| name == value)
            && passes("name__contains", &|value| {
                name.to_lowercase().contains(&value.to_lowercase())
            })
    });
    let number = |name| request.param(name).and_then(|number| number.parse::<usize>().ok());
    let (limit, offset) = (number("limit").unwrap_or(20), number("offset").unwrap_or(0));
    let meta = json!({ "limit": limit, "offset": offset, "total_count": objects.len() });
    let length = if limit == 0 { longest } else { limit.min(longest) };
    let summary = |o: Value| json!({ "uuid": o["uuid"], "name": o["name"], "status": o["status"] });
    let objects = objects.into_iter().skip(offset).take(length);
    let objects: Vec<_> = objects.map(|o| if is_detailed { o } else { summary(o) }).collect();
    Reply::json(200, json!({ "meta": meta, "objects": objects }))
}

pub fn require(definition: &Value, fields: &[&str]) -> Result<(), Reply> {
    match fields.iter().find(|field| definition[**field].is_null()) {
        Some(field) => Err(invalid(field, "This field is required")),
        None => Ok(()),
    }
}

pub fn refuse(status: u16, error_type: &str, message: &str) -> Reply {
    let error = json!({ "error_type": error_type, "error_message": message, "error_point": null });
    Reply::json(status, json!([error]))
}

pub fn invalid(field: &str, message: &str) -> Reply {
    let error =
        json!({ "error_type": "validation", "error_message": message, "error_point": field });
    Reply::json(400, json!([error]))
}

pub fn absent(id: &str) -> Reply {
    refuse(404, "notexist", &format!("Object with uuid {id} does not exist"))
}

/// Passes an object that is at rest in one of the `allowed` states.
pub fn expect_state(object: &Object, what: &str, allowed: &[&str]) -> Result<(), Reply> {
    let state = object.state();
    if !allowed.contains(&state) {
        let message =
            format!("Cannot {what} in state \"{state}\". It should be in state {allowed:?}");
        Err(refuse(403, "permission", &message))
    } else if !object.is_at_rest() {
        Err(refuse(503, "concurrency", "Another operation is in progress"))
    } else {
        Ok(())
    }
}
