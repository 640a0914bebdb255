//! Which node has which volume. A node's record says so, and shows each as an attribute.

use std::collections::BTreeMap;
use std::io;

use remuda_core::driver::{Changes, CloudError, Create, ErrorKind, Part, Resource, Status};

use super::directory::{Entry, MARK, RECORD, Root};
use super::refusal;

/// The ids of a node's volumes, by their names.
pub type Attached = BTreeMap<String, String>;

/// A volume's attribute, in GiB.
pub const SIZE: &str = "size";
const ATTRIBUTE_PREFIX: &str = "volume:";

/// The node's attribute that holds the id of this volume.
pub fn attribute(name: &str) -> String {
    format!("{ATTRIBUTE_PREFIX}{name}")
}

/// Takes the volumes out of a node's attributes.
pub fn extract(attributes: &mut BTreeMap<String, String>) -> Attached {
    let volumes = attributes.extract_if(.., |name, _| name.starts_with(ATTRIBUTE_PREFIX));
    volumes.map(|(name, id)| (name[ATTRIBUTE_PREFIX.len()..].to_owned(), id)).collect()
}

pub fn wanted_size(attributes: &BTreeMap<String, String>) -> Option<u32> {
    attributes.get(SIZE)?.parse().ok()
}

pub fn find(root: &Root, name: &str, id: &str) -> Result<Entry, CloudError> {
    root.volume(id).map_err(refusal)?.ok_or_else(|| missing(root, name))
}

fn missing(root: &Root, name: &str) -> CloudError {
    let message = format!("the volume `{name}` is not in {}", root.path().display());
    CloudError::new(ErrorKind::NotFound, message)
}

/// A node that has a volume, and its name for it.
pub struct Holder {
    pub node: Entry,
    pub name: String,
}

/// The nodes that have each volume, by the volume's id.
pub fn holders(root: &Root) -> io::Result<BTreeMap<String, Vec<Holder>>> {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for node in root.nodes()? {
        for (name, id) in node.record()?.and_then(|record| record.volumes).unwrap_or_default() {
            holders.entry(id).or_default().push(Holder { node: node.clone(), name });
        }
    }
    Ok(holders)
}

/// Refuses a volume that another node has, if that node is `in_the_way`.
pub fn check_released(
    root: &Root,
    node: &Entry,
    volumes: &Attached,
    in_the_way: fn(&Entry) -> io::Result<bool>,
) -> Result<(), CloudError> {
    if volumes.is_empty() {
        return Ok(());
    }
    let holders = holders(root).map_err(refusal)?;
    for holder in volumes.values().filter_map(|id| holders.get(id)).flatten() {
        if holder.node.id != node.id && in_the_way(&holder.node).map_err(refusal)? {
            let message = format!("the volume `{}` is in use by {}", holder.name, holder.node.id);
            return Err(CloudError::new(ErrorKind::Busy, message));
        }
    }
    Ok(())
}

/// Sorts the volumes of a new node into those that it has from the start, and the names of those
/// that it must wait for: kept ones that are not made yet, or that its predecessor still has.
pub fn at_create(
    root: &Root,
    node: &Entry,
    request: &Create,
) -> Result<(Attached, Vec<String>), CloudError> {
    let Part { dependencies, soft_dependencies, .. } = &*request.part;
    let input = |part: &str| request.inputs.get(part).map(|volume| &volume.id);
    let (mut attached, mut awaited) = (Attached::new(), Vec::new());
    for (part, name) in dependencies.iter().filter_map(|part| Some((part, Part::volume_in(part)?)))
    {
        let id = input(part).ok_or_else(|| missing(root, name))?;
        attached.insert(name.to_owned(), find(root, name, id)?.id);
    }
    let holders = if soft_dependencies.is_empty() {
        BTreeMap::new()
    } else {
        holders(root).map_err(refusal)?
    };
    let is_free =
        |id: &&String| holders.get(*id).into_iter().flatten().all(|it| it.node.id == node.id);
    for (part, name) in
        soft_dependencies.iter().filter_map(|part| Some((part, Part::volume_in(part)?)))
    {
        match input(part).filter(is_free) {
            Some(id) => drop(attached.insert(name.to_owned(), find(root, name, id)?.id)),
            None => awaited.push(name.to_owned()),
        }
    }
    Ok((attached, awaited))
}

/// Fills in each volume's `attached_to` and `device`.
pub fn show_holders(root: &Root, volumes: &mut [Resource]) -> io::Result<()> {
    let holders = if volumes.is_empty() { BTreeMap::new() } else { holders(root)? };
    for volume in volumes {
        let holders = holders.get(&volume.id).into_iter().flatten();
        let is_active = |holder: &&Holder| matches!(holder.node.status(), Ok(Status::Active));
        if let Some(Holder { node, name }) = holders.max_by_key(is_active) {
            volume.attached_to = Some(node.id.clone());
            volume.device = Some((root.flavor().device)(node, name));
        }
    }
    Ok(())
}

/// Changes a volume's `keep` or size. The caller holds the root's lock.
pub fn update(
    volume: &Entry,
    shown: &Resource,
    changes: &Changes,
    grow: fn(&Entry, u32) -> Result<(), CloudError>,
) -> Result<Resource, CloudError> {
    let root = volume.root();
    if let Some(keep) = changes.keep {
        set_keep(root, volume, shown, keep).map_err(refusal)?;
    }
    wanted_size(&changes.attributes).map_or(Ok(()), |size| grow(volume, size))?;
    let mut resource = (root.flavor().describe_volume)(volume).map_err(refusal)?;
    show_holders(root, std::slice::from_mut(&mut resource)).map_err(refusal)?;
    Ok(resource)
}

/// Stores a volume's mark with the new `keep`. Its directory's name is its id, and so stays.
fn set_keep(root: &Root, volume: &Entry, shown: &Resource, keep: bool) -> io::Result<()> {
    // A driver may tell from the mark's file whose volume this is, if no record says so yet.
    for Holder { node, .. } in holders(root)?.remove(&volume.id).unwrap_or_default() {
        node.record()?.map_or(Ok(()), |record| node.store(RECORD, &record))?;
    }
    let mut mark = shown.mark.clone().map_or_else(|| volume.mark(), Ok)?;
    mark.keep = keep;
    volume.store(MARK, &mark)
}
