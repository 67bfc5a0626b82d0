//! Reads when photos were taken, and with what.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use belay_sdk::{Error, Result};
use exif::{DateTime, Exif, In, Tag, Value};

use crate::{Photo, Photos, paths};

/// Those that cannot be read are listed too, so that no photo in a folder goes unmentioned.
const EXTENSIONS: &str =
    "jpg jpeg jpe jfif heic heif hif avif png tif tiff webp gif bmp dng cr2 cr3 nef arw orf pef raf rw2";
/// The crate reads a TIFF file whole, though in a big one (a camera's raw file) the tags come first.
const TIFF_START: u64 = 1 << 20;
const MAX_TIFF: u64 = 200 << 20;

pub fn dates(typed: &[String], recursive: bool, offset: usize, limit: usize) -> Result<Photos> {
    if typed.is_empty() {
        return Err(Error::new("`paths` is empty").suggest("give photos, or a folder of them"));
    }
    let mut files: Vec<PathBuf> = Vec::new();
    for text in typed {
        // A wrong path fails the call, so that a missing grant is reported as one.
        let path = paths::existing(text)?;
        if path.is_dir() {
            let images =
                paths::walk(&path, recursive)?.filter(|(path, kind)| !kind.is_dir() && is_image(path));
            files.extend(images.map(|(path, _)| path));
        } else {
            files.push(path);
        }
    }
    let photos: Vec<_> = files.iter().skip(offset).take(limit).map(|path| photo(path)).collect();
    let next = offset + photos.len();
    let more = (next < files.len()).then(|| format!("there are more: go on with offset={next}"));
    Ok(Photos { photos, total: files.len() as u32, more })
}

fn is_image(path: &Path) -> bool {
    // macOS leaves a "._" file beside each photo on a memory card.
    !paths::name(path).starts_with("._")
        && path
            .extension()
            .is_some_and(|end| EXTENSIONS.split(' ').any(|known| end.eq_ignore_ascii_case(known)))
}

fn photo(path: &Path) -> Photo {
    let (taken, camera) = match load(path) {
        Ok(exif) => (taken(&exif).ok_or("its EXIF data has no date taken".into()), camera(&exif)),
        Err(exif::Error::NotFound(_)) => (Err("it has no EXIF data".into()), None),
        Err(exif::Error::Io(error)) => (Err(Error::from(error).message), None),
        Err(error) => (Err(format!("its EXIF data cannot be read ({error})")), None),
    };
    Photo { path: path.display().to_string(), note: taken.clone().err(), taken: taken.ok(), camera }
}

fn load(path: &Path) -> std::result::Result<Exif, exif::Error> {
    let (mut file, mut reader, mut magic) = (File::open(path)?, exif::Reader::new(), Vec::new());
    // Editors often break a maker's private tags, which says nothing about the date.
    reader.continue_on_error(true);
    let lenient = |read: std::result::Result<_, exif::Error>| {
        read.or_else(|error| error.distill_partial_result(|_| ()))
    };
    file.by_ref().take(4).read_to_end(&mut magic)?;
    if magic != b"II*\0" && magic != b"MM\0*" {
        file.rewind()?;
        return lenient(reader.read_from_container(&mut BufReader::new(file)));
    }
    let mut first = |length| {
        let mut bytes = Vec::with_capacity(file.metadata()?.len().min(length) as usize);
        file.rewind()?;
        file.by_ref().take(length).read_to_end(&mut bytes)?;
        lenient(reader.read_raw(bytes))
    };
    first(TIFF_START).ok().filter(|exif| taken(exif).is_some()).map_or_else(|| first(MAX_TIFF), Ok)
}

fn text(exif: &Exif, tag: Tag) -> Option<String> {
    // By number alone: some programs put a tag in the wrong directory.
    let field =
        exif.fields().find(|field| field.ifd_num == In::PRIMARY && field.tag.number() == tag.number())?;
    let Value::Ascii(texts) = &field.value else { return None };
    Some(String::from_utf8_lossy(texts.first()?).trim().to_owned()).filter(|text| !text.is_empty())
}

/// The plain `DateTime` tag is not used: it is when the photo was last edited.
fn taken(exif: &Exif) -> Option<String> {
    let tags = [
        (Tag::DateTimeOriginal, Tag::OffsetTimeOriginal),
        (Tag::DateTimeDigitized, Tag::OffsetTimeDigitized),
    ];
    tags.into_iter().find_map(|(date, offset)| {
        let date = text(exif, date)?.replace(['-', '/'], ":").replace('T', " ");
        let mut date = DateTime::from_ascii(date.as_bytes()).ok()?;
        let offset = text(exif, offset).filter(|offset| date.parse_offset(offset.as_bytes()).is_ok());
        // A camera whose clock was never set writes zeros.
        let is_set = date.year > 0 && (1..=12).contains(&date.month) && (1..=31).contains(&date.day);
        is_set.then(|| date.to_string().replace(' ', "T") + &offset.unwrap_or_default())
    })
}

fn camera(exif: &Exif) -> Option<String> {
    match (text(exif, Tag::Make), text(exif, Tag::Model)) {
        (Some(make), Some(model)) => {
            let brand = make.split(' ').next().unwrap_or_default().to_lowercase();
            Some(if model.to_lowercase().starts_with(&brand) { model } else { format!("{make} {model}") })
        }
        (make, model) => make.or(model),
    }
}
