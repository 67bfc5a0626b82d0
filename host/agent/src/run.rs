//! The loop: ask the model, take the step that it names, save it, and repeat.

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    Message, Model, ModelError, Request, ToolCall, ToolSpec, Transcript, TranscriptError, prompt, shorten,
};

pub const DEFAULT_STEPS: u32 = 12;

pub struct ToolResult {
    /// What the model is told.
    pub text: String,
    /// The call's change awaits approval, and later steps could not build on it.
    pub pending: bool,
    /// The call changed something, so making it again would not be harmless.
    pub acted: bool,
}

pub trait Tools {
    fn offered(&self) -> Vec<ToolSpec>;
    /// Where the model is working: its folders, and today's date.
    fn setting(&self) -> String;
    fn call(
        &mut self,
        name: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> impl Future<Output = ToolResult>;
}

pub trait Person {
    /// Part of the model's words, as they arrive.
    fn hear(&self, text: &str);
    /// `None` if nobody is there to answer.
    fn ask(&self, question: &str) -> Option<String>;
}

#[derive(Debug)]
pub enum Ending {
    /// The model says that the goal is met.
    Finished(String),
    /// The model says that it is not.
    GaveUp(String),
    OutOfSteps,
    Unanswered(String),
    Pending,
    Stopped,
    ModelFailed(ModelError),
}

impl Ending {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Finished(_) => "finished",
            Self::GaveUp(_) => "gave_up",
            Self::OutOfSteps => "out_of_steps",
            Self::Unanswered(_) => "unanswered",
            Self::Pending => "pending",
            Self::Stopped => "stopped",
            Self::ModelFailed(_) => "model_failed",
        }
    }
}

pub struct Agent<'a, M, T> {
    pub model: &'a mut M,
    pub tools: &'a mut T,
    pub person: &'a dyn Person,
    pub transcript: &'a Transcript,
    /// From [`Transcript::start`].
    pub run: u64,
    /// The conversation so far, which the run adds to.
    pub messages: &'a mut Vec<Message>,
    pub max_steps: u32,
    pub cancel: CancellationToken,
}

/// The latest tool call, if it changed something, and whether the model has just asked for it again.
#[derive(Default)]
struct Last {
    call: Option<ToolCall>,
    repeated: bool,
}

impl<M: Model, T: Tools> Agent<'_, M, T> {
    pub async fn work(mut self, goal: &str) -> Result<Ending, TranscriptError> {
        let ending = self.steps(goal).await?;
        self.transcript.end(self.run, ending.name())?;
        Ok(ending)
    }

    async fn steps(&mut self, goal: &str) -> Result<Ending, TranscriptError> {
        let instructions = prompt::instructions(&self.tools.setting());
        let tools = [self.tools.offered(), prompt::verbs().into()].concat();
        self.save(Message::User { text: goal.into() })?;

        let mut last = Last::default();
        for steps_left in (0..self.max_steps).rev() {
            let withheld = last.call.as_ref().filter(|_| last.repeated).map(|call| call.name.clone());
            let withheld = withheld.as_slice();
            let request =
                Request { instructions: &instructions, tools: &tools, withheld, messages: self.messages };
            let mut hear = |text: &str| self.person.hear(text);
            let reply = match self.cancel.run_until_cancelled(self.model.reply(&request, &mut hear)).await {
                Some(Ok(reply)) => reply,
                Some(Err(error)) => return Ok(Ending::ModelFailed(error)),
                None => return Ok(Ending::Stopped),
            };
            self.save(Message::Model(reply.clone()))?;
            if reply.calls.is_empty() {
                return Ok(Ending::Finished(reply.text));
            }

            let mut ending = None;
            for (index, call) in reply.calls.iter().enumerate() {
                let mut text = match ending {
                    Some(_) => "This call was not made.".into(),
                    None => self.take(call, reply.calls.len() == 1, &mut last, &mut ending).await,
                };
                if index + 1 == reply.calls.len() && ending.is_none() {
                    let warning = if steps_left == 1 { prompt::LAST_STEP } else { "" };
                    text = format!(
                        "{}\n\n{}\n{warning}",
                        text.trim_end(),
                        prompt::reminder(goal, last.call.is_some())
                    )
                    .trim_end()
                    .into();
                }
                self.save(Message::Result { call: call.id.clone(), text })?;
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
        Ok(Ending::OutOfSteps)
    }

    /// Makes one call, and returns what the model is told of it.
    async fn take(
        &mut self,
        call: &ToolCall,
        is_alone: bool,
        last: &mut Last,
        ending: &mut Option<Ending>,
    ) -> String {
        let text = |key: &str| call.arguments[key].as_str().unwrap_or_default().to_owned();
        last.repeated = last
            .call
            .as_ref()
            .is_some_and(|last| (&last.name, &last.arguments) == (&call.name, &call.arguments));
        if let Some(fault) = &call.fault {
            format!("error: {fault}")
        } else if last.repeated {
            prompt::REPEATED.into()
        } else if call.name == prompt::FINISH && !is_alone {
            "error: read the results of the other calls first, then call finish alone".into()
        } else if call.name == prompt::FINISH {
            let gave_up = call.arguments["done"] == false || call.arguments["done"] == "false";
            self.person.hear(&text("summary"));
            *ending = Some(if gave_up { Ending::GaveUp } else { Ending::Finished }(text("summary")));
            "ok".into()
        } else if call.name == prompt::ASK && text("question").is_empty() {
            "error: `question` is missing".into()
        } else if call.name == prompt::ASK {
            let answer = self.person.ask(&text("question"));
            *ending = answer.is_none().then(|| Ending::Unanswered(text("question")));
            answer.map_or("There was no answer.".into(), |answer| format!("The user says: {answer}"))
        } else {
            let result = self.tools.call(&call.name, &call.arguments, &self.cancel).await;
            last.call = result.acted.then(|| call.clone());
            *ending = if result.pending {
                Some(Ending::Pending)
            } else {
                self.cancel.is_cancelled().then_some(Ending::Stopped)
            };
            shorten(&result.text)
        }
    }

    fn save(&mut self, message: Message) -> Result<(), TranscriptError> {
        self.transcript.add(self.run, &message)?;
        self.messages.push(message);
        Ok(())
    }
}
