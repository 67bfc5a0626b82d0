//! From nothing to a working plugin, outside the checkout. The tests that need a toolchain are opt-in:
//!
//!     cargo test --workspace --test cli authoring -- --ignored

use belay_sandbox::{Docs, Manifest, embed};
use serde_json::json;

use crate::net::redirect;
use crate::server::{Server, response};
use crate::world::{SCRIPT, World};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/sdk");

/// A world whose commands find the user's toolchains and their caches.
pub fn workshop() -> World {
    let mut world = World::with(&[("notes/a.txt", "one two\nthree four five\n")]);
    let inherited = std::env::vars()
        .filter(|(name, _)| name != "PATH" && !name.starts_with("BELAY_") && !name.starts_with("CARGO_PKG"));
    world.variables.extend(inherited.map(|(name, value)| (&*name.leak(), value)));
    world.variables.push(("CARGO_TARGET_DIR", format!("{}/guests", env!("CARGO_TARGET_TMPDIR"))));
    world
}

fn scaffold_build_test_and_call(language: &str) -> World {
    let world = workshop();
    world.ok(&format!("belay plugin new wordcount --lang {language}"));
    // A copy of Go's runtime for components, where its proxy cannot be reached.
    if let (Ok(copy), "go-wit") = (std::env::var("GO_WIT_PKG"), language) {
        world.ok(&format!("cd wordcount && go mod edit -replace go.bytecodealliance.org/pkg='{copy}'"));
    }
    let built = world.run("belay plugin build wordcount").ends(0, "");
    assert!(built.stdout == "wordcount/wordcount.wasm\n" && !built.stderr.contains("warning"), "{built:?}");
    assert!(world.ok("belay plugin test wordcount/wordcount.wasm").ends_with("2 of 2 examples passed.\n"));
    let is_command = matches!(language, "go" | "c");
    let call = format!(
        "belay call wordcount/wordcount.wasm {}=/notes/a.txt",
        if is_command { "run args" } else { "count-words path" }
    );
    let counted = world.ok(&format!("{call} --read notes"));
    assert_eq!(counted, if is_command { "5 words, 2 lines\n" } else { "words: 5\nlines: 2\n" });
    assert_ne!(world.run(&call).code, Some(0));
    if !is_command {
        let tool = &world.json("belay tools wordcount/wordcount.wasm")[0];
        assert!(
            tool["description"]
                .as_str()
                .unwrap()
                .starts_with("Counts the words and lines of a text file.\nExample: {")
        );
        assert_eq!(
            tool["input_schema"]["properties"]["path"]["description"],
            "The file, such as /notes/todo.txt."
        );
    }
    world
}

/// Lays a plugin that uses all of the SDK over the new project. Its `visit` and `relay` are the same in each
/// language.
fn use_the_sdk(world: &World, language: &str, is_built: bool) {
    world.ok(&format!("cp -R '{FIXTURES}/{language}/.' '{FIXTURES}/plugin.toml' wordcount"));
    if is_built {
        world.run("belay plugin build wordcount").ends(0, "visit has no example");
    }
    world.ok(&format!(
        "belay plugin install wordcount{} --yes",
        if is_built { "/wordcount.wasm" } else { "" }
    ));
    let relay = "belay call wordcount.relay path=/notes/a.txt --read notes";
    world.ok(world.run(relay).ends(4, "may not call").remedy());
    assert_eq!(world.ok(relay), "{\"text\":\"one two\\nthree four five\\n\"}\n");
    let other = Server::start(|asked| {
        response(200, &[], format!("{:?} {}", asked.headers.get("authorization"), asked.method))
    });
    let away = other.url.clone();
    let server = Server::start(move |asked| match asked.path.as_str() {
        "/a/start" => redirect(307, "next"),
        "/a/next" => redirect(303, &away),
        _ => redirect(302, "/loop"),
    });
    let visit = format!("belay call wordcount.visit url={}/a/start --yes=all", server.url);
    for _hop in 0..2 {
        world.ok(world.run(&visit).ends(4, "may not reach").remedy());
    }
    let unset = world.run(&format!("{visit} --json")).ends(1, "");
    assert_eq!(
        unset.json()["error"],
        json!({"kind": "tool", "message": "no greeting", "retryable": true, "suggestion": "set one"})
    );
    world.ok("belay grant wordcount --config greeting=hi");
    for visits in ["x", "xx"] {
        let ran = world.run(&format!("{visit} --verbose")).ends(0, "1/2 visiting").ends(0, "a logged line");
        assert_eq!(ran.stdout, format!("hi None GET {visits}\n"));
    }
    assert!(
        server
            .asked()
            .iter()
            .all(|asked| asked.body.len() == 100_000 && asked.headers["authorization"] == "mine")
    );
    world
        .run(&format!("belay call wordcount.visit url={0} --yes=all --net {0}", server.url))
        .ends(1, "redirects more than 10 times");
}

#[test]
#[ignore = "needs the target wasm32-wasip2"]
fn in_rust() {
    let world = scaffold_build_test_and_call("rust");
    use_the_sdk(&world, "rust", true);
    let call = "belay call wordcount.around-a-program --write work --yes=all write_first";
    world.ok("printf 1 >work/a && printf 2 >work/b");
    world.run(&format!("{call}=false")).ends(4, "allowed no command");
    for write_first in [true, false] {
        let ran = world.ok(&format!("{call}={write_first} --run 'sh *'"));
        assert_eq!((ran, world.read("work/b")), ("1!\n".into(), "122more\n".into()));
        world.ok("belay undo");
    }
    world.write(
        "wordcount/plugin.toml",
        format!("read_only = ['typo']\n{}", world.read("wordcount/plugin.toml")),
    );
    world.run("belay plugin build wordcount").ends(2, "`read_only` names `typo`");
}

#[test]
#[ignore = "needs jco"]
fn in_javascript() {
    let world = scaffold_build_test_and_call("js");
    use_the_sdk(&world, "js", true);
    assert_eq!(world.ok("belay call wordcount.shuffle --write work --yes"), "a\nc.txt\né\n");
    assert_eq!(world.read("work/c.txt"), "é");
    world.run("belay call wordcount.shuffle --read notes").ends(4, "may only read");
}

#[test]
#[ignore = "needs jco"]
fn in_typescript() {
    let world = scaffold_build_test_and_call("ts");
    let (code, wit) = (world.read("wordcount/plugin.ts"), world.read("wordcount/wit/world.wit"));
    let wrong = code.replace("lines: text.match", "lines: path.endsWith('b') ? -1 : text.match");
    world.write("wordcount/plugin.ts", format!("import 'node:fs';\n{code}"));
    world.run("belay plugin build wordcount").ends(2, "belay.js has");
    world.write("wordcount/plugin.ts", format!("{wrong}\nexport function shout() {{}}"));
    world.write("notes/b", "");
    let call = "belay call wordcount/ count-words --read notes path=/notes/b";
    world
        .run(call)
        .ends(1, "the result.lines must be a whole number from 0")
        .ends(1, "shout is exported, and is no tool");
    assert_eq!(world.read("wordcount/wit/world.wit"), wit);
}

#[test]
#[ignore = "needs Go"]
fn in_go() {
    let world = scaffold_build_test_and_call("go");
    world.write("notes/long.txt", "one two three four.\n".repeat(1 << 20));
    let counted = world.ok("belay call wordcount/ run args=/notes/long.txt --read notes");
    assert_eq!(counted, "4194304 words, 1048576 lines\n");
}

#[test]
#[ignore = "needs Go"]
fn in_go_with_wit() {
    let world = scaffold_build_test_and_call("go-wit");
    world.write("notes/long.txt", "one two three four.\n".repeat(1 << 20));
    let counted = world.ok("belay call wordcount/ count-words path=/notes/long.txt --read notes");
    assert_eq!(counted, "words: 4194304\nlines: 1048576\n");

    let wit = world.read("wordcount/wit/world.wit");
    let more = "export size: func(all: list<string>) -> u32;\nrecord counts";
    world.write("wordcount/wit/world.wit", wit.replace("record counts", more));
    let size = "package export_wit_world\nfunc Size(all []string) uint32 { return uint32(len(all)) }";
    world.write("wordcount/export_wit_world/size.go", size);
    world.write("s.js", "console.log(tools.wordcount.size({ all: Array(200).fill('y'.repeat(50000)) }))");
    world.ok("belay plugin install wordcount");
    assert_eq!(world.ok("belay exec s.js --call 'wordcount.*'"), "200\n");
}

#[test]
#[ignore = "needs Zig"]
fn in_c() {
    let world = scaffold_build_test_and_call("c");
    let call =
        |folder: &str| world.run(&format!("belay call {folder}/ run args=/notes/a.txt --read notes --yes"));
    assert!(!call("wordcount").ends(0, "").stderr.contains("Building"));
    world.write("wordcount/main.c", world.read("wordcount/main.c").replace("%ld words", "%ld terms"));
    assert_eq!(call("wordcount").ends(0, "Building").stdout, "5 terms, 2 lines\n");

    world.ok("cp -R wordcount clone && rm -r clone/.build");
    for command in ["install clone", "test clone", "publish clone registry.invalid/clone:1"] {
        world.run(&format!("belay plugin {command}")).ends(3, "outside the sandbox");
    }
    let refused = call("clone").ends(3, "outside the sandbox");
    assert!(!world.has("clone/.build"));
    world.ok(refused.remedy());
    assert_eq!(call("clone").ends(0, "").stdout, "5 terms, 2 lines\n");
    world.ok("mv clone former && cp -R former clone");
    call("clone").ends(3, "outside the sandbox");
}

#[test]
#[ignore = "needs componentize-py"]
fn in_python() {
    let world = scaffold_build_test_and_call("python");
    use_the_sdk(&world, "python", true);
    use_pythons_types(&world);
    world.write("wordcount/requirements.txt", "numpy");
    world.run("belay plugin build wordcount").ends(1, "cannot run the native code of numpy");
    world.write("wordcount/requirements.txt", "");
    world.write("wordcount/plugin.py", "\ndef untyped(path): ...");
    world.run("belay plugin build wordcount").ends(1, "plugin.py:2: untyped: `path` needs a type");
}

#[test]
#[ignore = "needs PyPI"]
fn in_python_from_its_source() {
    let world = workshop();
    world.ok("belay plugin new wordcount --lang python");
    use_the_sdk(&world, "python", false);
    use_pythons_types(&world);
}

fn use_pythons_types(world: &World) {
    let tools = world.json("belay tools wordcount");
    let names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| tool["tool"].as_str().unwrap()).collect();
    assert_eq!(names, ["visit", "echo", "late", "divide", "relay"]);
    assert_eq!(
        tools[1]["input_schema"]["properties"]["order"]["properties"]["due"]["description"],
        "When it is wanted."
    );

    let order = json!({"due": "2027-01-04", "size": "extra_large", "format": "1080p", "counts": {"A b": [1, -2]}, "pair": ["x", 0.5], "colour": "red", "notes": [{"text": "hi"}]});
    assert_eq!(world.json(&format!("belay call wordcount.echo 'order={order}'"))["data"], order);
    assert_eq!(world.ok("belay call wordcount.late"), "3 apples, from a package's data, e5\n");
    world
        .run("belay call wordcount.divide by=0")
        .ends(1, "ZeroDivisionError: division by zero (helpers/maths.py, line 2)");
    world.run("belay call wordcount.divide by=2").ends(1, "did not return what its type says");
}

#[test]
fn a_missing_toolchain_gets_the_command_that_installs_it() {
    let world = World::new();
    for (language, command) in [
        ("rust", "sh.rustup.rs"),
        ("python", "pip install componentize-py"),
        ("js", "npm install --global @bytecodealliance/jco"),
        ("go", "conda install"),
        ("c", "pip install ziglang"),
    ] {
        world.run(&format!("belay plugin new {language} --lang {language} && PATH=${{PATH%%:*}} belay plugin build {language}")).ends(2, command);
    }
}

#[test]
fn mistakes_in_a_project_are_named_before_any_compiler_runs() {
    let world = World::new();
    world.run("belay plugin new 'My Tool' --lang c").ends(2, "cannot be a plugin's name");
    world
        .run("belay plugin new tool --lang js && belay plugin new tool --lang c")
        .ends(2, "is there already");
    world.run("echo 'world {' >>tool/wit/world.wit; belay plugin build tool").ends(2, "world.wit:");
    world
        .run("echo 'reslt = 1' >>tool/plugin.toml; belay plugin build tool")
        .ends(2, "did you mean `result`?");
}

#[test]
fn an_example_fails_on_a_wrong_result_and_on_any_change_that_it_does_not_list() {
    let example = |steps: &[&str], mut more: serde_json::Value| {
        (more["tool"], more["args"], more["files"]) =
            (json!("run"), json!({"args": steps}), json!({"a": "1"}));
        more
    };
    let examples = [
        example(
            &["mv a b", "echo hi"],
            json!({"result": {"stdout": "hi\n"}, "changes": {"a": false, "b": "1"}}),
        ),
        example(&["cat b"], json!({"error": "No such file"})),
        example(&["echo ho"], json!({"result": {"stdout": "hi\n"}})),
        example(&["rm a"], json!({})),
        example(&["write a 2"], json!({"changes": {"a": "3"}})),
        example(&["cat a"], json!({"error": "No such file"})),
    ];
    let manifest: Manifest = serde_json::from_value(json!({"examples": examples})).unwrap();
    let world = World::new();
    world.write("t.wasm", embed(&std::fs::read(SCRIPT).unwrap(), manifest, Docs::default()).unwrap());
    let results = world.run("belay plugin test t.wasm --json").ends(1, "").json();
    let passed: Vec<_> =
        results["examples"].as_array().unwrap().iter().map(|result| result["passed"] == true).collect();
    assert_eq!(passed, [true, true, false, false, false, false]);
    assert_eq!(world.ok("belay log"), "No changes yet.\n");
}
