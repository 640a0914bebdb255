//! A pool's labels, as the tags of its instances.

use remuda_core::Mark;
use remuda_core::driver::{CloudError, Resource};
use remuda_core::spec::Problem;
use remuda_driver_kit::labels::{PREFIX, ROSTER_TAG, dropped, tags};

use super::api::Api;
use super::call::Call;
use super::{Attributes, invalid, timer, with_attribute};

/// EC2 allows 50 tags, and the mark needs some.
const MOST_LABELS: usize = 40;
pub const LONGEST_VALUE: usize = 256;

/// The attributes of an instance with these labels.
pub fn wanted(labels: &Attributes) -> Result<Attributes, Problem> {
    if labels.len() > MOST_LABELS {
        return Err(Problem::new(format!("EC2 has room for at most {MOST_LABELS} labels")));
    }
    for (key, value) in labels {
        check(key, value).map_err(|message| Problem::at(key, message))?;
    }
    Ok(remuda_driver_kit::labels::wanted(labels))
}

fn check(key: &str, value: &str) -> Result<(), String> {
    let reserved = ["aws:", Mark::TAG_PREFIX];
    if let Some(prefix) = reserved.iter().find(|prefix| key.to_lowercase().starts_with(*prefix)) {
        return Err(format!("names that start with `{prefix}` are reserved"));
    }
    if !(1..=128).contains(&key.chars().count()) {
        return Err("on EC2 a label's name has 1 to 128 characters".to_owned());
    }
    if value.chars().count() > LONGEST_VALUE {
        return Err(format!("on EC2 a label's value has at most {LONGEST_VALUE} characters"));
    }
    // These do not come back from EC2 as they were sent.
    if [key, value].iter().any(|text| text.contains(char::is_control) || text.trim() != *text) {
        return Err("a label cannot hold control characters, or start or end with a space".into());
    }
    Ok(())
}

/// The tags of a new instance.
pub fn tags_at_create(name: &str, attributes: &Attributes) -> Attributes {
    let mut tags = tags(attributes);
    tags.retain(|key, value| key != ROSTER_TAG || !value.is_empty());
    tags.entry("Name".to_owned()).or_insert_with(|| name.to_owned());
    tags
}

pub async fn update(
    api: &Api,
    instance: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    let new_tags = tags(wanted);
    let reads_tags = instance.attribute(timer::READS_TAGS).is_some();
    if let Some(key) = timer::unreadable_key(&new_tags).filter(|_| reads_tags) {
        return Err(invalid(format!(
            "EC2 refuses the label `{key}` on {}, which can read its own tags: \
             name it with letters, digits and `-_+=,.@:`",
            instance.id
        )));
    }
    let mut instance = instance.clone();
    // Dropped labels are deleted first, because the new roster no longer lists them.
    let dropped = dropped(&instance, wanted);
    if !dropped.is_empty() {
        let mut call = Call::new("DeleteTags").set("ResourceId.1", &instance.id);
        for (n, key) in (1..).zip(dropped) {
            instance.attributes.remove(&format!("{PREFIX}{key}"));
            call = call.set(format!("Tag.{n}.Key"), key);
        }
        api.execute(&call).await?;
    }
    let call = Call::new("CreateTags").set("ResourceId.1", &instance.id).tags("Tag", &new_tags);
    api.execute(&call).await?;
    Ok(wanted
        .iter()
        .fold(instance, |instance, (name, value)| with_attribute(&instance, name, value)))
}
