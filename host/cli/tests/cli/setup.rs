//! `belay init` and `belay doctor`.

use serde_json::{Value, json};

use crate::server::{Server, calls, response, says};
use crate::terminal::Terminal;
use crate::world::World;

fn model() -> Server {
    Server::start(|asked| match asked.path.as_str() {
        "/v1/models" => response(200, &[], json!({"data": [{"id": "first"}, {"id": "second"}]}).to_string()),
        "/v1/chat/completions" => calls("save_word", json!({"word": "harbour"})),
        _ => response(404, &[], ""),
    })
}

/// The statuses of the checks with this name.
fn statuses<'a>(report: &'a Value, check: &str) -> Vec<&'a str> {
    let checks = report["checks"].as_array().unwrap().iter().filter(|one| one["check"] == check);
    checks.map(|one| one["status"].as_str().unwrap()).collect()
}

#[test]
fn init_sets_up_a_model_and_a_folder_that_work() {
    let (mut world, model) = (World::with(&[("work/a.txt", "1")]), model());
    // It contacts only the server that it is told of, and from then on that one is configured.
    world.variables.clear();
    let mut terminal = Terminal::start(&world, "belay init");
    terminal.answer("Enter to skip: ", "nowhere");
    terminal.see("not an HTTP address");
    terminal.answer("Enter to skip: ", &format!("{}/v1", model.url));
    terminal.answer("(hidden): ", "my-secret-key");
    let shown = terminal.answer("name [first]: ", "");
    assert!(shown.contains("It has first, second.") && !shown.contains("my-secret-key"), "{shown}");
    terminal.answer("profile [main]: ", "");
    terminal.answer("Enter to finish: ", "~/missing");
    terminal.see("cannot be granted");
    terminal.answer("Enter to finish: ", "~/work");
    terminal.answer("[y/N]: ", "y");
    terminal.answer("Enter to finish: ", "");
    assert_eq!(terminal.exit_code(), 0);
    assert!(world.read("state/config.toml").starts_with("profile = \"main\""));

    let report = world.json("belay doctor");
    assert_eq!([statuses(&report, "folder"), statuses(&report, "tool calls")], [["ok"], ["ok"]]);
    assert_eq!(model.asked().pop().unwrap().headers["authorization"], "Bearer my-secret-key");
    assert_eq!(model.posts()[1]["messages"][3]["content"], "Saved.");
    world.ok("belay call files.write-file path=/work/b.txt text=2");
}

#[test]
fn init_replaces_nothing_without_a_yes() {
    let config = "# Mine.\nprofile = 'main'\n\n[models.main]\nbase_url = 'http://old.invalid'\n";
    let (world, model) = (World::with(&[("state/config.toml", config)]), model());
    let mut terminal = Terminal::start(&world, "belay init");
    terminal.answer("Add another model? [y/N]: ", "");
    terminal.answer("Enter to finish: ", "");
    assert_eq!((terminal.exit_code(), world.read("state/config.toml")), (0, config.into()));

    let mut terminal = Terminal::start(&world, "belay init");
    terminal.answer("Add another model? [y/N]: ", "y");
    terminal.answer("Enter to skip: ", &model.url);
    terminal.answer("(hidden): ", "");
    terminal.answer("model's name: ", "m");
    terminal.answer("profile [main]: ", "");
    terminal.answer("Replace it? [y/N]: ", "");
    terminal.answer("profile [main]: ", "spare");
    terminal.answer("in place of main? [y/N]: ", "");
    terminal.answer("Enter to finish: ", "");
    assert_eq!(terminal.exit_code(), 0);
    let added = format!("\n[models.spare]\nbase_url = \"{}\"\nmodel = \"m\"\n", model.url);
    assert_eq!(world.read("state/config.toml"), format!("{config}{added}"));
    assert!(model.asked().is_empty(), "the model is set to none");
}

#[test]
fn init_needs_a_terminal() {
    let world = World::new();
    world.run("belay init").ends(2, "no terminal");
    assert!(!world.has("state/config.toml"));
}

#[test]
fn doctor_looks_for_no_model_when_told_not_to() {
    let (world, model) = (World::new(), model());
    let report = world.json(&format!("BELAY_BASE_URL={}/v1 belay doctor", model.url));
    assert!(
        report["status"] == "ok" && statuses(&report, "model") == ["skipped"] && model.asked().is_empty()
    );
}

#[test]
fn doctor_reports_all_that_is_wrong() {
    let world = World::with(&[("state/config.toml", "modle = 'x'"), ("state/policy.toml", "[dirz]")]);
    let report = world.run("belay doctor --json").ends(1, "").json();
    let found = ["home", "policy", "config"].map(|check| statuses(&report, check));
    assert_eq!((found, &report["status"]), ([vec!["ok"], vec!["error"], vec!["error"]], &json!("error")));
    assert!(world.run("belay doctor").stdout.contains("hint: did you mean `model`?"));

    let world = World::new();
    world.policy("[dirs]\ngone = '~/gone'\nwork = '~/work'\n[plugins.files]\nread = ['gone', 'work']");
    world.ok("belay plugin install $PROBE --yes=all");
    world.ok("find state/plugins -name '*.wasm' -delete");
    let report = world.run("belay doctor --json").ends(1, "").json();
    assert_eq!(statuses(&report, "folder"), ["error", "ok"]);
    assert!(statuses(&report, "plugin").ends_with(&["ok", "error"]));
}

#[test]
fn doctor_fails_a_model_that_cannot_call_tools() {
    let right = || calls("save_word", json!({"word": "harbour"}));
    for (replies, words) in [
        (vec![says("Saved!")], "made no call"),
        (vec![calls("save_word", json!({"word": "word"}))], "the wrong call"),
        (vec![right(), response(400, &[], "no role `tool`")], "no role `tool`"),
        (vec![response(401, &[], "")], "refused the key"),
    ] {
        let (mut world, model) = (World::new(), Server::model(replies));
        world.use_model(&model);
        let shown = world.run("belay doctor").ends(1, "").stdout;
        assert!(shown.contains("error   tool calls") && shown.contains(words), "{shown}");
    }
}
