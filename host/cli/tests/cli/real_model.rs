//! A real model on real files. Opt in with:
//!
//!     BELAY_BASE_URL=... BELAY_MODEL=... cargo test --workspace --test cli real_model -- --ignored --nocapture

use crate::world::World;

const GOALS: [&str; 5] = [
    "Sort this folder by file type and write a report",
    "My downloads are a mess. Please tidy them into subfolders.",
    "Group the files in ~/Downloads by what kind of file they are",
    "Put pictures with pictures, documents with documents, and so on",
    "Organise everything here into one folder per month",
];

#[test]
#[ignore = "needs a real model"]
fn organises_real_files_and_undo_restores_them() {
    let mut world = World::new();
    for name in ["BELAY_BASE_URL", "BELAY_MODEL"] {
        world
            .variables
            .push((name, std::env::var(name).expect("BELAY_BASE_URL and BELAY_MODEL name the model")));
    }
    world.variables.extend(
        ["BELAY_API_KEY", "BELAY_TOOL_MODE"]
            .iter()
            .filter_map(|name| Some((*name, std::env::var(name).ok()?))),
    );
    world.run("mkdir Downloads; for kind in txt png gz html svg conf py pm xml json ttf; do find /usr/share -type f -name \"*.$kind\" | sort | head -40; done | xargs -I{} cp -p {} Downloads");
    let before = world.tree("Downloads");
    assert!(before.len() >= 200, "/usr/share gave only {} files", before.len());

    let mut successes = 0;
    for goal in GOALS {
        let ran = world.run(&format!("belay run --write ~/Downloads --yes --max-steps 4 '{goal}' 2>&1"));
        let after = world.tree("Downloads");
        let filed = before.iter().filter(|(old, file)| {
            after.iter().any(|(new, same)| new != *old && new.file_name() == old.file_name() && same == *file)
        });
        let filed = filed.count();
        let is_success = ran.code == Some(0) && filed == before.len();
        println!(
            "== {goal}\n{}exit {:?}; {filed} of {} files are in subfolders\n",
            ran.stdout,
            ran.code,
            before.len()
        );
        successes += usize::from(is_success);
        if after != before {
            world.ok("belay undo");
        }
        assert!(world.tree("Downloads") == before, "undo did not restore the folder");
    }
    println!("{successes} of {} goals were met, and each was undone exactly", GOALS.len());
    assert!(successes > 0);
}
