//! What plugins were lately refused. It is for the user to look at, and nothing depends on it.

use std::fs::File;
use std::io::Write;

use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::home::{Runtime, read_or_empty, replace};

const FILE: &str = "denials.jsonl";
/// In bytes. Past this, the older half is dropped.
const LARGEST: u64 = 256 << 10;
const LONGEST_MESSAGE: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Denied {
    /// Seconds since 1970.
    pub time: i64,
    pub tool: String,
    pub message: String,
    pub hint: Option<String>,
}

impl Runtime {
    pub(crate) fn note_denial(&self, tool: &str, failure: &Failure) {
        let short = |text: &String| {
            let text = self.secrets.blank(text);
            text[..text.floor_char_boundary(LONGEST_MESSAGE)].to_owned()
        };
        let (message, hint) = (short(&failure.message), failure.suggestion().as_ref().map(short));
        let denied = Denied { time: jiff::Timestamp::now().as_second(), tool: tool.into(), message, hint };
        let path = self.home.join(FILE);
        let Ok(mut file) = File::options().append(true).create(true).open(&path) else { return };
        let _ = file.write_all(format!("{}\n", serde_json::json!(denied)).as_bytes());
        if file.metadata().is_ok_and(|meta| meta.len() > LARGEST) {
            let _ = read_or_empty(&path).and_then(|bytes| replace(&path, &bytes[bytes.len() / 2..]));
        }
    }

    /// Newest first. A line that was cut is passed over.
    pub fn denials(&self) -> Result<Vec<Denied>, Failure> {
        let bytes = read_or_empty(&self.home.join(FILE))?;
        Ok(bytes.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }
}
