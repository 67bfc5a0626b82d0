//! The manual: what `belay manual` prints, and the links between the pages.

use std::fs;
use std::path::{Path, PathBuf};

use crate::terminal::Terminal;
use crate::world::{REPOSITORY, World};

#[test]
fn the_committed_reference_is_what_the_program_prints() {
    let committed = fs::read_to_string(format!("{REPOSITORY}/docs/reference.md")).unwrap_or_default();
    assert!(
        World::new().ok("belay manual markdown") == committed,
        "docs/reference.md is stale; run: cargo run -- manual markdown > docs/reference.md"
    );
}

#[test]
fn every_command_and_option_has_help() {
    let reference = World::new().ok("belay manual markdown");
    let bare: Vec<_> = reference.lines().filter(|line| line.ends_with("`: ")).collect();
    assert!(bare.is_empty(), "these need a doc comment: {bare:?}");
    for section in reference.split("\n### `").skip(1) {
        let about = section.lines().nth(2).unwrap_or_default();
        assert!(about.starts_with(char::is_uppercase), "this needs a doc comment: {section}");
    }
}

#[test]
fn the_man_page_has_nested_commands_and_each_shared_option_once() {
    let page = World::new().ok("belay manual man").replace("\\-", "-");
    for words in [".TH BELAY 1", "belay plugin publish", "belay memory forget", "--skip-conflicts"] {
        assert!(page.contains(words), "{words}: {page}");
    }
    for words in ["Conflict with later work\n", "A team\\*(Aqs ceiling\n", "BELAY_TOOL_MODE"] {
        assert!(page.contains(words), "{words}: {page}");
    }
    assert_eq!(page.matches("--max-steps").count(), 1);
}

#[test]
fn completions_offer_commands_and_options() {
    let world = World::new();
    world.ok("belay manual bash >belay.bash");
    for (before, start, whole) in [("plugin", "pub", "publish"), ("undo", "--sk", "--skip-conflicts")] {
        let script = format!(
            ". ./belay.bash; COMP_WORDS=(belay {before} {start}) COMP_CWORD=2; _belay belay {start} {before}; echo ${{COMPREPLY[*]}}"
        );
        assert_eq!(world.ok(&format!("bash -c '{script}'")).trim(), whole);
    }
    assert!(world.ok("belay manual zsh").starts_with("#compdef belay"));
    assert!(world.ok("belay manual fish").contains("-l skip-conflicts"));
    world.run("belay manual csh").ends(2, "bash, zsh, fish");
}

#[test]
fn a_clients_printed_settings_keep_every_grant() {
    let world = World::new();
    world.run("belay mcp --print-config cursor").ends(0, "reach nothing yet");
    let grants = [
        "--net=https://example.org",
        "--env=A=b",
        "--run=make test",
        "--mail=home",
        "--mail-to=a@example.org",
        "--webhook=chat",
        "--run-net",
        "--browser",
    ];
    let ran = world.run(&format!("belay mcp --print-config cursor '{}'", grants.join("' '"))).ends(0, "");
    assert_eq!(ran.json()["mcpServers"]["belay"]["args"].as_array().unwrap()[1..], grants);
    assert!(!ran.stderr.contains("reach nothing yet"));
}

#[test]
fn a_table_lines_up_at_a_terminal_and_a_files_tabs_stay() {
    let world = World::with(&[("work/a.pdf", "a\tb\nlonger\tc\n"), ("work/b.jpg", "x")]);
    let line = "belay call files.organise-files path=/work by=type --write work --dry-run";
    assert!(world.ok(line).contains("folder\tfiles\tbytes\n"));
    Terminal::start(&world, line).see("folder     files  bytes\r\nDocuments  1      13\r\n");
    world.write("work/c.txt", "a\tb\nlonger\tc\n");
    Terminal::start(&world, "belay call files.read-file path=/work/c.txt --read work").see("a\tb\r\n");
}

/// A page without its fenced blocks, in which nothing is a link or a heading.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept =
            heading.trim().chars().filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let text = prose(page);
    text.lines()
        .filter(|line| line.starts_with('#'))
        .map(|line| anchor(line.trim_start_matches('#')))
        .collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let root = Path::new(REPOSITORY).canonicalize().unwrap();
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> = docs
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([root.join("README.md")])
        .collect();
    let (mut checked, mut broken) = (0, Vec::new());
    for page in &pages {
        let text: String = prose(page).split('`').step_by(2).collect();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            checked += 1;
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.strip_prefix(&root).unwrap().display()));
            }
        }
    }
    assert!(
        checked > pages.len() && broken.is_empty(),
        "of {checked} links, these lead nowhere: {broken:#?}"
    );
}
