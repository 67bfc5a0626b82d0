//! Chooses the newest wheel of each package that meets all that is known to be asked of it.
//!
//! When a later need rules out an earlier choice, it starts again with that need in mind. It never tries an older
//! version of one package to make room for another, and says so where that might have helped.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;

use belay_sandbox::Wheel;
use pep508_rs::PackageName;
use pep508_rs::pep440_rs::{Operator, Version};

use super::index::{self, Link};
use super::needs::Need;
use super::{Needs, Packages, wheel};
use crate::{Error, Web};

const MOST_PACKAGES: usize = 200;
const MOST_ROUNDS: usize = 50;

struct Choice {
    version: Version,
    wheel: Wheel,
    folder: PathBuf,
}

struct Resolver<'a> {
    packages: &'a Packages,
    web: &'a Web<'a>,
    /// The user's own needs, and those that have ruled out a choice.
    known: Vec<Need>,
}

fn meets(need: &Need, version: &Version, hash: Option<&String>) -> bool {
    need.versions.contains(version)
        && (need.hashes.is_empty() || hash.is_none_or(|hash| need.hashes.contains(hash)))
}

pub(super) async fn resolve(packages: &Packages, web: &Web<'_>, needs: &Needs) -> Result<Vec<Wheel>, Error> {
    let mut resolver = Resolver { packages, web, known: needs.0.clone() };
    for _ in 0..MOST_ROUNDS {
        if let Some(wheels) = resolver.round(needs).await? {
            return Ok(wheels);
        }
    }
    Err(Error::plugin(
        "no versions of these packages were found that fit together",
        "name their versions, with ==",
    ))
}

impl Resolver<'_> {
    /// `None` if it has learnt something, and must start again.
    async fn round(&mut self, needs: &Needs) -> Result<Option<Vec<Wheel>>, Error> {
        let mut chosen = BTreeMap::<PackageName, Choice>::new();
        let mut followed = BTreeSet::new();
        let mut met: Vec<Need> = Vec::new();
        let mut rest = VecDeque::from(needs.0.clone());
        while let Some(need) = rest.pop_front() {
            met.push(need.clone());
            let all: Vec<_> = self.known.iter().chain(&met).filter(|other| other.name == need.name).collect();
            if all.iter().all(|need| need.is_bundled()) {
                continue;
            } else if chosen.len() == MOST_PACKAGES && !chosen.contains_key(&need.name) {
                return Err(Error::plugin(
                    format!("it needs more than {MOST_PACKAGES} packages"),
                    "use fewer",
                ));
            } else if !chosen.contains_key(&need.name) {
                chosen.insert(need.name.clone(), self.choose(&need, &all).await?);
            }
            let choice = &chosen[&need.name];
            if !meets(&need, &choice.version, Some(&choice.wheel.sha256)) {
                self.known.push(need);
                return Ok(None);
            }
            if followed.insert((need.name.clone(), need.extras.clone())) {
                for text in wheel::requirements(&choice.folder) {
                    rest.extend(Need::parse(
                        &text,
                        format!("{}, by way of {}", need.place, need.name),
                        &need.extras,
                    )?);
                }
            }
        }
        Ok(Some(chosen.into_values().map(|choice| choice.wheel).collect()))
    }

    /// `all` are the needs of that package.
    async fn choose(&self, need: &Need, all: &[&Need]) -> Result<Choice, Error> {
        let Need { name, place, .. } = need;
        let host = self.packages.host();
        let Some(links) = index::links(self.web, &self.packages.index, name).await? else {
            return Err(Error::plugin(
                format!("{place}: {host} has no package {name}"),
                "check its spelling",
            ));
        };
        let is_exact =
            all.iter().flat_map(|need| need.versions.iter()).any(|it| *it.operator() == Operator::Equal);
        let may_take = |link: &&Link| link.suits_python && (is_exact || !link.is_yanked);
        let wheels = links.iter().filter(may_take).filter_map(|link| Some((link, link.wheel()?)));
        let fitting: Vec<_> = wheels
            .filter(|(link, (version, _))| all.iter().all(|need| meets(need, version, link.sha256.as_ref())))
            .collect();
        let pure =
            fitting.iter().filter(|(_, (_, is_pure))| *is_pure).map(|(link, (version, _))| (*link, version));
        let Some((link, version)) = pure.max_by_key(|(_, version)| (!version.any_prerelease(), *version))
        else {
            let wanted = BTreeSet::from_iter(all.iter().map(ToString::to_string));
            let wanted = Vec::from_iter(wanted).join(" and ");
            return Err(if !fitting.is_empty() {
                let message = format!("{place}: {name} has native code, which the sandbox cannot run");
                Error::plugin(message, "use the standard library, or a package that is pure Python")
            } else {
                let message = format!("{place}: {host} has no wheel for {wanted}");
                Error::plugin(
                    message,
                    "ask for other versions; a package that comes only as source cannot be used",
                )
            });
        };
        let mut wheel = Wheel {
            name: name.to_string(),
            version: version.to_string(),
            file: link.file.clone(),
            sha256: link.sha256.clone().unwrap_or_default(),
        };
        let folder = match self.packages.unpacked(&wheel) {
            Some(folder) => folder,
            None => {
                let (hash, folder) = wheel::download(self.packages, self.web, link, None).await?;
                wheel.sha256 = hash;
                folder
            }
        };
        if let Some(Need { place, .. }) = all.iter().find(|need| !meets(need, version, Some(&wheel.sha256))) {
            let message =
                format!("{place}: {} from {host} has none of the hashes that are asked for", wheel.file);
            return Err(Error::plugin(
                message,
                "check the hashes; if they are right, do not trust that index",
            ));
        }
        Ok(Choice { version: version.clone(), wheel, folder })
    }
}
