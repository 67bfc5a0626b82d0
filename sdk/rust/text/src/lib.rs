//! Decodes, cuts and escapes text. The host and the plugins share this, so that they see the same text.

#![deny(unsafe_code)]

mod cut;
mod encoding;
mod markdown;

pub use cut::{MARGIN, excerpt, page, shorten};
pub use encoding::{Format, Reader, Unencodable, decode, decode_start, is_text};
pub use markdown::escape_markdown;
