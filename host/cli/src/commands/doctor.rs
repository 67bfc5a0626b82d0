//! `belay doctor`: checks the setup, and goes on past whatever is wrong.

use std::path::Path;

use belay_agent::{Model, ToolMode};
use belay_runtime::checkup::{self, Finding};
use belay_runtime::{Belay, Home, PolicyFile, Runtime};
use serde_json::{Value, json};

use super::Outcome;
use crate::Exit;
use crate::show::{self, CYAN, DIM, GREEN, Printer, RED, inline, paint};

#[derive(clap::Args)]
pub struct Args {
    /// The model profile to test [default: the model that a run would use]
    profile: Option<String>,
}

/// Prints each check as it ends, since the model's may take minutes.
struct Report {
    out: Printer,
    checks: Vec<Value>,
}

impl Report {
    fn add(&mut self, check: &str, finding: Finding) {
        match finding {
            Ok(found) => self.row(check, ("ok", GREEN), &found, None),
            Err(failure) => {
                self.row(check, ("error", RED), &failure.message, failure.suggestion().as_deref())
            }
        }
    }

    fn skip(&mut self, check: &str, why: &str) {
        self.row(check, ("skipped", DIM), why, None);
    }

    fn row(
        &mut self,
        check: &str,
        (status, style): (&str, anstyle::Style),
        message: &str,
        hint: Option<&str>,
    ) {
        self.out.line(&format!("{} {check:<10} {}", paint(style, &format!("{status:<7}")), inline(message)));
        hint.iter()
            .for_each(|hint| self.out.line(&format!("{:19}{} {}", "", paint(CYAN, "hint:"), inline(hint))));
        self.checks.push(json!({"check": check, "status": status, "message": message, "suggestion": hint}));
    }
}

pub async fn doctor(policy: Option<&Path>, args: Args, out: Printer) -> Outcome {
    let mut report = Report { out, checks: Vec::new() };
    check_all(policy, args.profile.as_deref(), &mut report).await;
    let is_well = report.checks.iter().all(|check| check["status"] != "error");
    out.value(&json!({"status": if is_well { "ok" } else { "error" }, "checks": report.checks}));
    Ok(if is_well { Exit::DONE } else { Exit::FAILED })
}

async fn check_all(policy: Option<&Path>, profile: Option<&str>, report: &mut Report) {
    let home = match Home::locate() {
        Ok(home) => home,
        Err(failure) => return report.add("home", Err(failure)),
    };
    report.add("home", checkup::home(&home));
    for finding in checkup::databases(&home) {
        report.add("database", finding);
    }
    let policy = PolicyFile::load(&home, policy);
    let describe = |file: &PolicyFile| {
        format!("{}{}", show::path(&file.path), if file.path.exists() { "" } else { " is not there yet" })
    };
    report.add("policy", policy.as_ref().map(describe).map_err(Clone::clone));
    let config = checkup::config(&home);
    let (has_policy, has_config) = (policy.is_ok(), config.is_ok());
    report.add("config", config);

    // A bad policy need not keep the rest from being checked. No tool is called here.
    let opened = Belay::open(home, policy.or_else(|_| PolicyFile::blank()))
        .and_then(|belay| Ok((belay.lease()?, belay)));
    let (runtime, belay) = match opened {
        Ok(opened) => opened,
        Err(failure) => return report.add("home", Err(failure)),
    };
    super::show_notices(&belay, report.out);
    report.add("journal", checkup::journal(&runtime));
    match checkup::folders(&runtime) {
        _ if !has_policy => report.skip("folder", "the policy cannot be read"),
        none if none.is_empty() => {
            report.skip("folder", "the policy grants none; `belay init` asks for some")
        }
        folders => folders.into_iter().for_each(|finding| report.add("folder", finding)),
    }
    checkup::plugins(&runtime).into_iter().for_each(|finding| report.add("plugin", finding));
    report.add("programs", checkup::confinement(&runtime));
    if has_config {
        check_model(&runtime, profile, report).await;
    } else {
        report.skip("model", "the config cannot be read");
    }
}

async fn check_model(runtime: &Runtime, profile: Option<&str>, report: &mut Report) {
    if runtime.wants_no_model(profile).unwrap_or(false) {
        return report.skip("model", "it is set to `none`");
    }
    let (mut model, why) = match runtime.model(profile).await {
        Ok(found) => found,
        Err(failure) => return report.add("model", Err(failure)),
    };
    let window = model.window().map_or(String::new(), |tokens| format!("; {tokens} tokens"));
    let (name, api) = (model.name(), model.api().name());
    report.add("model", Ok(format!("{name} at {} ({why}; {api}{window})", model.base_url())));
    if let Some(warning) = model.shutdown_warning().await {
        report.out.warning(&warning);
    }
    let finding = checkup::tool_calls(&mut model).await;
    let mode = if model.mode() == ToolMode::Schema { "schema" } else { "native" };
    report.add("tool calls", finding.map(|found| format!("{found} ({mode} mode)")));
    model.take_warnings().iter().for_each(|warning| report.out.warning(warning));
}
