//! Table tests from a record's state to its phase and the planner's decisions.

use remuda_core::driver::{ErrorKind, Status};
use remuda_core::state::Aim;
use serde_json::json;

use super::fixture::{Fixture, Launch, SETTLE};
use crate::model::{RecordPhase, RunKind};
use crate::plan::{View, records};

type Change = fn(&mut Fixture);

#[test]
fn a_listing_proves_an_absence_only_after_settle() {
    use Launch::{IsRefused, Runs};
    let is_unlisted: Change = |it| _ = it.cloud.remove("machine");
    let table: [(Launch, Change, _, RecordPhase); 7] = [
        (Runs, |_| {}, SETTLE, RecordPhase::Exists),
        (Runs, is_unlisted, SETTLE / 2, RecordPhase::Exists),
        (Runs, is_unlisted, SETTLE, RecordPhase::Gone),
        (Runs, |it| it.set_status("machine", Status::Gone), SETTLE / 2, RecordPhase::Gone),
        (IsRefused(ErrorKind::Unknown), |_| {}, SETTLE / 2, RecordPhase::InDoubt),
        (IsRefused(ErrorKind::Unknown), |_| {}, SETTLE, RecordPhase::NeverCreated),
        (IsRefused(ErrorKind::Quota), |_| {}, SETTLE / 2, RecordPhase::NeverCreated),
    ];
    for (row, (launch, change, wait, expected)) in table.into_iter().enumerate() {
        let mut fixture = Fixture::launched(launch);
        change(&mut fixture);
        fixture.now = fixture.now + wait;
        fixture.next_run(RunKind::Apply);
        let (id, state) = (fixture.record("machine").unwrap(), &fixture.state);
        let view = View::new(state, fixture.now);
        let phase =
            records::phase(&view, &state.stored.records[&id], state.observed.observation(id));
        assert_eq!(phase, expected, "row {row}");
    }
}

#[test]
fn a_teardown_deletes_only_what_is_ours_and_not_kept() {
    let (all, cleanup) = ("Terminate Unwanted, deletes volume+machine", "MarkForDeletion firewall");
    let is_kept: Change = |it| it.pool["volumes"][0]["keep"] = json!(true);
    let is_lent: Change =
        |it| it.cloud.get_mut("volume").unwrap().attached_to = Some("theirs".into());
    let table: [(&str, Change, Aim, &[&str]); 5] = [
        (
            "it is kept",
            is_kept,
            Aim::Down,
            &["SetLifetime volume", "Terminate Unwanted, deletes machine", cleanup],
        ),
        ("it is kept", is_kept, Aim::Purge, &[all, cleanup]),
        (
            "it is gone",
            |it| _ = it.cloud.remove("volume"),
            Aim::Down,
            &[all, "Forget volume", cleanup],
        ),
        (
            "it lost our mark",
            |it| it.cloud.get_mut("volume").unwrap().mark = None,
            Aim::Down,
            &[all, "GiveUpDeletion volume", cleanup],
        ),
        ("another machine has it", is_lent, Aim::Down, &[all, "GiveUpDeletion volume", cleanup]),
    ];
    for (what, change, aim, expected) in table {
        let mut fixture = Fixture::ready();
        change(&mut fixture);
        fixture.aim = aim;
        fixture.next_run(RunKind::Apply);
        assert_eq!(fixture.decisions(), expected, "the volume: {what}, with the aim {aim:?}");
    }
}

#[test]
fn what_holds_a_resource_is_a_stranger_only_once_no_create_in_doubt_can_be_it() {
    for (holder, held) in [("machine", "volume"), ("interface", "address")] {
        for (wait, is_given_up) in [(SETTLE / 2, false), (SETTLE, true)] {
            let mut fixture =
                Fixture::launched_as_far_as(holder, Launch::IsRefused(ErrorKind::Unknown));
            fixture.cloud.get_mut(held).unwrap().attached_to = Some("unlisted".into());
            (fixture.aim, fixture.now) = (Aim::Down, fixture.now + wait);
            fixture.next_run(RunKind::Apply);
            let decisions = fixture.decisions();
            let giving_up = format!("GiveUpDeletion {held}");
            assert_eq!(decisions.contains(&giving_up), is_given_up, "{wait:?}: {decisions:?}");
        }
    }
}
