//! The looks of Word's text that change what it says. One word can be several runs, so they are marked by paragraph.

use crate::equations::operand;

/// Each is a control character, which XML cannot hold.
#[derive(Clone, Copy)]
pub enum Look {
    Raised = 1,
    Lowered = 2,
    Struck = 3,
    Hidden = 4,
}

/// Endings that are raised only for the eye.
const ORDINALS: [&str; 12] = ["st", "nd", "rd", "th", "e", "er", "re", "ème", "o", "a", "TM", "®"];

pub fn marked(look: Look, text: &str) -> String {
    let mark = char::from(look as u8);
    format!("{mark}{text}{mark}")
}

fn written(look: Look, text: &str, after: &str) -> String {
    let runs_on = after.starts_with(char::is_alphanumeric);
    match look {
        _ if text.trim().is_empty() => text.into(),
        Look::Raised if ORDINALS.contains(&text.trim()) => text.into(),
        Look::Raised if runs_on => format!("^({text})"),
        Look::Raised => format!("^{}", operand(text.into())),
        Look::Lowered => format!("_({text})"),
        Look::Struck => format!("~~{text}~~"),
        Look::Hidden => format!("[hidden: {text}]"),
    }
}

/// The text with neighbours of one look joined, and each look written out.
pub fn resolve(mut text: String) -> String {
    for look in [Look::Raised, Look::Lowered, Look::Struck, Look::Hidden] {
        let mark = char::from(look as u8);
        if text.contains(mark) {
            let joined = text.replace(&marked(look, ""), "");
            let parts: Vec<_> = joined.split(mark).collect();
            let part = |(at, part): (usize, &&str)| match at % 2 {
                0 => part.to_string(),
                _ => written(look, part, parts.get(at + 1).unwrap_or(&"")),
            };
            text = parts.iter().enumerate().map(part).collect();
        }
    }
    text
}
