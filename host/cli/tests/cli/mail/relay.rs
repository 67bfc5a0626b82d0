//! An SMTP server on loopback that answers from a script, and may pass all on to a real one.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// From a command, or "." for a mail's end, to an answer in place of the usual one. An empty one hangs up.
type Script = dyn Fn(&str) -> Option<&'static str> + Send + Sync;

pub struct Relay {
    pub port: u16,
    /// Each command, and each mail's text.
    heard: Arc<Mutex<Vec<String>>>,
}

fn read_until(stream: &mut impl BufRead, is_last: impl Fn(&str) -> bool) -> Option<String> {
    let mut text = String::new();
    loop {
        let start = text.len();
        stream.read_line(&mut text).ok().filter(|length| *length > 0)?;
        if is_last(&text[start..]) {
            return Some(text);
        }
    }
}

fn serve(client: TcpStream, onward: Option<u16>, script: &Script, heard: &Mutex<Vec<String>>) -> Option<()> {
    let mut client = BufReader::new(client);
    let mut onward = onward.map(|port| BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap()));
    let (mut said, mut is_text) = (String::new(), false);
    loop {
        let command = if is_text { "." } else { said.trim_end() };
        let usual = match (&mut onward, command) {
            (Some(server), _) => {
                server.get_mut().write_all(said.as_bytes()).ok()?;
                read_until(server, |line| line.get(3..4) == Some(" "))?
            }
            (None, "") => "220 ready".into(),
            (None, "DATA") => "354 go on".into(),
            (None, _) => "250 ok".into(),
        };
        let answer = Some(script(command).unwrap_or(usual.trim_end())).filter(|answer| !answer.is_empty())?;
        write!(client.get_mut(), "{answer}\r\n").ok()?;
        is_text = answer.starts_with("354");
        said = read_until(&mut client, |line| !is_text || line == ".\r\n")?;
        heard.lock().unwrap().push(said.clone());
    }
}

impl Relay {
    pub fn start(script: impl Fn(&str) -> Option<&'static str> + Send + Sync + 'static) -> Self {
        Self::before(None, script)
    }

    /// The usual answers are those of the server at the port `onward`, which hears each command first.
    pub fn before(
        onward: Option<u16>,
        script: impl Fn(&str) -> Option<&'static str> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let (heard, script) = (relay.heard.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (heard, script) = (heard.clone(), script.clone());
                std::thread::spawn(move || serve(client, onward, &*script, &heard));
            }
        });
        relay
    }

    pub fn heard(&self, start: &str) -> Vec<String> {
        self.heard.lock().unwrap().iter().filter(|said| said.starts_with(start)).cloned().collect()
    }

    /// Each text that it was handed, whatever it then answered.
    pub fn mails(&self) -> Vec<String> {
        self.heard("From: ")
    }
}
