//! `cost`: what every fleet in the ledger is estimated to have spent.

use std::collections::BTreeMap;

use remuda_core::market::Money;
use remuda_core::store::Store;
use remuda_engine::{Cost, ItemKind, Spend};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output::{self, cell};
use super::render;

pub async fn cost(context: &Context, name: Option<&str>, as_csv: bool) -> Result<Exit, Failure> {
    check_format(context, as_csv)?;
    let ledger = context.ledger(true).await?;
    let known = ledger.fleet_names().await?;
    if let Some(name) = name.filter(|name| !known.iter().any(|known| known == name)) {
        return Err(Failure::unknown("recorded fleet", name, known.iter().map(String::as_str)));
    }
    let mut cost = Cost::default();
    for fleet in known.iter().filter(|fleet| name.is_none_or(|name| name == *fleet)) {
        let state = ledger.fleet(fleet).load().await?.state;
        cost.add(fleet, &state, &context.runtime).await.into_iter().for_each(output::warn);
    }
    show(context, &cost, as_csv)
}

pub fn check_format(context: &Context, as_csv: bool) -> Result<(), Failure> {
    match as_csv && context.options.json {
        true => Err(Failure::bad_input("--csv and --json cannot be used together")),
        false => Ok(()),
    }
}

pub fn show(context: &Context, cost: &Cost, as_csv: bool) -> Result<Exit, Failure> {
    if context.options.json {
        output::json(cost);
        return Ok(Exit::DONE);
    }
    match as_csv {
        true => output::raw(&csv(&cost.spend).map_err(Failure::failed)?),
        false if cost.spend.is_empty() => output::data("No machine has been bought."),
        false => output::data(table(cost)),
    }
    output::say(&cost.basis);
    if !cost.complete {
        let unpriced = cost.spend.iter().filter(|row| row.cost.is_none());
        let unpriced = render::unpriced(unpriced.map(|row| (row.item, row.cloud.as_str())));
        output::warn(format!("the totals leave out {unpriced}"));
    }
    Ok(Exit::DONE)
}

fn table(Cost { spend: rows, total, .. }: &Cost) -> String {
    let cells = rows.iter().map(|row| {
        [
            row.fleet.clone(),
            row.pool.clone(),
            row.cloud.clone(),
            cell(row.machine_type.as_ref()),
            if row.spot { "yes" } else { "no" }.to_owned(),
            format!("{:.2}", row.hours),
            render::price(row.hourly_price),
            render::price(row.cost),
        ]
    });
    let header = ["FLEET", "POOL", "CLOUD", "TYPE", "SPOT", "HOURS", "PRICE", "COST"];
    let by = |key: fn(&Spend) -> &str| {
        let mut totals: BTreeMap<&str, Option<Money>> = BTreeMap::new();
        for row in rows {
            let total = totals.entry(key(row)).or_default();
            *total = total.iter().copied().chain(row.cost).reduce(|a, b| a + b);
        }
        let totals = totals.iter().map(|(name, total)| format!("{name} {}", render::price(*total)));
        totals.collect::<Vec<_>>().join(", ")
    };
    let total = rows.iter().any(|row| row.cost.is_some()).then_some(*total);
    format!(
        "{}\nBy fleet: {}.\nBy cloud: {}.\nTotal: {}.{}",
        output::table(header, cells),
        by(|row| &row.fleet),
        by(|row| &row.cloud),
        render::price(total),
        rows.chunk_by(|a, b| a.fleet == b.fleet).filter_map(kept).collect::<String>(),
    )
}

/// A line for one fleet's volumes that `down` leaves, or has left.
fn kept(rows: &[Spend]) -> Option<String> {
    let kept = || rows.iter().filter(|row| row.item == ItemKind::Disk && row.kept > 0);
    let fleet = &kept().next()?.fleet;
    let hourly: Option<Money> = kept().map(|row| Some(row.hourly_price? * row.kept)).sum();
    let hourly = hourly.map_or("an unknown price".to_owned(), |price| format!("{price} an hour"));
    let volumes = output::count(kept().map(|row| row.kept).sum(), "volume");
    Some(format!("\nFleet `{fleet}` keeps {volumes}, at {hourly}."))
}

fn csv(rows: &[Spend]) -> Result<Vec<u8>, csv::Error> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([
        "fleet",
        "pool",
        "cloud",
        "type",
        "spot",
        "machine_hours",
        "hourly_price",
        "cost",
    ])?;
    for row in rows {
        let texts = [&row.fleet, &row.pool, &row.cloud, row.machine_type.as_deref().unwrap_or("")];
        let amounts = [row.hourly_price, row.cost].map(|amount| amount.map(Money::dollars));
        writer.serialize((texts.map(as_text), row.spot, row.machine_hours, amounts))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn as_text(text: &str) -> String {
    let text = output::printable(text);
    let is_formula = text.starts_with('\t') || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_stays_text_and_an_unknown_price_stays_empty() {
        let row = Spend {
            fleet: "demo".into(),
            pool: "@pool".into(),
            cloud: " -1".into(),
            machine_type: Some("=HYPERLINK(\"x\",\n1)".into()),
            spot: false,
            item: ItemKind::Machine,
            hours: 1.5,
            machine_hours: 1.5,
            kept: 0,
            hourly_price: None,
            cost: None,
        };
        let text = String::from_utf8(csv(&[row]).unwrap()).unwrap();
        let expected = "demo,'@pool,' -1,\"'=HYPERLINK(\"\"x\"\",\n1)\",false,1.5,,\n";
        assert_eq!(text.split_once('\n').unwrap().1, expected);
    }
}
