//! The journal's entries: appending them, and working out what each now stands at.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use rusqlite::{OptionalExtension, Params};
use serde::{Deserialize, Serialize};

use crate::replay::Leftovers;
use crate::steps::Step;
use crate::{Diff, Error, Journal, SendRecord, Summary};

/// What a command acts on: one change, written `12`, or a whole run, written `r3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id {
    Change(u64),
    Run(u64),
}

impl FromStr for Id {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |digits: &str| digits.parse::<u32>().map(u64::from);
        let id = match text.strip_prefix(['r', 'R']) {
            Some(digits) => number(digits).map(Self::Run),
            None => number(text.trim_start_matches('#')).map(Self::Change),
        };
        id.map_err(|_| "expected a change such as 12 or a run such as r3, as `belay log` lists them".into())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Change(id) => write!(out, "change {id}"),
            Self::Run(id) => write!(out, "run r{id}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Change,
    Undo,
    Redo,
    /// A saved stage. Approving it appends a change.
    Proposal,
    /// Its diff is what was turned down, and changed no file.
    Rejection,
    /// A send that awaits approval.
    Request,
    /// Something that left the machine, and cannot be undone.
    Send,
}

/// What an entry stands at, or one part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Applied,
    PartlyUndone,
    Undone,
    Pending,
    Approved,
    /// The rest is rejected: some of its files, or some hunks of one.
    PartlyApproved,
    Rejected,
}

/// Who made a change.
#[derive(Clone, Debug, Default)]
pub struct Author {
    pub run: Option<u64>,
    /// The tool, such as `files.move-files`.
    pub source: String,
}

/// One entry of the journal. [`Journal::diff`] loads its edits.
#[derive(Clone, Debug)]
pub struct Change {
    pub id: u64,
    /// Seconds since 1970.
    pub time: i64,
    pub kind: ChangeKind,
    pub author: Author,
    pub summary: Summary,
    pub status: Status,
    /// The entries that this one undoes, redoes, approves or rejects.
    pub targets: Vec<u64>,
    /// For a request or a send.
    pub send: Option<SendRecord>,
    fates: Vec<Status>,
}

impl Change {
    /// What has become of the edit at `part`. Only those of a change or a proposal have a fate.
    pub fn fate(&self, part: usize) -> Option<Status> {
        self.fates.get(part).copied()
    }

    /// The parts that have this fate.
    pub fn parts(&self, fate: Status) -> BTreeSet<usize> {
        (0..self.fates.len()).filter(|part| self.fates[*part] == fate).collect()
    }

    /// Its run, or itself if it was a lone call.
    pub fn whole(&self) -> Id {
        self.author.run.map_or(Id::Change(self.id), Id::Run)
    }
}

/// An entry to append.
pub(crate) struct Entry {
    pub kind: ChangeKind,
    pub author: Author,
    /// Its targets, and for a proposal, which of its parts this settles.
    pub links: BTreeMap<u64, BTreeSet<usize>>,
    pub steps: Vec<Step>,
    /// All of them, if this changes any.
    pub leftovers: Option<Leftovers>,
    /// What is turned down in the same breath. It takes the next number.
    pub rejection: Option<Box<(Entry, Diff)>>,
}

impl Entry {
    pub fn new(kind: ChangeKind, author: Author) -> Self {
        Self { kind, author, links: BTreeMap::new(), steps: Vec::new(), leftovers: None, rejection: None }
    }
}

/// The status of a whole whose parts have these fates.
fn status_of(fates: &[Status]) -> Option<Status> {
    let first = *fates.first()?;
    Some(match first {
        _ if fates.iter().all(|fate| *fate == first) => first,
        Status::Applied | Status::Undone => Status::PartlyUndone,
        _ if fates.contains(&Status::Pending) => Status::Pending,
        _ => Status::PartlyApproved,
    })
}

impl Journal {
    pub(crate) fn append(
        &self,
        entry: &Entry,
        diff: &Diff,
        json: &str,
        token: Option<&str>,
    ) -> Result<u64, Error> {
        let transaction = self.db()?.unchecked_transaction()?;
        let id = self.insert(entry, diff, json, token)?;
        if let Some((rejection, diff)) = entry.rejection.as_deref() {
            self.insert(rejection, diff, &serde_json::to_string(diff)?, None)?;
        }
        transaction.commit()?;
        Ok(id)
    }

    /// The caller holds a transaction.
    pub(crate) fn insert(
        &self,
        entry: &Entry,
        diff: &Diff,
        json: &str,
        token: Option<&str>,
    ) -> Result<u64, Error> {
        let (kind, summary) =
            (serde_json::to_value(entry.kind)?, serde_json::to_string(&Summary::of(&diff.edits))?);
        let (run, edits) = (entry.author.run.map(|run| run as i64), diff.edits.len() as i64);
        let sql = "INSERT INTO changes VALUES (NULL, unixepoch(), ?, ?, ?, ?, ?, ?)";
        let id = self.db()?.prepare_cached(sql)?.insert((
            kind.as_str(),
            run,
            &entry.author.source,
            edits,
            summary,
            token,
        ))?;
        self.db()?.prepare_cached("INSERT INTO diffs VALUES (?, ?)")?.execute((id, json))?;
        for (target, edits) in &entry.links {
            let link = (id, *target as i64, serde_json::to_string(edits)?);
            self.db()?.prepare_cached("INSERT INTO links VALUES (?, ?, ?)")?.execute(link)?;
        }
        for step in &entry.steps {
            step.insert(self.db()?, id as u64)?;
        }
        if let Some(leftovers) = &entry.leftovers {
            leftovers.save(self.db()?)?;
        }
        Ok(id as u64)
    }

    pub(crate) fn ids(&self, sql: &str, params: impl Params) -> Result<Vec<u64>, Error> {
        let mut query = self.db()?.prepare_cached(sql)?;
        Ok(query.query_map(params, |row| Ok(row.get::<_, i64>(0)? as u64))?.collect::<Result<_, _>>()?)
    }

    pub fn change(&self, id: u64) -> Result<Change, Error> {
        let mut query = self
            .db()?
            .prepare_cached("SELECT time, kind, run, source, edits, summary FROM changes WHERE id = ?")?;
        let row = query.query_row([id as i64], |row| row.try_into()).optional()?;
        let (time, kind, run, source, edits, summary): (i64, String, Option<i64>, String, u32, String) =
            row.ok_or_else(|| Error::NoSuchChange(format!("there is no change {id}")))?;
        let kind = serde_json::from_value(kind.into())?;
        let mut fates = Vec::new();
        let status = match kind {
            ChangeKind::Change | ChangeKind::Proposal => {
                fates = self.fates(id, kind, edits as usize)?;
                status_of(&fates)
            }
            // It has no edits, and is settled as one part would be.
            ChangeKind::Request => status_of(&self.fates(id, kind, 1)?),
            ChangeKind::Undo | ChangeKind::Redo => Some(self.status_of_steps(id)?),
            ChangeKind::Rejection | ChangeKind::Send => None,
        };
        Ok(Change {
            id,
            time,
            kind,
            author: Author { run: run.map(|run| run as u64), source },
            summary: serde_json::from_str(&summary)?,
            status: status.unwrap_or(Status::Applied),
            targets: self.ids("SELECT target FROM links WHERE change = ? ORDER BY target", [id as i64])?,
            send: self.send_record(id)?,
            fates,
        })
    }

    fn fates(&self, id: u64, kind: ChangeKind, count: usize) -> Result<Vec<Status>, Error> {
        let (first, sql) = match kind {
            ChangeKind::Change => (
                Status::Applied,
                "SELECT kind, parts FROM steps JOIN changes ON changes.id = entry WHERE change = ? ORDER BY steps.id",
            ),
            _ => (
                Status::Pending,
                "SELECT kind, iif(?2, '[0]', links.edits) FROM links JOIN changes ON changes.id = change WHERE target = ?1",
            ),
        };
        let mut query = self.db()?.prepare_cached(sql)?;
        let values = [id as i64, (kind == ChangeKind::Request).into()];
        let values = rusqlite::params_from_iter(&values[..query.parameter_count()]);
        let mut fates = vec![first; count];
        for row in query.query_map(values, |row| <(String, String)>::try_from(row))? {
            let (by, parts) = row?;
            let by = serde_json::from_value(by.into())?;
            for part in serde_json::from_str::<Vec<usize>>(&parts)? {
                let Some(fate) = fates.get_mut(part) else { continue };
                *fate = match (by, *fate) {
                    (ChangeKind::Undo, _) => Status::Undone,
                    (ChangeKind::Redo, _) => Status::Applied,
                    (ChangeKind::Rejection, Status::Pending) => Status::Rejected,
                    (_, Status::Pending) => Status::Approved,
                    _ => Status::PartlyApproved,
                };
            }
        }
        Ok(fates)
    }

    /// An undo or a redo stands for as long as no later step has taken its parts.
    fn status_of_steps(&self, entry: u64) -> Result<Status, Error> {
        let sql = "SELECT entry = ?1, change, parts FROM steps \
                   WHERE entry >= ?1 AND change IN (SELECT change FROM steps WHERE entry = ?1) ORDER BY id";
        let mut query = self.db()?.prepare_cached(sql)?;
        let mut fates = BTreeMap::new();
        for row in query.query_map([entry as i64], |row| <(bool, i64, String)>::try_from(row))? {
            let (is_own, change, parts) = row?;
            for part in serde_json::from_str::<Vec<usize>>(&parts)? {
                if is_own {
                    fates.insert((change, part), Status::Applied);
                } else if let Some(fate) = fates.get_mut(&(change, part)) {
                    *fate = Status::Undone;
                }
            }
        }
        Ok(status_of(&fates.into_values().collect::<Vec<_>>()).unwrap_or(Status::Undone))
    }

    /// The changes of which the undo or redo `entry` took parts, oldest first.
    pub fn changes_reversed_by(&self, entry: u64) -> Result<Vec<u64>, Error> {
        self.ids("SELECT DISTINCT change FROM steps WHERE entry = ? ORDER BY change", [entry as i64])
    }

    pub fn diff(&self, id: u64) -> Result<Diff, Error> {
        let mut query = self.db()?.prepare_cached("SELECT json FROM diffs WHERE change = ?")?;
        Ok(serde_json::from_str(&query.query_row([id as i64], |row| row.get::<_, String>(0))?)?)
    }

    /// Every entry, newest first, loaded as it is needed.
    pub fn log(&self) -> Result<impl Iterator<Item = Result<Change, Error>>, Error> {
        Ok((1..=self.last_id()?).rev().map(|id| self.change(id)))
    }

    pub fn last_id(&self) -> Result<u64, Error> {
        Ok(self.ids("SELECT coalesce(max(id), 0) FROM changes", [])?[0])
    }

    /// The newest entry that `wanted` makes something of.
    pub(crate) fn newest<T>(
        &self,
        wanted: impl Fn(Change) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        self.log()?.find_map(|change| change.and_then(&wanted).transpose()).transpose()
    }

    /// The highest run number that any change has.
    pub fn last_run(&self) -> Result<u64, Error> {
        Ok(self.ids("SELECT coalesce(max(run), 0) FROM changes WHERE run IS NOT NULL", [])?[0])
    }

    /// The entries that `id` stands for, oldest first. An approved proposal stands for what it became.
    pub fn changes(&self, id: Id) -> Result<Vec<Change>, Error> {
        let ids = match id {
            Id::Run(run) => self.ids("SELECT id FROM changes WHERE run = ? ORDER BY id", [run as i64])?,
            Id::Change(id) => {
                let sql = "SELECT change FROM links JOIN changes ON changes.id = links.change \
                           WHERE target = ? AND kind IN ('change', 'send') ORDER BY change";
                [vec![id], self.ids(sql, [id as i64])?].concat()
            }
        };
        let mut changes = ids.into_iter().map(|id| self.change(id)).collect::<Result<Vec<_>, _>>()?;
        changes.retain(|change| change.status != Status::Approved);
        Ok(changes)
    }

    /// The latest run as a whole, or the latest lone call: the latest that is applied or pending,
    /// or failing that, the latest of all.
    pub fn latest(&self) -> Result<Option<Id>, Error> {
        let standing = self.newest(|change| match change.status {
            Status::Pending => Ok(Some(change.whole())),
            _ => self.in_effect_through(&change),
        })?;
        match standing {
            None => self.newest(|change| Ok((change.kind == ChangeKind::Change).then(|| change.whole()))),
            found => Ok(found),
        }
    }

    /// The run or lone call that this entry applied or brought back, if that is still applied.
    pub(crate) fn in_effect_through(&self, change: &Change) -> Result<Option<Id>, Error> {
        let applied = match change.kind {
            ChangeKind::Change => return Ok(change.fates.contains(&Status::Applied).then(|| change.whole())),
            ChangeKind::Redo => self.changes_reversed_by(change.id)?,
            _ => return Ok(None),
        };
        for id in applied.into_iter().rev() {
            if let Some(whole) = self.in_effect_through(&self.change(id)?)? {
                return Ok(Some(whole));
            }
        }
        Ok(None)
    }
}
