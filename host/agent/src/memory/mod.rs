//! What the agent remembers between runs, and the index of the user's documents.

mod eraser;
pub mod filter;
mod index;
mod literal;
mod passages;
mod record;
mod search;
mod store;
mod words;

pub use eraser::Eraser;
pub(crate) use eraser::words_of;
pub use index::Sense;
pub use literal::{ignored_words, no_memory_has};
pub use passages::{Indexed, Library, Passage};
pub use record::{Kind, Memory, Source, now};
pub use search::Scope;
pub use store::{Added, Memories};
pub(crate) use words::is_unspaced;
pub use words::terms;

/// The tool with which a model saves a memory.
pub const REMEMBER: &str = "remember";
