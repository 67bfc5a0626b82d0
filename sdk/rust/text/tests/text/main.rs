//! Decoding, cutting and escaping.

mod cut;
mod encoding;
mod markdown;
