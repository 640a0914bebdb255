//! Moving the end of a fleet's `ttl`.

use jiff::tz::TimeZone;
use remuda_core::Timestamp;
use remuda_core::driver::Resource;
use remuda_core::spec::Problem;
use remuda_core::state::Goal;
use remuda_core::units::HumanDuration;
use remuda_engine::{NodeState, Report};

#[derive(Clone, Copy)]
pub enum Extension {
    By(HumanDuration),
    Until(Timestamp),
}

impl Extension {
    /// The new `until` of a goal that now ends at `old`. `zone` is for messages.
    pub(crate) fn later_end(
        self,
        goal: &Goal,
        old: Option<Timestamp>,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Result<Timestamp, Problem> {
        let name = &goal.fleet.name;
        let Some(old) = old else {
            return Err(match goal.fleet.ttl {
                Some(_) => crate::is_down(name, None),
                None => Problem::new(format!("fleet `{name}` has no time limit to move"))
                    .hint("give it a `ttl`, and run `remuda up`"),
            });
        };
        let until = match self {
            Self::By(span) => old.max(now) + span.duration(),
            Self::Until(until) => until,
        };
        if until < old || until <= now {
            let cause =
                format!("fleet `{name}` already lasts until {}", old.max(now).shown_in(zone));
            return Err(Problem::new(cause).hint("give a later end"));
        }
        Ok(until)
    }
}

/// Adds an error to the report of an extension to `until`, if a cloud ends a node earlier.
pub(crate) fn check_cloud_ends(report: &mut Report, until: Timestamp, zone: &TimeZone) {
    let is_early = |at: &Timestamp| until - *at >= Resource::END_PRECISION;
    let nodes = report.status.nodes.iter().filter(|node| node.state != NodeState::Kept);
    let early: Vec<_> =
        nodes.filter_map(|node| Some((node.ends_at.filter(is_early)?, &node.name))).collect();
    let error = early.iter().min_by_key(|(at, _)| *at).map(|(at, node)| {
        let (count, ending) = (early.len(), if early.len() == 1 { "" } else { "s" });
        format!(
            "Remuda's own limit has moved, but the cloud's has not for {count} node{ending}: \
             {node} still ends at {}",
            at.shown_in(zone)
        )
    });
    report.errors.extend(error);
}
