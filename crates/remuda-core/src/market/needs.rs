//! What a pool asks of a machine.

use super::{Count, GpuRequest, Memory, Offer};

/// The name of a condition that an offer fails.
pub type Unmet = &'static str;

#[derive(Clone, Copy, Debug, Default)]
pub struct Needs<'a> {
    /// The GPUs wanted. `None` means no GPU, so that failover cannot reach a machine that costs far
    /// more.
    pub gpu: Option<&'a GpuRequest>,
    pub cpus: Option<Count>,
    pub memory: Option<Memory>,
}

impl Needs<'_> {
    /// The conditions that an offer fails. An amount that the cloud does not give fails its
    /// condition.
    pub fn unmet(&self, offer: &Offer) -> impl Iterator<Item = Unmet> + use<> {
        let (cpus, memory) = (offer.cpus, offer.memory_gib());
        let conditions = [
            ("`gpu`, which is not set", self.gpu.is_some() || offer.gpus.is_none()),
            ("`cpus`", self.cpus.is_none_or(|it| cpus.is_some_and(|cpus| it.contains(cpus)))),
            ("`memory`", self.memory.is_none_or(|it| memory.is_some_and(|gib| it.contains(gib)))),
        ];
        let others = conditions.into_iter().filter(|(_, is_met)| !is_met).map(|(name, _)| name);
        self.gpu.map(|gpu| gpu.unmet(offer.gpus.as_ref())).into_iter().flatten().chain(others)
    }

    pub fn are_met_by(&self, offer: &Offer) -> bool {
        self.unmet(offer).next().is_none()
    }
}
