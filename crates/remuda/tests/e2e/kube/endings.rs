//! Drains, garbage collection and repair.

use remuda_testkit::controller::*;
use remuda_testkit::fake::digitalocean::DigitalOcean;
use remuda_testkit::suite::TestCloud;
use serde_json::{Value, json};

use super::harness::*;

fn droplet_of(claim: &Value) -> String {
    text(&claim["status"]["providerID"]).trim_start_matches("digitalocean://").to_owned()
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn a_drain_waits_for_budgets_and_pods_but_not_past_the_grace_period() {
    let cloud = DigitalOcean::start();
    let site = on_digitalocean(&cloud);
    let _controller = site.start("");
    site.create(CLAIMS, &claim("patient", "any", &[]));
    let mut hasty = claim("hasty", "any", &[]);
    hasty["spec"]["terminationGracePeriod"] = json!("4s");
    site.create(CLAIMS, &hasty);
    let [patient, _] = &bring_up(&site, &["patient", "hasty"])[..] else { unreachable!() };

    let pinned =
        json!({ "metadata": { "annotations": { "karpenter.sh/do-not-disrupt": "true" } } });
    site.run_pod("guarded", "patient", json!({ "metadata": { "labels": { "app": "db" } } }));
    site.run_pod("pinned", "patient", pinned.clone());
    site.run_pod(
        "dns",
        "patient",
        json!({ "spec": { "priorityClassName": "system-cluster-critical" } }),
    );
    site.run_pod(
        "agent",
        "patient",
        json!({ "spec": { "tolerations": [{ "operator": "Exists" }] } }),
    );
    site.run_pod("stubborn", "hasty", pinned);
    let budget = json!({ "minAvailable": 1, "selector": { "matchLabels": { "app": "db" } } });
    site.create(BUDGETS, &json!({ "metadata": { "name": "db" }, "spec": budget }));
    site.wait_for(BUDGETS, "db", |budget| budget["status"]["currentHealthy"] == 1);

    // Deleting a Node deletes its claim.
    site.delete(NODES, "patient");
    site.delete(CLAIMS, "hasty");
    let blocked = site.wait_until("patient", "Drained=Unknown/DrainBlocked");
    let message = text(&condition(&blocked, "Drained")["message"]);
    assert!(
        message.contains("disruption budget") && message.contains("default/pinned has"),
        "{message}"
    );
    let node = site.get(NODES, "patient");
    assert_eq!(
        node["spec"]["taints"],
        json!([{ "key": "karpenter.sh/disrupted", "effect": "NoSchedule" }])
    );

    site.wait_until_gone(CLAIMS, "hasty");
    let stubborn = site.get(PODS, "stubborn");
    assert!(stubborn.is_null() || is_leaving(&stubborn), "{stubborn:#}");
    assert_eq!(droplets(&cloud), [droplet_of(patient)]);
    assert_eq!(["guarded", "pinned", "dns"].map(|it| is_leaving(&site.get(PODS, it))), [false; 3]);

    site.delete(BUDGETS, "db");
    site.finish_pod("guarded");
    assert!(!is_leaving(&site.get(PODS, "dns")));
    site.patch(PODS, "pinned", json!({ "metadata": { "annotations": null } }));
    site.finish_pod("pinned");
    site.finish_pod("dns");
    site.wait_until_gone(CLAIMS, "patient");
    assert_eq!(cloud.inventory(), Default::default());
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn what_has_lost_its_other_half_is_collected_and_nothing_else() {
    let cloud = DigitalOcean::start();
    let site = on_digitalocean(&cloud);
    let pool = json!({ "ready": "running", "from": [{ "cloud": "do", "type": "s-1vcpu-1gb", "image": "ubuntu-24.04" }] });
    site.user
        .write("remuda.yaml", json!({ "fleet": "theirs", "pools": { "a": pool } }).to_string());
    site.user.remuda("up --yes").exits(0);
    let theirs = cloud.inventory();
    let controller = site.start("--sweep-interval 500ms");
    let names = ["forced", "vanished", "forgetful", "absent"];
    names.iter().for_each(|name| _ = site.create(CLAIMS, &claim(name, "any", &[])));
    let mut brief = claim("brief", "any", &[]);
    brief["spec"]["expireAfter"] = json!("1s");
    let brief = site.create(CLAIMS, &brief);
    let [forced, vanished, forgetful, absent] = &bring_up(&site, &names)[..] else {
        unreachable!()
    };
    site.event(&brief, "Expired");

    // The Node goes first, or its claim would put the finalizer back.
    let paused = |work: &dyn Fn()| {
        controller.signal(rustix::process::Signal::STOP);
        work();
        controller.signal(rustix::process::Signal::CONT);
    };
    paused(&|| {
        site.cluster.purge(&format!("{CLAIMS}/forced"));
        site.cluster.purge(&format!("{NODES}/absent"));
    });
    site.patch(
        CLAIMS,
        "forgetful",
        json!({ "metadata": { "annotations": { "remuda.dev/ledger": null } } }),
    );
    cloud.call(&format!("DELETE /droplets/{}", droplet_of(vanished)), Value::Null);
    site.event(forgetful, "TakenOver");
    controller.wait_for("collected");
    let_sweep(&controller, 2);
    assert!(!droplets(&cloud).contains(&droplet_of(forced)));
    for name in ["vanished", "forgetful", "absent"] {
        assert!(!is_leaving(&site.get(CLAIMS, name)), "{name} was deleted");
    }
    site.wait_until_gone(NODES, "forced");

    site.cluster.report_node("vanished", false);
    site.event(vanished, "MachineGone");
    join_machine(&site, "absent", text(&absent["status"]["providerID"]));
    site.wait_for(NODES, "absent", |node| {
        node["metadata"]["labels"]["karpenter.sh/initialized"] == "true"
    });
    assert!([forgetful, absent].iter().all(|claim| droplets(&cloud).contains(&droplet_of(claim))));
    ["forgetful", "absent"].iter().for_each(|name| site.delete(CLAIMS, name));
    ["vanished", "forgetful", "absent", "brief"]
        .iter()
        .for_each(|name| site.wait_until_gone(CLAIMS, name));
    assert_eq!(cloud.inventory(), theirs);
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn a_copy_of_a_machine_and_a_machine_that_is_stopped_are_left_alone() {
    let cloud = DigitalOcean::start();
    let site = on_digitalocean(&cloud);
    let controller = site.start("--sweep-interval 300ms --repair-after 1s");
    site.create(CLAIMS, &claim("one", "any", &[]));
    let one = &bring_up(&site, &["one"])[0];
    let mut sent = cloud.take_exchanges().into_iter().map(|exchange| exchange.request);
    let create = sent.find(|it| it.method == "POST" && it.path == "/v2/droplets").unwrap();
    cloud.call("POST /droplets", create.json());
    let both = droplets(&cloud);
    let copy = both.iter().find(|id| **id != droplet_of(one)).unwrap();
    assert!(site.event(one, "OrphanFound").contains(copy));

    // Nor is the copy taken for the claim's own when its books are rebuilt.
    let forget = json!({ "metadata": { "annotations": { "remuda.dev/ledger": null } } });
    site.patch(CLAIMS, "one", forget);
    assert!(!site.event(one, "TakenOver").split(", ").any(|id| id == copy));

    let power_off = json!({ "type": "power_off" });
    cloud.call(&format!("POST /droplets/{}/actions", droplet_of(one)), power_off);
    site.cluster.report_node("one", false);
    site.event(one, "MachineStopped");
    let_sweep(&controller, 2);
    assert!(!is_leaving(&site.get(CLAIMS, "one")));
    assert_eq!(droplets(&cloud), both);

    // Without the claim, nothing would tell a sweep that this is only a copy.
    site.delete(CLAIMS, "one");
    assert!(site.event(one, "CleanupFailed").contains(copy));
    let_sweep(&controller, 2);
    assert_eq!(droplets(&cloud), std::slice::from_ref(copy));
    cloud.call(&format!("DELETE /droplets/{copy}"), Value::Null);
    site.wait_until_gone(CLAIMS, "one");
    assert_eq!(cloud.inventory(), Default::default());
}

#[test]
#[ignore = "needs the Kubernetes lab"]
fn repair_stops_while_more_than_a_fifth_of_the_nodes_are_unhealthy() {
    let cloud = DigitalOcean::start();
    let site = on_digitalocean(&cloud);
    let _controller = site.start("--repair-after 3s");
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| _ = site.create(CLAIMS, &claim(name, "any", &[])));
    let claims = bring_up(&site, &names);
    site.run_pod("stuck", "a", json!({}));

    ["a", "b"].iter().for_each(|name| site.cluster.report_node(name, false));
    claims[..2]
        .iter()
        .for_each(|it| assert!(site.event(it, "NodeRepairBlocked").contains("2 of 5")));
    assert!(!site.cluster.items(CLAIMS).iter().any(is_leaving));
    site.cluster.report_node("b", true);
    site.event(&claims[0], "NodeUnhealthy");
    site.wait_until_gone(CLAIMS, "a");
    let mut others: Vec<_> = claims[1..].iter().map(droplet_of).collect();
    others.sort();
    assert_eq!(droplets(&cloud), others);
}
