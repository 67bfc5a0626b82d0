//! Tells a model what the user took out of a change.

use std::path::Path;

use belay_journal::{EditKind, Journal, Kind};

use crate::failure::Failure;

/// At most so many files are named, and so many lines of their hunks are given.
const FILES: usize = 30;
const LINES: usize = 60;

/// What was rejected of the proposal `id`, with each path as `name` has it. It may quote the user's files.
pub(crate) fn left_out(
    journal: &Journal,
    id: u64,
    name: impl Fn(&Path) -> String,
) -> Result<String, Failure> {
    let edits = journal.left_out(id)?;
    let mut lines = vec!["The user left this out, so it was not done. Do not do it another way:".to_owned()];
    let mut quoted = 0;
    for edit in edits.iter().take(FILES) {
        let path = name(&edit.subject().path);
        let hunks = journal.hunks(edit);
        lines.push(match edit.kind() {
            EditKind::Create if edit.subject().state.kind == Kind::Folder => {
                format!("- making the folder {path}")
            }
            EditKind::Create => format!("- creating {path}"),
            EditKind::Delete => format!("- deleting {path}"),
            EditKind::Move => {
                format!("- moving {path} to {}", edit.destination().map(&name).unwrap_or_default())
            }
            EditKind::Modify if hunks.is_empty() => format!("- changing {path}"),
            EditKind::Modify => format!("- these edits of {path}:"),
        });
        for line in hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| !line.starts_with(' ')) {
            quoted += 1;
            if quoted > LINES {
                lines.push("  …".into());
                break;
            }
            lines.push(format!("  {}", belay_text::shorten(line, 200)));
        }
    }
    if edits.len() > FILES {
        lines.push(format!("- and {} more", edits.len() - FILES));
    }
    Ok(lines.join("\n"))
}
