//! Notices a model that is going nowhere: a repeated call, a back-and-forth, a tool that keeps failing.

use crate::{Outcome, ToolCall};

/// After this many replies in a row that got nothing done, the run fails.
const STALLS: u32 = 3;

#[derive(Clone, Default)]
pub(crate) struct Guard {
    /// The latest call that acted, and all that were made after it.
    recent: Vec<(ToolCall, Outcome)>,
    /// The last three that acted, oldest first.
    acts: Vec<ToolCall>,
    /// Calls that may have had an effect which nobody can take back.
    interrupted: Vec<ToolCall>,
    pending: Option<ToolCall>,
    /// A tool, and in how many replies in a row it has failed.
    failing: (String, u32),
    has_failed_in_reply: bool,
    /// The tool of the latest call if that was not made, and why.
    refused: Option<(String, String)>,
    was_malformed: bool,
    stalls: u32,
}

fn is_same(one: &ToolCall, other: &ToolCall) -> bool {
    (&one.name, &one.arguments) == (&other.name, &other.arguments)
}

impl Guard {
    /// Why the call must not be made.
    pub fn objection(&self, call: &ToolCall) -> Option<String> {
        let earlier = self.recent.iter().find(|(made, _)| is_same(made, call)).map(|(_, outcome)| *outcome);
        Some(match (earlier, &self.acts[..]) {
            _ if self.interrupted.iter().any(|made| is_same(made, call)) => {
                "this very call was interrupted after it had sent something, so it is never made again. Go on without it.".into()
            }
            _ if self.failing.0 == call.name && self.failing.1 >= 2 && !self.has_failed_in_reply => {
                format!("{} has failed twice in a row. Take another way, ask the user, or finish with done=false.", call.name)
            }
            (Some(Outcome::Acted), _) => "you have just made this very call, and it worked. It was not made again.".into(),
            (Some(Outcome::Looked), _) => "you have made this very call, and nothing has changed since. Use its result.".into(),
            (Some(_), _) => "you have made this very call, and it failed. Change it, or take another way.".into(),
            (None, [first, second, third]) if is_same(first, third) && is_same(second, call) => {
                "you are going back and forth between two calls. Take another way, or finish.".into()
            }
            (None, _) => return None,
        })
    }

    pub fn replied(&mut self) {
        (self.stalls, self.has_failed_in_reply) = (self.stalls + 1, false);
    }

    pub fn answered(&mut self, call: &ToolCall, outcome: Outcome, text: &str) {
        match outcome {
            Outcome::Refused | Outcome::Malformed => {
                self.was_malformed = outcome == Outcome::Malformed;
                return self.refused = Some((call.name.clone(), text.into()));
            }
            Outcome::Pending(_) => self.pending = Some(call.clone()),
            Outcome::NotMade => return self.stalls = 0,
            Outcome::Conflict => self.recent.clear(),
            Outcome::Interrupted => self.interrupted.push(call.clone()),
            Outcome::Acted => {
                self.recent.clear();
                self.acts.push(call.clone());
                self.acts.drain(..self.acts.len().saturating_sub(3));
            }
            _ => {}
        }
        let earlier = if self.failing.0 == call.name { self.failing.1 } else { 0 };
        let has_failed = matches!(outcome, Outcome::Failed | Outcome::Retryable | Outcome::Conflict);
        let is_counted = std::mem::replace(&mut self.has_failed_in_reply, has_failed) && earlier > 0;
        self.failing = (call.name.clone(), if has_failed { earlier + u32::from(!is_counted) } else { 0 });
        (self.stalls, self.refused) = (0, None);
        self.recent.extend((outcome != Outcome::Conflict).then(|| (call.clone(), outcome)));
    }

    /// The user has approved the call that was waiting.
    pub fn approved(&mut self) {
        self.pending.take().into_iter().for_each(|call| self.answered(&call, Outcome::Acted, ""));
    }

    /// The results are no longer in the context, so asking again is fair.
    pub fn forget_looks(&mut self) {
        self.recent.retain(|(_, outcome)| *outcome != Outcome::Looked);
    }

    /// The user has spoken, and may have changed anything.
    pub fn start_afresh(&mut self) {
        *self = Self {
            interrupted: std::mem::take(&mut self.interrupted),
            pending: self.pending.take(),
            ..Self::default()
        };
    }

    /// After a restart, what failed may work, and what was read may have changed.
    pub fn keep_only_acts(&mut self) {
        self.recent.retain(|(_, outcome)| *outcome == Outcome::Acted);
        (self.failing, self.refused, self.stalls) = Default::default();
    }

    pub fn has_just_acted(&self) -> bool {
        self.recent.last().is_some_and(|(_, outcome)| *outcome == Outcome::Acted)
    }

    /// Tools that the next reply should not be able to name.
    pub fn ruled_out(&self) -> impl Iterator<Item = &String> {
        let failing = (self.failing.1 >= 2).then_some(&self.failing.0);
        self.refused.iter().filter(|_| !self.was_malformed).map(|(name, _)| name).chain(failing)
    }

    pub fn is_last_chance(&self) -> bool {
        self.stalls + 1 >= STALLS && !self.was_malformed
    }

    /// The latest refusal, once there have been too many.
    pub fn stuck_on(&self) -> Option<&(String, String)> {
        self.refused.as_ref().filter(|_| self.stalls >= STALLS)
    }
}
