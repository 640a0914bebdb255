//! Unavailable offerings: what a refusal rules out, so that a pool's other nodes do not try it too.

use remuda_core::driver::{CloudError, Concern, ErrorKind};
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
    Type { cloud: String, name: String },
    Spot { cloud: String },
    Cloud(String),
    PlacementOption(ShapeId),
}

impl UnavailableOffering {
    /// Works out what a refusal rules out. Unless the error says what it concerns, or it is a lack
    /// of capacity or of the machine's quota, that is the placement option: another type would
    /// probably fail alike, but another entry of `from` may differ in whatever is wrong.
    pub fn new(
        candidate_ref: CandidateRef,
        error: &CloudError,
        of_machine: bool,
        label: String,
    ) -> Self {
        let CloudError { kind, message: reason, concern } = error.clone();
        let is_spot = candidate_ref.option.placement.is_spot();
        let (option, cloud) = (candidate_ref.option.shape, candidate_ref.cloud().to_owned());
        let extent = match (kind, quota_scope(candidate_ref).filter(|_| of_machine)) {
            (ErrorKind::Balance, _) => Extent::Cloud(cloud),
            _ if is_spot && concern == Some(Concern::Spot) => Extent::Spot { cloud },
            _ if let Some((Concern::Type | Concern::Fabric, name)) =
                concern.zip(candidate_ref.name()) =>
            {
                Extent::Type { cloud, name: name.to_owned() }
            }
            (ErrorKind::Capacity, _) => {
                let (name, zone) =
                    (candidate_ref.name().map(Into::into), candidate_ref.zone().map(Into::into));
                Extent::Offer { option, name, zone }
            }
            (ErrorKind::Quota, Some(scope)) => Extent::Quota { cloud, spot: is_spot, scope },
            _ => Extent::PlacementOption(option),
        };
        let is_temporary = !matches!(
            kind,
            ErrorKind::Balance | ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::NotFound
        );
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
            Extent::Type { cloud, name } => {
                cloud == candidate_ref.cloud() && candidate_ref.name() == Some(name)
            }
            Extent::Cloud(cloud) => cloud == candidate_ref.cloud(),
            Extent::Spot { cloud } => {
                cloud == candidate_ref.cloud() && candidate_ref.option.placement.is_spot()
            }
        }
    }

    pub fn repeats(&self, other: &Self) -> bool {
        self.extent == other.extent
    }
}

fn quota_scope(candidate_ref: CandidateRef) -> Option<String> {
    Some(candidate_ref.option.client.driver.market()?.quota_scope(candidate_ref.name()?))
}
