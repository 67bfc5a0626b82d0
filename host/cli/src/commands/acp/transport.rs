//! The connection to the editor: lines on stdin and stdout, read within the limits of [`crate::json_rpc`].

use std::io;
use std::sync::Arc;

use agent_client_protocol::{Lines, RawJsonRpcMessage};
use futures_util::{Sink, Stream, sink, stream};
use tokio::io::{AsyncWriteExt, Stdin, Stdout};
use tokio::sync::Mutex;

use crate::json_rpc::Reader;

async fn write_line(output: &Mutex<Stdout>, mut line: String) -> io::Result<()> {
    line.push('\n');
    let mut output = output.lock().await;
    output.write_all(line.as_bytes()).await?;
    output.flush().await
}

/// The next message that is taken. Those that are refused meanwhile are answered.
async fn read_line(input: &mut Reader<Stdin>, output: &Mutex<Stdout>) -> Option<io::Result<String>> {
    loop {
        let refusal = match input.next().await?.parse::<RawJsonRpcMessage>() {
            Ok(message) => return Some(serde_json::to_string(&message).map_err(Into::into)),
            Err(refusal) => refusal,
        };
        if let Some(error) = refusal.in_place_of_response() {
            return Some(Ok(error.to_string()));
        }
        if (refusal.is_request() || refusal.is_stray())
            && let Err(error) = write_line(output, refusal.error().to_string()).await
        {
            return Some(Err(error));
        }
    }
}

pub fn stdio()
-> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send> {
    let output = Arc::new(Mutex::new(tokio::io::stdout()));
    let outgoing = sink::unfold(output.clone(), |output, line| async move {
        write_line(&output, line).await.map(|()| output)
    });
    let incoming =
        stream::unfold((Reader::new(tokio::io::stdin()), output), |(mut input, output)| async move {
            let line = read_line(&mut input, &output).await?;
            Some((line, (input, output)))
        });
    Lines::new(Box::pin(outgoing), Box::pin(incoming))
}
