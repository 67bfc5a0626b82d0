//! Takes a native program's edit back out of a file's other names (hard links), and keeps it under the edited one.

use std::collections::HashMap;
use std::io;

use super::apply::Applier;
use super::plan::Plan;
use crate::{Content, Diff, Journal, Kind, Side, State};

impl Journal {
    /// Gives a file of its own to each name that `diff` altered in place, if that file has a name outside `diff`.
    /// The contents must be in the store.
    pub(crate) fn spare_other_names(&self, diff: &mut Diff, token: &str) {
        let inode = |state: &State| {
            state.identity.filter(|_| state.shared && state.kind == Kind::File).map(|identity| identity.0)
        };
        let before = diff.edits.iter().filter_map(|edit| edit.before.as_ref());
        let shared: HashMap<_, _> =
            before.filter_map(|side| Some((inode(&side.state)?, side.state.clone()))).collect();
        let essence =
            |state: &State| (state.identity, state.content.as_ref().and_then(Content::hash), state.mode);
        let mut altered = HashMap::<_, Vec<&mut Side>>::new();
        for side in diff.edits.iter_mut().filter_map(|edit| edit.after.as_mut()) {
            if let Some((inode, old)) = inode(&side.state).and_then(|inode| shared.get_key_value(&inode))
                && old.identity == side.state.identity
                && essence(old) != essence(&side.state)
            {
                altered.entry(inode).or_default().push(side);
            }
        }

        let nothing = Diff::default();
        let plan = Plan::new(&nothing, token);
        let mut applier = Applier::new(self, &plan);
        for (inode, names) in altered {
            let stat = applier.disk.stat(&names[0].path).ok().flatten();
            if stat.is_none_or(|stat| stat.links <= names.len() as u64) {
                continue;
            }
            for side in names {
                let outcome = match applier.separate(side, &shared[inode], token) {
                    Ok(()) => "it is now a file of its own, and they are as they were".into(),
                    Err(error) => format!("they show the program's edit too: {error}"),
                };
                self.notice(format!("{} had other names (hard links); {outcome}", side.path.display()));
            }
        }
    }
}

impl Applier<'_> {
    /// Makes `side` anew, and returns the file that had its name to the `old` state.
    fn separate(&mut self, side: &mut Side, old: &State, token: &str) -> io::Result<()> {
        let own =
            Side { path: side.path.with_file_name(format!(".belay-{token}")), state: side.state.clone() };
        let spare = own.path.with_added_extension("new");
        let folder = side.path.parent().unwrap_or(&side.path);
        let folder_stat = self.disk.stat(folder)?;
        let made = self
            .make(&own, None, &spare)
            .and_then(|()| self.write(&side.path, &side.path, old, side.state.mode));
        made.inspect_err(|_| drop(self.disk.remove(&own.path, Kind::File)))?;
        self.disk.replace(&own.path, &side.path)?;
        side.state.shared = false;
        side.state.identity = self.disk.stat(&side.path)?.map(|stat| stat.identity);
        if let Some(stat) = folder_stat {
            // Only its owner may set a folder's time.
            let _ = self.disk.set_times(folder, None, stat.mtime);
        }
        self.disk.flush([&side.path, folder])
    }
}
