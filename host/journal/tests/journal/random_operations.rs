//! Random operations, made on a stage and on a real folder, must agree.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::Path;

use belay_journal::{Author, FsError, Handle, Kind, Open};
use fastrand::Rng;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};

use crate::exfat::Drive;
use crate::world::{Call, Under, World, assert_same, fill, quick_folder, seeds, tree, without_recent_times};

#[derive(Debug)]
enum Op {
    Open(String, Open),
    Write(usize, Option<u64>, Vec<u8>),
    Read(usize, u64),
    Truncate(usize, u64),
    Mkdir(String),
    Rmdir(String),
    Unlink(String),
    Rename(String, String),
    Symlink(String, String),
    Link(String, String),
    Stat(String, bool),
    List(String),
    ReadLink(String),
    SetTime(String, i64),
}

fn path(rng: &mut Rng, known: &[String]) -> String {
    let name = |rng: &mut Rng| ["a", "b", "c", "d"][rng.usize(..4)];
    let old = rng.choice(known).map_or("a", String::as_str);
    match rng.u8(..20) {
        0..9 => old.into(),
        9..14 => format!("{old}/{}", name(rng)),
        14..17 => name(rng).into(),
        17 => format!("{old}/"),
        18 => format!("{old}/../{}", name(rng)),
        _ => format!("./{}//{}", name(rng), name(rng)),
    }
}

fn random_op(rng: &mut Rng, known: &[String]) -> Op {
    let (first, second) = (path(rng, known), path(rng, known));
    // Now and then a file grows past what a stage keeps in memory.
    let offset = if rng.u8(..40) == 0 { 300_000 } else { rng.u64(..12) };
    match rng.u8(..30) {
        0..6 => {
            let (follow, create, exclusive, truncate) =
                (rng.u8(..4) > 0, rng.bool(), rng.u8(..5) == 0, rng.u8(..4) == 0);
            Op::Open(
                first,
                Open {
                    follow,
                    write: true,
                    create,
                    exclusive: create && exclusive,
                    truncate,
                    ..Open::default()
                },
            )
        }
        6..10 => Op::Write(
            rng.usize(..),
            rng.bool().then_some(offset),
            (0..rng.usize(..6)).map(|_| rng.u8(..)).collect(),
        ),
        10 => Op::Read(rng.usize(..), offset),
        11 => Op::Truncate(rng.usize(..), offset),
        12..14 => Op::Mkdir(first),
        14 => Op::Rmdir(first),
        15..17 => Op::Unlink(first),
        17..23 => Op::Rename(first, second),
        23 => Op::Symlink(first, if rng.u8(..4) == 0 { format!("../{second}") } else { second }),
        24..26 => Op::Link(first, second),
        26 => Op::Stat(first, rng.bool()),
        27 => Op::List(first),
        28 => Op::ReadLink(first),
        _ => Op::SetTime(first, rng.i64(..1_000_000_000).rem_euclid(1_000_000_000)),
    }
}

impl Op {
    /// As it can be on exFAT, with each letter of its paths in either case.
    fn for_exfat(self, rng: &mut Rng) -> Option<Self> {
        let mut mixed = |path: String| -> String {
            path.chars().map(|letter| if rng.bool() { letter.to_ascii_uppercase() } else { letter }).collect()
        };
        Some(match self {
            Self::Symlink(..) | Self::Link(..) | Self::SetTime(..) => return None,
            Self::Open(path, open) => Self::Open(mixed(path), open),
            Self::Mkdir(path) => Self::Mkdir(mixed(path)),
            Self::Rmdir(path) => Self::Rmdir(mixed(path)),
            Self::Unlink(path) => Self::Unlink(mixed(path)),
            Self::Rename(from, to) => match (mixed(from), mixed(to)) {
                // The kernel does not tell the drive of a rename to the very same spelling.
                (from, to) if Path::file_name(from.as_ref()) == Path::file_name(to.as_ref()) => return None,
                (from, to) => Self::Rename(from, to),
            },
            Self::Stat(path, follow) => Self::Stat(mixed(path), follow),
            Self::List(path) => Self::List(mixed(path)),
            other => other,
        })
    }
}

fn describe(kind: Kind, size: u64, links: u64) -> String {
    if kind == Kind::Folder { "folder".into() } else { format!("{kind:?} {size} {links}") }
}

fn on_stage(Call { view, root }: &mut Call, files: &mut Vec<Handle>, op: &Op) -> Result<String, FsError> {
    let file = |index: &usize| files[index % files.len()].clone();
    match op {
        Op::Open(path, open) => files.push(view.open(root, path, *open)?),
        Op::Write(..) | Op::Read(..) | Op::Truncate(..) if files.is_empty() => {}
        Op::Write(index, offset, bytes) => view.write(&file(index), *offset, bytes)?,
        Op::Read(index, offset) => return Ok(format!("{:?}", view.read(&file(index), *offset, 16)?)),
        Op::Truncate(index, size) => view.set_size(&file(index), *size)?,
        Op::Mkdir(path) => view.create_folder(root, path)?,
        Op::Rmdir(path) => view.remove_folder(root, path)?,
        Op::Unlink(path) => view.remove_file(root, path)?,
        Op::Rename(from, to) => view.rename(root, from, root, to)?,
        Op::Symlink(path, target) => view.symlink(root, path, target)?,
        Op::Link(from, to) => view.hard_link(root, from, root, to)?,
        Op::Stat(path, follow) => {
            let handle = view.locate(root, path, *follow)?;
            let stat = view.stat(&handle);
            return Ok(describe(stat.kind, stat.size, stat.links));
        }
        Op::List(path) => {
            let folder = view.open(root, path, Open { folder: true, follow: true, ..Open::default() })?;
            return Ok(view.list(&folder)?.into_iter().map(|(name, _)| name).collect());
        }
        Op::ReadLink(path) => return view.locate(root, path, false).and_then(|link| view.read_link(&link)),
        Op::SetTime(path, seconds) => {
            let handle = view.locate(root, path, false)?;
            view.set_times(&handle, None, Some(i128::from(*seconds) * 1_000_000_000))?;
        }
    }
    Ok(String::new())
}

fn on_disk(root: &Path, files: &mut Vec<File>, op: &Op) -> io::Result<String> {
    let file = |index: &usize| &files[index % files.len()];
    let at = |path: &String| format!("{}/{path}", root.display());
    match op {
        Op::Open(path, open) => {
            let mut flags = OFlags::RDWR | OFlags::CLOEXEC;
            flags.set(OFlags::NOFOLLOW, !open.follow);
            flags.set(OFlags::CREATE, open.create);
            flags.set(OFlags::EXCL, open.exclusive);
            flags.set(OFlags::TRUNC, open.truncate);
            files.push(rustix::fs::open(at(path), flags, Mode::from_bits_truncate(0o666))?.into());
        }
        Op::Write(..) | Op::Read(..) | Op::Truncate(..) if files.is_empty() => {}
        Op::Write(index, offset, bytes) => {
            file(index).write_all_at(bytes, offset.unwrap_or(file(index).metadata()?.len()))?
        }
        Op::Read(index, offset) => {
            let mut buffer = [0; 16];
            let read = file(index).read_at(&mut buffer, *offset)?;
            return Ok(format!("{:?}", &buffer[..read]));
        }
        Op::Truncate(index, size) => {
            file(index).set_len(*size)?;
            // Filesystems differ on whether cutting nothing off counts as a write.
            file(index).set_modified(std::time::SystemTime::now())?;
        }
        Op::Mkdir(path) => fs::create_dir(at(path))?,
        Op::Rmdir(path) => fs::remove_dir(at(path))?,
        Op::Unlink(path) => fs::remove_file(at(path))?,
        Op::Rename(from, to) => fs::rename(at(from), at(to))?,
        Op::Symlink(path, target) => symlink(target, at(path))?,
        Op::Link(from, to) => fs::hard_link(at(from), at(to))?,
        Op::Stat(path, follow) => {
            let meta = if *follow { fs::metadata(at(path))? } else { fs::symlink_metadata(at(path))? };
            let kind = if meta.is_dir() {
                Kind::Folder
            } else if meta.is_file() {
                Kind::File
            } else {
                Kind::Link
            };
            return Ok(describe(kind, meta.len(), meta.nlink()));
        }
        Op::List(path) => {
            let mut names: Vec<_> = fs::read_dir(at(path))?
                .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                .collect();
            names.sort();
            return Ok(names.concat());
        }
        Op::ReadLink(path) => return Ok(fs::read_link(at(path))?.display().to_string()),
        Op::SetTime(path, seconds) => {
            let time = Timespec { tv_sec: *seconds, tv_nsec: 0 };
            let times = Timestamps { last_access: time, last_modification: time };
            rustix::fs::utimensat(CWD, at(path), &times, AtFlags::SYMLINK_NOFOLLOW)?;
        }
    }
    Ok(String::new())
}

/// Returns whether the sequence changed anything.
/// Makes inner calls on the same stage, some inside others, of which nothing may be left.
fn fail_inside(call: &mut Call, root: &Path, rng: &mut Rng, known: &[String]) {
    let begin = |call: &mut Call| {
        call.view.begin_inner(&[("/", root)], Box::new(Under(vec![root.into()])), 1 << 30).unwrap()
    };
    begin(call);
    let mut files = Vec::new();
    for _ in 0..rng.usize(..20) {
        if rng.u8(..8) == 0 {
            begin(call);
        } else if call.view.depth() > 1 && rng.u8(..4) == 0 {
            files.clear();
            let keeps = rng.bool() && call.view.end_call().is_ok();
            call.view.end_inner(keeps);
        }
        let _ = on_stage(call, &mut files, &random_op(rng, known));
    }
    while call.view.depth() > 0 {
        call.view.end_inner(false);
    }
}

fn check_sequence(seed: u64, drive: Option<&Drive>) -> bool {
    let mut rng = Rng::with_seed(seed);
    let start =
        [("a", "one"), ("b/a", "two"), ("b/b/a", "three"), ("b/b/c", ""), ("b/c/", ""), ("c/d", "four")];
    let start: Vec<_> = start.into_iter().filter(|_| rng.u8(..5) > 0).collect();
    let world = drive.map_or_else(|| World::inside(quick_folder(), &start), |drive| drive.world(&start));
    let real = world.root.with_file_name("real");
    fill(&real, &start);
    let mut call = world.call();
    if rng.bool() && real.join("a").exists() && drive.is_none() {
        for root in [&real, &world.root] {
            fs::hard_link(root.join("a"), root.join("d")).unwrap();
        }
        // A stage changes only the names that its call has seen.
        call = world.call();
        ["a", "d"].iter().for_each(|name| drop(call.view.locate(&call.root, name, false).unwrap()));
    }
    let first = world.tree();

    let (mut staged_files, mut real_files, mut ops) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rng.usize(1..50) {
        let known: Vec<_> = tree(&real).keys().skip(1).map(|path| path.display().to_string()).collect();
        if seed.is_multiple_of(2) && rng.u8(..4) == 0 {
            fail_inside(&mut call, &world.root, &mut rng, &known);
        }
        let op = random_op(&mut rng, &known);
        let Some(op) = (if drive.is_some() { op.for_exfat(&mut rng) } else { Some(op) }) else { continue };
        // FUSE would keep a removed file that is open, and cache one file apart for each spelling.
        if let Some(drive) = drive.filter(|_| !matches!(op, Op::Write(..) | Op::Read(..) | Op::Truncate(..)))
        {
            staged_files.clear();
            real_files.clear();
            drive.forget_names();
        }
        let is_rename = matches!(op, Op::Rename(..));
        let staged = match on_stage(&mut call, &mut staged_files, &op) {
            // The real folder would let it out.
            Err(FsError::Denied(_)) => continue,
            // Under two spellings the kernel cannot tell that one path lies in the other.
            Err(FsError::Os(error))
                if drive.is_some() && matches!(error.raw_os_error(), Some(22 | 39)) && is_rename =>
            {
                continue;
            }
            Err(FsError::Os(error)) => Err(error.raw_os_error()),
            result => Ok(result.unwrap()),
        };
        let expected = on_disk(&real, &mut real_files, &op).map_err(|error| error.raw_os_error());
        // With a slash after a file and one path inside the other, kernels differ on which error is first.
        let either = |result: &Result<_, _>| matches!(result, Err(Some(20 | 22 | 39)));
        if matches!(&op, Op::Rename(from, to) if from.ends_with('/') || to.ends_with('/'))
            && either(&staged)
            && either(&expected)
        {
            continue;
        }
        assert_eq!(staged, expected, "seed {seed}: {op:?} after {ops:?}");
        if staged.is_ok() {
            ops.push(op);
        }
    }
    drop(real_files);
    if let Some(drive) = drive {
        drive.forget_names();
    }
    let context = format!("seed {seed}: {ops:?}");
    assert_eq!(world.tree(), first, "the disk changed before the commit; {context}");
    let Ok(mut stage) = call.view.finish() else { return false };
    let mut diff = stage.diff().unwrap();
    if diff.edits.is_empty() {
        let names = |root| {
            tree(root).into_iter().map(|(path, entry)| (path, entry.bytes, entry.same_as)).collect::<Vec<_>>()
        };
        assert_eq!(names(&world.root), names(&real), "{context}");
        return false;
    }

    if rng.bool() {
        world.journal.commit(&mut diff, Author::default()).expect(&context);
    } else {
        world.journal.propose(&mut diff, Author::default()).expect(&context);
        assert_eq!(world.tree(), first, "a proposal changed the disk; {context}");
        world.journal.approve(None, Vec::new()).expect(&context);
    }
    let second = world.tree();
    let [mut found, mut expected] = [second.clone(), tree(&real)].map(without_recent_times);
    // That driver does not date a folder when a file is renamed out of it, nor an empty file that is emptied.
    for entry in found
        .values_mut()
        .chain(expected.values_mut())
        .filter(|entry| entry.bytes.is_empty() && drive.is_some())
    {
        entry.mtime = (0, 0);
    }
    assert_same(&found, &expected, "commit", &context);
    for _ in 0..2 {
        world.undo().expect(&context);
        assert_same(&world.tree(), &first, "undo", &context);
        world.redo().expect(&context);
        assert_same(&world.tree(), &second, "redo", &context);
    }
    true
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "the expected error codes are Linux's")]
fn a_stage_behaves_as_a_real_folder_and_undoes_exactly() {
    check_sequences(400, None);
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn so_it_does_on_a_drive_that_ignores_case() {
    check_sequences(100, Some(&Drive::new()));
}

fn check_sequences(usual: u64, drive: Option<&Drive>) {
    let count = seeds(usual).count();
    let changed = seeds(usual).filter(|seed| check_sequence(*seed, drive)).count();
    println!("{count} sequences, of which {changed} were committed, undone and redone");
    assert!(changed >= count / 2);
}
