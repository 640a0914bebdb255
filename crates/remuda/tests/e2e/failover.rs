//! One pool that fills the user's own host, and then fails over through the GPU clouds.

use remuda_testkit::fake::lambda::Lambda;
use remuda_testkit::fake::nebius::Nebius;
use remuda_testkit::fake::vast::Vast;
use remuda_testkit::fake::verda::Verda;
use remuda_testkit::lent::Lab;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::User;
use serde_json::{Value, json};

#[test]
#[ignore = "needs labs/sshd"]
fn a_pool_fails_over_from_ssh_through_three_clouds_within_its_budget_and_leaves_nothing() {
    let (lab, lambda, verda) = (Lab::start(1), Lambda::start(), Verda::start());
    let (nebius, vast) = (Nebius::start(), Vast::start());
    lab.give_gpus("gpu0", &["NVIDIA H100 80GB HBM3, 81559"]);
    lambda.account().is_full = true;
    verda.account().balance = 0.0;
    let clouds: [(&str, &dyn TestCloud); 5] =
        [("lab", &lab), ("lambda", &lambda), ("verda", &verda), ("vast", &vast), ("neb", &nebius)];
    let inventories = || clouds.map(|(name, cloud)| (name, cloud.inventory()));
    let before = inventories();

    let mut user = User::new(env!("CARGO_BIN_EXE_remuda"));
    let from = clouds.map(|(name, _)| json!({ "cloud": name }));
    let mut file = json!({
        "fleet": "spill", "budget": { "hourly": 6 },
        "pools": { "work": { "count": 3, "gpu": "H100:1", "ready": "running", "from": from } },
    });
    for (name, cloud) in clouds {
        user.set(cloud.environment().vars());
        file["clouds"][name] = cloud.cloud();
    }
    user.write("remuda.yaml", file.to_string());

    let up = user.remuda("up --yes --json").exits(0).says("balance");
    let status = up.json();
    let nodes = status["nodes"].as_array().unwrap();
    let mut places: Vec<_> = nodes.iter().map(|it| it["cloud"].as_str().unwrap()).collect();
    places.sort_unstable();
    assert_eq!(places, ["lab", "vast", "vast"], "{}", up.stderr);
    assert_eq!(vast.inventory()["instance"].len(), 2);
    assert!(lab.claim("gpu0").symlink_metadata().is_ok());
    for (exchanges, refusal) in [(lambda.take_exchanges(), 400), (verda.take_exchanges(), 402)] {
        assert!(exchanges.iter().any(|it| it.reply.status == refusal), "{}", up.stderr);
    }
    let hourly = |status: &Value| status["hourly_cost"].as_f64().unwrap();
    assert!((4.1..=6.0).contains(&hourly(&status)), "{status:#}");

    // Vast.ai and Nebius have a fourth machine, but the budget has no room for it.
    let held = inventories();
    let refused = user.remuda("scale work 4 --yes").says("budget");
    assert_eq!(inventories(), held, "{}", refused.stderr);

    user.remuda("down --yes").exits(0);
    assert_eq!(inventories(), before);
}
