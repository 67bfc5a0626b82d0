//! Shows a page in parts that a small model can take in.

use belay_sdk::browser::Page;
use belay_sdk::text::{page, shorten};
use belay_sdk::{Error, Result};

/// A part fits in what a run shows of a result.
const BYTES: usize = 4000;
const LINES: usize = 100;

/// Cut at the ends of lines, where there are any.
fn parts(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    loop {
        let most = &text[..text.floor_char_boundary(BYTES)];
        let end = match most.match_indices('\n').nth(LINES - 1) {
            Some((end, _)) => end,
            None if most == text => break,
            None => most.rfind('\n').or(most.rfind(" [")).filter(|end| *end > 0).unwrap_or(most.len()),
        };
        let end = page(text, 0, end.max(1)).end;
        if end == text.len() {
            break;
        }
        parts.push(&text[..end]);
        text = text[end..].trim_start();
    }
    parts.push(text);
    parts
}

pub fn only(page: Page, wanted: &str) -> Page {
    let lower = wanted.to_lowercase();
    let lines: Vec<_> = page.outline.lines().filter(|line| line.to_lowercase().contains(&lower)).collect();
    let outline = if lines.is_empty() { format!("(No line holds {wanted:?}.)") } else { lines.join("\n") };
    Page { outline, ..page }
}

pub fn show(page: Page, part: usize) -> Result<String> {
    let parts = parts(&page.outline);
    let count = parts.len();
    let text = parts.get(part - 1).ok_or_else(|| {
        Error::new(format!("the page has no part {part}")).suggest(format!("its last part is {count}"))
    })?;
    let notes: String = page.notes.iter().map(|note| format!("Note: {note}\n")).collect();
    let more = match part < count {
        true => format!(
            "\n\n(Part {part} of {count}. For more, read the page with part {}, or with `find`.)",
            part + 1
        ),
        false => String::new(),
    };
    let title = shorten(&page.title, 200);
    Ok(format!("Page: {title}\nAt: {}\n{notes}\n{text}{more}", page.url))
}
