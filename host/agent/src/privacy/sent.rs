//! The body of each request to a model, byte for byte, written down before it leaves.
//!
//! A run's file has a line of JSON for each. A request mostly repeats the one before it, so only what
//! lies between their common start and end is kept.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::ModelError;

/// Clones write to the same file. Until it is begun, nothing is written.
#[derive(Clone, Default)]
pub struct SentLog(Arc<Mutex<Writer>>);

#[derive(Default)]
struct Writer {
    path: Option<PathBuf>,
    file: Option<File>,
    /// By URL.
    latest: HashMap<String, String>,
}

#[derive(Serialize)]
pub struct SentRequest {
    /// Seconds since 1970.
    pub time: i64,
    pub url: String,
    pub body: String,
}

#[derive(Serialize, Deserialize)]
struct Line {
    time: i64,
    url: String,
    /// How many bytes it shares with the last body for that URL, at its start and at its end.
    shared: (usize, usize),
    between: String,
}

fn shared_length<'a>(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> usize {
    pairs.take_while(|(one, other)| one == other).map(|(one, _)| one.len()).sum()
}

impl SentLog {
    pub fn begin(&self, path: PathBuf) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            Writer { path: Some(path), ..Writer::default() };
    }

    pub(crate) fn write(&self, url: &str, body: &str) -> Result<(), ModelError> {
        const BLOCK: usize = 64;
        let Writer { path: Some(path), file, latest } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)
        else {
            return Ok(());
        };
        let before = latest.insert(url.into(), body.into()).unwrap_or_default();
        let (old, new) = (before.as_bytes(), body.as_bytes());
        let start = body.floor_char_boundary(shared_length(old.chunks(BLOCK).zip(new.chunks(BLOCK))));
        let end = shared_length(old[start..].rchunks(BLOCK).zip(new[start..].rchunks(BLOCK)));
        let end = body.ceil_char_boundary(body.len() - end);
        let (time, shared) = (jiff::Timestamp::now().as_second(), (start, body.len() - end));
        let line = Line { time, url: url.into(), shared, between: body[start..end].into() };
        let mut append = || {
            let file = match file {
                Some(file) => file,
                None => {
                    fs::create_dir_all(path.parent().unwrap_or(path))?;
                    file.insert(File::options().create(true).append(true).open(&path)?)
                }
            };
            // The line end comes first, since a killed process may have left half a line.
            file.write_all(format!("\n{}", serde_json::json!(line)).as_bytes())
        };
        append().map_err(|error| {
            latest.clear();
            let message = format!("nothing was sent, since {} cannot be written: {error}", path.display());
            ModelError::new(message, "check that Belay's home has room and can be written to")
        })
    }

    pub fn read(path: &Path) -> io::Result<Vec<SentRequest>> {
        let (bytes, mut requests) = (fs::read(path)?, Vec::<SentRequest>::new());
        // A request whose line was cut short never left.
        for line in bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            let Line { time, url, shared: (start, end), between } = line;
            let before =
                requests.iter().rfind(|request| request.url == url).map_or("", |request| &request.body);
            let ends = before.get(..start).zip(before.len().checked_sub(end).and_then(|at| before.get(at..)));
            let (start, end) = ends.ok_or_else(|| io::Error::other("a line of it is missing"))?;
            requests.push(SentRequest { time, body: [start, &between, end].concat(), url });
        }
        Ok(requests)
    }
}
