//! Shows a staged tree to native programs: through a [`Mount`] of FUSE, or where there is none, as a [`Copy`].
//!
//! Either way each change goes through the journal's `View`, which holds it to the grant.

mod child;
mod copy;
#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(target_os = "linux")]
mod mount;
#[cfg(target_os = "linux")]
mod namespace;
mod terminal;
mod usage;

use belay_journal::{Denial, FsError, StageLimit};
pub use child::{lead_session, pass_on};
pub use copy::Copy;
#[cfg(not(target_os = "linux"))]
pub use elsewhere::{Doorway, Mount, enter};
#[cfg(target_os = "linux")]
pub use mount::Mount;
#[cfg(target_os = "linux")]
pub use namespace::{Doorway, enter};
pub use terminal::Terminal;
pub use usage::Usage;

/// Where a program finds its proxy, on a loopback of its own.
pub const PROXY_PORT: u16 = 3128;

/// What a program was refused. It sees only an error number.
#[derive(Clone, Debug, Default)]
pub struct Complaints {
    /// The first few writes.
    pub denials: Vec<Denial>,
    pub limit: Option<StageLimit>,
}

impl Complaints {
    fn note(&mut self, error: &FsError) {
        const MOST: usize = 20;
        match error {
            FsError::Denied(denial)
                if denial.writing && self.denials.len() < MOST && !self.denials.contains(denial) =>
            {
                self.denials.push(denial.clone());
            }
            FsError::Limit(limit) => self.limit = Some(*limit),
            _ => {}
        }
    }
}
