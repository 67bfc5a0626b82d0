//! Reads JSON-RPC messages within limits, for MCP and ACP.
//!
//! The protocols' libraries drop a message that they cannot parse, or answer it without its id, and the client
//! then waits for ever. Here each message is scanned as it arrives, so its id is known even if it is refused.

use belay_policy::units::size;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

const MOST_BYTES: usize = 16 << 20;
/// Below the parser's own limit, whose error does not give the number.
const MOST_DEPTH: usize = 100;
/// Once parsed, a value of two bytes takes well over a hundred.
const MOST_VALUES: usize = 250_000;
/// Of one top-level member, which is kept in case it is the id.
const MOST_MEMBER_BYTES: usize = 1024;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// What a message is, going by its top-level keys.
#[derive(Clone, Copy, Default, PartialEq)]
enum Shape {
    #[default]
    Unknown,
    /// A request or a notification.
    Call,
    Response,
}

/// A message that is not taken.
pub struct Refusal {
    id: Option<Value>,
    shape: Shape,
    code: i32,
    why: String,
}

impl Refusal {
    /// The error response that says why.
    pub fn error(&self) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id, "error": {"code": self.code, "message": self.why}})
    }

    pub fn is_request(&self) -> bool {
        self.id.is_some() && self.shape != Shape::Response
    }

    /// Whether it is neither a request, a notification nor a response.
    pub fn is_stray(&self) -> bool {
        self.id.is_none() && self.shape == Shape::Unknown
    }

    pub fn is_not_json(&self) -> bool {
        self.code == PARSE_ERROR
    }

    /// For a refused response: an error to take its place, so that Belay's own request does not wait for ever.
    pub fn in_place_of_response(&self) -> Option<Value> {
        (self.id.is_some() && self.shape == Shape::Response).then(|| self.error())
    }
}

/// One message, taken in pieces. Past the limit on its size, it is only scanned.
#[derive(Default)]
pub struct Incoming {
    bytes: Vec<u8>,
    length: usize,
    depth: usize,
    deepest: usize,
    values: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The start of the current top-level member, less its spaces and anything nested.
    member: Vec<u8>,
    id: Option<Value>,
    shape: Shape,
}

impl Incoming {
    pub fn push(&mut self, piece: &[u8]) {
        self.length += piece.len();
        if self.length <= MOST_BYTES {
            self.bytes.extend_from_slice(piece);
        } else {
            self.bytes = Vec::new();
        }
        for &byte in piece {
            self.scan(byte);
        }
    }

    fn scan(&mut self, byte: u8) {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return self.keep(byte);
        }
        match byte {
            b'{' | b'[' => {
                self.values += 1;
                self.depth += 1;
                self.deepest = self.deepest.max(self.depth);
            }
            b'}' | b']' => {
                self.end_member();
                self.depth = self.depth.saturating_sub(1);
            }
            b',' => {
                self.values += 1;
                self.end_member();
            }
            b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => {
                self.is_in_string = byte == b'"';
                self.keep(byte);
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.member.len() < MOST_MEMBER_BYTES {
            self.member.push(byte);
        }
    }

    fn end_member(&mut self) {
        if let Some(id) = self.member.strip_prefix(b"\"id\":") {
            self.id = serde_json::from_slice(id).ok().filter(|id: &Value| id.is_string() || id.is_number());
        } else if self.member.starts_with(b"\"method\":") {
            self.shape = Shape::Call;
        } else if self.member.starts_with(b"\"result\":") || self.member.starts_with(b"\"error\":") {
            self.shape = Shape::Response;
        }
        self.member.clear();
    }

    fn passed_limit(&self) -> Option<String> {
        if self.length > MOST_BYTES {
            let (length, limit) = (self.length, size(MOST_BYTES as u64));
            Some(format!(
                "the message is too large: it has {length} bytes, and the limit is {limit}; send it in parts"
            ))
        } else if self.deepest > MOST_DEPTH {
            Some(format!(
                "the message is nested too deeply: {} levels, and the limit is {MOST_DEPTH}",
                self.deepest
            ))
        } else if self.values > MOST_VALUES {
            Some(format!(
                "the message has too many values: {}, and the limit is {MOST_VALUES}; send it in parts",
                self.values
            ))
        } else {
            None
        }
    }

    pub fn parse<T: DeserializeOwned>(&mut self) -> Result<T, Refusal> {
        self.end_member();
        let json = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let (code, why) = match self.passed_limit() {
            Some(why) => (INVALID_REQUEST, why),
            None => match serde_json::from_slice(json) {
                Ok(message) => return Ok(message),
                Err(error) if error.is_data() => {
                    (INVALID_REQUEST, format!("the message is not valid JSON-RPC: {error}"))
                }
                Err(error) => (PARSE_ERROR, format!("the message is not valid JSON: {error}")),
            },
        };
        // The parser's error may quote a whole string.
        let why = why[..why.floor_char_boundary(300)].into();
        Err(Refusal { id: self.id.clone(), shape: self.shape, code, why })
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// Messages that come one to a line.
pub struct Reader<R> {
    input: BufReader<R>,
    /// Kept here, so that a read that is cancelled loses nothing.
    line: Incoming,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), line: Incoming::default() }
    }

    /// The next message, or `None` at the end of the input.
    pub async fn next(&mut self) -> Option<Incoming> {
        loop {
            let available = self.input.fill_buf().await.ok()?;
            let is_over = available.is_empty();
            let line_end = available.iter().position(|byte| *byte == b'\n');
            let length = line_end.unwrap_or(available.len());
            self.line.push(&available[..length]);
            self.input.consume(length + usize::from(line_end.is_some()));
            if line_end.is_some() || is_over {
                let line = std::mem::take(&mut self.line);
                if line.length > MOST_BYTES || !line.bytes.trim_ascii().is_empty() {
                    return Some(line);
                } else if is_over {
                    return None;
                }
            }
        }
    }
}
