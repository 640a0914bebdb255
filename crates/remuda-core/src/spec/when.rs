//! A point in time, as people type it.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::{Offset, TimeZone};

use crate::Timestamp;
use crate::units::HumanDuration;
use crate::units::written_as_text;

const MALFORMED: &str = "not a time; write it like `now`, `in 2h`, `tomorrow 9am`, \
                         `2030-06-01 14:30` or `2030-06-01 14:30 UTC`";

/// A time as the user typed it. It prints as it was written, because what `tomorrow` means depends
/// on when it is asked.
#[derive(Clone, Debug, PartialEq)]
pub struct When {
    text: String,
    meaning: Meaning,
}

#[derive(Clone, Debug, PartialEq)]
enum Meaning {
    FromNow(HumanDuration),
    OnClock { day: Day, time: Time, zone: Option<TimeZone> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Day {
    Date(Date),
    Today,
    Tomorrow,
    /// The first day on which the time is still to come: any day, or this day of the week.
    Next(Option<Weekday>),
}

impl When {
    /// The time that this means at `now`. `local` is the zone if it names none. `None` means beyond
    /// the calendar.
    pub fn resolve(&self, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
        let (day, time, zone) = match &self.meaning {
            Meaning::FromNow(span) => return Some(now + span.duration()),
            Meaning::OnClock { day, time, zone } => (day, time, zone.as_ref().unwrap_or(local)),
        };
        let today = zone.to_datetime(now.to_jiff()).date();
        let on = |date: Date| zone.to_timestamp(date.to_datetime(*time)).ok().map(Timestamp::from);
        match *day {
            Day::Date(date) => on(date),
            Day::Today => on(today),
            Day::Tomorrow => on(today.tomorrow().ok()?),
            Day::Next(weekday) => std::iter::successors(Some(today), |date| date.tomorrow().ok())
                .filter(|date| weekday.is_none_or(|weekday| date.weekday() == weekday))
                .map_while(on)
                .find(|at| *at >= now),
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let lower = text.to_lowercase();
        let ahead = ["in ", "+", "now +", "now+"].iter().find_map(|lead| lower.strip_prefix(lead));
        let meaning = match ahead.or((lower == "now").then_some("0")) {
            Some(span) => Meaning::FromNow(span.parse()?),
            None => on_clock(&lower)?,
        };
        Ok(Self { text, meaning })
    }
}

/// `[DAY] [at] [TIME] [ZONE]`, with at least a day or a time.
fn on_clock(text: &str) -> Result<Meaning, String> {
    let (day, rest) = take_day(text)?;
    let rest = rest.trim_start_matches([',', ' ']);
    let (time, rest) = take_time(rest.strip_prefix("at ").unwrap_or(rest))?;
    if day.is_none() && time.is_none() {
        return Err(MALFORMED.into());
    }
    let zone = Some(rest.trim()).filter(|rest| !rest.is_empty()).map(zone).transpose()?;
    Ok(Meaning::OnClock {
        day: day.unwrap_or(Day::Next(None)),
        time: time.unwrap_or(Time::midnight()),
        zone,
    })
}

fn take_day(text: &str) -> Result<(Option<Day>, &str), String> {
    const WEEK: [&str; 7] =
        ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let (word, rest) = split_where(text, |c| !c.is_ascii_alphabetic());
    let weekday = (WEEK.iter().zip(Weekday::Monday.cycle_forward()))
        .find(|(name, _)| word.len() >= 3 && name.starts_with(word));
    match (word, weekday) {
        ("today", _) => return Ok((Some(Day::Today), rest)),
        ("tomorrow", _) => return Ok((Some(Day::Tomorrow), rest)),
        (_, Some((_, weekday))) => return Ok((Some(Day::Next(Some(weekday))), rest)),
        _ => {}
    }
    // The year comes first, as `06/01/2030` means one day here and another there.
    let (digits, rest) = split_where(text, |c| !c.is_ascii_digit() && !"-/".contains(c));
    let [year, month, day] = digits.split(['-', '/']).collect::<Vec<_>>()[..] else {
        return Ok((None, text));
    };
    let (4, Ok(year), Ok(month), Ok(day)) = (year.len(), year.parse(), month.parse(), day.parse())
    else {
        return Err(MALFORMED.into());
    };
    let date = Date::new(year, month, day).map_err(|_| "no such date; write YEAR-MONTH-DAY")?;
    let after_t = rest.strip_prefix('t').filter(|time| time.starts_with(char::is_numeric));
    Ok((Some(Day::Date(date)), after_t.unwrap_or(rest)))
}

fn take_time(text: &str) -> Result<(Option<Time>, &str), String> {
    if let Some(rest) = text.strip_prefix("noon") {
        return Ok((Some(Time::constant(12, 0, 0, 0)), rest));
    }
    let (digits, rest) = split_where(text, |c| !c.is_ascii_digit() && !":.".contains(c));
    if digits.is_empty() {
        return Ok((None, text));
    }
    let (half, after_half) = split_where(rest.trim_start(), |c| !c.is_ascii_alphabetic());
    let (hour, minutes) = digits.split_once(':').unwrap_or((digits, "00"));
    let (hour, rest) = match (hour.parse::<u8>(), half) {
        (Ok(hour @ 1..=12), "am") => (hour % 12, after_half),
        (Ok(hour @ 1..=12), "pm") => (hour % 12 + 12, after_half),
        (Ok(hour), _) if digits.contains(':') && !matches!(half, "am" | "pm") => (hour, rest),
        _ => return Err(MALFORMED.into()),
    };
    let time = format!("{hour:02}:{minutes}").parse();
    Ok((Some(time.map_err(|_| "no such time of day; write it like `14:30` or `2:30pm`")?), rest))
}

fn zone(word: &str) -> Result<TimeZone, String> {
    let offset = || {
        let sign = [("+", 1), ("-", -1)].into_iter().find(|(sign, _)| word.starts_with(sign))?.1;
        let digits = word[1..].replace(':', "");
        let number: i32 = digits.parse().ok()?;
        let (hours, minutes) =
            if digits.len() > 2 { (number / 100, number % 100) } else { (number, 0) };
        let is_offset = (0..=14).contains(&hours) && (0..60).contains(&minutes);
        is_offset.then(|| Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok())?
    };
    // `CST` and its like name several zones.
    let named = || TimeZone::get(word).ok().filter(|_| word.contains('/'));
    match word {
        "z" | "utc" | "gmt" => Ok(TimeZone::UTC),
        _ => offset().map(TimeZone::fixed).or_else(named).ok_or_else(|| {
            "not a time zone; write it like `UTC`, `-06:00` or `America/Chicago`".to_owned()
        }),
    }
}

fn split_where(text: &str, ends: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

written_as_text!(When, {
    "type": "string",
    "examples": ["now", "in 2h", "tomorrow 9am", "2030-06-01 14:30 UTC"],
});

#[cfg(test)]
mod tests {
    use super::*;

    /// As read on Friday 2026-12-25 at 10:00 in Chicago.
    fn utc(text: &str) -> Result<String, String> {
        let now = "2026-12-25T16:00:00Z".parse::<jiff::Timestamp>().unwrap().into();
        let chicago = TimeZone::posix("CST6CDT,M3.2.0,M11.1.0").unwrap();
        Ok(text.parse::<When>()?.resolve(now, &chicago).unwrap().to_jiff().to_string())
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, meant) in [
            ("Now", "2026-12-25T16:00:00Z"),
            ("in 1h 30m", "2026-12-25T17:30:00Z"),
            ("+2d", "2026-12-27T16:00:00Z"),
            ("14:30", "2026-12-25T20:30:00Z"),
            ("9:00", "2026-12-26T15:00:00Z"),
            ("today 9am", "2026-12-25T15:00:00Z"),
            ("Tomorrow  at 2:30 PM", "2026-12-26T20:30:00Z"),
            ("tomorrow 12am", "2026-12-26T06:00:00Z"),
            ("monday noon", "2026-12-28T18:00:00Z"),
            ("fri 9:00", "2027-01-01T15:00:00Z"),
            ("2027-07-01", "2027-07-01T05:00:00Z"),
            ("2027/1/5 9:15", "2027-01-05T15:15:00Z"),
            ("2027-01-05 09:15 UTC", "2027-01-05T09:15:00Z"),
            ("2027-01-05T09:15:00.000Z", "2027-01-05T09:15:00Z"),
            ("2027-01-05T09:15:00+05:30", "2027-01-05T03:45:00Z"),
            ("2027-01-05 09:15 -08", "2027-01-05T17:15:00Z"),
        ] {
            assert_eq!(utc(text).as_deref(), Ok(meant), "{text}");
        }
    }

    #[test]
    fn a_time_that_could_mean_two_things_or_nothing_is_refused() {
        for (text, cause) in [
            ("", "not a time"),
            ("9", "not a time"),
            ("2h", "not a time"),
            ("13pm", "not a time"),
            ("06/01/2030", "not a time"),
            ("2027-02-30", "no such date"),
            ("25:00", "no such time of day"),
            ("tomorrow 9am CST", "not a time zone"),
            ("9:00 +99999999", "not a time zone"),
            ("in 5", "a duration needs a unit"),
        ] {
            assert_eq!(utc(text).unwrap_err().split("; ").next(), Some(cause), "{text}");
        }
    }
}
