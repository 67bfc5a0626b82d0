//! One VEVENT: its times, its rules and its people.

use std::rc::Rc;

use belay_sdk::{Context, Error, Result};

use crate::ics::{Component, Line};
use crate::rule::Rule;
use crate::time::{DAY, Length, Time};
use crate::zones::Zones;

/// The properties that make an event repeat.
pub const RECURRENCE: [&str; 4] = ["RRULE", "RDATE", "EXRULE", "EXDATE"];

#[derive(Clone)]
pub struct Event {
    pub component: Rc<Component>,
    pub zones: Rc<Zones>,
    /// Which of the file's events with its UID it is. A new one has no place.
    pub place: Option<usize>,
    pub start: Time,
    pub length: Length,
    /// The occurrence of a series that it takes the place of.
    pub replaces: Option<Time>,
    pub rules: Vec<Rule>,
    pub added: Vec<(Time, Option<Length>)>,
    pub excluded: Vec<Time>,
}

/// The same for the same parts, so that a call that is made again sends the same request.
pub fn digest(parts: &[&str]) -> String {
    blake3::hash(format!("{parts:?}").as_bytes()).to_hex()[..32].into()
}

pub fn uid(component: &Component) -> String {
    let made_up = || digest(&[&String::from_utf8_lossy(&component.to_bytes())]);
    Some(component.text("UID")).filter(|uid| !uid.is_empty()).unwrap_or_else(made_up)
}

fn address(line: &Line) -> Option<String> {
    let value = line.value().to_lowercase();
    // Apple's value is a path on its server, with the address beside it.
    let address = value.strip_prefix("mailto:").or(line.parameter("EMAIL")).unwrap_or(&value);
    Some(address.to_lowercase()).filter(|address| !address.is_empty())
}

impl Event {
    pub fn read(component: Rc<Component>, zones: Rc<Zones>, place: Option<usize>) -> Result<Self> {
        if !component.is_closed {
            return Err(Error::new("it has no END:VEVENT"));
        } else if component.get("EXRULE").is_some() {
            return Err(Error::new("it has an EXRULE, which is obsolete"));
        }
        let time = |line: &Line, value: &str| Time::parse(value, line.parameter("TZID"), &zones);
        let one =
            |name: &str| component.get(name).map(|line| time(line, line.value()).context(name)).transpose();
        let each = |name: &'static str| {
            let values =
                component.all(name).flat_map(|line| line.value().split(',').map(move |value| (line, value)));
            values.filter(|(_, value)| !value.is_empty())
        };
        let replaces = one("RECURRENCE-ID")?;
        let start = one("DTSTART")?.or(replaces.clone()).ok_or_else(|| Error::new("it has no DTSTART"))?;
        let length = match (one("DTEND")?, component.get("DURATION")) {
            (Some(end), _) => Length::between(&start, &end),
            (_, Some(duration)) => Length::parse(duration.value())?,
            _ => Length { days: 0, seconds: 0 },
        };
        if length.roughly() < 0 {
            return Err(Error::new("it ends before it starts"));
        }
        let length = match start.is_date() {
            true => Length { days: ((length.roughly() + DAY - 1) / DAY).max(1), seconds: 0 },
            false => length,
        };
        let period = |(line, value): (&Line, &str)| {
            let Some((from, to)) = value.split_once('/') else { return Ok((time(line, value)?, None)) };
            let from = time(line, from)?;
            let length =
                time(line, to).map(|end| Length::between(&from, &end)).or_else(|_| Length::parse(to))?;
            Ok((from, Some(length)))
        };
        let rules = component.all("RRULE").filter(|line| !line.value().is_empty());
        let rules = rules.map(|line| Rule::parse(line.value())).collect::<Result<_>>()?;
        let added = each("RDATE").map(period).collect::<Result<_>>().context("RDATE")?;
        let excluded =
            each("EXDATE").map(|(line, value)| time(line, value)).collect::<Result<_>>().context("EXDATE")?;
        Ok(Self { component, zones, place, start, length, replaces, rules, added, excluded })
    }

    pub fn edited(&self, edit: impl FnOnce(&mut Component)) -> Result<Self> {
        let mut component = (*self.component).clone();
        edit(&mut component);
        Self::read(component.into(), self.zones.clone(), self.place)
    }

    /// As [`Self::edited`], and tells other programs that this is a later version.
    pub fn revised(&self, edit: impl FnOnce(&mut Component)) -> Result<Self> {
        self.edited(|component| {
            edit(component);
            component.set(Line::new("SEQUENCE", &self.sequence().saturating_add(1).to_string()));
        })
    }

    /// A copy to add to a calendar.
    pub fn copied(&self) -> Self {
        Self { component: self.component.detached().into(), place: None, ..self.clone() }
    }

    pub fn sequence(&self) -> u32 {
        self.component.text("SEQUENCE").parse().unwrap_or(0)
    }

    pub fn title(&self) -> String {
        self.component.text("SUMMARY")
    }

    pub fn is_cancelled(&self) -> bool {
        self.component.says("STATUS", "CANCELLED")
    }

    /// Whether it takes the place of the later occurrences too.
    pub fn is_onward(&self) -> bool {
        self.component.get("RECURRENCE-ID").is_some_and(|line| line.has("RANGE", "THISANDFUTURE"))
    }

    pub fn organizer(&self) -> Option<String> {
        self.component.get("ORGANIZER").and_then(address)
    }

    /// The addresses of the people who have declined, or of the others.
    pub fn attendees(&self, declined: bool) -> Vec<String> {
        let people = self
            .component
            .all("ATTENDEE")
            .filter(|line| !line.has("CUTYPE", "ROOM") && !line.has("CUTYPE", "RESOURCE"));
        people.filter(|line| line.has("PARTSTAT", "DECLINED") == declined).filter_map(address).collect()
    }

    /// Whether it takes up the time of the person with these addresses.
    pub fn blocks(&self, owner: &[String]) -> bool {
        !self.component.says("TRANSP", "TRANSPARENT")
            && !self.component.says("X-MICROSOFT-CDO-BUSYSTATUS", "FREE")
            && !self.attendees(true).iter().any(|address| owner.contains(address))
    }
}

/// Keeps a DURATION that is still right.
pub fn set_times(component: &mut Component, start: &Time, length: Length) {
    component.set(start.line("DTSTART"));
    if Length::parse(&component.text("DURATION")).ok() != Some(length) || component.get("DTEND").is_some() {
        component.remove(&["DURATION", "DTEND"][..if length.roughly() == 0 { 2 } else { 1 }]);
        if length.roughly() > 0 {
            component.set(start.plus(length).line("DTEND"));
        }
    }
}
