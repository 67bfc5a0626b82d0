//! The loop's own verbs, which touch nothing of the user's.

use serde_json::{Value, json};

use super::{Agent, Going, Loop};
use crate::check::FORMS;
use crate::shelf::words;
use crate::{
    Cause, Check, Ending, Message, Model, Outcome, Progress, Step, Test, ToolCall, ToolResult, ToolSpec,
    Tools, brief,
};

const PLAN: &str = "plan";
pub(crate) const STEP_DONE: &str = "step_done";
const READ_RESULT: &str = "read_result";
const HELP: &str = "help";
const USE_SKILL: &str = "use_skill";
const ASK: &str = "ask_user";
const FINISH: &str = "finish";

/// A model may say this many times that it has finished, while a check fails.
const FINISHES: u32 = 3;
const MOST_STEPS: usize = 20;

pub fn is_verb(name: &str) -> bool {
    [READ_RESULT, HELP, USE_SKILL, ASK].contains(&name) || may_repeat(name)
}

/// Their results hold nothing but the model's own words and the loop's.
pub(crate) fn is_silent(name: &str) -> bool {
    name == ASK || may_repeat(name)
}

/// These judge for themselves whether a second call makes sense.
pub(super) fn may_repeat(name: &str) -> bool {
    [PLAN, STEP_DONE, FINISH].contains(&name)
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn specs() -> [ToolSpec; 7] {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
    let texts = json!({"type": "array", "items": text});
    let steps = json!({"type": "array", "items": object(json!({"do": text, "why": text}), &["do", "why"])});
    let verb = |name: &str, description: &str, properties, required| ToolSpec {
        name: name.into(),
        description: description.into(),
        schema: object(properties, &[required]),
    };
    let plan = format!(
        "Writes a short plan. If a step fails, call it again with what failed and the steps to take in its place. \
         Checks say what must be so at the end, by full paths: {FORMS}."
    );
    [
        verb(
            PLAN,
            &plan,
            json!({"steps": steps, "constraints": texts, "checks": texts, "failed": text}),
            "steps",
        ),
        verb(
            STEP_DONE,
            "Marks the plan's current step as done, with what it found.",
            json!({"finding": text}),
            "finding",
        ),
        verb(
            READ_RESULT,
            "Reads part of an earlier result that was cut.",
            json!({"id": number, "start_line": number, "end_line": number, "skip_bytes": number}),
            "id",
        ),
        verb(
            HELP,
            "Finds more tools than those you see, by words for what they do.",
            json!({"query": text}),
            "query",
        ),
        verb(
            USE_SKILL,
            "Gives a skill's instructions, or another file of it.",
            json!({"name": text, "file": text}),
            "name",
        ),
        verb(
            ASK,
            "Asks the user a question. Use it only when you cannot go on without the answer.",
            json!({"question": text}),
            "question",
        ),
        verb(
            FINISH,
            "Ends the work, with your answer or a short summary. Set done to false if the goal could not be met.",
            json!({"summary": text, "done": {"type": "boolean"}}),
            "summary",
        ),
    ]
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn told(text: Result<String, String>) -> ToolResult {
    text.map_or_else(ToolResult::malformed, |text| ToolResult::new(Outcome::Looked, text))
}

impl<M: Model, T: Tools> Loop<'_, M, T> {
    pub(super) fn choose_tools(&mut self) {
        let (tools, has_more) =
            self.shelf.choose(&crate::prompt::goal(&self.agent.state.goal), &self.agent.state.found);
        let has_skills = self.agent.tools.has_skills();
        let is_of_use =
            |verb: &ToolSpec| (has_more || verb.name != HELP) && (has_skills || verb.name != USE_SKILL);
        self.offered = tools.into_iter().chain(specs().into_iter().filter(is_of_use)).collect();
    }

    /// Tools that make no sense at this step. They stay in the prompt, which a server has cached.
    pub(super) fn withheld(&self) -> Vec<String> {
        let state = &self.agent.state;
        let is_out = |name: &&String| match name.as_str() {
            FINISH => false,
            ASK => state.guard.ruled_out().any(|out| out == ASK),
            _ if state.guard.is_last_chance() || state.guard.ruled_out().any(|out| out == *name) => true,
            STEP_DONE => state.plan.left().next().is_none(),
            READ_RESULT => !state.has_cut,
            // A small model would save things in place of doing them.
            crate::memory::REMEMBER => crate::memory::filter::lasting(&state.said).next().is_none(),
            crate::SCHEDULE if !state.said.iter().any(|said| crate::tools::may_name_a_time(said)) => true,
            name => !state.is_approved && !is_verb(name) && !self.is_read_only(name),
        };
        self.offered.iter().map(|tool| &tool.name).filter(is_out).cloned().collect()
    }

    pub(super) async fn take_verb(&mut self, ToolCall { name, arguments, .. }: &ToolCall) -> Going {
        let text = |key: &str| text_of(&arguments[key]);
        let result = match name.as_str() {
            PLAN => return self.plan(arguments),
            STEP_DONE => return self.step_done(text("finding")).await,
            ASK => return self.ask(text("question")),
            FINISH => return self.finish(text("summary"), arguments["done"] != false).await,
            READ_RESULT => self.read_result(arguments)?,
            HELP => self.help(text("query"))?,
            _ => told(self.agent.tools.skill(text("name"), arguments["file"].as_str())),
        };
        Ok(self.answer(result)?)
    }

    fn plan(&mut self, arguments: &Value) -> Going {
        let action =
            |step: &Value| (text_of(step.get("do").unwrap_or(step)).into(), text_of(&step["why"]).into());
        let (mut plan, actions): (_, Vec<_>) =
            (self.agent.state.plan.clone(), items(&arguments["steps"]).map(action).collect());
        // A check can never be taken back, so one that only reads like a sentence must not get in.
        let check = |line| match text_of(line).parse::<Check>()? {
            check if check.test == Test::Passes => Err("only the user can make a command a check".into()),
            check if check.path.starts_with('/') => Ok(check),
            check => Err(format!("a check starts with a file's full path, and `{}` is none", check.path)),
        };
        let checks = match items(&arguments["checks"]).map(check).collect() {
            Ok(_) if actions.len() > MOST_STEPS => Err(format!("a plan has at most {MOST_STEPS} steps")),
            checks => checks,
        };
        let checks: Vec<Check> = match checks {
            Ok(checks) => checks,
            Err(why) => return Ok(self.answer(ToolResult::malformed(why))?),
        };
        if !plan.revise(actions, text_of(&arguments["failed"])) {
            return Ok(
                self.answer(ToolResult::refused("that adds no step to the plan. Take the current one."))?
            );
        }
        // Neither can be taken back, or a model could pass by lowering the bar.
        let is_new = |check: &Check| !self.agent.state.plan.checks.contains(check);
        plan.checks.extend(checks.into_iter().filter(is_new));
        let constraints = items(&arguments["constraints"]).map(|constraint| text_of(constraint).to_owned());
        plan.constraints.extend(constraints.filter(|text| !self.agent.state.plan.constraints.contains(text)));

        self.agent.transcript.commit()?;
        let answer = if self.agent.state.goal.needs_plan {
            self.agent.person.approve_plan(&plan)
        } else {
            Some(Ok(()))
        };
        let result = match &answer {
            Some(Ok(())) => ToolResult::new(Outcome::Looked, format!("The plan is:\n{plan}")),
            Some(Err(why)) => {
                ToolResult::new(Outcome::NotMade, format!("The user declined that plan, and says: {why}"))
            }
            None => ToolResult::new(Outcome::NotMade, "The plan waits for the user."),
        };
        self.save(Step::Plan { plan, is_approved: answer == Some(Ok(())) })?;
        self.answer(result)?;
        answer.map(drop).ok_or(Ending::Planned.into())
    }

    async fn step_done(&mut self, finding: &str) -> Going {
        let mut plan = self.agent.state.plan.clone();
        if plan.close(Progress::Done, finding).is_none() {
            return Ok(self.answer(ToolResult::refused("no step of a plan is open"))?);
        }
        self.save(Step::Plan { plan, is_approved: true })?;
        self.answer(ToolResult::new(Outcome::Looked, "Noted."))?;
        self.end_phase().await
    }

    fn read_result(&mut self, arguments: &Value) -> Going<ToolResult> {
        let number = |key: &str, default| arguments[key].as_u64().map_or(default, |number| number as usize);
        let Some(earlier) = self.agent.transcript.result(self.agent.state, number("id", 0))? else {
            return Ok(ToolResult::malformed("no result has that id; a result that was cut gives its own"));
        };
        let range = (number("start_line", 1), number("end_line", usize::MAX), number("skip_bytes", 0));
        let part = brief::range(&earlier.in_full(), range, self.result_size());
        Ok(ToolResult { sources: earlier.sources, ..told(part) })
    }

    fn help(&mut self, query: &str) -> Going<ToolResult> {
        let found: Vec<_> = self.shelf.search(query).into_iter().take(5).map(|offer| &offer.spec).collect();
        let line = |tool: &&ToolSpec| {
            format!("{}: {}\n", tool.name, tool.description.lines().next().unwrap_or_default())
        };
        let (lines, tools) = (
            found.iter().map(line).collect::<String>(),
            found.iter().map(|tool| tool.name.clone()).collect(),
        );
        self.save(Step::Found { tools })?;
        self.choose_tools();
        let text = if lines.is_empty() {
            "No tool has those words.".into()
        } else {
            format!("You can now call:\n{lines}")
        };
        Ok(ToolResult::new(Outcome::Looked, text))
    }

    /// Puts a worker's report to the user, where its role says so. Only their words let the run go on.
    pub(super) fn pass_checkpoint(&mut self) -> Going {
        let question = self.agent.state.question.clone();
        if !question.is_empty() {
            self.leave_unmade()?;
            self.agent.transcript.commit()?;
            let text = self.agent.person.ask(&question).ok_or(Ending::Unanswered { question })?;
            self.save(Step::User { text })?;
        }
        if self.agent.state.is_halted {
            self.agent.person.warn("you said no, so the run goes on only once you say how");
            return Err(Ending::Stopped.into());
        }
        Ok(())
    }

    fn ask(&mut self, question: &str) -> Going {
        if question.is_empty() {
            return Ok(self.answer(ToolResult::malformed("`question` is missing"))?);
        }
        let state = &self.agent.state;
        if state.goal.text.contains('?')
            && !state.made.is_empty()
            && words(question).len() > 2
            && words(question).is_subset(&words(&state.goal.text))
        {
            return Ok(
                self.answer(ToolResult::refused("that is what the user asked you. Answer it: call finish."))?
            );
        }
        self.agent.transcript.commit()?;
        let answer = self.agent.person.ask(question);
        self.answer(ToolResult::new(Outcome::NotMade, "The user was asked."))?;
        // The other calls were written without the answer.
        self.leave_unmade()?;
        match answer {
            Some(text) => Ok(self.save(Step::User { text })?),
            None => Err(Ending::Unanswered { question: question.into() }.into()),
        }
    }

    async fn finish(&mut self, summary: &str, is_done: bool) -> Going {
        let state = &self.agent.state;
        if state.open.len() > 1 || !matches!(state.messages.last(), Some(Message::Model(_))) {
            return Ok(self.answer(ToolResult::refused(
                "read the results of the other calls first, then call finish alone",
            ))?);
        }
        let gave_up =
            || Ending::failed(Cause::GaveUp, summary, "see to what it says, or put the goal another way");
        match if is_done { self.judge(summary).await? } else { Ok(gave_up()) } {
            Ok(ending) => {
                self.agent.person.hear(if ending.is_finished() { summary } else { "" });
                self.answer(ToolResult::new(Outcome::Looked, ""))?;
                Err(ending.into())
            }
            Err(failures) => Ok(self.answer(ToolResult::new(Outcome::Failed, failures))?),
        }
    }

    /// With native tool calls, a reply that has none is a finish.
    pub(super) async fn judge_closing(&mut self) -> Going {
        let Some(summary) = self.agent.state.closing.clone() else { return Ok(()) };
        match self.judge(&summary).await? {
            Ok(ending) => Err(ending.into()),
            Err(text) => Ok(self.save(Step::Note { text })?),
        }
    }

    /// How the run ends, or what the model must hear if it is to go on.
    async fn judge(&mut self, summary: &str) -> Going<Result<Ending, String>> {
        let (Agent { state, tools, transcript, cancel, .. }, summary) = (&mut self.agent, summary.to_owned());
        let (users, mut verdicts) = (state.goal.checks.iter().map(|check| (check, true)), Vec::new());
        for (check, is_users) in users.chain(state.plan.checks.iter().map(|check| (check, false))) {
            // A command may take minutes.
            transcript.commit()?;
            verdicts.push((check.clone(), tools.judge(check, is_users, cancel).await.err()));
            if cancel.is_cancelled() {
                return Err(Ending::Stopped.into());
            }
        }
        if verdicts.is_empty() {
            return Ok(Ok(Ending::Unverified { summary }));
        }
        let failure = |(check, failure): &(Check, Option<String>)| {
            Some(format!("\n  {check}, but {}", failure.as_ref()?))
        };
        let failures: String = verdicts.iter().filter_map(failure).collect();
        self.save(Step::Checked { verdicts })?;
        Ok(if failures.is_empty() {
            Ok(Ending::Succeeded { summary })
        } else if self.agent.state.failed_checks < FINISHES {
            Err(format!("error: the goal is not met yet. It must be that:{failures}"))
        } else {
            let message = format!("the model says that it has finished, but it must be that:{failures}");
            Ok(Ending::failed(
                Cause::Checks,
                message,
                "`belay diff` shows what it did, and `belay undo` takes that back",
            ))
        })
    }
}
