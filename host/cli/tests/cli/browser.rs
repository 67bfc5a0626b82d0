//! The browser plugin.
