//! Locks, syncs and databases, as the drives that are hardest to please want them.

use std::fs::{self, File};

use belay_storage::database::{self, Migration};
use belay_storage::{Fault, lock_file, sync};
use rustix::fs::OFlags;

#[test]
fn a_lock_file_is_open_both_ways_and_keeps_what_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lock");
    fs::write(&path, "held").unwrap();
    let flags = rustix::fs::fcntl_getfl(lock_file(&path).unwrap()).unwrap();
    assert_eq!(flags & OFlags::ACCMODE, OFlags::RDWR);
    assert_eq!(fs::read_to_string(path).unwrap(), "held");
}

#[test]
fn a_sync_that_is_refused_is_no_error() {
    let pipe = File::from(std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1));
    assert!(pipe.sync_all().is_err());
    sync(&pipe).unwrap();
}

#[test]
fn a_database_asks_for_full_syncs_and_logs_ahead_on_a_local_drive() {
    let folder = tempfile::tempdir().unwrap();
    let db =
        database::open(&folder.path().join("a.db"), "", &[Migration::Sql("CREATE TABLE t (x)")]).unwrap();
    assert!(db.pragma_query_value(None, "fullfsync", |row| row.get::<_, bool>(0)).unwrap());
    assert_eq!(db.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0)).unwrap(), "wal");
}

#[test]
fn damage_is_found_wherever_it_lies() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    let fill = Migration::Sql("CREATE TABLE t (x); INSERT INTO t VALUES (zeroblob(20000))");
    drop(database::open(&path, "", &[fill]).unwrap());
    database::check(&path).unwrap();
    let sound = fs::read(&path).unwrap();
    for page in 0..3 {
        let mut bytes = sound.clone();
        bytes[page * 4096..][..4096].fill(0xff);
        fs::write(&path, bytes).unwrap();
        assert_eq!(database::check(&path).unwrap_err().fault(), Some(Fault::Damaged), "page {page}");
    }
}
