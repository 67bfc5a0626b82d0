mod access;
mod confirm;
mod reading;
