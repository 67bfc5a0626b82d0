//! The body of each request to a model, byte for byte, written down before it leaves.
//!
//! A run's file has a line of JSON for each. A request mostly repeats the one before it, so only what
//! lies between their common start and end is kept.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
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

/// A request's line. Its line end comes first, since a killed process may have left half a line.
fn line(time: i64, url: &str, before: &str, body: &str) -> String {
    const BLOCK: usize = 64;
    let old = before.as_bytes();
    let new = body.as_bytes();
    let start = body.floor_char_boundary(shared_length(old.chunks(BLOCK).zip(new.chunks(BLOCK))));
    let end = shared_length(old[start..].rchunks(BLOCK).zip(new[start..].rchunks(BLOCK)));
    let end = body.ceil_char_boundary(body.len() - end);
    let line =
        Line { time, url: url.into(), shared: (start, body.len() - end), between: body[start..end].into() };
    format!("\n{}", serde_json::json!(line))
}

impl SentLog {
    pub fn begin(&self, path: PathBuf) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            Writer { path: Some(path), ..Writer::default() };
    }

    pub(crate) fn write(&self, url: &str, body: &str) -> Result<(), ModelError> {
        let Writer { path: Some(path), file, latest } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)
        else {
            return Ok(());
        };
        // After a `rewrite`, the open file and the bodies in it are gone.
        if file.take_if(|file| file.metadata().is_ok_and(|meta| meta.nlink() == 0)).is_some() {
            latest.clear();
        }
        let before = latest.insert(url.into(), body.into()).unwrap_or_default();
        let line = line(jiff::Timestamp::now().as_second(), url, &before, body);
        let mut append = || {
            let file = match file {
                Some(file) => file,
                None => {
                    fs::create_dir_all(path.parent().unwrap_or(path))?;
                    file.insert(File::options().create(true).append(true).open(&path)?)
                }
            };
            file.write_all(line.as_bytes())
        };
        append().map_err(|error| {
            latest.clear();
            let message = format!("nothing was sent, since {} cannot be written: {error}", path.display());
            ModelError::new(message, "check that Belay's home has room and can be written to")
        })
    }

    /// Replaces the file, if `change` says of any request that it has changed it.
    pub fn rewrite(path: &Path, mut change: impl FnMut(&mut SentRequest) -> bool) -> io::Result<()> {
        let mut requests = Self::read(path)?;
        let mut has_changed = false;
        for request in &mut requests {
            has_changed |= change(request);
        }
        if !has_changed {
            return Ok(());
        }
        let mut text = String::new();
        let mut latest = HashMap::new();
        for SentRequest { time, url, body } in &requests {
            text += &line(*time, url, latest.insert(url, body.as_str()).unwrap_or_default(), body);
        }
        let next = path.with_extension("new");
        fs::write(&next, text)?;
        fs::rename(next, path)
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
