//! Finding the user's accounts, and naming one that its cloud does not name.

use crate::Environment;
use crate::spec::Options;

const OF_KEY: &str = "the account of the key with the digest ";

/// A [`Driver::account`](super::Driver::account) for a cloud in which no call names the account.
/// Another key has another such name, so the engine accepts a change of it only if the new key
/// lists something of the fleet's.
pub fn account_of_key(digest: &str) -> String {
    format!("{OF_KEY}{digest}")
}

pub fn is_account_of_key(name: &str) -> bool {
    name.starts_with(OF_KEY)
}

/// How somebody who has written no `clouds` yet gets to a kind of cloud.
#[derive(Clone, Copy)]
pub struct Onboarding {
    /// What to do to have credentials on this computer, such as "set NIMBUS_TOKEN".
    pub sign_in: &'static str,
    /// Looks for credentials in variables and files. It makes no call and runs no program.
    pub find: fn(&Environment) -> Option<Found>,
}

/// Credentials that are on this computer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// The name of their variable, or the path of their file.
    pub source: String,
    /// What an entry of `clouds` needs beside its `kind`, such as a region. It holds no secret.
    pub keys: Options,
}

impl Found {
    pub fn at(source: impl ToString) -> Self {
        Self { source: source.to_string(), keys: Options::new() }
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }
}
