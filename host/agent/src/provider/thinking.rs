//! Drops the `<think>` block that some models put before their answer, as the text streams by.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub struct Filter {
    /// Text that may yet turn out to be, or to lie inside, such a block.
    held: String,
    answering: bool,
}

impl Filter {
    /// The part of the text so far that is newly known to be the answer.
    pub fn push(&mut self, text: &str) -> String {
        if self.answering {
            return text.into();
        }
        self.held.push_str(text);
        let start = self.held.trim_start();
        if start.starts_with(OPEN) || start.starts_with(CLOSE) {
            let Some((_, rest)) = start.split_once(CLOSE) else {
                // Only the end can still be part of the closing tag, so the rest is not searched again.
                let end = start.floor_char_boundary(start.len() - CLOSE.len().min(start.len()));
                self.held = [OPEN, &start[end.max(OPEN.len())..]].concat();
                return String::new();
            };
            let rest = rest.to_owned();
            self.held.clear();
            return self.push(&rest);
        } else if OPEN.starts_with(start) || CLOSE.starts_with(start) {
            return String::new();
        }
        self.answering = true;
        std::mem::take(&mut self.held).trim_start().into()
    }

    /// What was held back, once the stream has ended.
    pub fn flush(&mut self) -> String {
        let held = std::mem::take(&mut self.held);
        if held.trim_start().starts_with(OPEN) { String::new() } else { held.trim().into() }
    }
}
