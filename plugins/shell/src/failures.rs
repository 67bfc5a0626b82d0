//! Cuts a test run down to its failures. Only lines known to be harmless go, so an unknown one stays.

use std::collections::HashMap;

use crate::text::pattern;

/// Patterns for the whole lines of one test runner.
struct Runner {
    /// Shows that it ran, in the output or as the command.
    sign: &'static str,
    /// A test that passed or was skipped, or progress.
    noise: &'static str,
    /// The start and end of a report of failures, which may quote anything and stays whole.
    report: Option<[&'static str; 2]>,
    /// Marks the noise that takes several lines to tell.
    blocks: fn(&[&str], &mut [bool]),
}

const RUNNERS: [Runner; 7] = [
    Runner {
        sign: r"(\S*/)?cargo (\+\S+ )?(test|t|nextest)( .*)?|running \d+ tests?| +Finished `test` profile.*",
        noise: concat!(
            r"test .* \.\.\. (ok|ignored(, .*)?)|running \d+ tests?|[.i]+( \d+/\d+)?",
            r"| +(Compiling|Checking|Downloaded|Fresh) \S+ v\d.*| +Running (unittests )?\S+ \(.*\)",
            r"| +(Finished `|Doc-tests |Downloading crates|Blocking waiting|Updating crates|Locking \d).*",
        ),
        report: Some([r"failures:|  std(out|err) ─+", r"test result: .*| +(PASS|Summary) \[.*"]),
        blocks: |_, _| {},
    },
    Runner {
        sign: r" +Starting \d+ tests? across .*",
        noise: r" +(PASS|SKIP|START) \[.*| Nextest run ID .*|─+",
        report: None,
        blocks: |_, _| {},
    },
    Runner {
        sign: r"=+ test session starts =+|\d+ (passed|failed).* in [\d.]+s.*",
        noise: concat!(
            r"\S+::.* (PASSED|(SKIPPED|XFAIL)( \(.*\))?) *(\[ *\d+%\])?|(\S+ )?[.sx]+ +\[ *\d+%\]",
            r"|(\[gw\d+\] \[ *\d+%\] )?PASSED \S+::.*|(platform \w+ --|cachedir:|plugins:) .*",
        ),
        report: Some([r"=+ (FAILURES|ERRORS) =+", r"=+ (short test summary info|.* in [\d.]+s.*) =+"]),
        blocks: |_, _| {},
    },
    Runner {
        sign: r"Ran \d+ tests? in [\d.]+s",
        noise: r#".* \.\.\. (ok|skipped ['"].*|expected failure)|[.sx]+"#,
        report: Some([r"={70}", r"Ran \d+ tests? in .*"]),
        blocks: unittest_names,
    },
    Runner {
        sign: r"=== RUN .*|(ok  |FAIL)\t\S+.*",
        noise: r" *--- (PASS|SKIP): .*|=== PAUSE .*|PASS|\? +\t.*\[no test files\]|go: downloading .*",
        report: None,
        blocks: go_logs,
    },
    // Jest, Vitest, and Node's own reporter.
    Runner {
        sign: r"Test Suites: .*| Test Files  .*|ℹ tests \d+",
        noise: r" *[✓✔√○↓﹣] .*| ?PASS .*",
        report: Some([r" *● .*|⎯+ .*|✖ failing tests:", r" ?PASS .*|FAIL .*|Test Suites: .*"]),
        blocks: |_, _| {},
    },
    Runner {
        sign: r"TAP version \d+|1\.\.\d+",
        noise: r"TAP version \d+",
        report: None,
        blocks: tap_results,
    },
];

/// Drops the noise of each runner that shows in `command` or its output, and says how much that was.
pub fn keep(command: &str, streams: &mut [String; 2]) {
    let ran = |runner: &&Runner| {
        let sign = pattern(runner.sign);
        streams.iter().flat_map(|text| text.lines()).chain([command]).any(|line| sign.is_match(line))
    };
    let runners: Vec<_> = RUNNERS.iter().filter(ran).collect();
    let dropped: usize = streams.iter_mut().map(|text| drop_noise(text, &runners)).sum();
    if dropped > 0 {
        let text = &mut streams[usize::from(streams[0].is_empty())];
        let lines = if dropped == 1 { "line" } else { "lines" };
        *text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        *text += &format!("[{dropped} {lines} of passing tests and progress left out; `full` shows all]\n");
    }
}

fn drop_noise(text: &mut String, runners: &[&Runner]) -> usize {
    let lines: Vec<_> = text.lines().collect();
    let (mut noisy, mut reported) = (vec![false; lines.len()], vec![false; lines.len()]);
    for runner in runners {
        let (noise, report) = (pattern(runner.noise), runner.report.map(|ends| ends.map(pattern)));
        let mut inside = false;
        for (at, line) in lines.iter().enumerate() {
            if let Some([start, end]) = &report {
                inside = if inside { !end.is_match(line) } else { start.is_match(line) };
            }
            reported[at] |= inside;
            noisy[at] |= noise.is_match(line);
        }
        (runner.blocks)(&lines, &mut noisy);
    }
    let (mut kept, mut dropped, mut after_noise) = (String::new(), 0, false);
    for (at, line) in text.split_inclusive('\n').enumerate() {
        after_noise = !reported[at] && (noisy[at] || after_noise && line == "\n");
        if after_noise { dropped += 1 } else { kept += line }
    }
    *text = kept;
    dropped
}

/// A test with a docstring has its name on the line above its result.
fn unittest_names(lines: &[&str], noisy: &mut [bool]) {
    let name = pattern(r"\w+ \([\w.]+\)");
    for at in 1..lines.len() {
        noisy[at - 1] |= noisy[at] && name.is_match(lines[at - 1]);
    }
}

/// The start and logs of each test that passed. One that never ended may be what crashed.
fn go_logs(lines: &[&str], noisy: &mut [bool]) {
    let mut unpassed = HashMap::<_, i32>::new();
    for line in lines {
        match line.split_whitespace().take(3).collect::<Vec<_>>()[..] {
            ["===", "RUN", name] => *unpassed.entry(name).or_default() += 1,
            ["---", "PASS:" | "SKIP:", name] => *unpassed.entry(name).or_default() -= 1,
            _ => {}
        }
    }
    let mut passed = false;
    for (line, noisy) in lines.iter().zip(noisy) {
        passed = match line.strip_prefix("=== ") {
            Some(rest) => rest.split_whitespace().nth(1).and_then(|name| unpassed.get(name)) == Some(&0),
            None => passed && line.starts_with("    "),
        };
        *noisy |= passed;
    }
}

/// A result's block of YAML goes or stays with it.
fn tap_results(lines: &[&str], noisy: &mut [bool]) {
    let noise = pattern(r" *(ok( \d+| - .*)?|ok \d+ .*|# Subtest: .*)| +1\.\.\d+");
    let (mut margin, mut passed) = (None, false);
    for (line, noisy) in lines.iter().zip(noisy) {
        let (word, indent) = (line.trim_start(), line.len() - line.trim_start().len());
        margin = margin.filter(|margin| indent >= *margin || word.is_empty());
        match margin {
            Some(start) => margin = margin.filter(|_| indent > start || word != "..."),
            None if word == "---" && indent > 0 => margin = Some(indent),
            None => passed = noise.is_match(line),
        }
        *noisy |= passed;
    }
}
