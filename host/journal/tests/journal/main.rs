mod conflicts;
mod faults;
mod fidelity;
mod random_operations;
mod store;
mod world;
