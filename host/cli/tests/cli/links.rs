//! `hide` and `protect` hold for what a link leads to, and an edit spares a file's other names.

use serde_json::json;

use crate::world::{Ran, World};

const TARGETS: [&str; 8] = [
    "dots/zshrc",
    "hk/pre-commit",
    "scripts/lint",
    "editor/tasks.json",
    "v1/rc",
    "ci/workflows/a.yml",
    "shared/envrc",
    "git/config",
];

fn linked_world() -> World {
    let world = World::with(&[("work/vault/prod", "quince"), ("work/.git/HEAD", ""), ("work/deep/er/x", "")]);
    for target in TARGETS {
        world.write(&format!("work/{target}"), "old");
    }
    world.ok("cd work; ln -s dots/zshrc .zshrc; ln -s ../hk .git/hooks; ln -s ../scripts/lint hk/pre-push
        ln -s $PWD/editor .vscode; ln -s v1 current; ln -s current/rc .bashrc; ln -s ci .github
        ln -s ../../shared/envrc deep/er/.envrc; ln -s ../git/config .git/config; ln -s vault/prod .env
        ln -s later/profile .profile; ln -s .vimrc .vimrc");
    world
}

fn script(world: &World, steps: &str) -> Ran {
    world.run(&format!("belay exec $SCRIPT {steps} --write work --yes"))
}

fn sh(world: &World, script: &str) -> Ran {
    let arguments = json!({"argv": ["sh", "-c", script]});
    world.run(&format!("belay call shell.run-command '{arguments}' --run 'sh *' --write work --yes=all"))
}

#[test]
fn a_plugin_cannot_change_a_target_by_either_name() {
    let world = linked_world();
    let before = world.tree("work");
    for path in
        TARGETS.iter().chain(&[".zshrc", ".git/hooks/pre-commit", ".git/hooks/new", "hk/new", ".bashrc"])
    {
        script(&world, &format!("'write {path} new'")).ends(4, "it is protected");
    }
    for steps in [
        "'rm dots/zshrc'",
        "'mv dots away'",
        "'mv hk away'",
        "'rm current'",
        "'mv deep/er er'",
        "'ln dots/zshrc twin'",
        "'mkdir later' 'write later/profile new'",
        "'mkdir made' 'write made/profile new' 'mv made later'",
        "'mkdir made' 'symlink made later'",
        "'mkdir made' 'symlink made .cargo'",
        "'mkdir made' 'symlink made link' 'mv link .cargo'",
    ] {
        script(&world, steps).ends(4, "it is protected");
    }
    for path in [".env", "vault/prod"] {
        script(&world, &format!("'cat {path}'")).ends(4, "it is hidden");
    }
    assert_eq!(script(&world, "'ls vault' 'cat .zshrc'").ends(0, "").stdout, "old\n");
    assert_eq!(world.tree("work"), before);
    script(&world, "'write dots/other 1' 'write current/other 1' 'write ci/notes 1' 'mkdir later'")
        .ends(0, "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_cannot_change_a_target_by_either_name() {
    let world = linked_world();
    for path in TARGETS.iter().chain(&[".zshrc", ".git/hooks/new"]) {
        sh(&world, &format!("echo new >{path}")).ends(1, "Read-only");
    }
    sh(&world, "mv dots away").ends(1, "it is protected");
    assert!(!sh(&world, "cat vault/prod .env").stdout.contains("quince"));
    for script in ["mkdir later; echo new >later/profile", "ln -sfn dots current", "ln -s dots .cargo"] {
        sh(&world, script).ends(1, "it is protected");
    }
    assert!(!world.has("work/later/profile") && !world.has("work/.cargo"));
    assert_eq!(world.read("work/.bashrc"), "old");
    sh(&world, "echo 1 >dots/other").ends(0, "1 created");
}

#[test]
#[ignore = "needs bubblewrap"]
fn links_in_the_home_folder_reach_into_a_grant() {
    let world =
        World::with(&[("work/zshrc", "old"), ("work/netrc", "quince"), ("work/fish/config.fish", "old")]);
    world.ok(
        "mkdir .config; ln -s work/zshrc .zshrc; ln -s work/netrc .netrc; ln -s ../work/fish .config/fish",
    );
    script(&world, "'cat netrc'").ends(4, "it is hidden");
    script(&world, "'write fish/conf.d new'").ends(4, "it is protected");
    sh(&world, "echo new >zshrc").ends(1, "Read-only");
    let write = "belay call files.write-file path=/work/zshrc text=new --write work";
    world.ok(world.run(write).ends(4, "it is protected").remedy());
    world.ok(write);
    assert_eq!(world.read(".zshrc"), "new");
}

#[test]
fn a_link_beside_its_target_is_found_in_a_tree_of_any_size() {
    let world = World::with(&[("work/a/b/c/rc", "old"), ("work/a/b/c/prod", "quince")]);
    world.ok("cd work; mkdir $(seq 300); cd a/b; touch $(seq 5000); ln -s c/rc .envrc; ln -s c/prod .env");
    script(&world, "'write a/b/c/rc new'").ends(4, "it is protected");
    script(&world, "'cat a/b/c/prod'").ends(4, "it is hidden");
}

#[test]
fn a_link_between_two_protected_names_does_not_fix_its_folder() {
    let world = World::with(&[("work/app/AGENTS.md", "")]);
    world.ok("ln -s AGENTS.md work/app/CLAUDE.md");
    script(&world, "'mv app renamed'").ends(0, "1 moved");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_does_not_edit_a_hard_linked_backup_unasked() {
    let world = World::with(&[("work/a", "old")]);
    world.ok("chmod 640 work/a; ln work/a backup");
    let before = world.tree("work");
    world.policy("[confirm]\nrun = 'allow'");
    let call =
        r#"belay call shell.run-command '{"argv":["sh","-c","printf new >a"]}' --run 'sh *' --write work"#;
    world.run(call).ends(3, "hard links");
    assert_eq!(world.read("backup"), "old");
    world.ok("belay approve");
    world.ok("belay undo");
    assert_eq!((world.tree("work"), world.read("backup")), (before, "old".into()));
}
