mod discovery;
mod server;
mod steps;
mod streams;
