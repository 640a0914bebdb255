//! The examples for PyTorch and Ray, with the real frameworks on local nodes.

use std::fs;
use std::process::Command;

use remuda_testkit::user::User;
use serde_json::{Value, json};

use super::{await_log, await_nothing_local, finish, lose, put, read, with_keeper};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// An example with two local nodes in each pool that has several. The lab takes the place of what its
/// `setup` would install.
fn example(name: &str, script: &str) -> User {
    let lab = Command::new(format!("{REPOSITORY}/labs/training")).output().unwrap();
    assert!(lab.status.success(), "labs/training failed: {}", String::from_utf8_lossy(&lab.stderr));
    let programs = String::from_utf8(lab.stdout).unwrap().trim().to_owned();
    let user = with_keeper(User::new(env!("CARGO_BIN_EXE_remuda")));
    let mut fleet: Value = serde_saphyr::from_str(
        &fs::read_to_string(format!("{REPOSITORY}/examples/{name}.yaml")).unwrap(),
    )
    .unwrap();
    fleet.as_object_mut().unwrap().retain(|key, _| ["fleet", "pools", "jobs"].contains(&&**key));
    for pool in fleet["pools"].as_object_mut().unwrap().values_mut() {
        pool.as_object_mut()
            .unwrap()
            .retain(|key, _| !["gpu", "spot", "packages"].contains(&&**key));
        (pool["from"], pool["workdir"]) = (json!([{ "cloud": "local" }]), json!("code"));
        pool["count"] = json!(pool["count"].as_u64().unwrap_or(1).min(2));
        pool["setup"] = json!(format!("mkdir venv; ln -s {programs} venv/bin"));
        // Without these, both would listen on, or report to, addresses other than loopback.
        pool["env"]["GLOO_SOCKET_IFNAME"] = json!("lo");
        pool["env"]["RAY_USAGE_STATS_ENABLED"] = json!("0");
        pool["env"]["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = json!("0");
        pool["env"]["RAY_TMPDIR"] = json!(user.path(""));
    }
    if name == "ray" {
        // A worker refuses to join without it.
        fleet["pools"]["workers"]["env"]["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = json!("1");
    }
    // The nodes share this computer's sockets and ports.
    let apart = "ray start --temp-dir ~/$REMUDA_NODE --min-worker-port 0 --max-worker-port 0 \
        --dashboard-agent-listen-port 0";
    user.write("remuda.yaml", fleet.to_string().replace("ray start", apart));
    put(
        &user,
        &format!("code/{script}"),
        &fs::read_to_string(format!("{REPOSITORY}/examples/{script}")).unwrap(),
    );
    user
}

#[test]
#[ignore = "needs labs/training"]
fn torchrun_loses_a_node_and_ends_from_its_checkpoint_as_if_it_had_not() {
    let user = example("pytorch", "train.py");
    user.remuda("job submit --env STEPS=600").exits(0);
    let undisturbed = finish(&user, "1", 0);
    user.remuda("exec workers -- rm -r checkpoints").exits(0);

    user.remuda("job submit --down --env STEPS=600 --env PAUSE=0.02").exits(0);
    await_log(&user, "2", "step 200:");
    lose(&user, 0);
    let resumed = finish(&user, "2", 0);
    await_nothing_local(&user);

    let step = resumed.split_once("resuming from step ").unwrap_or_else(|| panic!("{resumed}")).1;
    assert!((200..600).contains(&step.lines().next().unwrap().parse().unwrap()), "{resumed}");
    user.remuda("job fetch 1 first").exits(0);
    user.remuda("job fetch 2 second").exits(0);
    let result = |folder| read(&user, &format!("{folder}/rank-0/checkpoints/result.json"));
    assert_eq!(result("first"), result("second"), "{undisturbed}");
    // The line that it fits has a weight of 1 for each input.
    let weights: Vec<f64> = serde_json::from_str(&result("second")).unwrap();
    assert!(weights.len() == 64 && weights.iter().all(|it| (it - 1.0).abs() < 0.01), "{weights:?}");
}

#[test]
#[ignore = "needs labs/training"]
fn ray_runs_tasks_on_every_node_of_the_examples_cluster() {
    let mut user = example("ray", "ray_tasks.py");
    user.set([("RAY_AUTH_TOKEN", "0123456789abcdef0123456789abcdef")]);
    // Without this file, Ray asks the metadata services which cloud it is on.
    user.write("ray_bootstrap_config.yaml", "{}");
    user.remuda("job submit --down").exits(0);
    let log = finish(&user, "1", 0);
    assert!(
        log.contains("ran on head-0, workers-0, workers-1")
            && log.contains("sum of squares: 328350"),
        "{log}"
    );
    await_nothing_local(&user);
}
