//! Recurrence rules (RFC 5545, 3.3.10), worked out on the clock's readings so that any zone will do.

use std::fmt;

use belay_sdk::{Error, Result};
use jiff::civil::Date;

use crate::time::{DAY, Form, Time, Window, clock, seconds};
use crate::zones::Zones;

pub const WEEKDAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
const MAX_OCCURRENCES: usize = 50_000;
const MAX_STEPS: usize = 1_000_000;

/// From the shortest. Months and years have no length in seconds.
const FREQUENCIES: [(&str, i64); 7] = [
    ("SECONDLY", 1),
    ("MINUTELY", 60),
    ("HOURLY", 3600),
    ("DAILY", DAY),
    ("WEEKLY", 7 * DAY),
    ("MONTHLY", 0),
    ("YEARLY", 0),
];
const WEEKLY: usize = 4;
const MONTHLY: usize = 5;
const YEARLY: usize = 6;

#[derive(Clone, Default)]
pub struct Rule {
    parts: Vec<(String, String)>,
    frequency: usize,
    interval: i64,
    pub count: Option<usize>,
    pub until: Option<Time>,
    week_start: i64,
    /// Which one in the month or year, or 0 for each; and the weekday, from Monday.
    days: Vec<(i64, i64)>,
    months: Vec<i64>,
    month_days: Vec<i64>,
    year_days: Vec<i64>,
    weeks: Vec<i64>,
    positions: Vec<i64>,
    /// Seconds, minutes and hours.
    times: [Vec<i64>; 3],
}

fn weekday(name: &str) -> Option<i64> {
    WEEKDAYS.iter().position(|own| *own == name).map(|day| day as i64)
}

fn weekday_of(date: Date) -> i64 {
    date.weekday().to_monday_zero_offset().into()
}

/// Whether `wanted` is empty or has place `at` of `total`, counted from either end.
fn has_place(wanted: &[i64], at: impl Into<i64>, total: impl Into<i64>) -> bool {
    let at = at.into();
    wanted.is_empty() || wanted.contains(&at) || wanted.contains(&(at - total.into() - 1))
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self> {
        let mut rule = Self { interval: 1, ..Self::default() };
        let text: String = text.to_uppercase().split_whitespace().collect();
        for part in text.split(';').filter(|part| !part.is_empty()) {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            let is_new = rule.part(name).is_none();
            rule.read(name, value)
                .filter(|()| is_new)
                .ok_or_else(|| Error::new(format!("`{part:.40}` in the repeat rule is not understood")))?;
            rule.parts.push((name.into(), value.into()));
        }
        rule.part("FREQ").ok_or_else(|| Error::new("the repeat rule has no FREQ"))?;
        Ok(rule)
    }

    fn read(&mut self, name: &str, value: &str) -> Option<()> {
        let numbers = |least: i64, most: i64| {
            let number = |text: &str| {
                text.parse().ok().filter(|n| (least..=most).contains(n) && (*n, least < 0) != (0, true))
            };
            value
                .split(',')
                .map(number)
                .collect::<Option<std::collections::BTreeSet<i64>>>()
                .map(Vec::from_iter)
        };
        let day = |text: &str| {
            let (place, name) = text.split_at_checked(text.len().checked_sub(2)?)?;
            Some((if place.is_empty() { 0 } else { place.parse::<i8>().ok()?.into() }, weekday(name)?))
        };
        match name {
            "FREQ" => self.frequency = FREQUENCIES.iter().position(|(own, _)| *own == value)?,
            "INTERVAL" => self.interval = numbers(1, 1_000_000)?[0],
            // Some programs write this for "no count".
            "COUNT" if value == "-1" => {}
            "COUNT" => self.count = Some(numbers(1, i32::MAX.into())?[0] as usize),
            "UNTIL" => self.until = Some(Time::parse(value, None, &Zones::default()).ok()?),
            "WKST" => self.week_start = weekday(value)?,
            "BYDAY" => self.days = value.split(',').map(day).collect::<Option<_>>()?,
            "BYMONTH" => self.months = numbers(1, 12)?,
            "BYMONTHDAY" => self.month_days = numbers(-31, 31)?,
            "BYYEARDAY" => self.year_days = numbers(-366, 366)?,
            "BYWEEKNO" => self.weeks = numbers(-53, 53)?,
            "BYSETPOS" => self.positions = numbers(-366, 366)?,
            "BYSECOND" => self.times[0] = numbers(0, 59)?,
            "BYMINUTE" => self.times[1] = numbers(0, 59)?,
            "BYHOUR" => self.times[2] = numbers(0, 23)?,
            _ => return (matches!((name, value), ("RSCALE", "GREGORIAN") | ("SKIP", "OMIT"))).then_some(()),
        }
        Some(())
    }

    pub fn part(&self, name: &str) -> Option<&str> {
        self.parts.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// The rule with another value for a part. COUNT and UNTIL replace each other.
    pub fn with(&self, name: &str, value: impl fmt::Display) -> Result<Self> {
        let (mut rule, ends) = (self.clone(), ["COUNT", "UNTIL"]);
        rule.parts.retain(|(own, _)| own == name || !(ends.contains(&name) && ends.contains(&&**own)));
        match rule.parts.iter_mut().find(|(own, _)| own == name) {
            Some(part) => part.1 = value.to_string(),
            None => rule.parts.push((name.into(), value.to_string())),
        }
        Self::parse(&rule.to_string())
    }

    pub fn is_endless(&self) -> bool {
        self.count.is_none() && self.until.is_none()
    }

    /// The last instant at which an occurrence may start.
    pub fn last(&self, start: &Time) -> Option<i64> {
        self.until.as_ref().map(|until| match until.form {
            Form::Date => start.with(until.local + DAY).at() - 1,
            // The last second of the last day, in a zone that is not named.
            Form::Utc if start.is_date() && until.local % 60 == 59 => {
                start.align(&until.with(until.local + 1)).at() - 1
            }
            _ => start.align(until).at(),
        })
    }

    /// The readings of `start`'s clock within `window` at which it recurs after `start`.
    pub fn expand(&self, start: &Time, (from, to): Window) -> Result<Vec<i64>> {
        let (last, first) = (self.last(start), clock(start.local).date());
        let to = last.map_or(to, |last| to.min(last + 2 * DAY));
        // With a COUNT, those before the window must be counted too.
        let since = if self.count.is_some() { start.local } else { from.max(start.local) };
        let skipped = (self.period_at(since) - self.period_at(start.local)) / self.interval;
        let (mut found, mut counted, mut steps) = (Vec::new(), 1, 0);
        for index in skipped.. {
            let Some((begin, days)) = self.period(self.period_at(start.local) + index * self.interval) else {
                break;
            };
            if begin >= to {
                break;
            }
            let (midnight, times) = (begin - begin.rem_euclid(DAY), self.times_in(begin, start));
            let days = (0..days).map(|day| midnight + day * DAY).inspect(|_| steps += 1);
            let days: Vec<_> = days.filter(|day| self.has_day(clock(*day).date(), first)).collect();
            let total = days.len() * times.len();
            steps += total + times.len() / 8;
            if steps > MAX_STEPS || found.len() > MAX_OCCURRENCES {
                return Err(Error::new(format!("`{self}` repeats too often to work out")));
            }
            let all = days.iter().flat_map(|day| times.iter().map(move |time| day + time)).zip(1i64..);
            for (local, _) in all
                .filter(|(local, at)| *local > start.local && has_place(&self.positions, *at, total as i64))
            {
                counted += 1;
                if self.count.is_some_and(|count| counted > count)
                    || last.is_some_and(|last| start.zone.instant(local) > last)
                {
                    return Ok(found);
                }
                found.extend((from..to).contains(&local).then_some(local));
            }
        }
        Ok(found)
    }

    /// 1 January 1970 was a Thursday.
    fn origin(&self) -> i64 {
        if self.frequency == WEEKLY { (self.week_start - 3) * DAY } else { 0 }
    }

    /// The number of the year, month, week and so on that holds `local`.
    fn period_at(&self, local: i64) -> i64 {
        let date = clock(local).date();
        match self.frequency {
            YEARLY => date.year().into(),
            MONTHLY => i64::from(date.year()) * 12 + i64::from(date.month()) - 1,
            short => (local - self.origin()).div_euclid(FREQUENCIES[short].1),
        }
    }

    /// When that period begins, and how many days it touches.
    fn period(&self, number: i64) -> Option<(i64, i64)> {
        let (year, month) = match self.frequency {
            YEARLY => (number, 1),
            MONTHLY => (number / 12, number % 12 + 1),
            short => {
                return Some((
                    number * FREQUENCIES[short].1 + self.origin(),
                    if short == WEEKLY { 7 } else { 1 },
                ));
            }
        };
        let date = Date::new(year.try_into().ok()?, month as i8, 1).ok()?;
        let days = if self.frequency == YEARLY { date.days_in_year() } else { date.days_in_month().into() };
        Some((seconds(date.into()), days.into()))
    }

    /// Seconds from midnight. A part narrows the periods that are no longer than its unit, and fills the others.
    fn times_in(&self, begin: i64, start: &Time) -> Vec<i64> {
        let mut times = vec![0];
        for (unit, size, range) in
            [(2, 3600, 24), (1, 60, 60), (0, 1, 60)].into_iter().filter(|_| !start.is_date())
        {
            let (wanted, of) = (&self.times[unit], |local: i64| local.rem_euclid(DAY) / size % range);
            let values = match self.frequency <= unit {
                true => {
                    Vec::from_iter(Some(of(begin)).filter(|own| wanted.is_empty() || wanted.contains(own)))
                }
                false if wanted.is_empty() => vec![of(start.local)],
                false => wanted.clone(),
            };
            times =
                times.iter().flat_map(|time| values.iter().map(move |value| time + value * size)).collect();
        }
        times
    }

    fn has_day(&self, date: Date, first: Date) -> bool {
        if !has_place(&self.months, date.month(), 12) {
            return false;
        }
        let in_month = (i64::from(date.day()), i64::from(date.days_in_month()));
        let in_year = (i64::from(date.day_of_year()), i64::from(date.days_in_year()));
        let has_week = |wanted: &[i64], (at, total): (i64, i64)| {
            has_place(wanted, (at + 6) / 7, (at + 6) / 7 + (total - at) / 7)
        };
        let is_day = |(place, day): &(i64, i64)| {
            let within =
                if self.frequency == MONTHLY || !self.months.is_empty() { in_month } else { in_year };
            *day == weekday_of(date)
                && (*place == 0 || self.frequency < MONTHLY || has_week(&[*place], within))
        };
        // A week belongs to the year of its fourth day.
        let is_in_week = || {
            let middle =
                clock(seconds(date.into()) + (3 - (weekday_of(date) - self.week_start).rem_euclid(7)) * DAY);
            has_week(&self.weeks, (middle.day_of_year().into(), middle.days_in_year().into()))
        };
        // What the rule leaves open is as in the first occurrence.
        let is_like_first = match self.frequency {
            _ if !(self.days.is_empty() && self.month_days.is_empty() && self.year_days.is_empty()) => true,
            YEARLY if self.weeks.is_empty() => {
                date.day() == first.day() && (!self.months.is_empty() || date.month() == first.month())
            }
            MONTHLY => date.day() == first.day(),
            WEEKLY | YEARLY => date.weekday() == first.weekday(),
            _ => true,
        };
        is_like_first
            && has_place(&self.month_days, in_month.0, in_month.1)
            && has_place(&self.year_days, in_year.0, in_year.1)
            && (self.days.is_empty() || self.days.iter().any(is_day))
            && (self.weeks.is_empty() || is_in_week())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(
            &self.parts.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(";"),
        )
    }
}
