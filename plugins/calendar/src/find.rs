//! Finds the one occurrence that a call means.

use belay_sdk::{Error, Result};

use crate::calendars::Calendar;
use crate::dav::Query;
use crate::document::Document;
use crate::series::{Occurrence, Series};
use crate::time::{self, ALWAYS, DAY, Time, YEAR};

pub struct Found {
    pub calendar: Calendar,
    pub document: Document,
    pub series: Series,
    pub one: Occurrence,
    /// False where a title stands for a whole series, and `one` is merely its first.
    pub is_exact: bool,
}

/// `event` is an id, a title or a UID.
pub fn find(event: &str, on: Option<&str>, calendar: Option<&str>) -> Result<Found> {
    let wanted = event.trim().to_lowercase();
    let dated = wanted.split_once('-').filter(|(date, hash)| (date.len(), hash.len()) == (8, 6));
    let dated = dated.and_then(|(date, _)| Time::typed("event", date).ok());
    let window = match (&dated, on.map(|on| Time::typed("on", on)).transpose()?) {
        (Some(day), _) => Some((day.local - DAY, day.local + 2 * DAY)),
        (_, Some(on)) if on.is_date() => Some(time::window(&on, &on)?),
        (_, on) => on.map(|on| (on.at(), on.at() + 1)),
    };
    let (mut documents, mut matches) = (Vec::new(), Vec::new());
    for calendar in Calendar::chosen(calendar)? {
        for document in calendar.read(window.map_or(Query::All, Query::Within))? {
            for series in document.series.values().filter(|series| !series.events.is_empty()) {
                let is_named = |title: String| title.to_lowercase() == wanted || series.uid == event;
                if dated.is_none() && !series.events.iter().any(|event| is_named(event.title())) {
                    continue;
                }
                let all =
                    series.occurrences(window.unwrap_or((ALWAYS.0, series.events[0].start.at() + 5 * YEAR)));
                let all = if dated.is_some() { all.unwrap_or_default() } else { all? };
                let meant = all
                    .into_iter()
                    .filter(|one| series.id(one) == wanted || is_named(series.events[one.index].title()));
                let meant = meant.take(if window.is_none() && series.repeats() { 1 } else { 10 });
                matches.extend(meant.map(|one| (documents.len(), series.clone(), one)));
            }
            documents.push((calendar.clone(), document));
        }
    }
    // The second half of a split that awaits approval has the same title.
    let sequels: Vec<_> = matches.iter().map(|(_, series, one)| series.sequel(&one.key)).collect();
    matches.retain(|(_, series, _)| !sequels.contains(&series.uid));
    if matches.len() > 1 {
        let describe = |(index, series, one): &(usize, Series, Occurrence)| {
            format!("{} at {} in {}", series.id(one), one.start.show(), documents[*index].0.name)
        };
        let some: Vec<_> = matches.iter().take(10).map(describe).collect();
        return Err(Error::new(format!("several events match `{event}`: {}", some.join(", ")))
            .suggest("give one's id and calendar"));
    }
    let none = || {
        Error::new(format!(
            "there is no event `{event:.80}`{}",
            on.map(|on| format!(" on {on}")).unwrap_or_default()
        ))
        .suggest("list-events gives the ids; an id changes when its event moves")
    };
    let (index, series, one) = matches.pop().ok_or_else(none)?;
    let (calendar, document) = documents.swap_remove(index);
    Ok(Found { is_exact: window.is_some() || !series.repeats(), calendar, document, series, one })
}
