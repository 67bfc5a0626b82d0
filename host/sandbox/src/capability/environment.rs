//! `wasi:cli/environment` and `wasi:config`: only what the call was given, never the host's own.

use wasmtime::component::{ComponentType, HasSelf, Linker, Lower};
use wasmtime_wasi::p2::bindings::cli::environment;

use crate::host::Host;

/// The interface is the same in each, and components in use import them all.
pub const CONFIG_VERSIONS: [&str; 2] = ["0.2.0-draft", "0.2.0-rc.1"];

pub struct Environment {
    pub variables: Vec<(String, String)>,
    pub arguments: Vec<String>,
    pub config: Vec<(String, String)>,
    pub working_folder: Option<String>,
}

/// `wasi:config`'s error. Reading from memory never gives one.
#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "the type must match the interface")]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    for version in CONFIG_VERSIONS {
        let mut store = linker.instance(&format!("wasi:config/store@{version}"))?;
        store.func_wrap("get", |host, (key,): (String,)| {
            let found = host.data().environment.config.iter().find(|(name, _)| *name == key);
            Ok((Ok::<_, ConfigError>(found.map(|(_, value)| value.clone())),))
        })?;
        store.func_wrap("get-all", |host, ()| {
            Ok((Ok::<_, ConfigError>(host.data().environment.config.clone()),))
        })?;
    }
    environment::add_to_linker::<_, HasSelf<Host>>(linker, |host| host)
}

impl environment::Host for Host {
    fn get_environment(&mut self) -> wasmtime::Result<Vec<(String, String)>> {
        Ok(self.environment.variables.clone())
    }

    fn get_arguments(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.environment.arguments.clone())
    }

    fn initial_cwd(&mut self) -> wasmtime::Result<Option<String>> {
        self.files.expect_absolute_paths();
        Ok(self.environment.working_folder.clone())
    }
}
