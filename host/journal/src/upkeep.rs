//! Keeping the store small and sound: `gc` and `verify`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use belay_storage::{DatabaseError, database};

use crate::diff::blobs;
use crate::error::At;
use crate::journal::Lock;
use crate::retention::Trust;
use crate::steps::{Step, steps_of};
use crate::{ChangeKind, Error, Hash, Journal, Status};

#[derive(Debug)]
pub struct Collected {
    /// How many changes newly lost their contents.
    pub expired: u64,
    pub freed: u64,
    pub size: u64,
    /// What was kept because of a doubt, in words.
    pub doubts: Vec<String>,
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

impl Journal {
    /// Changes up to this one no longer keep their contents.
    pub fn expired(&self) -> Result<u64, Error> {
        Ok(self.ids("SELECT expired FROM store", [])?[0])
    }

    /// Visits each entry whose contents the store must keep, with those.
    fn each_kept(
        &self,
        mut visit: impl FnMut(u64, &mut dyn Iterator<Item = (&Path, Hash)>),
    ) -> Result<(), Error> {
        let expired = self.expired()?;
        for id in self.ids("SELECT id FROM changes WHERE id > ? OR kind = 'proposal'", [expired as i64])? {
            let entry = self.change(id)?;
            match entry.kind {
                ChangeKind::Rejection => {}
                ChangeKind::Proposal if entry.status != Status::Pending => {}
                _ => visit(id, &mut blobs(self.diff(id)?.edits.iter())),
            }
        }
        Ok(())
    }

    fn needed_blobs(&self) -> Result<HashSet<Hash>, Error> {
        let mut needed = HashSet::new();
        self.each_kept(|_, blobs| needed.extend(blobs.map(|(_, hash)| hash)))?;
        for entry in
            self.ids("SELECT DISTINCT entry FROM steps WHERE entry > (SELECT expired FROM store)", [])?
        {
            let steps = steps_of(self.db()?, entry)?;
            needed.extend(blobs(steps.iter().map(|it| &it.step).flat_map(Step::edits)).map(|(_, hash)| hash));
        }
        Ok(needed)
    }

    /// Drops the contents that only changes older than `keep`, or rejected ones, need.
    /// The entries stay, and a change that only moved files can still be undone.
    ///
    /// Unless `forced`, it keeps what only a leap of the clock has made old, and what this database does not know.
    pub fn gc(&self, keep: Option<Duration>, forced: bool) -> Result<Collected, Error> {
        let lock = self.lock()?;
        let keep = keep.unwrap_or(self.options.keep);
        let last = self.last_too_old(keep, if forced { Trust::Full } else { Trust::Usual })?;
        let mut collected = self.collect(last, &lock)?;
        if self.last_too_old(keep, Trust::Full)? > last {
            let doubt = "the clock has leapt by most of a year or more since some changes, so their contents are kept";
            collected.doubts.push(doubt.into());
        }
        let unlisted = self.unlisted_blobs()?;
        if forced {
            for path in unlisted {
                collected.freed += path.metadata().map_or(0, |file| file.len());
                fs::remove_file(&path).at_home(&path)?;
            }
        } else if !unlisted.is_empty() {
            collected.doubts.push(format!(
                "{} does not know {} of the files in {}, as if it had been lost or replaced, so they are kept",
                self.database_path().display(),
                unlisted.len(),
                self.blob_folder().display()
            ));
        }
        Ok(collected)
    }

    /// Drops what no entry after `last` needs.
    fn collect(&self, last: u64, _: &Lock) -> Result<Collected, Error> {
        let db = self.db()?;
        // A damaged index could hide an entry that needs a content.
        if let Some(finding) = database::findings(db)?.into_iter().next() {
            return Err(DatabaseError::Unsound { path: self.database_path(), finding }.into());
        }
        let size = self.store_size()?;
        let expired = last - self.expired()?;
        let transaction = db.unchecked_transaction()?;
        db.execute("UPDATE store SET expired = ?", [last as i64])?;
        let needed = self.needed_blobs()?;
        transaction.commit()?;

        // A file goes before its row, so that a crash leaves none that the database does not know.
        let mut query = db.prepare("SELECT hash FROM blobs")?;
        let hashes =
            query.query_map([], |row| row.get(0).map(Hash::from_bytes))?.collect::<Result<Vec<_>, _>>()?;
        let transaction = db.unchecked_transaction()?;
        for hash in hashes.into_iter().filter(|hash| !needed.contains(hash)) {
            match fs::remove_file(self.blob_path(hash)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.at_home(&self.blob_path(hash))?,
            }
            db.prepare_cached("DELETE FROM blobs WHERE hash = ?")?.execute([hash.as_bytes()])?;
        }
        transaction.commit()?;
        // This pragma frees one page for each row that is read from it.
        db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.count();
        db.pragma_update(None, "wal_checkpoint", "TRUNCATE")?;
        let left = self.store_size()?;
        Ok(Collected { expired, freed: size - left, size: left, doubts: Vec::new() })
    }

    /// Collects at most about once a day, so that retention holds without anyone running `gc`.
    /// The change that is about to be made does not depend on that.
    pub(crate) fn collect_if_due(&self, lock: &Lock) {
        let collect = || {
            if let Some(doubt) = self.clock_doubt()? {
                self.notice(format!("{doubt}; no saved content is dropped for that"));
            } else if self.may_be_due()? {
                let late = self.options.keep.saturating_add(Duration::from_secs(86_400));
                if self.last_too_old(late, Trust::Wary)? > self.expired()? {
                    self.collect(
                        self.last_too_old(self.options.keep, Trust::Wary)?.max(self.expired()?),
                        lock,
                    )?;
                }
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = collect() {
            self.notice(format!("old contents were not dropped: {error}"));
        }
    }

    /// Checks that every content that an entry needs is present, and matches its hash.
    pub fn verify(&self) -> Result<Verified, Error> {
        let _lock = self.lock()?;
        let database = database::findings(self.db()?)?;
        let (mut verified, mut intact) = (Verified { database, ..Verified::default() }, HashMap::new());
        self.each_kept(|change, blobs| {
            verified.changes += 1;
            for (path, hash) in blobs {
                if !*intact.entry(hash).or_insert_with(|| self.is_intact(hash)) {
                    verified.damage.push(Damage { change, path: path.into() });
                }
            }
        })?;
        verified.damage.dedup_by(|a, b| (a.change, &a.path) == (b.change, &b.path));
        Ok(Verified { blobs: intact.len(), ..verified })
    }
}
