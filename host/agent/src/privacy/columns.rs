//! Values in a table, whose only label is the heading of their column.

use std::ops::Range;

use super::{Kind, find};

/// Each cell, without the spaces and quotes around it.
fn cells(line: &str, delimiter: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let ends_cell = move |letter| {
        is_quoted ^= letter == '"';
        letter == delimiter && !is_quoted
    };
    line.split(ends_cell).map(|cell| cell.trim().trim_matches('"'))
}

/// What a number would be taken for, if it came after this heading.
fn kind_under(heading: &str) -> Option<Kind> {
    let probe = |number: &str| {
        let labelled = format!("{}: {number}", heading.replace('_', " "));
        find(&labelled)
            .into_iter()
            .find(|(range, _)| &labelled[range.clone()] == number)
            .map(|(_, kind)| kind)
    };
    (heading.len() < 40 && heading.contains(char::is_alphabetic)).then(|| probe("738291645")).flatten()
}

pub(super) fn find_in_columns(text: &str) -> Vec<(Range<usize>, Kind)> {
    // A table may have a title above it.
    const HEADING_LINES: usize = 10;
    let mut lines = text.lines();
    let heading = lines.by_ref().take(HEADING_LINES).find_map(|line| {
        let delimiter = ['\t', '|', ';', ','].into_iter().find(|delimiter| line.contains(*delimiter))?;
        let kinds: Vec<_> = cells(line, delimiter).take(200).map(kind_under).collect();
        kinds.iter().any(Option::is_some).then_some((delimiter, kinds))
    });
    let Some((delimiter, kinds)) = heading else { return Vec::new() };
    let value = |(cell, kind): (&str, &Option<Kind>)| {
        let start = cell.as_ptr().addr() - text.as_ptr().addr();
        let is_value = (4..64).contains(&cell.len()) && cell.contains(|letter: char| letter.is_ascii_digit());
        Some((start..start + cell.len(), kind.filter(|_| is_value)?))
    };
    let rows = lines.take_while(|line| line.contains(delimiter));
    rows.flat_map(|row| cells(row, delimiter).zip(&kinds).filter_map(value)).collect()
}
