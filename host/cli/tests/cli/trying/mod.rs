//! `belay try`, through FUSE and on a copy.

mod bounds;
mod caches;
mod random;
mod tools;

use crate::programs::is_running;
use crate::schedules::wait_until;
use crate::terminal::Terminal;
use crate::world::{Ran, World};

/// What goes before `belay`: nothing, or a place that has no /dev/fuse.
const WAYS: [&str; 2] = ["", "bwrap --dev-bind / / --dev /dev --die-with-parent"];

/// Root is held to modes like anyone else without these.
fn as_ordinary_user() -> &'static str {
    if rustix::process::geteuid().is_root() {
        "setpriv --bounding-set=-dac_override,-dac_read_search,-fowner"
    } else {
        ""
    }
}

fn line(world: &World, way: &str, options: &str, script: &str) -> String {
    world.write("script", script);
    format!("cd work && exec {way} belay try {options} -- sh -c \"$(cat ../script)\"")
}

fn tries(world: &World, way: &str, options: &str, script: &str) -> Ran {
    world.run(&line(world, way, options, script))
}

#[test]
#[ignore = "needs bubblewrap"]
fn doctor_says_which_way_is_in_use() {
    assert!(World::new().run(&format!("{} belay doctor", WAYS[1])).stdout.contains("staged on a copy"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn every_kind_of_change_is_shown_applied_and_undone() {
    let script = "sed -i s/one/two/ edit; mv folder moved; chmod +x mode; rm pipe; mkfifo pipe; ln -s /usr/bin/env link
        mkdir shut; echo z >shut/z; chmod 555 shut; echo new >locked; chmod 444 locked; ln moved/x twin; chmod 700 moved";
    for way in WAYS {
        let way = format!("{way} {}", as_ordinary_user());
        let files = ["edit", "folder/x", "mode", "pipe", "locked"].map(|name| format!("work/{name}"));
        let world = World::with(&files.each_ref().map(|name| (name.as_str(), "one\n")));
        let before = world.tree("work");
        let shown = tries(&world, &way, "", script).ends(3, "pending").stderr;
        for words in [
            "-one\n+two",
            "folder/ → moved/",
            "mode (mode 644 → 755)",
            "pipe (a pipe",
            "link to /usr/bin/env",
        ] {
            assert!(shown.contains(words), "{words} in {shown}");
        }
        assert_eq!(world.tree("work"), before);
        for verb in ["approve", "redo"] {
            world.ok(&format!("{way} belay {verb}"));
            let modes = world
                .ok("cd work; stat -c %A mode pipe shut locked moved; cat locked shut/z; stat -c %h twin");
            assert_eq!(modes, "-rwxr-xr-x\nprw-r--r--\ndr-xr-xr-x\n-r--r--r--\ndrwx------\nnew\nz\n2\n");
            world.ok(&format!("{way} belay undo"));
            assert_eq!(world.tree("work"), before);
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn it_exits_as_the_program_does_and_applies_a_failure_only_on_a_yes() {
    let world = World::new();
    assert_eq!(world.ok("cd work && echo in | belay try cat"), "in\n");
    tries(&world, "", "--yes", "touch made; exit 7").ends(7, "pending");
    world.run("cd work && belay try no-such-program").ends(127, "no program `no-such-program`");
    world.run("cd work && belay try ./none").ends(127, "no program at ./none");
    assert!(!world.has("work/made"));

    for (answer, is_made) in [("n", false), ("y", true)] {
        let script = "echo Name; test -t 0 && read name; touch $name; exit 7";
        let mut terminal = Terminal::start(&world, &format!("belay try --write work --yes sh -c '{script}'"));
        terminal.answer("Name", "made");
        assert!(terminal.answer("[d]iff: ", answer).contains("FAILED"));
        assert_eq!((terminal.exit_code(), world.has("work/made")), (7, is_made));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn it_has_only_the_folders_of_its_command_line() {
    let world = World::with(&[("work/in/a", "A"), ("other/note", "quince")]);
    world.ok("belay grant shell --write other");
    let note = world.path("other/note").display().to_string();
    world.run(&format!("cd work && belay try cat {note}")).ends(1, "No such file");
    assert_eq!(
        world.ok(&format!("cd work/in && belay try --read .. --read ../../other cat a {note}")),
        "Aquince"
    );
    let receipt = world.run("cd work && belay try --json cat in/a").json();
    assert_eq!(receipt["data"], serde_json::json!({"code": 0, "stdout": "A"}));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_save_made_while_it_runs_is_no_part_of_its_change() {
    for (index, way) in WAYS.into_iter().enumerate() {
        let world = World::with(&[("work/mine", "old"), ("work/both", "old")]);
        for (round, (script, code)) in [("touch made", 0), ("echo its >both", 5)].into_iter().enumerate() {
            let mark = format!("1.{index}{round}{}", std::process::id());
            let mut belay = world
                .command(&line(&world, way, "--yes", &format!("{script}; sleep {mark}")))
                .spawn()
                .unwrap();
            wait_until(|| is_running(&mark));
            world.ok(&format!("cd work; echo {round} | tee mine both letter"));
            assert_eq!(belay.wait().unwrap().code(), Some(code));
            world.run("belay undo");
            assert_eq!(world.ok("cd work; cat *"), format!("{round}\n").repeat(3));
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_is_hidden_protected_or_unreadable_stays_so() {
    for way in WAYS {
        let way = format!("{way} {}", as_ordinary_user());
        let world =
            World::with(&[("work/.env", "quince"), ("work/AGENTS.md", "mine"), ("work/shut", "quince")]);
        world.ok("chmod 0 work/shut");
        let ran = tries(&world, &way, "--yes", "ls -A; cat .env shut; touch made").ends(0, "1 created");
        assert_eq!(ran.stdout, "AGENTS.md\nshut\n");
        for script in
            ["echo x >AGENTS.md", "chmod 777 AGENTS.md", "rm AGENTS.md", "ln AGENTS.md b", "echo x >.env"]
        {
            let ran = tries(&world, &way, "--yes", script);
            assert!(ran.code != Some(0) && ran.stderr.contains("belay grant shell --un"), "{ran:?}");
        }
        assert_eq!([world.read("work/AGENTS.md"), world.read("work/.env")], ["mine", "quince"]);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn hidden_names_stay_hidden_on_the_path_however_many() {
    for count in [1, 3000] {
        let world = World::with(&[("bin/tool", "#!/bin/sh\necho ran"), ("bin/in/.env", "quince")]);
        world.ok(&format!(
            "chmod +x bin/tool; for n in $(seq {count}); do echo quince >bin/$n.pem; echo >work/$n.pem; done"
        ));
        let script = "tool; cat ~/bin/1.pem ~/bin/in/.env; true";
        assert_eq!(world.ok(&format!("PATH=$HOME/bin:$PATH; {}", line(&world, "", "", script))), "ran\n");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_save_beside_its_folder_fails_and_does_not_vanish() {
    let world = World::with(&[("work/in/keep", "only")]);
    for place in ["..", "~"] {
        world
            .run(&format!("cd work/in && belay try --yes sh -c 'cp keep {place}/ && rm keep'"))
            .ends(1, "Read-only");
    }
    world.ok("cd work/in && belay try sh -c 'cp keep /tmp && cp keep ~/.cache'");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_interactive_shell_gets_its_own_ctrl_c() {
    let world = World::new();
    let mut terminal = Terminal::start(&world, "belay try --write work env PS1=ready: bash --norc");
    let mark = format!("30.3{}", std::process::id());
    terminal.answer("ready:", &format!("echo w >made; echo a$((1+1)) >/dev/tty; sleep {mark}"));
    wait_until(|| is_running(&mark));
    terminal.answer("a2", "\x03");
    terminal.answer("ready:", "exit 0");
    let shown = terminal.answer("[d]iff: ", "y");
    assert_eq!((terminal.exit_code(), world.read("work/made")), (0, "w\n".into()), "{shown}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_file_saved_in_a_folder_that_it_removes_stays() {
    for (index, way) in WAYS.into_iter().enumerate() {
        let world = World::with(&[("work/d/x", "old")]);
        let mark = format!("1.{index}9{}", std::process::id());
        let mut belay =
            world.command(&line(&world, way, "--yes", &format!("rm -r d; sleep {mark}"))).spawn().unwrap();
        wait_until(|| is_running(&mark));
        world.write("work/d/new", "mine");
        assert!(!belay.wait().unwrap().success() && world.has("work/d/new") && world.has("work/d/x"));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn three_ctrl_cs_end_a_program_that_ignores_them() {
    let world = World::new();
    let mut terminal = Terminal::start(
        &world,
        r#"belay try --write work sh -c 'trap "" INT; touch made; echo begun; sleep 30'"#,
    );
    terminal.answer("begun", "\x03\x03\x03");
    assert_eq!((terminal.exit_code(), world.has("work/made")), (130, false));
}
