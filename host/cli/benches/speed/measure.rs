//! Timing work beside its baseline, and printing the two as a row.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The medians of all that `round` times, after one round that warms the caches. Each round times
/// the work and its baseline in turn, so that a busy spell on the machine weighs on both.
pub fn medians<const N: usize>(rounds: usize, round: impl FnMut(usize) -> [Duration; N]) -> [Duration; N] {
    let all: Vec<_> = (0..=rounds).map(round).collect();
    std::array::from_fn(|column| median(all[1..].iter().map(|times| times[column]).collect()))
}

/// The median of `count` turns in a row, for work that is only warm when nothing comes between.
pub fn typical<T>(count: usize, mut work: impl FnMut() -> T) -> Duration {
    median((0..count).map(|_| time(&mut work)).collect())
}

/// A line of the process's status in MiB, such as `VmHWM` for its peak resident memory. Linux only.
pub fn memory(process: u32, key: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

/// The peak resident memory of a command, which must succeed.
pub fn peak_memory(command: &mut Command) -> Option<f64> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = None;
    while child.try_wait().unwrap().is_none() {
        peak = memory(child.id(), "VmHWM").or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    peak
}

pub fn milliseconds(time: Duration) -> String {
    let count = time.as_secs_f64() * 1000.0;
    format!("{count:.*} ms", if count < 1.0 { 3 } else { usize::from(count < 100.0) })
}

pub fn line([work, belay, baseline, ratio, target]: [&str; 5], holds: Option<bool>) {
    let verdict = holds.map_or("", |holds| if holds { "holds" } else { "MISSED" });
    println!("{work:<46} {belay:>11} {baseline:>11} {ratio:>7}  {target:<14} {verdict}");
}

pub fn heading() {
    line(["Work (medians)", "Belay", "Baseline", "Ratio", "Target"], None);
}

pub fn row(work: &str, [belay, baseline]: [Duration; 2], most: f64) {
    let ratio = belay.div_duration_f64(baseline);
    let [belay, baseline] = [belay, baseline].map(milliseconds);
    line(
        [work, &belay, &baseline, &format!("{ratio:.2}x"), &format!("{most}x or less")],
        Some(ratio <= most),
    );
}

pub fn memory_row(work: &str, peak: Option<f64>, most: f64) {
    match peak {
        Some(peak) => {
            line([work, &format!("{peak:.1} MiB"), "", "", &format!("under {most} MiB")], Some(peak < most))
        }
        None => skipped(work, "it needs Linux's /proc"),
    }
}

pub fn skipped(work: &str, why: &str) {
    println!("{work:<46} not measured: {why}");
}
