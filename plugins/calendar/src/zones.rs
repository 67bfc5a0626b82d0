//! Time zones: by IANA or Windows name from the bundled database, or as a calendar's VTIMEZONE defines them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use belay_sdk::{Context, Error, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use windows_timezones::WindowsTimezone;

use crate::ics::{Component, Line};
use crate::rule::Rule;
use crate::time::{DAY, Form, Time, YEAR, clock, offset_seconds, offset_text};

/// The years for which a VTIMEZONE's rules are worked out: about 1900 to 2200.
const DEFINED: (i64, i64) = (-70 * YEAR, 230 * YEAR);

#[derive(Clone)]
pub enum Zone {
    Known(TimeZone),
    /// In order and never empty: when an offset begins, the offset before, and that offset.
    Defined(Rc<[(i64, i64, i64)]>),
}

fn timestamp(at: i64) -> Timestamp {
    Timestamp::from_second(at).unwrap_or(if at < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

impl Zone {
    pub fn users() -> Self {
        static ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
            TimeZone::get(&std::env::var("TZ").unwrap_or_default()).unwrap_or_else(|_| belay_sdk::time_zone())
        });
        Self::Known(ZONE.clone())
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::Known(zone) = self { zone.iana_name() } else { None }
    }

    fn offset(&self, at: i64) -> i64 {
        match self {
            Self::Known(zone) => offset_seconds(zone.to_offset(timestamp(at))),
            Self::Defined(changes) => match changes.partition_point(|change| change.0 <= at) {
                0 => changes[0].1,
                past => changes[past - 1].2,
            },
        }
    }

    pub fn local(&self, at: i64) -> i64 {
        at + self.offset(at)
    }

    /// A time that the clocks skip or repeat is read with the offset from before, as RFC 5545 asks.
    pub fn instant(&self, local: i64) -> i64 {
        let [before, after] = [local - DAY, local + DAY].map(|near| local - self.offset(near));
        if before != after && self.local(before) != local && self.local(after) == local {
            after
        } else {
            before
        }
    }

    fn defined(definition: &Component) -> Result<Self> {
        let mut changes = Vec::new();
        for part in definition.children() {
            let offset = |name: &str| {
                let text = part.text(name).replace(':', "");
                let number = |range| text.get(range).and_then(|digits: &str| digits.parse::<u8>().ok());
                let size = number(1..3).zip(number(3..5)).ok_or_else(|| Error::new(format!("bad {name}")))?;
                Ok::<_, Error>(
                    (i64::from(size.0) * 3600 + i64::from(size.1) * 60)
                        * if text.starts_with('-') { -1 } else { 1 },
                )
            };
            let (from, to) = (offset("TZOFFSETFROM")?, offset("TZOFFSETTO")?);
            let read = |text: &str| Time::parse(text, None, &Zones::default()).map(|time| time.local);
            let zone = Self::Defined([(0, from, from)].into());
            let start = Time { local: read(&part.text("DTSTART"))?, form: Form::Floating, zone };
            let mut onsets = vec![start.local];
            for rule in part.all("RRULE") {
                onsets.extend(Rule::parse(rule.value())?.expand(&start, DEFINED)?);
            }
            for date in part.all("RDATE").flat_map(|line| line.value().split(',')) {
                onsets.push(read(date)?);
            }
            changes.extend(onsets.into_iter().map(|local| (local - from, from, to)));
        }
        changes.sort_unstable();
        if changes.is_empty() {
            Err(Error::new("it has no offsets"))
        } else {
            Ok(Self::Defined(changes.into()))
        }
    }
}

/// The zones that one VCALENDAR can name.
#[derive(Default)]
pub struct Zones {
    /// The zone of the times that name none, if it is not the user's.
    pub floating: Option<String>,
    definitions: BTreeMap<String, Rc<Component>>,
    found: RefCell<BTreeMap<String, Result<Zone>>>,
}

impl Zones {
    pub fn of(calendar: &Component) -> Self {
        let zones = calendar.children().filter(|child| child.name == "VTIMEZONE");
        let definitions = zones.map(|zone| (zone.text("TZID"), zone.clone())).collect();
        let floating = Some(calendar.text("X-WR-TIMEZONE")).filter(|name| !name.is_empty());
        Self { floating, definitions, ..Self::default() }
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Result<Zone> {
        self.found.borrow_mut().entry(name.into()).or_insert_with(|| self.find(name)).clone()
    }

    /// The database comes first, since exports often define only the current rule.
    fn find(&self, name: &str) -> Result<Zone> {
        let known = |name: &str| TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map(Zone::Known);
        // Some programs put a prefix before the name: /mozilla.org/20050126_1/Europe/Paris.
        let mut endings = [name].into_iter().chain(name.match_indices('/').map(|(at, _)| &name[at + 1..]));
        let windows = || known(name.parse::<WindowsTimezone>().ok()?.tzdb_id());
        let by_name = endings.find_map(known).or_else(windows);
        // A bare name such as EST may mean something else to the file than to the database.
        let is_sure = name.contains(['/', ' ']);
        match (by_name, self.definitions.get(name)) {
            (Some(zone), definition) if is_sure || definition.is_none() => Ok(zone),
            (by_name, Some(definition)) => Zone::defined(definition)
                .or_else(|error| by_name.ok_or(error))
                .context(format!("the time zone `{name}`")),
            _ => Err(Error::new(format!("the time zone `{name}` is neither known nor defined"))),
        }
    }

    /// A VTIMEZONE to go with an event from here. One that is made from the database covers 30 years.
    pub fn definition(&self, name: &str, since: i64) -> Option<Component> {
        if let Some(own) = self.definitions.get(name) {
            return Some(own.detached());
        }
        let Ok(Zone::Known(zone)) = self.get(name) else { return None };
        let first = zone.to_offset_info(timestamp(since - YEAR));
        let mut before = offset_seconds(first.offset());
        let mut onsets = BTreeMap::from([((first.dst().is_dst(), before, before), vec![since - YEAR])]);
        let changes = zone.following(timestamp(since - YEAR));
        for change in changes.take_while(|change| change.timestamp().as_second() < since + 30 * YEAR) {
            let after = offset_seconds(change.offset());
            let alike = onsets.entry((change.dst().is_dst(), before, after)).or_default();
            alike.push(change.timestamp().as_second() + before);
            before = after;
        }
        let mut definition = Component::new("VTIMEZONE", [Line::of_text("TZID", name)]);
        for ((is_summer, from, to), onsets) in onsets {
            let onsets: Vec<_> =
                onsets.iter().map(|at| clock(*at).strftime("%Y%m%dT%H%M%S").to_string()).collect();
            let lines = [
                ("DTSTART", onsets[0].clone()),
                ("TZOFFSETFROM", offset_text(from)),
                ("TZOFFSETTO", offset_text(to)),
            ];
            let lines = lines.into_iter().chain((onsets.len() > 1).then(|| ("RDATE", onsets.join(","))));
            let lines = lines.map(|(name, value)| Line::new(name, &value));
            definition
                .add_child(Component::new(if is_summer { "DAYLIGHT" } else { "STANDARD" }, lines).into());
        }
        Some(definition)
    }
}
