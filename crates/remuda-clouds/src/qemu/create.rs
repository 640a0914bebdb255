//! Makes guests and their disks.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use remuda_core::driver::{CloudError, Create, Resource};
use serde_json::json;

use super::blueprint::Guest;
use super::image::Image;
use super::launch::Launch;
use super::ports::{self, Forward};
use super::{DISK, GUEST, SEED, Setup, console, disks, power};
use crate::computer::create::{self, complete, doubt, is_made};
use crate::computer::directory::{Entry, MARK, NodeRecord, RECORD, Root, make_private};
use crate::computer::{address, refusal, volumes};

const LONGEST_HOST_NAME: usize = 63;

pub fn disk(root: &Root, request: &Create, setup: &Setup) -> Result<Resource, CloudError> {
    setup.tools().and(request.part.params::<Image>()?.overlay())?;
    let (_lock, disk) = create::begin(root, &DISK, request)?;
    complete(&disk, disks::describe, || {
        disk.store(MARK, &request.mark)?;
        disks::extend(&disk, volumes::wanted_size(&request.attributes).unwrap_or_default())
    })
}

pub fn guest(root: &Root, request: &Create, setup: &Setup) -> Result<Resource, CloudError> {
    let guest: Guest = request.part.params()?;
    let (tools, overlay) = (setup.tools()?, guest.image.overlay()?);
    let user_data = remuda_bootstrap::user_data(request, &guest.machine(), &setup.environment)?;

    let (_lock, node) = create::begin(root, &GUEST, request)?;
    if is_made(&node)? {
        return power::describe(&node).map_err(doubt);
    }
    let (attached, awaited) = volumes::at_create(root, &node, request)?;
    volumes::check_released(root, &node, &attached, Entry::is_running)?;
    let address = address::choose(root, &node.id, &request.mark)?;
    let forwards = ports::choose(&node, address, &guest.ports).map_err(refusal)?;

    complete(&node, power::describe, || {
        let name = host_name(&guest.name_prefix, request.mark.index.unwrap_or_default());
        let mut record = record(&node, request, &guest, address, &forwards, &name);
        record.volumes = Some(attached);
        node.store(RECORD, &record)?;

        make_private(&node.path.join(SEED))?;
        let meta_data = json!({
            "instance-id": request.mark.token,
            "local-hostname": name,
            "public-keys": request.public_key.as_slice(),
        });
        node.store(&format!("{SEED}/meta-data"), &meta_data)?;
        node.write(&format!("{SEED}/user-data"), &user_data)?;

        Launch::new(guest, awaited).run(&node, &record, setup, tools, Some(overlay))
    })
}

fn record(
    node: &Entry,
    request: &Create,
    guest: &Guest,
    address: Ipv4Addr,
    forwards: &[Forward],
    name: &str,
) -> NodeRecord {
    let mut attributes = request.attributes.clone();
    volumes::extract(&mut attributes);
    attributes.insert("name".to_owned(), name.to_owned());
    attributes
        .insert(console::ATTRIBUTE.to_owned(), node.path.join(console::FILE).display().to_string());
    attributes.extend(forwards.iter().map(Forward::attribute));
    NodeRecord {
        env: Default::default(),
        mark: request.mark.clone(),
        address,
        public: guest.public,
        variables: BTreeMap::new(),
        attributes,
        volumes: None,
    }
}

pub fn host_name(prefix: &str, index: u32) -> String {
    let suffix = format!("-{index}");
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let prefix: String = prefix.chars().map(plain).take(LONGEST_HOST_NAME - suffix.len()).collect();
    (prefix + &suffix).trim_start_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_a_host_name_that_ends_in_the_index() {
        assert_eq!(host_name("_My run, nº 1", 7), "my-run--n--1-7");
        assert_eq!(host_name(&"x".repeat(99), 12), "x".repeat(60) + "-12");
    }
}
