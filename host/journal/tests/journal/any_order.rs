//! Random calls, approvals, undos, redos, merges and edits by hand lose nothing, and can all be taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::PathBuf;

use belay_journal::{
    Author, ChangeKind, Error, Id, Merge, OnConflict, Open, Outcome, Pick, Picks, Selection, Status,
};
use fastrand::Rng;

use crate::world::{Call, World, quick_folder, seeds};

const NAMES: [&str; 9] = ["a", "b", "c", "d", "d/a", "d/b", "e", "e/a", "e/d/a"];

/// Each path's text, or `None` for a folder.
type Tree = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// Something that changed the disk, and the tree before it.
struct Event {
    /// `None` for an edit by hand.
    entry: Option<u64>,
    before: Tree,
}

#[derive(Default)]
struct Counts {
    approvals: u64,
    reversals: u64,
    merges: u64,
    forced: u64,
    by_hand: u64,
}

struct Trial<'a> {
    world: World,
    rng: Rng,
    events: Vec<Event>,
    /// What has been done, for when a check fails.
    story: Vec<String>,
    lines: u32,
    counts: &'a mut Counts,
}

fn files(tree: &Tree) -> BTreeMap<&PathBuf, String> {
    tree.iter()
        .filter_map(|(path, text)| Some((path, String::from_utf8_lossy(text.as_ref()?).into())))
        .collect()
}

impl Trial<'_> {
    fn tree(&self) -> Tree {
        let entries = self.world.tree().into_iter().skip(1);
        entries.map(|(path, entry)| (path, (entry.kind == 'f').then_some(entry.bytes))).collect()
    }

    fn story(&self) -> String {
        self.story.join("\n")
    }

    fn name(&mut self) -> &'static str {
        NAMES[self.rng.usize(..NAMES.len())]
    }

    fn some_names(&mut self) -> Vec<PathBuf> {
        let names: Vec<_> = (0..self.rng.usize(..3)).map(|_| self.name()).collect();
        self.world.paths(&names)
    }

    /// The text with lines that no other has.
    fn edited(&mut self, text: &[u8]) -> String {
        let mut lines: Vec<_> =
            String::from_utf8_lossy(text).lines().map(|line| format!("{line}\n")).collect();
        for _ in 0..self.rng.usize(1..3) {
            self.lines += 1;
            let at = self.rng.usize(..=lines.len());
            lines.splice(at..lines.len().min(at + self.rng.usize(..2)), [format!("{}\n", self.lines)]);
        }
        lines.concat()
    }

    fn operate(&mut self, Call { view, root }: &mut Call) -> Option<String> {
        let name = self.name();
        Some(match self.rng.u8(..10) {
            0..4 => {
                let file =
                    view.open(root, name, Open { write: true, create: true, ..Open::default() }).ok()?;
                let text = self.edited(&view.read(&file, 0, 1 << 16).unwrap());
                view.set_size(&file, 0).and_then(|()| view.write(&file, None, text.as_bytes())).unwrap();
                format!("write {name}")
            }
            4 | 5 => view
                .remove_file(root, name)
                .or_else(|_| view.remove_folder(root, name))
                .map(|()| format!("rm {name}"))
                .ok()?,
            6 => view.create_folder(root, name).map(|()| format!("mkdir {name}")).ok()?,
            _ => {
                let to = self.name();
                view.rename(root, name, root, to).map(|()| format!("mv {name} {to}")).ok()?
            }
        })
    }

    fn call(&mut self) {
        let mut call = self.world.call();
        let done: Vec<_> = (0..self.rng.usize(1..8)).filter_map(|_| self.operate(&mut call)).collect();
        let mut diff = call.diff();
        if diff.edits.is_empty() {
            return;
        }
        let author = Author { run: self.rng.bool().then(|| self.rng.u64(1..3)), source: String::new() };
        let before = self.tree();
        if self.rng.u8(..3) == 0 {
            let id = self.world.journal.propose(&mut diff, author).unwrap().id;
            self.story.push(format!("{id}: propose {done:?}"));
        } else {
            let change = self.world.journal.commit(&mut diff, author).unwrap();
            self.story.push(format!("{}: call in {:?} {done:?}", change.id, change.author.run));
            self.events.push(Event { entry: Some(change.id), before });
        }
    }

    fn by_hand(&mut self) {
        let before = self.tree();
        let name = self.name();
        let path = self.world.root.join(name);
        let text = self.edited(&fs::read(&path).unwrap_or_default());
        let (what, result) = match self.rng.u8(..8) {
            0 => ("remove", fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))),
            1 => ("make a folder", fs::create_dir(&path)),
            2 => ("save anew", fs::remove_file(&path).and_then(|()| fs::write(&path, text))),
            _ => ("save", fs::write(&path, text)),
        };
        if result.is_ok() {
            self.counts.by_hand += 1;
            self.story.push(format!("by hand: {what} {name}"));
            self.events.push(Event { entry: None, before });
        }
    }

    /// Notes what came of an act that may be refused. A refusal must leave the disk as it was.
    fn note(
        &mut self,
        what: String,
        before: Tree,
        result: Result<Option<Outcome>, Error>,
    ) -> Option<Outcome> {
        let what = what.replace(self.world.root.to_str().unwrap(), "");
        match result {
            Ok(Some(outcome)) => {
                self.story.push(format!("{}: {what}, giving {:?}", outcome.change.id, self.world.listing()));
                // An approval can find that its folder is there already.
                if outcome.change.kind != ChangeKind::Change || !outcome.diff.edits.is_empty() {
                    self.events.push(Event { entry: Some(outcome.change.id), before });
                }
                return Some(outcome);
            }
            Ok(None) => self.story.push(what),
            Err(Error::Conflict(_) | Error::NothingToDo(_) | Error::NoSuchChange(_)) => {}
            Err(error) => panic!("{what}: {error}\n{}", self.story()),
        }
        assert_eq!(self.tree(), before, "{}", self.story());
        None
    }

    fn picks(&mut self, id: u64) -> Picks {
        let diff = self.world.journal.diff(id).unwrap();
        let mut picks = Picks::new();
        for choice in diff.choices(&self.world.journal.change(id).unwrap().parts(Status::Pending)) {
            let hunks = self.world.journal.hunks(&diff.edits[choice[0]]);
            let pick = match self.rng.u8(..4) {
                _ if choice.len() == 1 && !hunks.is_empty() => {
                    Pick::Hunks(hunks.iter().map(|_| self.rng.bool()).collect())
                }
                0 => continue,
                1 => Pick::Leave,
                _ => Pick::Take,
            };
            picks.extend(choice.into_iter().map(|part| (part, pick.clone())));
        }
        picks
    }

    fn decide(&mut self) {
        let pending = self.world.journal.all_pending().unwrap();
        let Some(id) = self.rng.choice(&pending).map(|proposal| proposal.id) else { return };
        let before = self.tree();
        let only = self.some_names();
        let picks = self.picks(id);
        let journal = &self.world.journal;
        let (what, result) = match self.rng.u8(..6) {
            0 => (format!("reject {id} {only:?}"), journal.reject(Some(Id::Change(id)), only).map(|_| None)),
            1 | 2 => {
                (format!("pick {id} {picks:?}"), journal.decide(id, &picks).map(|decided| decided.approved))
            }
            _ => (format!("approve {id} {only:?}"), journal.approve(Some(Id::Change(id)), only).map(Some)),
        };
        self.counts.approvals += u64::from(self.note(what, before, result).is_some());
    }

    fn reverse(&mut self) {
        let id = match self.rng.u8(..6) {
            0 | 1 => None,
            2 => Some(Id::Run(self.rng.u64(1..3))),
            _ => Some(Id::Change(self.rng.u64(1..=self.world.journal.last_id().unwrap().max(1)))),
        };
        let selection = Selection {
            only: if self.rng.bool() { Vec::new() } else { self.some_names() },
            merge: if self.rng.bool() { Merge::Yes } else { Merge::No },
            on_conflict: [OnConflict::Stop, OnConflict::Skip, OnConflict::Force][self.rng.usize(..3)],
        };
        let before = self.tree();
        let (verb, result) = match self.rng.u8(..5) {
            0..3 => ("undo", self.world.journal.undo(id, &selection)),
            _ => ("redo", self.world.journal.redo(id, &selection)),
        };
        if let Some(outcome) = self.note(format!("{verb} {id:?} {selection:?}"), before, result.map(Some)) {
            self.counts.reversals += 1;
            self.counts.merges += u64::from(!outcome.merged.is_empty());
            self.counts.forced += u64::from(selection.on_conflict == OnConflict::Force);
        }
    }

    /// Every text that an entry took off the disk is in that entry, and can be read after a collection.
    fn check_that_nothing_is_lost(&self) {
        let journal = &self.world.journal;
        journal.gc(None, false).unwrap();
        let now = self.tree();
        let afters = self.events.iter().skip(1).map(|event| &event.before).chain([&now]);
        for (event, after) in self.events.iter().zip(afters) {
            let Some(entry) = event.entry else { continue };
            let mut kept: BTreeSet<_> = after.values().flatten().cloned().collect();
            for edit in journal.diff(entry).unwrap().edits {
                let Some(content) = edit.before.and_then(|before| before.state.content) else { continue };
                let mut bytes = Vec::new();
                journal.read(&content).and_then(|mut saved| saved.read_to_end(&mut bytes)).unwrap();
                kept.insert(bytes);
            }
            assert!(
                event.before.values().flatten().all(|text| kept.contains(text)),
                "{entry} lost a text\n{}",
                self.story()
            );
        }
    }

    /// Takes every event back, newest first: an entry by undoing it, and an edit by hand.
    fn unwind(&mut self) {
        let has_edits_by_hand = self.events.iter().any(|event| event.entry.is_none());
        let Some(first) = self.events.first().map(|event| event.before.clone()) else { return };
        while let Some(Event { entry, before }) = self.events.pop() {
            let Some(entry) = entry else {
                self.restore(&before);
                continue;
            };
            // A file that was put back by hand is not the one that was moved, and only force takes it for that.
            let on_conflict = if has_edits_by_hand { OnConflict::Force } else { OnConflict::Stop };
            let result = self
                .world
                .journal
                .undo(Some(Id::Change(entry)), &Selection { on_conflict, ..Selection::default() });
            assert!(result.is_ok(), "undoing {entry}: {result:?}\n{}", self.story());
            assert_eq!(files(&self.tree()), files(&before), "after undoing {entry}\n{}", self.story());
            self.story.push(format!("took back {entry}, giving {:?}", self.world.listing()));
        }
        if !has_edits_by_hand {
            assert_eq!(self.tree(), first, "{}", self.story());
        }
    }

    fn restore(&self, tree: &Tree) {
        for (path, text) in self.tree().into_iter().rev() {
            match (tree.get(&path), text) {
                (Some(None), None) | (Some(Some(_)), Some(_)) => {}
                (_, None) => fs::remove_dir(self.world.root.join(path)).unwrap(),
                (_, Some(_)) => fs::remove_file(self.world.root.join(path)).unwrap(),
            }
        }
        for (path, text) in tree {
            let path = self.world.root.join(path);
            match text {
                None => fs::create_dir_all(path).unwrap(),
                Some(text) if fs::read(&path).ok().as_ref() != Some(text) => fs::write(path, text).unwrap(),
                Some(_) => {}
            }
        }
    }
}

#[test]
fn whatever_the_order_nothing_is_lost_and_all_can_be_taken_back() {
    let mut counts = Counts::default();
    let seeds = seeds(300);
    // Each of these has once failed, among a hundred thousand.
    for seed in seeds.clone().chain([14829, 18070, 23791, 24716, 37152, 60489]) {
        let start =
            [("a", "a1\na2\na3\na4\n"), ("b", "b1\nb2\nb3\n"), ("d/a", "da1\nda2\nda3\n"), ("d/b", "db\n")];
        let mut trial = Trial {
            world: World::inside(quick_folder(), &start),
            rng: Rng::with_seed(seed),
            events: Vec::new(),
            story: vec![format!("seed {seed}")],
            lines: 0,
            counts: &mut counts,
        };
        trial.call();
        for _ in 0..trial.rng.usize(4..24) {
            match trial.rng.u8(..12) {
                0..3 => trial.call(),
                3..5 => trial.decide(),
                5..8 if seed % 3 > 0 => trial.by_hand(),
                _ => trial.reverse(),
            }
        }
        trial.check_that_nothing_is_lost();
        trial.unwind();
    }
    let Counts { approvals, reversals, merges, forced, by_hand } = counts;
    let sequences = seeds.end - seeds.start;
    println!(
        "{sequences} sequences: {approvals} approvals, {by_hand} edits by hand, {reversals} undos and redos, of which {merges} merged and {forced} had force"
    );
    assert!(
        sequences < 100 || [approvals, merges, forced, by_hand].iter().all(|count| *count > sequences / 200)
    );
}
