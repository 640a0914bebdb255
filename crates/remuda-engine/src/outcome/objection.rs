//! Why a goal should not be taken up at all, so that nothing is bought for it.

use remuda_core::Timestamp;
use remuda_core::market::Money;
use remuda_core::spec::{Problem, Slot};

use super::volume_objections;
use crate::market::{Ask, Stock, why_nothing};
use crate::plan::Decision;
use crate::plan::placing::Placing;
use crate::plan::view::View;
use crate::world::World;
use crate::world::pool::PoolTarget;

/// A cloud that did not answer may have had just the thing, so it leads to no objection.
pub fn objection(surveyed: &World, has_new_limits: bool, now: Timestamp) -> Result<(), Problem> {
    let mut world = surveyed.clone();
    world.orders.is_preview = true;
    let mut replaced = Vec::new();
    world.settle_books(now, |_, decision| {
        if let Decision::BeginReplacement(slot, it) = decision {
            replaced.push((slot.clone(), it.deletes_first.is_some()));
        }
    });
    if let Some(reason) = world.memory.expired.as_ref().filter(|_| has_new_limits) {
        let message = format!("the new limit would bring the fleet down at once: {reason}");
        return Err(Problem::new(message)
            .hint("limits count from the first machine; raise it, or run `remuda down`"));
    }
    let view = View::new(&world, now);
    volume_objections::check(surveyed, &view)?;
    let mut cheapest = Some(Money::ZERO);
    let mut buys = false;
    for (name, pool) in &world.target.pools {
        let to_buy = view.to_buy(name, pool);
        let is_informed = pool.asks.iter().all(|ask| !matches!(ask.stock, Stock::Failed(_)));
        if to_buy > 0 && is_informed && pool.candidates.is_empty() {
            let reasons =
                rejections(&world, pool).map(|it| format!("\n  {}", it.replace('\n', "\n    ")));
            let message = format!("nothing can be bought for it{}", reasons.collect::<String>());
            let problem = Problem::new(message).hint("`remuda offers` shows what the clouds sell");
            return Err(problem.under(name).under("pools"));
        }
        let least = view.least_cost(pool, pool.candidates.iter(), view.slots_to_buy(name, pool));
        cheapest = cheapest.map(|sum| sum + least);
        cheapest = cheapest.filter(|_| is_informed || to_buy == 0);
        buys |= to_buy > 0;
    }
    for (slot, deletes_first) in &replaced {
        check_replacement(surveyed, &view, slot, *deletes_first)
            .map_err(|it| it.under(slot.pool.as_str()).under("pools"))?;
    }
    let budget = world.target.goal.fleet.budget;
    let mut running = Money::ZERO;
    for record in world.state.records.values().filter(|it| !it.to_delete && !budget.is_unset()) {
        running += view.budgeted_extras(record);
        let Some(purchase) = world.state.purchase_of(record) else { continue };
        let price = world.state.machine_meter(record).and_then(|meter| meter.price);
        if price.is_none() && matches!(world.stock(&record.key.cloud), Stock::Known(_)) {
            let machine = world.describe_shape(purchase.shape);
            return Err(Problem::at(
                "budget",
                format!("the fleet runs {machine} at an unknown price"),
            )
            .hint("state it with `price`"));
        }
        running += price.unwrap_or_default();
    }
    match (budget.hourly, cheapest.map(|to_buy| to_buy + running)) {
        (Some(cap), Some(least)) if buys && least > cap => {
            let asks = world.target.pools.values().flat_map(|pool| &pool.asks);
            let mut extras = asks.flat_map(|ask| view.planned_extras(ask.shape));
            let with = match extras.any(|(_, quote)| quote.price > Some(Money::ZERO)) {
                true => " with its disks and addresses",
                false => "",
            };
            let message =
                format!("{cap} is below the cheapest plan, which costs {least} an hour{with}");
            Err(Problem::at("hourly", message).under("budget").hint("raise it, or ask for less"))
        }
        _ => Ok(()),
    }
}

fn check_replacement(
    before: &World,
    after: &View,
    slot: &Slot,
    deletes_first: bool,
) -> Result<(), Problem> {
    let world = after.world;
    let Some(pool) = world.target.pools.get(&slot.pool) else { return Ok(()) };
    let is_informed = pool.asks.iter().all(|ask| {
        !matches!(ask.stock, Stock::Failed(_)) && world.lost(&ask.placement.cloud).is_none()
    });
    if is_informed && !Placing::of_nothing(after).has_candidate_for(slot, pool) {
        return Err(Problem::new(format!(
            "nothing can be bought to replace {slot} where its volumes are"
        ))
        .hint("`remuda volumes` shows where they are, and `remuda offers` what is sold there"));
    }
    // A catalogue that has the old type is taken to be whole.
    let old_type = before
        .state
        .nodes
        .get(slot)
        .and_then(|node| before.state.shapes.get(&node.shape)?.machine_type());
    let is_unsold = |ask: &Ask| {
        let sells =
            |name: &str| ask.stock.offers().iter().any(|it| it.name.eq_ignore_ascii_case(name));
        old_type.is_some_and(sells)
            && ask.placement.machine_type.as_deref().is_some_and(|name| !sells(name))
    };
    if deletes_first && pool.asks.iter().all(is_unsold) {
        return Err(Problem::at("from", format!("{slot} would have to go first, and the cloud does not sell the type that is to replace it"))
            .hint("`remuda offers` shows what it sells"));
    }
    Ok(())
}

/// Why each entry of `from` that gave no candidate gave none.
pub(super) fn rejections<'a>(
    world: &'a World,
    pool: &'a PoolTarget,
) -> impl Iterator<Item = String> {
    let barren = pool.asks.iter().enumerate();
    let barren = barren.filter(|(index, _)| pool.candidates.iter().all(|it| it.ask != *index));
    barren.filter(|(_, ask)| world.lost(&ask.placement.cloud).is_none()).filter_map(|(_, ask)| {
        Some(format!(
            "{}: {}",
            world.describe_shape(ask.shape),
            why_nothing(ask, world.rules(pool))?
        ))
    })
}
