//! Starts the plugin with a heap. Growing one costs a small call more than all of its own work.

fn main() {
    println!("cargo::rustc-link-arg=--initial-heap={}", 8 << 16);
}
