//! Bytes as text, and back again without loss. `encoding_rs` converts, and `chardetng` detects.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufRead, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// How many bytes are judged. The detector is too slow for the whole of a large file.
const SAMPLE: usize = 64 << 10;
/// How many ASCII bytes the detector wants before the first other one.
const LEAD_IN: usize = 2;
/// The detector takes what to expect as a top-level domain. Without one, it reads `£2` as `Ł2`.
/// The price is that Polish or Turkish which is also valid Windows-1252 is read as that.
const WESTERN: &[u8] = b"uk";

/// How a text is stored.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub encoding: &'static Encoding,
    /// The length of its byte order mark.
    pub bom: usize,
}

/// A character that an encoding lacks.
#[derive(Debug)]
pub struct Unencodable {
    encoding: &'static Encoding,
    character: char,
}

impl fmt::Display for Unencodable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the file is in {}, which has no \"{}\"", self.encoding.name(), self.character)
    }
}

impl std::error::Error for Unencodable {}

/// The one place where an encoding is chosen: by a byte order mark, else as declared, else by the detector.
fn choose(bytes: &[u8], declared: Option<&str>, is_whole: bool) -> Format {
    if let Some((encoding, bom)) = Encoding::for_bom(bytes) {
        return Format { encoding, bom };
    }
    if let Some(encoding) = declared.and_then(|label| Encoding::for_label_no_replacement(label.as_bytes())) {
        return Format { encoding, bom: 0 };
    }
    let rest = &bytes[Encoding::ascii_valid_up_to(bytes).saturating_sub(LEAD_IN)..];
    let sample = &rest[..rest.len().min(SAMPLE)];
    let is_last = is_whole && sample.len() < SAMPLE;
    // The detector gives the same answer for these, far more slowly.
    if str::from_utf8(sample).err().is_none_or(|error| error.error_len().is_none() && !is_last) {
        return Format::UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, is_last);
    Format { encoding: detector.guess(Some(WESTERN), Utf8Detection::Allow), bom: 0 }
}

/// `bytes` as text. `declared` is the charset that came with them, as in HTTP or MIME.
pub fn decode<'a>(bytes: &'a [u8], declared: Option<&str>) -> Cow<'a, str> {
    Format::of(bytes, declared).encoding.decode(bytes).0
}

/// The first bytes of a file as text. They may end inside a character.
pub fn decode_start(start: &[u8]) -> Cow<'_, str> {
    choose(start, None, false).encoding.decode(start).0
}

/// Whether a file that starts so is text, which has no NUL character.
pub fn is_text(start: &[u8]) -> bool {
    let start = &start[..start.len().min(SAMPLE)];
    match Encoding::for_bom(start) {
        Some((encoding, _)) if encoding != UTF_8 => start.chunks_exact(2).all(|unit| unit != [0, 0]),
        _ => !start.contains(&0),
    }
}

impl Format {
    /// The format of a new file.
    pub const UTF_8: Self = Self { encoding: UTF_8, bom: 0 };

    /// The format that [`decode`] reads `bytes` in.
    pub fn of(bytes: &[u8], declared: Option<&str>) -> Self {
        choose(bytes, declared, true)
    }

    /// What follows the byte order mark, as UTF-8 in which any stray bytes stay as they are.
    pub fn to_utf8(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let body = &bytes[self.bom..];
        if self.encoding == UTF_8 {
            return body.into();
        }
        self.encoding.decode_without_bom_handling(body).0.into_owned().into_bytes().into()
    }

    /// Whether encoding the result of [`Self::to_utf8`] gives `bytes` back, so that an edit damages nothing.
    pub fn round_trips(self, bytes: &[u8]) -> bool {
        self.encode(&self.to_utf8(bytes)).is_ok_and(|body| *body == bytes[self.bom..])
    }

    /// UTF-8 in this encoding, with no byte order mark.
    pub fn encode(self, utf8: &[u8]) -> Result<Cow<'_, [u8]>, Unencodable> {
        let encoding = self.encoding;
        if encoding == UTF_8 {
            return Ok(utf8.into());
        }
        let text = String::from_utf8_lossy(utf8);
        // `encoding_rs` has no encoder for UTF-16.
        if encoding == UTF_16LE || encoding == UTF_16BE {
            let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(bytes).collect());
        }
        let (bytes, _, has_lacking) = encoding.encode(&text);
        if has_lacking {
            let is_lacking = |character: &char| encoding.encode(&character.to_string()).2;
            return Err(Unencodable { encoding, character: text.chars().find(is_lacking).unwrap_or('?') });
        }
        Ok(bytes.into_owned().into())
    }
}

/// A stream as UTF-8: the text that [`decode`] gives for the whole, read no further than is needed.
pub struct Reader<R> {
    source: R,
    text: Cursor<Vec<u8>>,
    /// Absent while all was ASCII.
    decoding: Option<(Format, Decoder)>,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Self {
        Self { source, text: Cursor::default(), decoding: None, has_ended: false }
    }

    /// Reads on until the format is known.
    pub fn format(mut self) -> io::Result<Format> {
        while self.decoding.is_none() && !self.has_ended {
            self.refill()?;
        }
        Ok(self.decoding.map_or(Format::UTF_8, |(format, _)| format))
    }

    fn read_block(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        if !self.has_ended {
            bytes.reserve(SAMPLE);
            self.has_ended = self.source.by_ref().take(SAMPLE as u64).read_to_end(bytes)? < SAMPLE;
        }
        Ok(())
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.read_block(&mut bytes)?;
        if self.decoding.is_none() && !bytes.is_ascii() {
            self.read_block(&mut bytes)?;
            let ascii = self.text.get_ref();
            let format = Format::of(&[&ascii[ascii.len().saturating_sub(LEAD_IN)..], &bytes].concat(), None);
            bytes.drain(..format.bom);
            self.decoding = Some((format, format.encoding.new_decoder_without_bom_handling()));
        }
        if let Some((_, decoder)) = &mut self.decoding {
            let room = decoder.max_utf8_buffer_length(bytes.len()).expect("a block is small");
            let mut text = String::with_capacity(room);
            let _ = decoder.decode_to_string(&bytes, &mut text, self.has_ended);
            bytes = text.into_bytes();
        }
        self.text = Cursor::new(bytes);
        Ok(())
    }
}

impl<R: Read> BufRead for Reader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.text.fill_buf()?.is_empty() && !self.has_ended {
            self.refill()?;
        }
        self.text.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.text.consume(amount);
    }
}

impl<R: Read> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.text.read(buffer)
    }
}
