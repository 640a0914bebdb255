//! `check`: the file, and then each cloud's credentials, permissions and quotas.

use futures_util::future::join_all;
use remuda_core::driver::{BlueprintRequest, CloudError, Driver, FabricRequest, Feature};
use remuda_core::spec::{Cloud, Fleet, Interconnect, Placement};
use remuda_engine::{Freshness, bounded, catalogue_of};
use serde::Serialize;
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::{converge, output};

#[derive(Serialize)]
struct CloudCheck<'f> {
    name: &'f str,
    kind: &'f str,
    account: Option<String>,
    error: Option<String>,
    warnings: Vec<String>,
    #[serde(skip)]
    cause: Option<CloudError>,
}

pub async fn check(context: &Context, offline: bool) -> Result<Exit, Failure> {
    let fleet = context.file_to_launch()?;
    if !offline {
        check_tools(context, &fleet)?;
    }
    let clouds =
        fleet.clouds.iter().map(|(name, cloud)| try_cloud(context, &fleet, name, cloud, offline));
    let checks = join_all(clouds).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let nodes: u32 = fleet.pools.values().map(|pool| pool.count).sum();
    let exit = converge::exit_for(checks.iter().filter_map(|checked| checked.cause.as_ref()));

    if context.options.json {
        let ok = exit == Exit::DONE;
        output::json(&json!({ "fleet": fleet.name, "ok": ok, "nodes": nodes, "clouds": checks }));
    } else {
        let (nodes, pools) =
            (output::count(nodes as usize, "node"), output::count(fleet.pools.len(), "pool"));
        output::data(format!("Fleet `{}` is valid: {nodes} in {pools}.", fleet.name));
        for CloudCheck { name, account, .. } in &checks {
            account
                .iter()
                .for_each(|account| output::data(format!("Cloud `{name}` answers: {account}")));
        }
    }
    for CloudCheck { name, error, warnings, .. } in &checks {
        warnings.iter().for_each(output::warn);
        error
            .iter()
            .for_each(|error| output::say(format!("error: cannot use cloud `{name}`: {error}")));
    }
    Ok(exit)
}

fn check_tools(context: &Context, fleet: &Fleet) -> Result<(), Failure> {
    for (name, cloud) in &fleet.clouds {
        let driver = context.runtime.connector.open(cloud)?;
        remuda_engine::check_tools(fleet, name, &*driver, false)?;
    }
    Ok(())
}

async fn try_cloud<'f>(
    context: &Context,
    fleet: &Fleet,
    name: &'f str,
    cloud: &'f Cloud,
    offline: bool,
) -> Result<CloudCheck<'f>, Failure> {
    let mut checked = CloudCheck {
        name,
        kind: &cloud.kind,
        account: None,
        error: None,
        warnings: Vec::new(),
        cause: None,
    };
    if !offline {
        let driver = context.runtime.connector.open(cloud)?;
        match remuda_engine::account_of(&*driver, &context.runtime.clock).await {
            Ok(account) => {
                (checked.account, checked.warnings) =
                    (Some(account), review(context, fleet, name, &*driver).await?)
            }
            Err(error) => (checked.error, checked.cause) = (Some(error.to_string()), Some(error)),
        }
    }
    Ok(checked)
}

/// What a cloud finds probably wrong with the first machine that each placement would buy there.
pub async fn review(
    context: &Context,
    fleet: &Fleet,
    cloud: &str,
    driver: &dyn Driver,
) -> Result<Vec<String>, Failure> {
    let mut warnings = Vec::new();
    for (pool_name, pool) in &fleet.pools {
        let boot = &fleet.sample_boot(pool_name, pool)?;
        for position in (0..pool.from.len()).filter(|&it| pool.from[it].cloud == cloud) {
            let request = BlueprintRequest::new(&fleet.name, pool_name, pool, position, boot);
            let spec = &fleet.clouds[cloud];
            let placements = likely_placements(context, spec, driver, &request).await;
            let mut found = Vec::new();
            // What a catalogue lacks may be why no offer fits.
            if placements.is_empty()
                && let Ok(Some(catalogue)) =
                    catalogue_of(spec, &context.runtime, Freshness::Cached).await
            {
                found.extend(catalogue.warnings.iter().cloned());
            }
            for placement in &placements {
                let request = BlueprintRequest { placement, ..request };
                match driver.blueprint(&request) {
                    Ok(blueprint) => found.extend(driver.review(&blueprint).await),
                    Err(problem) => found.push(problem.message),
                }
                found.extend(fabric_refusal(driver, &request).await);
            }
            for warning in found.iter().map(|warning| format!("pool `{pool_name}`: {warning}")) {
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
        }
    }
    Ok(warnings)
}

/// A placement as spot and on demand, as far as it asks for those, each with its cheapest offer if
/// it names no type. Quotas differ by type, so an example would not do.
async fn likely_placements(
    context: &Context,
    cloud: &Cloud,
    driver: &dyn Driver,
    request: &BlueprintRequest<'_>,
) -> Vec<Placement> {
    let BlueprintRequest { pool, placement, .. } = request;
    let market = driver.market().filter(|market| market.is_open(placement));
    let Some((market, needs)) = market.zip(pool.needs()) else { return request.examples(driver) };
    let Ok(Some(catalogue)) = catalogue_of(cloud, &context.runtime, Freshness::Cached).await else {
        return request.examples(driver);
    };
    let cheapest = |placement: Placement| {
        let offers = catalogue.offers.iter().filter(|it| {
            it.spot == placement.is_spot()
                && market.allows(&placement, it)
                && needs.are_met_by(it)
                && it.unavailable.is_none()
                && (it.fabric.is_some() || pool.interconnect != Interconnect::Required)
        });
        let offer = offers.min_by_key(|it| (it.price.is_none(), it.price, it.size()))?;
        Some(market.narrow(&placement, offer))
    };
    let has_spot = driver.capabilities().supports(Feature::Spot);
    pool.settle_spot(placement, has_spot).into_iter().filter_map(cheapest).collect()
}

async fn fabric_refusal(driver: &dyn Driver, request: &BlueprintRequest<'_>) -> Option<String> {
    let BlueprintRequest { pool, placement, .. } = *request;
    let fabrics = driver.fabrics().filter(|_| pool.wants_fabric())?;
    let (placement, nodes, public_ip) = (placement.clone(), pool.count, pool.public_ip);
    let refusal = match bounded(fabrics.fabric(&FabricRequest { placement, nodes, public_ip }))
        .await
    {
        Ok(None) if pool.interconnect == Interconnect::Required => "this type has none".to_owned(),
        Ok(None) => return None,
        Ok(fabric) => driver.blueprint(&BlueprintRequest { fabric, ..*request }).err()?.to_string(),
        Err(error) => error.message,
    };
    Some(format!("no fast network: {refusal}"))
}
