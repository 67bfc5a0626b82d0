//! Lists the bundled plugins with their hashes, so that Belay can find their compiled code without reading them.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let mut table = String::from("&[");
    for name in ["files", "documents", "http", "git", "shell", "mail", "calendar", "browser", "notify"] {
        let path = format!("../../plugins/{name}/{name}.wasm");
        println!("cargo::rerun-if-changed={path}");
        let bytes = format!(r#"include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/{path}"))"#);
        table += &format!(r#"("{name}", "{}", {bytes}),"#, blake3::hash(&fs::read(&path)?));
    }
    for name in ["python", "js"] {
        let path = format!("../../plugins/{name}/{name}.wasm.zst");
        println!("cargo::rerun-if-changed={path}");
        println!("cargo::rustc-env=HASH_OF_{name}={}", blake3::hash(&fs::read(&path)?));
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("bundled.rs"), table + "]")?)
}
