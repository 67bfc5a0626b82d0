//! Scripts in the bundled interpreters, and the tools that they call.

mod inner;
mod javascript;
mod keep;
mod packages;
mod python;
mod reach;
mod source;
mod temporary;

use serde_json::json;

use crate::server::{Server, calls, says};
use crate::world::{Ran, World};

const TOOLS: &str = "from belay import tools, ToolError\n";

/// Runs `code` as the tool `run-python`.
fn snippet(world: &World, code: &str, options: &str) -> Ran {
    world.write("snippet", code);
    world.run(&format!("belay call python.run-python code=\"$(cat snippet)\" {options}"))
}

/// Runs `code` as the file `name`.
fn file(world: &World, name: &str, code: &str, options: &str) -> Ran {
    world.write(name, code);
    world.run(&format!("belay exec {name} {options}"))
}

fn runs(code: &str) -> Vec<u8> {
    calls("python_run_python", json!({"code": format!("{TOOLS}{code}")}))
}

/// Gives the world a model that takes these steps, and then says "Done."
fn model(world: &mut World, steps: impl IntoIterator<Item = Vec<u8>>) -> Server {
    let model = Server::model(steps.into_iter().chain([says("Done.")]).collect::<Vec<_>>());
    world.use_model(&model);
    model
}

/// Writes the project `name`, with more lines for its manifest.
fn project(world: &World, name: &str, manifest: &str, code: &str) {
    world.write(&format!("{name}/plugin.toml"), format!("name = '{name}'\n{manifest}"));
    world.write(&format!("{name}/plugin.py"), code);
}
