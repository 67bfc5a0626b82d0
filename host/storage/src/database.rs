//! Opens one of Belay's SQLite files, and brings it to the current format.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior, ffi};

use crate::drive;

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("{} cannot be opened: {cause}", path.display())]
    Unopened { path: PathBuf, cause: rusqlite::Error },
    #[error("{} has format {format}, which only a newer Belay can read", path.display())]
    TooNew { path: PathBuf, format: u32 },
    #[error("{} is damaged: {finding}", path.display())]
    Unsound { path: PathBuf, finding: String },
    #[error("one of Belay's databases failed: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("a saved record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
}

/// The cause of a [`DatabaseError`], as a user would name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Full,
    ReadOnly,
    Damaged,
}

impl DatabaseError {
    /// The file, where that is known.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Unopened { path, .. } | Self::TooNew { path, .. } | Self::Unsound { path, .. } => {
                Some(path)
            }
            Self::Sql(_) | Self::Record(_) => None,
        }
    }

    pub fn fault(&self) -> Option<Fault> {
        let cause = match self {
            Self::Unopened { cause, .. } | Self::Sql(cause) => cause.sqlite_error()?,
            Self::Unsound { .. } | Self::Record(_) => return Some(Fault::Damaged),
            Self::TooNew { .. } => return None,
        };
        match cause.code {
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => Some(Fault::Damaged),
            ErrorCode::DiskFull => Some(Fault::Full),
            ErrorCode::ReadOnly => Some(Fault::ReadOnly),
            _ if cause.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE => Some(Fault::Full),
            _ => drive::fault_of(self.path()?.parent()?),
        }
    }
}

/// One step from a format to the next. Never edit a released one.
pub enum Migration<'a> {
    Sql(&'a str),
    Code(fn(&Connection) -> Result<(), DatabaseError>),
}

pub fn format(db: &Connection) -> rusqlite::Result<u32> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn connect(path: &Path, pragmas: &str) -> rusqlite::Result<Connection> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(60))?;
    db.set_transaction_behavior(TransactionBehavior::Immediate);
    // On macOS a plain fsync leaves the bytes in the drive's cache.
    db.execute_batch("PRAGMA fullfsync = ON")?;
    db.execute_batch(pragmas)?;
    // A write-ahead log needs shared memory, which machines that share a drive do not have.
    let wanted = if path.parent().is_some_and(drive::is_shared) { "delete" } else { "wal" };
    if db.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))? != wanted {
        // Two processes can collide here, and then the other has done it.
        let _ = db.pragma_update(None, "journal_mode", wanted);
    }
    Ok(db)
}

fn upgrade(db: &mut Connection, migrations: &[Migration]) -> Result<u32, DatabaseError> {
    if (format(db)? as usize) < migrations.len() {
        // Read again under the write lock, since another process may be doing the same.
        let upgrade = db.transaction()?;
        for (migration, next) in migrations.iter().zip(1..).skip(format(&upgrade)? as usize) {
            match migration {
                Migration::Sql(sql) => upgrade.execute_batch(sql)?,
                Migration::Code(convert) => convert(&upgrade)?,
            }
            upgrade.pragma_update(None, "user_version", next)?;
        }
        upgrade.commit()?;
    }
    Ok(format(db)?)
}

pub fn open(path: &Path, pragmas: &str, migrations: &[Migration]) -> Result<Connection, DatabaseError> {
    let unopened = |cause| DatabaseError::Unopened { path: path.into(), cause };
    let mut db = connect(path, pragmas).map_err(unopened)?;
    match upgrade(&mut db, migrations) {
        Ok(format) if format as usize == migrations.len() => Ok(db),
        Ok(format) => Err(DatabaseError::TooNew { path: path.into(), format }),
        Err(DatabaseError::Sql(cause)) => Err(unopened(cause)),
        Err(error) => Err(error),
    }
}

/// What SQLite finds wrong, having read every page.
pub fn findings(db: &Connection) -> rusqlite::Result<Vec<String>> {
    let mut check = db.prepare("PRAGMA integrity_check")?;
    let mut findings = check.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
    findings.retain(|line| line != "ok");
    Ok(findings)
}

/// Fails if the file at `path` is damaged. It is not brought to a newer format.
pub fn check(path: &Path) -> Result<(), DatabaseError> {
    match connect(path, "").and_then(|db| findings(&db)) {
        Ok(findings) => match findings.first() {
            Some(first) => {
                Err(DatabaseError::Unsound { path: path.into(), finding: first.replace('\n', " ") })
            }
            None => Ok(()),
        },
        Err(cause) => Err(DatabaseError::Unopened { path: path.into(), cause }),
    }
}

/// Writes the file anew and empties its log, so that neither holds anything that was changed or deleted.
pub fn purge(db: &Connection) -> Result<(), DatabaseError> {
    db.execute_batch("VACUUM")?;
    Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
}
