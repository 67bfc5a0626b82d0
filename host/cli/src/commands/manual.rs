//! `belay manual`: completions, the man page and the command reference, all from clap's description of the commands.

use clap::{Arg, Command, CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::args::Cli;
use crate::show::Printer;

#[derive(clap::Args)]
pub struct Args {
    /// The man page, the reference in Markdown, or a shell's completions
    what: What,
}

#[derive(Clone, Copy, ValueEnum)]
enum What {
    Man,
    Markdown,
    Bash,
    Zsh,
    Fish,
}

pub fn manual(args: Args, out: Printer) -> Outcome {
    let text = match args.what {
        What::Man => man_page(),
        What::Markdown => markdown(),
        What::Bash => completions(Shell::Bash),
        What::Zsh => completions(Shell::Zsh),
        What::Fish => completions(Shell::Fish),
    };
    out.line(&text);
    out.value(&json!({"status": "ok", "data": text}));
    Ok(Exit::DONE)
}

fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "belay", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// A command, or a group of options that several commands share.
#[derive(Default)]
struct Section {
    title: String,
    about: String,
    /// The titles of the groups that it also takes.
    groups: Vec<String>,
    /// Each argument as it is typed, and its help.
    rows: Vec<(String, String)>,
}

/// An option with a heading in `--help` is listed once, under that heading, and not with each command.
#[derive(Default)]
struct Reference {
    commands: Vec<Section>,
    groups: Vec<Section>,
}

impl Reference {
    fn new() -> Self {
        let (mut reference, mut root) = (Self::default(), Cli::command().disable_help_subcommand(true));
        root.build();
        reference.add(&root, "belay");
        reference
    }

    fn add(&mut self, command: &Command, name: &str) {
        let about = [command.get_long_about().or(command.get_about()), command.get_after_help()];
        let about =
            about.into_iter().flatten().map(|text| format!("{}.", one_line(text).trim_end_matches('.')));
        let mut section =
            Section { title: name.into(), about: about.collect::<Vec<_>>().join(" "), ..Section::default() };
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help") {
            let row = (spelling(arg), help(arg));
            if let Some(heading) = arg.get_help_heading() {
                self.share(heading, row);
                if !arg.is_global_set() && !section.groups.iter().any(|it| it == heading) {
                    section.groups.push(heading.into());
                }
            } else if arg.is_positional() {
                section.title += &format!(" {}", row.0);
                section.rows.extend(Some(row).filter(|(_, help)| !help.is_empty()));
            } else {
                section.rows.push(row);
            }
        }
        if !command.is_subcommand_required_set() {
            self.commands.push(section);
        }
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            self.add(inner, &format!("{name} {}", inner.get_name()));
        }
    }

    fn share(&mut self, heading: &str, row: (String, String)) {
        match self.groups.iter_mut().find(|group| group.title == heading) {
            Some(group) if group.rows.contains(&row) => {}
            Some(group) => group.rows.push(row),
            None => {
                self.groups.push(Section { title: heading.into(), rows: vec![row], ..Section::default() })
            }
        }
    }
}

fn one_line(text: &impl ToString) -> String {
    text.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn spelling(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|letter| format!("-{letter}, "));
    format!("{}{arg}", short.unwrap_or_default())
}

fn help(arg: &Arg) -> String {
    let mut text = arg.get_help().map(one_line).unwrap_or_default();
    if arg.get_action().takes_values() {
        let values: Vec<_> = arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        if !values.is_empty() {
            text += &format!(" [one of: {}]", values.join(", "));
        }
        if let [default] = arg.get_default_values() {
            text += &format!(" [default: {}]", default.display());
        }
    }
    if arg.is_required_set() && !arg.is_positional() {
        text += " [required]";
    }
    text.trim().into()
}

fn markdown() -> String {
    let Reference { commands, groups } = Reference::new();
    let mut page = "# Command reference\n\n\
        `belay manual markdown` writes this page. [Commands](commands.md) has the exit codes, the JSON and the environment.\n"
        .to_owned();
    for (part, sections, quote) in [("Shared options", groups, ""), ("Commands", commands, "`")] {
        page += &format!("\n## {part}\n");
        for Section { title, mut about, groups, rows } in sections {
            let link = |group: &String| format!("[{group}](#{})", group.to_lowercase().replace(' ', "-"));
            about = escape(&about);
            if !groups.is_empty() {
                about += &format!(" Also takes: {}.", groups.iter().map(link).collect::<Vec<_>>().join(", "));
            }
            let rows: Vec<_> =
                rows.iter().map(|(arg, help)| format!("- `{arg}`: {}", escape(help))).collect();
            for block in [format!("### {quote}{title}{quote}"), about, rows.join("\n")] {
                if !block.is_empty() {
                    page += &format!("\n{block}\n");
                }
            }
        }
    }
    page
}

/// Help is plain text, apart from what it puts in backticks.
fn escape(text: &str) -> String {
    let plain = |part: &str| part.replace('*', "\\*").replace('<', "\\<");
    let parts = text.split('`').enumerate();
    parts.map(|(at, part)| if at % 2 == 0 { plain(part) } else { part.into() }).collect::<Vec<_>>().join("`")
}

/// The rows of the table under a heading in `docs/commands.md`, as plain text.
fn table(heading: &str) -> impl Iterator<Item = (String, String)> {
    let plain = |cell: &str| {
        let mut parts = cell.split("](");
        let first = parts.next().unwrap_or_default().to_owned();
        let text = parts.fold(first, |text, part| text + part.split_once(')').map_or(part, |(_, rest)| rest));
        text.replace(['`', '['], "").trim().to_owned()
    };
    let lines = include_str!("../../../../docs/commands.md").lines().skip_while(move |line| *line != heading);
    let rows = lines.skip_while(|line| !line.starts_with("|-")).skip(1);
    rows.map_while(move |row| {
        let (name, meaning) = row.trim_matches('|').split_once('|')?;
        Some((plain(name), plain(meaning)))
    })
}

/// One page for all commands, where clap_mangen alone would make one for each.
fn man_page() -> String {
    // An empty date would vanish, and the version would move into its place.
    let (man, mut start) = (Man::new(Cli::command()).title("BELAY").date(" "), Vec::new());
    man.render_title(&mut start)
        .and_then(|()| man.render_name_section(&mut start))
        .expect("a vector takes every write");
    let (Reference { commands, groups }, mut roff) = (Reference::new(), Roff::new());
    roff.control("SH", ["SYNOPSIS"]).text([bold("belay"), roman(" [COMMAND] [OPTIONS]")]);
    for (part, sections) in [("COMMANDS", commands), ("SHARED OPTIONS", groups)] {
        roff.control("SH", [part]);
        for Section { title, about, groups, rows } in sections {
            roff.control("SS", [title.as_str()]);
            if !about.is_empty() {
                roff.text([roman(about)]);
            }
            if !groups.is_empty() {
                roff.text([roman(format!("Also takes: {}.", groups.join(", ")))]);
            }
            for (arg, help) in rows {
                roff.control("TP", [""; 0]).text([bold(arg)]).text([roman(help)]);
            }
        }
    }
    for (part, heading) in [("EXIT STATUS", "## Exit codes"), ("ENVIRONMENT", "## Environment")] {
        roff.control("SH", [part]);
        for (name, meaning) in table(heading) {
            roff.control("TP", [""; 0]).text([bold(name)]).text([roman(meaning)]);
        }
    }
    roff.control("SH", ["SEE ALSO"]).text([roman("README.md and docs/, which come with Belay.")]);
    String::from_utf8_lossy(&start).into_owned() + &roff.render()
}
