//! Opens one of Belay's SQLite files, and brings it to the current format.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("{} cannot be opened: {cause}", path.display())]
    Unopened { path: PathBuf, cause: rusqlite::Error },
    #[error("{} has format {format}, which only a newer Belay can read", path.display())]
    TooNew { path: PathBuf, format: u32 },
    #[error("one of Belay's databases failed: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("a saved step cannot be read: {0}")]
    Record(#[from] serde_json::Error),
}

/// Each migration brings the file from one format to the next. Never edit a released one.
pub fn open(path: &Path, pragmas: &str, migrations: &[&str]) -> Result<Connection, DatabaseError> {
    let version = |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
    let connect = || {
        let mut db = Connection::open(path)?;
        db.busy_timeout(Duration::from_secs(60))?;
        db.set_transaction_behavior(TransactionBehavior::Immediate);
        db.execute_batch(pragmas)?;
        if (version(&db)? as usize) < migrations.len() {
            // Two new processes can collide here, and then the other has done it.
            let _ = db.pragma_update(None, "journal_mode", "WAL");
            // Read again under the write lock, since another process may be doing the same.
            let upgrade = db.transaction()?;
            for (sql, format) in migrations.iter().zip(1..).skip(version(&upgrade)? as usize) {
                upgrade.execute_batch(sql)?;
                upgrade.pragma_update(None, "user_version", format)?;
            }
            upgrade.commit()?;
        }
        Ok((version(&db)?, db))
    };
    match connect().map_err(|cause| DatabaseError::Unopened { path: path.into(), cause })? {
        (format, db) if format as usize == migrations.len() => Ok(db),
        (format, _) => Err(DatabaseError::TooNew { path: path.into(), format }),
    }
}

/// Writes the file anew and empties its log, so that neither holds anything that was changed or deleted.
pub fn purge(db: &Connection) -> Result<(), DatabaseError> {
    db.execute_batch("VACUUM")?;
    Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
}
