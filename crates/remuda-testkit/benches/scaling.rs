//! What `up` and then `down` cost as a fleet grows: the real engine and SQLite ledger, on a paused
//! clock. The simulated cloud is in the same process, and counts. Linux only.
//!
//! `cargo bench --bench scaling` runs every size. `-- NODES auto|static` runs one.

use std::process::Command;
use std::time::Duration;

use nix::time::ClockId;
use remuda_core::state::Aim;
use remuda_engine::{Interrupt, Silent, Verdict};
use remuda_testkit::processes::Process;
use remuda_testkit::sim::{fleet, simulate};
use serde_json::json;
use tokio::sync::watch;

/// The binary's allocator. `main` gives it the binary's option.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    if let [nodes, public_ip] = &arguments[..] {
        return measure(nodes.parse().expect("a number of nodes"), public_ip);
    }
    // A process for each, since its peak of memory never falls.
    for public_ip in ["auto", "static"] {
        for nodes in ["1000", "10000", "100000"] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            assert!(child.args([nodes, public_ip]).status().unwrap().success());
        }
    }
}

fn measure(nodes: usize, public_ip: &str) {
    let fleet =
        fleet(json!({ "workers": { "count": nodes, "public_ip": public_ip, "timeout": "10h" } }));
    print!("{nodes} nodes, public_ip: {public_ip}:");
    simulate(1, async |sim| {
        for (aim, expected) in [(Aim::Up, nodes), (Aim::Down, 0)] {
            let (_interrupt, interrupts) = watch::channel(Interrupt::None);
            let (cpu, began) = (cpu_time(), sim.clock.now());
            let session = sim.session(&fleet, aim).await.unwrap();
            sim.store_goal_of(&session).await;
            let report = session.run(interrupts, &mut Silent).await;
            assert_eq!((report.verdict, report.status.nodes.len()), (Verdict::Done, expected));
            let (cpu, took) = (cpu_time() - cpu, sim.clock.now() - began);
            print!(" {aim:?} {cpu:.2?} of CPU in a simulated {took:.0?};");
        }
        assert!(sim.ours().is_empty());
    });
    println!(" peak memory {} MiB", Process::this_one().peak_mebibytes());
}

/// `/proc` counts in ticks of 10 ms, which is a twelfth of the smallest size's time. This is
/// nix's clock, since rustix's crashes under Valgrind.
fn cpu_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap().into()
}
