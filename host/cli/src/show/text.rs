//! Makes other people's text safe to show: file names, plugin output and the model's words could
//! otherwise move the cursor, and draw a preview or a prompt of their own.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

/// Control characters, and those that reorder the text around them.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Lines of text, without control sequences.
pub fn block(text: &str) -> String {
    let stripped = anstream::adapter::strip_str(text).to_string();
    stripped.replace(|character| is_unsafe(character) && !matches!(character, '\n' | '\t'), "")
}

/// Text for one line, with any control character spelled out, since a name or a diff must hide nothing.
pub fn inline(text: &str) -> String {
    let spell = |character: char| {
        if is_unsafe(character) && character != '\t' {
            character.escape_default().to_string()
        } else {
            character.into()
        }
    };
    if text.contains(is_unsafe) { text.chars().map(spell).collect() } else { text.into() }
}

/// A real path, from `~` where it lies in the user's home.
pub fn path(path: &Path) -> String {
    static HOME: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::home_dir()?.canonicalize().ok().filter(|home| home.parent().is_some()));
    let short = HOME
        .as_ref()
        .and_then(|home| path.strip_prefix(home).ok())
        .filter(|_| io::IsTerminal::is_terminal(&io::stderr()));
    let short = short.map(|rest| Path::new("~").join(rest).components().collect::<PathBuf>());
    let chunks = short.as_deref().unwrap_or(path).as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| inline(chunk.valid()) + &chunk.invalid().escape_ascii().to_string()).collect()
}

/// Source text in full, set in, with any control character spelled out.
pub fn code(text: &str) -> String {
    text.lines().map(|line| format!("  │ {}\n", inline(line))).collect()
}

/// A call's arguments as for [`arguments`], and then in full any that is called `code`.
pub fn arguments_and_code(given: &Value) -> String {
    let mut rest = given.clone();
    match rest.as_object_mut().and_then(|fields| fields.shift_remove("code")) {
        Some(Value::String(text)) => format!("{}\n{}", arguments(&rest), code(&text).trim_end()),
        _ => arguments(given),
    }
}

/// A call's arguments, short enough for one line.
pub fn arguments(arguments: &Value) -> String {
    let word = |(key, value): (&String, &Value)| {
        let text = value
            .as_str()
            .filter(|text| !text.contains(char::is_whitespace))
            .map_or_else(|| value.to_string(), String::from);
        let cut = text.floor_char_boundary(60);
        format!("{key}={}{}", &text[..cut], if cut < text.len() { "…" } else { "" })
    };
    inline(&arguments.as_object().into_iter().flatten().map(word).collect::<Vec<_>>().join(" "))
}

pub fn local_time(seconds: i64, format: &str) -> String {
    let time = jiff::Timestamp::from_second(seconds).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// Passes a guest's stream to a terminal without its control sequences.
pub struct Filtered<W> {
    terminal: W,
    strip: anstream::adapter::StripBytes,
    /// The start of a character that the last write cut in two.
    partial: Vec<u8>,
}

impl<W> Filtered<W> {
    pub fn new(terminal: W) -> Self {
        Self { terminal, strip: Default::default(), partial: Vec::new() }
    }
}

impl<W: Write> Write for Filtered<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut all = std::mem::take(&mut self.partial);
        all.extend(self.strip.strip_next(bytes).flatten());
        let last = all.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let held =
            if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) { last.len() } else { 0 };
        self.partial = all.split_off(all.len() - held);
        self.terminal.write_all(block(&String::from_utf8_lossy(&all)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.terminal.flush()
    }
}
