//! Volumes that change, are kept, or outlive their machine. Each is tried on a cloud that makes
//! volumes singly, and on one that makes them with their machine.

use remuda_engine::Concern;
use remuda_testkit::sim::SimResource;

use super::*;

fn on_both_kinds(test: impl AsyncFn(&Sim)) {
    for makes_volumes in [false, true] {
        scenario(async |sim| {
            sim.cloud("a").makes_volumes = makes_volumes;
            sim.cloud("b").makes_volumes = makes_volumes;
            test(sim).await;
        });
    }
}

fn with(size: u32, keep: bool, changes: Value) -> remuda_core::spec::Fleet {
    pool_with(&json!({ "volumes": [{ "name": "data", "size": size, "keep": keep }] }), changes)
}

fn volumes(sim: &Sim) -> Vec<SimResource> {
    sim.ours().into_iter().filter(|it| it.volume.is_some()).collect()
}

fn volume(sim: &Sim) -> Resource {
    let mut all = volumes(sim);
    assert_eq!(all.len(), 1);
    all.remove(0).resource
}

#[test]
fn a_plan_names_every_disk_that_down_erases_by_its_id() {
    on_both_kinds(async |sim| {
        let both =
            json!([{ "name": "data", "size": 5 }, { "name": "safe", "size": 1, "keep": true }]);
        let fleet = fleet(json!({ "w": { "volumes": both } }));
        sim.run(&fleet, Up).await;
        let (before, plan) = (sim.ours(), sim.plan(&fleet, Down, None).await.unwrap());
        assert_eq!(
            (erased(&plan), plan.erased[1].size_gb),
            (names(&["w-0 boot disk", "w-0 volume data"]), Some(5))
        );
        sim.run(&fleet, Down).await;
        let gone = before.iter().filter(|it| {
            matches!(it.kind, "disk" | "volume") && sim.cloud("a").get(&it.resource.id).is_none()
        });
        assert_eq!(
            Vec::from_iter(gone.map(|it| Some(it.resource.id.clone()))),
            Vec::from_iter(plan.erased.iter().map(|it| it.id.clone()))
        );
    });
}

#[test]
fn a_volume_is_grown_kept_and_joined_by_another_on_the_machine_that_runs() {
    on_both_kinds(async |sim| {
        sim.run(&with(1, false, json!({})), Up).await;
        let (machines, id) = (ids(sim, "machine"), volume(sim).id);
        let both =
            json!([{ "name": "more", "size": 1 }, { "name": "data", "size": 2, "keep": true }]);
        let changed = fleet(json!({ "w": { "volumes": both } }));
        assert!(sim.plan(&changed, Up, None).await.unwrap().erased.is_empty());
        assert_eq!(sim.run(&changed, Up).await.verdict, Verdict::Done);
        assert_eq!((ids(sim, "machine"), volumes(sim).len()), (machines, 2));
        assert_eq!(sim.run(&changed, Down).await.verdict, Verdict::Done);
        assert_eq!((volume(sim).id, volume(sim).size, sim.ours().len()), (id, Some(2), 1));
    });
}

#[test]
fn keep_protects_a_volume_from_the_change_that_it_comes_with() {
    for (aim, changes) in [
        (Down, json!({})),
        (Up, json!({ "count": 0 })),
        (Up, json!({ "from": from(&[("a", "other")]) })),
    ] {
        on_both_kinds(async |sim| {
            sim.run(&with(1, false, json!({})), Up).await;
            let id = volume(sim).id;
            assert_eq!(sim.run(&with(1, true, changes.clone()), aim).await.verdict, Verdict::Done);
            assert_eq!((volume(sim).id, volume(sim).mark.unwrap().keep), (id, true));
        });
    }
}

#[test]
fn a_volume_that_is_no_longer_kept_goes_with_its_node() {
    on_both_kinds(async |sim| {
        sim.run(&with(1, true, json!({})), Up).await;
        assert_eq!(sim.run(&with(1, false, json!({})), Up).await.verdict, Verdict::Done);
        sim.run(&with(1, false, json!({})), Down).await;
        assert!(sim.ours().is_empty());
    });
}

#[test]
fn what_cannot_be_done_to_a_kept_volume_is_refused_with_or_without_its_node() {
    on_both_kinds(async |sim| {
        for aim in [Up, Down] {
            sim.run(&with(2, true, json!({})), aim).await;
            assert!(objection(sim, &with(1, true, json!({}))).await.contains("cannot shrink to 1"));
            let elsewhere = with(2, true, json!({ "from": from(&[("b", "plain")]) }));
            assert!(objection(sim, &elsewhere).await.contains("is in a, and no entry leads there"));
        }
    });
}

#[test]
fn a_kept_volume_holds_its_node_to_its_cloud_until_it_is_deleted() {
    on_both_kinds(async |sim| {
        let fleet = with(1, true, json!({ "from": from(&[("a", "plain"), ("b", "plain")]) }));
        sim.cloud("a").capacity.insert("plain".into(), 0);
        sim.run(&fleet, Up).await;
        sim.cloud("a").capacity.clear();
        let id = volume(sim).id;
        let delete = Task::DeleteVolumes { ids: [id.clone()].into() };
        assert!(
            sim.plan(&fleet, Up, Some(&delete))
                .await
                .unwrap_err()
                .to_string()
                .contains("in use by w-0")
        );
        for has_room in [true, false] {
            sleep(SETTLE).await;
            let machine = ids(sim, "machine").remove(0);
            sim.cloud("b").remove(&machine);
            sim.cloud("b").capacity.insert("plain".into(), usize::from(has_room));
            let report = pass(sim).await;
            assert_eq!(
                (clouds(&report), volume(sim).id),
                (vec!["b"; usize::from(has_room)], id.clone())
            );
            assert_eq!(report.complaint().contains("the volume `data` of w-0 is in b"), !has_room);
        }
        assert_eq!(perform(sim, delete).await.verdict, Verdict::Done);
        assert_eq!(clouds(&pass(sim).await), ["a"]);
    });
}

#[test]
fn the_disks_that_outlive_a_lost_machine_stay_until_down() {
    scenario(async |sim| {
        let fleet = with(1, false, json!({ "from": from(&[("a", "drive")]) }));
        sim.run(&fleet, Up).await;
        let (machine, drive, data) =
            (ids(sim, "machine").remove(0), ids(sim, "drive").remove(0), volume(sim).id);
        sleep(SETTLE).await;
        sim.cloud("a").remove(&machine);
        let report = pass(sim).await;
        let spared: Vec<_> =
            report.status.kept.iter().map(|it| (it.concern, it.id.clone())).collect();
        assert_eq!((report.verdict, spared), (Verdict::Done, vec![(Concern::Spared, Some(drive))]));
        assert_eq!((volume(sim).id, volume(sim).attached_to), (data, ids(sim, "machine").pop()));
        sim.run(&fleet, Down).await;
        assert!(sim.ours().is_empty());
    });
}

#[test]
fn a_detached_volume_is_not_ready_and_is_attached_and_mounted_again() {
    on_both_kinds(async |sim| {
        let mounted = json!({ "ready": "booted", "volumes": [{ "name": "data", "size": 1, "mount": "/data" }] });
        sim.run(&fleet(json!({ "w": mounted })), Up).await;
        let id = volume(sim).id;
        sim.cloud("a").edit(&id).resource.attached_to = None;
        assert_eq!(status(sim).await.nodes[0].state, NodeState::Degraded);
        assert_eq!(
            (states(&pass(sim).await), sim.calls("a", "update")),
            (vec![NodeState::Ready], 1)
        );
        assert_eq!((volume(sim).id, volume(sim).attached_to), (id, ids(sim, "machine").pop()));
    });
}

#[test]
fn a_volume_that_one_listing_missed_is_not_deleted_when_it_shows_again() {
    on_both_kinds(async |sim| {
        sim.run(&with(1, false, json!({})), Up).await;
        let id = volume(sim).id;
        sleep(SETTLE * 2).await;
        sim.cloud("a").edit(&id).listed_from = sim.clock.now() + HOUR;
        pass(sim).await;
        sleep(HOUR).await;
        assert_ends(&pass(sim).await, Verdict::Leftovers, &id);
        assert_eq!(sim.calls("a", "delete"), 0);
    });
}

#[test]
fn a_loose_disk_with_a_machines_tags_is_listed_and_outlasts_a_replacement() {
    scenario(async |sim| {
        for count in [3, 1] {
            sim.run(&fleet(json!({ "w": { "count": count } })), Up).await;
        }
        let disk = ids(sim, "disk").remove(0);
        sim.cloud("a").edit(&disk).resource.attached_to = None;
        let report = sim.run(&fleet(json!({ "w": { "from": from(&[("a", "other")]) } })), Up).await;
        assert_eq!((report.verdict, &report.status.kept[0].id), (Verdict::Done, &Some(disk)));
    });
}

#[test]
fn a_volume_whose_update_was_given_up_is_listed() {
    on_both_kinds(async |sim| {
        let pool = |changes| pool_with(&json!({ "ready": "booted" }), changes);
        sim.run(&pool(json!({})), Up).await;
        sim.run(&pool(json!({ "setup": "fail", "volumes": [{ "name": "data", "size": 1 }] })), Up)
            .await;
        let report = sim.run(&pool(json!({})), Up).await;
        assert_eq!(
            (report.verdict, &report.status.kept[0].id),
            (Verdict::Done, &Some(volume(sim).id))
        );
        let delete = Task::DeleteVolumes { ids: [volume(sim).id].into() };
        let refusal = sim.plan(&pool(json!({})), Up, Some(&delete)).await.unwrap_err();
        assert!(refusal.to_string().contains("in use by w-0"), "{refusal}");
    });
}

#[test]
fn a_volume_that_was_lost_during_a_stop_is_made_and_mounted_by_the_start() {
    on_both_kinds(async |sim| {
        let mounted = json!({ "ready": "booted", "volumes": [{ "name": "data", "size": 1, "mount": "/data" }] });
        sim.run(&fleet(json!({ "w": mounted })), Up).await;
        for is_lost in [false, true] {
            perform(sim, Task::Stop { nodes: vec![] }).await;
            sleep(SETTLE * 2).await;
            if is_lost {
                let id = volume(sim).id;
                sim.cloud("a").remove(&id);
            }
            assert_eq!(perform(sim, Task::Start { nodes: vec![] }).await.verdict, Verdict::Done);
            assert_eq!(sim.calls("a", "update"), usize::from(is_lost));
        }
        assert_eq!(volume(sim).attached_to, ids(sim, "machine").pop());
    });
}

#[test]
fn a_blank_kept_volume_does_not_stand_in_for_one_that_a_machine_brings() {
    scenario(async |sim| {
        sim.cloud("a").makes_volumes = true;
        sim.run(&with(1, true, json!({ "ready": "booted", "setup": "fail" })), Up).await;
        assert!(objection(sim, &with(1, false, json!({}))).await.contains("could not take up"));
    });
}

/// As a release whose volumes held no node has left it: a node that failed over to `b`, and is
/// back on `a`, with a kept volume on each.
async fn with_volumes_on_two_clouds(sim: &Sim) -> remuda_core::spec::Fleet {
    let blank_all = async |is_blank| {
        sim.edit_ledger(|state| {
            for id in state.records.iter().map(|(id, _)| *id).collect::<Vec<_>>() {
                state.records.update(&id, |it| (it.is_blank, it.is_superseded) = (is_blank, false));
            }
        })
        .await
    };
    for cloud in ["a", "b"] {
        let fleet = with(1, true, json!({ "from": from(&[(cloud, "plain")]) }));
        sim.run(&fleet, Up).await;
        sim.run(&fleet, Down).await;
        blank_all(true).await;
    }
    let fleet = with(1, true, json!({ "from": from(&[("a", "plain"), ("b", "plain")]) }));
    sim.run(&fleet, Up).await;
    blank_all(false).await;
    fleet
}

#[test]
fn of_kept_volumes_on_two_clouds_the_one_in_use_holds_the_node() {
    scenario(async |sim| {
        let fleet = with_volumes_on_two_clouds(sim).await;
        sim.run(&fleet, Down).await;
        assert_eq!(clouds(&sim.run(&fleet, Up).await), ["a"]);
    });
}

#[test]
fn with_kept_volumes_on_two_clouds_and_no_node_the_user_chooses() {
    scenario(async |sim| {
        let fleet = with_volumes_on_two_clouds(sim).await;
        sim.run(&fleet, Down).await;
        sim.edit_ledger(|state| {
            for id in state.records.iter().map(|(id, _)| *id).collect::<Vec<_>>() {
                state.records.update(&id, |it| it.is_superseded = false);
            }
        })
        .await;
        assert!(objection(sim, &fleet).await.contains("kept volumes on both `a` and `b`"));
        assert_eq!(clouds(&sim.run(&with(1, true, json!({})), Up).await), ["a"]);
        sim.run(&fleet, Down).await;
        assert_eq!(clouds(&sim.run(&fleet, Up).await), ["a"]);
    });
}
