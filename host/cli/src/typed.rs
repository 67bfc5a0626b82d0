//! A command that was typed into the conversation, split into words.

use belay_journal::Id;

/// As a shell would give them, except that `#4` is a change, and the answer to `resume` is prose.
pub fn words(command: &str) -> Vec<String> {
    match first_word(command) {
        Some((verb, rest)) if verb == "resume" => [vec![verb], options_and_answer(rest)].concat(),
        _ => unquote(command).unwrap_or_else(|| command.split_whitespace().map(Into::into).collect()),
    }
}

/// The run and the options come first. All that follows them is one word, as it was typed.
fn options_and_answer(mut text: &str) -> Vec<String> {
    let is_option = |word: &str| word.starts_with("--") || word == "-h";
    let mut words: Vec<String> = Vec::new();
    while let Some((word, rest)) = first_word(text) {
        let is_run = words.is_empty() && matches!(word.parse(), Ok(Id::Run(_)));
        let is_value = words.last().is_some_and(|last| is_option(last) && !last.contains('='));
        if !(is_run || is_value || is_option(&word) && word != "--") {
            break;
        }
        words.push(word);
        text = rest;
    }
    // A hint puts the whole answer in quotes.
    let quoted = unquote(text).filter(|words| words.len() == 1 && text.starts_with(['"', '\'']));
    [words, vec!["--".into()], quoted.unwrap_or_else(|| vec![text.into()])].concat()
}

/// It may hold a few spaces in quotes, as "10 min" does.
fn first_word(text: &str) -> Option<(String, &str)> {
    let ends = text.match_indices(char::is_whitespace).map(|(at, _)| at).chain([text.len()]);
    ends.take(8).find_map(|at| Some((unquote(&text[..at])?.pop()?, text[at..].trim_start())))
}

fn unquote(text: &str) -> Option<Vec<String>> {
    let words = shlex::split(&text.replace('#', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}
