//! A project's page in a package index, in the HTML form of the simple repository API, which every index has.

use std::sync::LazyLock;

use pep508_rs::PackageName;
use pep508_rs::pep440_rs::Version;
use regex::Regex;
use url::Url;

use super::needs::suits_python;
use crate::{Error, Web};

/// Some projects list tens of thousands of files.
const LONGEST_PAGE: u64 = 64 << 20;

/// One file of a project.
pub(super) struct Link {
    pub file: String,
    pub url: Url,
    pub sha256: Option<String>,
    pub is_yanked: bool,
    pub suits_python: bool,
}

impl Link {
    fn parse(attributes: &str, page: &Url) -> Option<Self> {
        static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+)))?"#).expect("a valid pattern")
        });
        let value_of = |name: &str| {
            let found =
                ATTRIBUTE.captures_iter(attributes).find(|found| found[1].eq_ignore_ascii_case(name))?;
            let value = found.iter().skip(2).flatten().next().map_or("", |value| value.as_str());
            Some(html_escape::decode_html_entities(value).into_owned())
        };
        let url = page.join(&value_of("href")?).ok()?;
        let versions = value_of("data-requires-python").and_then(|versions| versions.parse().ok());
        Some(Self {
            file: url.path_segments()?.next_back()?.replace("%2B", "+"),
            sha256: url.fragment().and_then(|hash| hash.strip_prefix("sha256=")).map(str::to_lowercase),
            is_yanked: value_of("data-yanked").is_some(),
            suits_python: versions.is_none_or(|versions| suits_python(&versions)),
            url,
        })
    }

    /// For a wheel, its version and whether it is pure Python 3.
    pub fn wheel(&self) -> Option<(Version, bool)> {
        let parts: Vec<_> = self.file.strip_suffix(".whl")?.split('-').collect();
        let [_name, version, .., python, abi, platform] = parts[..] else { return None };
        let is_pure =
            (abi, platform) == ("none", "any") && python.split('.').any(|tag| tag.starts_with("py3"));
        Some((version.parse().ok()?, is_pure))
    }
}

/// `None` if the index has no such project.
pub(super) async fn links(
    web: &Web<'_>,
    index: &Url,
    name: &PackageName,
) -> Result<Option<Vec<Link>>, Error> {
    static ANCHOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?i)<a\s((?:[^>"']|"[^"]*"|'[^']*')*)>"#).expect("a valid pattern"));
    let mut page = index.clone();
    page.set_path(&format!("{}/{name}/", index.path().trim_end_matches('/')));
    let response = web.send(web.client.get(page.clone()).header("accept", "text/html")).await?;
    // The address that was asked for has any password, which the files beside it need too.
    if (response.url().origin(), response.url().path()) != (page.origin(), page.path()) {
        page = response.url().clone();
    }
    let Some(bytes) = web.body(response, LONGEST_PAGE).await? else { return Ok(None) };
    let html = String::from_utf8_lossy(&bytes);
    Ok(Some(ANCHOR.captures_iter(&html).filter_map(|anchor| Link::parse(&anchor[1], &page)).collect()))
}
