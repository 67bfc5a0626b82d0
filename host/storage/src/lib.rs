//! Databases, locks and syncs that work on local drives, network drives and macOS alike.

pub mod database;
mod drive;

pub use database::{DatabaseError, Fault};
pub use drive::{hand_to_drive, lock_file, sync};
