//! `offers`: what the clouds sell, by price.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_clouds::{Account, Clouds, Prospect};
use remuda_core::market::{Count, GpuRequest, Gpus, Memory, Money, Needs};
use remuda_core::spec::Cloud;
use remuda_core::units::HumanDuration;
use remuda_engine::{Freshness, Market, OfferRow, Rules, closest_offers};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output::{self, cell};
use super::render;

#[derive(clap::Args)]
pub struct OffersArgs {
    /// Only these GPUs, such as H100:8, A100,H100:2 or 24GB+
    #[arg(long, value_name = "SPEC")]
    pub gpu: Option<GpuRequest>,
    /// Only this many CPUs, such as 8+
    #[arg(long, value_name = "N")]
    pub cpus: Option<Count>,
    /// Only this much memory, such as 64GB+
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Memory>,
    /// Only up to this many US dollars an hour
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub max_price: Option<Money>,
    /// Only this cloud; may be repeated
    #[arg(long, value_name = "NAME")]
    pub cloud: Vec<String>,
    /// Ask the clouds again, however fresh their last answers are
    #[arg(long)]
    pub refresh: bool,
}

pub async fn offers(context: &Context, args: &OffersArgs) -> Result<Exit, Failure> {
    let freshness = if args.refresh { Freshness::Refreshed } else { Freshness::Cached };
    let (clouds, sign_ins) = clouds(context, args)?;
    let market = Market::fetch(&clouds, &context.runtime, freshness).await;
    market.warnings().into_iter().for_each(output::warn);
    let exit = show(context, args, &market);
    if !sign_ins.is_empty() {
        output::say(format!(
            "To see the offers of other clouds, sign in:\n  {}",
            sign_ins.join("\n  ")
        ));
    }
    exit
}

fn show(context: &Context, args: &OffersArgs, market: &Market) -> Result<Exit, Failure> {
    let Market { catalogues, errors } = market;
    if catalogues.is_empty() {
        return Err(match errors.is_empty() {
            true => Failure::bad_input("no cloud that has offers is defined")
                .hint("add one under `clouds`, in the fleet file or the configuration file"),
            false => Failure::failed("no cloud has given its offers"),
        });
    }
    let needs = Needs { gpu: args.gpu.as_ref(), cpus: args.cpus, memory: args.memory };
    let rules = Rules { needs, max_price: args.max_price, ..Rules::default() };
    let found = market.offers(rules);
    if context.options.json {
        output::json(&found);
    } else if !found.offers.is_empty() {
        output::data(table(&found.offers));
    }
    if found.offers.is_empty() {
        let all = catalogues.values().flat_map(|catalogue| &catalogue.offers);
        let closest = closest_offers(all.map(|offer| (offer, offer.price)), rules);
        output::say(format!(
            "No offer will do.{}",
            closest.unwrap_or_default().replace('\n', "\n  ")
        ));
    }
    let now = context.runtime.clock.now();
    let ages: Vec<_> =
        catalogues.iter().map(|(name, it)| format!("{name} {}", age(now - it.fetched))).collect();
    output::say(format!(
        "US dollars an hour, for the machine alone. Fetched: {}.",
        ages.join(", ")
    ));
    Ok(Exit::DONE)
}

/// The clouds to ask. If the user has defined none that has offers, they are the kinds whose
/// credentials are here or whose catalogue is public, and the second part says how to get the others.
fn clouds(
    context: &Context,
    args: &OffersArgs,
) -> Result<(BTreeMap<String, Cloud>, Vec<String>), Failure> {
    let mut clouds = context.loader().configured_clouds()?;
    clouds.extend(context.optional_file()?.into_iter().flat_map(|file| file.clouds));
    let (kinds, mut sign_ins) = (Clouds(context.environment.clone()), Vec::new());
    if clouds.values().all(|cloud| kinds.has_public_offers(cloud).is_none()) {
        for Prospect { cloud, account } in kinds.prospects() {
            let is_named = args.cloud.contains(&cloud.kind);
            match account {
                Account::Missing(how) if kinds.has_public_offers(&cloud) != Some(true) => {
                    if is_named {
                        let message =
                            format!("`{}` shows its offers only to an account", cloud.kind);
                        return Err(Failure::bad_input(message).hint(how));
                    }
                    sign_ins
                        .extend(args.cloud.is_empty().then(|| format!("{}: {how}", cloud.kind)));
                }
                _ => _ = clouds.entry(cloud.kind.clone()).or_insert(cloud),
            }
        }
    }
    if let Some(unknown) = args.cloud.iter().find(|name| !clouds.contains_key(*name)) {
        return Err(Failure::unknown("cloud", unknown, clouds.keys().map(String::as_str)));
    }
    clouds.retain(|name, _| args.cloud.is_empty() || args.cloud.contains(name));
    Ok((clouds, sign_ins))
}

/// Rows that differ only in their zone share a line.
fn table(rows: &[OfferRow]) -> String {
    let header = [
        "CLOUD",
        "REGION",
        "ZONES",
        "TYPE",
        "GPUS",
        "FABRIC",
        "CPUS",
        "MEMORY",
        "SPOT",
        "PRICE",
        "PER GPU",
        "UNAVAILABLE",
    ];
    let lines = rows.chunk_by(|a, b| a.likeness() == b.likeness()).map(|alike| {
        let first = &alike[0];
        let zones = alike.iter().filter_map(|row| row.zone.as_deref());
        let zones: Vec<_> = zones
            .map(|zone| zone.strip_prefix(first.region.as_deref().unwrap_or("")).unwrap_or(zone))
            .collect();
        [
            first.cloud.clone(),
            cell(first.region.as_ref()),
            cell((!zones.is_empty()).then(|| zones.join(","))),
            first.name.clone(),
            cell(first.gpus.as_ref().map(Gpus::to_string)),
            cell(first.fabric.map(|fabric| fabric.to_string())),
            cell(first.cpus.map(|cpus| cpus.to_string())),
            cell(first.memory_gb.map(|gb| format!("{gb}GB"))),
            if first.spot { "yes" } else { "no" }.to_owned(),
            render::price(first.hourly_price),
            cell(first.hourly_price_per_gpu.map(|price| price.to_string())),
            first.unavailable.clone().unwrap_or_default(),
        ]
    });
    output::table(header, lines)
}

fn age(age: Duration) -> String {
    match age.as_secs() / 60 {
        0 => "just now".to_owned(),
        minutes => format!("{} ago", HumanDuration::new(Duration::from_secs(minutes * 60))),
    }
}
