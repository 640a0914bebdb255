//! The limit that will bring a fleet down first.

use remuda_core::Timestamp;
use remuda_core::state::Aim;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use super::json::optional_time;
use crate::plan::View;

/// The limit that a fleet reaches first, or one that it has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    pub kind: LimitKind,
    /// When it is reached; for the total, at the present rate. `None` for a total that is passed.
    #[serde(with = "optional_time")]
    #[schemars(with = "Option<Time>")]
    pub at: Option<Timestamp>,
    /// Whether it has been reached, and the fleet has yet to be brought down.
    pub passed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LimitKind {
    #[serde(rename = "ttl")]
    Ttl,
    #[serde(rename = "budget.total")]
    Total,
}

impl LimitKind {
    /// Its key in the fleet file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ttl => "ttl",
            Self::Total => "budget.total",
        }
    }
}

impl Limit {
    /// The limit that the fleet reaches first. It needs no refresh.
    pub(super) fn first(view: &View) -> Option<Self> {
        let ends =
            [(LimitKind::Ttl, view.state.expiry()), (LimitKind::Total, view.total_runs_out())];
        let ends = ends.into_iter().filter_map(|(kind, at)| Some((kind, at?)));
        let (kind, at) =
            ends.min_by_key(|(_, at)| *at).filter(|_| view.state.desired.aim() == Aim::Up)?;
        let passed = at <= view.now;
        // Whole seconds, as in JSON, so that a stored status reads back the same.
        let at = Timestamp(at.0 + (-at.0).rem_euclid(1000));
        Some(Self { kind, at: (kind == LimitKind::Ttl || !passed).then_some(at), passed })
    }
}
