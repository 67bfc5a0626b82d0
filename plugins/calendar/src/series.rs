//! The events that share a UID, and the occurrences that they come to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use belay_sdk::Result;

use crate::ListedEvent;
use crate::event::{Event, digest};
use crate::time::{ALWAYS, DAY, Length, Time, Window, clock};

#[derive(Clone, Default)]
pub struct Series {
    pub uid: String,
    pub events: Vec<Event>,
}

#[derive(Clone)]
pub struct Occurrence {
    /// The event that describes it, by its index in the series.
    pub index: usize,
    /// When the series' rule has it start, wherever it has moved since.
    pub key: Time,
    pub start: Time,
    pub length: Length,
}

impl Occurrence {
    pub fn span(&self) -> Window {
        (self.start.at(), self.start.plus(self.length).at())
    }
}

/// Something of no length is in a window if its instant is.
pub fn overlaps((start, end): Window, (from, to): Window) -> bool {
    start < to && (end > from || start >= from)
}

pub fn some<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}

impl Series {
    /// The latest versions of the event itself. Only a faulty export has several that differ.
    pub fn masters(&self) -> Vec<usize> {
        let all = || self.events.iter().enumerate().filter(|(_, event)| event.replaces.is_none());
        let (latest, mut seen) = (all().map(|(_, event)| event.sequence()).max(), BTreeSet::new());
        let current = all().filter(|(_, event)| Some(event.sequence()) == latest);
        current
            .filter(|(_, event)| seen.insert((event.start.at(), event.title())))
            .map(|(index, _)| index)
            .collect()
    }

    pub fn master(&self) -> Option<&Event> {
        self.masters().first().map(|index| &self.events[*index])
    }

    /// Events that pass for earlier versions of it, but have another title and so may be other events.
    pub fn displaced(&self) -> impl Iterator<Item = &Event> {
        let titles: Vec<_> = self.masters().iter().map(|index| self.events[*index].title()).collect();
        self.events.iter().filter(move |event| event.replaces.is_none() && !titles.contains(&event.title()))
    }

    pub fn repeats(&self) -> bool {
        self.events
            .iter()
            .any(|event| event.replaces.is_some() || !event.rules.is_empty() || !event.added.is_empty())
    }

    /// The occurrence that this event replaces, in the form of the series' start.
    pub fn key_of(&self, event: &Event) -> Option<Time> {
        event.replaces.as_ref().map(|key| self.master().map_or(key.clone(), |master| master.start.align(key)))
    }

    /// In order, without those that are cancelled.
    pub fn occurrences(&self, window: Window) -> Result<Vec<Occurrence>> {
        let (masters, master) = (self.masters(), self.master());
        if master.is_some_and(Event::is_cancelled) {
            return Ok(Vec::new());
        }
        let mut changed: Vec<_> = (self.events.iter().enumerate())
            .filter_map(|(index, event)| {
                let key = event
                    .replaces
                    .as_ref()
                    .map(|key| master.map_or(key.clone(), |own| own.start.align(key)))?;
                Some(Occurrence { index, key, start: event.start.clone(), length: event.length })
            })
            .collect();
        changed.sort_by_cached_key(|one| {
            (one.key.at(), Reverse((self.events[one.index].sequence(), one.index)))
        });
        changed.dedup_by_key(|one| one.key.at());
        let replaced: BTreeSet<_> = changed.iter().map(|one| one.key.at()).collect();
        let onward: Vec<_> = changed.iter().filter(|one| self.events[one.index].is_onward()).collect();
        let shift = |one: &Occurrence| one.key.align(&one.start).local - one.key.local;
        let reach = DAY + onward.iter().map(|one| shift(one).abs() + one.length.roughly()).max().unwrap_or(0);

        let (mut found, mut excluded) = (Vec::new(), BTreeSet::new());
        for index in masters {
            let event = &self.events[index];
            excluded.extend(event.excluded.iter().map(|time| event.start.align(time).at()));
            let mut starts = BTreeMap::from([(event.start.at(), (event.start.clone(), None))]);
            for rule in &event.rules {
                let near = (window.0 - reach - event.length.roughly(), window.1 + reach);
                let times = rule.expand(&event.start, near)?.into_iter().map(|local| event.start.with(local));
                starts.extend(times.map(|time| (time.at(), (time, None))));
            }
            let added = event.added.iter().map(|(time, length)| (event.start.align(time), *length));
            starts.extend(added.map(|(time, length)| (time.at(), (time, length))));
            for (at, (key, length)) in starts.into_iter().filter(|(at, _)| !replaced.contains(at)) {
                found.push(match onward.iter().rfind(|one| one.key.at() < at) {
                    Some(&one) => Occurrence { start: key.with(key.local + shift(one)), key, ..one.clone() },
                    None => {
                        Occurrence { index, start: key.clone(), key, length: length.unwrap_or(event.length) }
                    }
                });
            }
        }
        let is_kept = |one: &Occurrence| !excluded.contains(&one.key.at());
        found.retain(is_kept);
        // Some programs exclude the time that an occurrence has moved from. But a move that is older than the
        // series has been removed since.
        let is_current =
            |one: &Occurrence| master.is_none_or(|own| self.events[one.index].sequence() >= own.sequence());
        found.extend(
            changed
                .into_iter()
                .filter(|one| is_kept(one) || one.start.at() != one.key.at() && is_current(one)),
        );
        found.retain(|one| overlaps(one.span(), window) && !self.events[one.index].is_cancelled());
        found.sort_by_cached_key(Occurrence::span);
        Ok(found)
    }

    /// How many occurrences there are from the one with this key on. `None` if they have no end.
    pub fn count_from(&self, key: i64) -> Result<Option<u32>> {
        if self.master().is_some_and(|master| master.rules.iter().any(|rule| rule.is_endless())) {
            return Ok(None);
        }
        Ok(Some(self.occurrences(ALWAYS)?.iter().filter(|one| one.key.at() >= key).count() as u32))
    }

    /// What people see of it in the window. Servers rewrite the text, so this is what is compared.
    pub fn appearance(&self, window: Window) -> Result<Vec<(Window, String, String)>> {
        let seen = |one: &Occurrence| {
            let event = &self.events[one.index];
            (one.span(), event.title(), event.component.text("LOCATION"))
        };
        Ok(self.occurrences(window)?.iter().map(seen).collect())
    }

    /// Short enough for a model to copy. Its date says where to look for it.
    pub fn id(&self, one: &Occurrence) -> String {
        let hash = digest(&[&self.uid, &one.key.value(), &one.start.value()]);
        format!("{}-{hash:.6}", clock(one.start.local).strftime("%Y%m%d"))
    }

    pub fn listed(&self, one: &Occurrence, owner: &[String]) -> ListedEvent {
        let event = &self.events[one.index];
        let rule = self.master().and_then(|master| master.rules.first());
        ListedEvent {
            id: self.id(one),
            title: event.title(),
            start: one.start.show(),
            end: one.start.plus(one.length).show(),
            day: one.start.weekday(),
            location: Some(event.component.text("LOCATION")).filter(|text| !text.is_empty()),
            description: event.description(),
            tentative: event.is_tentative(owner).then_some(true),
            organizer: event.organizer(),
            attendees: some(event.attendees(false)),
            declined: some(event.attendees(true)),
            repeats: self.repeats().then(|| rule.map_or("on set dates".into(), ToString::to_string)),
            free: (!event.blocks(owner)).then_some(true),
            calendar: None,
        }
    }
}
