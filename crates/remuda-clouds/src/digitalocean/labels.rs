//! A droplet's tags as settings: a pool's labels, and the tags that its firewall selects by.
//!
//! A label is the tag `NAME:VALUE`. One further tag, the roster, lists which tags are labels. So a
//! label that leaves the fleet file is taken off, and a tag that somebody else added stays.

use std::collections::BTreeSet;

use http::Method;
use remuda_core::Mark;
use remuda_core::driver::{CloudError, Resource};
use remuda_core::spec::Problem;
use ring::digest;

use super::api::Api;
use super::droplet::Droplet;
use super::listing::Listed;
use super::{Attributes, DROPLET, IN_FLEET, IN_POOL, invalid, tag};

const PREFIX: &str = "label:";
/// The setting, and the field of the tag that holds it.
const ROSTER: &str = "labels";
/// As many as the roster has room for.
const MOST_LABELS: usize = 20;

/// The settings of a droplet with these labels.
pub fn wanted(labels: &Attributes) -> Result<Attributes, Problem> {
    if labels.len() > MOST_LABELS {
        return Err(Problem::new(format!(
            "DigitalOcean has room for at most {MOST_LABELS} labels"
        )));
    }
    let tag = |(key, value): (&String, &String)| {
        tag_of(key, value).map_err(|message| Problem::at(key, message))
    };
    let tags = labels.iter().map(tag).collect::<Result<BTreeSet<_>, _>>()?;
    let roster = tags.iter().map(|tag| fingerprint(tag)).collect::<Vec<_>>().join("-");
    let labels = tags.iter().map(|tag| (format!("{PREFIX}{tag}"), tag.clone()));
    Ok(labels.chain([(ROSTER.to_owned(), roster)]).collect())
}

/// In lower case, since DigitalOcean keeps whichever spelling it saw first.
fn tag_of(key: &str, value: &str) -> Result<String, String> {
    let tag = if value.is_empty() { key.to_owned() } else { format!("{key}:{value}") };
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, ':' | '-' | '_');
    if !tag.chars().all(allowed) {
        return Err("on DigitalOcean a label has only letters, digits, `:`, `-` and `_`".to_owned());
    }
    if key.is_empty() || tag.len() > tag::LONGEST {
        return Err(format!("on DigitalOcean `NAME:VALUE` has 1 to {} characters", tag::LONGEST));
    }
    match tag.to_ascii_lowercase() {
        tag if tag.starts_with(Mark::TAG_PREFIX) => {
            Err(format!("tags that start with `{}` are reserved", Mark::TAG_PREFIX))
        }
        tag => Ok(tag),
    }
}

/// Stands for a label in the roster, where the labels themselves would not fit.
fn fingerprint(tag: &str) -> String {
    let hash = digest::digest(&digest::SHA256, tag.to_ascii_lowercase().as_bytes());
    hash.as_ref().iter().take(3).map(|byte| format!("{byte:02x}")).collect()
}

fn rosters(tags: &[String]) -> impl Iterator<Item = (&String, &str)> {
    tags.iter().filter_map(|tag| Some((tag, tag::field(tag, ROSTER)?)))
}

/// The settings that a droplet's tags amount to.
pub fn attributes(tags: &[String]) -> Attributes {
    let labels = tags.iter().filter(|tag| !tag.starts_with(Mark::TAG_PREFIX));
    let labels =
        labels.map(|tag| tag.to_ascii_lowercase()).map(|tag| (format!("{PREFIX}{tag}"), tag));
    let selector = |part: &str| Some((part.to_owned(), tag::of_part(tags, part)?.to_owned()));
    // There are two while a change is half made, and then the setting matches neither.
    let roster = rosters(tags).map(|(_, roster)| roster).collect::<Vec<_>>().join("+");
    let selectors = [IN_FLEET, IN_POOL].into_iter().filter_map(selector);
    labels.chain(selectors).chain([(ROSTER.to_owned(), roster)]).collect()
}

/// The tags that give a droplet these settings, with the roster last.
pub fn tags(mark: &Mark, attributes: &Attributes) -> Vec<String> {
    let others = attributes.iter().filter(|(name, _)| *name != ROSTER).map(|(_, tag)| tag.clone());
    let roster = attributes.get(ROSTER).filter(|roster| !roster.is_empty());
    let bare = Mark { part: None, pool: None, index: None, expires: None, ..mark.clone() };
    others.chain(roster.map(|roster| tag::with_field(&bare, ROSTER, roster))).collect()
}

pub async fn update(
    api: &Api,
    droplet: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    let mark = droplet.mark.as_ref().ok_or_else(|| invalid("the droplet has lost its mark"))?;
    let mut shown: Droplet = api.show(&droplet.id).await?;
    let mut added = tags(mark, wanted);
    added.retain(|tag| !shown.tags.iter().any(|has| has.eq_ignore_ascii_case(tag)));
    // The new roster goes on first and the old comes off last, so no label is ever unlisted.
    for name in added.iter().rev() {
        let spelt = tag::ensure(api, name).await?.name;
        tag::change(api, Method::POST, &spelt, (DROPLET, &droplet.id)).await?;
        shown.tags.push(spelt);
    }
    for name in wanted.get(ROSTER).map(|new| dropped(&shown.tags, new)).unwrap_or_default() {
        tag::change(api, Method::DELETE, &name, (DROPLET, &droplet.id)).await?;
        shown.tags.retain(|tag| *tag != name);
    }
    Ok(shown.resource())
}

/// The labels that only an old roster lists, and then the old rosters.
fn dropped(tags: &[String], new: &str) -> Vec<String> {
    let lists = |roster: &str, tag| roster.split('-').any(|entry| entry == fingerprint(tag));
    let old = || rosters(tags).filter(|(_, roster)| *roster != new);
    let labels =
        tags.iter().filter(|tag| old().any(|(_, old)| lists(old, tag)) && !lists(new, tag));
    labels.chain(old().map(|(tag, _)| tag)).cloned().collect()
}
