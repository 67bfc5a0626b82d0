//! `plugin test`: makes a plugin's example calls in the sandbox, each on a scratch folder.

use std::fs;
use std::path::{Component, Path};

use belay_policy::{Confirm, Mode, Policy};
use belay_sandbox::Example;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::call::{Call, Options, Receipt, Status, User};
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind};
use crate::home::{Folder, Home, PolicyFile, Runtime, Secrets};

/// Makes one example's call. Gives its receipt, and what is wrong with it, which is nothing if the example holds.
///
/// The call has `/work`, what `options` grant, and a journal and a state of its own.
pub async fn try_example(
    users: &Runtime,
    plugin: &Plugin,
    example: &Example,
    user: &dyn User,
    mut options: Options,
    cancel: &CancellationToken,
) -> Result<(Receipt, Vec<String>), Failure> {
    let scratch = tempfile::Builder::new()
        .prefix("belay-test-")
        .tempdir()
        .map_err(|error| Failure::io(&std::env::temp_dir(), &error))?;
    let work = scratch.path().join("work");
    let home = Home::at(&scratch.path().join("home"))?;
    fs::create_dir(&work).map_err(|error| Failure::io(&work, &error))?;
    let is_inside =
        |name: &&String| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    if let Some(name) = example.files.keys().chain(example.changes.keys()).find(|name| !is_inside(name)) {
        let message = format!("an example of {} names `{name}`, which is not inside /work", example.tool);
        return Err(
            Failure::new(FailureKind::Plugin, message).hint("write a relative path, such as notes/a.txt")
        );
    }
    for (name, text) in &example.files {
        let path = work.join(name);
        let written =
            fs::create_dir_all(path.parent().unwrap_or(&work)).and_then(|()| fs::write(&path, text));
        written.map_err(|error| Failure::io(&path, &error))?;
    }

    let mut policy = PolicyFile::read(users.policy().path.clone())?;
    // The user's limits and rule for sends hold, but neither their grants nor their rules for files.
    policy.is_fixed = true;
    policy.policy.plugins.clear();
    // A ceiling knows nothing of the scratch folder, which is all that the call has unless it is given a host.
    policy.ceilings.retain(|_| !options.extras.net.is_empty());
    let usual = Policy::parse(&[]).map(|default| default.confirm).unwrap_or_default();
    policy.policy.confirm = Confirm { send: policy.policy.confirm.send, ..usual };
    let mut runtime = Runtime::open(home, Ok(policy))?;
    runtime.cache = users.cache.clone();
    runtime.secrets = Secrets::load(&users.home)?;
    options.folders.insert(0, Folder { path: work.clone(), guest: None, mode: Mode::Write });
    let mut caller = crate::capability::caller(&runtime, user, Options { yes: true, ..options })?;
    let receipt = caller.call(Call::new(plugin, &example.tool, &example.args.clone().into(), cancel)).await;
    let faults = match (&receipt.error, &example.error) {
        (Some(failure), Some(words)) if failure.message.contains(words) => Vec::new(),
        (Some(failure), Some(words)) => {
            vec![format!("it should fail with {words:?}, but said: {}", failure.message)]
        }
        (Some(failure), None) => {
            [format!("it failed: {}", failure.message)].into_iter().chain(failure.suggestion()).collect()
        }
        (None, Some(words)) => vec![format!("it should fail with {words:?}, but returned {}", receipt.data)],
        (None, None) if receipt.status == Status::Pending => {
            vec!["it wants to send, which --yes=all allows".into()]
        }
        (None, None) => {
            let wrong = example.result.iter().filter(|wanted| !fits(wanted, &receipt.data));
            let wrong =
                wrong.map(|wanted| format!("it should return {wanted}, but returned {}", receipt.data));
            wrong.chain(wrong_changes(example, &receipt, &work)).collect()
        }
    };
    Ok((receipt, faults))
}

fn fits(wanted: &Value, found: &Value) -> bool {
    match (wanted, found) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .all(|(key, field)| fits(field, found.get(key).unwrap_or(&found[key.replace('-', "_")]))),
        (Value::Array(wanted), Value::Array(found)) => {
            wanted.len() == found.len() && wanted.iter().zip(found).all(|(a, b)| fits(a, b))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => wanted == found,
    }
}

fn wrong_changes(example: &Example, receipt: &Receipt, work: &Path) -> Vec<String> {
    let files = receipt
        .change
        .iter()
        .flat_map(|change| &change.files)
        .filter(|file| !file.folder || file.to.is_some());
    let changed = files
        .flat_map(|file| [&file.path].into_iter().chain(&file.to))
        .filter_map(|path| path.strip_prefix("/work/"));
    let is_listed = |path: &str| {
        example
            .changes
            .keys()
            .any(|name| Path::new(name).starts_with(path) || Path::new(path).starts_with(name))
    };
    let mut wrong: Vec<_> = changed
        .filter(|path| !is_listed(path))
        .map(|path| format!("it changed {path}, which is not in `changes`"))
        .collect();
    for (name, wanted) in &example.changes {
        let path = work.join(name);
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        match (wanted, path.symlink_metadata().is_ok()) {
            (Value::Bool(false), true) => wrong.push(format!("{name} should be gone")),
            (Value::Bool(false), false) | (Value::Bool(true), true) => {}
            (_, false) => wrong.push(format!("{name} should be there")),
            (_, true) if *wanted == text => {}
            (_, true) => wrong.push(format!("{name} should hold {wanted}, but holds {text:?}")),
        }
    }
    wrong
}
