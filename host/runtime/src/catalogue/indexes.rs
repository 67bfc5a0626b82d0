//! Finding a plugin by its name, in the indexes that `config.toml` names.

use std::collections::BTreeSet;
use std::path::Path;

use belay_supply::{Index, Known, Listed, Pin, Source, newest};

use crate::catalogue::{Candidate, Fetching, Plugin};
use crate::failure::{Failure, FailureKind};
use crate::home::{Config, Runtime, expand_tilde, replace};

/// What one index says of one version.
#[derive(Clone)]
pub struct Found {
    pub index: String,
    pub listed: Listed,
}

impl Found {
    /// Its source, whatever the version.
    pub fn identity(&self) -> String {
        self.listed.source().map(|source| source.identity()).unwrap_or_default()
    }
}

impl Runtime {
    pub fn indexes(&self) -> Result<Vec<String>, Failure> {
        Ok(Config::load(&self.home)?.indexes)
    }

    pub async fn read_index(&self, index: &str, plain_http: bool) -> Result<Vec<Found>, Failure> {
        let source = match index.contains("://") {
            true => Source::parse(index)?,
            false => Source::File(self.home.path().join(expand_tilde(Path::new(index))?)),
        };
        let read = Index::fetch(&self.web(plain_http, &|_| {})?, &source).await?;
        Ok(read.plugins.into_iter().map(|listed| Found { index: index.into(), listed }).collect())
    }

    /// `wanted` is `NAME` or `NAME@VERSION`. Every index must answer, or the one that does could put its own in the
    /// place of another's.
    pub async fn look_up(&self, wanted: &str, plain_http: bool) -> Result<Found, Failure> {
        let (name, version) = wanted.split_once('@').map_or((wanted, None), |(name, it)| (name, Some(it)));
        let mut all = Vec::new();
        for index in self.indexes()? {
            all.extend(
                self.read_index(&index, plain_http).await?.into_iter().filter(|it| it.listed.name == name),
            );
        }
        let versions = Vec::from_iter(all.iter().map(|it| it.listed.version.as_str())).join(", ");
        let origin = |it: &Found| match it.listed.source() {
            Ok(Source::Url(url)) => url.origin().ascii_serialization(),
            _ => it.identity(),
        };
        let origins = Vec::from_iter(BTreeSet::from_iter(all.iter().map(origin)));
        if origins.len() > 1 {
            let message =
                format!("your indexes have more than one plugin called {name}: {}", origins.join(" and "));
            return Err(Failure::usage(message, "install the one that you mean by its reference"));
        }
        all.retain(|it| version.is_none_or(|version| it.listed.version == version));
        newest(all, |it| &it.listed.version).ok_or_else(|| {
            let hint = match origins.is_empty() {
                true => "`belay plugin search` lists what they have".into(),
                false => format!("its versions are {versions}"),
            };
            Failure::usage(format!("there is no file `{wanted}`, and none of your indexes has it"), hint)
        })
    }

    /// What the plugin's index has from the same source: `version`, or else the newest.
    pub async fn look_up_again(
        &self,
        pin: &Pin,
        version: Option<&str>,
        plain_http: bool,
    ) -> Result<Option<Found>, Failure> {
        let indexes = self.indexes()?;
        let Some(index) = pin.index.as_ref().filter(|index| indexes.contains(index)) else { return Ok(None) };
        let mut all = self.read_index(index, plain_http).await?;
        all.retain(|it| {
            it.identity() == pin.identity() && version.is_none_or(|own| it.listed.version == own)
        });
        Ok(newest(all, |it| &it.listed.version))
    }

    /// As [`Self::fetch`], and it must be just what its index says.
    pub async fn fetch_found(&self, found: &Found, fetching: &Fetching<'_>) -> Result<Candidate, Failure> {
        let Found { index, listed } = found;
        let signer = listed.signer();
        let known = Known { listed_key: signer.keys.first().cloned(), ..fetching.known.clone() };
        let fetching = Fetching { known, wanted: fetching.wanted.clone(), ..*fetching };
        let mut candidate = self.fetch(listed.source()?, &fetching).await?;
        candidate
            .signer
            .strangers
            .sort_by_key(|stranger| !signer.identities.iter().any(|it| it.covers(stranger)));
        let plugin = &candidate.plugin;
        let fault = match listed.mismatch(&plugin.description.manifest, &plugin.wasm) {
            Some(part) => format!("{} differs in its {part} from what {index} lists", candidate.source),
            None if signer.is_empty()
                || belay_supply::is_signed_by(&signer.texts(), &candidate.signer.texts()) =>
            {
                return Ok(Candidate { index: Some(index.clone()), ..candidate });
            }
            None => format!("{} is not signed {signer}: it is {}", candidate.source, candidate.signer),
        };
        Err(Failure::new(FailureKind::Plugin, fault)
            .hint("nothing was changed; tell whoever keeps the index"))
    }
}

impl Plugin {
    /// The name in its manifest, or else its file's.
    pub fn own_name(&self) -> &str {
        Some(&self.description.manifest.name).filter(|name| !name.is_empty()).unwrap_or(&self.name)
    }

    pub fn check_listable(&self, index: &Index, replaces: bool) -> Result<(), Failure> {
        Ok(index.check_addable(&self.description.manifest, &self.wasm, replaces)?)
    }

    /// Adds it to `index`, and writes that to `file`.
    pub fn list_in(
        &self,
        mut index: Index,
        file: &Path,
        reference: String,
        signer: &Known,
    ) -> Result<(), Failure> {
        index.add(Listed::new(&self.description.manifest, reference, &self.wasm, signer));
        replace(file, format!("{:#}\n", serde_json::json!(index)).as_bytes())
    }
}
