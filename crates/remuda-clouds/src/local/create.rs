//! Makes nodes and volumes. Every step can be repeated, so a second create completes a first.

use std::net::Ipv4Addr;

use remuda_core::driver::{CloudError, Create, Resource};

use super::blueprint::NodeParams;
use super::progress::Progress;
use super::update::Wanted;
use super::variables::{Inherited, Variables};
use super::{FILES, NODE, VOLUME, supervisor, volumes};
use crate::computer::address;
use crate::computer::create::{self, complete, doubt, is_made};
use crate::computer::directory::{Entry, MARK, NodeRecord, RECORD, Root, make_private};
use crate::computer::volumes::{Attached, at_create, extract, wanted_size};

pub fn volume(root: &Root, request: &Create) -> Result<Resource, CloudError> {
    let (_lock, volume) = create::begin(root, &VOLUME, request)?;
    complete(&volume, volumes::describe, || {
        volume.store(MARK, &request.mark)?;
        wanted_size(&request.attributes).map_or(Ok(()), |size| volumes::grow(&volume, size))?;
        make_private(&volume.path.join(FILES))
    })
}

pub fn node(root: &Root, request: &Create, inherited: &Inherited) -> Result<Resource, CloudError> {
    let params: NodeParams = request.part.params()?;
    let wanted = Wanted::gather(&request.boot, inherited)?;
    let (_lock, node) = create::begin(root, &NODE, request)?;
    if is_made(&node)? {
        return node.describe().map_err(doubt);
    }
    let (attached, awaited) = at_create(root, &node, request)?;
    let address = address::choose(root, &node.id, &request.mark)?;

    complete(&node, Entry::describe, || {
        let record = record(&node, request, &params, address, attached, inherited);
        node.store(RECORD, &record)?;
        volumes::link_only(root, &node, &record)?;
        wanted.remember_secret_files(&node)?;
        volumes::place_after(&node, awaited, &wanted.files)?;
        wanted.write_scripts(&node)?;
        wanted.configure_container(&node, &record, inherited)?;
        Progress { inputs: Some(wanted.inputs(&node)), ..Progress::default() }.store(&node)?;
        supervisor::launch(&node, &record, inherited, &Variables::new())?.open()
    })
}

fn record(
    node: &Entry,
    request: &Create,
    params: &NodeParams,
    address: Ipv4Addr,
    attached: Attached,
    inherited: &Inherited,
) -> NodeRecord {
    let index = request.mark.index.unwrap_or_default();
    let files = node.path.join(FILES);
    let own = [
        ("REMUDA_FLEET", request.mark.fleet.clone()),
        ("REMUDA_POOL", params.pool.clone()),
        ("REMUDA_NODE", format!("{}-{index}", params.pool)),
        ("REMUDA_NODE_INDEX", index.to_string()),
        ("REMUDA_POOL_SIZE", request.boot.pool_size.to_string()),
        ("REMUDA_PRIVATE_IP", address.to_string()),
        ("REMUDA_NODE_DIR", files.display().to_string()),
        ("REMUDA_VOLUMES", volumes::links(node).display().to_string()),
    ];
    let mut variables = inherited.harmless.clone();
    variables.extend(own.map(|(name, value)| (name.to_owned(), value)));

    let mut attributes = request.attributes.clone();
    extract(&mut attributes);
    attributes.insert("name".to_owned(), format!("{}-{index}", params.name_prefix));
    NodeRecord {
        mark: request.mark.clone(),
        address,
        public: params.public,
        variables,
        env: request.boot.env.clone(),
        attributes,
        volumes: Some(attached),
    }
}
