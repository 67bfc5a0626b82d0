//! Go's bindings for a project's WIT, by the Bytecode Alliance's generator.

use std::fs;
use std::path::Path;

use belay_sandbox::World;
use wit_bindgen_core::Files;

use crate::Error;

/// The folder of a project that each build writes anew.
const BINDINGS: &str = "bindings";

pub(super) fn write_bindings(project: &Path, world: &World) -> Result<(), Error> {
    let path = project.join("go.mod");
    let text = fs::read_to_string(&path).map_err(|error| Error::io(&path, &error))?;
    let module = text.lines().find_map(|line| line.strip_prefix("module ")).unwrap_or_default().trim();
    let options = wit_bindgen_go::Opts {
        pkg_name: Some(format!("{module}/{BINDINGS}")),
        export_pkg_name: Some(module.into()),
        format: wit_bindgen_go::Format::False,
        ..Default::default()
    };
    let mut files = Files::default();
    let made = options.build().generate(&mut world.resolve.clone(), world.id, &mut files);
    made.map_err(|error| Error::plugin(format!("{error:#}"), "correct the WIT, then build again"))?;
    for (name, bytes) in files.iter() {
        let path = project.join(BINDINGS).join(name);
        fs::create_dir_all(path.parent().unwrap_or(project))
            .and_then(|()| fs::write(&path, bytes))
            .map_err(|error| Error::io(&path, &error))?;
    }
    Ok(())
}
