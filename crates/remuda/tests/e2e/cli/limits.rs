//! Budgets and time limits, on `local` with stated prices.

use remuda_testkit::sshd::write_program;
use remuda_testkit::user::eventually;

use super::user;

fn priced(limits: &str, price: &str) -> String {
    format!(
        "fleet: demo\n{limits}\npools:\n  work: {{ count: 2, start: sleep 600, from: [{{ cloud: local, price: {price} }}] }}"
    )
}

#[test]
fn a_plan_shows_the_cost_and_a_budget_below_it_buys_nothing() {
    let user = user(&priced("budget: { hourly: $5 }", "2.5"));
    assert!(user.remuda("plan").exits(0).stdout.contains("Cost: $5.00 an hour"));
    user.write("remuda.yaml", priced("budget: { hourly: 4.99 }", "2.5"));
    user.remuda("up --yes").exits(2).says("below the cheapest plan, which costs $5.00 an hour");
    user.write("remuda.yaml", priced("budget: { hourly: -1 }", "2.5"));
    user.remuda("up --yes").exits(2).says("remuda.yaml:2:").says("cannot be negative");
    assert!(!user.local_cloud().exists());
}

#[test]
fn a_watched_fleet_goes_down_at_its_total_and_its_cost_stays_on_record() {
    let user = user(&priced("budget: { total: 4 }", "3600"));
    let watch = user.remuda("up --watch --interval 1h");
    watch.says("is brought down at its `budget.total` of $4.00").says("bringing the fleet down");
    user.assert_nothing_local();
    let cost = user.remuda("cost --json").exits(0).json();
    assert!(cost["total"].as_f64().unwrap() >= 4.0 && cost["spend"][0]["pool"] == "work", "{cost}");
    assert_eq!(user.remuda("cost --json").exits(0).json(), cost);
    assert!(
        user.remuda("cost demo").exits(0).says("Estimates").stdout.contains("By cloud: local $")
    );
    let csv = user.remuda("cost --csv").exits(0).stdout;
    assert!(
        csv.starts_with(
            "fleet,pool,cloud,type,spot,machine_hours,hourly_price,cost\ndemo,work,local,,false,"
        ),
        "{csv}"
    );
    user.remuda("cost dmeo").exits(2).says("did you mean `demo`?");
}

#[test]
fn a_fleet_that_its_budget_has_ended_is_not_scaled_with_a_fresh_one() {
    let user = user(&priced("budget: { total: 1 }", "3600"));
    user.remuda("up --watch");
    user.remuda("scale work 1").exits(2).says("is not up: it has spent").says("`remuda up`");
    user.assert_nothing_local();
}

#[test]
fn extend_moves_the_end_and_reap_keeps_it() {
    let user = user(&priced("ttl: 1h", "0"));
    user.remuda("extend --by 1h").exits(2).says("is not up");
    user.remuda("up").exits(0).says("nothing enforces `ttl` (on local) unless `remuda up --watch`");
    let end = || {
        let status = user.remuda("status --json").exits(0).json();
        status["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
    };
    let first = end();
    user.remuda("extend --by 30m").exits(0);
    user.run(&["extend", "--until", "in 1m"]).exits(2).says("already lasts until");
    user.remuda("up").exits(0);
    assert_eq!(end() - first, 1800);
    assert_eq!((user.remuda("reap").exits(0).stderr.as_str(), user.states().len()), ("", 2));
    user.remuda("down").exits(0);
}

#[test]
fn reap_says_nothing_of_a_kept_volume() {
    let volume = "volumes: [{ name: data, size: 1GB, keep: true }], count:";
    let user = user(&priced("", "0").replace("count:", volume));
    user.remuda("up").exits(0);
    user.remuda("down").exits(0);
    assert_eq!(user.remuda("reap").exits(0).stderr, "");
}

#[test]
fn reap_needs_no_file_to_remove_a_fleet_whose_time_is_up() {
    let user = user(&priced("ttl: 3s", "0"));
    user.remuda("up");
    std::fs::remove_file(user.path("remuda.yaml")).unwrap();
    eventually("the end", || {
        user.remuda("reap").exits(0);
        user.states().is_empty()
    });
    user.assert_nothing_local();
}

#[test]
fn reap_removes_nodes_once_their_gpus_are_idle_and_their_samplers_with_them() {
    let mut user = user(&priced("idle: 1s", "0"));
    write_program(&user.path("bin/nvidia-smi"), r#"cat "$HOME/load""#);
    let path = format!("{}:{}", user.path("bin").display(), user.variables["PATH"]);
    user.variables.insert("PATH".into(), path);
    user.write("load", "90\n");
    user.remuda("up").exits(0);
    user.remuda("reap").exits(0);
    std::thread::sleep(std::time::Duration::from_secs(2));
    user.remuda("reap").exits(0);
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);

    user.write("load", "0\n");
    eventually("the nodes to go", || {
        user.remuda("reap").exits(0);
        user.states().is_empty()
    });
    user.assert_nothing_local();
}

#[test]
fn a_command_does_not_outlive_its_fleets_time() {
    let user = user(&priced("ttl: 3s", "0"));
    user.remuda("run --keep-on-failure --local -- sleep 600").exits(1).says("its time ran out");
    user.assert_nothing_local();
}

#[test]
fn what_cannot_be_chosen_is_refused() {
    let user = user("fleet: demo\npools:\n  work: { gpu: H10O:8, from: [{ cloud: local }] }");
    user.remuda("check --offline").exits(2).says("did you mean `H100`?");
    user.write(
        "remuda.yaml",
        "fleet: demo\npools:\n  work: { gpu: H100:8, from: [{ cloud: local }] }",
    );
    user.remuda("check --offline").exits(2).says("has no offers for `gpu`");
    user.write("remuda.yaml", super::PAIR);
    user.remuda("offers --gpu H2OO").exits(2).says("did you mean `H200`?");
    user.remuda("offers --max-price -1").exits(2).says("cannot be negative");
}
