//! Finds the one place where each hunk fits, and changes the text there.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use belay_sdk::text::shorten;
use belay_sdk::{Error, Result};

use super::hunk::{Hunk, bare};
use crate::{edit, paths};

/// Every hunk is placed in the text as it was, so their order does not matter.
pub fn apply(text: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>> {
    let usual_end = edit::line_end(text).unwrap_or("\n");
    let last_byte = if usual_end == "\r" { b'\r' } else { b'\n' };
    let whole: Vec<_> = text.split_inclusive(|byte| *byte == last_byte).collect();
    let lines: Vec<_> = whole.iter().map(|line| bare(line)).collect();
    let mut ends_line = text.last().is_none_or(|byte| *byte == last_byte);
    let (mut removed, mut added) = (vec![false; lines.len()], BTreeMap::<usize, (usize, Vec<u8>)>::new());
    let (mut done, mut drift) = (0, 0);
    for (number, hunk) in (1..).zip(hunks) {
        let failed = |error: Error| Error { message: format!("hunk {number} {}", error.message), ..error };
        let start = find(&lines, hunk, done, drift).map_err(failed)?;
        // Carriage returns are meant if the hunk has them just where the file does.
        let has_return = |text: &String| text.ends_with('\r');
        let old = hunk.lines.iter().filter(|(mark, _)| *mark != '+');
        let is_literal = hunk.lines.iter().any(|(_, text)| has_return(text))
            && old.zip(&whole[start..]).all(|((_, text), line)| has_return(text) == line.ends_with(b"\r\n"));
        let end = whole.get(start).and_then(|line| edit::line_end(line)).unwrap_or(usual_end);
        let mut at = start;
        for (mark, line) in &hunk.lines {
            let overlaps = if *mark == '+' {
                let (owner, new) = added.entry(at).or_insert((number, Vec::new()));
                // The file keeps its own byte order mark, or its lack of one.
                let line = if text.is_empty() { line } else { line.trim_start_matches('\u{feff}') };
                let (line, end) = if is_literal { (line, "\n") } else { (line.trim_end_matches('\r'), end) };
                new.extend(line.bytes().chain(end.bytes()));
                *owner != number
            } else {
                at += 1;
                *mark == '-' && std::mem::replace(&mut removed[at - 1], true)
            };
            if overlaps {
                let error = Error::new(format!("changes the same place as an earlier one, near line {at}"));
                return Err(failed(error.suggest("join them into one hunk")));
            }
        }
        ends_line = hunk.ends_line.filter(|_| at == lines.len()).unwrap_or(ends_line);
        (done, drift) = (at, hunk.start.map_or(drift, |stated| (start as isize).saturating_sub(stated)));
    }
    let mut patched = Vec::new();
    for (at, line) in whole.iter().enumerate() {
        patched.extend(added.remove(&at).unwrap_or_default().1);
        if !removed[at] {
            patched.extend(*line);
            patched.extend(if line.ends_with(&[last_byte]) { "" } else { usual_end }.bytes());
        }
    }
    patched.extend(added.remove(&whole.len()).unwrap_or_default().1);
    if !ends_line {
        patched.pop_if(|byte| *byte == b'\n');
        patched.pop_if(|byte| *byte == b'\r');
    }
    Ok(patched)
}

/// The hunk before ended at `done`, and was `drift` lines from where it said.
fn find(lines: &[&[u8]], hunk: &Hunk, done: usize, drift: isize) -> Result<usize> {
    let old = hunk.old();
    let fits = |same: fn(&[u8], &[u8]) -> bool| -> Vec<_> {
        let starts = 0..(lines.len() + 1).saturating_sub(old.len());
        starts.filter(|at| old.iter().zip(&lines[*at..]).all(|(old, line)| same(old, line))).collect()
    };
    let mut places = fits(|old, line| old == line);
    if places.is_empty() {
        places = fits(looks_same);
    }
    if places.is_empty() {
        return Err(misfit(lines, &old, hunk.start.unwrap_or(done as isize)));
    }
    // A hunk with no context has only its number, which is trusted if it is written as diff writes it.
    let stated = hunk.start.filter(|_| !old.is_empty() || hunk.counts.is_some_and(|[old, _]| old == 0));
    let is_stated =
        |at: usize, drift| stated.is_some_and(|stated| stated.saturating_add(drift) == at as isize);
    let blocks = blocks(lines, &hunk.headings);
    let is_under = |at: usize| blocks.iter().any(|[start, end]| at + old.len() > *start && at <= *end);
    let clues: [&dyn Fn(usize) -> bool; 5] = [
        &|at| hunk.is_last && at + old.len() == lines.len(),
        &is_under,
        &|at| is_stated(at, drift),
        &|at| is_stated(at, 0),
        &|at| !old.is_empty() && at >= done,
    ];
    // Diff's heading is any line above that looks like one, so its own exact number comes first.
    if let Some(at) =
        places.iter().find(|at| drift == 0 && is_stated(**at, 0) && hunk.lacking() == Some([0, 0]))
    {
        return Ok(*at);
    }
    for clue in clues {
        if places.iter().any(|at| clue(*at)) {
            places.retain(|at| clue(*at));
        }
    }
    let numbers: Vec<_> = places.iter().take(5).map(|at| (at + 1).to_string()).collect();
    let message = match places[..] {
        [at] if stated.is_none()
            && !blocks.is_empty()
            && blocks.iter().all(|[start, _]| at + old.len() <= *start) =>
        {
            format!("fits only at line {}, above the line that its @@ names", at + 1)
        }
        [only] => return Ok(only),
        _ if old.is_empty() => "has no unchanged line to place it by".into(),
        _ => format!("fits in {} places, the first at lines {}", places.len(), numbers.join(", ")),
    };
    Err(Error::new(message).suggest("include more of the unchanged lines around the change"))
}

/// Equal but for spaces at the end, kinds of space and how accents are stored.
fn looks_same(old: &[u8], line: &[u8]) -> bool {
    let (old, line) = (old.trim_ascii_end(), line.trim_ascii_end());
    let look = |text| paths::look(&String::from_utf8_lossy(text));
    old == line || !(old.is_ascii() && line.is_ascii()) && look(old) == look(line)
}

/// The first and last line of each block, by indentation, that the headings lead to.
fn blocks(lines: &[&[u8]], headings: &[String]) -> Vec<[usize; 2]> {
    let indent = |at: usize| lines[at].len() - lines[at].trim_ascii_start().len();
    let block = |start: usize| {
        let is_inside = |at: usize| {
            matches!(lines[at].trim_ascii(), [] | [b'{' | b')', ..]) || indent(at) > indent(start)
        };
        [start, (start + 1..lines.len()).take_while(|at| is_inside(*at)).last().unwrap_or(start)]
    };
    let mut blocks = Vec::<[usize; 2]>::new();
    for heading in headings {
        let is_inside =
            |at: &usize| blocks.is_empty() || blocks.iter().any(|[start, end]| (start..=end).contains(&at));
        // `fn run` names `fn run() {`, and not `fn runner() {`.
        let is_named = |at: &usize| {
            let rest = lines[*at].trim_ascii().strip_prefix(heading.as_bytes());
            rest.is_some_and(|rest| {
                rest.first().is_none_or(|next| !next.is_ascii_alphanumeric() && *next != b'_')
            })
        };
        blocks = (0..lines.len()).filter(is_named).filter(is_inside).map(block).collect();
    }
    blocks
}

/// Shows the first difference at the place that is most like the hunk.
fn misfit(lines: &[&[u8]], old: &[&[u8]], stated: isize) -> Error {
    let shared = |(old, line): (&&[u8], &&[u8])| {
        old.trim_ascii().iter().zip(line.trim_ascii()).take_while(|(old, line)| old == line).count()
    };
    let likeness = |at: &usize| {
        let shared: usize = old.iter().take(40).zip(&lines[*at..]).map(shared).sum();
        (shared, Reverse(stated.abs_diff(*at as isize)))
    };
    let start = (0..lines.len()).max_by_key(likeness).unwrap_or(0);
    let pairs = old.iter().zip(&lines[start..]);
    let same = pairs.take_while(|(old, line)| looks_same(old, line)).count();
    let show = |line: &[u8]| format!("`{}`", shorten(&String::from_utf8_lossy(line), 200));
    let found = lines.get(start + same).map_or("past the end".into(), |line| show(line));
    let (line, wanted) = (start + same + 1, show(old[same]));
    Error::new(format!(
        "fits nowhere; at the nearest place, line {line} is {found} where the hunk has {wanted}"
    ))
    .suggest("read the file, and copy its lines exactly; it may have the change already")
}
