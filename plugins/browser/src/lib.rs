//! Uses web sites through the host's browser.

mod outline;
mod save;

use belay_sdk::Result;
use belay_sdk::browser::{self, Entry, Source};

wit_bindgen::generate!({
    path: ["../../wit", "wit"],
    world: "belay:browser/browser",
    with: { "belay:host/types@0.1.0": belay_sdk::types },
});

struct Browser;
export!(Browser);

/// Small models fill in the arguments that they do not mean with nothing.
fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

fn address(typed: &str) -> String {
    let typed = typed.trim();
    if typed.contains(':') { typed.into() } else { format!("https://{typed}") }
}

impl Guest for Browser {
    fn open_page(url: String) -> Result<String> {
        outline::show(browser::open(&address(&url))?, 1)
    }

    fn read_page(part: Option<u32>, find: Option<String>) -> Result<String> {
        let page = browser::read()?;
        let page = if let Some(text) = given(find) { outline::only(page, &text) } else { page };
        outline::show(page, part.unwrap_or(1).max(1) as usize)
    }

    fn click(element: String) -> Result<String> {
        outline::show(browser::click(&element)?, 1)
    }

    fn type_text(
        element: String,
        text: Option<String>,
        secret: Option<String>,
        submit: Option<bool>,
    ) -> Result<String> {
        let entry = match (text, given(secret)) {
            (text, Some(name)) if given(text.clone()).is_none() => Entry::Secret(name),
            (Some(text), None) => Entry::Text(text),
            _ => return Err(Error::new("it takes either `text` or `secret`").suggest("give just one")),
        };
        outline::show(browser::fill(&element, &entry, submit == Some(true))?, 1)
    }

    fn wait_for(text: Option<String>, seconds: Option<u32>) -> Result<String> {
        let text = given(text);
        let seconds = seconds.unwrap_or(if text.is_some() { 20 } else { 2 });
        outline::show(browser::wait(text.as_deref(), seconds)?, 1)
    }

    fn screenshot(path: String, overwrite: Option<bool>) -> Result<String> {
        save::save(&path, overwrite == Some(true), browser::screenshot)
    }

    fn download(
        path: String,
        element: Option<String>,
        url: Option<String>,
        overwrite: Option<bool>,
    ) -> Result<String> {
        let source = match (given(element), given(url)) {
            (Some(element), _) => Source::Element(element),
            (None, Some(url)) => Source::Url(address(&url)),
            (None, None) => Source::Begun,
        };
        save::save(&path, overwrite == Some(true), || browser::download(&source))
    }
}
