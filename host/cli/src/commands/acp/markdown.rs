//! Rewrites Markdown so that an editor loads nothing when it draws it.
//!
//! An image's address can carry a file's text to any host, past every grant. So images and HTML become plain
//! text, while code stays as it is. Editors disagree about what is code in odd cases, so this does not try to
//! predict their parsers. It writes fences and code spans in a form that all agree on, and escapes the rest.

/// An invisible character, which keeps `![` or `<` in a code span from meaning anything outside one.
const WORD_JOINER: char = '\u{2060}';
const BACKTICK: &str = "&#96;";
/// Languages of code blocks that some editors draw, with any pictures that they name.
const DRAWN: [&str; 8] = ["mermaid", "plantuml", "puml", "svg", "vega", "vega-lite", "dot", "graphviz"];

/// A whole text, made safe.
pub fn inert(text: &str) -> String {
    let mut filter = Filter::default();
    filter.push(text) + &filter.finish()
}

/// An open code block.
struct Fence {
    /// Its backticks or tildes.
    marks: String,
    /// How far it was indented. It is written at the margin, where no list or paragraph can claim it.
    indent: usize,
}

/// Makes a text safe as it arrives. It holds back only what depends on the characters to come.
#[derive(Default)]
pub struct Filter {
    held: String,
    fence: Option<Fence>,
    /// The last character that was written.
    last: Option<char>,
    /// Whether the paragraph has begun something that could swallow a backtick: a link's target, or maths.
    is_ambiguous: bool,
    /// The same for the current word, which may be a bare address.
    is_in_address: bool,
}

fn run_of(text: &str, mark: char) -> &str {
    &text[..text.len() - text.trim_start_matches(mark).len()]
}

/// Whether a line that starts with these words could turn out to open or close a code block.
fn may_be_fence(words: &str) -> bool {
    ["```", "~~~"].iter().any(|marks| marks.starts_with(words) || words.starts_with(marks))
}

impl Filter {
    /// Takes the next piece, and gives what can be shown so far.
    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        self.release(false)
    }

    /// Gives the rest, with any open code block closed, and starts afresh.
    pub fn finish(&mut self) -> String {
        let mut shown = self.release(true);
        if let Some(fence) = &self.fence {
            if self.last != Some('\n') {
                shown.push('\n');
            }
            shown += &fence.marks;
        }
        *self = Self::default();
        shown
    }

    fn release(&mut self, is_whole: bool) -> String {
        let held = std::mem::take(&mut self.held);
        let mut shown = String::new();
        for line in held.split_inclusive('\n') {
            let is_whole = is_whole || line.ends_with('\n');
            let mut rest = line;
            while !rest.is_empty() {
                let Some(taken) = self.take(rest, is_whole, &mut shown) else { break };
                self.last = shown.chars().next_back().or(self.last);
                rest = &rest[taken..];
            }
            self.held.push_str(rest);
        }
        shown
    }

    /// Writes the start of `rest`, which is one line or less. Gives how many bytes that took, or `None` to wait.
    fn take(&mut self, rest: &str, is_whole: bool, shown: &mut String) -> Option<usize> {
        if self.last.is_none_or(|last| last == '\n') {
            let words = rest.trim_start();
            if !is_whole && (may_be_fence(words)) {
                return None;
            }
            if self.fence.is_some() {
                self.write_code_line(rest, shown);
                return Some(rest.len());
            } else if self.open_fence(rest, shown) {
                return Some(rest.len());
            }
            self.is_ambiguous &= !rest.trim_ascii().is_empty();
        }
        if self.fence.is_some() {
            shown.push_str(rest);
            return Some(rest.len());
        }
        self.take_prose(rest, is_whole, shown)
    }

    fn open_fence(&mut self, line: &str, shown: &mut String) -> bool {
        let words = line.trim_start();
        let marks = run_of(words, if words.starts_with('~') { '~' } else { '`' });
        let info = &words[marks.len()..];
        if marks.len() < 3 || info.contains('`') {
            return false;
        }
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "+#-_".contains(letter);
        let language = info.trim_start().split(|letter| !is_in_name(letter)).next().unwrap_or_default();
        shown.push_str(marks);
        if !DRAWN.contains(&language.to_lowercase().as_str()) {
            shown.push_str(language);
        }
        shown.push('\n');
        self.fence = Some(Fence { marks: marks.into(), indent: line.len() - words.len() });
        true
    }

    /// Whatever any editor might take for the closing fence is written as one.
    fn write_code_line(&mut self, line: &str, shown: &mut String) {
        let Some(Fence { marks, indent }) = &self.fence else { return };
        let after_marks = line.trim_start().strip_prefix(marks.as_str());
        if after_marks.is_some_and(|after| after.trim_start_matches(['`', '~']).trim().is_empty()) {
            shown.push_str(marks);
            shown.push_str(if line.ends_with('\n') { "\n" } else { "" });
            self.fence = None;
        } else {
            let spaces = line.len() - line.trim_start_matches([' ', '\t']).len();
            shown.push_str(&line[spaces.min(*indent)..]);
        }
    }

    fn take_prose(&mut self, rest: &str, is_whole: bool, shown: &mut String) -> Option<usize> {
        let mut letters = rest.chars();
        let letter = letters.next()?;
        let next = letters.next();
        let may_open_front_matter = match self.last {
            None => letter == '-' || letter == '+',
            Some(last) => last == '\n' && letter == '+',
        };
        if next.is_none() && !is_whole && (letter == '\\' || letter == '<' || may_open_front_matter) {
            return None;
        }
        self.is_ambiguous |= letter == '$' || self.last == Some(']') && "([:".contains(letter);
        self.is_ambiguous |= self.last == Some('[') && "^[".contains(letter);
        self.is_in_address = !letter.is_ascii_whitespace() && (self.is_in_address || ".:@<".contains(letter));
        match (letter, next) {
            ('`', _) => return self.take_code_span(rest, is_whole, shown),
            ('~', _) => {
                let tildes = run_of(rest, '~');
                if tildes.len() == rest.len() && !is_whole {
                    return None;
                }
                shown.push_str(&if tildes.len() < 3 { "~" } else { "\\~" }.repeat(tildes.len()));
                return Some(tildes.len());
            }
            ('\\', Some(escaped)) if escaped.is_ascii_punctuation() => {
                match escaped {
                    '`' => shown.push_str(BACKTICK),
                    '<' => shown.push_str("&lt;"),
                    _ => shown.push_str(&rest[..2]),
                }
                return Some(2);
            }
            ('<', Some(next)) if next.is_ascii_alphabetic() || "/!?".contains(next) => shown.push_str("&lt;"),
            ('[', _) if self.last == Some('!') => shown.push_str("\\["),
            // Blocks of maths and of front matter could swallow the line that opens a fence.
            ('$', _) if self.last == Some('$') => shown.push_str("\\$"),
            ('-', Some('-')) if may_open_front_matter => shown.push_str("\n-"),
            ('+', Some('+')) if may_open_front_matter => shown.push_str("\\+"),
            _ => shown.push(letter),
        }
        Some(letter.len_utf8())
    }

    /// A span must close on its own line. Backticks that do not are escaped, so that they open nothing.
    fn take_code_span(&mut self, rest: &str, is_whole: bool, shown: &mut String) -> Option<usize> {
        let marks = run_of(rest, '`').len();
        let mut end = marks;
        while let Some(gap) = rest[end..].find('`') {
            let closing = run_of(&rest[end + gap..], '`').len();
            end += gap + closing;
            if closing == marks && (is_whole || end < rest.len()) {
                self.write_code_span(&rest[..end], shown);
                return Some(end);
            }
        }
        if !is_whole {
            return None;
        }
        shown.push_str(&BACKTICK.repeat(marks));
        Some(marks)
    }

    fn write_code_span(&mut self, span: &str, shown: &mut String) {
        // A table splits its cells at `|` before it looks for code, and a reference's label ends at `]:`. Once one
        // backtick may have been swallowed, those after it may pair up in another way.
        self.is_ambiguous |= self.is_in_address || span.contains('|') || span.contains("]:");
        if self.is_ambiguous {
            shown.push_str(
                &span.replace("![", &format!("!{WORD_JOINER}[")).replace('<', &format!("<{WORD_JOINER}")),
            );
        } else {
            shown.push_str(span);
        }
    }
}
