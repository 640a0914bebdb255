//! Amounts as a requirement gives them: `8`, `8+`, `8..`, `..16` or `8..16`.

use std::fmt;
use std::str::FromStr;

use crate::units::{Size, written_as_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Range {
    least: u32,
    most: Option<u32>,
}

impl Range {
    fn parse(text: &str, amount: impl Fn(&str) -> Result<u32, String>) -> Result<Self, String> {
        let text = text.trim();
        let (least, most) = match text.strip_suffix('+') {
            Some(least) => (least, ""),
            None => text.split_once("..").unwrap_or((text, text)),
        };
        let (least, most) = match (least.trim(), most.trim()) {
            (least, "") => (amount(least)?, None),
            ("", most) => (0, Some(amount(most)?)),
            (least, most) => (amount(least)?, Some(amount(most)?)),
        };
        if most.is_some_and(|most| most < least) {
            return Err("the range is backwards; write the smaller number first".into());
        }
        Ok(Self { least, most })
    }

    fn contains(self, amount: u32) -> bool {
        amount >= self.least && self.most.is_none_or(|most| amount <= most)
    }

    fn exactly(self) -> Option<u32> {
        self.most.filter(|most| *most == self.least)
    }

    fn write(self, f: &mut fmt::Formatter<'_>, unit: &str) -> fmt::Result {
        match (self.least, self.most) {
            (least, None) => write!(f, "{least}{unit}+"),
            (least, Some(most)) if least == most => write!(f, "{least}{unit}"),
            (0, Some(most)) => write!(f, "..{most}{unit}"),
            (least, Some(most)) => write!(f, "{least}{unit}..{most}{unit}"),
        }
    }
}

/// How many CPUs or GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count(Range);

impl Count {
    pub fn contains(self, count: u32) -> bool {
        self.0.contains(count)
    }

    pub fn most(self) -> Option<u32> {
        self.0.most
    }

    pub fn exactly(self) -> Option<u32> {
        self.0.exactly()
    }
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MALFORMED: &str = "not a count; write it like `8`, `8+` or `8..16`";
        Range::parse(text, |number| number.parse().map_err(|_| MALFORMED.into())).map(Self)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write(f, "")
    }
}

written_as_text!(Count, {
    "type": ["string", "integer"],
    "pattern": r"^[\s0-9.+]+$",
    "minimum": 0,
    "examples": [8, "8+", "8..16"],
});

/// How much memory, in GiB however it is spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory(Range);

impl Memory {
    pub fn contains(self, gib: u32) -> bool {
        self.0.contains(gib)
    }

    pub fn exactly(self) -> Option<u32> {
        self.0.exactly()
    }
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MALFORMED: &str =
            "not an amount of memory; write whole GB, like `64GB+` or `40GB..80GB`";
        Range::parse(text, |size| size.parse().map(Size::gib).map_err(|_| MALFORMED.into()))
            .map(Self)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write(f, "GB")
    }
}

written_as_text!(Memory, {
    "type": ["string", "integer"],
    "pattern": r"^[\s.]*[0-9][\s0-9.+A-Za-z]*$",
    "minimum": 1,
    "examples": ["64GB+", "32GB..128GB"],
});
