//! A damaged database, and a folder that cannot be read.

use std::fs;

use crate::runs::writes;
use crate::server::{Server, says};
use crate::world::World;

/// Each command, with the databases that it needs.
const COMMANDS: [(&str, &[&str]); 12] = [
    ("call files.read-file path=notes.md --read work", &[]),
    ("log", &["journal/journal.db"]),
    ("diff", &["journal/journal.db"]),
    ("undo r1", &["journal/journal.db"]),
    ("redo", &["journal/journal.db"]),
    ("approve", &["journal/journal.db"]),
    ("gc", &["journal/journal.db"]),
    ("run hello --write work", &["journal/journal.db", "runs.db"]),
    ("resume r1 again", &["journal/journal.db", "runs.db"]),
    ("memory list", &["memory.db"]),
    ("search dentist --read work", &["documents.db"]),
    ("schedule list", &["schedules.db"]),
];

fn with_every_database() -> (World, Server) {
    let mut world = World::with(&[("work/notes.md", "The dentist is on Monday.\n"), ("work/old", "1")]);
    let model = Server::model(
        [writes("/work/made")].into_iter().chain((0..9).map(|_| says("Done."))).collect::<Vec<_>>(),
    );
    world.use_model(&model);
    world.ok(
        "belay run write --write work && belay memory add 'I like tea' && belay search dentist --read work",
    );
    world.ok("belay schedule add hello --cron '0 8 * * *' && touch state/outbox.db && belay mail outbox");
    world.ok("belay exec $SCRIPT 'rm old' --write work --dry-run");
    (world, model)
}

fn check_damage(sound: usize) {
    for name in ["journal/journal.db", "runs.db", "memory.db", "documents.db", "schedules.db", "outbox.db"] {
        let (world, _model) = with_every_database();
        let path = world.path(&format!("state/{name}"));
        let mut bytes = fs::read(&path).unwrap();
        bytes[sound..].fill(0xff);
        fs::write(&path, &bytes).unwrap();
        for (command, needed) in COMMANDS {
            let (code, words) = if needed.contains(&name) { (1, "is damaged") } else { (0, "") };
            world.run(&format!("belay {command}")).ends(code, words);
        }
        let report = world.run("BELAY_MODEL=none belay doctor").ends(1, "").stdout;
        assert!(
            report.contains(&format!("{name} is damaged")) && report.matches("is sound").count() == 5,
            "{report}"
        );
        assert_eq!(fs::read(path).unwrap(), bytes);
    }
}

#[test]
fn a_file_that_is_no_database_stops_only_the_commands_that_need_it() {
    check_damage(0);
}

#[test]
fn so_does_one_that_opens_and_is_damaged_further_on() {
    check_damage(4096);
}

#[test]
fn a_tool_that_passes_over_what_it_cannot_read_is_not_taken_for_complete() {
    let world = World::with(&[("work/shut/a", "needle"), ("work/b", "needle"), ("work/c", "needle")]);
    // Root may read anything, unless it gives that up.
    let belay = match rustix::process::geteuid().is_root() {
        true => "setpriv --bounding-set -dac_override,-dac_read_search belay",
        false => "belay",
    };
    let search = format!("{belay} call files.search-files path=. pattern=needle --read work");
    assert!(world.json(&search).get("unreadable").is_none());
    world.ok("chmod 0 work/shut work/b");
    world.run(&search).ends(0, "could not read /work/b, /work/shut");
    let listing = world.json(&format!("{belay} call files.list-files path=. recursive=true --read work"));
    assert_eq!(listing["unreadable"], serde_json::json!(["/work/shut"]));
    world.ok("chmod 700 work/shut");
}
