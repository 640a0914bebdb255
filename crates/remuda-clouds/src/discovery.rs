//! Which clouds somebody can use who has written no `clouds` yet.

use remuda_core::driver::Connector;
use remuda_core::spec::Cloud;

use crate::{Clouds, KINDS};

/// A kind of cloud, as this computer could reach it.
pub struct Prospect {
    /// An entry for `clouds`, with no secret in it.
    pub cloud: Cloud,
    pub account: Account,
}

pub enum Account {
    /// The name of the variable or the path of the file that has its credentials.
    Found(String),
    /// What to do to have some.
    Missing(&'static str),
}

impl Clouds {
    /// Every kind that credentials alone can describe. It makes no call and runs no program.
    pub fn prospects(&self) -> Vec<Prospect> {
        let kinds = KINDS.iter().filter_map(|kind| Some((kind.name, kind.onboarding?)));
        let prospects = kinds.map(|(kind, onboarding)| {
            let (options, account) = match (onboarding.find)(&self.0) {
                Some(found) => (found.keys, Account::Found(found.source)),
                None => (Default::default(), Account::Missing(onboarding.sign_in)),
            };
            Prospect {
                cloud: Cloud { kind: kind.to_owned(), options, ..Cloud::default() },
                account,
            }
        });
        prospects.collect()
    }

    /// Whether a cloud has offers, and if so whether it shows them without an account.
    pub fn has_public_offers(&self, cloud: &Cloud) -> Option<bool> {
        Some(self.open(cloud).ok()?.market()?.is_public())
    }
}
