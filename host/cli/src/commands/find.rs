//! `belay plugin search`.

use std::collections::BTreeMap;

use belay_runtime::{Failure, Found, Runtime};
use belay_supply::{Listed, asks, newest};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::show::{BOLD, DIM, Printer, inline, paint};

#[derive(clap::Args)]
pub struct Args {
    /// Each must be in a plugin's name or description [default: list them all]
    words: Vec<String>,
    /// Allow HTTP without TLS
    #[arg(long)]
    plain_http: bool,
}

/// An index's author chooses how long its texts are.
fn brief(text: &str) -> String {
    inline(&belay_text::shorten(text, 300))
}

fn show(Found { index, listed }: &Found, out: Printer) {
    let Listed { name, version, description, reference, requests, .. } = listed;
    out.line(format!("{} {}  {}", paint(BOLD, name), brief(version), brief(description)).trim_end());
    let signer = listed.signer();
    let signed = if signer.is_empty() { "no signer is listed".into() } else { format!("signed {signer}") };
    out.line(&paint(DIM, &format!("  {}, in {}; {}", brief(reference), inline(index), brief(&signed))));
    let asks = asks(requests).join("; ");
    out.line(&format!("  It asks {}", if asks.is_empty() { "nothing".into() } else { brief(&asks) }));
}

pub async fn search(runtime: &Runtime, args: Args, out: Printer) -> Outcome {
    let indexes = runtime.indexes()?;
    if indexes.is_empty() {
        let hint =
            "name some at the top of config.toml, as in indexes = [\"https://example.org/index.json\"]";
        return Err(Failure::usage("you have no index of plugins to search", hint));
    }
    let words: Vec<_> =
        args.words.iter().flat_map(|it| it.split_whitespace()).map(str::to_lowercase).collect();
    let mut versions = BTreeMap::<_, Vec<Found>>::new();
    let mut failures = Vec::new();
    for index in &indexes {
        let all = runtime.read_index(index, args.plain_http).await.map_err(|failure| failures.push(failure));
        for found in all.unwrap_or_default() {
            versions.entry((found.listed.name.clone(), found.identity())).or_default().push(found);
        }
    }
    if failures.len() == indexes.len() {
        return Err(failures.remove(0));
    }
    let is_match = |found: &Found| {
        let text = format!("{} {}", found.listed.name, found.listed.description).to_lowercase();
        words.iter().all(|word| text.contains(word))
    };
    let latest = versions.into_values().filter_map(|all| newest(all, |it| &it.listed.version));
    let matches: Vec<_> = latest.filter(is_match).collect();
    matches.iter().for_each(|found| show(found, out));
    if matches.is_empty() {
        out.line("No plugin in your indexes matches.");
    } else {
        out.hint("an index vouches for nothing; `belay plugin show NAME` looks at the plugin itself");
    }
    failures.iter().for_each(|failure| out.warning(&failure.message));
    let listed = matches.iter().map(|Found { index, listed }| {
        let mut json = json!(listed);
        json["index"] = json!(index);
        json
    });
    out.value(&Vec::from_iter(listed));
    Ok(Exit::DONE)
}
