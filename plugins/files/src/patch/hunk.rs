//! A hunk: its lines, and what it says of where they go.

#[derive(Default)]
pub struct Hunk {
    /// Each line's mark, which is a space, `-` or `+`, and its text.
    pub lines: Vec<(char, String)>,
    /// How many lines its header says come before it. Like the counts and headings, it may be wrong.
    pub start: Option<isize>,
    /// The old and new lines that its header counts.
    pub counts: Option<[isize; 2]>,
    /// How many of each it has.
    pub seen: [isize; 2],
    /// Lines that it comes under, outermost first.
    pub headings: Vec<String>,
    /// Whether it says that it is at the end of the file.
    pub is_last: bool,
    /// Whether the file is to end with a line end, if it says.
    pub ends_line: Option<bool>,
    /// How many blank lines it ends with.
    pub spare: usize,
}

impl Hunk {
    pub fn push(&mut self, line: &str, is_new_file: bool) {
        if line.starts_with('\\') {
            self.is_last = true;
            self.ends_line = self.lines.last().map(|(mark, _)| *mark == '-');
            return;
        }
        let (mark, text) = match line.chars().next() {
            Some(mark @ (' ' | '-' | '+')) => (mark, &line[1..]),
            _ => (if is_new_file { '+' } else { ' ' }, line),
        };
        self.spare = if line.trim().is_empty() { self.spare + 1 } else { 0 };
        self.seen = [self.seen[0] + isize::from(mark != '+'), self.seen[1] + isize::from(mark != '-')];
        self.lines.push((mark, text.into()));
    }

    /// The old and new lines that it lacks, by its header's counts.
    pub fn lacking(&self) -> Option<[isize; 2]> {
        let counts = self.counts?;
        let [old, new] = [0, 1].map(|side| counts[side].saturating_sub(self.seen[side]));
        Some(if old == new && (-(self.spare as isize)..0).contains(&old) { [0, 0] } else { [old, new] })
    }

    /// Blank lines at the end only set it apart from what follows, unless its header counts them.
    pub fn trim(&mut self) {
        let counts = self.counts.filter(|_| self.lacking() == Some([0, 0]));
        let spare = counts.map_or(self.spare, |[old, _]| self.seen[0].abs_diff(old));
        self.lines.truncate(self.lines.len() - spare);
    }

    /// Whether it could be the whole of a new file.
    pub fn only_adds(&self) -> bool {
        self.start.is_none_or(|start| start <= 0) && self.old().is_empty()
    }

    pub fn old(&self) -> Vec<&[u8]> {
        self.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, text)| bare(text.as_bytes())).collect()
    }
}

/// A line without its end, or the byte order mark that a diff shows as part of the first.
pub fn bare(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
