//! The other end of a send: servers on loopback, which behave as a situation tells them to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Barrier, Mutex, OnceLock};

use serde_json::json;
use tokio::sync::Notify;

use crate::relay::Relay;
use crate::server::{Asked, Server, response};

/// What a peer does once it has all of a send.
#[derive(Clone, Copy)]
pub enum Conduct {
    Accepts,
    /// Answers with its protocol's error.
    Fails,
    HangsUp,
    /// Says nothing until it is released, and then hangs up.
    Holds,
}

pub struct Peer {
    /// For the next send. It accepts all after that.
    next: Mutex<Option<Conduct>>,
    arrived: Mutex<Vec<String>>,
    holding: Notify,
    released: Barrier,
}

impl Peer {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            next: Mutex::default(),
            arrived: Mutex::default(),
            holding: Notify::new(),
            released: Barrier::new(2),
        })
    }

    pub fn next(&self, conduct: Conduct) {
        *self.next.lock().unwrap() = Some(conduct);
    }

    /// The content of each send that it got, whatever it then answered.
    pub fn arrived(&self) -> Vec<String> {
        self.arrived.lock().unwrap().clone()
    }

    pub async fn until_holding(&self) {
        self.holding.notified().await;
    }

    pub fn release(&self) {
        self.released.wait();
    }

    /// Notes a send, and picks the answer to it. `None` is for hanging up.
    fn take<T>(&self, content: &str, success: T, error: T) -> Option<T> {
        self.arrived.lock().unwrap().push(content.into());
        let conduct = self.next.lock().unwrap().take();
        match conduct.unwrap_or(Conduct::Accepts) {
            Conduct::Accepts => Some(success),
            Conduct::Fails => Some(error),
            Conduct::HangsUp => None,
            Conduct::Holds => {
                self.holding.notify_one();
                self.released.wait();
                None
            }
        }
    }

    /// Starts a site that takes sends at `/inbox`, and shows `page` anywhere else. Gives its URL.
    pub fn http(self: &Arc<Self>, page: String) -> String {
        let peer = self.clone();
        let html = |status, body: &str| response(status, &[("content-type", "text/html")], body);
        let answer = move |asked: &Asked| {
            if !asked.path.starts_with("/inbox") {
                return html(200, &page);
            }
            let content = format!("{} {}", asked.path, asked.body);
            peer.take(&content, html(200, "Thanks"), html(502, "Sorry")).unwrap_or_default()
        };
        Server::start(answer).url
    }

    /// Starts an MCP server with the one tool `post`. Gives its URL.
    pub fn mcp(self: &Arc<Self>) -> String {
        let peer = self.clone();
        let answer = move |asked: &Asked| {
            if asked.method != "POST" {
                return response(405, &[], "");
            }
            let request = asked.json();
            let said = |is_error| json!({"result": {"content": [], "isError": is_error}});
            let reply = match request["method"].as_str().unwrap() {
                _ if request["id"].is_null() => return response(202, &[], ""),
                "initialize" => Some(json!({"result": {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "far", "version": "1"},
                }})),
                "tools/list" => {
                    Some(json!({"result": {"tools": [{"name": "post", "inputSchema": {"type": "object"}}]}}))
                }
                "tools/call" => peer.take(&asked.body, said(false), said(true)),
                _ => Some(json!({"error": {"code": -32601, "message": "Method not found"}})),
            };
            let Some(mut reply) = reply else { return Vec::new() };
            reply["jsonrpc"] = "2.0".into();
            reply["id"] = request["id"].clone();
            response(200, &[("content-type", "application/json")], reply.to_string())
        };
        Server::start(answer).url
    }

    /// Starts an SMTP server. Gives its port.
    pub fn smtp(self: &Arc<Self>) -> u16 {
        let peer = self.clone();
        let relay = Arc::new(OnceLock::<Relay>::new());
        let own = relay.clone();
        let script = move |command: &str| {
            let mail = own.get()?.mails().pop().filter(|_| command == ".")?;
            Some(peer.take(&mail, "250 ok", "554 no").unwrap_or_default())
        };
        relay.get_or_init(|| Relay::start(script)).port
    }

    /// Starts an IMAP server that takes drafts. Gives its port.
    pub fn imap(self: &Arc<Self>) -> u16 {
        let peer = self.clone();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                peer.serve_imap(&client);
            }
        });
        port
    }

    fn serve_imap(&self, mut client: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(client);
        client.write_all(b"* OK ready\r\n").ok()?;
        loop {
            let line = reader.by_ref().lines().next()?.ok()?;
            let (tag, command) = line.split_once(' ')?;
            let mut status = "OK";
            if command.starts_with("APPEND ") {
                let (_, size) = command.strip_suffix('}')?.rsplit_once('{')?;
                let mut message = vec![0; size.parse::<usize>().ok()? + "\r\n".len()];
                client.write_all(b"+ go on\r\n").ok()?;
                reader.read_exact(&mut message).ok()?;
                status = self.take(&String::from_utf8_lossy(&message), "OK", "NO")?;
            }
            write!(client, "{tag} {status} done\r\n").ok()?;
        }
    }
}
