//! What a plugin may be called.

use crate::Error;

/// Refuses a name that would not do in a policy, on a command line or before a tool's name.
pub fn check_name(name: &str) -> Result<(), Error> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit())
    };
    if name.len() <= 40
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.split(['-', '_']).all(is_word)
    {
        return Ok(());
    }
    Err(Error::usage(
        format!("`{name}` cannot be a plugin's name"),
        "use up to 40 lower-case letters, digits and dashes, such as word-count",
    ))
}
