//! WASI names are UTF-8, and names on a disk need not be.
//!
//! Each stray byte stands for itself as a private-use character, U+10FF80 to U+10FFFF, so that a
//! guest can list, open and move such a file like any other.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const BASE: u32 = 0x10_ff00;

fn byte_of(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn to_guest(name: &OsStr) -> String {
    if let Some(plain) = name.to_str().filter(|text| text.is_ascii()) {
        return plain.into();
    }
    let stand_in = |byte: u8| char::from_u32(BASE + u32::from(byte));
    let mut text = String::new();
    for chunk in name.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match byte_of(character) {
                Some(_) => text.extend(character.to_string().bytes().filter_map(stand_in)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(stand_in));
    }
    text
}

pub fn from_guest(text: &str) -> OsString {
    if text.is_ascii() {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match byte_of(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    OsString::from_vec(bytes)
}
