//! What cancelling or moving occurrences does to a series. Nothing here reads or writes a calendar.

use std::collections::BTreeSet;

use belay_sdk::{Error, Result};

use crate::event::{Event, RECURRENCE, digest, set_times};
use crate::ics::{Component, Line};
use crate::rule::{Rule, WEEKDAYS};
use crate::series::{Occurrence, Series};
use crate::time::{ALWAYS, DAY, Form, Length, Time, Window, YEAR, clock};

/// The stretch around a change over which it is checked.
pub fn around(one: i64, other: i64) -> Window {
    (one.min(other) - YEAR, one.max(other) + 5 * YEAR)
}

fn too_intricate(series: &Series) -> Error {
    let rule = series.master().and_then(|master| master.rules.first()).map(|rule| format!(" ({rule})"));
    Error::new(format!("the series' rule{} cannot be changed that way", rule.unwrap_or_default()))
        .suggest("use the scope `this`, or cancel the series and create a new one")
}

/// The rule, ending with the last occurrence that starts by the instant `last`.
pub fn ending(rule: &Rule, start: &Time, last: i64) -> Result<Rule> {
    let is_local = matches!(start.form, Form::Date | Form::Floating);
    rule.with("UNTIL", if is_local { start.with(start.zone.local(last)) } else { Time::utc(last) }.value())
}

/// The rule for a series whose start moves to `new`. The caller checks that it fits.
fn shifted(rule: &Rule, old: &Time, new: &Time) -> Result<Rule> {
    let (mut rule, days) = (rule.clone(), new.local.div_euclid(DAY) - old.local.div_euclid(DAY));
    if let Some(last) = rule.last(old) {
        rule = ending(&rule, new, new.with(old.zone.local(last) + new.local - old.local).at())?;
    }
    let turned = |name: &str| match WEEKDAYS.iter().position(|own| *own == name) {
        Some(day) => WEEKDAYS[(day as i64 + days).rem_euclid(7) as usize].to_owned(),
        None => name.into(),
    };
    if let Some(names) = rule.part("BYDAY").filter(|_| days != 0) {
        let has_weeks = names.contains(',') && rule.part("INTERVAL").is_some_and(|interval| interval != "1");
        let later = names.split(',').map(turned).collect::<Vec<_>>().join(",");
        let has_weekend = |names: &str| names.contains("SA") || names.contains("SU");
        if names.contains(',') && has_weekend(&later) && !has_weekend(names) {
            return Err(Error::new(format!(
                "that would move the series from {names} to {later}, into the weekend"
            ))
            .suggest("keep the day and change only the time, or use the scope `this`"));
        }
        rule = rule.with("BYDAY", later)?;
        if has_weeks {
            rule = rule.with("WKST", turned(rule.part("WKST").unwrap_or("MO")))?;
        }
    }
    let (old, new) = (clock(old.local), clock(new.local));
    let parts = [
        ("BYMONTHDAY", old.day(), new.day()),
        ("BYMONTH", old.month(), new.month()),
        ("BYHOUR", old.hour(), new.hour()),
        ("BYMINUTE", old.minute(), new.minute()),
    ];
    for (name, old, new) in parts {
        if rule.part(name) == Some(&old.to_string()) {
            rule = rule.with(name, new)?;
        }
    }
    Ok(rule)
}

/// Gives the component these rules, and those of `master`'s extra and excluded dates that `change` keeps.
fn set_recurrence(
    component: &mut Component,
    master: &Event,
    rules: &[Rule],
    change: impl Fn(Time) -> Option<Time>,
) {
    let mut rules = rules.iter();
    component
        .rewrite("RRULE", |_| Vec::from_iter(rules.next().map(|rule| Line::new("RRULE", &rule.to_string()))));
    for name in ["RDATE", "EXDATE"] {
        component.rewrite(name, |line| {
            let (mut lines, mut is_same) = (Vec::new(), true);
            for value in line.value().split(',') {
                let (from, period) =
                    value.split_once('/').map_or((value, None), |(from, to)| (from, Some(to)));
                let Ok(old) = Time::parse(from, line.parameter("TZID"), &master.zones) else { continue };
                let new = change(master.start.align(&old));
                is_same &= new.as_ref().is_some_and(|new| new.at() == master.start.align(&old).at());
                let length =
                    master.added.iter().find(|(own, _)| own.at() == old.at()).and_then(|added| added.1);
                lines.extend(new.map(|new| match period.and(length) {
                    Some(length) => Line::new(
                        "RDATE;VALUE=PERIOD",
                        &format!("{}/PT{}S", Time::utc(new.at()).value(), length.roughly()),
                    ),
                    None => new.line(name),
                }));
            }
            if is_same { vec![line.clone()] } else { lines }
        });
    }
}

impl Series {
    pub fn emptied(&self) -> Self {
        Self { uid: self.uid.clone(), events: Vec::new() }
    }

    /// The UID of the series that splitting this one at `key` begins.
    pub fn sequel(&self, key: &Time) -> String {
        digest(&[&self.uid, &key.value()])
    }

    pub fn without(&self, key: &Time) -> Result<Self> {
        let mut rest = self.clone();
        if let Some(&index) = self.masters().first() {
            let master = &self.events[index];
            rest.events[index] = master.revised(|component| component.add(master.key_line("EXDATE", key)))?;
        }
        rest.events.retain(|event| self.key_of(event).is_none_or(|own| own.at() != key.at()));
        Ok(if rest.count_from(i64::MIN)? == Some(0) { self.emptied() } else { rest })
    }

    /// Moves one occurrence. In a series that repeats, it becomes an exception.
    pub fn with_one_moved(
        &self,
        one: &Occurrence,
        start: &Time,
        length: Length,
        edit: impl Fn(&mut Component),
    ) -> Result<Self> {
        let (mut series, event) = (self.clone(), &self.events[one.index]);
        let change = |component: &mut Component| {
            set_times(component, start, length);
            edit(component);
        };
        if event.replaces.is_some() || !self.repeats() {
            series.events[one.index] = event.revised(change)?;
        } else {
            series.events.push(event.copied().revised(|component| {
                component.remove(&RECURRENCE);
                component.add(event.key_line("RECURRENCE-ID", &one.key));
                change(component);
            })?);
        }
        Ok(series)
    }

    /// What comes before `key`, and the rest as a series of its own. The first is empty if nothing does.
    pub fn split(&self, key: &Time) -> Result<(Self, Self)> {
        let (at, window) = (key.at(), around(key.at(), key.at()));
        if self.occurrences((ALWAYS.0, window.1))?.iter().all(|one| one.key.at() >= at) {
            return Ok((self.emptied(), self.clone()));
        }
        let (mut head, mut tail) = (self.emptied(), Self { uid: self.sequel(key), events: Vec::new() });
        for (index, event) in self.events.iter().enumerate() {
            match self.key_of(event) {
                Some(own) if own.at() >= at => tail.events.push(event.copied()),
                None if self.masters().contains(&index) => {
                    let (mut before, mut after) = (Vec::new(), Vec::new());
                    for rule in &event.rules {
                        let past = 1 + rule.expand(&event.start, (ALWAYS.0, key.local))?.len();
                        if rule.count.is_some_and(|count| count <= past)
                            || rule.last(&event.start).is_some_and(|last| last < at)
                        {
                            before.push(rule.clone());
                            continue;
                        }
                        before.push(ending(rule, &event.start, at - 1)?);
                        after.push(
                            rule.count.map_or(Ok(rule.clone()), |count| rule.with("COUNT", count - past))?,
                        );
                    }
                    head.events.push(event.revised(|component| {
                        set_recurrence(component, event, &before, |time| (time.at() < at).then_some(time));
                    })?);
                    let rest = event.copied().edited(|component| {
                        set_times(component, key, event.length);
                        set_recurrence(component, event, &after, |time| (time.at() >= at).then_some(time));
                    })?;
                    tail.events.insert(0, rest);
                }
                _ => head.events.push(event.clone()),
            }
        }
        for event in &mut tail.events {
            *event = event.edited(|component| component.set(Line::new("UID", &tail.uid)))?;
        }
        let mut parts = [head.appearance(window)?, tail.appearance(window)?].concat();
        let mut whole = self.appearance(window)?;
        parts.sort();
        whole.sort();
        if parts == whole { Ok((head, tail)) } else { Err(too_intricate(self)) }
    }

    /// How many occurrences from the key `since` on stay where they were put when all move with `one`.
    pub fn count_staying(&self, one: &Occurrence, since: i64) -> u32 {
        let current = self.events.iter().filter(|event| !event.is_cancelled());
        let keys = current.filter_map(|event| {
            self.key_of(event).map(|key| key.at()).filter(|key| *key != event.start.at())
        });
        keys.filter(|key| *key >= since && *key != one.key.at()).collect::<BTreeSet<_>>().len() as u32
    }

    /// Moves every occurrence as far as it takes to bring `one` from where it is now to `start`.
    ///
    /// Another that was moved by itself stays where it was put. With no `length`, each keeps its own.
    pub fn with_all_moved(
        &self,
        one: &Occurrence,
        start: &Time,
        length: Option<Length>,
        edit: impl Fn(&mut Component),
    ) -> Result<Self> {
        let (key, is_alike) = (&one.key, |time: &Time| time.is_date() == start.is_date());
        let master = self.master().filter(|master| is_alike(&master.start) && is_alike(&one.start));
        let master = master.ok_or_else(|| too_intricate(self))?;
        let shift = master.start.align(start).local - master.start.align(&one.start).local;
        let later = |time: &Time| time.with(time.local + shift);
        let (first, window) = (later(&master.start), (ALWAYS.0, key.local + 10 * YEAR));
        let mut rules = Vec::new();
        for old in &master.rules {
            let new = shifted(old, &master.start, &first)?;
            let wanted = old.expand(&master.start, window)?.into_iter().map(|local| local + shift);
            if !wanted.eq(new.expand(&first, (window.0, window.1 + shift))?) {
                return Err(too_intricate(self));
            }
            rules.push(new);
        }
        let moved = |event: &Event| match self.key_of(event) {
            None if event.sequence() < master.sequence() => Ok(event.clone()),
            own => event.revised(|component| {
                let length = length.unwrap_or(event.length);
                match own {
                    None => {
                        set_times(component, &first, length);
                        set_recurrence(component, master, &rules, |time| Some(later(&time)));
                    }
                    Some(own) => {
                        component.set(later(&own).line("RECURRENCE-ID"));
                        if own.at() == key.at() {
                            set_times(component, start, length);
                        } else if own.at() == event.start.at() {
                            set_times(component, &later(&own), length);
                        }
                    }
                }
                edit(component);
            }),
        };
        Ok(Self { uid: self.uid.clone(), events: self.events.iter().map(moved).collect::<Result<_>>()? })
    }
}
