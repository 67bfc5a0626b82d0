//! Tells what a file is by its content, since names are often wrong.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use belay_sdk::text::{decode_start, is_text};
use belay_sdk::{Context, Error, Result};

use crate::archive::Archive;
use crate::sheets::Format;
use crate::{damaged, encoding, encrypted};

pub enum Kind {
    Pdf,
    Docx,
    Workbook(Format),
    Text,
}

pub fn detect(path: &Path) -> Result<Kind> {
    if path.is_dir() {
        let message = format!("{} is a folder", path.display());
        return Err(Error::new(message).suggest("list-files shows what is in it"));
    }
    let (start, file) = encoding::sample(path)?;
    match &start[..] {
        [] => Err(Error::new("it is empty").suggest("download or save it again")),
        [b'P', b'K', 3, 4, ..] => zipped(path),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => compound(file),
        _ if is_pdf(&start) => Ok(Kind::Pdf),
        _ => text(&start),
    }
    .context(path.display())
}

/// Readers allow other bytes before the header, and some servers put them there.
fn is_pdf(start: &[u8]) -> bool {
    let has = |bytes, word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
    start.starts_with(b"%PDF-") || has(&start[..start.len().min(1024)], "%PDF-") && has(start, " 0 obj")
}

fn unsupported(what: &str) -> Error {
    Error::new(format!("it is {what}, which this tool cannot read")).suggest("save it as PDF, docx or xlsx")
}

fn zipped(path: &Path) -> Result<Kind> {
    let mut archive = Archive::open(path)?;
    let media_type = archive.text("mimetype")?.unwrap_or_default();
    let has = |start| !archive.names(start).is_empty();
    if has("word/document") {
        Ok(Kind::Docx)
    } else if has("xl/workbook.xml") {
        Ok(Kind::Workbook(Format::Xlsx))
    } else if media_type.contains("opendocument.spreadsheet") {
        Ok(Kind::Workbook(Format::Ods))
    } else if media_type.contains("opendocument") {
        Err(unsupported("an OpenDocument text or presentation"))
    } else if has("xl/workbook.bin") {
        Err(unsupported("a binary workbook (xlsb)"))
    } else if has("ppt/") {
        Err(unsupported("a PowerPoint presentation"))
    } else if has("Index/") {
        Err(unsupported("a Pages, Numbers or Keynote file"))
    } else {
        Err(Error::new("it is a zip archive, not a document").suggest("unpack it, and read the files in it"))
    }
}

/// The container of Office 97, which later versions still use for a file with a password.
fn compound(file: File) -> Result<Kind> {
    let container = cfb::CompoundFile::open(BufReader::new(file)).map_err(damaged)?;
    if container.exists("EncryptedPackage") {
        Err(encrypted())
    } else if container.exists("Workbook") || container.exists("Book") {
        Ok(Kind::Workbook(Format::Xls))
    } else if container.exists("WordDocument") {
        Err(unsupported("a Word 97 document (doc)"))
    } else {
        Err(unsupported("an older Office file"))
    }
}

fn text(start: &[u8]) -> Result<Kind> {
    if !is_text(start) {
        return Err(Error::new(
            "it holds binary data (a NUL byte), and is not a PDF, docx, spreadsheet or CSV file",
        )
        .suggest("file-info tells what it is"));
    }
    // A failed download is often a web page, and so is many a bank's "xls".
    let text = decode_start(start).trim_start().to_ascii_lowercase();
    if ["<!doctype", "<html", "<table", "<meta", "<?xml"].iter().any(|tag| text.starts_with(tag)) {
        Err(Error::new("it is HTML or XML").suggest("read-file shows it"))
    } else if text.starts_with("{\\rtf") {
        Err(unsupported("Rich Text (RTF)"))
    } else {
        Ok(Kind::Text)
    }
}
