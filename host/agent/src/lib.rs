//! The agent loop, and the model providers that it runs on. It sees the rest of Belay only through
//! the traits [`Model`], [`Tools`] and [`Person`].

mod brief;
pub mod discover;
mod model;
mod openai;
mod prompt;
mod run;
mod transcript;

pub use brief::{render, shorten};
pub use model::{Message, Model, ModelError, Reply, Request, ToolCall, ToolSpec};
pub use openai::{OpenAi, Server, ToolMode};
pub use run::{Agent, DEFAULT_STEPS, Ending, Person, ToolResult, Tools};
pub use transcript::{RunRecord, Transcript, TranscriptError};
