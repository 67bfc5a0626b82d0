//! The `documents` plugin. It only reads.

mod archive;
mod delimited;
mod docx;
mod equations;
mod forms;
mod glyphs;
mod kind;
mod looks;
mod marks;
mod numbering;
mod pdf;
mod photos;
mod sheets;
mod window;
mod xml;

// Shared with `files`, so that both plugins take a typed path and open a text the same way.
#[path = "../../files/src/encoding.rs"]
mod encoding;
#[expect(dead_code, reason = "nothing is written here")]
#[path = "../../files/src/paths.rs"]
mod paths;

use std::fmt::Display;

use belay_sdk::{Context, Result};

use crate::kind::Kind;
use crate::window::Window;

wit_bindgen::generate!({
    path: ["../../wit", "wit"],
    world: "belay:documents/documents",
    with: { "belay:host/types@0.1.0": belay_sdk::types },
});

struct Documents;

export!(Documents);

impl Guest for Documents {
    fn read_document(
        path: String,
        start: Option<u32>,
        end: Option<u32>,
        sheet: Option<String>,
        delimiter: Option<String>,
        skip_bytes: Option<u32>,
        max_bytes: Option<u32>,
    ) -> Result<Excerpt> {
        let path = paths::existing(&path)?;
        let window = Window::new(start, end, skip_bytes, max_bytes)?;
        // A small model fills in an option that it does not need with an empty string.
        let [sheet, delimiter] = [sheet, delimiter].map(|text| text.filter(|text| !text.is_empty()));
        match kind::detect(&path)? {
            Kind::Pdf => pdf::read(&path, window),
            Kind::Docx => docx::read(&path, window),
            Kind::Workbook(format) => sheets::read(&path, format, sheet.as_deref(), window),
            Kind::Text => delimited::read(&path, delimiter.as_deref(), window),
        }
        .context(path.display())
    }

    fn photo_dates(
        paths: Vec<String>,
        recursive: Option<bool>,
        offset: Option<u32>,
        limit: Option<u32>,
    ) -> Result<Photos> {
        let limit = limit
            .filter(|limit| *limit > 0)
            .map_or(belay_sdk::page_size(90), |limit| limit.min(20_000) as usize);
        photos::dates(&paths, recursive == Some(true), offset.unwrap_or(0) as usize, limit)
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::new(format!("it is damaged or cut short ({cause})")).suggest("download or save it again")
}

fn encrypted() -> Error {
    Error::new("it is encrypted").suggest("open it with its password, and save a copy without one")
}

/// "1 page" or "3 pages".
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
