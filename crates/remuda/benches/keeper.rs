//! What a background keeper uses while it waits for a limit, after passes over a cloud's fake.
//!
//! `cargo bench --bench keeper`.

use std::time::Duration;

use remuda_testkit::fake::digitalocean::{DigitalOcean, GPU_SIZE};
use remuda_testkit::processes;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::User;
use serde_json::json;

const NODES: u32 = 100;
/// Longer than the five minutes between two passes, so that one is counted.
const WAIT: Duration = Duration::from_secs(330);

fn main() {
    let ocean = DigitalOcean::start();
    ocean.account().throttle_every = usize::MAX;
    ocean.account().droplet_limit = NODES as usize;
    let mut user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.variables.remove("REMUDA_KEEPER");
    user.set(ocean.environment().vars());
    let from = json!([{ "cloud": "do", "type": GPU_SIZE }]);
    let pools = json!({ "gpu": { "count": NODES, "from": from, "ready": "running" } });
    let file =
        json!({ "fleet": "demo", "ttl": "1h", "clouds": { "do": ocean.cloud() }, "pools": pools });
    user.write("remuda.yaml", file.to_string());
    user.remuda("up --yes").exits(0);

    let ours = processes::mentioning(&user.path(""));
    let keeper = ours.iter().find(|process| process.mentions("keeper\0run\0")).expect("a keeper");
    let (cpu, _) = (keeper.cpu_time(), ocean.take_exchanges());
    std::thread::sleep(WAIT);
    let share = (keeper.cpu_time() - cpu).as_secs_f64() / WAIT.as_secs_f64() * 100.0;
    println!(
        "{NODES} nodes: peak memory {} MiB, {share:.2}% of a core and {} calls in {WAIT:?}",
        keeper.peak_mebibytes(),
        ocean.take_exchanges().len()
    );
}
