//! The tools that wit/world.wit describes.

use belay_sdk::{Context, Result};
use exports::local::plugin::tools::{Counts, Guest};

wit_bindgen::generate!({ with: { "belay:host/types@0.1.0": belay_sdk::types } });

struct Plugin;

export!(Plugin);

impl Guest for Plugin {
    fn count_words(path: String) -> Result<Counts> {
        let bytes = std::fs::read(belay_sdk::path(&path)).context(&path)?;
        let text = belay_sdk::text::decode(&bytes, None);
        let words = text.split_whitespace().count() as u32;
        Ok(Counts { words, lines: text.lines().count() as u32 })
    }
}
