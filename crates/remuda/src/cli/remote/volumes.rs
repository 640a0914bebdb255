//! `volumes`.

use futures_util::future::try_join_all;
use http::Method;
use remuda_engine::FleetStatus;
use remuda_server::wire::DeleteVolumes;
use serde_json::json;

use super::Remote;
use super::request::ChangeRequest;
use crate::cli::exit::{Exit, Failure};
use crate::cli::volumes;
use crate::cli::volumes::{VolumesArgs, VolumesCommand};

impl Remote<'_> {
    pub(super) async fn volumes(&self, args: &VolumesArgs) -> Result<Exit, Failure> {
        let context = self.context;
        let fleets = context
            .unless_interrupted(self.fleets_with_kept_volumes(args.fleet.as_deref()))
            .await?;
        let Some(VolumesCommand::Delete { ids, dry_run }) = &args.command else {
            return Ok(volumes::show(context, &fleets));
        };
        let chosen = volumes::by_fleet(&fleets, ids)?;
        // Every fleet's deletion is checked before any disk is deleted.
        let (mut requests, mut previews) = (Vec::new(), Vec::new());
        for (fleet, ids) in &chosen {
            let call = self.client.call(Method::POST, &["fleets", fleet, "volumes", "delete"]);
            let call = call.sending(json!(DeleteVolumes { ids: ids.clone() }).to_string());
            let request = ChangeRequest::new(call.clone());
            previews.push(self.preview(call.with("dry_run", true), &request).await?);
            requests.push(request);
        }
        if *dry_run {
            return Ok(volumes::show_previews(context, &previews));
        }
        volumes::confirm(context, &previews).await?;
        let mut reports = Vec::new();
        for request in &requests {
            reports.push(self.apply(request).await?);
        }
        Ok(volumes::show_deletion(context, &chosen, &reports))
    }

    /// The fleet that `--fleet` or `--file` names, or else every one that keeps something.
    async fn fleets_with_kept_volumes(
        &self,
        name: Option<&str>,
    ) -> Result<Vec<FleetStatus>, Failure> {
        if name.is_some() || self.context.options.file.is_some() {
            return Ok(vec![self.chosen_status(name).await?]);
        }
        let fleets = self.fleets().await?;
        let keeping = fleets.iter().filter(|fleet| !fleet.kept.is_empty());
        try_join_all(keeping.map(|fleet| self.status_of(&fleet.name))).await
    }
}
