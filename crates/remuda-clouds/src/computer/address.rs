//! A loopback address for each node.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, Status};
use ring::digest::{SHA256, digest};

use super::directory::{NodeRecord, RECORD, Root};
use super::refusal;

/// The address for the node with this mark. The caller holds the root's lock.
///
/// It comes from a hash of the node's slot, so a node gets the one of a predecessor that is gone,
/// and other directories are unlikely to pick it. A node has its address until it is deleted.
pub fn choose(root: &Root, id: &str, mark: &Mark) -> Result<Ipv4Addr, CloudError> {
    // Other systems answer on no other loopback address until an administrator adds it.
    if !cfg!(target_os = "linux") {
        return Ok(Ipv4Addr::LOCALHOST);
    }
    let own_slot = slot(mark);
    let mut taken = BTreeSet::new();
    for node in root.nodes().map_err(refusal)?.iter().filter(|node| node.id != id) {
        let Some(record) = node.load::<NodeRecord>(RECORD).map_err(refusal)? else { continue };
        if slot(&record.mark) == own_slot && node.status().map_err(refusal)? == Status::Deleting {
            let message = format!("{} still has the address {}", node.id, record.address);
            return Err(CloudError::new(ErrorKind::Busy, message));
        }
        taken.insert(record.address);
    }
    (0..u32::MAX)
        .map(|attempt| candidate(&format!("{}\n{own_slot}\n{attempt}", root.path().display())))
        .find(|address| !taken.contains(address))
        .ok_or_else(|| CloudError::new(ErrorKind::Capacity, "no loopback address is free"))
}

fn slot(mark: &Mark) -> String {
    let pool = mark.pool.as_deref().unwrap_or_default();
    format!("{}/{}/{pool}/{}", mark.owner, mark.fleet, mark.index.unwrap_or_default())
}

/// No byte is 0 or 255, which keeps clear of the system's own services in 127.0.0.0/16 and of
/// what programs take for a network or a broadcast.
fn candidate(seed: &str) -> Ipv4Addr {
    let hash = digest(&SHA256, seed.as_bytes());
    let byte = |position: usize| hash.as_ref()[position] % 254 + 1;
    Ipv4Addr::new(127, byte(0), byte(1), byte(2))
}
