//! Evaluating scripts and modules. The glue's own are found here, and it is asked about all others.

use std::collections::HashMap;

use rquickjs::context::EvalOptions;
use rquickjs::function::Func;
use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Function, Module, Object, Promise, Result, Value};

const GLUE: &str = "<belay>/";

pub struct Names;

impl Resolver for Names {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        match name.strip_prefix("./").filter(|_| base.starts_with(GLUE)) {
            Some(file) => Ok(format!("{GLUE}{file}")),
            None => glue_function(ctx, "modules", "resolve")?.call((base, name)),
        }
    }
}

/// The glue's modules, by name.
pub struct Sources(pub HashMap<String, String>);

impl Loader for Sources {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        match name.strip_prefix(GLUE).and_then(|file| self.0.get(file.strip_suffix(".js")?)) {
            Some(source) => Module::declare(ctx.clone(), name, source.as_str()),
            None => declare(ctx, name, glue_function(ctx, "modules", "sourceOf")?.call((name,))?),
        }
    }
}

/// A module of the user's, with its `import.meta`.
fn declare<'js>(ctx: &Ctx<'js>, name: &str, source: String) -> Result<Module<'js>> {
    let module = Module::declare(ctx.clone(), name, source)?;
    glue_function(ctx, "modules", "describe")?.call::<_, ()>((module.meta()?, name))?;
    Ok(module)
}

/// What one of the glue's modules exports. Each is parsed only when it is first needed.
fn glue<'js>(ctx: Ctx<'js>, name: String) -> Result<Object<'js>> {
    let source = format!("export * from './{name}.js'");
    let (module, evaluated) = Module::declare(ctx.clone(), GLUE, source)?.eval()?;
    evaluated.result::<()>().transpose()?;
    module.namespace()
}

pub fn glue_function<'js>(ctx: &Ctx<'js>, module: &str, name: &str) -> Result<Function<'js>> {
    glue(ctx.clone(), module.into())?.get(name)
}

fn run_script<'js>(ctx: Ctx<'js>, name: String, source: String, may_await: bool) -> Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.promise = may_await;
    options.filename = Some(name);
    ctx.eval_with_options(source, options)
}

fn run_module<'js>(ctx: Ctx<'js>, name: String, source: String) -> Result<Promise<'js>> {
    Ok(declare(&ctx, &name, source)?.eval()?.1)
}

fn run_jobs(ctx: Ctx) -> Result<()> {
    ctx.drain_jobs().map_err(|_| rquickjs::Error::Exception)
}

pub fn add(native: &Object) -> Result<()> {
    native.set("glue", Func::from(glue))?;
    native.set("runScript", Func::from(run_script))?;
    native.set("runModule", Func::from(run_module))?;
    native.set("runJobs", Func::from(run_jobs))
}
