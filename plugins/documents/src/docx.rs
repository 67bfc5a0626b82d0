//! Reads a Word document as something close to Markdown, with its tracked changes accepted.

use std::path::Path;

use belay_sdk::{Error, Result};
use roxmltree::Node;

use crate::archive::{Archive, Targets};
use crate::marks::{Look, marked, resolve};
use crate::numbering::Numbering;
use crate::window::{self, Window};
use crate::xml::{attribute, by_id, find, parse, value};
use crate::{Excerpt, count, equations};

/// Parts besides the body, each with what marks a reference to it.
const NOTES: [(&str, &str); 3] = [("footnote", "^"), ("endnote", "^end"), ("comment", "^comment")];

pub fn read(path: &Path, mut window: Window) -> Result<Excerpt> {
    let mut archive = Archive::open(path)?;
    let (styles, numbering) = (archive.text("word/styles.xml")?, archive.text("word/numbering.xml")?);
    // Word for the web may call the body document2.xml.
    let mut names: Vec<_> = archive.names("word/document").into_iter().take(1).collect();
    names.extend(NOTES.map(|(note, _)| format!("word/{note}s.xml")));
    names.extend(["word/header", "word/footer"].iter().flat_map(|start| archive.names(start)));
    let parts = names.iter().map(|name| archive.text(name)).collect::<Result<Vec<_>>>()?;
    let targets = names.iter().map(|name| archive.targets(name)).collect::<Result<Vec<_>>>()?;
    let parts = parts.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let (styles, numbering) = (parse(&styles)?, parse(&numbering)?);

    let numbering = Numbering::new(numbering.root_element());
    let mut writer = Writer { styles: styles.root_element(), numbering, targets: Targets::new() };
    let mut texts = Vec::new();
    for (part, targets) in parts.iter().zip(targets) {
        writer.targets = targets;
        texts.push(writer.text(part.root_element()));
    }
    // Sections often repeat one header.
    texts.dedup();
    let text = texts.concat();
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() {
        return Err(Error::new("it is a Word document with no text")
            .suggest("if it holds pictures of text, run them through text recognition (OCR)"));
    }
    lines.iter().zip(1..).for_each(|(line, number)| window.push(number, &format!("{line}\n")));
    window.finish(format!("Word document, {}", count(lines.len(), "line")), lines.len(), "line")
}

struct Writer<'a> {
    styles: Node<'a, 'a>,
    numbering: Numbering<'a>,
    /// Those of the part that is being read.
    targets: Targets,
}

impl<'a> Writer<'a> {
    fn inside(&mut self, node: Node<'a, 'a>) -> String {
        node.children().map(|child| self.text(child)).collect()
    }

    fn text(&mut self, node: Node<'a, 'a>) -> String {
        let mark = |name: &str| {
            let (_, mark) = NOTES.iter().find(|(note, _)| name.starts_with(note))?;
            Some(format!("[{mark}{}]", attribute(node, "id")?))
        };
        match node.tag_name().name() {
            "t" => node.text().unwrap_or_default().into(),
            "tab" | "ptab" => "\t".into(),
            "br" | "cr" => "\n".into(),
            "noBreakHyphen" => "-".into(),
            // A fallback repeats a text box for older readers, and properties hold tab stops.
            "del" | "moveFrom" | "Fallback" | "pPr" => String::new(),
            "r" => self.run(node),
            "hyperlink" => self.link(node),
            "fldSimple" => field_address(attribute(node, "instr")) + &self.inside(node),
            "instrText" => field_address(node.text()),
            "oMath" => equations::text(node),
            "p" => self.paragraph(node),
            "txbxContent" => format!("\n{}", self.inside(node)),
            "tr" if find(node, &["trPr", "del"]).is_some() => String::new(),
            "tr" => format!("| {} |\n", window::join(&self.cells(node))),
            name @ ("footnoteReference" | "endnoteReference" | "commentReference") => {
                mark(name).unwrap_or_default()
            }
            name @ ("footnote" | "endnote" | "comment") => {
                labelled(&format!("{}:", mark(name).unwrap_or_default()), &self.inside(node))
            }
            "hdr" => labelled("[header]", &self.inside(node)),
            "ftr" => labelled("[footer]", &self.inside(node)),
            _ => self.inside(node),
        }
    }

    /// With what its looks say: that it is raised, lowered, struck out or hidden.
    fn run(&mut self, node: Node<'a, 'a>) -> String {
        let text = self.inside(node);
        let Some(own) = find(node, &["rPr"]).filter(|_| find(node, &["t"]).is_some()) else { return text };
        let style = value(own, &["rStyle"]).and_then(|id| by_id(self.styles, "style", "styleId", id));
        let setting = |name| find(own, &[name]).or_else(|| find(style?, &["rPr", name]));
        let is_set =
            |name| setting(name).is_some_and(|it| !matches!(value(it, &[]), Some("0" | "false" | "off")));
        let look = match setting("vertAlign").and_then(|it| value(it, &[])) {
            _ if is_set("vanish") => Look::Hidden,
            _ if is_set("strike") || is_set("dstrike") => Look::Struck,
            Some("superscript") => Look::Raised,
            Some("subscript") => Look::Lowered,
            _ => return text,
        };
        marked(look, &text)
    }

    fn link(&mut self, node: Node<'a, 'a>) -> String {
        let text = self.inside(node);
        let Some(target) = attribute(node, "id").and_then(|id| self.targets.get(id)) else { return text };
        let address = attribute(node, "anchor").map_or(target.clone(), |anchor| format!("{target}#{anchor}"));
        if text.is_empty() || address.trim_start_matches("mailto:") == text {
            text
        } else {
            format!("[{text}]({address})")
        }
    }

    /// A merged cell is followed by empty ones, so that later columns keep their places.
    fn cells(&mut self, node: Node<'a, 'a>) -> Vec<String> {
        if node.tag_name().name() != "tc" {
            return node.children().flat_map(|child| self.cells(child)).collect();
        }
        let span = value(node, &["tcPr", "gridSpan"]).and_then(|span| span.parse().ok()).unwrap_or(1);
        let mut cells = vec![self.inside(node)];
        cells.resize(span.clamp(1, 64), String::new());
        cells
    }

    fn paragraph(&mut self, node: Node<'a, 'a>) -> String {
        let text = resolve(self.inside(node));
        // With its mark deleted, a paragraph joins the next one.
        if ["del", "moveFrom"].iter().any(|change| find(node, &["pPr", "rPr", change]).is_some()) {
            return text;
        }
        let style = |id| by_id(self.styles, "style", "styleId", id?);
        let styles = std::iter::successors(style(value(node, &["pPr", "pStyle"])), |last| {
            style(value(*last, &["basedOn"]))
        });
        // Bounded, since styles can be based on each other in a ring.
        let sources: Vec<_> = [node].into_iter().chain(styles.take(16)).collect();
        let setting = |path: &[&'a str]| sources.iter().find_map(|source| value(*source, path));

        // A built-in style's name is English in every language; its id is not.
        let named = setting(&["name"]).map(str::to_lowercase).and_then(|name| match name.as_str() {
            "title" => Some(0),
            name => name.strip_prefix("heading ")?.parse::<usize>().ok()?.checked_sub(1),
        });
        let outline = setting(&["pPr", "outlineLvl"]).and_then(|level| level.parse().ok()).or(named);
        let depth = setting(&["pPr", "numPr", "ilvl"]).and_then(|depth| depth.parse().ok()).unwrap_or(0);
        let label = setting(&["pPr", "numPr", "numId"])
            .and_then(|id| self.numbering.next(id, depth))
            .unwrap_or_default();
        match outline {
            _ if text.trim().is_empty() => "\n".into(),
            Some(level @ 0..9) => {
                format!("{} {}{}\n", "#".repeat(level + 1), label.trim_start(), text.trim_start())
            }
            _ => format!("{label}{text}\n"),
        }
    }
}

/// A link can also be a field, as in `HYPERLINK "https://example.org"`, whose text follows.
fn field_address(instruction: Option<&str>) -> String {
    let quoted = instruction.and_then(|it| it.trim().strip_prefix("HYPERLINK")?.trim().strip_prefix('"'));
    quoted.and_then(|rest| rest.split('"').next()).map(|address| format!("<{address}> ")).unwrap_or_default()
}

fn labelled(label: &str, text: &str) -> String {
    if text.trim().is_empty() { String::new() } else { format!("\n{label} {}\n", text.trim()) }
}
