//! Internal to Remuda: the simulated cloud, and the suite that every driver passes.

pub mod container;
pub mod controller;
pub mod disk;
pub mod fake;
pub mod guest;
pub mod http;
pub mod kubernetes;
pub mod lab;
pub mod lent;
pub mod moto;
pub mod openstack;
pub mod postgres;
pub mod processes;
pub mod relay;
pub mod server;
pub mod sim;
pub mod sshd;
pub mod suite;
pub mod user;
pub mod user_data;

/// Stores a session's goal over any other, unless it follows the stored one.
pub async fn store_goal(ledger: &remuda_ledger::Ledger, session: &remuda_engine::Session) {
    let goal = session.goal();
    let stored = ledger.goal(&goal.fleet.name).await.unwrap();
    if !session.kind().follows_stored_goal() {
        let expected = stored.map_or(0, |stored| stored.version);
        let swap = remuda_ledger::Swap::new(expected, goal);
        assert!(ledger.swap_goal(swap).await.unwrap().is_some());
    }
}
