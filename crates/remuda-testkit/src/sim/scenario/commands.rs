//! Scenarios of the control layer: commands that race, and a fleet in which nothing gets ready.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use remuda_control::{Change, Edit, Extension, OperationKind, Repair};
use remuda_core::state::Aim;
use remuda_core::units::HumanDuration;
use serde_json::json;
use tokio::time::sleep;

use crate::sim::{CLOUDS, FLEET, Fault, SETTLE, Sim, fleet, limited, simulate};

const HOUR: Duration = Duration::from_secs(3600);
const TTL: Duration = Duration::from_secs(10 * 3600);
const POOLS: [&str; 2] = ["x", "y"];

/// No goal is lost or brought back when commands race each other, or the fleet's own limit.
pub fn race(seed: u64) -> Result<(), String> {
    simulate(seed, async |sim| {
        let played = play_race(sim, fastrand::Rng::with_seed(seed)).await;
        played.map_err(|broken| format!("{}\nseed {seed}: {broken}", sim.log()))
    })
}

/// Purchases are bounded while nothing gets ready.
pub fn stall(seed: u64) -> Result<(), String> {
    simulate(seed, async |sim| {
        let played = play_stall(sim, fastrand::Rng::with_seed(seed)).await;
        played.map_err(|broken| format!("{}\nseed {seed}: {broken}", sim.log()))
    })
}

#[derive(Clone, Copy, Debug)]
enum Command {
    Scale(&'static str, u32),
    Extend,
    Down,
}

impl Command {
    fn change(self) -> Change {
        match self {
            Self::Scale(pool, count) => {
                Change::new(FLEET, Edit::Scale { pool: pool.into(), count })
            }
            Self::Extend => {
                Change::new(FLEET, Edit::Extend(Extension::By(HumanDuration::new(HOUR))))
            }
            Self::Down => Change::down(FLEET),
        }
    }
}

async fn play_race(sim: &Sim, mut random: fastrand::Rng) -> Result<(), String> {
    let limit = json!({ "ttl": format!("{}s", TTL.as_secs()) });
    let mut pools = json!({ "x": { "count": 1 }, "y": { "count": 1 } });
    let up = sim.run(&limited(fleet(pools.clone()), &limit), Aim::Up).await;
    let end = up.status.expires_at.ok_or("the fleet has no end")?;
    // In half of the scenarios, a command that is waiting for a node reaches the limit meanwhile.
    let is_at_the_end = random.bool();
    if is_at_the_end {
        sleep((end - sim.clock.now()) - Duration::from_secs(40)).await;
        pools["slow"] = json!({ "ready": "booted", "setup": "hang", "timeout": "3m" });
    }
    let holder = limited(fleet(pools), &limit);

    let accepted = RefCell::new(Vec::new());
    let commands = (0..random.usize(2..5)).map(|_| {
        let command = match random.u8(..6) {
            0 => Command::Down,
            1 | 2 => Command::Extend,
            _ => Command::Scale(random.choice(POOLS).unwrap(), random.u32(..4)),
        };
        let [start, pause] = [(); 2].map(|()| Duration::from_millis(random.u64(1000..30_000)));
        let accepted = &accepted;
        async move {
            sleep(start).await;
            let Ok(mut draft) = sim.draft(command.change()).await else { return };
            loop {
                // The user reads the plan.
                sleep(pause).await;
                match sim.store(&mut draft).await {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(refusal) => return sim.note(format!("== {command:?}: {refusal}")),
                }
            }
            sim.note(format!("== {command:?} is version {}", draft.version));
            accepted.borrow_mut().push((draft.version, command));
            sim.apply_draft(draft).await;
        }
    });
    let commands: Vec<_> = commands.collect();
    tokio::join!(sim.run(&holder, Aim::Up), join_all(commands));
    sleep(SETTLE * 4).await;
    sim.pass(Fault::None).await;

    // The expected goal: the accepted commands, applied in order.
    let mut accepted = accepted.into_inner();
    accepted.sort_by_key(|(version, _)| *version);
    let (mut counts, mut hours, mut is_up) = (BTreeMap::from(POOLS.map(|it| (it, 1))), 0, true);
    for (_, command) in accepted {
        ensure!(is_up || matches!(command, Command::Down), "{command:?} was taken after a `down`");
        match command {
            Command::Scale(pool, count) => _ = counts.insert(pool, count),
            Command::Extend => hours += 1,
            Command::Down => is_up = false,
        }
    }
    let machines = |pool: &str| {
        let all = sim.ours_of("machine").into_iter().filter_map(|it| it.made_by?.pool);
        all.filter(|it| it == pool).count() as u32
    };
    if !is_up || (is_at_the_end && hours == 0) {
        ensure!(sim.ours().is_empty(), "the fleet was brought back");
        return Ok(());
    }
    // An extension that is made after the end counts from then, which is within a few minutes.
    sleep((end + HOUR * hours - sim.clock.now()).saturating_sub(Duration::from_secs(60))).await;
    sim.reap(Fault::None).await;
    for (pool, count) in counts {
        ensure!(machines(pool) == count, "a goal was lost: {pool} should have {count} machines");
    }
    sleep(Duration::from_secs(10 * 60)).await;
    sim.reap(Fault::None).await;
    ensure!(sim.ours().is_empty(), "the fleet has outlived its extensions");
    Ok(())
}

async fn play_stall(sim: &Sim, mut random: fastrand::Rng) -> Result<(), String> {
    let count = random.usize(1..4);
    let mut pool = match random.u8(..4) {
        0 => json!({ "ready": "booted", "setup": "fail" }),
        1 => json!({ "ready": "booted", "setup": "hang", "timeout": "5m" }),
        // The cloud grants the machine, but the pool's timeout passes before it runs.
        2 => json!({ "timeout": "2s" }),
        _ => {
            sim.cloud("a").capacity.insert("plain".to_owned(), count);
            json!({ "all_or_nothing": true })
        }
    };
    pool["count"] = json!(count + 1);
    sim.note(format!("== {pool}"));
    let fleet = limited(fleet(json!({ "w": pool })), &json!({ "ttl": "1000h" }));
    let mut repair = Repair::default();
    repair.record_request(OperationKind::Up, &sim.run(&fleet, Aim::Up).await);
    let bought = || CLOUDS.iter().map(|name| sim.cloud(name).bought().len()).sum::<usize>();
    for _ in 0..12 {
        if random.u8(..3) == 0
            && let Ok(mut draft) = sim.draft(Command::Extend.change()).await
            && sim.store(&mut draft).await.unwrap()
        {
            repair.record_request(OperationKind::Extend, &sim.apply_draft(draft).await);
        }
        sleep(repair.pause(Duration::from_secs(30), sim.clock.now())).await;
        if sim.repair(&mut repair).await.shortfalls.is_empty() {
            return Ok(());
        }
    }
    // Three runs, each of which may try every slot once.
    ensure!(bought() <= 3 * (count + 1), "{} machines were bought, and none got ready", bought());
    Ok(())
}
