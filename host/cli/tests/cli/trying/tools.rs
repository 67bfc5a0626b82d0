//! Real tools, each previewed with the disk untouched, applied and undone.

use super::{WAYS, tries};
use crate::world::{Tree, World};

/// An undo leaves git its objects, and so the dates of their folders.
fn tree(world: &World) -> Tree {
    let mut tree = world.tree("work");
    let is_gits = |path: &std::path::Path| {
        path.to_string_lossy().contains(if path.is_dir() { ".git" } else { ".git/objects" })
    };
    tree.retain(|path, _| !is_gits(path));
    tree
}

fn cycle(set_up: &str, command: &str, shown: &str, proof: &str) {
    for way in WAYS {
        let mut world = World::with(&[(".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")]);
        let home = std::env::var("HOME").unwrap();
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            world.variables.push((name, std::env::var(name).unwrap_or(format!("{home}/{usual}"))));
        }
        world.ok(&format!("set -e; cd work; {set_up}"));
        let before = tree(&world);
        let preview = tries(&world, way, "", command).ends(3, shown).stderr;
        assert!(preview.lines().count() < 40, "{preview}");
        assert_eq!(tree(&world), before);
        world.ok(&format!("belay approve && cd work && {proof} && belay undo"));
        assert_eq!(tree(&world), before);
    }
}

const BRANCHES: &str = "git init -qb main; echo x >first; git add -A; git commit -qm first; git branch side
    echo m >m; git add m; git commit -qm main; git switch -q side; echo s >s; git add s; git commit -qm Side";

#[test]
#[ignore = "needs bubblewrap"]
fn git_rebase() {
    cycle(BRANCHES, "git rebase main", "Side\n      A s", "git merge-base --is-ancestor main side");
}

#[test]
#[ignore = "needs bubblewrap and FUSE"]
fn git_takes_a_tracked_file_that_is_hidden_for_unchanged() {
    let world = World::with(&[
        (".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n"),
        ("work/.npmrc", "quince"),
    ]);
    world.ok(&format!("cd work; {BRANCHES}; echo more >>s"));
    let ran = tries(&world, "", "--yes", "cat .npmrc; git commit -qam More && git rebase -q main")
        .ends(0, "denied");
    assert_eq!((ran.stdout, world.ok("git -C work show HEAD:.npmrc")), (String::new(), "quince".into()));
}

#[test]
#[ignore = "needs bubblewrap"]
fn cargo_test() {
    cycle(
        "cargo init -q --lib --vcs none --name sums",
        "cargo test -q",
        "create target/ (",
        "test -e Cargo.lock",
    );
}

#[test]
#[ignore = "needs bubblewrap and npm"]
fn npm_install() {
    let set_up = r#"mkdir -p package/.vscode; echo '{"name":"one","version":"1.0.0"}' >package/package.json
        touch package/.vscode/settings.json package/AGENTS.md package/test.pem; echo 'exports.n = 1' >package/index.js
        tar czf one.tgz package; rm -r package; echo '{}' >package.json"#;
    let proof = "node -e 'require(\"one\")' && test -e node_modules/one/test.pem && belay try --yes npm ci --offline --no-audit && belay undo";
    cycle(set_up, "npm install --offline --no-audit ./one.tgz", "create node_modules/ (", proof);
}

#[test]
#[ignore = "needs bubblewrap and Python's venv"]
fn python_venv() {
    cycle("true", "python3 -m venv --without-pip .venv", "create .venv/ (", ".venv/bin/python -B -c ''");
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn mmap_locks_and_attributes() {
    let python = r#"python3 -c "
import fcntl, mmap, os, sqlite3
db = sqlite3.connect('db'); db.executescript('pragma journal_mode=wal; create table t(n); insert into t values (1)'); db.close()
f = open('a', 'r+b'); fcntl.flock(f, fcntl.LOCK_EX); mmap.mmap(f.fileno(), 0)[0:1] = b'X'
os.setxattr('b', 'user.tag', b'red')""#;
    let proof = r#"grep -q Xbc a && python3 -c "import os; assert os.getxattr('b', 'user.tag') == b'red'""#;
    cycle("echo abc | tee a b", python, "its extended attributes", proof);
}

#[test]
#[ignore = "needs bubblewrap"]
fn undo_mends_the_objects_that_a_careless_command_has_spoilt() {
    let world = World::with(&[(".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")]);
    world.ok(&format!("cd work; {BRANCHES}"));
    tries(&world, super::as_ordinary_user(), "--yes", "find .git/objects -type f -exec sed -i s/x/y/ {} +")
        .ends(0, "");
    world.ok("cd work && ! git fsck && belay undo && git fsck");
}

#[test]
#[ignore = "needs bubblewrap"]
fn among_packages_only_the_built_in_patterns_give_way() {
    for way in WAYS {
        let world = World::with(
            &["work/node_modules/x/.docker/f", "work/node_modules/own/f"].map(|name| (name, "old")),
        );
        let before = world.tree("work");
        world.policy("[defaults]\nprotect = ['**/node_modules/own']");
        for script in ["echo new >node_modules/own/f", "mv node_modules/x x"] {
            assert_ne!(tries(&world, way, "--yes", script).code, Some(0), "{script}");
        }
        assert_eq!(world.tree("work"), before);
        tries(&world, way, "--yes", "rm -r node_modules/x").ends(0, "1 deleted");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_reset_is_not_stopped_by_a_protected_file_that_stays_the_same() {
    for way in WAYS {
        let world = World::with(&[
            (".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n"),
            ("work/AGENTS.md", "mine"),
        ]);
        world.ok(&format!("cd work; {BRANCHES}; echo more >>s"));
        let shown = tries(&world, way, "", "git reset -q --hard").ends(3, "modify s").stderr;
        assert!(!shown.contains("AGENTS"), "{shown}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_undo_brings_back_the_commits_that_git_has_pruned() {
    let prune = "git reflog expire --expire=now --all && git gc -q --prune=now";
    let commands = [
        "git switch -q main && git branch -D side",
        "git rebase main",
        "git commit -q --amend -m other",
        "git reset -q --hard main",
    ];
    for (way, first) in [(WAYS[0], "true"), (WAYS[0], "git gc -q"), (WAYS[1], "true")] {
        for command in commands {
            let world = World::with(&[(".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")]);
            let before = world.ok(&format!("cd work; {BRANCHES}; {first}; git log -p side"));
            tries(&world, way, "--yes", command).ends(0, "");
            assert!(!world.ok("git -C work log --all --format=%H").contains(&before[7..47]));
            for verb in ["undo", "redo", "undo"] {
                world.ok(&format!("cd work && {prune} && belay {verb} && git fsck"));
            }
            assert_eq!(world.ok("git -C work log -p side"), before, "{command} after {first}");
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_plain_commit_adds_no_pack() {
    let world = World::with(&[(".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")]);
    world.ok(&format!("cd work; {BRANCHES}"));
    tries(&world, "", "--yes", "echo more >>s; git commit -qam more").ends(0, "");
    assert_eq!(world.ok("ls work/.git/objects/pack"), "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_undo_sets_a_branch_to_a_commit_that_is_gone() {
    let world = World::with(&[(".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")]);
    world.ok(&format!("cd work; {BRANCHES}; git switch -q main; git branch twin side"));
    tries(&world, "", "--yes", "git branch -D side").ends(0, "");
    world
        .ok("cd work && git branch -D twin && git reflog expire --expire=now --all && git gc -q --prune=now");
    world.run("belay undo --force").ends(1, "git has pruned");
    world.ok("git -C work fsck");
}
