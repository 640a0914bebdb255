//! Unavailable offerings: what a refusal rules out, so that a pool's other nodes do not try it too.

use remuda_core::driver::ErrorKind;
use remuda_core::state::ShapeId;

use super::CandidateRef;

#[derive(Clone)]
pub struct UnavailableOffering {
    extent: Extent,
    pub kind: ErrorKind,
    /// Whether it may become available by waiting.
    pub is_temporary: bool,
    /// What was tried, as a message names it.
    pub label: String,
    pub reason: String,
}

#[derive(Clone, PartialEq, Eq)]
enum Extent {
    Offer { option: ShapeId, name: Option<String>, zone: Option<String> },
    Quota { cloud: String, spot: bool, scope: String },
    PlacementOption(ShapeId),
    Cloud(String),
}

impl UnavailableOffering {
    /// Works out what a refusal rules out. If a part other than the machine failed, that is the
    /// whole placement option: another type would fail alike, but another entry of `from` may not
    /// need the part.
    pub fn new(
        candidate_ref: CandidateRef,
        kind: ErrorKind,
        of_machine: bool,
        label: String,
        reason: String,
    ) -> Self {
        let (option, cloud) = (candidate_ref.option.shape, candidate_ref.cloud().to_owned());
        let extent = match (kind, quota_scope(candidate_ref).filter(|_| of_machine)) {
            (ErrorKind::Capacity, _) => {
                let (name, zone) =
                    (candidate_ref.name().map(Into::into), candidate_ref.zone().map(Into::into));
                Extent::Offer { option, name, zone }
            }
            (ErrorKind::Quota, Some(scope)) => {
                Extent::Quota { cloud, spot: candidate_ref.option.placement.is_spot(), scope }
            }
            (ErrorKind::Denied, _) if of_machine => Extent::Cloud(cloud),
            _ => Extent::PlacementOption(option),
        };
        let is_temporary =
            !matches!(kind, ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::NotFound);
        Self { extent, kind, is_temporary, label, reason }
    }

    pub fn covers(&self, candidate_ref: CandidateRef) -> bool {
        match &self.extent {
            Extent::Offer { option, name, zone } => {
                *option == candidate_ref.option.shape
                    && name.as_deref() == candidate_ref.name()
                    && zone.as_deref() == candidate_ref.zone()
            }
            Extent::Quota { cloud, spot, scope } => {
                cloud == candidate_ref.cloud()
                    && *spot == candidate_ref.option.placement.is_spot()
                    && quota_scope(candidate_ref).as_ref() == Some(scope)
            }
            Extent::PlacementOption(option) => *option == candidate_ref.option.shape,
            Extent::Cloud(cloud) => cloud == candidate_ref.cloud(),
        }
    }

    pub fn repeats(&self, other: &Self) -> bool {
        self.extent == other.extent
    }
}

fn quota_scope(candidate_ref: CandidateRef) -> Option<String> {
    Some(candidate_ref.option.client.driver.market()?.quota_scope(candidate_ref.name()?))
}
