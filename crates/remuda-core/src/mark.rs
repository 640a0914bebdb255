//! The mark that tells our resources from everybody else's.
//!
//! Marks stay on users' resources across releases: add to their form, never change it.

use std::fmt;
use std::hash::Hasher;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// Lower-case base 32: valid in every cloud's names and tags, and safe from case folding.
const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
const ID_LENGTH: usize = 12;
/// Where the mark starts in a name.
const NAME_WORD: &str = "remuda-";
/// Starts a short name, with a letter as many clouds demand.
const SHORT_START: &str = "rm";
const DIGEST_LENGTH: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not an id: an id has {ID_LENGTH} digits and lower-case letters other than i, l, o and u"
)]
pub struct InvalidId(String);

macro_rules! random_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(schemars::JsonSchema)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name([u8; ID_LENGTH]);

        impl $name {
            /// Takes 60 of the given random bits.
            pub fn from_bits(bits: u64) -> Self {
                Self(std::array::from_fn(|digit| ALPHABET[(bits >> (5 * digit)) as usize % 32]))
            }

            /// The reverse of [`from_bits`](Self::from_bits).
            pub fn bits(self) -> u64 {
                let value = |digit| ALPHABET.partition_point(|it| it < digit) as u64;
                self.0.iter().rev().fold(0, |bits, digit| bits << 5 | value(digit))
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                let digits = <[u8; ID_LENGTH]>::try_from(text.as_bytes()).ok();
                let valid = digits.filter(|digits| digits.iter().all(|d| ALPHABET.contains(d)));
                valid.map(Self).ok_or_else(|| InvalidId(text.to_owned()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&String::from_utf8_lossy(&self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

random_id! {
    /// The random id of one ledger.
    Owner
}

random_id! {
    /// The random id of one create request, chosen and stored before it is sent.
    Token
}

impl Token {
    /// How many of the first digits count in [`next`](Self::next).
    const COUNTING_DIGITS: usize = 4;

    /// A token that sorts after this one, until its first digits wrap. The others are from `bits`.
    ///
    /// A run's intents then lie together in the ledger's index, where wholly random tokens would
    /// each touch another page. The first token is random, so every later one is too.
    #[must_use]
    pub fn next(self, bits: u64) -> Self {
        let mut next = Self::from_bits(bits);
        let counter = &mut next.0[..Self::COUNTING_DIGITS];
        counter.copy_from_slice(&self.0[..Self::COUNTING_DIGITS]);
        for digit in counter.iter_mut().rev() {
            let higher = ALPHABET.iter().find(|it| *it > digit);
            *digit = *higher.unwrap_or(&ALPHABET[0]);
            if higher.is_some() {
                break;
            }
        }
        next
    }
}

/// What travels in a create request, so that its result can be found and proved ours.
///
/// `owner`, `fleet` and `token` are always there. The rest goes along where the cloud has room,
/// and lets a lost ledger be rebuilt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub owner: Owner,
    pub fleet: String,
    pub token: Token,
    /// The name of the blueprint's part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The index of the node, or of the first node of a batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// The end of the fleet's `ttl`, in whole seconds. What can end by itself should end then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

impl Mark {
    /// A mark with only the required fields.
    pub fn new(owner: Owner, fleet: &str, token: Token) -> Self {
        let fleet = fleet.to_owned();
        Self {
            owner,
            fleet,
            token,
            part: None,
            pool: None,
            index: None,
            keep: false,
            expires: None,
        }
    }

    /// Every tag of a mark starts with this.
    pub const TAG_PREFIX: &str = "remuda:";
    /// The tag that holds the fleet's name, for filtering a listing.
    pub const FLEET_TAG: &str = "remuda:fleet";

    pub fn to_tags(&self) -> Vec<(String, String)> {
        let fields = [
            ("owner", Some(self.owner.to_string())),
            ("fleet", Some(self.fleet.clone())),
            ("token", Some(self.token.to_string())),
            ("part", self.part.clone()),
            ("pool", self.pool.clone()),
            ("index", self.index.map(|index| index.to_string())),
            ("keep", self.keep.then(|| "true".to_owned())),
            ("expires", self.expires.map(|at| format!("{:.0}", at.to_jiff()))),
        ];
        let tag = |(field, value): (&str, Option<String>)| {
            Some((format!("{}{field}", Self::TAG_PREFIX), value?))
        };
        fields.into_iter().filter_map(tag).collect()
    }

    /// The mark among a resource's tags, if they hold a whole one.
    pub fn from_tags<'a>(tags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<Self> {
        let ours: Vec<_> = tags
            .into_iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(Self::TAG_PREFIX)?, value)))
            .collect();
        let field = |name| ours.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
        Some(Self {
            owner: field("owner")?.parse().ok()?,
            fleet: field("fleet")?.to_owned(),
            token: field("token")?.parse().ok()?,
            part: field("part").map(str::to_owned),
            pool: field("pool").map(str::to_owned),
            index: field("index").and_then(|index| index.parse().ok()),
            keep: field("keep") == Some("true"),
            expires: field("expires")
                .and_then(|at| Some(at.parse::<jiff::Timestamp>().ok()?.into())),
        })
    }

    /// The mark as tags, for a cloud whose tags take no `:`. The keys start with `remuda-`, and
    /// `expires` is in seconds since 1970.
    pub fn to_plain_tags(&self) -> Vec<(String, String)> {
        let tags = Self { expires: None, ..self.clone() }.to_tags().into_iter();
        let expires =
            self.expires.map(|at| (format!("{NAME_WORD}expires"), (at.0 / 1000).to_string()));
        tags.map(|(key, value)| (key.replace(Self::TAG_PREFIX, NAME_WORD), value))
            .chain(expires)
            .collect()
    }

    /// The reverse of [`to_plain_tags`](Self::to_plain_tags).
    pub fn from_plain_tags<'a>(tags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<Self> {
        let usual = |(key, value): (&str, _)| {
            Some((format!("{}{}", Self::TAG_PREFIX, key.strip_prefix(NAME_WORD)?), value))
        };
        let tags: Vec<_> = tags.into_iter().filter_map(usual).collect();
        let mark = Self::from_tags(tags.iter().map(|(key, value)| (key.as_str(), *value)))?;
        let seconds = tags.iter().find(|(key, _)| key == "remuda:expires");
        let expires = seconds.and_then(|(_, at)| at.parse::<i64>().ok()?.checked_mul(1000));
        Some(Self { expires: expires.map(Timestamp), ..mark })
    }

    /// The length of the shortest [short name](Self::to_short_name).
    pub const SHORTEST_NAME: usize = SHORT_START.len() + 2 * ID_LENGTH + DIGEST_LENGTH;

    /// The mark as a name, for a kind whose names have room for only 30 to 63 characters: `rm`, the
    /// owner, the token and a digest of the fleet's name. `-FLEET` follows if it fits, and leaves a
    /// DNS label.
    pub fn to_short_name(&self, longest: usize) -> String {
        let Self { owner, fleet, token, .. } = self;
        let start = format!("{SHORT_START}{owner}{token}{}", digest(fleet));
        let fits = start.len() + 1 + fleet.len() <= longest
            && !fleet.contains('_')
            && !fleet.ends_with('-');
        if fits { format!("{start}-{fleet}") } else { start }
    }

    /// The mark in a short name. A name without `-FLEET` is read only if it is of `expected_fleet`.
    pub fn from_short_name(name: &str, expected_fleet: Option<&str>) -> Option<Self> {
        let (owner, rest) = name.strip_prefix(SHORT_START)?.split_at_checked(ID_LENGTH)?;
        let (token, rest) = rest.split_at_checked(ID_LENGTH)?;
        let (written, end) = rest.split_at_checked(DIGEST_LENGTH)?;
        let fleet = if end.is_empty() { expected_fleet } else { end.strip_prefix('-') };
        Some(Self::new(
            owner.parse().ok()?,
            fleet.filter(|it| digest(it) == written)?,
            token.parse().ok()?,
        ))
    }

    /// The mark as a name, for a kind that takes only a name: `PREFIX-remuda-OWNER-TOKEN-FLEET`.
    /// The prefix is cut so that the whole has at most `longest` characters. The rest has at most
    /// 72, and only lower-case letters, digits and `-`.
    pub fn to_name(&self, prefix: &str, longest: usize) -> String {
        let Self { owner, fleet, token, .. } = self;
        let prefix: String = prefix.chars().take(Self::room_in_name(fleet, longest)).collect();
        let joint = if prefix.is_empty() { "" } else { "-" };
        let (underscores, fleet) = (underscores(fleet), fleet.replace('_', "-"));
        format!("{prefix}{joint}{NAME_WORD}{owner}-{token}{underscores}-{fleet}")
    }

    /// The longest prefix that [`to_name`](Self::to_name) leaves whole.
    pub fn room_in_name(fleet: &str, longest: usize) -> usize {
        let joints = 3;
        let mark = NAME_WORD.len() + 2 * ID_LENGTH + underscores(fleet).len() + fleet.len();
        longest.saturating_sub(mark + joints)
    }

    /// The prefix and the mark of a name that ends in one.
    pub fn from_name(name: &str) -> Option<(&str, Self)> {
        name.rmatch_indices(NAME_WORD).find_map(|(at, _)| {
            let prefix = if at == 0 { "" } else { name[..at].strip_suffix('-')? };
            let (owner, rest) = name[at + NAME_WORD.len()..].split_once('-')?;
            let (token, fleet) = rest.split_once('-')?;
            let (token, underscores) = token.split_at_checked(ID_LENGTH)?;
            let (owner, token) = (owner.parse().ok()?, token.parse().ok()?);
            let fleet = with_underscores(fleet, underscores)?;
            Some((prefix, Self::new(owner, &fleet, token)))
        })
    }
}

/// Stands for a fleet's name in a short name.
fn digest(fleet: &str) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(fleet.as_bytes());
    let bits = hasher.finish() ^ (hasher.finish() >> 32);
    (0..DIGEST_LENGTH)
        .map(|digit| char::from(ALPHABET[(bits >> (5 * digit)) as usize % 32]))
        .collect()
}

/// Says which of the `-` in a name stand for a fleet's `_`: one bit each, five to a digit.
fn underscores(fleet: &str) -> String {
    let separators: Vec<_> = fleet.matches(['-', '_']).collect();
    let digit = |five: &[&str]| {
        let bits = five.iter().rev().fold(0, |bits, one| bits * 2 + usize::from(*one == "_"));
        char::from(ALPHABET[bits])
    };
    separators.chunks(5).map(digit).collect::<String>().trim_end_matches('0').to_owned()
}

fn with_underscores(written: &str, digits: &str) -> Option<String> {
    let values = digits.bytes().filter_map(|digit| ALPHABET.iter().position(|d| *d == digit));
    let mut bits = values.flat_map(|value| (0..5).map(move |bit| value >> bit & 1 == 1));
    let restore = |c| match c {
        '-' if bits.next() == Some(true) => Some('_'),
        '-' | 'a'..='z' | '0'..='9' => Some(c),
        _ => None,
    };
    let fleet: String = written.chars().map(restore).collect::<Option<_>>()?;
    (!fleet.is_empty() && underscores(&fleet) == digits).then_some(fleet)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TAGS: [(&str, &str); 7] = [
        ("remuda:owner", "0123456789ab"),
        ("remuda:fleet", "training"),
        ("remuda:token", "cdefghjkmnpq"),
        ("remuda:part", "volume-data"),
        ("remuda:pool", "workers"),
        ("remuda:index", "3"),
        ("remuda:keep", "true"),
    ];

    #[test]
    fn released_tags_are_read_and_written_unchanged() {
        let mark = Mark::from_tags(TAGS.into_iter().chain([("team", "vision")])).unwrap();
        assert_eq!((mark.index, mark.keep), (Some(3), true));
        assert_eq!(mark.to_tags(), TAGS.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    #[test]
    fn a_partial_or_malformed_mark_is_no_mark() {
        assert_eq!(Mark::from_tags(TAGS.into_iter().skip(1)), None);
        assert_eq!(Mark::from_tags([("remuda:owner", "me"), TAGS[1], TAGS[2]]), None);
    }

    fn mark_of(fleet: &str) -> Mark {
        Mark::from_tags([TAGS[0], ("remuda:fleet", fleet), TAGS[2]]).unwrap()
    }

    #[test]
    fn released_names_are_read_and_written_unchanged() {
        for (prefix, fleet, name) in [
            ("", "training", "remuda-0123456789ab-cdefghjkmnpq-training"),
            ("My lease", "a-b", "My lease-remuda-0123456789ab-cdefghjkmnpq-a-b"),
            ("remuda", "remuda-x", "remuda-remuda-0123456789ab-cdefghjkmnpq-remuda-x"),
            ("w", "a_b-c_d", "w-remuda-0123456789ab-cdefghjkmnpq5-a-b-c-d"),
            ("w", "a-----b_", "w-remuda-0123456789ab-cdefghjkmnpq01-a-----b-"),
        ] {
            assert_eq!(mark_of(fleet).to_name(prefix, 80), name);
            assert_eq!(Mark::from_name(name), Some((prefix, mark_of(fleet))));
        }
    }

    #[test]
    fn a_long_prefix_gives_way_to_the_mark() {
        let mark = mark_of(&format!("a{}", "_".repeat(31)));
        let name = mark.to_name(&"é".repeat(100), 80);
        assert_eq!(name.chars().count(), 80);
        assert_eq!(Mark::from_name(&name), Some(("ééééééé", mark)));
    }

    #[test]
    fn a_name_that_only_resembles_a_mark_is_no_mark() {
        for name in [
            "remuda-training",
            "remuda-0123456789ab-cdefghjkmnpq-",
            "xremuda-0123456789ab-cdefghjkmnpq-training",
            "remuda-0123456789ab-cdefghjkmnpq-training (copy)",
            "remuda-0123456789ab-cdefghjkmnpq1-training",
            "remuda-0123456789ab-cdefghjkmnpé-training",
        ] {
            assert_eq!(Mark::from_name(name), None, "{name}");
        }
    }

    #[test]
    fn short_names_and_plain_tags_keep_their_form() {
        let (mark, short) = (mark_of("training"), "rm0123456789abcdefghjkmnpqvqbg");
        assert_eq!(
            [30, 63].map(|it| mark.to_short_name(it)),
            [short.to_owned(), format!("{short}-training")]
        );
        for name in [short.to_owned(), format!("{short}-other"), format!("{short} (copy)")] {
            assert_eq!(Mark::from_short_name(&name, None), None, "{name}");
        }
        let tags = Mark { expires: Some(Timestamp(60_000)), ..mark }.to_plain_tags();
        assert_eq!(
            Vec::from_iter(tags.iter().map(|(key, value)| format!("{key}={value}"))),
            [
                "remuda-owner=0123456789ab",
                "remuda-fleet=training",
                "remuda-token=cdefghjkmnpq",
                "remuda-expires=60"
            ]
        );
    }

    const NAME: &str = "[a-z0-9][a-z0-9_-]{0,31}";

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_short_name_is_a_dns_label_that_fits_and_reads_back(
            (owner, token) in any::<(u64, u64)>(),
            fleet in NAME,
            longest in Mark::SHORTEST_NAME..=63,
        ) {
            let mark = Mark::new(Owner::from_bits(owner), &fleet, Token::from_bits(token));
            let name = mark.to_short_name(longest);
            let is_plain = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
            prop_assert!(name.len() <= longest && name.chars().all(is_plain));
            prop_assert!(!name.ends_with('-'));
            let for_another = Some(mark.clone()).filter(|_| name.len() > Mark::SHORTEST_NAME);
            prop_assert_eq!(Mark::from_short_name(&name, Some("another fleet")), for_another);
            prop_assert_eq!(Mark::from_short_name(&name, Some(&fleet)), Some(mark));
        }

        #[test]
        fn other_text_is_no_short_name(name in "(rm)?[0-9a-zé-]{0,40}") {
            prop_assert_eq!(Mark::from_short_name(&name, Some("training")), None);
        }

        #[test]
        fn plain_tags_have_no_colon_and_read_back(
            (fleet, part, pool) in (NAME, prop::option::of(NAME), prop::option::of(NAME)),
            (index, keep, seconds) in any::<(Option<u32>, bool, Option<u32>)>(),
        ) {
            let expires = seconds.map(|seconds| Timestamp(i64::from(seconds) * 1000));
            let mark = Mark { part, pool, index, keep, expires, ..mark_of(&fleet) };
            let tags = mark.to_plain_tags();
            prop_assert!(tags.iter().all(|(key, value)| !key.contains(':') && !value.contains(':')));
            let tags = tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            prop_assert_eq!(Mark::from_plain_tags(tags.chain([("team", "x")])), Some(mark));
        }
    }

    #[test]
    fn the_next_token_counts_in_its_first_digits_and_has_new_ones_after_those() {
        let next = |token: &str| token.parse::<Token>().unwrap().next(u64::MAX).to_string();
        assert_eq!(next("000012345678"), "0001zzzzzzzz");
        assert_eq!(next("7a3h12345678"), "7a3jzzzzzzzz");
        assert_eq!(next("79zz12345678"), "7a00zzzzzzzz");
        assert_eq!(next("zzzz12345678"), "0000zzzzzzzz");
    }

    #[test]
    fn an_id_uses_sixty_bits() {
        assert_eq!(Token::from_bits(u64::MAX).to_string(), "zzzzzzzzzzzz");
        assert_eq!(Token::from_bits(1 << 55).to_string(), "000000000001");
        assert_eq!(Token::from_bits(0xf123_4567_89ab_cdef).bits(), 0x0123_4567_89ab_cdef);
    }
}
