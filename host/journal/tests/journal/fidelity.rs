//! What a person would miss about a file survives an edit and an undo, in awkward folders too.
#![cfg_attr(not(target_os = "linux"), allow(unused_imports))]

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;

use belay_journal::{Author, EditKind, FsError, Kind, Open, Refusal};

use crate::world::{Call, World, fill, quick_folder, tree};

#[test]
fn mode_owner_attributes_and_links_survive() {
    let world = World::new(&[("edited", "1"), ("saved", "1"), ("folder/deleted", "1"), ("untouched", "1")]);
    let path = |name: &str| world.root.join(name);
    let names = ["edited", "saved", "folder/deleted", "folder"];
    for name in names {
        // Only root can give a file away, and not every filesystem has attributes.
        let _ = (chown(path(name), Some(12), Some(34)), xattr::set(path(name), "user.tag", b"red"));
        fs::set_permissions(path(name), Permissions::from_mode(0o751)).unwrap();
    }
    fs::hard_link(path("edited"), path("twin")).unwrap();
    fs::hard_link(path("untouched"), path("second-name")).unwrap();
    symlink("/nowhere", path("link")).unwrap();
    let details = |name: &str| {
        let meta = path(name).metadata().unwrap();
        (meta.mode(), meta.uid(), meta.gid(), xattr::get(path(name), "user.tag").ok())
    };
    let (before, tree) = (names.map(details), world.tree());

    world.apply(|call| {
        call.write("edited", "2").write("saved.tmp", "2").rename("saved.tmp", "saved");
        call.remove("folder/deleted").rmdir("folder").remove("link").remove("second-name")
    });
    assert_eq!(world.listing(), "edited=2 saved=2 twin=2 untouched=1");
    assert_eq!([details("edited"), details("saved")], before[..2]);
    world.undo().unwrap();
    assert_eq!((names.map(details), world.tree()), (before, tree));
}

#[test]
fn undo_keeps_a_later_change_of_mode_and_opens_no_other_file() {
    let world = World::new(&[("a", "1"), ("b", "1")]);
    let ctime = || world.root.join("b").metadata().map(|meta| (meta.ctime(), meta.ctime_nsec())).unwrap();
    let before = ctime();
    world.apply(|call| call.write("a", "2"));
    fs::set_permissions(world.root.join("a"), Permissions::from_mode(0o600)).unwrap();
    world.undo().unwrap();
    assert_eq!(world.root.join("a").metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!((world.listing().as_str(), ctime()), ("a=1 b=1", before));
}

#[test]
fn an_edit_drops_the_setuid_bit_and_undo_restores_it() {
    let world = World::new(&[("tool", "1")]);
    fs::set_permissions(world.root.join("tool"), Permissions::from_mode(0o4755)).unwrap();
    let mode = || world.root.join("tool").metadata().unwrap().mode() & 0o7777;
    world.apply(|call| call.write("tool", "2"));
    assert_eq!(mode(), 0o755);
    world.undo().unwrap();
    assert_eq!(mode(), 0o4755);
}

#[test]
#[cfg(target_os = "linux")]
fn odd_names_sockets_and_pipes_are_listed_and_moved() {
    let world = World::new(&[]);
    fs::write(world.root.join(OsStr::from_bytes(b"caf\xe9")), "latin").unwrap();
    world.put("caf\u{10ffe9}", "lookalike");
    let _socket = UnixListener::bind(world.root.join("socket")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, world.root.join("pipe"), rustix::fs::Mode::RWXU).unwrap();
    let before = world.tree();

    let mut call = world.call();
    let listed = call.view.list(&call.root).unwrap();
    assert_eq!(
        listed.iter().map(|(_, kind)| *kind).collect::<Vec<_>>(),
        [Kind::File, Kind::File, Kind::Fifo, Kind::Socket]
    );
    assert!(matches!(call.view.open(&call.root, "pipe", Open::default()), Err(FsError::Os(_))));
    let removal = call.view.remove_file(&call.root, "pipe");
    assert!(matches!(removal, Err(FsError::Denied(denial)) if denial.refusal == Refusal::Special));
    call.mkdir("d");
    for (name, _) in &listed {
        call.rename(name, &format!("d/{name}"));
    }
    world.journal.commit(&mut call.diff(), Author::default()).unwrap();
    assert_eq!(fs::read(world.root.join(OsStr::from_bytes(b"d/caf\xe9"))).unwrap(), b"latin");
    assert_eq!(fs::read(world.root.join("d/caf\u{10ffe9}")).unwrap(), b"lookalike");
    world.undo().unwrap();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_move_is_one_edit_and_stores_nothing() {
    let world = World::new(&[("folder/a", "1"), ("folder/b", "2"), ("file", "3")]);
    let change = world.apply(|call| call.rename("folder", "renamed").link("file", "other").remove("file"));
    let kinds: Vec<_> = world.journal.diff(change.id).unwrap().edits.iter().map(|edit| edit.kind()).collect();
    assert_eq!((kinds, world.journal.store_size().unwrap()), (vec![EditKind::Move; 2], 0));
}

/// Crosses filesystems wherever there is a /dev/shm.
#[test]
fn a_move_between_filesystems_is_applied_and_undone() {
    let world = World::new(&[("file", "F"), ("tree/deep/leaf", "L"), ("tree/edited", "1")]);
    symlink("deep/leaf", world.root.join("tree/link")).unwrap();
    fs::set_permissions(world.root.join("tree/deep"), Permissions::from_mode(0o750)).unwrap();
    let other = quick_folder();
    let far = other.path().canonicalize().unwrap();
    fill(&far, &[]);
    let before = (world.tree(), tree(&far));

    let mut call = Call::start(&world.journal, &[("/near", &world.root), ("/far", &far)]);
    call.rename("near/file", "far/file").rename("near/tree", "far/tree").write("far/tree/edited", "2");
    world.journal.commit(&mut call.diff(), Author::default()).unwrap();
    let after = tree(&far);
    assert_eq!(world.listing(), "");
    for name in ["file", "tree/deep", "tree/deep/leaf", "tree/link"] {
        assert_eq!(after[&std::path::PathBuf::from(name)], before.0[&std::path::PathBuf::from(name)]);
    }
    world.undo().unwrap();
    assert_eq!((world.tree(), tree(&far)), before);
    world.redo().unwrap();
    assert_eq!(tree(&far), after);
}

#[test]
fn a_folder_swapped_for_a_link_after_the_call_gets_no_write() {
    let world = World::new(&[("inside/", ""), ("../elsewhere/", "")]);
    let mut diff = world.stage(|call| call.write("inside/new", "x"));
    fs::remove_dir(world.root.join("inside")).unwrap();
    symlink("../elsewhere", world.root.join("inside")).unwrap();
    assert_eq!(world.conflicts(world.journal.commit(&mut diff, Author::default())), ["inside"]);
    assert!(!world.root.join("../elsewhere/new").exists());
}

#[test]
fn a_copy_and_a_stand_in_take_the_mode_of_their_original() {
    let world = World::new(&[("private", "secret"), ("script", "run"), ("linked", "1")]);
    for (name, mode) in [("private", 0o600), ("script", 0o4750), ("linked", 0o640)] {
        fs::set_permissions(world.root.join(name), Permissions::from_mode(mode)).unwrap();
    }
    fs::hard_link(world.root.join("linked"), world.root.join("../backup")).unwrap();
    world.put("default", "");
    let mode = |name: &str| world.root.join(name).metadata().unwrap().mode() & 0o7777;
    let mut diff = world.stage(|call| {
        call.view.open(&call.root, "private", Open::default()).unwrap();
        call.write("copy", "secret").write("unrelated", "public").write("private", "edited since");
        call.rename("script", "script.bak").write("script", "new");
        call.write("temporary", "2").rename("temporary", "linked")
    });
    world.journal.propose(&mut diff, Author::default()).unwrap();
    world.journal.approve(None, Vec::new()).unwrap();
    assert_eq!(["copy", "script", "linked", "unrelated"].map(mode), [0o600, 0o750, 0o640, mode("default")]);
}

#[test]
fn a_diff_names_the_files_whose_other_names_it_would_alter() {
    let names = ["edited", "moved", "removed", "replaced"];
    let world =
        World::new(&[("edited", "1"), ("moved", "1"), ("removed", "1"), ("replaced", "1"), ("lone", "1")]);
    for name in names {
        fs::hard_link(world.root.join(name), world.root.with_file_name(name)).unwrap();
    }
    let mut diff = world.stage(|call| {
        call.write("edited", "2").write("lone", "2").rename("moved", "there").remove("removed");
        call.write("temporary", "2").rename("temporary", "replaced")
    });
    assert_eq!(diff.hard_linked_files(), [world.root.join("edited")]);
    world.journal.commit(&mut diff, Author::default()).unwrap();
    assert_eq!(
        names.map(|name| fs::read_to_string(world.root.with_file_name(name)).unwrap()),
        ["2", "1", "1", "1"]
    );
}
