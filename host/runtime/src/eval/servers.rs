//! A case's own web site and mail server, on loopback. They do no more than a case needs.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::home::locked;

type Stream = BufReader<TcpStream>;

#[derive(Clone, Default)]
pub(super) struct Delivered {
    pub to: Vec<String>,
    pub text: String,
}

/// They end when this is dropped.
#[derive(Default)]
pub(super) struct Servers {
    tasks: JoinSet<()>,
    pub mails: Arc<Mutex<Vec<Delivered>>>,
}

async fn line(stream: &mut Stream) -> io::Result<String> {
    let mut text = String::new();
    match stream.read_line(&mut text).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(text.trim_end_matches(['\r', '\n']).into()),
    }
}

async fn lines_until(stream: &mut Stream, end: &str) -> io::Result<String> {
    let mut text = String::new();
    loop {
        match line(stream).await? {
            last if last == end => return Ok(text),
            more => text += &(more + "\n"),
        }
    }
}

/// With a `password`, pages under `/account` need the cookie that posting it to `/login` gives.
async fn answer(
    mut stream: Stream,
    pages: Arc<BTreeMap<String, String>>,
    password: Option<String>,
) -> io::Result<()> {
    let head = lines_until(&mut stream, "").await?;
    let header = |name: &str| {
        head.lines().find_map(|line| {
            line.split_once(": ").filter(|(own, _)| own.eq_ignore_ascii_case(name)).map(|it| it.1)
        })
    };
    let (mut form, length) = (Vec::new(), header("content-length").and_then(|length| length.parse().ok()));
    (&mut stream).take(length.unwrap_or(0)).read_to_end(&mut form).await?;
    let path = head.split([' ', '?']).nth(1).unwrap_or_default();
    let is_right = url::form_urlencoded::parse(&form).any(|(_, value)| Some(&*value) == password.as_deref());
    let is_let_in =
        password.is_none() || header("cookie").is_some_and(|cookies| cookies.contains("session=open"));
    let (status, body) = match pages.get(path) {
        _ if head.starts_with("POST /login") && is_right => {
            ("303 See Other\r\nset-cookie: session=open\r\nlocation: /account", "")
        }
        _ if head.starts_with("POST /login") => ("403 Forbidden", "Wrong password"),
        _ if path.starts_with("/account") && !is_let_in => ("303 See Other\r\nlocation: /", ""),
        Some(page) => ("200 OK", page.as_str()),
        None => ("404 Not Found", "There is no such page"),
    };
    let kind = format!("{}; charset=utf-8", mime_guess::from_path(path).first_raw().unwrap_or("text/html"));
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close",
        body.len()
    );
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await
}

async fn receive(mut stream: Stream, mails: Arc<Mutex<Vec<Delivered>>>) -> io::Result<()> {
    let mut mail = Delivered::default();
    stream.write_all(b"220 eval\r\n").await?;
    loop {
        let command = line(&mut stream).await?.to_lowercase();
        if let Some(to) = command.strip_prefix("rcpt to:") {
            mail.to.push(to.trim_matches([' ', '<', '>']).into());
        } else if command == "data" {
            stream.write_all(b"354 go on\r\n").await?;
            // Quoted-printable breaks long lines anywhere.
            mail.text = lines_until(&mut stream, ".").await?.replace("=\n", "");
            locked(&mails).push(std::mem::take(&mut mail));
        }
        stream.write_all(if command == "quit" { b"221 ok\r\n" } else { b"250 ok\r\n" }).await?;
    }
}

impl Servers {
    /// Gives the address.
    async fn start<F>(&mut self, serve: impl Fn(Stream) -> F + Send + 'static) -> io::Result<String>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        self.tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(BufReader::new(stream)));
            }
        });
        Ok(address)
    }

    pub async fn site(
        &mut self,
        pages: BTreeMap<String, String>,
        password: Option<String>,
    ) -> io::Result<String> {
        let pages = Arc::new(pages);
        Ok(format!(
            "http://{}",
            self.start(move |stream| answer(stream, pages.clone(), password.clone())).await?
        ))
    }

    pub async fn smtp(&mut self) -> io::Result<String> {
        let mails = self.mails.clone();
        Ok(format!("smtp://{}", self.start(move |stream| receive(stream, mails.clone())).await?))
    }
}
