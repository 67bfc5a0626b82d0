//! How old the journal's entries are, given that the clock may be wrong.
//!
//! An entry's age is the sum of the gaps between the entries after it. A gap that is too long to believe counts for
//! less, so that one leap of the clock cannot make everything old at once.

use std::time::Duration;

use crate::{Error, Journal};

const DAY: i64 = 86_400;
/// A longer gap is more likely a wrong year than a holiday.
const LEAP: i64 = 300 * DAY;

/// How much of a gap between two entries counts.
#[derive(Clone, Copy)]
pub(crate) enum Trust {
    /// At most a third of the time to keep, for when nobody has asked.
    Wary,
    /// All of it, unless it is a leap.
    Usual,
    Full,
}

fn seconds(age: Duration) -> i64 {
    i64::try_from(age.as_secs()).unwrap_or(i64::MAX)
}

impl Journal {
    fn now(&self) -> Result<i64, Error> {
        Ok(self.db()?.prepare_cached("SELECT unixepoch()")?.query_row([], |row| row.get(0))?)
    }

    /// The newest entry that is older than `keep`, with all before it.
    pub(crate) fn last_too_old(&self, keep: Duration, trust: Trust) -> Result<u64, Error> {
        let keep = seconds(keep);
        let expired = self.expired()?;
        let now = self.now()?;
        let mut query =
            self.db()?.prepare_cached("SELECT id, time FROM changes WHERE id > ? ORDER BY id DESC")?;
        let mut earliest = now;
        let mut age: i64 = 0;
        let mut last = None;
        for row in query.query_map([expired as i64], |row| <(i64, i64)>::try_from(row))? {
            let (id, time) = row?;
            let gap = earliest.saturating_sub(time).max(0);
            earliest = earliest.min(time);
            age = age.saturating_add(match trust {
                Trust::Wary => gap.min(keep / 3 + 1),
                Trust::Usual if gap > LEAP => 0,
                Trust::Usual | Trust::Full => gap,
            });
            // A young entry before an old one shows that the clock was once set back.
            if age < keep || (0..keep).contains(&now.saturating_sub(time)) {
                last = None;
            } else {
                last.get_or_insert(id as u64);
            }
        }
        Ok(last.unwrap_or(expired))
    }

    /// Whether the oldest entry that has its contents is past `keep` by a day, so that looking further is worth it.
    pub(crate) fn may_be_due(&self) -> Result<bool, Error> {
        let sql = "SELECT id FROM changes WHERE id = (SELECT expired + 1 FROM store) AND abs(unixepoch() - time) > ?";
        Ok(!self.ids(sql, [seconds(self.options.keep).saturating_add(DAY)])?.is_empty())
    }

    /// What is odd about the clock, going by the latest entry.
    pub fn clock_doubt(&self) -> Result<Option<String>, Error> {
        let sql = "SELECT coalesce((SELECT unixepoch() - time FROM changes ORDER BY id DESC LIMIT 1), 0)";
        let gap: i64 = self.db()?.prepare_cached(sql)?.query_row([], |row| row.get(0))?;
        let way = if gap < 0 { "before" } else { "after" };
        Ok((!(-2 * DAY..=LEAP).contains(&gap)).then(|| {
            format!(
                "the clock is {} days {way} the journal's latest entry, so one of the two may be wrong",
                gap.abs() / DAY
            )
        }))
    }
}
