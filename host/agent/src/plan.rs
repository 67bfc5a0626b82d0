//! The model's plan. Steps are only added to it: one that fails stays, and others follow it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Check;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub steps: Vec<PlanStep>,
    pub constraints: Vec<String>,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    pub action: String,
    pub reason: String,
    pub progress: Progress,
    /// What it found, or why it failed.
    pub finding: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Open,
    Done,
    Failed,
}

impl Plan {
    pub fn left(&self) -> impl Iterator<Item = &PlanStep> {
        self.steps.iter().filter(|step| step.progress == Progress::Open)
    }

    /// Closes the current step, if there is one, and gives the place after it.
    pub(crate) fn close(&mut self, progress: Progress, finding: &str) -> Option<usize> {
        let at = self.steps.iter().position(|step| step.progress == Progress::Open)?;
        (self.steps[at].progress, self.steps[at].finding) = (progress, finding.into());
        Some(at + 1)
    }

    /// Puts actions, each with its reason, in place of the current step, or with none at the end. A model
    /// may send its whole plan again, so what is there already is passed over. False if nothing is new.
    pub(crate) fn revise(&mut self, mut actions: Vec<(String, String)>, why: &str) -> bool {
        let is_same = |step: &PlanStep, action: &str| {
            step.progress != Progress::Failed && step.action.eq_ignore_ascii_case(action)
        };
        let keeps_current =
            self.left().next().is_some_and(|step| actions.iter().any(|(action, _)| is_same(step, action)));
        actions
            .retain(|(action, _)| !action.is_empty() && !self.steps.iter().any(|step| is_same(step, action)));
        if actions.is_empty() {
            return false;
        }
        let at =
            if keeps_current { None } else { self.close(Progress::Failed, why) }.unwrap_or(self.steps.len());
        let step =
            |(action, reason)| PlanStep { action, reason, progress: Progress::Open, finding: String::new() };
        self.steps.splice(at..at, actions.into_iter().map(step));
        true
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (step, number) in self.steps.iter().zip(1..) {
            let mark = match step.progress {
                Progress::Open => "",
                Progress::Done => "[done] ",
                Progress::Failed => "[dropped] ",
            };
            write!(out, "{number}. {mark}{}", step.action)?;
            match (step.reason.as_str(), step.finding.as_str()) {
                ("", "") => writeln!(out),
                (reason, "") => writeln!(out, " ({reason})"),
                (_, finding) => writeln!(out, ": {finding}"),
            }?;
        }
        self.constraints.iter().try_for_each(|constraint| writeln!(out, "Constraint: {constraint}"))?;
        self.checks.iter().try_for_each(|check| writeln!(out, "Check: {check}"))
    }
}
