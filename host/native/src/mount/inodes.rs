//! What the kernel has been told of each entry, and which entry of the view that stands for.
//!
//! An inode has the number that its file has on the disk wherever that is free, since git would otherwise read every
//! file again. A file that is only looked at is bound to the stage no sooner than it is used.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use belay_journal::{FsError, Handle, Kind, Peeked, Stat, View};
use rustix::io::Errno;

/// Holds the roots, each under its index.
pub const TOP: u64 = 1;
const FIRST_MADE_UP: u64 = 1 << 62;

pub type Name = Arc<OsStr>;

struct Inode {
    folder: u64,
    name: Name,
    stamp: u64,
    generation: u32,
    /// How many times it is open.
    opened: u32,
    /// Whether the stamp may not tell what the kernel has of it.
    is_doubtful: bool,
    handle: Option<Box<Handle>>,
}

#[derive(Default)]
struct Folder {
    children: HashMap<Name, u64>,
    /// Only ever added to while a program runs, so that a place in it stays good as entries come and go.
    listing: Vec<Name>,
}

/// What the kernel must forget.
pub enum Stale {
    Name(u64, Name),
    Folder(u64),
}

/// An entry, as the kernel is to know it.
pub struct Known {
    pub number: u64,
    pub generation: u32,
    pub stat: Stat,
    /// Whether it was found by another spelling, which the kernel cannot know to forget with the name.
    pub is_alias: bool,
}

pub struct Inodes {
    roots: Vec<PathBuf>,
    all: HashMap<u64, Inode>,
    folders: HashMap<u64, Folder>,
    /// The bound ones, by [`View::serial`]. So all the names of a file have one inode.
    by_serial: HashMap<u64, u64>,
    made: u32,
}

fn stamp(stat: &Stat) -> u64 {
    let mut hasher = DefaultHasher::new();
    (stat.kind as u8, stat.identity, stat.size, stat.links, stat.mtime, stat.ctime, stat.mode)
        .hash(&mut hasher);
    hasher.finish()
}

/// A file could be written again within a tick of the kernel's clock, and keep its stamp.
fn is_fresh(stat: &Stat) -> bool {
    const TICK: i128 = 20_000_000;
    UNIX_EPOCH.elapsed().is_ok_and(|now| (now.as_nanos() as i128 - stat.ctime).abs() < TICK)
}

impl Inodes {
    pub fn new(roots: &[PathBuf]) -> Self {
        Self {
            roots: roots.into(),
            all: HashMap::new(),
            folders: HashMap::new(),
            by_serial: HashMap::new(),
            made: 0,
        }
    }

    fn get(&mut self, number: u64) -> Result<&mut Inode, FsError> {
        Ok(self.all.get_mut(&number).ok_or(Errno::STALE)?)
    }

    pub fn child(&self, folder: u64, name: &OsStr) -> Option<u64> {
        self.folders.get(&folder)?.children.get(name).copied()
    }

    pub fn parent(&self, number: u64) -> u64 {
        self.all.get(&number).map_or(TOP, |inode| inode.folder)
    }

    fn peek(&mut self, view: &mut View, folder: u64, name: &OsStr) -> Result<Peeked, FsError> {
        if folder != TOP {
            let folder = self.bind(view, folder)?;
            return view.peek(&folder, name);
        }
        let real = name.to_str().and_then(|index| self.roots.get(index.parse::<usize>().ok()?));
        let handle = view.root(real.ok_or(Errno::NOENT)?)?;
        Ok(Peeked { stat: view.full_stat(&handle), handle: Some(handle), is_alias: false })
    }

    /// Its entry on the stage. If its file has changed since the kernel was told of it, that must look it up again.
    pub fn bind(&mut self, view: &mut View, number: u64) -> Result<Handle, FsError> {
        let inode = self.get(number)?;
        if let Some(handle) = &inode.handle {
            return Ok((**handle).clone());
        }
        let (folder, name, told) = (inode.folder, inode.name.clone(), inode.stamp);
        let holder = self.bind(view, folder)?;
        let handle = view.child(&holder, &name)?;
        if stamp(&view.full_stat(&handle)) != told {
            self.all.remove(&number);
            self.unname(folder, &name);
            return Err(Errno::STALE.into());
        }
        self.set_handle(view, number, handle.clone());
        Ok(handle)
    }

    /// As [`Self::bind`], for what is about to be changed.
    pub fn bind_to_write(&mut self, view: &mut View, number: u64) -> Result<Handle, FsError> {
        let handle = self.bind(view, number)?;
        self.get(number)?.is_doubtful = true;
        Ok(handle)
    }

    fn set_handle(&mut self, view: &View, number: u64, handle: Handle) {
        self.by_serial.insert(view.serial(&handle), number);
        if let Some(inode) = self.all.get_mut(&number) {
            // Of a file's names, the rules go by one through which it may be written, if there is any.
            let is_good =
                |old: &Handle| *old == handle || view.place_of(old).is_some() && view.may_write(old);
            if !inode.handle.as_deref().is_some_and(is_good) {
                inode.handle = Some(handle.into());
            }
        }
    }

    pub fn look_up(&mut self, view: &mut View, folder: u64, name: &OsStr) -> Result<Known, FsError> {
        let Peeked { stat, handle, is_alias } = self.peek(view, folder, name)?;
        let by_file = handle.as_ref().and_then(|handle| self.by_serial.get(&view.serial(handle))).copied();
        let is_same = |number: &u64| {
            self.all.get(number).is_some_and(|inode| inode.handle.is_none() && inode.stamp == stamp(&stat))
        };
        let known = by_file.or_else(|| self.child(folder, name).filter(is_same));
        let number = known.unwrap_or_else(|| self.add(folder, name, &stat));
        if let Some(handle) = handle {
            self.set_handle(view, number, handle);
        }
        let inode = self.get(number)?;
        let generation = inode.generation;
        let name = if *inode.name == *name { inode.name.clone() } else { name.into() };
        self.name(folder, name, number);
        Ok(Known { number, generation, stat, is_alias })
    }

    fn add(&mut self, folder: u64, name: &OsStr, stat: &Stat) -> u64 {
        self.made = self.made.wrapping_add(1);
        let real = Some(stat.identity.0).filter(|real| (TOP + 1..FIRST_MADE_UP).contains(real));
        let number =
            real.filter(|real| !self.all.contains_key(real)).unwrap_or(FIRST_MADE_UP + u64::from(self.made));
        let inode = Inode {
            folder,
            name: name.into(),
            stamp: stamp(stat),
            generation: self.made,
            opened: 0,
            is_doubtful: is_fresh(stat),
            handle: None,
        };
        self.all.insert(number, inode);
        number
    }

    /// Notes that the kernel knows the inode under this name.
    pub fn name(&mut self, folder: u64, name: Name, number: u64) {
        if let Some(inode) = self.all.get_mut(&number) {
            inode.folder = folder;
            inode.name = name.clone();
        }
        self.folders.entry(folder).or_default().children.insert(name, number);
    }

    pub fn unname(&mut self, folder: u64, name: &OsStr) -> Option<u64> {
        self.folders.get_mut(&folder)?.children.remove(name)
    }

    /// Adds to the count of its opens, and frees its bytes once it has neither those nor a name.
    pub fn count_opens(&mut self, view: &mut View, number: u64, more: i32) {
        if let Some(inode) = self.all.get_mut(&number) {
            inode.opened = inode.opened.saturating_add_signed(more);
            if let (0, Some(handle)) = (inode.opened, &inode.handle) {
                view.release(handle);
            }
        }
    }

    /// Adds the folder's present names to its listing.
    pub fn list(&mut self, view: &mut View, folder: u64) -> Result<(), FsError> {
        let handle = self.bind(view, folder)?;
        let names = view.names(&handle)?;
        let listing = &mut self.folders.entry(folder).or_default().listing;
        let listed: HashSet<&OsStr> = listing.iter().map(|name| &**name).collect();
        let new: Vec<Name> =
            names.into_iter().filter(|name| !listed.contains(&**name)).map(Name::from).collect();
        listing.extend(new);
        Ok(())
    }

    pub fn listed(&self, folder: u64, place: usize) -> Option<Name> {
        self.folders.get(&folder)?.listing.get(place).cloned()
    }

    /// Moves over to another view. Keeps each inode whose entry is the same there, and gives the rest.
    pub fn compare_with(&mut self, view: &mut View) -> Vec<Stale> {
        let mut old = std::mem::take(&mut self.all);
        let mut old_folders = std::mem::take(&mut self.folders);
        self.all.reserve(old.len());
        self.by_serial.clear();
        let mut stale = Vec::new();
        let mut rest = vec![TOP];
        while let Some(folder) = rest.pop() {
            let mut own = old_folders.remove(&folder).unwrap_or_default();
            own.children.retain(|name, number| {
                let now = self.peek(view, folder, name).ok().filter(|now| !now.is_alias);
                let is_kept = now.zip(old.remove(number)).is_some_and(|(now, inode)| {
                    let is_same = !inode.is_doubtful && inode.stamp == stamp(&now.stat);
                    let is_folder = now.stat.kind == Kind::Folder && old_folders.contains_key(number);
                    if is_folder {
                        rest.push(*number);
                        if !is_same {
                            stale.push(Stale::Folder(*number));
                        }
                    }
                    if is_same || is_folder {
                        self.keep(view, *number, Inode { folder, name: name.clone(), ..inode }, now);
                    }
                    is_same || is_folder
                });
                if !is_kept {
                    stale.push(Stale::Name(folder, name.clone()));
                }
                is_kept
            });
            self.folders.insert(folder, own);
        }
        stale
    }

    fn keep(&mut self, view: &View, number: u64, inode: Inode, now: Peeked) {
        let is_doubtful = is_fresh(&now.stat);
        self.all
            .insert(number, Inode { stamp: stamp(&now.stat), opened: 0, is_doubtful, handle: None, ..inode });
        if let Some(handle) = now.handle {
            self.set_handle(view, number, handle);
        }
    }
}
