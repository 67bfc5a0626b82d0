//! Puts text that someone else chose into Markdown.

/// Whether a character moves the cursor, ends a line or reorders the text around it.
fn is_control(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Markdown that shows `text` as it is, on one line, in a list, a heading or a table's cell.
///
/// A control character is spelled out, so the Markdown is also safe to print in a terminal.
pub fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        let before = &text[..at];
        let after = &text[at + letter.len_utf8()..];
        let is_list_number = || {
            before.bytes().all(|byte| byte.is_ascii_digit()) && (after.is_empty() || after.starts_with(' '))
        };
        let is_markup = match letter {
            '\\' | '`' | '*' | '[' | ']' | '|' | '#' | '~' | '$' | '=' | '+' | '@' | '{' => true,
            '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            '-' => before.is_empty(),
            '!' => after.starts_with('['),
            '(' => before.ends_with(']'),
            ')' => is_list_number(),
            '.' => is_list_number() || before.ends_with("www"),
            ':' => !after.starts_with(' '),
            _ => false,
        };
        match letter {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            ' ' if before.is_empty() => escaped.push_str("&#32;"),
            _ if is_control(letter) => escaped.extend(letter.escape_default()),
            _ if is_markup => escaped.extend(['\\', letter]),
            _ => escaped.push(letter),
        }
    }
    escaped
}
