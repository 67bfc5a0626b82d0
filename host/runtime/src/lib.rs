//! Puts Belay together: its home, its plugins, and the one path that every call takes.

pub mod author;
mod explain;
mod failure;
mod folders;
mod home;
mod offer;
mod plugins;
mod policy_file;
mod receipt;
mod runtime;
mod session;
mod settings;
mod zone;

pub use failure::{Failure, FailureKind};
pub use folders::{Folder, real_path};
pub use home::Home;
pub use offer::model_name;
pub use plugins::Plugin;
pub use policy_file::{Amendment, PolicyFile};
pub use receipt::{ChangeReceipt, Receipt, Status};
pub use runtime::Runtime;
pub use session::{Answer, Approval, Options, Session, User};
