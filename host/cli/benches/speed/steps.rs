//! The loop's own time in a long run: from the model's answer to the next request.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::calls::with_note;
use crate::measure::{median, medians, row};
use crate::place::run;
use crate::server::{Server, calls, response, says};

const STEPS: usize = 202;

pub fn long_run() {
    let place = with_note("steps");
    let one_run = |_| -> [Duration; 2] {
        let arrivals = Arc::<Mutex<Vec<Instant>>>::default();
        let noted = arrivals.clone();
        let model = Server::start(move |asked| {
            if asked.method != "POST" {
                return response(404, &[], "");
            } else if !asked.body.contains("files_read_file") || !asked.body.contains("\"tools\"") {
                return says("It has read the note many times.");
            }
            let mut arrivals = noted.lock().unwrap();
            arrivals.push(Instant::now());
            match arrivals.len() {
                STEPS.. => says("Done."),
                step => calls("files_read_file", json!({"path": "note.txt", "end_line": 8 + step})),
            }
        });
        let mut command = place.belay(&["run", "read", "--read", "work", "--max-steps", "300"]);
        run(command.env("BELAY_MODEL", "scripted").env("BELAY_BASE_URL", format!("{}/v1", model.url)));
        let times: Vec<_> = arrivals.lock().unwrap().windows(2).map(|pair| pair[1] - pair[0]).collect();
        // The first step also loads the plugin.
        [median(times[198..201].into()), median(times[1..4].into())]
    };
    row("The loop at step 200, and at step 2", medians(15, one_run), 2.0);
}
