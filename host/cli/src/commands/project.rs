//! A compiled project's build, which runs its code on this machine, and so only with the user's leave.

use std::path::{Path, PathBuf};

use belay_runtime::{Failure, FailureKind, Runtime, User};
use belay_supply::author::{self, Built, Language};

use crate::show::{self, Printer};
use crate::terminal::Terminal;

fn needs_building(path: &Path) -> bool {
    path.is_dir() && !author::is_source(path)
}

/// For `plugin build`, which is leave in itself.
pub fn build(runtime: &Runtime, folder: &Path, out: Printer) -> Result<Built, Failure> {
    // Some toolchains say nothing for a minute.
    if folder.is_dir() {
        out.note(&format!("Building the plugin in {}", show::path(folder)));
    }
    let built = author::build(folder)?;
    runtime.build_record(folder).write()?;
    for warning in &built.warnings {
        out.warning(warning);
    }
    Ok(built)
}

/// `path`, or for a project that must be built, the file that this makes anew.
pub fn built(runtime: &Runtime, path: &Path, is_agreed: bool, out: Printer) -> Result<PathBuf, Failure> {
    if !needs_building(path) {
        return Ok(path.into());
    }
    if !is_agreed && Language::of(path).is_ok() && !runtime.build_record(path).is_known() {
        let news =
            format!("building {} runs its code on this machine, outside the sandbox", show::path(path));
        match Terminal::new(out)
            .confirm(&format!("You have not built this before, and {news}. Do you trust it?"))
        {
            Some(true) => {}
            Some(false) => return Err(Failure::new(FailureKind::Declined, "nothing was built")),
            None => {
                let folder = belay_policy::quote(&path.to_string_lossy(), "");
                return Err(Failure::new(FailureKind::Declined, format!("nothing was built: {news}"))
                    .hint(format!("if you trust it, run: belay plugin build {folder}")));
            }
        }
    }
    Ok(build(runtime, path, out)?.path)
}

/// `path`, or for a project in which no file has changed since its last build, the file that this made.
pub fn last_built(runtime: &Runtime, path: &Path) -> PathBuf {
    needs_building(path).then(|| runtime.build_record(path).current()).flatten().unwrap_or(path.into())
}
