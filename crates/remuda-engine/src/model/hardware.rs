//! Stores with each node what its cloud says of a named type.

use remuda_core::Timestamp;
use remuda_core::spec::Slot;
use remuda_core::state::{Hardware, Node, ShapeId};

use super::RunState;
use super::calls::Call;
use crate::market::hardware_in;

/// This run's question about one shape.
#[derive(Clone)]
pub enum Description {
    Asked(Timestamp),
    /// `None` after a failure, which is no reason to fail anything: the next run asks again.
    Answered(Option<Hardware>),
}

impl RunState {
    /// A catalogue that the run has already needs no call.
    pub(super) fn begin_description(
        &mut self,
        cloud: &str,
        shape: ShapeId,
        now: Timestamp,
    ) -> Option<Call> {
        let (client, placement) =
            (&self.desired.clients[cloud], &self.stored.shapes[&shape].placement);
        if let Some((catalogue, market)) = self.stock(cloud).catalogue().zip(client.driver.market())
        {
            let hardware = hardware_in(catalogue, market, placement).unwrap_or_default();
            self.described(shape, Some(hardware));
            return None;
        }
        self.memory.descriptions.insert(shape, Description::Asked(now));
        let account = client.unqualify(self.memory.clouds.get(cloud)?.account.as_ref()?).to_owned();
        Some(Call::Describe(shape, client.spec.clone().into(), account, placement.clone().into()))
    }

    pub(super) fn described(&mut self, shape: ShapeId, hardware: Option<Hardware>) {
        let lacking = |(slot, node): (&Slot, &Node)| {
            (node.shape == shape && node.hardware.is_none()).then(|| slot.clone())
        };
        for slot in self.stored.nodes.iter().filter_map(lacking).collect::<Vec<_>>() {
            self.stored.nodes.update(&slot, |node| node.hardware.clone_from(&hardware));
        }
        self.memory.descriptions.insert(shape, Description::Answered(hardware));
    }

    /// A node of this shape, with what the run knows of its type.
    pub(super) fn new_node(&self, shape: ShapeId) -> Node {
        let hardware = match self.memory.descriptions.get(&shape) {
            Some(Description::Answered(hardware)) => hardware.clone(),
            _ => None,
        };
        Node { hardware, ..Node::new(shape) }
    }
}
