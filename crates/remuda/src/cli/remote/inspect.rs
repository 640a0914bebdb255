//! `status`, `events` and `cost`.

use remuda_core::Event;
use remuda_core::market::Money;
use remuda_engine::{Cost, FleetStatus};
use remuda_server::wire::{Events, Me};

use super::{Chosen, Remote};
use crate::cli::context::Guess;
use crate::cli::exit::{Exit, Failure};
use crate::cli::{cost, inspect, output};

impl Remote<'_> {
    pub(super) async fn status(&self, name: Option<&str>) -> Result<Exit, Failure> {
        Ok(inspect::show_status(self.context, &self.chosen_status(name).await?))
    }

    pub(super) async fn chosen_status(&self, name: Option<&str>) -> Result<FleetStatus, Failure> {
        let Chosen { name, summary } = self.choose(name, Guess::Allowed).await?;
        match summary {
            Some(_) => self.status_of(&name).await,
            None => self.status_of_nothing(name).await,
        }
    }

    pub(super) async fn status_of(&self, fleet: &str) -> Result<FleetStatus, Failure> {
        let call = self.client.get(&["fleets", fleet, "status"]);
        let status: FleetStatus = self.client.send(call).await?;
        for (cloud, error) in &status.unreachable {
            output::warn(format!("cannot use cloud `{cloud}`: {error}"));
        }
        Ok(status)
    }

    /// The empty status of a fleet that the server has never had.
    pub(super) async fn status_of_nothing(&self, fleet: String) -> Result<FleetStatus, Failure> {
        let Me { owner, .. } = self.client.send(self.client.get(&["me"])).await?;
        Ok(FleetStatus {
            fleet,
            owner,
            nodes: Vec::new(),
            expires_at: None,
            limit: None,
            hourly_cost: Some(Money::ZERO),
            spent: Money::ZERO,
            left_out: Vec::new(),
            kept: Vec::new(),
            leftovers: Vec::new(),
            unreachable: Vec::new(),
        })
    }

    pub(super) async fn events(
        &self,
        name: Option<&str>,
        limit: Option<u32>,
    ) -> Result<Exit, Failure> {
        let Chosen { name, summary } = self.choose(name, Guess::Allowed).await?;
        let most = summary.map_or(0, |_| limit.unwrap_or(u32::MAX)) as usize;
        let call = self.client.get(&["fleets", &name, "events"]).with("order", "newest");
        let newest_first = self.client.items(call, None, most, |list: Events| list.events).await?;
        let events: Vec<_> = newest_first.into_iter().rev().map(Event::from).collect();
        Ok(inspect::show_events(self.context, &name, &events))
    }

    pub(super) async fn cost(&self, name: Option<&str>, as_csv: bool) -> Result<Exit, Failure> {
        cost::check_format(self.context, as_csv)?;
        let mut totals = Cost::default();
        // Every page has the totals of all pages.
        let rows_of = |mut page: Cost| {
            let rows = std::mem::take(&mut page.spend);
            totals = page;
            rows
        };
        let call = self.client.get(&["cost"]).with_some("fleet", name);
        let spend = self.client.items(call, None, usize::MAX, rows_of).await?;
        cost::show(self.context, &Cost { spend, ..totals }, as_csv)
    }
}
