//! Changes to a node that stays, under the crash sweep: each fault at each mutating call of a stop,
//! a start, and of adding, growing and keeping a volume.

use remuda_core::driver::{Feature, ListQuery, Resource, Status};
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{NodeState, Task, Verdict};
use serde_json::{Value, json};

use super::faults::Fault;
use super::harness::{FLEET, Harness, Outcome};
use super::sweep::FAULTS;
use super::{CloudPool, Skip, Test};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Stop,
    Start,
    AddVolume,
    GrowVolume,
    KeepVolume,
}

const CHANGES: [(Change, &str); 5] = [
    (Change::Stop, "stop"),
    (Change::Start, "start"),
    (Change::AddVolume, "adding_a_volume"),
    (Change::GrowVolume, "growing_a_volume"),
    (Change::KeepVolume, "keeping_a_volume"),
];

pub fn all() -> Vec<(String, Test)> {
    let test = |(change, name)| {
        let test = move |cloud_pool: &CloudPool| {
            cloud_pool.run(async |harness| sweep(cloud_pool, harness, change).await)
        };
        (format!("change_sweep::{name}"), Box::new(test) as Test)
    };
    CHANGES.into_iter().map(test).collect()
}

async fn sweep(cloud_pool: &CloudPool, harness: &Harness<'_>, change: Change) -> Result<(), Skip> {
    if !matches!(change, Change::Stop | Change::Start) {
        harness.require(Feature::KeptVolumes)?;
        let is_live = change != Change::AddVolume && harness.supports(Feature::LiveVolumes);
        if harness.supports(Feature::FixedVolumes) && !is_live {
            return Err(Skip("a node's volumes cannot change"));
        }
    }
    if cloud_pool.sample().is_some() {
        // On a slow lab, the fault that leaves the most in doubt stands for all.
        return case(harness, change, (Fault::CrashAfter, 1)).await.map(drop);
    }
    for (fault, _) in FAULTS {
        let mut call = 1;
        while case(harness, change, (fault, call)).await? > call {
            call += 1;
        }
    }
    Ok(())
}

/// Returns how many mutating calls the change took, with and after the fault.
async fn case(harness: &Harness<'_>, change: Change, fault: (Fault, usize)) -> Result<usize, Skip> {
    let with = |volumes: Value| harness.fleet(json!({ "count": 1, "volumes": volumes }));
    let old = harness.fleet(json!({ "count": 1 }));
    let gb = harness.volume_gb();
    let new = match change {
        Change::Stop | Change::Start => old.clone(),
        Change::AddVolume => {
            with(json!([{ "name": "more", "size": gb }, { "name": "data", "size": gb }]))
        }
        Change::GrowVolume => with(json!([{ "name": "data", "size": gb + 1 }])),
        Change::KeepVolume => with(json!([{ "name": "data", "size": gb, "keep": true }])),
    };
    let (stop, start) = (Task::Stop { nodes: Vec::new() }, Task::Start { nodes: Vec::new() });
    let machines = harness.up(&old).await;
    let before = harness.added();
    if matches!(change, Change::Stop | Change::Start) && !harness.can_stop(&old).await {
        harness.down(&old).await;
        return Err(Skip("the kind cannot stop a machine"));
    }
    let needs_stop = matches!(change, Change::AddVolume | Change::GrowVolume)
        && !harness.supports(Feature::LiveVolumes);
    if change == Change::Start || needs_stop {
        harness.perform(&old, &stop, None).await.done("stop");
    }
    let make = async |fault| -> Outcome {
        match change {
            Change::Stop => harness.perform(&new, &stop, fault).await,
            Change::Start => harness.perform(&new, &start, fault).await,
            _ => harness.command(&new, Aim::Up, fault).await,
        }
    };
    let first = make(Some(fault)).await;
    let history = format!("{change:?} with {fault:?}:\n{}", first.log);
    if let Some(report) = first.report.as_ref().filter(|_| fault.0 != Fault::Interrupt) {
        assert_eq!(report.verdict, Verdict::Done, "{}\n{history}", report.complaint());
    }
    let second = make(None).await;
    let calls = first.mutating_calls + second.mutating_calls;
    let history = format!("{history}then:\n{}", second.log);
    let nodes = second.done(&history).status.nodes;
    assert_eq!(nodes[0].id.as_ref(), Some(&machines[0]), "{history}");
    assert_eq!(
        nodes[0].state,
        if change == Change::Stop { NodeState::Stopped } else { NodeState::Ready },
        "{history}"
    );
    verify(harness, change, &new, &before, &history).await;
    let is_fired = first.mutating_calls >= fault.1;
    Ok(if is_fired { calls } else { 0 })
}

/// Asks the cloud whether the change was made and nothing was lost, and then takes all down.
async fn verify(
    harness: &Harness<'_>,
    change: Change,
    fleet: &Fleet,
    before: &super::Inventory,
    history: &str,
) {
    let now = harness.added();
    let is_there =
        |(kind, ids): (&String, &Vec<String>)| ids.iter().all(|id| now[kind].contains(id));
    assert!(before.iter().all(is_there), "{before:?} became {now:?}\n{history}");
    let count = |inventory: &super::Inventory| inventory.values().flatten().count();
    assert_eq!(count(&now) - count(before), usize::from(change == Change::AddVolume), "{history}");
    harness.let_settle(fleet).await;
    let machine = listed(harness, true).await.remove(0);
    assert_eq!(
        machine.status,
        if change == Change::Stop { Status::Stopped } else { Status::Active },
        "{history}"
    );
    let disks = listed(harness, false).await;
    if change == Change::GrowVolume {
        let mut sizes = disks.iter().filter_map(|disk| disk.size).peekable();
        let is_grown = |size| u64::from(size) == harness.volume_gb() + 1;
        assert!(sizes.peek().is_none() || sizes.any(is_grown), "{disks:#?}\n{history}");
    }
    if change == Change::KeepVolume {
        let kept = disks.iter().find(|disk| disk.mark.as_ref().is_some_and(|mark| mark.keep));
        let kept = kept.unwrap_or_else(|| panic!("{disks:#?}\n{history}"));
        harness.command(fleet, Aim::Down, None).await.done(history);
        let survives = |disk: &Resource| disk.id == kept.id && disk.status == Status::Active;
        harness.let_settle(fleet).await;
        assert!(
            !harness.added().is_empty() && listed(harness, false).await.iter().any(survives),
            "{history}"
        );
    }
    harness.command(fleet, Aim::Purge, None).await.done(history);
    harness.assert_empty(history);
}

/// This ledger's machines, or else its disks.
async fn listed(harness: &Harness<'_>, machines: bool) -> Vec<Resource> {
    let query = ListQuery { fleet: Some(FLEET.to_owned()), expected: Vec::new() };
    let kinds = harness.driver.capabilities().kinds.iter();
    let mut all = Vec::new();
    for kind in kinds.filter(|kind| if machines { kind.machine } else { kind.disk }) {
        let list = || harness.driver.list(kind.name, &query);
        all.extend(
            remuda_engine::with_retries(&*harness.driver, &remuda_core::Clock::system(), list)
                .await
                .unwrap(),
        );
    }
    all.retain(|it| {
        it.status != Status::Gone
            && it.mark.as_ref().is_some_and(|mark| mark.owner == harness.ledger.owner())
    });
    all
}
