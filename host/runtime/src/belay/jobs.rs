//! Running a job with nobody to ask, and what its user must then be told.

use belay_agent::{Ending, render};
use tokio_util::sync::CancellationToken;

use crate::belay::{Belay, Front, RunEnd, Target, Terms, Wish};
use crate::call::{Options, Receipt, Status};
use crate::failure::{Failure, FailureKind};
use crate::schedule::{self, Attempt, Due, Ended, Saved, Schedules, Task};

/// What a job did.
pub enum Work {
    Call(Box<Receipt>),
    Run(Box<RunEnd>),
}

pub struct JobEnd {
    pub work: Result<Work, Failure>,
    /// What to tell the user, if they are needed.
    pub news: Option<String>,
}

impl Work {
    fn run(&self) -> Option<u64> {
        if let Self::Run(end) = self { Some(end.run) } else { None }
    }

    /// The journal entry that awaits approval.
    fn waits(&self) -> Option<u64> {
        match self {
            Self::Call(receipt) => receipt.change_id().filter(|_| receipt.status == Status::Pending),
            Self::Run(end) => {
                if let Ending::Pending { id } = end.ending {
                    Some(id)
                } else {
                    None
                }
            }
        }
    }

    /// How it ended, and in a sentence, what it did or what it needs.
    fn verdict(&self) -> (Ended, String) {
        let resume = self.run().map(|run| format!("`belay resume r{run}`"));
        if let Some(id) = self.waits() {
            let rest = resume.map(|resume| format!(" and {resume}")).unwrap_or_default();
            return (Ended::Pending, format!("see `belay diff {id}`, then `belay approve {id}`{rest}"));
        }
        let end = match self {
            Self::Call(receipt) => {
                return receipt.error.as_ref().map_or((Ended::Ok, render(&receipt.data)), verdict_of);
            }
            Self::Run(end) => end,
        };
        match &end.ending {
            Ending::Succeeded { summary } | Ending::Unverified { summary } => {
                (Ended::Ok, Attempt::detail_of(end.denial.as_deref(), summary))
            }
            Ending::Unanswered { question } => {
                (Ended::Pending, format!("answer with {}: {question}", resume.unwrap_or_default()))
            }
            Ending::OutOfBudget { limit } => {
                (Ended::Failed, format!("Out of {limit}, before it had finished."))
            }
            _ => end.failure().as_ref().map_or((Ended::Interrupted, "it was stopped".into()), verdict_of),
        }
    }
}

fn verdict_of(failure: &Failure) -> (Ended, String) {
    match failure.kind {
        FailureKind::Cancelled => (Ended::Interrupted, "it was stopped".into()),
        _ => (Ended::Failed, failure.message.clone()),
    }
}

/// What to tell the user of the job's latest entry. Trouble that goes on is told once, and waiting once an hour.
pub fn job_news(schedules: &Schedules, job: u64) -> Option<String> {
    let words = |attempt: &Attempt| match attempt.ended {
        _ if attempt.left_pending() => Some("waits for you"),
        _ if attempt.was_denied() => Some("ran, but was denied something"),
        Ended::Pending => Some("has a question"),
        Ended::Failed => Some("failed"),
        Ended::Missed => Some("was missed"),
        Ended::Interrupted => Some("was interrupted, and is not run again"),
        Ended::Ok | Ended::Running | Ended::Declined => None,
    };
    let hour = |attempt: &Attempt| (attempt.ended == Ended::Pending).then(|| attempt.time.as_second() / 3600);
    let history = schedules.history(Some(job), 200).ok()?;
    let (latest, earlier) = history.split_first()?;
    let news = words(latest)?;
    // Those that were missed along with it are no earlier news.
    let last = earlier.iter().find(|it| it.ended != Ended::Missed || it.time != latest.time);
    if last.is_some_and(|last| words(last) == Some(news) && hour(last) == hour(latest)) {
        None
    } else if latest.left_pending() {
        Some(format!("{news}: {}", latest.detail))
    } else {
        Some(format!("{news}; see `belay schedule history {job}`"))
    }
}

impl Belay {
    /// Runs it under the policy that it was made with, as that is now, and records how it ended.
    pub async fn run_job(
        &self,
        due: Due,
        front: &dyn Front,
        cancel: CancellationToken,
    ) -> Result<JobEnd, Failure> {
        let saved = due.saved.clone();
        let schedules = Schedules::open(self.home())?;
        let work = self.under(&saved.job.policy).work_for(&saved, front, cancel).await;
        let (ended, detail) = work.as_ref().map_or_else(verdict_of, Work::verdict);
        let entries = work.as_ref().map_or([None, None], |work| [work.run(), work.waits()]);
        schedules.end(due, ended, detail.trim(), entries)?;
        Ok(JobEnd { work, news: job_news(&schedules, saved.id) })
    }

    async fn work_for(
        &self,
        saved: &Saved,
        front: &dyn Front,
        cancel: CancellationToken,
    ) -> Result<Work, Failure> {
        let job = &saved.job;
        match &job.task {
            Task::Call { plugin, tool, arguments } => {
                let target = Target::Plugin(self.runtime()?.plugin(plugin)?, tool.clone());
                let options = Options { bundled_only: true, ..saved.options() };
                Ok(Work::Call(self.call(&target, arguments, options, front, &cancel).await?.into()))
            }
            Task::Goal(goal) => {
                let terms =
                    Terms { options: saved.options(), profile: job.profile.clone(), budget: job.budget };
                let wish = Wish { text: goal.clone(), ..Wish::default() };
                Ok(Work::Run(self.run(terms, &wish, front, cancel).await?.into()))
            }
        }
    }

    /// Posts `text` to the chat that the job tells, if it has one.
    pub async fn tell_chat(&self, saved: &Saved, text: &str) -> Result<(), Failure> {
        let Some(name) = &saved.job.notify else { return Ok(()) };
        schedule::notify(&*self.under(&saved.job.policy).runtime()?, name, text).await
    }
}
