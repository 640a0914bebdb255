//! A resource as Resource Manager shows it. Any field but the id may be missing or null.

use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, Resource, Status};
use serde_json::Value;

#[derive(Clone)]
pub struct Item {
    /// In lower case, since Azure gives one id in several spellings.
    pub id: String,
    pub json: Value,
}

impl Item {
    pub fn read(json: Value) -> Result<Self, CloudError> {
        let id = id_at(&json, "/id").filter(|id| id.starts_with("/subscriptions/"));
        let unreadable =
            || CloudError::new(ErrorKind::Unknown, "Azure showed a resource with no id");
        Ok(Self { id: id.ok_or_else(unreadable)?, json })
    }

    pub fn name(&self) -> &str {
        last_segment(&self.id)
    }

    pub fn text(&self, pointer: &str) -> Option<&str> {
        text_at(&self.json, pointer)
    }

    pub fn list(&self, pointer: &str) -> &[Value] {
        list_at(&self.json, pointer)
    }

    /// The ids of a list of references.
    pub fn ids(&self, pointer: &str) -> Vec<String> {
        self.list(pointer).iter().filter_map(|entry| id_at(entry, "/id")).collect()
    }

    pub fn is_in(&self, region: &str) -> bool {
        self.text("/location").is_some_and(|at| at.replace(' ', "").eq_ignore_ascii_case(region))
    }

    /// The item's tags. An agent pool has them among its properties.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        let tags = self.json["tags"].as_object().or(self.json["properties"]["tags"].as_object());
        let tags = tags.into_iter().flatten();
        tags.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
    }

    /// One tag's value. Azure ignores the case of a tag's name.
    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn mark(&self) -> Option<Mark> {
        let tags: Vec<_> = self.tags().map(|(name, value)| (name.to_lowercase(), value)).collect();
        Mark::from_tags(tags.iter().map(|(name, value)| (name.as_str(), *value)))
    }

    /// The mark in the name, for what takes no tags of its own: a subnet, or a disk that is made
    /// with its machine.
    pub fn mark_in_name(&self) -> Option<Mark> {
        Mark::from_name(self.name()).map(|(_, mark)| mark)
    }

    /// The state of the last operation on the item, in lower case.
    pub fn state(&self) -> String {
        self.text("/properties/provisioningState").unwrap_or_default().to_lowercase()
    }

    pub fn status(&self) -> Status {
        match self.state().as_str() {
            "succeeded" => Status::Active,
            "deleting" => Status::Deleting,
            state @ ("failed" | "canceled") => Status::Failed(CloudError::new(
                ErrorKind::Capacity,
                format!("Azure reports the last operation on {} as {state}", self.name()),
            )),
            _ => Status::Pending,
        }
    }

    /// `None` for what is in several zones, or in none.
    fn zone(&self) -> Option<String> {
        match [self.list("/zones"), self.list("/properties/availabilityZones")] {
            [[zone], _] | [_, [zone]] => zone.as_str().map(str::to_owned),
            _ => None,
        }
    }

    pub fn resource(&self) -> Resource {
        Resource { zone: self.zone(), ..Resource::new(&self.id, self.mark(), self.status()) }
    }
}

pub fn text_at<'a>(json: &'a Value, pointer: &str) -> Option<&'a str> {
    json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

pub fn id_at(json: &Value, pointer: &str) -> Option<String> {
    text_at(json, pointer).map(str::to_lowercase)
}

pub fn list_at<'a>(json: &'a Value, pointer: &str) -> &'a [Value] {
    json.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub fn last_segment(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

/// The id of the resource that holds a child, such as the interface of an IP configuration.
pub fn parent(id: &str) -> &str {
    id.rsplitn(3, '/').nth(2).unwrap_or(id)
}
