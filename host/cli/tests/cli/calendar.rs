//! The calendar plugin.
