//! The calls that are alike for every kind of resource.
//!
//! The JSON is protobuf's: a 64-bit number is text, and a field at its default is absent.

use remuda_driver_kit::listing::{self, if_found};
use remuda_driver_kit::marks::unique_name::unique_name;
use remuda_driver_kit::prelude::*;

use super::errors;

pub const URL: &str = "https://api.nebius.cloud";
const ID: &str = "/metadata/id";

pub static SERVICE: Service = Service {
    paging: Paging::Cursor {
        cursor: "pageToken",
        size: Some(("pageSize", "100")),
        next: "nextPageToken",
    },
    omits_empty_lists: true,
    read_error: |reply| errors::read(&serde_json::from_slice(reply.body()).ok()?),
    errors: errors::TABLE,
    ..Service::new(super::KIND.name, "Nebius")
};

/// The path of a collection: service, version and name.
pub type Path = [&'static str; 3];

/// One resource, with its `metadata`, `spec` and `status`. It may hold user data.
pub struct Object {
    pub id: String,
    pub json: Value,
}

impl Object {
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn state(&self) -> &str {
        self.text("/status/state").unwrap_or_default()
    }

    /// Whether an operation on it is under way.
    pub fn is_reconciling(&self) -> bool {
        self.json["status"]["reconciling"] == true
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.json["metadata"]["labels"].as_object().into_iter().flatten();
        labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    pub fn mark(&self) -> Option<Mark> {
        Mark::from_plain_tags(self.labels())
    }

    pub fn resource(&self, status: Status) -> Resource {
        Resource::new(&self.id, self.mark(), status)
    }
}

pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// An address without the prefix length that Nebius writes after it.
pub fn address(value: &Value) -> Option<String> {
    parse_address(value.as_str()?.split('/').next()?)
}

pub struct Api {
    pub rest: Rest,
    pub project: String,
}

impl Api {
    pub async fn project(&self) -> Result<Object> {
        let found = self.find(["iam", "v2", "projects"], &self.project).await?;
        found.ok_or_else(|| {
            denied(format!("there is no project {}", self.project))
                .hint("set `project` to one that `nebius iam project list` shows")
        })
    }

    /// The resources under a parent, and those of `expected` that exist.
    pub async fn under(
        &self,
        path: Path,
        parent: &str,
        expected: &[String],
    ) -> Result<Vec<Object>> {
        let listed = self.rest.listing(&path, &[&[("parentId", parent)]], "items", ID).await?;
        let listed = listed.items.into_iter().map(|(id, json)| Object { id, json }).collect();
        let find = |id: String| async move { self.find(path, &id).await };
        listing::confirm_absences(listed, |it| &it.id, expected, find).await
    }

    /// The project's resources that a query covers.
    pub async fn list(&self, path: Path, query: &ListQuery) -> Result<Vec<Object>> {
        let mut all = self.under(path, &self.project, &query.expected).await?;
        let covers = listing::coverage(query);
        all.retain(|it| covers(&it.id, it.mark().as_ref()));
        Ok(all)
    }

    pub async fn show(&self, [service, version, name]: Path, id: &str) -> Result<Object> {
        let json = self.rest.get(&[service, version, name, id], &[]).await?;
        let found = Object { id: id.to_owned(), json };
        if found.text(ID) == Some(id) { Ok(found) } else { Err(self.rest.unreadable(name)) }
    }

    pub async fn find(&self, path: Path, id: &str) -> Result<Option<Object>> {
        if_found(self.show(path, id).await)
    }

    /// Creates a part that is named after its fleet and itself, and has no labels but its mark.
    pub async fn create(&self, path: Path, request: &Create, spec: Value) -> Result<Resource> {
        let Create { mark, part, .. } = request;
        let words = [Some(&mark.fleet), mark.pool.as_ref(), Some(&part.name)];
        let words: Vec<_> = words.into_iter().flatten().map(String::as_str).collect();
        let labels = Attributes::from_iter(mark.to_plain_tags());
        let metadata = self.metadata(&unique_name(&words.join("-"), mark), &labels);
        let operation =
            self.post(path, mark, json!({ "metadata": metadata, "spec": spec })).await?;
        match errors::of_operation(&self.rest, &operation, &[]) {
            Some(failure) => Err(errors::of_create(failure)),
            None => self.begun(&operation, mark),
        }
    }

    pub fn metadata(&self, name: &str, labels: &Attributes) -> Value {
        json!({ "parentId": self.project, "name": name, "labels": labels })
    }

    /// Sends a create, and returns its operation.
    pub async fn post(&self, path: Path, mark: &Mark, body: Value) -> Result<Value> {
        let key = format!("remuda-{}-{}", mark.owner, mark.token);
        let call = Call {
            headers: &[("x-idempotency-key", &key)],
            secrets: &[body["spec"]["cloudInitUserData"].as_str().unwrap_or_default()],
            body: body.to_string(),
            ..Call::new(Method::POST, &path)
        };
        self.rest.json(call).await.map_err(errors::of_create)
    }

    /// The resource that an operation has begun to create.
    pub fn begun(&self, operation: &Value, mark: &Mark) -> Result<Resource> {
        let id = operation["resourceId"].as_str().filter(|id| !id.is_empty());
        let id = id.ok_or_else(|| self.rest.unreadable("resourceId"))?;
        Ok(Resource::new(id, Some(mark.clone()), Status::Pending))
    }

    /// Changes the given fields, unless the resource has changed since it was shown. A list or a
    /// map is replaced whole, but an empty one counts only if `cleared` names it.
    pub async fn patch(
        &self,
        path: Path,
        shown: &Object,
        (labels, spec): (Option<Attributes>, Value),
        cleared: Option<&str>,
    ) -> Result<()> {
        let own = &shown.json["metadata"];
        let metadata = json!({
            "id": shown.id,
            "parentId": own["parentId"],
            "name": own["name"],
            "resourceVersion": own["resourceVersion"],
            "labels": labels,
        });
        let body = json!({ "metadata": metadata, "spec": spec });
        let body = remuda_driver_kit::rest::without_nulls(body).to_string();
        let headers = &Vec::from_iter(cleared.map(|field| ("x-resetmask", field)));
        self.change(Call { headers, body, ..Call::new(Method::PATCH, &path) }).await
    }

    pub async fn delete(&self, [service, version, name]: Path, id: &str) -> Result<()> {
        let outcome = self.change(Call::new(Method::DELETE, &[service, version, name, id])).await;
        outcome.map_err(errors::of_release)
    }

    /// Sends a call whose reply is an operation, which may have failed already.
    pub async fn change(&self, call: Call<'_>) -> Result<()> {
        let operation = self.rest.json(call).await?;
        match errors::of_operation(&self.rest, &operation, &[]) {
            Some(failure) => Err(failure.error),
            None => self.rest.field::<String>(&operation, "id").map(drop),
        }
    }
}
