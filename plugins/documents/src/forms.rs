//! What a PDF page shows without drawing it: form fields that a viewer fills in, and people's notes.

use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, String as PdfString};
use hayro_interpret::hayro_syntax::page::Page;

/// The flags for hidden, and for shown only in print.
const UNSEEN: u32 = 1 << 1 | 1 << 5;

/// Where PDF's own encoding differs from Latin-1: from byte 0x80 on.
const HIGH: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

fn decode(text: &PdfString) -> String {
    let letter = |byte: &u8| {
        byte.checked_sub(0x80).and_then(|at| HIGH.chars().nth(at.into())).unwrap_or((*byte).into())
    };
    match text.as_bytes() {
        marked @ ([0xfe, 0xff, ..] | [0xff, 0xfe, ..] | [0xef, 0xbb, 0xbf, ..]) => {
            belay_sdk::text::decode(marked, None).into()
        }
        bytes => bytes.iter().map(letter).collect(),
    }
}

/// What a list shows for the value that it stores.
fn label(options: Option<Array>, value: String) -> String {
    let pairs = options.iter().flat_map(|all| all.iter::<Array>());
    let mut pairs = pairs.map(|pair| Vec::from_iter(pair.iter::<PdfString>().map(|it| decode(&it))));
    pairs.find(|pair| pair.first() == Some(&value)).and_then(|mut pair| pair.pop()).unwrap_or(value)
}

/// A field has what it lacks from those above it.
fn line(annotation: &Dict, drawn: &str) -> Option<String> {
    let family =
        || std::iter::successors(Some(annotation.clone()), |field| field.get::<Dict>("Parent")).take(16);
    let text = |key| family().find_map(|field| field.get::<PdfString>(key)).map(|text| decode(&text));
    let kind = annotation.get::<Name>("Subtype")?;
    let line = match kind.as_str() {
        "Widget" => {
            let name = text("TU").or(text("T")).unwrap_or_default();
            if family().find_map(|field| field.get::<Name>("FT")).is_some_and(|kind| kind.as_str() == "Btn") {
                // A tick is drawn as a shape, or in a font of symbols.
                let state = annotation.get::<Name>("AS").or_else(|| annotation.get("V"))?;
                (state.as_str() != "Off").then(|| format!("[ticked {name}: {}]", state.as_str()))?
            } else {
                let chosen = family().find_map(|field| field.get::<Array>("V"));
                let chosen = chosen
                    .map(|all| Vec::from_iter(all.iter::<PdfString>().map(|it| decode(&it))).join(", "));
                let value = label(family().find_map(|field| field.get("Opt")), text("V").or(chosen)?);
                let is_drawn = annotation.contains_key("AP")
                    && value.split_whitespace().all(|word| drawn.contains(word));
                (!is_drawn && !value.trim().is_empty()).then(|| format!("[field {name}: {value}]"))?
            }
        }
        "Link" | "Popup" => return None,
        "FreeText" if annotation.contains_key("AP") => return None,
        _ => format!("[note: {}]", text("Contents").filter(|words| !words.trim().is_empty())?),
    };
    (annotation.get::<u32>("F").unwrap_or(0) & UNSEEN == 0).then_some(line)
}

/// A line for each that is not among the `drawn` text.
pub fn lines(page: &Page, drawn: &str) -> Vec<String> {
    let annotations = page.raw().get::<Array>("Annots");
    annotations
        .iter()
        .flat_map(|all| all.iter::<Dict>())
        .filter_map(|annotation| line(&annotation, drawn))
        .collect()
}
