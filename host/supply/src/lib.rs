//! Where plugins come from: writing and building one, fetching one from a URL or a registry, and who signed it.
//!
//! Nothing here runs a plugin, or reads Belay's home or policy. The caller hands in an HTTP client, limits, keys
//! and credentials, and gets back bytes, sources and signers.

pub mod author;
mod error;
mod fetch;
mod lock;
mod name;
mod packages;
mod registry;
mod review;
mod signature;
mod source;
mod web;

pub use error::{Error, ErrorKind};
pub use fetch::{Fetched, download, pull};
pub use lock::{Lock, Pin};
pub use name::check_name;
pub use packages::{Needs, Packages};
pub use registry::{Access, Credentials, Reference, Registry, docker_credentials};
pub use review::{Review, differences};
pub use signature::{Key, Signer};
pub use source::{BUNDLED_SOURCE, Source};
pub use web::Web;
