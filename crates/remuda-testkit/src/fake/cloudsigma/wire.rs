//! The shapes that servers and drives share: objects, listings and errors.

use serde_json::{Value, json};

use super::{Cloud, USER};
use crate::fake::{Item, Reply, Request, Store};

pub type Object = Item<Value>;

/// Stores a new object of a collection, such as `drives`, with the fields that the cloud adds.
pub fn add<'s>(store: &'s mut Store<Value>, collection: &str, mut fields: Value) -> &'s mut Object {
    let id = format!("{:08x}-0000-4000-8000-{:012x}", collection.len(), store.next_number());
    fields["uuid"] = id.as_str().into();
    fields["resource_uri"] = reference(collection, &id)["resource_uri"].take();
    fields["owner"] = reference("user", USER);
    store.insert(id, fields)
}

pub fn with_status(object: &Object) -> Value {
    let mut shown = object.fields.clone();
    shown["status"] = object.state().into();
    shown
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

pub fn page(cloud: &Cloud, request: &Request, mut objects: Vec<Value>, is_detailed: bool) -> Value {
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
    let (mut objects, _) = cloud.page(objects, offset, if limit == 0 { usize::MAX } else { limit });
    for o in objects.iter_mut().filter(|_| !is_detailed) {
        *o = json!({ "uuid": o["uuid"], "name": o["name"], "status": o["status"] });
    }
    json!({ "meta": meta, "objects": objects })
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

/// Refuses an action unless the object has settled in one of the `allowed` states.
pub fn expect_state(object: &Object, what: &str, allowed: &[&str]) -> Result<(), Reply> {
    let state = object.state();
    if !allowed.contains(&state) {
        let message =
            format!("Cannot {what} in state \"{state}\". It should be in state {allowed:?}");
        Err(refuse(403, "permission", &message))
    } else if !object.is_settled() {
        Err(refuse(503, "concurrency", "Another operation is in progress"))
    } else {
        Ok(())
    }
}
