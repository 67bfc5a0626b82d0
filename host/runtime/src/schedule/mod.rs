//! Jobs: work that is done at set times, with nobody there.

mod held;

pub use held::Held;
