//! Amounts of money.

use std::borrow::Cow;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MICROS: u64 = 1_000_000;
const MILLIS_AN_HOUR: u128 = 3_600_000;
/// Up to here, a JSON number holds every millionth exactly.
const MOST_DOLLARS: f64 = 1e9;

/// US dollars, or dollars an hour, in whole millionths so that sums are exact. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(u64);

impl Money {
    pub const ZERO: Self = Self(0);
    /// The hours in a month, as the clouds' own calculators count them.
    pub const HOURS_A_MONTH: u32 = 730;

    /// `None` for what cannot be a price. An amount above zero stays above zero.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        let micros = (dollars * MICROS as f64).round() as u64;
        (0.0..=MOST_DOLLARS).contains(&dollars).then(|| Self(micros.max((dollars > 0.0).into())))
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / MICROS as f64
    }

    /// One of `parts` equal shares.
    #[must_use]
    pub fn shared_by(self, parts: u32) -> Self {
        Self(self.0 / u64::from(parts.max(1)))
    }

    /// What this hourly price comes to in `time`.
    #[must_use]
    pub fn over(self, time: Duration) -> Self {
        Self::accrued([(self, time)])
    }

    /// What hourly prices come to, each in its own time. Only the sum is rounded.
    pub fn accrued(usage: impl IntoIterator<Item = (Self, Duration)>) -> Self {
        Self((unrounded(usage) / MILLIS_AN_HOUR).try_into().unwrap_or(u64::MAX))
    }

    /// One price and one time that come to the same as all of `usage`. The time absorbs the price's
    /// rounding.
    pub fn average(usage: &[(Self, Duration)]) -> (Self, Duration) {
        let time: Duration = usage.iter().map(|(_, time)| *time).sum();
        let amount = unrounded(usage.iter().copied());
        let price = Self(amount.div_ceil(time.as_millis().max(1)).try_into().unwrap_or(u64::MAX));
        let millis = amount.checked_div(price.0.into());
        (price, millis.map_or(time, |millis| Duration::from_millis(millis as u64)))
    }

    /// How long this amount lasts at an hourly price. `None` if for ever.
    pub fn lasts(self, price: Self) -> Option<Duration> {
        self.lasts_after([], price)
    }

    /// Like [`lasts`](Self::lasts), for what is left of the amount after `usage`. It is exact, so
    /// the end that it gives stays the same while time passes at that price.
    pub fn lasts_after(
        self,
        usage: impl IntoIterator<Item = (Self, Duration)>,
        price: Self,
    ) -> Option<Duration> {
        let left = (u128::from(self.0) * MILLIS_AN_HOUR).saturating_sub(unrounded(usage));
        let millis = (price.0 > 0).then(|| left.div_ceil(price.0.into()));
        Some(Duration::from_millis(millis?.try_into().ok()?))
    }
}

/// The cost of `usage`, in millionths of a dollar an hour times milliseconds.
fn unrounded(usage: impl IntoIterator<Item = (Money, Duration)>) -> u128 {
    let each = |(price, time): (Money, Duration)| time.as_millis().saturating_mul(price.0.into());
    usage.into_iter().map(each).fold(0, u128::saturating_add)
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<usize> for Money {
    type Output = Self;

    fn mul(self, times: usize) -> Self {
        Self(self.0.saturating_mul(times as u64))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Money {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let number = text.trim_start_matches('$').trim_start_matches("usd").trim_end_matches("usd");
        // A comma separates thousands for some and decimals for others.
        match number.trim().parse::<f64>() {
            Ok(dollars) if dollars < 0.0 => {
                Err("an amount cannot be negative; write it like `120` or `2.50`".into())
            }
            Ok(dollars) if dollars.is_finite() => Self::from_dollars(dollars)
                .ok_or_else(|| "too large; the limit is a billion dollars".into()),
            _ => Err("not an amount of US dollars; write it like `1200` or `2.50`".into()),
        }
    }
}

/// `$2.50`, with up to two more digits where cents would hide a small price.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 >= MICROS {
            return f.pad(&format!("${:.2}", self.dollars()));
        }
        let text = format!("${:.4}", Self(self.0.next_multiple_of(100)).dollars());
        f.pad(text.strip_suffix("00").or(text.strip_suffix('0')).unwrap_or(&text))
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::units::from_text(deserializer)
    }
}

impl JsonSchema for Money {
    fn schema_name() -> Cow<'static, str> {
        "Money".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["number", "string"],
            "pattern": r"^\s*(\$|[Uu][Ss][Dd])?\s*[0-9.]+\s*([Uu][Ss][Dd])?\s*$",
            "minimum": 0,
            "examples": [120, 2.5],
        })
    }
}
