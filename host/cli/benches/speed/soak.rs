//! Many calls of every kind through one server, which must not grow, leak or be held up.

use std::time::Duration;

use serde_json::json;

use crate::calls::{READ, with_note};
use crate::client::Client;
use crate::measure::{line, median, memory, milliseconds, time};
use crate::place::{PROBE, run};

const CALLS: usize = 100_000;
const SPIN: &str = r#"{"folder":"/work","ending":"spin"}"#;
const POLICY: &str = "
    dirs.work = '../work'
    plugins.spinner = { write = ['work'], fuel = 1_000_000_000_000 }
    plugins.probe = { write = ['work'], fuel = 5_000_000, memory = '16 MiB', disk = '1 MiB', handles = 100 }
    plugins.sleeper = { write = ['work'], timeout = '2ms' }";

/// In each hundred: 77 reads, 5 listings, 2 writes, 5 errors, 3 traps, 5 limits and 3 cancellations.
fn mixed_call(client: &mut Client, number: usize) {
    let mut misbehave = |plugin: &str, ending: &str, expected| {
        let arguments = json!({"folder": "/work", "ending": ending}).to_string();
        client.call(&format!("{plugin}_write_three_then"), &arguments, expected);
    };
    match number * 37 % 100 {
        0..3 => misbehave("probe", "trap", "lost its footing"),
        3 => misbehave("probe", "spin", "raise `fuel`"),
        4 => misbehave("probe", "allocate", "raise `memory`"),
        5 => misbehave("probe", "fill-disk", "raise `disk`"),
        6 => misbehave("probe", "open-files", "raise `handles`"),
        7 => misbehave("sleeper", "sleep", "raise `timeout`"),
        8..11 => misbehave("probe", "fail", "gave up"),
        11..13 => client.call("files_read_file", r#"{"path":"/etc/passwd"}"#, r#""kind":"denied""#),
        13..16 => {
            let id = client.begin("spinner_write_three_then", SPIN);
            std::thread::sleep(Duration::from_micros(number as u64 % 1000));
            client.notify("cancelled", json!({"requestId": id}));
        }
        16..18 => {
            let arguments = json!({"path": "/work/count.txt", "text": number.to_string()}).to_string();
            client.call("files_write_file", &arguments, r#""status":"ok""#);
        }
        18..23 => client.call("files_list_files", r#"{"path":"/work"}"#, "note.txt"),
        _ => client.call("files_read_file", READ, "oranges"),
    }
}

pub fn soak() {
    let place = with_note("soak");
    for name in ["probe", "sleeper", "spinner"] {
        run(&mut place.belay(&["plugin", "install", PROBE, "--name", name]));
    }
    place.write("home/policy.toml", POLICY);
    let mut client = Client::start(&place);
    let (process, mut samples) = (client.child.id(), Vec::new());
    for number in 1..=CALLS {
        mixed_call(&mut client, number);
        if number % (CALLS / 10) == 0 {
            // Lets the cancelled calls end.
            std::thread::sleep(Duration::from_millis(100));
            let handles = std::fs::read_dir(format!("/proc/{process}/fd")).map_or(0, Iterator::count);
            samples.push((memory(process, "VmRSS").expect("the soak needs Linux's /proc"), handles as f64));
            eprintln!("({number} calls: {:.1} MiB, {handles} handles)", samples[samples.len() - 1].0);
        }
    }
    assert!(!place.path("work/1.txt").exists(), "a call that failed left a file");
    let (first, last) = (samples[1], samples[9]);
    for (what, unit, last, first) in [("Memory", " MiB", last.0, first.0), ("Handles", "", last.1, first.1)] {
        let work = format!("{what} after 100,000 calls, and 20,000");
        let [now, then] = [last, first].map(|amount| format!("{amount:.0}{unit}"));
        line(
            [&work, &now, &then, &format!("{:.2}x", last / first), "1.1x or less"],
            Some(last <= first * 1.1),
        );
    }

    // Each call follows a pause, as a client's would, so that it must win a core from the spinners.
    let times = |client: &mut Client| -> Vec<_> {
        let mut call = || {
            std::thread::sleep(Duration::from_millis(3));
            time(|| client.call("files_read_file", READ, "oranges"))
        };
        (0..300).map(|_| call()).collect()
    };
    let quiet = times(&mut client);
    (0..4).for_each(|_| _ = client.begin("spinner_write_three_then", SPIN));
    let (before, busy) = (client.passed_over, times(&mut client));
    assert_eq!(client.passed_over, before, "a guest stopped spinning");
    let slowest = |times: &[Duration]| times.iter().max().copied().unwrap();
    for (work, busy, quiet) in [
        ("A call beside four spinning guests, and none", median(busy.clone()), median(quiet.clone())),
        ("  the slowest of 300", slowest(&busy), slowest(&quiet)),
    ] {
        let ratio = format!("{:.2}x", busy.div_duration_f64(quiet));
        line(
            [work, &milliseconds(busy), &milliseconds(quiet), &ratio, "under 100 ms"],
            Some(busy.as_millis() < 100),
        );
    }
}
