//! `render user-data`: what a node would boot with. It calls no cloud and opens no ledger.

use remuda_bootstrap::Secrets;
use remuda_core::driver::{BlueprintRequest, Device, Machine};
use remuda_core::spec::{Pool, Slot};
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;

#[derive(clap::Subcommand)]
pub enum Render {
    /// Print the cloud-init user data of a pool's nodes
    UserData(UserDataArgs),
}

#[derive(clap::Args)]
pub struct UserDataArgs {
    /// The pool
    pub pool: String,
    /// For the node with this index
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub index: u32,
    /// For this entry of the pool's `from`, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub placement: usize,
    /// Print the values of secrets instead of asterisks
    #[arg(long)]
    pub show_secrets: bool,
}

pub fn print(context: &Context, args: &UserDataArgs) -> Result<Exit, Failure> {
    let UserDataArgs { pool: ref pool_name, index, placement: position, show_secrets } = *args;
    let fleet = context.file()?;
    let pool = (fleet.pools.get(pool_name)).ok_or_else(|| {
        Failure::unknown("pool", pool_name, fleet.pools.keys().map(String::as_str))
    })?;
    let out_of_range = |what: &str, count: usize| {
        let has = output::count(count, what);
        Failure::bad_input(format!("pool `{pool_name}` has {has}, numbered from 0"))
    };
    let placement =
        pool.from.get(position).ok_or_else(|| out_of_range("placement", pool.from.len()))?;
    if index >= pool.count.max(1) {
        return Err(out_of_range("node", pool.count as usize));
    }

    let boot = &fleet.sample_node_boot(&Slot::new(pool_name, index), pool)?;
    let request = BlueprintRequest::new(&fleet.name, pool_name, pool, position, boot);
    let cloud = fleet.clouds.get(&placement.cloud);
    let driver = cloud.map(|cloud| context.runtime.connector.open(cloud)).transpose()?;
    let example = driver.as_ref().and_then(|driver| request.examples(&**driver).into_iter().next());
    let request = BlueprintRequest { placement: example.as_ref().unwrap_or(placement), ..request };
    let machine = driver.and_then(|driver| driver.describe_machine(&request));
    let machine = machine.unwrap_or_else(|| any_machine(pool));
    let secrets = if show_secrets { Secrets::Shown(&context.environment) } else { Secrets::Masked };
    let text = remuda_bootstrap::preview(&request, index, &machine, secrets)?;
    match context.options.json {
        true => output::json(&json!({ "pool": pool_name, "user_data": text })),
        false => output::raw(text.as_bytes()),
    }
    Ok(Exit::DONE)
}

/// A placeholder machine, for a kind of cloud that describes none.
fn any_machine(pool: &Pool) -> Machine {
    let devices = pool.volumes.iter().map(|volume| {
        let path = format!("/dev/disk/by-id/THE-ID-OF-{}", volume.name);
        (volume.name.clone(), Device::Paths(vec![path]))
    });
    Machine { devices: devices.collect(), ..Machine::new("this cloud", usize::MAX) }
}
