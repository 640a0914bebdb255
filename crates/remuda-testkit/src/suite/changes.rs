//! Changes to a node that stays, under the crash sweep: each fault at each mutating call of a stop,
//! a start, and of adding, growing and keeping a volume.

use remuda_core::driver::{Feature, ListQuery, Resource, Status};
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{NodeState, Task, Verdict};
use serde_json::{Value, json};

use super::faults::Fault;
use super::rig::{FLEET, Outcome, Rig};
use super::sweep::FAULTS;
use super::{Skip, Stable, Test};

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
        let test = move |stable: &Stable| stable.run(async |rig| sweep(stable, rig, change).await);
        (format!("change_sweep::{name}"), Box::new(test) as Test)
    };
    CHANGES.into_iter().map(test).collect()
}

async fn sweep(stable: &Stable, rig: &Rig<'_>, change: Change) -> Result<(), Skip> {
    if !matches!(change, Change::Stop | Change::Start) {
        rig.require(Feature::KeptVolumes)?;
    }
    let is_full = std::env::var("REMUDA_SWEEP").is_ok_and(|sweep| sweep == "full");
    if stable.subject.sample.is_some() && !is_full {
        // On a slow lab, the fault that leaves the most in doubt stands for all.
        return case(rig, change, (Fault::CrashAfter, 1)).await.map(drop);
    }
    for (fault, _) in FAULTS {
        let mut call = 1;
        while case(rig, change, (fault, call)).await? > call {
            call += 1;
        }
    }
    Ok(())
}

/// Returns how many mutating calls the change took, with and after the fault.
async fn case(rig: &Rig<'_>, change: Change, fault: (Fault, usize)) -> Result<usize, Skip> {
    let with = |volumes: Value| rig.fleet(json!({ "count": 1, "volumes": volumes }));
    let old = rig.fleet(json!({ "count": 1 }));
    let new = match change {
        Change::Stop | Change::Start => old.clone(),
        Change::AddVolume => {
            with(json!([{ "name": "more", "size": 1 }, { "name": "data", "size": 1 }]))
        }
        Change::GrowVolume => with(json!([{ "name": "data", "size": 2 }])),
        Change::KeepVolume => with(json!([{ "name": "data", "size": 1, "keep": true }])),
    };
    let (stop, start) = (Task::Stop { nodes: Vec::new() }, Task::Start { nodes: Vec::new() });
    let machines = rig.up(&old).await;
    let before = rig.added();
    if matches!(change, Change::Stop | Change::Start) && !rig.can_stop(&old).await {
        rig.down(&old).await;
        return Err(Skip("the kind cannot stop a machine"));
    }
    let needs_stop = matches!(change, Change::AddVolume | Change::GrowVolume)
        && !rig.supports(Feature::LiveVolumes);
    if change == Change::Start || needs_stop {
        rig.perform(&old, &stop, None).await.done("stop");
    }
    let make = async |fault| -> Outcome {
        match change {
            Change::Stop => rig.perform(&new, &stop, fault).await,
            Change::Start => rig.perform(&new, &start, fault).await,
            _ => rig.command(&new, Aim::Up, fault).await,
        }
    };
    let first = make(Some(fault)).await;
    let story = format!("{change:?} with {fault:?}:\n{}", first.log);
    if let Some(report) = first.report.as_ref().filter(|_| fault.0 != Fault::Interrupt) {
        assert_eq!(report.verdict, Verdict::Done, "{}\n{story}", report.complaint());
    }
    let second = make(None).await;
    let calls = first.mutating_calls + second.mutating_calls;
    let story = format!("{story}then:\n{}", second.log);
    let nodes = second.done(&story).status.nodes;
    assert_eq!(nodes[0].id.as_ref(), Some(&machines[0]), "{story}");
    assert_eq!(
        nodes[0].state,
        if change == Change::Stop { NodeState::Stopped } else { NodeState::Ready },
        "{story}"
    );
    verify(rig, change, &new, &before, &story).await;
    let is_fired = first.mutating_calls >= fault.1;
    Ok(if is_fired { calls } else { 0 })
}

/// Asks the cloud whether the change was made and nothing was lost, and then takes all down.
async fn verify(
    rig: &Rig<'_>,
    change: Change,
    fleet: &Fleet,
    before: &super::Inventory,
    story: &str,
) {
    let now = rig.added();
    let is_there =
        |(kind, ids): (&String, &Vec<String>)| ids.iter().all(|id| now[kind].contains(id));
    assert!(before.iter().all(is_there), "{before:?} became {now:?}\n{story}");
    let count = |inventory: &super::Inventory| inventory.values().flatten().count();
    assert_eq!(count(&now) - count(before), usize::from(change == Change::AddVolume), "{story}");
    rig.let_settle(fleet).await;
    let machine = listed(rig, true).await.remove(0);
    assert_eq!(
        machine.status,
        if change == Change::Stop { Status::Stopped } else { Status::Active },
        "{story}"
    );
    let disks = listed(rig, false).await;
    if change == Change::GrowVolume {
        let mut sizes = disks.iter().filter_map(|disk| disk.size).peekable();
        assert!(sizes.peek().is_none() || sizes.any(|size| size == 2), "{disks:#?}\n{story}");
    }
    if change == Change::KeepVolume {
        let kept = disks.iter().find(|disk| disk.mark.as_ref().is_some_and(|mark| mark.keep));
        let kept = kept.unwrap_or_else(|| panic!("{disks:#?}\n{story}"));
        rig.command(fleet, Aim::Down, None).await.done(story);
        let survives = |disk: &Resource| disk.id == kept.id && disk.status == Status::Active;
        rig.let_settle(fleet).await;
        assert!(
            !rig.added().is_empty() && listed(rig, false).await.iter().any(survives),
            "{story}"
        );
    }
    rig.command(fleet, Aim::Purge, None).await.done(story);
    rig.assert_empty(story);
}

/// This ledger's machines, or else its disks.
async fn listed(rig: &Rig<'_>, machines: bool) -> Vec<Resource> {
    let query = ListQuery { fleet: Some(FLEET.to_owned()), expected: Vec::new() };
    let kinds = rig.driver.capabilities().kinds.iter();
    let mut all = Vec::new();
    for kind in kinds.filter(|kind| if machines { kind.machine } else { kind.disk }) {
        let list = || rig.driver.list(kind.name, &query);
        all.extend(
            remuda_engine::with_retries(&*rig.driver, &remuda_core::Clock::system(), list)
                .await
                .unwrap(),
        );
    }
    all.retain(|it| {
        it.status != Status::Gone
            && it.mark.as_ref().is_some_and(|mark| mark.owner == rig.ledger.owner())
    });
    all
}
