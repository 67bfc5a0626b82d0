//! Keeping the store small and sound: `gc` and `verify`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use crate::journal::Lock;
use crate::{ChangeKind, Diff, Error, Hash, Journal, Status};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Debug)]
pub struct Collected {
    /// How many changes newly lost their contents.
    pub expired: u64,
    pub freed: u64,
    pub size: u64,
}

#[derive(Debug)]
pub struct Damage {
    pub change: u64,
    pub path: PathBuf,
}

#[derive(Debug, Default)]
pub struct Verified {
    pub changes: usize,
    pub blobs: usize,
    pub damage: Vec<Damage>,
    /// What SQLite finds wrong with the database itself.
    pub database: Vec<String>,
}

fn seconds(age: Duration) -> i64 {
    i64::try_from(age.as_secs()).unwrap_or(i64::MAX)
}

impl Journal {
    /// Changes up to this one no longer keep their contents.
    pub fn expired(&self) -> Result<u64, Error> {
        Ok(self.ids("SELECT expired FROM store", [])?[0])
    }

    /// Visits each diff whose contents the store must keep.
    fn each_kept_diff(&self, mut visit: impl FnMut(u64, &Diff)) -> Result<(), Error> {
        let expired = self.expired()?;
        for id in self.ids("SELECT id FROM changes WHERE id > ? OR kind = 'proposal'", [expired as i64])? {
            let change = self.change(id)?;
            if change.kind != ChangeKind::Proposal || change.status == Status::Pending {
                visit(id, &self.diff(id)?);
            }
        }
        Ok(())
    }

    /// Drops the contents that only changes older than `keep`, or rejected ones, need.
    /// The entries stay, and a change that only moved files can still be undone.
    pub fn gc(&self, keep: Option<Duration>) -> Result<Collected, Error> {
        self.collect(keep.unwrap_or(self.options.keep), &self.lock()?)
    }

    pub(crate) fn collect(&self, keep: Duration, _: &Lock) -> Result<Collected, Error> {
        let (size, expired) = (self.store_size()?, self.expired()?);
        let transaction = self.db()?.unchecked_transaction()?;
        // Up to the first entry that is young enough, in case the clock was once set back.
        let sql = "UPDATE store SET expired = coalesce( \
                   (SELECT min(id) - 1 FROM changes WHERE id > expired AND unixepoch() - time < ?), \
                   (SELECT max(id) FROM changes), 0)";
        self.db()?.execute(sql, [seconds(keep)])?;
        let mut needed = HashSet::new();
        self.each_kept_diff(|_, diff| needed.extend(diff.blobs().map(|(_, hash)| hash)))?;
        self.db()?.execute("DELETE FROM watched WHERE NOT ?", [self.is_watching()])?;
        let sql = "SELECT hash FROM blobs EXCEPT SELECT hash FROM watched";
        let mut query = self.db()?.prepare(sql)?;
        for hash in query.query_map([], |row| row.get(0))?.collect::<Result<Vec<[u8; 32]>, _>>()? {
            if !needed.contains(&Hash::from_bytes(hash)) {
                self.db()?.prepare_cached("DELETE FROM blobs WHERE hash = ?")?.execute([hash])?;
            }
        }
        transaction.commit()?;
        self.remove_unlisted_blobs()?;
        // This pragma frees one page for each row that is read from it.
        self.db()?.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.count();
        self.db()?.pragma_update(None, "wal_checkpoint", "TRUNCATE")?;
        let left = self.store_size()?;
        Ok(Collected { expired: self.expired()? - expired, freed: size - left, size: left })
    }

    /// Collects at most about once a day, so that retention holds without anyone running `gc`.
    pub(crate) fn collect_if_due(&self, lock: &Lock) -> Result<(), Error> {
        let sql =
            "SELECT id FROM changes WHERE id = (SELECT expired + 1 FROM store) AND unixepoch() - time > ?";
        if !self.ids(sql, [seconds(self.options.keep.saturating_add(DAY))])?.is_empty() {
            self.collect(self.options.keep, lock)?;
        }
        Ok(())
    }

    /// Checks that every content that an entry needs is present, and matches its hash.
    pub fn verify(&self) -> Result<Verified, Error> {
        let _lock = self.lock()?;
        let mut check = self.db()?.prepare("PRAGMA integrity_check")?;
        let mut database = check.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
        database.retain(|line| line != "ok");
        let (mut verified, mut intact) = (Verified { database, ..Verified::default() }, HashMap::new());
        self.each_kept_diff(|change, diff| {
            verified.changes += 1;
            for (path, hash) in diff.blobs() {
                if !*intact.entry(hash).or_insert_with(|| self.is_intact(hash)) {
                    verified.damage.push(Damage { change, path: path.into() });
                }
            }
        })?;
        verified.damage.dedup_by(|a, b| (a.change, &a.path) == (b.change, &b.path));
        Ok(Verified { blobs: intact.len(), ..verified })
    }
}
