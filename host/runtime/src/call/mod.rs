//! The path of a call: its grant, the gate for all that leaves, the ledger, settling its stage, and its receipt.

mod caller;
mod capability;
mod explain;
mod gate;
mod grant;
mod guest;
mod held;
mod knowledge;
mod ledger;
mod options;
mod outbound;
mod receipt;
mod request;
mod settle;
mod state;
mod unread;
mod user;

pub(crate) use caller::{Call, Caller, Oversight, Unwatched};
pub(crate) use capability::{Capabilities, Capability, Served, Stop, Unmet, refusal};
pub(crate) use explain::last_words;
pub(crate) use gate::{Admission, Delivery, Gate, Permit, record_outcome};
pub(crate) use grant::{Bound, Given, check_grantable, resolve};
pub(crate) use guest::Guest;
pub use held::Held;
pub(crate) use knowledge::Knowledge;
pub(crate) use ledger::{Ledger, Recorded};
pub use options::Options;
pub(crate) use options::Scope;
pub use outbound::SendPreview;
pub(crate) use outbound::{Need, Outbound, Party, plugin_source};
pub use receipt::{ChangeReceipt, FileReceipt, Receipt, SendReceipt, Status};
pub use request::pending_send;
pub(crate) use request::{SavedCall, read_request};
pub(crate) use settle::check_not_denied;
pub use settle::users_edits;
pub use user::{Answer, Approval, Nobody, User};
