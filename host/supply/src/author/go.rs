//! Go's bindings for a project's WIT, by the Bytecode Alliance's generator.

use std::fs;
use std::path::Path;

use belay_sandbox::World;
use wit_bindgen_core::Files;

use crate::Error;

/// The folder of a project that each build writes anew.
const BINDINGS: &str = "bindings";

/// Go's collector calls the host when it starts, which no component may do while it is handed its arguments. Each call
/// has a fresh instance, so it stays off from the start until they are there.
const COLLECTOR: &str = r#"package wit_exports

import "runtime/debug"

var collectorPercent = debug.SetGCPercent(-1)

func resumeCollector() { debug.SetGCPercent(collectorPercent) }
"#;
const HAS_ARGUMENTS: &str = "witRuntime.Unpin()";
const RESUME: &str = "witRuntime.Unpin(); resumeCollector()";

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
    files.push("wit_exports/collector.go", COLLECTOR.as_bytes());
    for (name, bytes) in files.iter() {
        let code = String::from_utf8_lossy(bytes);
        let code =
            if name.starts_with("wit_exports/") { code.replace(HAS_ARGUMENTS, RESUME) } else { code.into() };
        let path = project.join(BINDINGS).join(name);
        fs::create_dir_all(path.parent().unwrap_or(project))
            .and_then(|()| fs::write(&path, code))
            .map_err(|error| Error::io(&path, &error))?;
    }
    Ok(())
}
