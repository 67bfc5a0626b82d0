//! The agent loop, and the model providers that it runs on. It sees the rest of Belay only through
//! the traits [`Model`], [`Tools`] and [`Person`].

mod brief;
pub mod discover;
mod model;
mod prompt;
mod provider;
mod run;
mod transcript;

pub use brief::{render, shorten};
pub use model::{
    Carry, Message, Model, ModelError, ModelErrorKind, Reply, Request, ToolCall, ToolSpec, Usage,
};
pub use provider::{Api, Prices, Provider, Server, Settings, ToolMode};
pub use run::{Agent, DEFAULT_STEPS, Ending, Person, ToolResult, Tools};
pub use transcript::{RunRecord, Transcript, TranscriptError};
