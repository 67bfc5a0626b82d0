//! One memory. Its JSON is what `belay memory export` writes.

use serde::{Deserialize, Serialize};

pub(super) const DAY: i64 = 86_400;
/// After this long, a memory is confirmed before a send or a delete rests on it.
const OLD: i64 = 90 * DAY;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Fact,
    Preference,
    /// What a run did.
    Event,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The user's own words.
    User,
    /// The model's words, to which the user said yes.
    Confirmed,
    /// Belay's own account of a run.
    Run,
    #[default]
    Import,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Memory {
    pub id: u64,
    pub kind: Kind,
    pub text: String,
    /// A newer memory about the same thing replaces it.
    pub about: Option<String>,
    /// A folder's real path. With none, it is personal.
    pub project: Option<String>,
    pub source: Source,
    pub run: Option<u64>,
    /// When it was last stated or confirmed, in seconds since 1970.
    #[serde(with = "moment")]
    pub time: i64,
    /// From 0 to 1.
    pub confidence: f64,
    /// It is recalled whatever the goal.
    pub always: bool,
    /// No remote model sees it.
    pub local_only: bool,
    /// When it was last recalled.
    #[serde(with = "moment")]
    pub used: i64,
    pub uses: u32,
    /// Why it is no longer recalled.
    pub archived: Option<String>,
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl Default for Memory {
    fn default() -> Self {
        let (id, kind, text, about, project, source, run, always, local_only, used, uses, archived) =
            Default::default();
        Self {
            id,
            kind,
            text,
            about,
            project,
            source,
            run,
            time: now(),
            confidence: 1.0,
            always,
            local_only,
            used,
            uses,
            archived,
        }
    }
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Fact, Self::Preference, Self::Event];

    pub fn name(self) -> &'static str {
        ["fact", "preference", "event"][self as usize]
    }
}

impl Source {
    pub const ALL: [Self; 4] = [Self::User, Self::Confirmed, Self::Run, Self::Import];

    pub fn name(self) -> &'static str {
        ["user", "confirmed", "run", "import"][self as usize]
    }
}

impl Memory {
    /// In words, such as "3 weeks ago".
    pub fn age(&self) -> String {
        let (count, unit) = match now().saturating_sub(self.time) / DAY {
            ..1 => return "today".into(),
            1 => return "yesterday".into(),
            days @ ..14 => (days, "days"),
            days @ ..61 => (days / 7, "weeks"),
            days @ ..731 => (days / 30, "months"),
            days => (days / 365, "years"),
        };
        format!("{count} {unit} ago")
    }

    pub fn is_old(&self) -> bool {
        self.kind != Kind::Event && now().saturating_sub(self.time) > OLD
    }

    /// As a model is shown it.
    pub fn line(&self) -> String {
        let doubt = if self.confidence < 0.5 { ", not certain" } else { "" };
        format!("({}, {}{doubt}) {}", self.kind.name(), self.age(), self.text)
    }

    /// The kind and the text in a [`line`](Self::line) that a run has saved.
    pub(crate) fn read_line(line: &str) -> Option<(Kind, &str)> {
        let (marks, text) = line.strip_prefix('(')?.split_once(") ")?;
        Some((Kind::ALL.into_iter().find(|kind| marks.starts_with(kind.name()))?, text))
    }
}

/// Written as RFC 3339. A plain date is read too.
mod moment {
    use jiff::Timestamp;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(seconds: &i64, out: S) -> Result<S::Ok, S::Error> {
        Timestamp::from_second(*seconds)
            .ok()
            .filter(|_| *seconds != 0)
            .map(|time| time.to_string())
            .serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<i64, D::Error> {
        let Some(text) = Option::<String>::deserialize(input)? else { return Ok(0) };
        let time = text.parse().or_else(|_| format!("{text}T12:00Z").parse::<Timestamp>());
        let bad = |_| {
            D::Error::custom(format!("`{text}` is not a time such as 2026-03-02 or 2026-03-02T09:00:00Z"))
        };
        Ok(time.map_err(bad)?.as_second())
    }
}
