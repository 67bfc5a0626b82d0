//! Errors that tell the model or the user what to do next.

use std::fmt::Display;

use crate::Error;

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), retryable: false, suggestion: None }
    }

    /// Says what to do instead.
    pub fn suggest(self, suggestion: impl Display) -> Self {
        Self { suggestion: Some(suggestion.to_string()), ..self }
    }

    /// Says that the same call may work later.
    pub fn retryable(self) -> Self {
        Self { retryable: true, ..self }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // The number is WASI's, and means nothing to someone who knows their own system's.
        let message = error.to_string();
        Self::new(message.split(" (os error").next().unwrap_or_default())
    }
}

impl From<crate::text::Unencodable> for Error {
    fn from(error: crate::text::Unencodable) -> Self {
        Self::new(error).suggest("use other characters, or write a new file, which will be UTF-8")
    }
}

/// Says what an error is about: `fs::read(&path).context(path.display())?`.
pub trait Context<T> {
    fn context(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for std::result::Result<T, E> {
    fn context(self, subject: impl Display) -> Result<T> {
        self.map_err(Into::into)
            .map_err(|error| Error { message: format!("{subject}: {}", error.message), ..error })
    }
}
