//! What a PDF page shows without drawing it: form fields that a viewer fills in, and people's notes.

use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, String as PdfString};
use hayro_interpret::hayro_syntax::page::Page;

/// The flags for hidden, and for shown only in print.
const UNSEEN: u32 = 1 << 1 | 1 << 5;

fn decode(text: &PdfString) -> String {
    belay_sdk::text::decode(text.as_bytes(), Some("windows-1252")).into()
}

/// A field has what it lacks from those above it.
fn line(annotation: &Dict) -> Option<String> {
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
                format!("[field {name}: {}]", text("V").or(chosen).filter(|value| !value.trim().is_empty())?)
            }
        }
        "Link" | "Popup" => return None,
        "FreeText" if annotation.contains_key("AP") => return None,
        _ => format!("[note: {}]", text("Contents").filter(|words| !words.trim().is_empty())?),
    };
    (annotation.get::<u32>("F").unwrap_or(0) & UNSEEN == 0).then_some(line)
}

/// A line for each.
pub fn lines(page: &Page) -> Vec<String> {
    let annotations = page.raw().get::<Array>("Annots");
    annotations.iter().flat_map(|all| all.iter::<Dict>()).filter_map(|annotation| line(&annotation)).collect()
}
