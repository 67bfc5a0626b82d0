//! How an xlsx sheet looks, where that changes what it says: its number formats, and what it hides.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::ops::RangeInclusive;

use belay_sdk::Result;
use quick_xml::events::{BytesStart, Event};
use ssfmt::{FormatOptions, NumberFormat};

use crate::archive::Archive;
use crate::xml::{attribute, by_id, find, parse};

/// Reads the sheet's part beside the reader of its values, which gives neither.
pub struct Looks<R> {
    xml: quick_xml::Reader<R>,
    buffer: Vec<u8>,
    /// By the number of a cell's style.
    formats: Vec<Option<NumberFormat>>,
    /// The cell that was read last, counting from 1, and its style.
    at: (u32, u32),
    style: usize,
    is_row_hidden: bool,
    hidden_columns: Vec<RangeInclusive<u32>>,
}

fn formats(archive: &mut Archive) -> Result<Vec<Option<NumberFormat>>> {
    /// These built-in ones show the currency of whoever opens the file.
    const LOCAL: [u32; 8] = [5, 6, 7, 8, 41, 42, 43, 44];
    let text = archive.text("xl/styles.xml")?;
    let styles = parse(&text)?;
    let inside = |name| find(styles.root_element(), &[name]).into_iter().flat_map(|list| list.children());
    let own: HashMap<_, _> = inside("numFmts")
        .filter_map(|it| attribute(it, "numFmtId").zip(attribute(it, "formatCode")))
        .collect();
    let code = |id: &str| {
        own.get(id).copied().or_else(|| {
            ssfmt::format_code_from_id(id.parse().ok().filter(|id| *id > 0 && !LOCAL.contains(id))?)
        })
    };
    let all = inside("cellXfs").filter(|style| style.is_element());
    Ok(all.map(|style| NumberFormat::parse(code(attribute(style, "numFmtId")?)?).ok()).collect())
}

fn part_of(archive: &mut Archive, sheet: &str) -> Result<Option<String>> {
    let targets = archive.targets("xl/workbook.xml")?;
    let text = archive.text("xl/workbook.xml")?;
    let book = parse(&text)?;
    let entry = find(book.root_element(), &["sheets"]).and_then(|all| by_id(all, "sheet", "name", sheet));
    let target = entry.and_then(|entry| targets.get(attribute(entry, "id")?));
    Ok(target.map(|target| format!("xl/{}", target.trim_start_matches('/').trim_start_matches("xl/"))))
}

pub fn open<'a>(
    archive: &'a mut Archive,
    sheet: &str,
) -> Result<Option<Looks<BufReader<impl Read + use<'a>>>>> {
    let formats = formats(archive)?;
    let Some(part) = part_of(archive, sheet)?.and_then(|name| archive.stream(&name)) else { return Ok(None) };
    Ok(Some(Looks {
        xml: quick_xml::Reader::from_reader(BufReader::new(part)),
        buffer: Vec::new(),
        formats,
        at: (0, 0),
        style: 0,
        is_row_hidden: false,
        hidden_columns: Vec::new(),
    }))
}

fn setting(tag: &BytesStart, name: &str) -> Option<String> {
    Some(tag.try_get_attribute(name).ok()??.value.to_string())
}

/// 28 for `AB7`.
fn column_of(cell: &str) -> u32 {
    let letters = cell.chars().map_while(|letter| letter.to_digit(36)?.checked_sub(9).filter(|it| *it > 0));
    letters.fold(0, |number: u32, letter| number.saturating_mul(26).saturating_add(letter))
}

impl<R: BufRead> Looks<R> {
    /// Reads on to that cell, counting from 1.
    pub fn advance(&mut self, cell: (u32, u32)) {
        while self.at < cell {
            self.buffer.clear();
            let tag = match self.xml.read_event_into(&mut self.buffer) {
                Ok(Event::Start(tag) | Event::Empty(tag)) => tag,
                Ok(Event::Eof) | Err(_) => return,
                Ok(_) => continue,
            };
            let number = |name| setting(&tag, name)?.parse::<u32>().ok();
            let is_hidden = || matches!(setting(&tag, "hidden").as_deref(), Some("1" | "true"));
            match tag.local_name().as_ref() {
                "col" if is_hidden() => {
                    self.hidden_columns.push(number("min").unwrap_or(0)..=number("max").unwrap_or(0))
                }
                "row" => {
                    self.at = (number("r").unwrap_or(self.at.0 + 1), 0);
                    self.is_row_hidden = is_hidden();
                }
                "c" => {
                    self.at.1 = setting(&tag, "r").map_or(self.at.1 + 1, |cell| column_of(&cell));
                    self.style = number("s").unwrap_or(0) as usize;
                }
                _ => {}
            }
        }
    }

    pub fn is_hidden(&self) -> bool {
        self.is_row_hidden || self.hidden_columns.iter().any(|columns| columns.contains(&self.at.1))
    }

    /// The number as its cell shows it, if that says more than `exact`. What its rounding hides is added.
    pub fn show(&self, number: f64, exact: &str) -> Option<String> {
        let shown = self.formats.get(self.style)?.as_ref()?.format(number, &FormatOptions::default());
        let shown = shown.trim();
        let bare = shown.replace([',', '(', ')', ' '], "");
        let is_padded = bare.starts_with('0') && bare[1..].starts_with(|it: char| it.is_ascii_digit());
        let is_bare_zero = number == 0.0 && !shown.contains(char::is_alphanumeric);
        if shown.is_empty() && number != 0.0 {
            return Some(format!("[hidden: {exact}]"));
        } else if bare.parse::<f64>().is_ok() && !is_padded || number.abs() >= 1e15 || is_bare_zero {
            return None;
        }
        let digits =
            |text: &str| text.replace(|it: char| !it.is_ascii_digit(), "").trim_matches('0').to_owned();
        let is_whole = digits(shown) == digits(exact) && (number >= 0.0 || shown.contains(['-', '(']));
        Some(if is_whole { shown.into() } else { format!("{shown} (={exact})") })
    }
}
