//! Versions as people write them in manifests and tags.

use semver::Version;

/// `v1.2` reads as 1.2.0. `None` for a name such as `latest`.
pub fn version_of(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut parts = numbers.split('.').map(|part| part.parse::<u64>().ok()).chain([Some(0); 2]);
    let (major, minor, patch) = (parts.next()??, parts.next()??, parts.next()??);
    Version::parse(&format!("{major}.{minor}.{patch}{rest}")).ok()
}

/// False unless both are versions.
pub fn is_older(one: &str, other: &str) -> bool {
    version_of(one).zip(version_of(other)).is_some_and(|(one, other)| one.cmp_precedence(&other).is_lt())
}

/// The highest, and one that is released before any that is not.
pub fn newest<T>(items: impl IntoIterator<Item = T>, version: impl Fn(&T) -> &str) -> Option<T> {
    items.into_iter().max_by_key(|item| version_of(version(item)).map(|it| (it.pre.is_empty(), it)))
}
