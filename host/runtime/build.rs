//! Hashes the bundled plugins, so that Belay can find their compiled code without reading them.

fn main() -> std::io::Result<()> {
    for name in ["files", "documents", "http", "git", "shell"] {
        let path = format!("../../plugins/{name}/{name}.wasm");
        println!("cargo::rerun-if-changed={path}");
        println!("cargo::rustc-env=BELAY_HASH_{name}={}", blake3::hash(&std::fs::read(path)?));
    }
    Ok(())
}
