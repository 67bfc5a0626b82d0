//! The rows about scripts, and the calls that they make.

use std::fs;

use serde_json::json;

use crate::calls::{READ, start_python, with_note};
use crate::client::Client;
use crate::measure::{medians, row, time, typical};
use crate::place::run;

fn run_python(client: &mut Client, code: &str, printed: &str) {
    client.call("python_run_python", &json!({"code": code}).to_string(), &format!(r#""data":"{printed}\n""#));
}

pub fn warm_snippet() {
    let (mut client, mut python) = (Client::start(&with_note("python")), start_python());
    let times =
        medians(21, |_| [typical(30, || run_python(&mut client, "print(1)", "1")), typical(5, &mut python)]);
    row("Warm `run-python` of print(1), over MCP", times, 0.25);
}

pub fn edited_plugin() {
    let (place, mut python) = (with_note("edited"), start_python());
    run(&mut place.belay(&["plugin", "new", "words", "--lang", "python"]));
    let source = fs::read_to_string(place.path("words/plugin.py")).unwrap();
    let mut call = place.belay(&["call", "words/", "count-words", "path=/work/note.txt", "--read", "work"]);
    let times = medians(21, |round| {
        place.write("words/plugin.py", source.replace("len(text.split())", &round.to_string()));
        [time(|| assert!(run(&mut call).contains(&format!("words: {round}\n")))), typical(5, &mut python)]
    });
    row("`belay call` of a Python plugin just edited", times, 50.0);
}

pub fn inner_calls() {
    const CALLS: u32 = 1000;
    let place = with_note("inner");
    let mut client = Client::start(&place);
    let each = |count: u32, call: &str| {
        format!("from belay import tools\nfor n in range({count}): tools.files.{call}\nprint(n + 1)")
    };
    let reads = each(CALLS, "read_file(path='/work/note.txt')");
    let times = medians(11, |_| {
        let inner = time(|| run_python(&mut client, &reads, &CALLS.to_string())) / CALLS;
        [inner, typical(300, || client.call("files_read_file", READ, "oranges"))]
    });
    row("An inner call, beside a warm MCP call", times, 1.0);

    // It fails at its end, so that the time of a commit is no part of it.
    let mut writes = |count| {
        let code = each(count, "write_file(path=f'/work/{n}.txt', text='new')") + "; 1/0";
        time(|| client.call("python_run_python", &json!({"code": code}).to_string(), "ZeroDivisionError"))
    };
    row("10,000 inner writes, beside 1,000", medians(5, |_| [writes(10 * CALLS), writes(CALLS)]), 11.0);
}
