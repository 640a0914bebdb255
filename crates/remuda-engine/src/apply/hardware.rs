//! Stores with each node the hardware that its cloud reports for a named type.

use remuda_core::Timestamp;
use remuda_core::spec::Slot;
use remuda_core::state::{Hardware, Node, ShapeId};

use super::Call;
use crate::market::hardware_in;
use crate::model::{Description, RunState};

/// Begins the lookup of a shape's hardware. It needs no call if the run has the catalogue.
pub fn begin_description(
    state: &mut RunState,
    cloud: &str,
    shape: ShapeId,
    now: Timestamp,
) -> Option<Call> {
    let (client, placement) =
        (&state.desired.clients[cloud], &state.stored.shapes[&shape].placement);
    if let Some((catalogue, market)) = state.catalogue(cloud).fetched().zip(client.driver.market())
    {
        let hardware = hardware_in(catalogue, market, placement).unwrap_or_default();
        described(state, shape, Some(hardware));
        return None;
    }
    state.observed.descriptions.insert(shape, Description::Requested(now));
    let account = client.unqualify(state.observed.clouds.get(cloud)?.account.as_ref()?).to_owned();
    Some(Call::Describe(shape, client.spec.clone().into(), account, placement.clone().into()))
}

pub fn described(state: &mut RunState, shape: ShapeId, hardware: Option<Hardware>) {
    let lacking = |(slot, node): (&Slot, &Node)| {
        (node.shape == shape && node.hardware.is_none()).then(|| slot.clone())
    };
    for slot in state.stored.nodes.iter().filter_map(lacking).collect::<Vec<_>>() {
        state.stored.nodes.update(&slot, |node| node.hardware.clone_from(&hardware));
    }
    state.observed.descriptions.insert(shape, Description::Finished(hardware));
}

/// A new node of this shape, with its hardware if the run knows it.
pub fn new_node(state: &RunState, shape: ShapeId) -> Node {
    let hardware = match state.observed.descriptions.get(&shape) {
        Some(Description::Finished(hardware)) => hardware.clone(),
        _ => None,
    };
    Node { hardware, ..Node::new(shape) }
}
