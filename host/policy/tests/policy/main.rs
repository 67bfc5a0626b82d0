mod access;
mod confirm;
mod net;
mod reading;
