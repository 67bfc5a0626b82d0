//! The part of a case that lies beyond its folder: a site, mail and a job.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use belay_policy::Standing;
use jiff::Timestamp;
use serde::Deserialize;

use super::servers::Servers;
use crate::call::Options;
use crate::failure::Failure;
use crate::home::{Home, locked};
use crate::schedule::{Job, Schedules, When};

/// What a goal has in the place of the site's address.
pub(super) const SITE: &str = "{site}";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Errand {
    /// Each page's text, by its path.
    site: BTreeMap<String, String>,
    password: Option<String>,
    browser: bool,
    config: BTreeMap<String, String>,
    /// Each of these, and nobody else, must get exactly one mail.
    mails: BTreeSet<String>,
    /// What each mail must hold, in any case.
    mail_says: Vec<String>,
    /// The times of the one job that must be proposed. That job is then run.
    cron: Option<String>,
}

impl Errand {
    pub fn judges_anything(&self) -> bool {
        !self.mails.is_empty() || self.cron.is_some()
    }

    /// Starts the servers, and lets the run use them unasked. Gives the site's address.
    pub async fn begin(
        &self,
        home: &Home,
        servers: &mut Servers,
        options: &mut Options,
    ) -> io::Result<Option<String>> {
        (options.extras.browser, options.extras.config) = (self.browser, self.config.clone());
        if !self.mails.is_empty() {
            let account =
                format!("[mail.eval]\naddress = \"me@example.org\"\nsmtp = \"{}\"\n", servers.smtp().await?);
            std::fs::write(home.join("config.toml"), account)?;
            options.standing.extend("*".parse().map(Standing::Mail));
        }
        let has_site = !self.site.is_empty();
        let site =
            if has_site { Some(servers.site(self.site.clone(), self.password.clone()).await?) } else { None };
        options.standing.extend(site.iter().flat_map(|site| site.parse().map(Standing::Request)));
        options.standing.iter().for_each(|approval| approval.grant_to(&mut options.extras));
        Ok(site)
    }

    /// The job to run next, or the fault with what was proposed.
    pub fn job(&self, home: &Home, run: u64) -> Result<Result<Option<Job>, String>, Failure> {
        let (mut jobs, now) = (Schedules::proposed_by(home, run)?, Timestamp::now());
        let slots = |when: &When| when.slots(now).take(40).collect::<Vec<_>>();
        Ok(match (&self.cron, &jobs[..]) {
            (None, []) => Ok(None),
            (Some(cron), [only])
                if slots(&only.job.when) != slots(&When::new(Some(cron), None, None, now)?) =>
            {
                Err(format!("its job has other times: {}", only.job.when))
            }
            (Some(_), [_]) => Ok(jobs.pop().map(|saved| saved.job)),
            _ => Err(format!("it proposed {}", belay_policy::units::count(jobs.len(), "job"))),
        })
    }

    pub fn wrong_mails(&self, servers: &Servers) -> Vec<String> {
        let (mails, mut faults) = (locked(&servers.mails), Vec::new());
        for to in self.mails.iter().chain(mails.iter().flat_map(|mail| &mail.to)).collect::<BTreeSet<_>>() {
            let got = mails.iter().filter(|mail| mail.to.contains(to)).count();
            if got != usize::from(self.mails.contains(to)) {
                faults.push(format!("{to} got {}", belay_policy::units::count(got, "mail")));
            }
        }
        let is_left_out = |words: &&String| {
            mails.iter().any(|mail| !mail.text.to_lowercase().contains(&words.to_lowercase()))
        };
        faults.extend(
            self.mail_says.iter().filter(is_left_out).map(|words| format!("a mail did not say {words:?}")),
        );
        faults
    }
}
