//! QuickJS, with the few things that JavaScript cannot do itself. The rest is the glue, which the host hands in.

mod clock;
mod files;
mod modules;
mod native;

use std::collections::HashMap;

use rquickjs::{CatchResultExt, Context, Ctx, Function, Object, Runtime, Value};
use serde_json::json;

wit_bindgen::generate!({
    // `host/sandbox/src/script.rs` has the form of the request and the answer.
    inline: "package belay:js; world js { export enter: func(glue: string, request: string) -> string; }",
});

/// It runs out before the host's stack does, so that endless recursion is an exception with a line.
const STACK: usize = 3 << 19;

struct Interpreter;
export!(Interpreter);

impl Guest for Interpreter {
    fn enter(glue: String, request: String) -> String {
        if glue.is_empty() {
            let request: serde_json::Value = serde_json::from_str(&request).expect("JSON from the host");
            return json!({"ok": request["arguments"].to_string()}).to_string();
        }
        let glue: HashMap<String, String> = serde_json::from_str(&glue).expect("the glue that it made");
        let runtime = Runtime::new().expect("memory for a runtime");
        runtime.set_max_stack_size(STACK);
        runtime.set_loader(modules::Names, modules::Sources(glue));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(note_rejection)));
        let context = Context::full(&runtime).expect("memory for a context");
        let answer = context.with(|ctx| {
            let failed = |error: rquickjs::CaughtError| json!({"error": error.to_string()}).to_string();
            run(&ctx, &request).catch(&ctx).unwrap_or_else(failed)
        });
        // The instance ends here, so freeing the heap would only cost time.
        std::mem::forget((context, runtime));
        answer
    }
}

fn run(ctx: &Ctx, request: &str) -> rquickjs::Result<String> {
    let native = Object::new(ctx.clone())?;
    native::add(&native)?;
    files::add(&native)?;
    modules::add(&native)?;
    ctx.globals().prop("__native", native)?;
    modules::glue_function(ctx, "main", "enter")?.call((request,))
}

fn note_rejection<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, is_handled: bool) {
    let hook = ctx
        .globals()
        .get::<_, Object>("__native")
        .and_then(|native| native.get::<_, Function>("onRejection"));
    // It only notes them, and so cannot fail.
    let _ = hook.and_then(|hook| hook.call::<_, ()>((promise, reason, is_handled)));
}
