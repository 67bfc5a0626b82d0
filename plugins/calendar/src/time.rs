//! Dates and times as iCalendar writes them, as people type them, and as results show them.

use belay_sdk::{Error, Result};
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span};

use crate::ics::Line;
use crate::zones::{Zone, Zones};

pub const DAY: i64 = 86_400;
pub const YEAR: i64 = 366 * DAY;
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// Seconds since 1970, from the first up to but without the second.
pub type Window = (i64, i64);
pub const ALWAYS: Window = (-1900 * YEAR, 8000 * YEAR);

/// A clock's reading as a number.
pub fn seconds(clock: DateTime) -> i64 {
    clock.duration_since(EPOCH).as_secs()
}

pub fn clock(seconds: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_secs(seconds))
}

#[derive(Clone, PartialEq)]
pub enum Form {
    Date,
    Floating,
    Utc,
    Zoned(String),
}

#[derive(Clone)]
pub struct Time {
    /// What a clock in `zone` reads, by [`seconds`]. A date is its midnight, in the user's zone.
    pub local: i64,
    pub form: Form,
    pub zone: Zone,
}

/// Days follow the clock across summer time, and seconds do not.
#[derive(Clone, Copy, PartialEq)]
pub struct Length {
    pub days: i64,
    pub seconds: i64,
}

impl Length {
    pub fn parse(text: &str) -> Result<Self> {
        let span: Span = text.parse().map_err(|_| Error::new(format!("`{text}` is not a duration")))?;
        let days = i64::from(span.get_weeks()) * 7 + i64::from(span.get_days());
        Ok(Self {
            days,
            seconds: i64::from(span.get_hours()) * 3600 + span.get_minutes() * 60 + span.get_seconds(),
        })
    }

    pub fn between(start: &Time, end: &Time) -> Self {
        match start.is_date() {
            // Many programs end a one-day event on the day that it starts.
            true if end.local >= start.local => {
                Self { days: ((end.local - start.local + DAY - 1) / DAY).max(1), seconds: 0 }
            }
            _ => Self { days: 0, seconds: end.at() - start.at() },
        }
    }

    pub fn roughly(self) -> i64 {
        self.days * DAY + self.seconds
    }
}

impl Time {
    pub fn utc(at: i64) -> Self {
        Self { local: at, form: Form::Utc, zone: Zone::Known(TimeZone::UTC) }
    }

    /// Reads one value of a property whose TZID is `zone`.
    pub fn parse(value: &str, zone: Option<&str>, zones: &Zones) -> Result<Self> {
        let text = value.trim().to_uppercase();
        let plain = text.trim_end_matches('Z');
        let read: DateTime =
            (plain.parse().ok().filter(|_| !plain.get(10..).unwrap_or("").contains(['+', '-'])))
                .ok_or_else(|| Error::new(format!("`{value:.40}` is not a date or time")))?;
        let (form, zone) = match zone {
            _ if !text.contains(['T', ' ']) => (Form::Date, Zone::users()),
            _ if text.ends_with('Z') => return Ok(Self::utc(seconds(read))),
            Some(name) => (Form::Zoned(name.into()), zones.get(name)?),
            None => {
                (Form::Floating, zones.floating.as_ref().map_or(Ok(Zone::users()), |name| zones.get(name))?)
            }
        };
        Ok(Self { local: seconds(read), form, zone })
    }

    /// Reads an argument: a date, or a time that is the user's unless it has an offset or a `[Zone]`.
    pub fn typed(name: &str, text: &str) -> Result<Self> {
        let bad = || {
            Error::new(format!("`{name}` is not a date or time: `{text:.60}`"))
                .suggest("write a date as 2027-05-04, or a local time as 2027-05-04T14:00")
        };
        let pieces =
            Pieces::parse(text.trim()).ok().filter(|pieces| (1..9000).contains(&pieces.date().year()));
        let pieces = pieces.ok_or_else(bad)?;
        let local = seconds(pieces.date().to_datetime(pieces.time().unwrap_or_default()));
        if pieces.time().is_none() {
            return Ok(Self { local, form: Form::Date, zone: Zone::users() });
        }
        let zone = pieces.to_time_zone().map_err(|_| bad())?.map_or_else(Zone::users, Zone::Known);
        let time =
            Self { local, form: zone.name().map_or(Form::Floating, |name| Form::Zoned(name.into())), zone };
        match pieces.to_numeric_offset() {
            Some(offset) => Ok(time.at_instant(local - i64::from(offset.seconds()))),
            None if time.zone.local(time.at()) != local => {
                Err(Error::new(format!("there is no {text}: the clocks skip it"))
                    .suggest("choose another time"))
            }
            None => Ok(time),
        }
    }

    pub fn is_date(&self) -> bool {
        self.form == Form::Date
    }

    /// Seconds since 1970.
    pub fn at(&self) -> i64 {
        self.zone.instant(self.local)
    }

    pub fn with(&self, local: i64) -> Self {
        Self { local, ..self.clone() }
    }

    /// That instant in this form, or in UTC where the clocks go back and this form would mean another.
    pub fn at_instant(&self, at: i64) -> Self {
        Some(self.with(self.zone.local(at))).filter(|time| time.at() == at).unwrap_or_else(|| Self::utc(at))
    }

    pub fn plus(&self, length: Length) -> Self {
        let day = self.with(self.local + length.days * DAY);
        if self.is_date() || length.seconds == 0 { day } else { self.at_instant(day.at() + length.seconds) }
    }

    /// The occurrence that `other` stands for in a series that starts at `self`. Exports mix the forms.
    pub fn align(&self, other: &Self) -> Self {
        let midnight = |local: i64| local - local.rem_euclid(DAY);
        match (&self.form, &other.form) {
            // It is a midnight somewhere.
            (Form::Date, Form::Utc) => self.with(midnight(other.local + DAY / 2 - 1)),
            (Form::Date, _) => self.with(midnight(other.local)),
            (_, Form::Date) => self.with(other.local + self.local.rem_euclid(DAY)),
            (_, Form::Floating) => self.with(other.local),
            (own, others) if own == others => other.clone(),
            _ => self.at_instant(other.at()),
        }
    }

    pub fn value(&self) -> String {
        let format = match self.form {
            Form::Date => "%Y%m%d",
            Form::Utc => "%Y%m%dT%H%M%SZ",
            _ => "%Y%m%dT%H%M%S",
        };
        clock(self.local).strftime(format).to_string()
    }

    pub fn line(&self, name: &str) -> Line {
        let head = match &self.form {
            Form::Date => format!("{name};VALUE=DATE"),
            Form::Zoned(zone) if zone.contains([':', ';', ',']) => format!("{name};TZID=\"{zone}\""),
            Form::Zoned(zone) => format!("{name};TZID={zone}"),
            _ => name.into(),
        };
        Line::new(&head, &self.value())
    }

    /// What the user's clock reads.
    pub fn seen(&self) -> DateTime {
        clock(if self.is_date() { self.local } else { Zone::users().local(self.at()) })
    }

    pub fn weekday(&self) -> String {
        self.seen().strftime("%a").to_string()
    }

    /// For a person to read.
    pub fn brief(&self) -> String {
        self.seen().strftime(if self.is_date() { "%a %Y-%m-%d" } else { "%a %Y-%m-%d %H:%M" }).to_string()
    }

    pub fn show(&self) -> String {
        if self.is_date() {
            return self.seen().date().to_string();
        }
        let offset = offset_text(seconds(self.seen()) - self.at());
        format!("{}{}:{}", self.seen(), &offset[..3], &offset[3..])
    }
}

/// Such as `-0330`.
pub fn offset_text(seconds: i64) -> String {
    format!(
        "{}{:02}{:02}",
        if seconds < 0 { '-' } else { '+' },
        seconds.abs() / 3600,
        seconds.abs() / 60 % 60
    )
}

pub fn offset_seconds(offset: Offset) -> i64 {
    offset.seconds().into()
}

/// A date as `to` is the last day, so that one day is the same date twice.
pub fn window(from: &Time, to: &Time) -> Result<Window> {
    let end = if to.is_date() { to.with(to.local + DAY).at() } else { to.at() };
    if end <= from.at() {
        return Err(Error::new(format!("`to` ({}) is not after `from` ({})", to.show(), from.show())));
    }
    Ok((from.at(), end))
}
