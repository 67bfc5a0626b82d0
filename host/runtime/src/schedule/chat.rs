//! A job's posts to a chat: those that it may make, and the notice that it needs the user.

use belay_policy::{Extras, GrantKey, Standing};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::call::{Call, Nobody, Options};
use crate::failure::{Failure, FailureKind};
use crate::home::Runtime;
use crate::run::Workspace;

/// The approval to post to the webhook `name` unasked.
fn approval(name: &str) -> Standing {
    Standing::Named(GrantKey::named("webhooks").expect("a key of the table"), name.into())
}

/// An approval for each webhook that `extras` grant.
pub(super) fn approvals(extras: &Extras) -> Vec<Standing> {
    extras.webhooks.iter().map(|name| approval(name)).collect()
}

/// The approval for a webhook that a model has named, if its own run has that.
pub(super) fn approval_for_model(workspace: &Workspace, name: &str) -> Result<Standing, Failure> {
    let granted = workspace.grant(&*workspace.runtime().plugin("notify")?)?.extras.webhooks;
    if !granted.iter().any(|own| own == name) {
        let message = format!("there is no webhook `{name}`; there are: {granted:?}");
        return Err(Failure::new(FailureKind::Arguments, message));
    }
    Ok(approval(name))
}

/// How a job's terms name the webhook that it tells.
pub(super) fn describe(name: &str) -> String {
    format!("the webhook {name}")
}

/// Posts the host's own words to the webhook `name`.
pub(crate) async fn notify(runtime: &Runtime, name: &str, text: &str) -> Result<(), Failure> {
    let mut options = Options { standing: vec![approval(name)], ..Options::default() };
    options.standing[0].grant_to(&mut options.extras);
    let plugin = runtime.plugin("notify")?;
    let arguments = json!({"text": text, "webhook": name});
    let mut caller = crate::capability::caller(runtime, &Nobody, options)?;
    match caller.call(Call::new(&plugin, "notify", &arguments, &CancellationToken::new())).await.error {
        Some(failure) => Err(Failure {
            message: format!("{} was not told: {}", describe(name), failure.message),
            ..failure
        }),
        None => Ok(()),
    }
}
