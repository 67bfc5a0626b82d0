//! Records a native program from outside: saves what it could change, and afterwards journals the difference.
//!
//! The table `watched` holds the saved states, and spares reading a file whose stamp is as it was. The file
//! `watch.json` stands for as long as a program may have made changes that are not journalled.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use belay_storage::sync;
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, now};
use crate::error::At;
use crate::history::Entry;
use crate::os_bytes::StoredPath;
use crate::stage::state_of;
use crate::{
    Author, Change, ChangeKind, Content, Diff, Edit, Error, Ignored, Journal, Kind, Side, Stat, Time,
};

/// The coarsest clock of any filesystem. A file that is newer could change again and keep its stamp.
const TICK: Time = 2_000_000_000;

/// The right to run a native program. Two at once could not be told apart, and one could swap a folder
/// for a link while the other is being confined.
pub struct Turn(#[expect(dead_code, reason = "closing the file releases the lock")] File);

/// What a program could change.
#[derive(Default)]
pub struct Watched {
    pub roots: Vec<PathBuf>,
    /// The roots, and all below them that is not skipped.
    pub paths: Vec<PathBuf>,
    pub skipped: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Intent {
    token: String,
    run: Option<u64>,
    source: String,
    roots: Vec<StoredPath>,
    skipped: Vec<StoredPath>,
}

fn stamp(stat: &Stat) -> String {
    format!("{} {} {} {}", stat.identity.0, stat.size, stat.mtime, stat.ctime)
}

fn side(disk: &mut Disk, path: &Path, stat: &Stat) -> io::Result<Side> {
    let mut state = state_of(stat, &(stat.kind == Kind::Link).then(|| disk.read_link(path)).transpose()?);
    state.xattrs = if stat.kind == Kind::Link { Vec::new() } else { disk.xattrs(path)? };
    state.content = (stat.kind == Kind::File).then(|| Content::Disk(path.into()));
    Ok(Side { path: path.into(), state })
}

impl Journal {
    fn watch_path(&self) -> PathBuf {
        self.folder.join("watch.json")
    }

    /// `None` while another program has its turn.
    pub fn take_turn(&self) -> Result<Option<Turn>, Error> {
        let path = self.folder.join("watch.lock");
        let file = File::create(&path).at(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Turn(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at(&path),
        }
    }

    /// Each saved entry's stamp, and its state as JSON.
    fn saved_below<'a>(
        &self,
        roots: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<BTreeMap<PathBuf, (String, String)>, Error> {
        let (mut query, mut saved) = (
            self.db()?.prepare("SELECT path, stamp, state FROM watched WHERE path BETWEEN ? AND ?")?,
            BTreeMap::new(),
        );
        for root in roots {
            let first = root.as_os_str().as_bytes();
            for row in
                query.query_map((first, [first, b"\xff"].concat()), |row| <(Vec<u8>, _, _)>::try_from(row))?
            {
                let (path, stamp, state) = row?;
                let path = Path::new(OsStr::from_bytes(&path));
                saved.extend(path.starts_with(root).then(|| (path.into(), (stamp, state))));
            }
        }
        Ok(saved)
    }

    /// Saves all that is `watched`, durably. A program may then start.
    pub fn begin_watch(&self, watched: &Watched, author: Author, turn: &Turn) -> Result<(), Error> {
        self.end_watch(&|_| false, turn)?;
        let (lock, mut disk, began) = (self.lock()?, Disk::default(), now());
        self.collect_if_due(&lock);
        let (mut stale, mut fresh, mut stamps) =
            (self.saved_below(watched.roots.iter())?, Diff::default(), Vec::new());
        for path in &watched.paths {
            let Some(stat) = disk.stat(path).at(path)?.filter(|stat| stat.kind.is_ordinary()) else {
                continue;
            };
            if stale.remove(path).is_none_or(|(saved, _)| saved != stamp(&stat)) {
                fresh.edits.push(Edit::between(None, Some(side(&mut disk, path, &stat).at(path)?)));
                stamps.push(if began - stat.ctime < TICK { String::new() } else { stamp(&stat) });
            }
        }
        self.save_contents(&mut fresh.edits, self.options.max_size, &lock)?;
        let all = self.db()?.unchecked_transaction()?;
        for path in stale.keys() {
            all.prepare_cached("DELETE FROM watched WHERE path = ?")?
                .execute([path.as_os_str().as_bytes()])?;
        }
        for (Side { path, state }, stamp) in fresh.edits.iter().map(Edit::subject).zip(stamps) {
            let hash = state.content.as_ref().and_then(Content::hash).map(|hash| *hash.as_bytes());
            let row = (path.as_os_str().as_bytes(), stamp, hash, serde_json::to_string(state)?);
            all.prepare_cached("INSERT OR REPLACE INTO watched VALUES (?, ?, ?, ?)")?.execute(row)?;
        }
        all.commit()?;

        let [roots, skipped] =
            [&watched.roots, &watched.skipped].map(|paths| paths.iter().cloned().map(StoredPath).collect());
        let token = format!("{:016x}", fastrand::u64(..));
        let json =
            serde_json::to_vec(&Intent { token, run: author.run, source: author.source, roots, skipped })?;
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&json).and_then(|()| sync(file.as_file()))?;
            file.persist(self.watch_path()).map_err(io::Error::from)?;
            sync(&File::open(&self.folder)?)
        };
        write().at_home(&self.watch_path())
    }

    /// Journals what has changed since the watch began, if anything has. A new folder that is ignored is
    /// left out, unless it `matters`.
    pub fn end_watch(
        &self,
        matters: &dyn Fn(&Path) -> bool,
        _: &Turn,
    ) -> Result<Option<(Change, Diff)>, Error> {
        let intent: Intent = match fs::read(self.watch_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => serde_json::from_slice(&json.at(&self.watch_path())?)?,
        };
        let (lock, mut recorded) = (self.lock()?, None);
        if self.ids("SELECT id FROM changes WHERE token = ?", [&intent.token])?.is_empty() {
            let mut diff = self.difference(&intent, matters)?;
            // It has happened, so a full store is no reason to leave it unrecorded.
            self.save_contents(&mut diff.edits, u64::MAX, &lock)?;
            let essence = |side: &Option<Side>| {
                side.as_ref()
                    .map(|side| (side.state.content.as_ref().and_then(Content::hash), side.state.mode))
            };
            diff.edits.retain(|edit| essence(&edit.before) != essence(&edit.after));
            self.spare_other_names(&mut diff, &intent.token);
            if !diff.edits.is_empty() {
                let author = Author { run: intent.run, source: intent.source };
                let entry = Entry::new(ChangeKind::Change, author);
                let id = self.append(&entry, &diff, &serde_json::to_string(&diff)?, Some(&intent.token))?;
                recorded = Some((self.change(id)?, diff));
            }
        }
        fs::remove_file(self.watch_path()).at(&self.watch_path())?;
        Ok(recorded)
    }

    fn difference(&self, intent: &Intent, matters: &dyn Fn(&Path) -> bool) -> Result<Diff, Error> {
        let (roots, mut disk, mut diff) =
            (intent.roots.iter().map(|root| &root.0), Disk::default(), Diff::default());
        let (mut saved, skipped): (_, HashSet<_>) =
            (self.saved_below(roots.clone())?, intent.skipped.iter().map(|path| &path.0).collect());
        let old = |path: &Path, json: &str| {
            serde_json::from_str(json).map(|state| Side { path: path.into(), state })
        };
        let mut rest: Vec<_> = roots.map(|root| (root.clone(), Ignored::default())).collect();
        while let Some((path, ignored)) = rest.pop() {
            let stat = disk
                .stat(&path)
                .ok()
                .flatten()
                .filter(|stat| stat.kind.is_ordinary() && !skipped.contains(&path));
            let Some(stat) = stat else { continue };
            let before = saved.remove(&path);
            if stat.kind == Kind::Folder {
                if before.is_none() && ignored.holds(&path) && !matters(&path) {
                    continue;
                }
                let inside = ignored.inside(&path);
                rest.extend(
                    disk.list(&path)
                        .unwrap_or_default()
                        .iter()
                        .map(|listed| (path.join(&listed.name), inside.clone())),
                );
            }
            if before.as_ref().is_some_and(|(saved, _)| *saved == stamp(&stat)) {
                continue;
            }
            let before = before.map(|(_, json)| old(&path, &json)).transpose()?;
            let after = side(&mut disk, &path, &stat)
                .map_err(|error| self.notice(format!("{} is not recorded: {error}", path.display())));
            match (before, after.ok()) {
                (Some(before), Some(after))
                    if (before.state.kind, &before.state.target) == (stat.kind, &after.state.target) =>
                {
                    let list = if stat.kind == Kind::Folder { &mut diff.folders } else { &mut diff.edits };
                    list.push(Edit::between(Some(before), Some(after)));
                }
                (before, after) => {
                    diff.edits.extend([Edit::between(before, None), Edit::between(None, after)])
                }
            }
        }
        for (path, (_, json)) in saved {
            diff.edits.push(Edit::between(Some(old(&path, &json)?), None));
        }
        diff.edits.retain(|edit| edit.sides().count() > 0);
        diff.edits.sort_by(|one, other| one.subject().path.cmp(&other.subject().path));
        diff.folders.retain(|edit| edit.sides().any(|side| side.state.mtime != edit.subject().state.mtime));
        Ok(diff)
    }

    /// Journals what a program did whose Belay was killed.
    pub(crate) fn recover_watch(&self) {
        let Some(Ok(Some(turn))) = self.is_watching().then(|| self.take_turn()) else { return };
        match self.end_watch(&|_| false, &turn) {
            Ok(None) => {}
            Ok(Some((change, _))) => self.notice(format!(
                "a program was interrupted; all that has changed in its folders since it began is now change {} ({})",
                change.id, change.summary
            )),
            Err(error) => self.notice(format!("what an interrupted program changed cannot be recorded yet: {error}")),
        }
    }

    pub(crate) fn is_watching(&self) -> bool {
        self.watch_path().exists()
    }
}
