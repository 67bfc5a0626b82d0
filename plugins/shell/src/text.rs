//! Turns what a program wrote for a terminal into plain text of a bounded size.

use belay_sdk::text::{decode, page};
use regex_lite::Regex;

const LIMIT: usize = 32 << 10;

/// Matches whole lines.
pub fn pattern(line: &str) -> Regex {
    Regex::new(&format!("^(?:{line})$")).expect("a fixed pattern")
}

/// Without control sequences, and with only the last state of a line that was drawn again.
pub fn plain(bytes: &[u8]) -> String {
    let control = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f\x7f]";
    let control = Regex::new(control).expect("a fixed pattern");
    let clean = |line: &str| {
        if !line.contains(|character: char| character.is_ascii_control() && character != '\t') {
            return line.into();
        }
        let mut states = line.rsplit('\r').map(|state| control.replace_all(state, ""));
        states.find(|state| !state.trim().is_empty()).unwrap_or_default().into_owned()
    };
    decode(bytes, None).split('\n').map(clean).collect::<Vec<_>>().join("\n")
}

/// Each stream may have half of the limit, and what the other does not need. The host may have `cut` them too.
pub fn cap([stdout, stderr]: [String; 2], cut: bool) -> [String; 2] {
    let room = |other: &str| LIMIT - other.len().min(LIMIT / 2);
    [ends(&stdout, room(&stderr), cut), ends(&stderr, room(&stdout), cut)]
}

/// Both ends of `text`, and from its middle the lines that name a failure, as far as they fit.
fn ends(text: &str, room: usize, cut: bool) -> String {
    if text.len() <= room {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(room * 3 / 8)];
    let head = head.rfind('\n').filter(|at| *at > room / 4).map_or(head, |at| &head[..at]);
    let tail = &text[text.ceil_char_boundary(text.len() - room * 3 / 8)..];
    let tail = tail.find('\n').filter(|at| *at < room / 8).map_or(tail, |at| &tail[at + 1..]);
    let head = &text[page(text, 0, head.len())];
    let tail = &text[page(text, text.len() - tail.len(), tail.len()).start.max(head.len())..];
    let middle = &text[head.len()..text.len() - tail.len()];

    let failure = pattern(r" *(not ok|(--- )?FAIL|ERROR|error[:\[]|thread .* panicked|[✖✕×●] ).*|.* FAILED");
    let mut named = String::new();
    let mut unnamed = 0;
    for line in middle.lines().filter(|line| line.len() < 500 && failure.is_match(line)) {
        if named.len() + line.len() < room / 4 { named.extend([line, "\n"]) } else { unnamed += 1 }
    }
    let note = match (named.is_empty(), unnamed) {
        (true, _) => String::new(),
        (_, 0) => format!(", but for these lines:\n{named}"),
        _ => format!(", but for these lines:\n{named}and {unnamed} more like them"),
    };
    let least = if cut { "at least " } else { "" };
    format!("{head}\n[{least}{} bytes left out{note}]\n{tail}", middle.len())
}
