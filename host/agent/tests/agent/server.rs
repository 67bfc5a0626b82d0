//! An HTTP server on loopback that answers from a script and remembers what it was asked.
#![allow(dead_code, reason = "two test binaries share this, and each uses a part")]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Asked {
    pub fn read(stream: &mut impl Read) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let header =
            |line: String| line.split_once(": ").map(|(key, value)| (key.to_lowercase(), value.into()));
        let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let mut words = first.split(' ').map(String::from);
        Some(Self {
            method: words.next()?,
            path: words.next()?,
            headers,
            body: String::from_utf8_lossy(&body).into(),
        })
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Server {
    pub port: u16,
    /// With no final slash.
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Asked) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::start_on(|stream| stream, answer)
    }

    /// `wrap` can put TLS on each connection.
    pub fn start_on<S: Read + Write + Send + 'static>(
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        answer: impl Fn(&Asked) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let asked = Arc::<Mutex<Vec<Asked>>>::default();
        let (log, answer) = (asked.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(wrap) {
                let (log, answer) = (log.clone(), answer.clone());
                std::thread::spawn(move || {
                    let Some(request) = Asked::read(&mut stream) else { return };
                    log.lock().unwrap().push(request.clone());
                    let _ = stream.write_all(&answer(&request)).and_then(|()| stream.flush());
                });
            }
        });
        Self { port, url: format!("http://127.0.0.1:{port}"), asked }
    }

    /// A model that gives these replies in turn, and the last one from then on.
    pub fn model(replies: impl Into<Vec<Vec<u8>>>) -> Self {
        let replies = Mutex::new(replies.into());
        Self::start(move |asked| match replies.lock().unwrap() {
            _ if asked.method != "POST" => response(404, &[], ""),
            replies if replies.len() == 1 => replies[0].clone(),
            mut replies => replies.remove(0),
        })
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    pub fn posts(&self) -> Vec<Value> {
        self.asked().iter().filter(|asked| asked.method == "POST").map(Asked::json).collect()
    }
}

pub fn response(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Vec<u8> {
    let (headers, body): (String, _) =
        (headers.iter().map(|(key, value)| format!("{key}: {value}\r\n")).collect(), body.as_ref());
    [
        format!(
            "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        )
        .as_bytes(),
        body,
    ]
    .concat()
}

/// A stream of events, one for each line: `T call`, `C "content"`, `R "reasoning"`, `F reason`, or raw data.
pub fn stream(lines: &str) -> Vec<u8> {
    let event = |line: &str| {
        let value = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let choice = match line.split_at(2) {
            ("T ", call) => json!({"delta": {"tool_calls": [value(call)]}}),
            ("C ", text) => json!({"delta": {"content": value(text)}}),
            ("R ", text) => json!({"delta": {"reasoning_content": value(text)}}),
            ("F ", reason) => json!({"delta": {}, "finish_reason": reason}),
            _ => return format!("data: {line}\n\n"),
        };
        format!("data: {}\n\n", json!({"choices": [choice]}))
    };
    let events: String = lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(event).collect();
    response(200, &[("content-type", "text/event-stream")], events)
}

pub fn calls(tool: &str, arguments: Value) -> Vec<u8> {
    let call = json!({"index": 0, "id": "a", "function": {"name": tool, "arguments": arguments.to_string()}});
    stream(&format!("T {call}\nF tool_calls\n[DONE]"))
}

pub fn says(text: &str) -> Vec<u8> {
    stream(&format!("C {}\nF stop\n[DONE]", json!(text)))
}

/// One reply with several calls.
pub fn batch(calls: &[(&str, Value)]) -> Vec<u8> {
    let line = |((tool, arguments), index): (&(&str, Value), u32)| {
        format!(
            "T {}\n",
            json!({"index": index, "id": format!("c{index}"), "function": {"name": tool, "arguments": arguments.to_string()}})
        )
    };
    stream(&format!("{}F tool_calls\n[DONE]", calls.iter().zip(0..).map(line).collect::<String>()))
}

/// Checks that each call of a Chat Completions request is followed at once by its one result.
pub fn assert_paired(request: &Value) {
    let mut open = std::collections::VecDeque::new();
    for message in request["messages"].as_array().unwrap() {
        if message["role"] == "tool" {
            assert_eq!(open.pop_front(), Some(&message["tool_call_id"]), "{request}");
            assert!(!message["content"].as_str().unwrap().contains("no result was recorded"), "{request}");
        } else {
            assert!(open.is_empty(), "{request}");
            open.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
        }
    }
    assert!(open.is_empty(), "{request}");
}
