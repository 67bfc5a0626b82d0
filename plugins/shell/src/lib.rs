//! The `shell` plugin. The host decides what may run and confines it; this makes the output short.

mod failures;
mod text;

use belay_sdk::{Result, process};

wit_bindgen::generate!({
    path: ["../../wit", "wit"],
    world: "belay:shell/shell",
    with: { "belay:host/types@0.1.0": belay_sdk::types },
});

const OPERATORS: [&str; 10] = ["|", "||", "&&", "&", ";", "<", ">", ">>", "2>&1", "2>/dev/null"];
/// Programs that may be given an operator as plain text.
const TAKE_OPERATORS: [&str; 9] = ["awk", "cut", "expr", "find", "grep", "rg", "sort", "test", "tr"];
/// Programs that show a file, which stays whole even if it is a log of tests.
const VIEWERS: [&str; 12] =
    ["awk", "cat", "diff", "git", "grep", "head", "nl", "rg", "sed", "sort", "tail", "zcat"];

struct Shell;

export!(Shell);

impl Guest for Shell {
    fn run_command(argv: Vec<String>, dir: Option<String>, full: Option<bool>) -> Result<Output> {
        check(&argv, dir.as_deref().unwrap_or("."))?;
        let command = process::Command { argv, dir, stdin: None, read_only: false };
        let ran = process::run(&command)?;
        let mut streams = [&ran.stdout, &ran.stderr].map(|bytes| text::plain(bytes));
        if full != Some(true) && !shows_a_file(&command.argv) {
            failures::keep(&command.argv.join(" "), &mut streams);
        }
        let [stdout, stderr] = text::cap(streams, ran.cut);
        if ran.code == 0 {
            return Ok(Output { code: 0, stdout, stderr });
        }
        let output = [stdout.trim_end(), stderr.trim_end()].join("\n");
        let (program, output) = (&command.argv[0], output.trim_matches('\n'));
        Err(Error::new(format!("`{program}` exited with code {}\n{output}", ran.code)))
    }
}

fn name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Refuses what was written for a shell: `rm a && ls b` would remove `b`.
fn check(argv: &[String], dir: &str) -> Result<()> {
    let example = r#"give the program and each argument as its own string: ["cargo", "test"]"#;
    let Some(program) = argv.first().filter(|program| !program.trim().is_empty()) else {
        return Err(Error::new("`argv` names no program").suggest(example));
    };
    let is_line = program.contains([' ', '\t', '\n', '|', '&', ';', '<', '>', '$', '`'])
        && !belay_sdk::path(dir).join(program).is_file();
    let has_operator =
        !TAKE_OPERATORS.contains(&name(program)) && argv.iter().any(|word| OPERATORS.contains(&&**word));
    if is_line || has_operator {
        return Err(Error::new("there is no shell to split a line, pipe, redirect or join commands")
            .suggest(format!("run one program in each call, with `dir` for cd, and {example}")));
    }
    Ok(())
}

fn shows_a_file(argv: &[String]) -> bool {
    let program = match argv {
        [_, flag, script, ..] if flag == "-c" && name(&argv[0]).ends_with("sh") => script,
        _ => &argv[0],
    };
    program.split_whitespace().next().is_some_and(|program| VIEWERS.contains(&name(program)))
}
