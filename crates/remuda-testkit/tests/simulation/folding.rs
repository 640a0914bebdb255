//! A fleet that has been buying for a long time.

use remuda_core::spec::Fleet;
use remuda_testkit::sim::{SimResource, limited};

use super::*;

const DAYS: u32 = 150;

fn spot_fleet() -> Fleet {
    let pool = json!({ "gpu": "H100", "spot": true, "from": [{ "cloud": "a" }] });
    limited(fleet(json!({ "w": pool })), &json!({ "budget": { "total": 1e6 } }))
}

/// Loses its machine every day, and buys the next at another price.
async fn buy_for_months(sim: &Sim) {
    for day in 0..DAYS {
        sell(sim, "a", [offer("x", "z1", 1.0 + f64::from(day) / 97.0).spot()]);
        sim.run(&spot_fleet(), Up).await;
        sleep(HOUR * 24).await;
        let machine = ids(sim, "machine").remove(0);
        sim.cloud("a").remove(&machine);
        sleep(SETTLE).await;
    }
    sim.run(&spot_fleet(), Up).await;
}

#[test]
fn old_intents_are_folded_and_the_spend_stays() {
    scenario(async |sim| {
        buy_for_months(sim).await;
        let (state, now) = (sim.state().await, sim.clock.now());
        assert!(state.intents.len() < 50, "{} intents", state.intents.len());
        let bought = sim.cloud("a").bought();
        assert!(bought.iter().all(|it| state.has_intent_for(it.made_by.as_ref().unwrap())));
        let ends = bought.iter().skip(1).map(|next| next.born).chain([now]);
        let billed: Money =
            bought.iter().zip(ends).map(|(it, end)| it.price.over(end - it.born)).sum();
        let (spent, cost) = (pass(sim).await.status.spent, cost(sim).await);
        for amount in [spent, cost.total] {
            assert!((amount.dollars() - billed.dollars()).abs() < 1.0, "{amount} for {billed}");
        }
        assert!(cost.spend.len() < 60, "{} rows", cost.spend.len());

        sim.run(&spot_fleet(), Down).await;
        assert!(sim.run(&spot_fleet(), Up).await.status.spent.dollars() < 1.0);
    });
}

/// Makes another resource from the request that made `item`.
fn duplicate(sim: &Sim, kind: &'static str, item: &SimResource) -> String {
    let mut cloud = sim.cloud("a");
    let id = cloud.plant(kind, None);
    let twin = cloud.edit(&id);
    (twin.resource.mark, twin.made_by) = (item.made_by.clone(), item.made_by.clone());
    id
}

#[test]
fn what_turns_up_with_a_folded_token_is_treated_as_it_was_before() {
    scenario(async |sim| {
        sim.cloud("a").has_client_tokens = false;
        sim.cloud("a").refusals.insert("create machine".into(), ErrorKind::Unknown);
        sell(sim, "a", [offer("x", "z1", 1.0).spot()]);
        for _ in 0..3 {
            sim.run(&spot_fleet(), Up).await;
        }
        sim.cloud("a").refusals.clear();
        let early = sim.state().await.intents;
        let unanswered = early.iter().filter(|(_, it)| it.kind == "machine" && it.doubt.is_some());
        let unanswered: Vec<_> = unanswered.map(|(token, _)| *token).collect();
        buy_for_months(sim).await;
        let (state, bought) = (sim.state().await, sim.cloud("a").bought());
        let is_folded = |token: &_| !state.intents.contains_key(token);
        let lost = bought.iter().find(|it| is_folded(&it.made_by.as_ref().unwrap().token)).unwrap();

        let mut late = lost.clone();
        late.made_by.as_mut().unwrap().token = unanswered.into_iter().find(is_folded).unwrap();
        let late = duplicate(sim, "machine", &late);
        let copy = duplicate(sim, "machine", lost);
        let disk = duplicate(sim, "disk", lost);
        let status = pass(sim).await.status;
        let exists = |id: &str| sim.cloud("a").get(id).is_some();
        assert_eq!([&late, &copy, &disk].map(|id| exists(id)), [false, true, true]);
        assert_eq!((&status.leftovers[0].id, &status.kept[0].id), (&Some(copy), &Some(disk)));

        let state = sim.state().await;
        assert!(state.intents.values().any(|it| it.lost.contains(&lost.resource.id)));
        assert!(bought.iter().all(|it| state.has_intent_for(it.made_by.as_ref().unwrap())));
    });
}
