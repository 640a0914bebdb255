//! Chooses how to sign in to a cloud, and checks the account that this reaches.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_core::EventKind;
use remuda_core::driver::{CloudError, Driver, ErrorKind, ListQuery, why_another_key_fails};
use remuda_core::state::{Aim, Binding, Place};

use super::responses;
use super::responses::ResponseContext;
use crate::model::{Mode, RunState, SignIns};

/// The drivers to try for a sign-in, and the account that they must reach.
pub struct SignInRequest {
    /// Tried first, and used only if it lists one of `recorded`: two clouds with the same API
    /// may have accounts of the same name.
    pub rerouted: Option<Arc<dyn Driver>>,
    pub first: Arc<dyn Driver>,
    pub others: Vec<Arc<dyn Driver>>,
    /// The account that holds the fleet's resources, if any does.
    pub account: Option<String>,
    /// For each kind of the fleet's resources there, a query that expects them. Machines come first.
    pub recorded: Vec<(&'static str, ListQuery)>,
}

pub struct SignedIn {
    pub driver: Arc<dyn Driver>,
    /// The driver's name for the account that it has reached.
    pub account: String,
    /// Whether that is the fleet's account under a new name, since its key has been replaced.
    pub is_renamed: bool,
}

fn is_up_request(state: &RunState) -> bool {
    state.run.kind.is_request() && state.desired.aim() == Aim::Up
}

/// Whether the user's `up` has other sign-in settings for a cloud that the fleet no longer uses.
fn chooses_afresh(state: &RunState, cloud: &str) -> bool {
    let (sign_ins, binding) = (&state.desired.sign_ins[cloud], state.stored.clouds.get(cloud));
    let first = binding.filter(|it| !it.in_use).and_then(|it| it.choices.first());
    is_up_request(state) && first.is_some_and(|it| !sign_ins.overruled(it, false).is_empty())
}

pub fn sign_in_request(state: &RunState, cloud: &str) -> SignInRequest {
    let client = &state.desired.clients[cloud];
    let SignIns { present, rerouted, remembered } = &state.desired.sign_ins[cloud];
    // Orphans were found with the present environment's sign-in, so their recovery uses it.
    let is_present = state.mode == Mode::GarbageCollect || chooses_afresh(state, cloud);
    if let Some(first) = present.clone().filter(|_| is_present) {
        let (others, recorded) = (Vec::new(), Vec::new());
        return SignInRequest { rerouted: None, first, others, account: None, recorded };
    }
    let binding = state.stored.clouds.get(cloud).filter(|binding| binding.in_use);
    let account = binding.map(|binding| client.unqualify(&binding.account).to_owned());
    SignInRequest {
        rerouted: rerouted.clone(),
        recorded: recorded_resources(state, cloud),
        first: Arc::clone(remembered.first().unwrap_or(&client.driver)),
        others: remembered.iter().skip(1).cloned().collect(),
        account,
    }
}

fn recorded_resources(state: &RunState, cloud: &str) -> Vec<(&'static str, ListQuery)> {
    let capabilities = state.desired.clients[cloud].capabilities;
    let mut ids: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for record in state.stored.records.values().filter(|it| it.key.cloud == cloud) {
        if let Some((kind, id)) = capabilities.kind(&record.kind).zip(record.id.clone()) {
            ids.entry((!state.is_machine(record), kind.name)).or_default().push(id);
        }
    }
    let fleet = || Some(state.desired.fleet_name().to_owned());
    let query = |ids: Vec<_>| ListQuery { fleet: fleet(), expected: ids.into_iter().collect() };
    ids.into_iter().map(|((_, kind), ids)| (kind, query(ids))).collect()
}

pub fn signed_in(
    state: &mut RunState,
    context: ResponseContext,
    result: Result<SignedIn, CloudError>,
) {
    let client = &state.desired.clients[context.cloud];
    let observed = state.observed.clouds.entry(context.cloud.to_owned()).or_default();
    let (driver, account, is_renamed) = match result {
        Ok(it) => (it.driver, client.qualify(&it.account), it.is_renamed),
        // A cloud that has never responded gets fewer retries than one that has.
        Err(error)
            if context.fail(&mut observed.sign_in_call, &error)
                && !observed.sign_in_call.has_had_several_faults() =>
        {
            return;
        }
        Err(error) => return fail_sign_in(state, context, error),
    };
    observed.sign_in_call.succeed();
    if let Some(Binding { account: recorded, in_use: true, .. }) =
        state.stored.clouds.get(context.cloud)
        && *recorded != account
        && !is_renamed
    {
        let of_key = why_another_key_fails(client.unqualify(recorded), client.unqualify(&account));
        let message = of_key.unwrap_or_else(|| {
            format!(
                "the fleet's resources are in `{recorded}`, but the settings and credentials \
                 now lead to `{account}`. Change them back"
            )
        });
        return fail_sign_in(state, context, CloudError::new(ErrorKind::Denied, message));
    }
    observed.account = Some(account.clone());
    let (spec, choices) = (client.spec.clone(), driver.choices());
    let overruled = state.desired.sign_ins[context.cloud].overruled(&choices, false);
    let is_fresh = chooses_afresh(state, context.cloud);
    if !is_fresh && !overruled.is_empty() && is_up_request(state) {
        let message = format!(
            "cloud `{}` keeps {}, as when the fleet came up, whatever the environment says \
                 now. To sign in another way, say so in the cloud's keys. To move, first run: \
                 remuda down {}",
            context.cloud,
            overruled.join(", "),
            state.desired.fleet_name(),
        );
        state.emit(context.now, EventKind::Warning, &Place::Fleet, message);
    }
    state.stored.clouds.update(&context.cloud.to_owned(), |binding| {
        if is_fresh || (binding.account != account && !is_renamed) {
            binding.choices.clear();
        }
        if binding.in_use || is_fresh {
            binding.remember(choices);
        }
        (binding.cloud, binding.account) = (spec, account);
    });
    if let Some(client) = state.desired.clients.get_mut(context.cloud) {
        client.driver = driver;
    }
}

/// Fails a cloud. The error names the stored settings, which the user's environment does not show.
fn fail_sign_in(state: &mut RunState, context: ResponseContext, mut error: CloudError) {
    let first = state.stored.clouds.get(context.cloud).and_then(|binding| binding.choices.first());
    let first = first.filter(|_| !chooses_afresh(state, context.cloud));
    let overruled = first.map(|it| state.desired.sign_ins[context.cloud].overruled(it, true));
    if let Some(overruled) = overruled.filter(|it| !it.is_empty()) {
        error.message += &format!(" (the fleet came up with {})", overruled.join(", "));
    }
    responses::fail_cloud(state, context.cloud, error, context.now);
}
