//! Delegation, with the teams that come with Belay. Each worker has a script of its own.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex};

use serde_json::{Value, json};

use crate::runs::{last_said, writes};
use crate::server::{Server, batch, calls, response, says};
use crate::terminal::Terminal;
use crate::world::World;

type Turn = (&'static str, usize);

/// The first word of the goal, which names the script.
fn speaker(request: &Value) -> String {
    let first = request["messages"][1]["content"].as_str().unwrap();
    first.split("\n\n").nth(1).unwrap().split_whitespace().next().unwrap().into()
}

/// A reply that is named in `waits`, by its script and number, comes only after the request that is paired with it.
fn team(scripts: Vec<(&'static str, Vec<Vec<u8>>)>, waits: &'static [(Turn, Turn)]) -> (World, Server) {
    let (scripts, asked, changed) =
        (HashMap::<_, _>::from_iter(scripts), Mutex::new(HashMap::<String, usize>::new()), Condvar::new());
    let model = Server::start(move |request| {
        if request.method != "POST" {
            return response(404, &[], "");
        }
        let (name, mut counts) = (speaker(&request.json()), asked.lock().unwrap());
        let turn = *counts.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        changed.notify_all();
        if let Some((_, (other, number))) = waits.iter().find(|(own, _)| *own == (name.as_str(), turn)) {
            drop(changed.wait_while(counts, |counts| counts.get(*other).is_none_or(|count| count < number)));
        }
        scripts[name.as_str()].get(turn).cloned().unwrap_or(says("Done."))
    });
    let mut world = World::with(&[("work/list", "start\n"), ("work/src/a", "1"), ("work/docs/b", "quince")]);
    world.use_model(&model);
    (world, model)
}

fn requests(model: &Server, name: &str) -> Vec<Value> {
    model.posts().into_iter().filter(|request| speaker(request) == name).collect()
}

fn delegates(role: &str, goal: &str) -> Vec<u8> {
    calls("delegate", json!({"tasks": [{"role": role, "goal": goal}]}))
}

#[test]
fn two_workers_collide_and_nothing_is_lost() {
    let (read, write) = (calls("files_read_file", json!({"path": "list"})), |text| {
        calls("files_write_file", json!({"path": "list", "text": text}))
    });
    let tasks = json!([{"role": "worker", "goal": "apples"}, {"role": "worker", "goal": "pears", "acceptance": ["./list contains 'pears'", "./list contains no typo", "An answer exists"]}]);
    let (world, model) = team(
        vec![
            ("lead", vec![calls("delegate", json!({"tasks": tasks}))]),
            ("apples", vec![read.clone(), write("start\napples\n")]),
            (
                "pears",
                vec![
                    read.clone(),
                    batch(&[
                        ("files_read_file", json!({"path": "/work/list"})),
                        ("files_write_file", json!({"path": "list", "text": "start\npears\n"})),
                    ]),
                    read,
                    write("start\napples\npears\n"),
                ],
            ),
        ],
        // Neither could go on unless they ran side by side.
        &[(("apples", 1), ("pears", 1)), (("pears", 1), ("apples", 2))],
    );
    let ran = world
        .run("belay run --write work --team supervisor lead --events")
        .ends(0, "worker (r3): files.write-file");
    assert!(
        last_said(&requests(&model, "pears")[2]).contains("conflict: another worker has changed /work/list")
    );
    assert_eq!(world.read("work/list"), "start\napples\npears\n");
    let reports = last_said(&requests(&model, "lead")[1]).to_owned();
    let second: Value = serde_json::from_str(reports.lines().nth(1).unwrap()).unwrap();
    assert_eq!(
        second,
        json!({"id": 1, "role": "worker", "run": "r3", "ending": "succeeded", "report": "Done.", "changes": [2], "files": ["/work/list"]})
    );
    assert!(
        !requests(&model, "apples")[0].to_string().contains("delegate")
            && ran.stdout.contains(r#""run":"r3","worker":"worker""#)
    );
    assert_eq!(world.json("belay log --runs").as_array().unwrap().len(), 1);
    assert!(
        world.ok("belay memory list --json").contains("was asked: lead. Steps: delegate. Result: finished")
    );
    world.ok("belay undo");
    assert_eq!(world.read("work/list"), "start\n");
}

fn pipeline() -> (World, Server) {
    let plan = format!("{}\nThe last step is to write new.", "A long plan. ".repeat(80));
    let lead = vec![
        delegates("planner", "plan"),
        calls(
            "delegate",
            json!({"tasks": [{"role": "implementer", "goal": "build", "constraints": ["be brief"], "attach": [1]}]}),
        ),
        delegates("tester", "test"),
        delegates("reviewer", "review"),
    ];
    let run = |argv| calls("shell_run_command", json!({"argv": argv}));
    let review = vec![
        writes("list"),
        run(["touch", "sneaked"]),
        calls("files_read_file", json!({"path": "new"})),
        says("No faults."),
    ];
    team(
        vec![
            ("lead", lead),
            ("plan", vec![says(&plan)]),
            ("build", vec![writes("new")]),
            ("test", vec![run(["cat", "new"])]),
            ("review", review),
        ],
        &[],
    )
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_pipeline_waits_at_its_checkpoints_and_its_reviewer_cannot_write() {
    let (world, model) = pipeline();
    world.policy("[confirm]\nrun = 'allow'");
    let ran = world.run("belay run --write work --team pipeline --run '* *' lead").ends(3, "to answer");
    assert!(ran.stdout.contains("The last step is") && !world.has("work/new"));
    assert!(world.run("belay resume yes").ends(3, "").stdout.contains("The reviewer reports:\nNo faults."));
    world.ok("belay resume yes");
    let (told, brief) = (requests(&model, "lead")[1].to_string(), requests(&model, "build")[0].to_string());
    assert!(
        told.contains("read_result with id=1 start_line=2 end_line=4") && !told.contains("The last step"),
        "{told}"
    );
    assert!(
        brief.contains("Constraint: be brief")
            && brief.contains("The last step")
            && !brief.contains("Do none of the work")
    );
    assert!(last_said(&requests(&model, "test")[1]).contains("stdout: new"));
    assert!(
        world.read("work/list") == "start\n"
            && !world.has("work/sneaked")
            && last_said(&requests(&model, "review")[3]).starts_with("new")
    );
}

#[test]
fn a_no_at_a_checkpoint_holds_whatever_the_lead_does() {
    let (world, _) = pipeline();
    let mut terminal = Terminal::start(&world, "belay run --write work --team pipeline lead");
    terminal.see("Go on?");
    terminal.answer("> ", "No, not that");
    assert_eq!(terminal.exit_code(), 130);
    world.run("belay resume").ends(130, "you said no");
    assert!(!world.has("work/new"));
    world.run("belay resume after all, go on").ends(3, "");
    assert!(world.has("work/new"));
}

#[test]
fn an_arbiter_is_given_both_proposals() {
    let both = json!({"tasks": [{"role": "cautious", "goal": "small"}, {"role": "bold", "goal": "large"}]});
    let lead = vec![
        calls("delegate", both),
        calls("delegate", json!({"tasks": [{"role": "arbiter", "goal": "judge", "attach": [1]}]})),
        writes("new"),
    ];
    let (world, model) = team(
        vec![
            ("lead", lead),
            ("small", vec![says("Patch it.")]),
            ("large", vec![says("Rewrite it.")]),
            ("judge", vec![says("Patch.")]),
        ],
        &[],
    );
    assert_eq!(world.json("belay run --write work --team arbiter lead")["steps"], 4);
    assert!(
        ["Patch it.", "Rewrite it."]
            .iter()
            .all(|words| last_said(&requests(&model, "judge")[0]).contains(words))
            && world.has("work/new")
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_role_has_only_what_it_names_and_never_more_than_its_parent() {
    let sh = calls(
        "shell_run_command",
        json!({"argv": ["sh", "-c", "cat docs/b; echo x >list; echo x >src/by-program"]}),
    );
    let script =
        vec![writes("src/new"), writes("list"), sh, calls("files_read_file", json!({"path": "docs/b"}))];
    for (grant, can_write) in [("--write", true), ("--read", false)] {
        let (world, model) =
            team(vec![("lead", vec![delegates("coder", "code")]), ("code", script.clone())], &[]);
        world.write(
            "mine/coder.toml",
            "instructions = 'Code.'\nwrite = ['src', '/elsewhere']\nread = ['list']\nmax_steps = 4",
        );
        world.ok(&format!("belay run {grant} work --team ./mine --run 'sh *' --yes=all lead"));
        assert_eq!((world.has("work/src/new"), world.has("work/src/by-program")), (can_write, can_write));
        assert!(
            world.read("work/list") == "start\n"
                && !model.posts().iter().any(|request| request.to_string().contains("quince"))
        );
        assert!(last_said(&requests(&model, "lead")[1]).contains("out_of_budget"));
    }
}

#[test]
fn a_worker_has_its_roles_model_and_a_dry_runs_stage() {
    let ((world, model), other) = (
        team(
            vec![(
                "lead",
                vec![delegates("coder", "code"), calls("files_read_file", json!({"path": "new"}))],
            )],
            &[],
        ),
        Server::model([writes("new"), says("Done.")]),
    );
    world.write("state/config.toml", format!("[models.other]\nbase_url = '{}/v1'\nmodel = 'm'", other.url));
    world.write("state/teams/mine/coder.toml", "instructions = 'Code.'\nmodel = 'other'");
    world.run("belay run --write work --team mine --dry-run lead").ends(0, "is pending");
    assert!(
        other.posts().len() == 2 && last_said(&model.posts()[2]).starts_with("new") && !world.has("work/new")
    );
    world.write("state/teams/mine/coder.toml", "instructions = 'Code.'\ntool = []");
    world.run("belay run --team mine lead").ends(2, "coder.toml:2: unknown key `tool`");
    world.write("state/teams/mine/coder.toml", "instructions = 'Code.'\ntools = ['filez']");
    world.run("belay run --read work --team mine lead").ends(0, "names filez_*, and there is no such tool");
    world.run("belay run --team none lead").ends(2, "there is no team");
}
