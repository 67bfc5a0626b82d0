//! `belay acp`.
