//! Rooms. An event is in those that its LOCATION names, and a booking is its times under its UID in the
//! room's calendar.

use belay_sdk::{Error, Result};

use crate::calendars::{Calendar, Kind};
use crate::event::{Event, RECURRENCE, set_times};
use crate::ics::{Component, Line};
use crate::save::Write;
use crate::series::Series;
use crate::time::{Time, Window, YEAR};

/// Outlook, too, parts several locations with semicolons.
fn places(component: &Component) -> Vec<String> {
    component
        .text("LOCATION")
        .split(';')
        .map(str::trim)
        .filter(|place| !place.is_empty())
        .map(Into::into)
        .collect()
}

fn is_called(room: &Calendar, text: &str) -> bool {
    let (name, text) = (room.name.to_lowercase(), text.trim().to_lowercase());
    [Some(&*text), text.strip_prefix("room."), text.strip_prefix("room "), text.strip_suffix(" room")]
        .contains(&Some(&name))
}

fn is_online(place: &str) -> bool {
    let place = place.to_lowercase();
    let is_service = |word: &str| ["online", "teams", "zoom", "webex", "skype", "meet"].contains(&word);
    place.contains("://") || place.split(|letter: char| !letter.is_alphanumeric()).any(is_service)
}

fn is_in(event: &Event, room: &Calendar) -> bool {
    !event.is_cancelled() && places(&event.component).iter().any(|place| is_called(room, place))
}

/// The rooms, and which of them a call asks for.
pub struct Rooms {
    all: Vec<Calendar>,
    /// `Some(None)` asks for no room at all.
    wanted: Option<Option<String>>,
}

impl Rooms {
    pub fn new(wanted: Option<&str>) -> Result<Self> {
        let all = Calendar::of_kind(Kind::Room);
        let find = |text: &str| match all.iter().find(|room| is_called(room, text)) {
            Some(room) => room.check_writable().map(|()| Some(room.name.clone())),
            None if text.eq_ignore_ascii_case("none") => Ok(None),
            None => {
                let names: Vec<_> = all.iter().map(|room| &*room.name).collect();
                Err(Error::new(format!("there is no room named `{text:.80}`")).suggest(
                    match names.is_empty() {
                        true => "the user can add one with `belay calendar add NAME URL --room`".into(),
                        false => format!("the rooms are: {}", names.join(", ")),
                    },
                ))
            }
        };
        Ok(Self { wanted: wanted.map(find).transpose()?, all })
    }

    /// Moves an event to the wanted room. Of where it was, only a link or an online service stays.
    pub fn relocate(&self, component: &mut Component) {
        let room = self.all.iter().find(|room| self.is_wanted(room));
        let is_there = room.is_none_or(|room| places(component).iter().any(|place| is_called(room, place)));
        self.name_room(component, |place| is_there || is_online(place));
    }

    fn is_wanted(&self, room: &Calendar) -> bool {
        self.wanted.as_ref().is_some_and(|name| name.as_ref() == Some(&room.name))
    }

    /// Names the wanted room in place of any other, before the other places that `stays` accepts.
    pub fn name_room(&self, component: &mut Component, stays: impl Fn(&str) -> bool) {
        let Some(wanted) = &self.wanted else { return };
        let others = places(component)
            .into_iter()
            .filter(|place| stays(place) && !self.all.iter().any(|room| is_called(room, place)));
        match wanted.iter().cloned().chain(others).collect::<Vec<_>>().join("; ") {
            location if location.is_empty() => component.remove(&["LOCATION"]),
            location => component.set(Line::of_text("LOCATION", &location)),
        }
    }

    /// The writes that make the bookings follow `old` to `new`, and what to say of them.
    ///
    /// `start` is the new time, if there is one. A room that is taken then is an error.
    pub fn plan(
        &self,
        old: &Series,
        new: &[&Series],
        start: Option<i64>,
        window: Window,
    ) -> Result<(Vec<Write>, Vec<String>)> {
        let (mut writes, mut notes) = (Vec::new(), Vec::new());
        for room in &self.all {
            let was_there = old.events.iter().any(|event| is_in(event, room));
            let stays = new.iter().any(|series| series.events.iter().any(|event| is_in(event, room)));
            // A new event's location asks for the room that it names.
            let is_wanted = self.is_wanted(room) || stays && !was_there;
            if !is_wanted && !was_there {
                continue;
            }
            let before = spans(&booking(old, room, None)?, window)?;
            let check_unbooked = || {
                new.iter().try_for_each(|series| {
                    let fresh = besides(&spans(&booking(series, room, None)?, window)?, &before);
                    start.map_or(Ok(()), |start| check_free(room, &fresh, start, new))
                })
            };
            if room.is_read_only {
                check_unbooked()?;
                notes.push(format!("{} is read-only, so no booking there was changed", room.name));
                continue;
            }
            let homes =
                new.iter().map(|series| room.home_of(&series.uid, None)).collect::<Result<Vec<_>>>()?;
            if !is_wanted
                && homes.iter().zip(new).all(|(home, series)| !home.series.contains_key(&series.uid))
            {
                check_unbooked()?;
                notes.push(format!(
                    "{} {} booking for it",
                    room.name,
                    if stays { "has no" } else { "no longer has a" }
                ));
                continue;
            }
            let mut after = Vec::new();
            for (document, series) in homes.into_iter().zip(new) {
                let held = document.series.get(&series.uid);
                let series = booking(series, room, held)?;
                let had = held.map(|held| spans(held, window)).transpose()?.unwrap_or_default();
                let times = spans(&series, window)?;
                let (fresh, freed) = (besides(&times, &had), besides(&had, &times));
                start.map(|start| check_free(room, &fresh, start, new)).transpose()?;
                after.extend(times);
                writes.push(Write {
                    deed: format!("the booking of {} is changed", room.name),
                    caption: caption(room, &fresh, &freed),
                    document,
                    series,
                });
            }
            let gains = is_wanted || after.iter().any(|span| before.binary_search(span).is_err());
            if gains || after.len() < before.len() {
                notes.push(format!("{} is {}", room.name, if gains { "booked" } else { "released" }));
            }
        }
        // The new room is secured before the old one is let go.
        let name = self.wanted.clone().flatten().map(|name| format!("the booking of {name} is changed"));
        writes.sort_by_key(|write| Some(&write.deed) != name.as_ref());
        Ok((writes, notes))
    }
}

/// Those of `spans` that are not among the ordered `others`.
fn besides(spans: &[Window], others: &[Window]) -> Vec<Window> {
    spans.iter().filter(|span| others.binary_search(span).is_err()).copied().collect()
}

fn caption(room: &Calendar, fresh: &[Window], freed: &[Window]) -> String {
    let when = |spans: &[Window]| {
        let more = if spans.len() > 1 { " and later dates" } else { "" };
        spans.first().map(|first| format!("{}{more}", Time::utc(first.0).brief()))
    };
    match (when(fresh), when(freed)) {
        (Some(fresh), Some(freed)) => format!("Book {} on {fresh}, in place of {freed}", room.name),
        (Some(fresh), None) => format!("Book {} on {fresh}", room.name),
        (None, Some(freed)) => format!("Release {} on {freed}", room.name),
        (None, None) => format!("Update the booking of {}", room.name),
    }
}

fn spans(series: &Series, window: Window) -> Result<Vec<Window>> {
    Ok(series.occurrences(window)?.iter().map(|one| one.span()).collect())
}

/// A series is checked from now, or from `start` if that is past, until two years after `start`.
fn check_free(room: &Calendar, wanted: &[Window], start: i64, own: &[&Series]) -> Result<()> {
    let since = start.min(jiff::Timestamp::now().as_second());
    let wanted: Vec<_> = wanted.iter().filter(|span| span.1 > since && span.0 < start + 2 * YEAR).collect();
    let (Some(first), Some(end)) = (wanted.first(), wanted.iter().map(|span| span.1).max()) else {
        return Ok(());
    };
    let mut clashes = Vec::new();
    let warnings = room.scan((first.0, end), |series, one| {
        let (from, to) = one.span();
        let is_other = own.iter().all(|own| own.uid != series.uid) && series.events[one.index].blocks(&[]);
        clashes.extend(
            (is_other && wanted.iter().any(|span| span.0 < to && from < span.1)).then_some((from, to)),
        );
    })?;
    let message = match (clashes.iter().min(), warnings.first()) {
        (Some(&(from, to)), _) => {
            format!("{} is taken from {} to {}", room.name, Time::utc(from).show(), Time::utc(to).show())
        }
        (_, Some(warning)) => format!("it is unknown whether {} is free: {warning}", room.name),
        _ => return Ok(()),
    };
    Err(Error::new(message).suggest("find-free-time gives other times and rooms"))
}

/// The occurrences of `series` that are in the room. It tells others the title and times, and no more.
fn booking(series: &Series, room: &Calendar, held: Option<&Series>) -> Result<Series> {
    let entry = |event: &Event, lines: Vec<Line>| {
        let blank = || Component::new("VEVENT", [Line::of_text("UID", &series.uid), crate::create::stamp()]);
        let mut component = held.and_then(Series::master).map_or_else(blank, |own| own.component.detached());
        let is_private =
            event.component.says("CLASS", "PRIVATE") || event.component.says("CLASS", "CONFIDENTIAL");
        component.remove(&RECURRENCE);
        component.set(Line::of_text("SUMMARY", &if is_private { "Booked".into() } else { event.title() }));
        set_times(&mut component, &event.start, event.length);
        lines.into_iter().for_each(|line| component.add(line));
        Event::read(component.into(), event.zones.clone(), None)
    };
    let mut exceptions: Vec<_> =
        series.events.iter().filter_map(|event| Some((series.key_of(event)?, event))).collect();
    let elsewhere: Vec<_> = exceptions.extract_if(.., |(_, event)| !is_in(event, room)).collect();
    let mut events = Vec::new();
    if let Some(master) = series.master().filter(|master| is_in(master, room)) {
        let rules = RECURRENCE.iter().flat_map(|name| master.component.all(name));
        let rules = rules.map(|line| Line::new(line.head(), line.value()));
        events
            .push(entry(master, rules.chain(elsewhere.iter().map(|(key, _)| key.line("EXDATE"))).collect())?);
    } else if !exceptions.is_empty() {
        // Servers refuse exceptions that have no series, so the first becomes one, with the rest as its dates.
        exceptions.sort_by_key(|(_, event)| event.start.at());
        let (_, first) = exceptions.remove(0);
        exceptions.iter_mut().for_each(|(key, event)| *key = first.start.align(&event.start));
        events.push(entry(first, exceptions.iter().map(|(key, _)| key.line("RDATE")).collect())?);
    }
    for (key, event) in exceptions {
        events.push(entry(event, vec![key.line("RECURRENCE-ID")])?);
    }
    let booking = Series { uid: series.uid.clone(), events };
    Ok(if booking.count_from(i64::MIN)? == Some(0) { booking.emptied() } else { booking })
}
