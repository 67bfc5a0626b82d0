//! Jobs: work that is done at set times, with nobody there.

mod held;
mod job;
mod propose;
mod service;
mod store;
mod when;

pub use held::Held;
pub use job::{DEFAULT_GRACE, Job, Task};
pub use service::Service;
pub use store::{Attempt, Due, Ended, JobState, Saved, Schedules};
pub use when::When;
