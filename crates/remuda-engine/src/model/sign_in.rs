//! The ways into a cloud's account: those that the fleet remembers, and the present environment's.
//!
//! The remembered ones come first, so that no command depends on its shell. Each is checked against
//! the account on record. The location is always the remembered one.

use std::sync::Arc;

use remuda_core::driver::{CloudError, Connector, Driver, ErrorKind, Query};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::state::{Aim, Binding, Place, Record};
use remuda_core::{Choices, EventKind};

use super::answers::Received;
use super::{Mode, RunState};

#[derive(Clone, Default)]
pub struct SignIns {
    /// The environment's own driver, if it opens.
    present: Option<Arc<dyn Driver>>,
    /// The environment's sign-in, if it names another endpoint.
    rerouted: Option<Arc<dyn Driver>>,
    /// In the order in which they are tried. Empty if nothing is remembered.
    remembered: Vec<Arc<dyn Driver>>,
}

/// What it takes to find the way into an account.
pub struct SignInRequest {
    /// Tried first, and taken only if it lists one of these resources: two clouds that speak one
    /// API may have accounts of one name.
    pub rerouted: Option<(Arc<dyn Driver>, &'static str, Query)>,
    pub first: Arc<dyn Driver>,
    pub others: Vec<Arc<dyn Driver>>,
    /// The account that holds the fleet's resources, if any does.
    pub account: Option<String>,
}

/// A driver, and its name for the account that it has reached.
pub type SignedIn = (Arc<dyn Driver>, String);

impl SignIns {
    /// Also returns the driver that stands for the cloud until one has signed in.
    pub fn open(
        spec: &Cloud,
        known: &[Choices],
        connector: &dyn Connector,
    ) -> Result<(Arc<dyn Driver>, Self), Problem> {
        let present = connector.open(spec);
        let mut sign_ins = Self { present: present.clone().ok(), ..Self::default() };
        if let Some(first) = known.first() {
            let now = present.as_ref().map_or_else(|_| first.clone(), |driver| driver.choices());
            let has_endpoint = now.endpoint.values().any(|url| !url.is_empty());
            let endpoint = if has_endpoint { now.endpoint } else { first.endpoint.clone() };
            // An endpoint gets no sign-in but that of the environment which names it.
            let own = Choices { location: first.location.clone(), endpoint, sign_in: now.sign_in };
            let mut all = known.to_vec();
            if !all.contains(&own) {
                all.push(own.clone());
            }
            let open = |choices: &Choices| connector.open(&spec.choosing(choices)).ok();
            sign_ins.remembered = all.iter().filter_map(open).collect();
            sign_ins.rerouted =
                Some(&own).filter(|it| it.endpoint != first.endpoint).and_then(open);
        }
        Ok((sign_ins.remembered.first().cloned().map_or(present, Ok)?, sign_ins))
    }

    /// The variables that the environment has, or lacks, in place of `used`, as `used` has them.
    fn overruled(&self, used: &Choices, counts_unset: bool) -> Vec<String> {
        let present = self.present.as_ref().map(|driver| driver.choices()).unwrap_or_default();
        let differing = used.variables().filter(|(name, value)| {
            present.get(name).is_some_and(|it| it != *value && (counts_unset || !it.is_empty()))
        });
        let shown = |(name, value): (&String, &String)| match value.is_empty() {
            true => format!("{name} unset"),
            false => format!("{name}={value}"),
        };
        differing.map(shown).collect()
    }
}

impl RunState {
    fn is_asked_up(&self) -> bool {
        self.run.is_request() && self.aim() == Aim::Up
    }

    /// Whether the user asks for a cloud that holds nothing of the fleet's with other choices.
    fn chooses_afresh(&self, cloud: &str) -> bool {
        let (client, binding) = (&self.desired.clients[cloud], self.stored.clouds.get(cloud));
        let first = binding.filter(|it| !it.in_use).and_then(|it| it.choices.first());
        self.is_asked_up()
            && first.is_some_and(|it| !client.sign_ins.overruled(it, false).is_empty())
    }

    pub(super) fn sign_in_request(&self, cloud: &str) -> SignInRequest {
        let client = &self.desired.clients[cloud];
        let SignIns { present, rerouted, remembered } = &client.sign_ins;
        // Orphans have been found where the environment leads, and are nowhere else.
        let is_present = self.mode == Mode::GarbageCollect || self.chooses_afresh(cloud);
        if let Some(first) = present.clone().filter(|_| is_present) {
            return SignInRequest { rerouted: None, first, others: Vec::new(), account: None };
        }
        let binding = self.stored.clouds.get(cloud).filter(|binding| binding.in_use);
        let account = binding.map(|binding| client.unqualify(&binding.account).to_owned());
        let rerouted = rerouted.clone().and_then(|driver| {
            let here = |it: &&Record| it.key.cloud == cloud && it.id.is_some();
            let records = self.stored.records.values().filter(here);
            let kind = &records.clone().max_by_key(|it| self.is_machine(it))?.kind;
            let expected = records.filter(|it| it.kind == *kind).filter_map(|it| it.id.clone());
            let fleet = Some(self.desired.fleet_name().to_owned());
            let query = Query { fleet, expected: expected.collect() };
            Some((driver, client.capabilities.kind(kind)?.name, query))
        });
        SignInRequest {
            rerouted,
            first: Arc::clone(remembered.first().unwrap_or(&client.driver)),
            others: remembered.iter().skip(1).cloned().collect(),
            account,
        }
    }

    pub(super) fn signed_in(&mut self, at: Received, result: Result<SignedIn, CloudError>) {
        let client = &self.desired.clients[at.cloud];
        let memory = self.memory.clouds.entry(at.cloud.to_owned()).or_default();
        let (driver, account) = match result {
            Ok((driver, account)) => (driver, client.qualify(&account)),
            // A cloud that has never answered gets less patience than one that has.
            Err(error)
                if at.fail(&mut memory.identify, &error)
                    && !memory.identify.has_had_several_faults() =>
            {
                return;
            }
            Err(error) => return self.fail_sign_in(at, error),
        };
        memory.identify.succeed();
        if let Some(Binding { account: recorded, in_use: true, .. }) =
            self.stored.clouds.get(at.cloud)
            && *recorded != account
        {
            let message = format!(
                "the fleet's resources are in `{recorded}`, but the settings and credentials \
                 now lead to `{account}`. Change them back"
            );
            return self.fail_sign_in(at, CloudError::new(ErrorKind::Denied, message));
        }
        memory.account = Some(account.clone());
        let (spec, choices) = (client.spec.clone(), driver.choices());
        let overruled = client.sign_ins.overruled(&choices, false);
        let is_fresh = self.chooses_afresh(at.cloud);
        if !is_fresh && !overruled.is_empty() && self.is_asked_up() {
            let message = format!(
                "cloud `{}` keeps {}, as when the fleet came up, whatever the environment says \
                 now. To sign in another way, say so in the cloud's keys. To move, first run: \
                 remuda down {}",
                at.cloud,
                overruled.join(", "),
                self.desired.fleet_name(),
            );
            self.emit(at.now, EventKind::Warning, &Place::Fleet, message);
        }
        self.stored.clouds.update(&at.cloud.to_owned(), |binding| {
            if is_fresh || binding.account != account {
                binding.choices.clear();
            }
            if binding.in_use || is_fresh {
                binding.remember(choices);
            }
            (binding.cloud, binding.account) = (spec, account);
        });
        if let Some(client) = self.desired.clients.get_mut(at.cloud) {
            client.driver = driver;
        }
    }

    /// Says what was remembered, since the user cannot see that in their environment.
    fn fail_sign_in(&mut self, at: Received, mut error: CloudError) {
        let first = self.stored.clouds.get(at.cloud).and_then(|binding| binding.choices.first());
        let first = first.filter(|_| !self.chooses_afresh(at.cloud));
        let overruled = first.map(|it| self.desired.clients[at.cloud].sign_ins.overruled(it, true));
        if let Some(overruled) = overruled.filter(|it| !it.is_empty()) {
            error.message += &format!(" (the fleet came up with {})", overruled.join(", "));
        }
        self.fail_cloud(at.cloud, error, at.now);
    }
}
