//! The ways to sign in to a cloud: those stored with the fleet, and the present environment's.
//!
//! The stored ones are tried first, so that no command depends on its shell. Each is checked
//! against the stored account. The location is always the stored one.

use std::sync::Arc;

use remuda_core::Choices;
use remuda_core::driver::{Connector, Driver};
use remuda_core::spec::{Cloud, Problem};

#[derive(Clone, Default)]
pub struct SignIns {
    /// The driver as the present environment configures it, if it opens.
    pub present: Option<Arc<dyn Driver>>,
    /// The environment's driver for the stored location, if the environment names another endpoint.
    pub rerouted: Option<Arc<dyn Driver>>,
    /// The drivers to try, in order. Empty if the fleet has no stored sign-in.
    pub remembered: Vec<Arc<dyn Driver>>,
}

impl SignIns {
    /// Opens a driver for each way to sign in. Also returns the driver to use until one of them has
    /// signed in.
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
            // Credentials go only to the endpoint of the environment that they come from.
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

    /// The variables of `used` that the present environment sets differently, with the values of
    /// `used`. Those that the environment leaves unset are included if `counts_unset`.
    pub fn overruled(&self, used: &Choices, counts_unset: bool) -> Vec<String> {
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
