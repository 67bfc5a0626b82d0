//! Where plugins come from: writing and building one, fetching one from a URL or a registry, and who signed it.
//!
//! Nothing here runs a plugin, or reads Belay's home or policy. The caller hands in an HTTP client, limits, keys
//! and credentials, and gets back bytes, sources and signers.

pub mod author;
mod error;
mod fetch;
mod index;
mod lock;
mod name;
mod packages;
mod registry;
mod review;
mod signature;
mod source;
mod version;
mod web;

pub use error::{Error, ErrorKind};
pub use fetch::{Fetched, download, pull};
pub use index::{Index, Listed};
pub use lock::{Lock, Pin};
pub use name::check_name;
pub use packages::{Needs, Packages};
pub use registry::{Access, Credentials, Reference, Registry, docker_credentials};
pub use review::{Review, asks, differences};
pub use signature::{Key, Known, Root, Signer, identity_of, is_signed_by};
pub use source::{BUNDLED_SOURCE, Source};
pub use version::{is_older, newest, version_of};
pub use web::Web;
