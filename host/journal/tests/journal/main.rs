mod conflicts;
mod faults;
mod fidelity;
mod random_operations;
mod redo;
mod store;
mod world;
