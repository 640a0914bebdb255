//! The ways into a cloud's account: those that the fleet remembers, and the present environment's.
//!
//! The remembered ones come first, so that no command depends on its shell. Each is checked against
//! the account on record. The location is always the remembered one.

use std::sync::Arc;

use remuda_core::Choices;
use remuda_core::driver::{Connector, Driver};
use remuda_core::spec::{Cloud, Problem};

#[derive(Clone, Default)]
pub struct SignIns {
    /// The environment's own driver, if it opens.
    pub present: Option<Arc<dyn Driver>>,
    /// The environment's sign-in, if it names another endpoint.
    pub rerouted: Option<Arc<dyn Driver>>,
    /// In the order in which they are tried. Empty if nothing is remembered.
    pub remembered: Vec<Arc<dyn Driver>>,
}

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
