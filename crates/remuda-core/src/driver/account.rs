//! Finding the user's accounts, and naming one that its cloud does not name.

use crate::Environment;
use crate::spec::Options;

/// Pairs of digests, `OLD:NEW`, by which the user vouches that two keys are of one account.
const SAME_ACCOUNT: &str = "REMUDA_SAME_ACCOUNT";
const OF_KEY: &str = "the account of the key with the digest ";

/// A [`Driver::account`](super::Driver::account) for a cloud in which no call names the account.
/// Another key has another such name, so the engine accepts a change of it only if the new key
/// lists something of the fleet's.
pub fn account_of_key(digest: &str, environment: &Environment) -> String {
    let pairs = environment.var(SAME_ACCOUNT).unwrap_or_default().split(',');
    let earlier = pairs.filter_map(|it| it.split_once(':')).find(|(_, new)| *new == digest);
    format!("{OF_KEY}{}", earlier.map_or(digest, |(old, _)| old))
}

/// The digests in two [such names](account_of_key), if they differ in nothing else. A driver may
/// follow the digest with a space and its region.
pub fn replaced_key<'a>(recorded: &'a str, reached: &'a str) -> Option<(&'a str, &'a str)> {
    let split = |name: &'a str| {
        name.strip_prefix(OF_KEY).map(|rest| rest.split_once(' ').unwrap_or((rest, "")))
    };
    let ((old, place), (new, new_place)) = (split(recorded)?, split(reached)?);
    (old != new && place == new_place).then_some((old, new))
}

/// What to tell a user whose new key lists nothing of the fleet's. `None` for any other change.
pub fn why_another_key_fails(recorded: &str, reached: &str) -> Option<String> {
    let (old, new) = replaced_key(recorded, reached)?;
    Some(format!(
        "the API key is not the one that the fleet came up with, and shows nothing of the fleet's, \
         so it may be another account's. Use the earlier key. If both are of one account, run \
         `remuda down` with {SAME_ACCOUNT}={old}:{new}"
    ))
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

    /// The first of these variables that is set, or else of these files under the home.
    pub fn among(environment: &Environment, variables: &[&str], files: &[&str]) -> Option<Self> {
        let variable = variables.iter().find(|name| environment.var(name).is_some());
        let mut paths = files.iter().filter_map(|file| Some(environment.home()?.join(file)));
        variable.map(Self::at).or_else(|| Some(Self::at(paths.find(|it| it.is_file())?.display())))
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }
}
