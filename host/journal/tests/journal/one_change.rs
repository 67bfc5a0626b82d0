//! The parts of one change, taken in any order, never get in each other's way, and add up to the whole.

use belay_journal::{Author, Error, Id, LaterWork, Open, Selection};
use fastrand::Rng;

use crate::world::{Call, World, quick_folder, seeds};

const FILES: [&str; 8] = ["a", "b", "f/a", "f/b", "f/n", "g/a", "g/b", "g/n"];
const FOLDERS: [&str; 2] = ["f", "g"];

fn start() -> World {
    World::inside(quick_folder(), &[("a", "a"), ("b", "b"), ("f/a", "f/a"), ("f/b", "f/b")])
}

fn any_name(rng: &mut Rng) -> &'static str {
    rng.choice(FILES.iter().chain(&FOLDERS).collect::<Vec<_>>()).unwrap()
}

fn operate(Call { view, root }: &mut Call, rng: &mut Rng) -> Option<String> {
    let [file, other] = [(); 2].map(|()| FILES[rng.usize(..FILES.len())]);
    let folder = FOLDERS[rng.usize(..2)];
    match rng.u8(..9) {
        0 | 1 => {
            let open = view.open(root, file, Open { write: true, create: true, ..Open::default() }).ok()?;
            view.write(&open, None, rng.u32(..).to_string().as_bytes()).unwrap();
            Some(format!("write {file}"))
        }
        2 => view.remove_file(root, file).ok().map(|()| format!("rm {file}")),
        3 | 4 => view.rename(root, file, root, other).ok().map(|()| format!("mv {file} {other}")),
        5 => view.rename(root, "f", root, "g").ok().map(|()| "mv f g".into()),
        6 | 7 => view.create_folder(root, folder).ok().map(|()| format!("mkdir {folder}")),
        _ => {
            for inside in FILES.iter().filter(|name| name.starts_with(folder)) {
                let _ = view.remove_file(root, inside);
            }
            view.remove_folder(root, folder).ok().map(|()| format!("rm -r {folder}"))
        }
    }
}

fn call_of(world: &World, seed: u64) -> (Call, Vec<String>) {
    let mut rng = Rng::with_seed(seed);
    let mut call = world.call();
    let done = (0..rng.usize(3..9)).filter_map(|_| operate(&mut call, &mut rng)).collect();
    (call, done)
}

fn trial(seed: u64, is_proposed: bool) {
    let [world, model] = [start(), start()];
    let first = world.listing();
    let (call, mut story) = call_of(&world, seed);
    let mut diff = call.diff();
    if diff.edits.is_empty() {
        return;
    }
    model.journal.commit(&mut call_of(&model, seed).0.diff(), Author::default()).unwrap();
    let journal = &world.journal;
    match is_proposed {
        true => journal.propose(&mut diff, Author::default()).unwrap(),
        false => journal.commit(&mut diff, Author::default()).unwrap(),
    };

    let id = Some(Id::Change(1));
    let mut act = |verb: &str, names: &[&str]| {
        let only = world.paths(names);
        let result = match verb {
            "approve" => journal.approve(id, only),
            "undo" => journal.undo(id, &Selection { only, ..Selection::default() }),
            _ => journal.redo(id, &Selection { only, ..Selection::default() }),
        };
        match result {
            Ok(_) => story.push(format!("{verb} {names:?}, giving {:?}", world.listing())),
            Err(Error::NothingToDo(_) | Error::NoSuchChange(_)) => {}
            // Each approval is a change of its own, and may need another that is undone. That is then named.
            Err(Error::Conflict(conflicts))
                if is_proposed && matches!(conflicts[0].later, Some(LaterWork::Entry { .. })) =>
            {
                story.push(format!("{verb} {names:?} meets {:?}", conflicts[0].later));
            }
            Err(error) => panic!("seed {seed}: {verb} {names:?}: {error:?} after {story:#?}"),
        }
        story.clone()
    };
    let mut rng = Rng::with_seed(!seed);
    for _ in 0..8 {
        act(["approve", "approve", "undo", "redo"][rng.usize(..4)], &[any_name(&mut rng)]);
    }
    act("approve", &[]);
    act("redo", &[]);
    let story = act("approve", &[]);
    assert_eq!(world.listing(), model.listing(), "seed {seed}: {story:#?}");
    let story = act("undo", &[]);
    assert_eq!(world.listing(), first, "seed {seed}: {story:#?}");
}

#[test]
fn the_parts_of_an_applied_change_add_up() {
    seeds(300).for_each(|seed| trial(seed, false));
}

#[test]
fn the_parts_of_a_proposal_add_up() {
    seeds(300).for_each(|seed| trial(seed, true));
}
