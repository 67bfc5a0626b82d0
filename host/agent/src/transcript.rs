//! Runs and their steps, saved in SQLite as they happen.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

use crate::Message;

/// Each brings the database from one format to the next. Never edit a released one.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE runs (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, goal TEXT NOT NULL, model TEXT NOT NULL, ending TEXT);
    CREATE TABLE steps (id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, time INTEGER NOT NULL, message TEXT NOT NULL);
    CREATE INDEX steps_by_run ON steps (run)"];

#[derive(Debug, thiserror::Error)]
pub enum TranscriptError {
    #[error("the record of runs failed: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("a saved step cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("the record of runs has format {0}, which only a newer Belay can read")]
    TooNew(u32),
}

pub struct RunRecord {
    pub goal: String,
    pub model: String,
    /// `None` while it runs, or if it was killed.
    pub ending: Option<String>,
}

pub struct Transcript(Connection);

impl Transcript {
    pub fn open(path: &Path) -> Result<Self, TranscriptError> {
        let mut db = Connection::open(path)?;
        db.busy_timeout(Duration::from_secs(60))?;
        let version =
            |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        if version(&db)? as usize != MIGRATIONS.len() {
            // Read again under the write lock, since another process may be doing the same.
            let upgrade = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            let found = version(&upgrade)?;
            for sql in MIGRATIONS.get(found as usize..).ok_or(TranscriptError::TooNew(found))? {
                upgrade.execute_batch(sql)?;
            }
            upgrade.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            upgrade.commit()?;
        }
        Ok(Self(db))
    }

    /// Starts a run whose number is higher than `after`, the last that the journal knows.
    pub fn start(&self, goal: &str, model: &str, after: u64) -> Result<u64, TranscriptError> {
        let sql =
            "INSERT INTO runs SELECT max(coalesce(max(id), 0), ?) + 1, unixepoch(), ?, ?, NULL FROM runs";
        Ok(self.0.prepare(sql)?.insert((after as i64, goal, model))? as u64)
    }

    pub(crate) fn add(&self, run: u64, message: &Message) -> Result<(), TranscriptError> {
        let mut insert = self.0.prepare_cached("INSERT INTO steps VALUES (NULL, ?, unixepoch(), ?)")?;
        Ok(insert.execute((run as i64, serde_json::to_string(message)?)).map(drop)?)
    }

    pub(crate) fn end(&self, run: u64, ending: &str) -> Result<(), TranscriptError> {
        Ok(self.0.execute("UPDATE runs SET ending = ? WHERE id = ?", (ending, run as i64)).map(drop)?)
    }

    pub fn run(&self, run: u64) -> Result<Option<RunRecord>, TranscriptError> {
        let row =
            self.0.query_row("SELECT goal, model, ending FROM runs WHERE id = ?", [run as i64], |row| {
                row.try_into()
            });
        Ok(row.optional()?.map(|(goal, model, ending)| RunRecord { goal, model, ending }))
    }

    pub fn steps(&self, run: u64) -> Result<Vec<Message>, TranscriptError> {
        let mut query = self.0.prepare("SELECT message FROM steps WHERE run = ? ORDER BY id")?;
        let rows = query.query_map([run as i64], |row| row.get::<_, String>(0))?;
        rows.map(|json| Ok(serde_json::from_str(&json?)?)).collect()
    }
}
