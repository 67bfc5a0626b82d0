//! The manual and the release.
