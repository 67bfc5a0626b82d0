//! Tries the accounts, for `belay mail check`.

use super::imap::Imap;
use super::server::Office;
use super::smtp;
use crate::failure::Failure;
use crate::home::{MailServer, Runtime, missing_account, no_account};

/// Signs in to each server of that account, or of all. Gives each finding after its account's name.
pub async fn check(
    runtime: &Runtime,
    name: Option<&str>,
) -> Result<Vec<(String, Result<String, Failure>)>, Failure> {
    let (mut accounts, mut findings) = (runtime.mail_accounts()?, Vec::new());
    accounts.retain(|account| name.is_none_or(|name| name == account.name));
    if accounts.is_empty() {
        return Err(name.map_or_else(no_account, missing_account));
    }
    for account in accounts {
        let mut add = |finding| findings.push((account.name.clone(), finding));
        let office = match Office::new(
            runtime,
            account.clone(),
            runtime.policy().policy.defaults.limits.request_timeout,
        ) {
            Ok(office) => office,
            Err(failure) => {
                add(Err(failure));
                continue;
            }
        };
        let reached = |server: &MailServer| match account.secret {
            Some(_) => format!("signed in to {server} as {}", account.user),
            None => format!("reached {server}, with no login"),
        };
        if let Some(server) = &account.smtp {
            add(smtp::check(&office).await.map(|()| reached(server)));
        }
        if let Some(server) = &account.imap {
            add(Imap::open(office).await.map(|_| reached(server)));
        }
    }
    Ok(findings)
}
