//! Table tests from a node's state to the planner's decisions.

use remuda_core::driver::{CloudError, ErrorKind, Status};
use remuda_core::state::Aim;
use serde_json::json;

use super::fixture::{Fixture, Launch, SETTLE, slot};
use crate::model::{Mode, RunKind};

type Change = fn(&mut Fixture);

const NOTHING: Change = |_| {};
const IS_STOPPED: Change = |it| it.set_status("machine", Status::Stopped);
const IS_GONE: Change = |it| _ = it.cloud.remove("machine");
const NEW_TYPE: Change = |it| it.pool["from"][0]["type"] = json!("big");

#[test]
fn a_ready_node_is_removed_only_when_it_is_lost_or_the_user_asks() {
    use RunKind::{Apply, Maintain, Repair, Replace, Start, Stop};
    let has_failed: Change =
        |it| it.set_status("machine", Status::Failed(CloudError::new(ErrorKind::Unknown, "x")));
    let (outside, unwanted) =
        ("SetPower Stopped(Outside)", "Terminate Unwanted, deletes volume+machine");
    let lost = "Terminate Lost, deletes machine, spares volume";
    let replaced = ["BeginReplacement", "CreateNode w-0-new", "BeginAttempt w-0-new"];
    let this = || [slot()].into();
    let table: [(&str, Change, RunKind, &[&str]); 15] = [
        ("it runs", NOTHING, Apply, &[]),
        ("it runs", NOTHING, Stop(this()), &["SetPower Stopping(Request)", "BeginAttempt w-0"]),
        ("it runs", NOTHING, Replace(this()), &replaced),
        ("it was stopped", IS_STOPPED, Repair, &[outside]),
        ("it was stopped", IS_STOPPED, Maintain, &[outside]),
        (
            "it was stopped",
            IS_STOPPED,
            Apply,
            &[outside, "SetPower Starting(Outside)", "BeginAttempt w-0"],
        ),
        (
            "it was stopped",
            IS_STOPPED,
            Start(this()),
            &[outside, "SetPower Starting(Outside)", "BeginAttempt w-0"],
        ),
        ("it has failed", has_failed, Repair, &["SetHealth", "GiveUpRepair", "BeginAttempt w-0"]),
        (
            "it is gone",
            IS_GONE,
            Repair,
            &[lost, "CreateNode w-0", "Forget machine", "BeginAttempt w-0"],
        ),
        ("it is gone", IS_GONE, Maintain, &[lost, "MarkForDeletion firewall", "Forget machine"]),
        ("its type changed", NEW_TYPE, Repair, &[]),
        ("its type changed", NEW_TYPE, Apply, &replaced),
        (
            "its count fell",
            |it| it.pool["count"] = json!(0),
            Apply,
            &[unwanted, "MarkForDeletion firewall"],
        ),
        (
            "the fleet is down",
            |it| it.aim = Aim::Down,
            Maintain,
            &[unwanted, "MarkForDeletion firewall"],
        ),
        ("the fleet is held", |it| (it.aim, it.pool["count"]) = (Aim::Hold, json!(0)), Apply, &[]),
    ];
    for (what, change, kind, expected) in table {
        let mut fixture = Fixture::ready();
        change(&mut fixture);
        fixture.next_run(kind.clone());
        assert_eq!(fixture.decisions(), expected, "{what}, in a run of {kind:?}");
    }
}

#[test]
fn a_replacement_that_the_user_has_not_seen_does_not_begin() {
    for (confirmed, begins) in [(vec![], false), (vec!["w-1"], false), (vec!["w-0"], true)] {
        let mut fixture = Fixture::ready();
        NEW_TYPE(&mut fixture);
        fixture.next_run(RunKind::Apply);
        fixture.state.run.confirmed = Some(confirmed.iter().map(|it| it.to_string()).collect());
        assert_eq!(!fixture.decisions().is_empty(), begins, "{confirmed:?}");
    }
}

#[test]
fn a_launch_ends_in_a_ready_node_or_in_its_removal() {
    use ErrorKind::{Busy, Capacity, Unknown};
    use Launch::{IsRefused, Pends, Runs};
    let is_late: Change = |it| it.now = it.now + SETTLE * 10;
    let is_interrupted: Change = |it| it.state.mode = Mode::RollBack;
    let (refused, cleanup) =
        ("Terminate Refused, deletes volume+machine", "MarkForDeletion firewall");
    let table: [(&str, Launch, Change, &[&str]); 7] = [
        ("it runs", Runs, NOTHING, &["MarkReady"]),
        ("it is pending", Pends, NOTHING, &[]),
        ("it is pending too long", Pends, is_late, &[refused, cleanup]),
        (
            "it is interrupted",
            Pends,
            is_interrupted,
            &["Terminate Withdrawn, deletes volume+machine", cleanup],
        ),
        ("it is sold out", IsRefused(Capacity), NOTHING, &[refused, cleanup, "Forget machine"]),
        ("the cloud is busy", IsRefused(Busy), NOTHING, &["Forget machine"]),
        ("its create timed out", IsRefused(Unknown), NOTHING, &["ExplainDoubt"]),
    ];
    for (what, launch, change, expected) in table {
        let mut fixture = Fixture::launched(launch);
        change(&mut fixture);
        assert_eq!(fixture.decisions(), expected, "{what}");
    }
}
