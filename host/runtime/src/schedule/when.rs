//! When a job runs: by a cron expression or once, on the clock of one time zone.

use std::fmt;

use croner::Cron;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Failure, FailureKind};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct When {
    #[serde(flatten)]
    rule: Rule,
    /// An IANA name. Local times are kept as they were given, so they follow any change of the zone's rules.
    pub zone: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Rule {
    Cron(String),
    At(String),
}

const LONGEST: usize = 500;
const CRON_HINT: &str = "write minute, hour, day, month and weekday, as in \"0 8 * * MON-FRI\"";

fn bad(message: String, next: &str) -> Failure {
    Failure::new(FailureKind::Usage, message).suggest(next)
}

fn find_zone(name: Option<&str>) -> Result<(TimeZone, String), Failure> {
    let zone = name.map_or_else(TimeZone::try_system, |name| TimeZone::get(name.trim())).ok();
    let named = zone.and_then(|zone| Some((zone.clone(), zone.iana_name()?.to_owned())));
    named.ok_or_else(|| {
        let message = name.map_or("this machine's time zone has no name".into(), |name| {
            format!("`{name}` is not a time zone")
        });
        bad(message, "give an IANA name, such as Europe/Berlin or America/New_York")
    })
}

/// A date and time, or a time of day alone, which is its next turn.
fn local_time(text: &str, zone: &TimeZone, now: Timestamp) -> Option<DateTime> {
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Some(zone.to_datetime(instant));
    }
    // An hour may have one digit, and a date alone would be a midnight that nobody meant.
    let (day, time) = text.rsplit_once([' ', 'T', 't']).unwrap_or(("", text));
    let time = format!("{}{time}", if time.find(':')? == 1 { "0" } else { "" }).parse().ok()?;
    let now = zone.to_datetime(now);
    let day = match day.trim().to_lowercase().as_str() {
        "today" => now.date(),
        "" if time > now.time() => now.date(),
        "" | "tomorrow" => now.date().tomorrow().ok()?,
        day => day.parse().ok()?,
    };
    Some(day.to_datetime(time))
}

impl When {
    /// From `cron` or `at`, by default in the user's own zone. Refuses what would never come.
    pub fn new(
        cron: Option<&str>,
        at: Option<&str>,
        zone: Option<&str>,
        now: Timestamp,
    ) -> Result<Self, Failure> {
        let (clock, zone) = find_zone(zone)?;
        let rule = match (cron, at) {
            (Some(cron), None) if cron.len() > LONGEST => {
                return Err(bad(format!("a cron expression has at most {LONGEST} characters"), CRON_HINT));
            }
            (Some(cron), None) => {
                let unread = |error| bad(format!("`{cron}` is not a cron expression: {error}"), CRON_HINT);
                cron.parse::<Cron>().map_err(unread)?;
                Rule::Cron(cron.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            (None, Some(at)) => {
                let next = "write it as \"2027-01-10 08:00\", \"tomorrow 08:00\" or \"08:00\"";
                let time = local_time(at.trim(), &clock, now);
                Rule::At(time.ok_or_else(|| bad(format!("`{at}` is not a date and time"), next))?.to_string())
            }
            _ => {
                let next = "give `cron` for a job that repeats, or `at` for one that runs once";
                return Err(bad("a job needs either `cron` or `at`".into(), next));
            }
        };
        let when = Self { rule, zone };
        match (when.after(now), &when.rule) {
            (Some(_), _) => Ok(when),
            (None, Rule::At(at)) => {
                Err(bad(format!("{at} has passed in {}", when.zone), "give a later time"))
            }
            (None, Rule::Cron(cron)) => Err(bad(format!("no day to come fits `{cron}`"), CRON_HINT)),
        }
    }

    /// Its first slot after `since`. A time that summer time skips or repeats still has exactly one.
    pub fn after(&self, since: Timestamp) -> Option<Timestamp> {
        let zone = TimeZone::get(&self.zone).ok()?;
        match &self.rule {
            Rule::At(at) => zone.to_timestamp(at.parse().ok()?).ok().filter(|slot| *slot > since),
            Rule::Cron(cron) => {
                let since = Timestamp::from_second(since.as_second()).ok()?.to_zoned_datetime(zone);
                Some(cron.parse::<Cron>().ok()?.find_next_occurrence(&since, false).ok()?.timestamp())
            }
        }
    }

    pub fn slots(&self, since: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.after(since), |slot| self.after(*slot))
    }

    /// Its last slot that is after `since` and not after `now`, found without walking through the rest.
    pub(super) fn latest(&self, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let starts = (0..40).map(|power| now.as_second() - (1 << power));
        let starts = starts.filter_map(|second| Some(Timestamp::from_second(second).ok()?.max(since)));
        starts.into_iter().find_map(|start| self.slots(start).take_while(|slot| *slot <= now).last())
    }

    /// `slot` on this zone's clock.
    pub fn show(&self, slot: Timestamp, format: &str) -> String {
        let zone = TimeZone::get(&self.zone).unwrap_or(TimeZone::UTC);
        slot.to_zoned_datetime(zone).strftime(format).to_string()
    }

    /// Such as `Mon 2027-01-11 08:00`.
    pub fn day_and_time(&self, slot: Timestamp) -> String {
        self.show(slot, if slot.as_second() % 60 == 0 { "%a %F %H:%M" } else { "%a %F %T" })
    }
}

impl fmt::Display for When {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Rule::At(_) => out.write_str("Once"),
            Rule::Cron(cron) => {
                let words = cron.parse::<Cron>().map(|cron| cron.describe()).unwrap_or_default();
                write!(out, "{} ({cron})", words.trim_end_matches('.'))
            }
        }
    }
}
