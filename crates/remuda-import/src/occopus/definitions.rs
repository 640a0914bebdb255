//! The node definitions: which implementations a node has.

use remuda_core::spec::LoadError;
use remuda_core::suggest::nearest;

use super::infra::InfraNode;
use crate::notes::Notes;
use crate::section::Section;
use crate::source::Node;

const PREFIX: &str = "node_def:";

pub struct Implementation<'a> {
    pub whole: &'a Node,
    pub resource: &'a Node,
    /// The resource's `type`.
    pub handler: &'a str,
    pub contextualisation: Option<&'a Node>,
    pub config_management: Option<&'a Node>,
    pub health_check: Option<&'a Node>,
}

/// The implementations of `node`'s type that pass its filter. There is at least one.
pub fn implementations<'a>(
    definitions: &'a Node,
    node: &InfraNode<'_>,
    notes: &Notes,
) -> Result<Vec<Implementation<'a>>, LoadError> {
    let wanted = node.node_type.text()?;
    let types = definitions.entries()?.iter().filter_map(|(key, _)| key.strip_prefix(PREFIX));
    let listed = definitions.get(&format!("{PREFIX}{wanted}")).map_or(&[][..], Node::items);
    if listed.is_empty() {
        let hint = match nearest(wanted, types) {
            Some(near) if near != wanted => format!("did you mean `{near}`?"),
            _ => "define it there, or name another file with --nodes".to_owned(),
        };
        let file = definitions.place.file.path.display();
        return Err(node.node_type.place.error(format!("{file} has no `{PREFIX}{wanted}`"), hint));
    }
    let all = listed.iter().map(|one| Implementation::read(one, notes));
    let mut all = all.collect::<Result<Vec<_>, _>>()?;
    if let Some(filter) = node.filter {
        let conditions = filter.entries()?;
        all.retain(|one| {
            let has = |key| one.resource.get(key).map(Node::to_value);
            conditions.iter().all(|(key, value)| has(key) == Some(value.to_value()))
        });
        if all.is_empty() {
            let message = format!("no implementation of `{wanted}` passes this filter");
            return Err(filter.place.error(message, "its keys are compared with `resource`'s"));
        }
    }
    Ok(all)
}

impl<'a> Implementation<'a> {
    fn read(whole: &'a Node, notes: &Notes) -> Result<Self, LoadError> {
        let section = Section::new(whole, "a node definition")?;
        let resource = section.require("resource")?;
        let read = Self {
            whole,
            resource,
            handler: Section::new(resource, "`resource`")?.require("type")?.text()?,
            contextualisation: section.get("contextualisation"),
            config_management: section.get("config_management"),
            health_check: section.get("health_check"),
        };
        section.finish(notes);
        Ok(read)
    }
}
