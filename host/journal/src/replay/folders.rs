//! Folders that come and go with what they hold, in whatever order that is undone.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::{Error, Identity, Journal, State};

/// How many of the entries that removed a folder are searched for one that is missing.
const SEARCHED: u32 = 100;

/// The folders that a step had to keep, or to make, only for what they hold.
///
/// Each has the entry since which it is so. Taking an older change's last file out of it removes it.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Leftovers(pub(super) BTreeMap<PathBuf, u64>);

impl Leftovers {
    pub fn load(db: &Connection) -> Result<Self, Error> {
        let mut query = db.prepare_cached("SELECT path, since FROM leftovers")?;
        let mut leftovers = BTreeMap::new();
        for row in query.query_map([], |row| <(Vec<u8>, i64)>::try_from(row))? {
            let (path, since) = row?;
            leftovers.insert(PathBuf::from(OsString::from_vec(path)), since as u64);
        }
        leftovers.retain(|path, _| path.is_dir());
        Ok(Self(leftovers))
    }

    pub fn save(&self, db: &Connection) -> Result<(), Error> {
        db.execute("DELETE FROM leftovers", [])?;
        for (path, since) in &self.0 {
            let row = (path.as_os_str().as_bytes(), *since as i64);
            db.prepare_cached("INSERT INTO leftovers VALUES (?, ?)")?.execute(row)?;
        }
        Ok(())
    }

    pub(super) fn goes_with(&self, folder: &Path, change: u64) -> bool {
        self.0.get(folder).is_some_and(|since| change < *since)
    }
}

#[derive(Default)]
pub(super) struct Removed {
    /// Each as it last was.
    pub by_path: BTreeMap<PathBuf, State>,
    pub identities: HashSet<Identity>,
}

impl Journal {
    /// The folders that the entries after `change` removed.
    pub(super) fn removed_folders(&self, change: u64) -> Result<Removed, Error> {
        let sql = "SELECT id FROM changes WHERE id > ? AND kind IN ('change', 'undo', 'redo') \
                   AND summary ->> 'removed_folders' > 0 ORDER BY id DESC LIMIT ?";
        let mut folders = Removed::default();
        for id in self.ids(sql, (change as i64, SEARCHED))? {
            let removals = self.diff(id)?.edits.into_iter().filter(|edit| edit.is_of_folder());
            for side in removals.filter_map(|edit| edit.before) {
                folders.identities.extend(side.state.identity);
                folders.by_path.entry(side.path).or_insert(side.state);
            }
        }
        Ok(folders)
    }
}
