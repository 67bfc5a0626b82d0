//! Where an account's servers are, what it takes to reach them, and the words for not reaching them.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::time::Duration;

use belay_policy::SettingsError;
use belay_policy::document::Setting;
use tokio::net::TcpStream;
use url::Url;

use super::Account;
use crate::net::root_cause;
use crate::settings::Config;
use crate::{Failure, FailureKind, Runtime};

/// In bytes a second: the slowest line that a large mail is given time for.
const SLOWEST: u64 = 50_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Security {
    Tls,
    StartTls,
    Plain,
}

#[derive(Clone)]
pub(super) struct Server {
    url: String,
    pub host: String,
    pub port: u16,
    pub security: Security,
}

impl Server {
    /// The setting is named after its protocol. An error never repeats it, since it may hold a password.
    pub fn parse(setting: &Setting) -> Result<Self, SettingsError> {
        let key = setting.name();
        let bad = |why: &str| {
            let hint =
                format!("write {key}s://HOST for TLS, or {key}://HOST for STARTTLS, with :PORT if need be");
            setting.error(format!("`{key}` {why}"), hint)
        };
        let url =
            Url::parse(setting.text()?).ok().filter(|url| [key, &format!("{key}s")].contains(&url.scheme()));
        let url = url.filter(|url| url.host_str().is_some_and(|host| !host.is_empty()));
        let url = url.ok_or_else(|| bad(&format!("is not an {} server's URL", key.to_uppercase())))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(bad("holds a login, which belongs under `user` and `secret`"));
        } else if url.path().len() > 1 || url.query().is_some_and(|query| query != "tls=required") {
            return Err(bad("has more than a host and a port"));
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let security = match url.scheme() == key {
            false => Security::Tls,
            true if is_loopback && url.query().is_none() => Security::Plain,
            true => Security::StartTls,
        };
        let port = url.port().unwrap_or(match url.scheme() {
            "smtps" => 465,
            "smtp" => 587,
            "imaps" => 993,
            _ => 143,
        });
        let url = format!("{}://{}:{port}", url.scheme(), url.host_str().unwrap_or_default());
        Ok(Self { url, host, port, security })
    }
}

impl Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.url)
    }
}

/// An account, with all that it takes to sign in.
pub(super) struct Office<'a> {
    pub runtime: &'a Runtime,
    pub account: Account,
    pub password: Option<String>,
    /// The user's own certificate authorities, as PEM.
    pub authorities: Option<Vec<u8>>,
    /// How long a server may take over one step.
    patience: Duration,
}

impl<'a> Office<'a> {
    pub fn new(runtime: &'a Runtime, account: Account, patience: Duration) -> Result<Self, Failure> {
        let password = account.secret.as_ref().map(|name| runtime.secrets.value(name)).transpose()?;
        Ok(Self {
            runtime,
            account,
            password,
            authorities: Config::load(&runtime.home)?.authorities()?,
            patience,
        })
    }

    /// Waits for a step that moves about `size` bytes.
    pub async fn wait<T>(
        &self,
        server: &Server,
        size: usize,
        step: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let time = self.patience + Duration::from_secs(size as u64 / SLOWEST);
        let silent = |_| self.passing(format!("{server} gave no answer within {time:?}"));
        tokio::time::timeout(time, step).await.map_err(silent)
    }

    pub async fn connect(&self, server: &Server) -> Result<TcpStream, Failure> {
        let stream = self.wait(server, 0, TcpStream::connect((&*server.host, server.port))).await?;
        stream.map_err(|error| self.broken(server, &error))
    }

    /// A server's words are no terminal's to obey, and may repeat the password.
    pub fn lasting(&self, message: String) -> Failure {
        let message = self.runtime.secrets.blank(&message).replace(char::is_control, " ");
        Failure::new(FailureKind::Network, &message.trim()[..message.trim().floor_char_boundary(500)])
    }

    /// What another try may get past.
    pub fn passing(&self, message: String) -> Failure {
        let hint = format!("check the server and its URL with: belay mail check {}", self.account.name);
        Failure { retryable: true, ..self.lasting(message) }.hint(hint)
    }

    pub fn broken(&self, server: &Server, error: &dyn std::error::Error) -> Failure {
        match root_cause(error) {
            cause if cause.contains("certificate") => self
                .lasting(format!("the certificate of {server} is not trusted: {cause}"))
                .hint("if your own CA signs it, name that as `ca_file` in config.toml, or in BELAY_CA_FILE"),
            cause if cause.contains("corrupt message") => self
                .lasting(format!("{server} does not speak TLS on that port"))
                .hint("for STARTTLS, write the URL with smtp:// or imap://"),
            cause if cause.contains("lookup") => {
                self.passing(format!("{server} cannot be reached: its name was not found"))
            }
            cause if cause.contains("refused") => {
                self.passing(format!("{server} is down, or is not at that port: {cause}"))
            }
            cause => self.passing(format!("the connection to {server} failed: {cause}")),
        }
    }

    pub fn no_starttls(&self, server: &Server) -> Failure {
        self.lasting(format!("{server} does not offer STARTTLS, and nothing goes to it unencrypted"))
            .hint("use its TLS port, with smtps:// or imaps://")
    }

    pub fn wrong_login(&self, server: &Server, said: &str) -> Failure {
        let (user, secret) = (&self.account.user, self.account.secret.as_deref().unwrap_or_default());
        self.lasting(format!("{server} refused the password of {user}: {said}")).hint(format!(
            "some providers want an app password; to set another, run: belay secret set {secret}"
        ))
    }
}
