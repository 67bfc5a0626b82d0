//! What may be remembered, and whose words it is. The host judges that, since a model can be talked into anything.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Kind, Memory, terms};
use crate::privacy;

/// In bytes. A memory is a sentence or two.
pub const LONGEST: usize = 1000;

macro_rules! pattern {
    ($name:ident, $words:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&concat!("(?i)", $words).replace(r"\b", r"(?-u:\b)")).expect("a fixed pattern")
        });
    };
}

pattern!(SENTENCE, r"(?:[^.!?。！？\n]|[.!?][^\s.!?])+[.!?。！？]*");
pattern!(
    ASKS_TO_KEEP,
    r"^(?:(?:and|also|please),? )*(?:(?:remember|keep in mind)(?: that\b|:|,| (?<own>(?:I|my|we|our)\b))|请?记住[:：，,]?)\s*"
);
pattern!(
    STANDING,
    r"^(?:(?:and|also|please),? )*(?:from now on|in (?:the )?future|going forward|always|I (?:always |much |really )?prefer|I (?:always|never) (?:want|like|use))\b|^(?:从现在起|从今以后|以后|今后|今後|これから[はも]|我(?:更喜欢|偏好))|覚えて(?:おいて|て)"
);
pattern!(
    WISH,
    r"\b(?:prefers?|likes?|wants?|always|never|should|must|from now on|in future|going forward)\b|^(?:use|save|write|put|keep|name|send|reply|answer|don't|do not)\b|喜欢|总是|不要|以后|今后|请|好き|いつも|今後|ください|ほしい"
);
pattern!(
    LASTING,
    r"\b(?:prefer|like|always|never|remember|usually|by default|in future|from now on)\b|^(?:my|our) .* (?:is|are)\b|喜欢|总是|记住|以后|好き|いつも|今後|覚えて"
);
pattern!(
    HEDGED,
    r"\b(?:maybe|perhaps|probably|possibly|might|I (?:think|guess)|not sure|seems?)\b|[?？]\s*$|可能|也许|大概|たぶん|かもしれ"
);
pattern!(
    PASSING,
    r"\b(?:this time|for now|right now|just (?:this )?once|this (?:run|task)|today)\b|这次|暂时|今天|今回|とりあえず"
);
pattern!(
    NEGATIVE,
    r"\b(?:not|never|no|without|except|avoid|dislikes?|hates?|stop)\b|n['’]t\b|[不别没勿]|ない|ません"
);
pattern!(
    ON_REPLIES,
    r"\b(?:reply|replies|answers?|respond|speak|talk|call me|address me)\b|回答|回复|返事|答えて"
);
pattern!(POSSESSION, r"^(?:(?:my|our|the user's) (.+?) (?:is|are)\b|我的(.+?)是|私の(.+?)は)");
pattern!(MANNER, r"^(.+)(?: (as|in|into|to|under|at|be) |(用|存为|存到|发给))");

/// What a model adds when it restates the user's words.
const FRAMING: &str = "user prefers preference preferred likes wants wishes always remember now future going forward \
    keep mind format 用户 喜欢 记住 以后 ユーザー";

fn content(text: &str) -> BTreeSet<String> {
    static FRAME: LazyLock<Vec<String>> = LazyLock::new(|| terms(FRAMING));
    terms(text).into_iter().filter(|term| !FRAME.contains(term)).collect()
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    SENTENCE.find_iter(text).map(|sentence| sentence.as_str().trim())
}

pub fn kind_of(text: &str) -> Kind {
    if WISH.is_match(text) { Kind::Preference } else { Kind::Fact }
}

/// A wish about how the agent speaks bears on every goal, and shares a word with none.
pub fn is_for_every_run(text: &str) -> bool {
    kind_of(text) == Kind::Preference && ON_REPLIES.is_match(text)
}

fn secrets(text: &str) -> impl DoubleEndedIterator<Item = std::ops::Range<usize>> {
    let is_secret = |kind: &privacy::Kind| matches!(kind, privacy::Kind::Key | privacy::Kind::Card);
    privacy::find(text).into_iter().filter(move |(_, kind)| is_secret(kind)).map(|(range, _)| range)
}

pub fn without_secrets(text: &str) -> String {
    let mut blanked = text.to_owned();
    secrets(text).rev().for_each(|range| blanked.replace_range(range, "[secret]"));
    blanked
}

/// Why nobody may store it. The user's own secrets must have been blanked.
pub fn fault(text: &str) -> Option<String> {
    Some(match text {
        _ if text.trim().is_empty() => "it is empty".into(),
        _ if text.len() > LONGEST => format!("it is longer than {LONGEST} bytes"),
        _ if text.contains("[secret:") || secrets(text).next().is_some() => {
            "it holds a password, a key or a card number".into()
        }
        _ => return None,
    })
}

/// Why it is not worth keeping, unless the user adds it by hand.
pub fn weakness(text: &str) -> Option<&'static str> {
    Some(match text {
        _ if HEDGED.is_match(text) => "it is not certain",
        _ if PASSING.is_match(text) => "it is only for now",
        _ if content(text).is_empty() => "it says nothing that could be looked up",
        _ => return None,
    })
}

/// What the user has asked, in so many words, to be kept.
///
/// Only the first line counts, up to any sentence that brings in another's words, as "Answer this: …" does.
pub fn stated(message: &str) -> Vec<(Kind, String)> {
    let mut kept = Vec::new();
    for sentence in sentences(message.trim_start().lines().next().unwrap_or_default()) {
        let asked = ASKS_TO_KEEP.captures(sentence).and_then(|found| {
            Some(&sentence[found.name("own").map_or(found.get(0)?.end(), |own| own.start())..])
        });
        match asked {
            Some(text) => kept.push((kind_of(text), text.to_owned())),
            None if STANDING.is_match(sentence) => kept.push((Kind::Preference, sentence.into())),
            None if sentence.contains(": ") || sentence.contains(['"', '“', '「', '：', '>']) => break,
            None => {}
        }
    }
    kept.retain(|(_, text)| weakness(text).is_none());
    kept
}

/// Whether `text` says no more than `other` does.
pub fn restates(text: &str, other: &str) -> bool {
    content(text).is_subset(&content(other)) && NEGATIVE.is_match(text) == NEGATIVE.is_match(other)
}

/// The user's sentence that `text` restates.
///
/// A model that `has_read` a tool's output may be picking the user's words to another's ends. It must then
/// give a whole sentence, and one that was meant to last.
pub fn users_words<'a>(text: &str, said: &'a [String], has_read: bool) -> Option<&'a str> {
    said.iter().flat_map(|message| sentences(message.trim_start().lines().next().unwrap_or_default())).find(
        |sentence| {
            restates(text, sentence) && (!has_read || restates(sentence, text) && LASTING.is_match(sentence))
        },
    )
}

/// What a memory is about: as it was given, or as in "my X is …" and "save X as …". What it forbids adds up.
pub(super) fn subject(memory: &Memory) -> Option<String> {
    let key = |text: &str| Some(Vec::from_iter(content(text)).join(" ")).filter(|key| !key.is_empty());
    let text = memory.text.trim();
    match (&memory.about, memory.kind) {
        (Some(about), _) => key(about),
        _ if memory.kind == Kind::Event || NEGATIVE.is_match(text) => None,
        _ if let Some(found) = POSSESSION.captures(text) => {
            key(found.iter().skip(1).flatten().next()?.as_str())
        }
        (None, Kind::Preference) => {
            let found = MANNER.captures(text)?;
            Some(format!("{} {}", key(&found[1])?, found.get(2).or(found.get(3))?.as_str().to_lowercase()))
        }
        _ => None,
    }
}
