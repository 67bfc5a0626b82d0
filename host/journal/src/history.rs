//! The journal's entries: appending them, and working out what each now stands at.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use rusqlite::{OptionalExtension, Params};
use serde::{Deserialize, Serialize};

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
    Rejection,
    /// A send that awaits approval.
    Request,
    /// Something that left the machine, and cannot be undone.
    Send,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Applied,
    PartlyUndone,
    Undone,
    Pending,
    Approved,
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
    /// The edits, by index, that no later entry has reversed or settled.
    pub(crate) open: BTreeSet<usize>,
}

impl Change {
    /// Whether the edit at `index` is still applied, or for a proposal, still pending.
    pub fn is_open(&self, index: usize) -> bool {
        self.open.contains(&index)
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
    pub links: Vec<(u64, BTreeSet<usize>)>,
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

        let sql = "SELECT links.change, links.edits, changes.kind FROM links \
                   JOIN changes ON changes.id = links.change WHERE links.target = ?";
        let mut query = self.db()?.prepare_cached(sql)?;
        let (mut open, mut links, mut rejected): (BTreeSet<_>, _, _) =
            ((0..edits as usize).collect(), 0, true);
        for link in query.query_map([id as i64], |row| <(i64, String, String)>::try_from(row))? {
            let (entry, settled, by) = link?;
            let mut settled = serde_json::from_str(&settled)?;
            // An undo counts only as far as it is not redone.
            if by == "undo"
                && let Some(mut left) = self.left_by_redos(entry as u64)?
            {
                let Some(edits) = left.remove(&id) else { continue };
                settled = edits;
            }
            open = &open - &settled;
            links += 1;
            rejected &= by == "rejection";
        }
        let status = match kind {
            ChangeKind::Proposal if !open.is_empty() => Status::Pending,
            ChangeKind::Request if links == 0 => Status::Pending,
            ChangeKind::Proposal | ChangeKind::Request if rejected => Status::Rejected,
            ChangeKind::Proposal | ChangeKind::Request => Status::Approved,
            _ if links == 0 => Status::Applied,
            _ if open.is_empty() => Status::Undone,
            _ => Status::PartlyUndone,
        };
        let targets = self.ids("SELECT target FROM links WHERE change = ? ORDER BY target", [id as i64])?;
        let author = Author { run: run.map(|run| run as u64), source };
        let (summary, send) = (serde_json::from_str(&summary)?, self.send_record(id)?);
        Ok(Change { id, time, kind, author, summary, status, targets, send, open })
    }

    /// Each of the entry's targets, with the edits of it that the entry took.
    pub(crate) fn links(&self, id: u64) -> Result<Vec<(u64, BTreeSet<usize>)>, Error> {
        let mut query =
            self.db()?.prepare_cached("SELECT target, edits FROM links WHERE change = ? ORDER BY target")?;
        let rows = query.query_map([id as i64], |row| <(i64, String)>::try_from(row))?;
        rows.map(|row| {
            let (target, edits) = row?;
            Ok((target as u64, serde_json::from_str(&edits)?))
        })
        .collect()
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
        match (change.kind, change.targets.first()) {
            (ChangeKind::Change, _) if change.status != Status::Undone => Ok(Some(change.whole())),
            (ChangeKind::Redo, Some(undo)) => {
                let redone = self.change(*undo)?.targets.into_iter().map(|id| self.change(id));
                let mut redone = redone.collect::<Result<Vec<_>, _>>()?;
                if redone.iter().any(|entry| entry.kind == ChangeKind::Change) {
                    redone.retain(|entry| entry.kind == ChangeKind::Change);
                } else if change.is_forced_redo() {
                    // Only forced redos were undone, so one of those, or this one, is what stands.
                    redone.push(change.clone());
                }
                Ok(redone.iter().rfind(|entry| entry.status != Status::Undone).map(Change::whole))
            }
            _ => Ok(None),
        }
    }
}
