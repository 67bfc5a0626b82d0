//! Puts Belay together: its home, its plugins, and the one path that every call takes.

pub mod author;
mod blanks;
mod explain;
mod failure;
mod folders;
mod home;
mod installed;
pub mod net;
mod offer;
mod outside;
mod plugins;
mod policy_file;
mod receipt;
mod requests;
mod runtime;
mod secrets;
mod session;
mod settings;
mod settle;
mod state;
pub mod supply;
mod zone;

pub use failure::{Failure, FailureKind};
pub use folders::{Folder, real_path};
pub use home::Home;
pub use installed::{Lock, Pin};
pub use net::SendPreview;
pub use offer::model_name;
pub use outside::{OUTSIDE, Outside};
pub use plugins::{BUNDLED_SOURCE, Plugin};
pub use policy_file::{Amendment, PolicyFile};
pub use receipt::{ChangeReceipt, Receipt, SendReceipt, Status};
pub use runtime::{Machine, Runtime};
pub use secrets::{SecretSource, Secrets, random_token};
pub use session::{Answer, Approval, Nobody, Options, Session, User};
pub use settings::NetSettings;
