//! Walks a grant's folders, to turn its patterns into mounts and to list what a program could change.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use belay_journal::{Ignored, Watched, is_in_git};
use belay_policy::{Access, Grant, Mode};
use belay_sandbox::LinkFinder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cover {
    Writable,
    ReadOnly,
    HiddenFile,
    HiddenFolder,
}

#[derive(Default)]
pub(super) struct Survey {
    /// The roots, and each entry that differs from its folder or must not move.
    pub covers: Vec<(PathBuf, Cover)>,
    pub watched: Watched,
    /// Folders that a program can write, and that are not recorded.
    unrecorded: Vec<PathBuf>,
}

/// What holds for a folder's entries.
struct Within {
    access: Access,
    cover: Option<Cover>,
    /// `None` inside a folder that is not recorded.
    ignored: Option<Ignored>,
    /// Packages hold thousands of names that are protected elsewhere, and each would take a mount.
    is_in_packages: bool,
}

impl Survey {
    pub fn of(grant: &Grant) -> Self {
        let mut links = LinkFinder::new(Mode::Write);
        for mount in grant.mounts() {
            links.approach(grant, &mount.real);
        }
        // A link that the walk meets may cover what it has already passed.
        loop {
            let known = grant.link_count();
            let survey = Self::walk(grant, &mut links);
            if grant.link_count() == known {
                return survey;
            }
        }
    }

    fn walk(grant: &Grant, links: &mut LinkFinder) -> Self {
        let mut roots: Vec<_> = grant.mounts().iter().map(|mount| &mount.real).collect();
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        let mut survey = Self::default();
        let outside = Within {
            access: Access::Outside,
            cover: None,
            ignored: Some(Ignored::default()),
            is_in_packages: false,
        };
        for (root, meta) in roots.into_iter().filter_map(|root| Some((root, root.symlink_metadata().ok()?))) {
            survey.visit(grant, links, root, meta.file_type(), &outside);
        }
        survey
    }

    /// The first few, from `folder`.
    pub fn name_unrecorded(&self, folder: &Path) -> Option<String> {
        let name = |path: &PathBuf| format!("{}/", path.strip_prefix(folder).unwrap_or(path).display());
        let names: Vec<_> =
            self.unrecorded.iter().filter(|path| !path.ends_with("__pycache__")).map(name).collect();
        match names.len() {
            0 => None,
            1..=8 => Some(names.join(", ")),
            count => Some(format!("{} and {} more", names[..8].join(", "), count - 8)),
        }
    }

    /// Gives whether the entry, or anything in it, got a mount.
    fn visit(
        &mut self,
        grant: &Grant,
        links: &mut LinkFinder,
        path: &Path,
        kind: fs::FileType,
        above: &Within,
    ) -> bool {
        let is_plain = above.cover.is_some() && grant.is_plain(path.file_name().unwrap_or_default());
        let access = if is_plain { above.access } else { grant.access(path, kind.is_dir()) };
        let entries = (kind.is_dir() && access > Access::Hidden).then(|| fs::read_dir(path).ok()).flatten();
        if kind.is_symlink() && !above.is_in_packages {
            links.note(grant, path);
        } else if kind.is_dir() && access == Access::Hidden {
            // The walk does not enter it, and its links count all the same.
            links.approach(grant, path.parent().unwrap_or(path));
        }
        let cover = match access {
            // Its target is judged where that is.
            _ if kind.is_symlink() => above.cover.unwrap_or(Cover::ReadOnly),
            // What cannot be listed cannot be judged, and a socket leads to a program outside.
            _ if kind.is_dir() && entries.is_none() => Cover::HiddenFolder,
            _ if kind.is_socket() || kind.is_fifo() => Cover::HiddenFile,
            Access::Outside | Access::Hidden => Cover::HiddenFile,
            Access::Protected if above.is_in_packages && !is_in_git(path) && !grant.touches_target(path) => {
                above.cover.unwrap_or(Cover::ReadOnly)
            }
            Access::Protected | Access::Read => Cover::ReadOnly,
            Access::Write => Cover::Writable,
        };

        let (is_writable, was_writable) = (cover == Cover::Writable, above.cover == Some(Cover::Writable));
        let is_ignored = |ignored: &&Ignored| kind.is_dir() && was_writable && ignored.holds(path);
        let ignored = above.ignored.as_ref().filter(|ignored| !(is_writable && is_ignored(ignored)));
        if is_writable && ignored.is_some() {
            self.watched.roots.extend((!was_writable).then(|| path.into()));
            self.watched.paths.push(path.into());
        } else if was_writable && above.ignored.is_some() {
            self.watched.skipped.push(path.into());
            self.unrecorded.extend((is_writable && !Ignored::is_gits_store(path)).then(|| path.into()));
        }

        let mut holds_mounts = false;
        if let Some(entries) = entries.filter(|_| !Ignored::is_gits_store(path)) {
            let is_in_packages = above.is_in_packages || path.ends_with("node_modules");
            let within = Within {
                access,
                cover: Some(cover),
                ignored: ignored.map(|ignored| ignored.inside(path)),
                is_in_packages,
            };
            for (entry, kind) in
                entries.flatten().filter_map(|entry| Some((entry.path(), entry.file_type().ok()?)))
            {
                holds_mounts |= self.visit(grant, links, &entry, kind, &within);
            }
        }
        // A mount cannot be renamed. Otherwise a program could move a folder out from under a pattern.
        let must_stay = holds_mounts
            && is_writable
            && (!above.is_in_packages || grant.shapes_contents(path) || grant.is_pinned(path));
        let needs_mount = above.cover != Some(cover) || must_stay;
        self.covers.extend(needs_mount.then(|| (path.into(), cover)));
        needs_mount || holds_mounts
    }
}
