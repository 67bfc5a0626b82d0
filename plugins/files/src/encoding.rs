//! Tells how a text file is encoded, and converts to and from that without loss.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use belay_sdk::{Context, Error, Result};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{
    Encoding, ISO_8859_2, ISO_8859_4, ISO_8859_13, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1250, WINDOWS_1252,
    WINDOWS_1254, WINDOWS_1257, WINDOWS_1258,
};

const SAMPLE: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Format {
    pub encoding: &'static Encoding,
    /// The length of its byte order mark.
    pub bom: usize,
}

impl Format {
    pub const PLAIN: Self = Self { encoding: UTF_8, bom: 0 };

    /// Judges by a file's first bytes. `None` if they are not text.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        let unmarked = |encoding| Some(Self { encoding, bom: 0 });
        match Encoding::for_bom(bytes) {
            // UTF-32 starts with UTF-16's mark.
            _ if bytes.starts_with(b"\xff\xfe\0\0") => return None,
            Some((encoding, bom)) => return Some(Self { encoding, bom }),
            None => {}
        }
        if memchr::memchr(0, bytes).is_some() {
            let mostly_ascii = |low: usize| {
                let is_ascii =
                    |pair: &&[u8]| pair[1 - low] == 0 && matches!(pair[low], 9 | 10 | 13 | 32..127);
                bytes.chunks_exact(2).all(|pair| pair != [0, 0])
                    && bytes.chunks_exact(2).filter(is_ascii).count() * 3 > bytes.len()
            };
            return [(0, UTF_16LE), (1, UTF_16BE)]
                .into_iter()
                .find(|(low, _)| mostly_ascii(*low))
                .and_then(|(_, found)| unmarked(found));
        }
        // A sample may end inside a character, and UTF-8 with a few stray bytes is still UTF-8.
        let is_cut = |error: std::str::Utf8Error| error.error_len().is_none() && bytes.len() as u64 == SAMPLE;
        if str::from_utf8(bytes).map_or_else(is_cut, |_| true) {
            return unmarked(UTF_8);
        }
        let balance = |chunk: std::str::Utf8Chunk| {
            chunk.valid().chars().filter(|character| !character.is_ascii()).count() as isize
                - chunk.invalid().len() as isize
        };
        if bytes.utf8_chunks().map(balance).sum::<isize>() > 0 {
            return unmarked(UTF_8);
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&bytes[Encoding::ascii_valid_up_to(bytes).saturating_sub(64)..], false);
        let guess = detector.guess(None, Utf8Detection::Deny);
        // A lone £ or ï is no evidence of Polish or Latvian, whose texts have many letters of their own.
        let letters: BTreeSet<_> = bytes.iter().filter(|byte| !byte.is_ascii()).collect();
        let is_latin =
            [WINDOWS_1250, WINDOWS_1254, WINDOWS_1257, WINDOWS_1258, ISO_8859_2, ISO_8859_4, ISO_8859_13]
                .contains(&guess);
        unmarked(if is_latin && letters.len() <= 2 { WINDOWS_1252 } else { guess })
    }

    /// Refuses a character that the encoding lacks.
    pub fn encode(self, text: &[u8]) -> Result<Vec<u8>> {
        if self.encoding == UTF_8 {
            return Ok(text.to_vec());
        }
        let text = String::from_utf8_lossy(text);
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(bytes).collect());
        }
        match self.encoding.encode(&text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => {
                let lacking = text
                    .chars()
                    .find(|character| self.encoding.encode(&character.to_string()).2)
                    .unwrap_or('?');
                let message = format!("the file is in {}, which has no \"{lacking}\"", self.encoding.name());
                Err(Error::new(message)
                    .suggest("use other characters, or write a new file, which will be UTF-8"))
            }
        }
    }

    /// A whole file as UTF-8, with the format that gives the same bytes back. Stray bytes in a
    /// UTF-8 file are passed through.
    pub fn decode_exactly(bytes: &[u8]) -> Option<(Self, Vec<u8>)> {
        let format = Self::detect(bytes)?;
        let body = &bytes[format.bom..];
        if format.encoding == UTF_8 {
            return Some((format, body.to_vec()));
        }
        // If the guess cannot give the bytes back, Windows-1252 can: it has a character for each.
        let fallback =
            format.encoding.is_ascii_compatible().then_some(Self { encoding: WINDOWS_1252, bom: 0 });
        [format].into_iter().chain(fallback).find_map(|format| {
            let text = format.encoding.decode_without_bom_handling(body).0.into_owned().into_bytes();
            (format.encode(&text).ok()? == body).then_some((format, text))
        })
    }
}

/// The file's first bytes, and the file, open just after them.
pub fn sample(path: &Path) -> Result<(Vec<u8>, File)> {
    let (mut bytes, mut file) =
        (Vec::with_capacity(SAMPLE as usize), File::open(path).context(path.display())?);
    file.by_ref().take(SAMPLE).read_to_end(&mut bytes).context(path.display())?;
    Ok((bytes, file))
}

/// The format of a file whose first bytes were all ASCII, judged by the first that are not.
pub fn detect_later(rest: File) -> Option<Format> {
    let mut rest = BufReader::with_capacity(SAMPLE as usize, rest);
    while let Ok(chunk @ [_, ..]) = rest.fill_buf() {
        let (ascii, length) = (Encoding::ascii_valid_up_to(chunk), chunk.len());
        rest.consume(ascii);
        if ascii < length {
            let mut telling = Vec::new();
            rest.take(SAMPLE).read_to_end(&mut telling).ok()?;
            return Format::detect(&telling).filter(|format| format.bom == 0);
        }
    }
    None
}

/// Streams the file as UTF-8. `None` if it is not text.
pub fn open_text(path: &Path) -> Result<Option<Box<dyn BufRead>>> {
    let (start, file) = sample(path)?;
    let Some(format) = Format::detect(&start) else { return Ok(None) };
    let mut start = Cursor::new(start);
    start.set_position(format.bom as u64);
    let bytes = start.chain(BufReader::with_capacity(SAMPLE as usize, file));
    Ok(Some(match format.encoding == UTF_8 {
        true => Box::new(bytes),
        false => Box::new(BufReader::new(
            encoding_rs_io::DecodeReaderBytesBuilder::new().encoding(Some(format.encoding)).build(bytes),
        )),
    }))
}

/// Shows a line that is not UTF-8, far down a file that began as ASCII, as the Western text it most likely is.
pub fn display(line: &[u8]) -> String {
    match str::from_utf8(line) {
        Ok(text) => text.into(),
        Err(_) if line.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => {
            String::from_utf8_lossy(line).into()
        }
        Err(_) => WINDOWS_1252.decode_without_bom_handling(line).0.into(),
    }
}
