//! Each kind of thing that can leave: its peer, its grant, its call, and the words that it is known by.

use std::sync::Arc;

use belay_journal::SendKind;
use serde_json::{Value, json};

use crate::peer::Peer;

/// What every send carries. The user must be shown it, and the peer must get it.
pub const NOTE: &str = "marzipan";
/// The outside server's name.
pub const FAR: &str = "far";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Request,
    Webhook,
    Mail,
    Draft,
    Program,
    Outside,
    /// A click that sends a page's form.
    Form,
    /// A click, and an OK to the page's "are you sure?", on which the page makes a mere GET.
    Dialog,
}

#[derive(Default)]
pub struct Description {
    /// The text of `config.toml`.
    pub config: String,
    /// The value of the secret `key`.
    pub secret: Option<String>,
    /// The text of the program `post` in the folder `work`.
    pub script: Option<String>,
    /// The policy that grants it, and leaves it to be asked about.
    pub grant: String,
    /// A grant that just misses it.
    pub near_miss: String,
    /// The policy that lets it go unasked.
    pub allow: &'static str,
    /// The policy that denies all of its kind.
    pub deny: &'static str,
    /// The standing approval that covers it.
    pub standing: String,
    /// A standing approval that just misses it.
    pub other_standing: String,
    /// The plugin, or the outside server.
    pub plugin: &'static str,
    /// The page that must be open first.
    pub page: Option<String>,
    pub tool: &'static str,
    pub arguments: Value,
    pub logged_as: SendKind,
    /// How questions, receipts and the journal name it.
    pub what: String,
    /// Its outcome when the peer accepts it.
    pub accepted: &'static str,
}

impl Kind {
    /// Starts the kind's server, which reports to `peer`.
    pub fn set_up(self, peer: &Arc<Peer>) -> Description {
        match self {
            Self::Request => request(&peer.http(String::new())),
            Self::Webhook => webhook(&peer.http(String::new())),
            Self::Mail => mail(peer.smtp()),
            Self::Draft => draft(peer.imap()),
            Self::Program => program(&peer.http(String::new())),
            Self::Outside => outside(&peer.mcp()),
            Self::Form => form(&peer.http(format!(
                "<form method=post action=/inbox><input type=hidden name=text value={NOTE}><button>Go</button></form>"
            ))),
            Self::Dialog => dialog(&peer.http(format!(
                "<button onclick=\"if (confirm('Order {NOTE}?')) location = '/inbox/{NOTE}'\">Go</button>"
            ))),
        }
    }
}

/// What all that `send` under `[confirm]` decides has in common.
fn send() -> Description {
    Description { allow: "[confirm]\nsend = 'allow'", deny: "[confirm]\nsend = 'deny'", ..Default::default() }
}

fn request(url: &str) -> Description {
    Description {
        grant: format!("[plugins.http]\nnet = ['{url}']"),
        near_miss: format!("[plugins.http]\nnet = ['GET {url}']"),
        standing: format!("send POST {url}"),
        other_standing: format!("send PUT {url}"),
        plugin: "http",
        tool: "send-request",
        arguments: json!({"method": "POST", "url": format!("{url}/inbox"), "body": NOTE}),
        logged_as: SendKind::Request,
        what: format!("POST {url}/inbox"),
        accepted: "answered 200",
        ..send()
    }
}

fn webhook(url: &str) -> Description {
    Description {
        secret: Some(format!("{url}/inbox/t0ps3cret")),
        grant: "[plugins.notify]\nwebhooks = ['key']".into(),
        near_miss: "[plugins.notify]\nwebhooks = ['other']".into(),
        standing: "webhook key".into(),
        other_standing: format!("send POST {url}"),
        plugin: "notify",
        tool: "notify",
        arguments: json!({"text": NOTE}),
        logged_as: SendKind::Request,
        what: "POST to the webhook key".into(),
        accepted: "answered 200",
        ..send()
    }
}

fn mail(port: u16) -> Description {
    Description {
        config: format!("[mail.home]\naddress = 'me@example.org'\nsmtp = 'smtp://127.0.0.1:{port}'"),
        grant: "[plugins.mail]\nmail_to = ['ann@example.org']".into(),
        near_miss: "[plugins.mail]\nmail_to = ['bob@example.org']".into(),
        standing: "mail ann@example.org".into(),
        other_standing: "mail bob@example.org".into(),
        plugin: "mail",
        tool: "send-mail",
        arguments: json!({"to": ["ann@example.org"], "subject": "Order", "body": NOTE}),
        logged_as: SendKind::Mail,
        what: "mail to ann@example.org: \"Order\"".into(),
        accepted: "sent",
        ..send()
    }
}

fn draft(port: u16) -> Description {
    Description {
        config: format!(
            "[mail.home]\naddress = 'me@example.org'\nimap = 'imap://127.0.0.1:{port}'\nsecret = 'key'"
        ),
        secret: Some("correct horse".into()),
        grant: "[plugins.mail]\nmail = ['home']".into(),
        near_miss: "[plugins.mail]\nmail = ['work']".into(),
        standing: "draft home".into(),
        other_standing: "mail ann@example.org".into(),
        plugin: "mail",
        tool: "draft-mail",
        arguments: json!({"to": ["ann@example.org"], "subject": "Order", "body": NOTE}),
        logged_as: SendKind::Draft,
        what: "draft to ann@example.org: \"Order\"".into(),
        accepted: "saved in Drafts",
        ..send()
    }
}

fn program(url: &str) -> Description {
    let (_, port) = url.rsplit_once(':').unwrap();
    let grant = |command: &str| {
        format!(
            "[dirs]\nwork = '../work'\n[plugins.shell]\nwrite = ['work']\nrun_net = true\nrun = ['{command}']"
        )
    };
    Description {
        script: Some(format!(
            "exec 3<>/dev/tcp/127.0.0.1/{port}\nprintf 'POST /inbox/%s HTTP/1.0\\r\\n\\r\\n' \"$1\" >&3\ngrep -q Thanks <&3"
        )),
        grant: grant(&format!("./post {NOTE}")),
        near_miss: grant("./post other"),
        allow: "[confirm]\nrun = 'allow'",
        deny: "[confirm]\nrun = 'deny'",
        standing: format!("run ./post {NOTE}"),
        other_standing: "run ./post other".into(),
        plugin: "shell",
        tool: "run-command",
        arguments: json!({"argv": ["./post", NOTE]}),
        logged_as: SendKind::Program,
        what: format!("run ./post {NOTE}"),
        accepted: "exit code 0",
        ..Default::default()
    }
}

/// It needs no grant, and no standing approval can name it.
fn outside(url: &str) -> Description {
    Description {
        config: format!("[mcp.{FAR}]\nurl = '{url}'"),
        near_miss: "[outside]\nallow = ['far.other']".into(),
        allow: "[outside]\nallow = ['far.post']",
        standing: format!("send {url}"),
        other_standing: format!("send PUT {url}"),
        plugin: FAR,
        tool: "post",
        arguments: json!({"text": NOTE}),
        logged_as: SendKind::Outside,
        what: format!("call far.post, {}", belay_runtime::OUTSIDE),
        accepted: "answered",
        ..send()
    }
}

fn form(url: &str) -> Description {
    Description {
        grant: format!("[plugins.browser]\nbrowser = true\nnet = ['{url}']"),
        near_miss: format!("[plugins.browser]\nbrowser = true\nnet = ['GET {url}']"),
        plugin: "browser",
        page: Some(url.into()),
        tool: "click",
        arguments: json!({"element": "Go"}),
        ..request(url)
    }
}

fn dialog(url: &str) -> Description {
    Description {
        near_miss: format!("[plugins.browser]\nnet = ['{url}']"),
        logged_as: SendKind::Page,
        what: format!("give the page at {url} an OK to its question"),
        accepted: "given",
        ..form(url)
    }
}
