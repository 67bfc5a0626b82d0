//! Native programs on the staged tree, beside the same under bubblewrap on the disk.

use std::process::Command;
use std::time::Duration;

use crate::client::Client;
use crate::measure::{line, medians, memory_row, milliseconds, peak_memory, row, skipped, time};
use crate::place::{Place, run};

fn with_toolchains(mut command: Command) -> Command {
    let is_wanted =
        |name: &std::ffi::OsString| ["PATH", "HOME", "RUSTUP_HOME", "CARGO_HOME"].iter().any(|it| name == it);
    command.envs(std::env::vars_os().filter(|(name, _)| is_wanted(name)));
    command
}

fn on_disk(place: &Place, words: &[&str]) -> Command {
    let work = place.path("work").display().to_string();
    let isolation =
        "--unshare-all --die-with-parent --new-session --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp";
    let isolation: Vec<_> = isolation.split(' ').chain(["--bind", &work, &work, "--chdir", &work]).collect();
    with_toolchains(place.program("bwrap", &[&isolation, words].concat()))
}

fn tried(place: &Place, words: &[&str]) -> Command {
    with_toolchains(place.belay(&[&["try", "--write", "work", "--yes", "--"], words].concat()))
}

fn both(place: &Place, rounds: usize, words: &[&str]) -> [Duration; 2] {
    medians(rounds, |_| [tried, on_disk].map(|way| time(|| run(&mut way(place, words)))))
}

fn set_up(place: &Place, script: &str) -> Result<(), String> {
    let mut shell =
        with_toolchains(place.program("sh", &["-ec", &format!("bwrap --version; cd work; {script}")]));
    let output = shell.output().map_err(|error| error.to_string())?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).trim().into()) }
}

pub fn start_and_builds() {
    let place = Place::new("try");
    if let Err(why) = set_up(&place, "cargo init -q --lib --vcs none --name sums; cargo test -q") {
        return skipped("belay try", &why);
    }
    let [belay, baseline] = both(&place, 31, &["true"]);
    let more = belay.saturating_sub(baseline);
    let [belay, baseline] = [belay, baseline].map(milliseconds);
    let holds = more <= Duration::from_millis(10);
    line(
        ["Start a program", &belay, &baseline, &format!("+{}", milliseconds(more)), "+10 ms or less"],
        Some(holds),
    );
    row("A warm cargo test", both(&place, 9, &["cargo", "test", "-q"]), 1.3);

    let packages = r#"echo '{}' >package.json; mkdir package; for n in $(seq 30); do seq 500 >package/$n.js; done
        for n in $(seq 72); do echo "{\"name\":\"p$n\",\"version\":\"1.0.0\"}" >package/package.json; tar czf $n.tgz package; done
        npm install --offline --no-audit --cache ../cache ./*.tgz"#;
    match set_up(&place, packages) {
        Ok(()) => row(
            "npm ci, 72 packages",
            both(&place, 5, &["npm", "ci", "--offline", "--no-audit", "--cache", "/tmp/npm"]),
            1.3,
        ),
        Err(why) => skipped("npm ci", &why),
    }
    place.remove();
}

fn fill(place: &Place, count: usize) {
    for number in 0..count {
        place.write(&format!("work/{}/{number}.txt", number / 50), number.to_string());
    }
}

pub fn git_status() {
    let repository = Place::kept("walk", |place| {
        fill(place, 20_000);
        set_up(
            place,
            "git init -q; git add -A; git -c user.name=A -c user.email=a@example.org commit -qm all; sleep 1; git status",
        )
    });
    let place = match repository {
        Ok(place) => place,
        Err(why) => return skipped("git status", &why),
    };
    let status = ["git", "--no-optional-locks", "status"];
    row("git status of 20,000 files, the first", both(&place, 5, &status), 5.0);
    let mut client = Client::with(&place, &["--run", "git *", "--yes=all"]);
    let times = medians(9, |_| {
        let call = || client.call("shell_run_command", r#"{"argv":["git","status"]}"#, "working tree clean");
        [time(call), time(|| run(&mut on_disk(&place, &status)))]
    });
    row("  and each later one of the same client", times, 1.5);
}

pub fn many_seen() {
    let kept = Place::kept("seen", |place| {
        fill(place, 200_000);
        set_up(place, "true")
    });
    let place = match kept {
        Ok(place) => place,
        Err(why) => return skipped("A program sees 200,000 files", &why),
    };
    let peak = peak_memory(&mut tried(&place, &["sh", "-c", "du -s; sleep 0.1"]));
    memory_row("A program sees 200,000 files: peak memory", peak, 100.0);
}
