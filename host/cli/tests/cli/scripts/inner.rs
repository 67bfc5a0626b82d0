//! A script and the tools that it calls are one change, under one set of limits, through one gate.

use serde_json::json;

use super::{TOOLS, model, project, runs, snippet};
use crate::mail::relay::Relay;
use crate::net::hello;
use crate::runs::last_said;
use crate::world::{REPOSITORY, World};

const INVOICES: &str = r#"from belay import tools
import openpyxl
book = openpyxl.Workbook()
for entry in tools.files.list_files(path='/work')['entries']:
    text = tools.documents.read_document(path=f"/work/{entry['name']}")['text']
    name = f"{text.splitlines()[1]} {entry['name']}"
    tools.files.move_files(moves=[{'from': f"/work/{entry['name']}", 'to': f'/work/{name}'}])
    book.active.append([name, 12])
book.save('/work/totals.xlsx')
"#;

#[test]
fn sixty_pdfs_are_one_preview_and_one_undo_with_nothing_on_the_path() {
    let world = World::new();
    let pdf = std::fs::read(format!("{REPOSITORY}/plugins/documents/samples/report.pdf")).unwrap();
    for number in 0..60 {
        world.write(&format!("work/{number}.pdf"), &pdf);
    }
    let before = world.tree("work");
    let exec = format!("PATH= '{}' exec s.py --write work", env!("CARGO_BIN_EXE_belay"));
    world.write("s.py", format!("{INVOICES}raise ValueError('at the last')"));
    world.run(&format!("{exec} --yes")).ends(1, "line 10");
    assert_eq!((world.tree("work"), world.ok("belay log")), (before.clone(), "No changes yet.\n".into()));

    world.write("s.py", INVOICES);
    let counts = "Called: documents.read-document ×60, files.list-files ×1, files.move-files ×60";
    world.run(&exec).ends(3, counts).ends(3, "totals.xlsx");
    assert_eq!(world.tree("work"), before);
    assert!(world.ok("belay approve").contains("60 moved, 1 created"));
    assert!(
        world
            .ok("belay call documents.read-document path=totals.xlsx --read work")
            .contains("Café report 59.pdf | 12")
    );
    assert!(world.has("work/Café report 59.pdf"));
    world.ok("belay undo");
    assert_eq!(world.tree("work"), before);
}

#[test]
fn each_sees_what_the_other_staged_and_a_failed_inner_call_leaves_nothing() {
    let world = World::with(&[("work/a", "1")]);
    let code = "import os
big = open('big', 'w'); big.write('x' * 300_000 + 'v'); print(end='w', file=big)
tools.files.write_file(path='b', text=tools.files.read_file(path='big')['text'][-2:])
try: tools.python.run_python(code='''
import os; from belay import tools
open('big', 'a').write('y'); os.rename('a', 'moved'); os.remove('b'); tools.files.write_file(path='c', text='')
1/0''')
except ToolError as error: print(str(error)[:17])
big.write('z'); big.close()
print(sorted(os.listdir()), open('b').read(), open('big').read()[-3:])";
    let receipt = snippet(&world, &format!("{TOOLS}{code}"), "--write work --json").ends(0, "").json();
    assert_eq!(receipt["data"], "ZeroDivisionError\n['a', 'b', 'big'] vw vwz\n");
    assert_eq!(
        receipt["calls"],
        json!({"files.read-file": 1, "files.write-file": 2, "python.run-python": 1})
    );
    assert_eq!(
        (receipt["change"]["files"].as_array().unwrap().len(), world.read("work/big").len()),
        (2, 300_003)
    );
}

#[test]
fn each_plugin_works_under_its_own_grant_in_the_one_change() {
    let world = World::with(&[("notes/n", "1")]);
    let code = "import belay
def note(text: str) -> None:
    open('/notes/n', 'a').write(text); (belay.state() / 's').write_text(text)";
    project(&world, "my-notes", "state = true", code);
    world.ok("belay plugin install my-notes && belay grant my-notes --write notes && belay grant files --write work");
    let both =
        format!("{TOOLS}tools.my_notes.note(text='2'); tools.files_write_file(path='/work/w', text='')");
    snippet(&world, &format!("{both}; open('/notes/n')"), "").ends(4, "python may not read /notes/n");
    let receipt = snippet(&world, &both, "--json").ends(0, "").json();
    let paths: Vec<_> =
        receipt["change"]["files"].as_array().unwrap().iter().map(|file| file["path"].clone()).collect();
    assert_eq!(
        (json!(paths), world.read("notes/n")),
        (json!(["/notes/n", "/.state/s", "/work/w"]), "12".into())
    );
    world.ok("belay undo");
    assert_eq!((world.read("notes/n"), world.has("work/w")), ("1".into(), false));
}

#[test]
fn a_script_is_given_whole_lists_and_texts_and_is_told_of_its_slips() {
    let world = World::new();
    for number in 0..120 {
        world.write(&format!("work/{number}.csv"), "a line\n".repeat(if number == 0 { 20_000 } else { 1 }));
    }
    let run = |code: &str| snippet(&world, &format!("{TOOLS}{code}"), "--read work");
    let sizes = "print(len(tools.files.list_files(path='.')['entries']), len(tools.files.read_file(path='0.csv')['text']))
print('more' in tools.documents.read_document(path='0.csv'))";
    assert_eq!(run(sizes).ends(0, "").stdout, "120 140000\nFalse\n");
    let listed = run("print(tools)").ends(0, "").stdout;
    assert!(listed.contains(
        "files.read_file(path, start_line?: int, end_line?: int, skip_bytes?: int) -> {text, more?}"
    ));
    assert!(!listed.contains("mail."), "{listed}");
    run("tools.files.reed_file(path='a')").ends(1, "did you mean read-file?");
    run("tools.files.read_file(pth='a')").ends(1, "did you mean `path`?");
    run("tools.files.read_file('a')").ends(1, "give each argument by its name");
}

#[test]
fn limits_cover_the_whole_and_cannot_be_caught() {
    let world = World::new();
    let again = |call: &str| {
        format!("{TOOLS}for n in range(40):\n    try: tools.{call}\n    except BaseException: pass")
    };
    let cases = [
        (
            "fuel = 1_000_000_000",
            "js.run_js(code='for (let i = 0; i < 1e6; i++);')",
            "used up its fuel (1000000000)",
        ),
        ("disk = '1 MiB'", "files.write_file(path=str(n), text='x' * 100_000)", "disk limit of 1"),
        (
            "memory = '200 MiB'",
            "js.run_js(code='new Uint8Array(190 << 20).length')",
            "more memory than its limit of 200",
        ),
        ("timeout = '2s'", "js.run_js(code='setTimeout(() => {}, 500)')", "timeout of 2s"),
    ];
    for (limit, call, words) in cases {
        world.policy(&format!("[plugins.python]\n{limit}"));
        snippet(&world, &again(call), "--write work --yes").ends(4, words).ends(4, "[plugins.python]");
    }
    world.policy("[plugins.js]\nfuel = 1_000_000");
    snippet(&world, &again(cases[0].1), "").ends(4, "[plugins.js]");
    assert!(world.tree("work").is_empty());
}

#[test]
fn each_send_waits_for_its_yes_and_none_is_repeated() {
    let (world, site) = (World::new(), hello());
    let code = format!(
        "{TOOLS}open('a', 'w').close()\nfor n in '12': tools.http.send_request(method='POST', url='{}/' + n)",
        site.url
    );
    snippet(&world, &code, &format!("--write work --yes --net {}", site.url)).ends(3, "http.send-request");
    assert!(site.asked().is_empty());
    world.run("belay approve").ends(3, "/2");
    assert!(!world.has("work/a"));
    world.ok("belay approve");
    assert_eq!(Vec::from_iter(site.asked().into_iter().map(|asked| asked.path)), ["/1", "/2"]);
    assert!(world.has("work/a"));
}

#[test]
fn mail_leaves_only_if_the_script_succeeds() {
    let relay = Relay::start(|_| None);
    let world = relay.world();
    let send = format!("{TOOLS}tools.mail.send_mail(to='me', subject='Hello', body='Words')\n");
    snippet(&world, &format!("{send}1/0"), "--yes=all").ends(1, "ZeroDivisionError");
    assert!(relay.mails().is_empty());
    snippet(&world, &send, "").ends(3, "Subject: Hello");
    world.ok("belay approve");
    assert_eq!(relay.mails().len(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_works_on_the_same_stage() {
    let world = World::new();
    let code = format!(
        "{TOOLS}open('a', 'w').write('1')\ntools.shell.run_command(argv=['cp', 'a', 'b'])\nprint(open('b').read())\n"
    );
    snippet(&world, &code, "--write work --yes=all").ends(4, "allowed no command");
    snippet(&world, &format!("{code}1/0"), "--write work --yes=all --run 'cp *'").ends(1, "printed:\n1");
    assert!(world.tree("work").is_empty());
    snippet(&world, &code, "--write work --yes=all --run 'cp *'").ends(0, "2 created");
    let below = format!("import os\nos.mkdir('sub')\nos.chdir('sub')\n{code}");
    snippet(&world, &below, "--write work --yes=all --run 'cp *'").ends(0, "");
    assert_eq!(world.read("work/sub/b"), "1");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_cache_is_staged_like_any_folder() {
    let tag = "Signature: 8a477f597d28d172789f06886806bc55";
    let world = World::with(&[("work/target/CACHEDIR.TAG", tag), ("work/target/app", "old")]);
    let code = format!(
        "{TOOLS}open('target/app', 'w').write('new')
tools.shell.run_command(argv=['cp', 'target/app', 'target/copy'])
print(open('target/copy').read())"
    );
    let ran = snippet(&world, &code, "--write work --yes=all --run 'cp *'").ends(0, "1 modified");
    assert!(ran.stdout.contains("new"));
    world.ok("belay undo && test ! -e work/target/copy && grep old work/target/app");
}

#[test]
#[ignore = "needs bubblewrap"]
fn programs_share_one_limit_on_staged_bytes() {
    for (count, exit) in [(2, 0), (4, 4)] {
        let world = World::with(&[("work/a", &"x".repeat(700_000))]);
        world.policy("[defaults]\nrun_disk = '2MiB'");
        let code =
            format!("{TOOLS}for n in range({count}): tools.shell.run_command(argv=['cp', 'a', str(n)])");
        snippet(&world, &code, "--write work --yes=all --run 'cp *'").ends(exit, "");
        assert_eq!(world.has("work/0"), exit == 0);
    }
}

#[test]
fn a_relative_path_means_to_a_tool_what_it_means_to_the_script() {
    let world = World::with(&[("work/a", "top"), ("work/sub/a", "below"), ("other/a", "other")]);
    world.ok("belay grant files --read other");
    let read = "print(tools.files.read_file(path='a')['text'])";
    let code = format!("{TOOLS}import os\nos.chdir('/work')\n{read}\nos.chdir('sub')\n{read}");
    assert_eq!(snippet(&world, &code, "--read work").ends(0, "").stdout.trim_end(), "top\nbelow");
}

#[test]
fn a_tool_does_not_answer_for_its_callers_links() {
    let world = World::with(&[("work/a", "1"), ("work/sub/x", "2")]);
    world.ok("belay grant python --write work && belay grant files --write work/sub");
    let code = format!("{TOOLS}import os\nos.symlink('../a', 'sub/l')\ntools.files.read_file(path='/sub/x')");
    snippet(&world, &code, "").ends(0, "1 created");
}

#[test]
fn a_run_shows_the_script_in_full_and_its_calls_as_counts() {
    let mut world = World::with(&[("work/a", "20"), ("work/b", "22")]);
    let code = "total = sum(int(tools.files.read_file(path=name)['text']) for name in 'ab')  # \x1b[2Kadded up\nprint(total)";
    let model = model(&mut world, [runs(code)]);
    let shown = world.run("belay run --read work add").ends(0, "Called: files.read-file ×2").stderr;
    assert!(shown.contains("'ab')  # \\u{1b}[2Kadded up\n  │ print(total)\n"), "{shown}");
    let posts = model.posts();
    assert!(
        posts[0].to_string().contains("python_run_python") && posts[0].to_string().contains("write a script")
    );
    assert!(last_said(&posts[1]).starts_with("42\n"), "{}", last_said(&posts[1]));
}
