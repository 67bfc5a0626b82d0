//! Python as people expect it, with no set-up.

use super::{file, snippet};
use crate::net::{hello, redirect};
use crate::server::{Server, response};
use crate::world::World;

/// The standard modules that need another system, a terminal, a window, or a C library that is not built in.
const NOT_PORTABLE: &str = "bz2 ctypes curses ensurepip fcntl grp idlelib lzma mmap msvcrt nt pty pwd pydoc_data \
    readline resource ssl syslog termios tkinter tty turtle turtledemo venv winreg winsound";

#[test]
fn scripts_are_previewed_applied_and_undone() {
    let world = World::new();
    let script = |code: &str, options: &str| snippet(&world, code, &format!("--write work {options}"));
    for number in 0..500 {
        world.write(&format!("work/IMG_{number}.jpg"), number.to_string());
    }
    let before = world.tree("work");
    let rename = "import pathlib\nfor p in pathlib.Path('/work').glob('IMG_*'): p.rename(p.with_name(p.name.lower()))\n";
    script(&format!("{rename}print('so far'); 1/0"), "--yes")
        .ends(1, "ZeroDivisionError: division by zero (line 3")
        .ends(1, "so far");
    script(rename, "").ends(3, "IMG_0.jpg → img_0.jpg");
    assert_eq!(world.tree("work"), before);
    assert!(world.ok("belay approve").contains("500 moved"));
    assert_eq!(world.read("work/img_499.jpg"), "499");
    world.ok("belay undo");
    assert_eq!(world.tree("work"), before);

    script("f = open('left-open', 'w'); f.write('kept')", "").ends(0, "1 created");
    assert_eq!(world.read("work/left-open"), "kept");
    script("import os; os.makedirs('/backup/2020')", "").ends(4, "may not write /backup").ends(4, "(line 1");
    assert_eq!(script("import os; print(os.getcwd())", "").stdout, "/work\n");
    let random = || script("__import__('random').random()", "").ends(0, "").stdout;
    assert_ne!(random(), random());
}

#[test]
fn the_standard_library_is_there() {
    let every_module = "import encodings, importlib, sys
for name in sorted(sys.stdlib_module_names - {'this', 'antigravity'}):
    try: name[0] == '_' or importlib.import_module(name)
    except ImportError: print(name, end=' ')
for name in ['shift_jis', 'gbk', 'euc_kr', 'koi8_r', 'cp437', 'idna']: 'a'.encode(name)";
    assert_eq!(snippet(&World::new(), every_module, "").ends(0, "").stdout.trim(), NOT_PORTABLE);
}

#[test]
fn a_file_runs_like_a_command() {
    let world = World::with(&[("work/helper.py", "WORD = 'beside'")]);
    let code = "import sys
print(sys.argv[1:], sys.stdin.read(), __name__)
print('aside', file=sys.stderr)
open('a', 'w').close()
sys.exit(int(sys.argv[1]))";
    world.write("s.py", code);
    let ran = world.run("printf typed | belay exec s.py --write work -- 7 -x").ends(7, "aside");
    assert_eq!((&*ran.stdout, world.has("work/a")), ("['7', '-x'] typed __main__\n", false));
    world.run("belay exec s.py --write work 0").ends(0, "1 created");
    assert_eq!(
        world.run("belay exec s.py --write work 0 --json").json()["data"]["stdout"],
        "['0']  __main__\n"
    );

    let imports = "import helper; print(helper.WORD)";
    assert_eq!(file(&world, "work/main.py", imports, "--read work").ends(0, "").stdout, "beside\n");
    file(&world, "work/main.py", imports, "").ends(1, "No module named 'helper'");
    for saved in [&b"\xef\xbb\xbfprint('caf\xc3\xa9')\r\n"[..], b"# coding: latin-1\nprint('caf\xe9')"] {
        world.write("saved.py", saved);
        assert_eq!(world.ok("belay exec saved.py"), "café\n");
    }
}

#[test]
fn bad_scripts_get_their_line_or_their_limit_and_change_nothing() {
    let world = World::new();
    world.policy("[defaults]\nfuel = 8_000_000_000\noutput = '64 KiB'\nmemory = '256 MiB'");
    let calls_itself =
        "c = 'from belay import tools; tools.python.run_python(code=f\"c = {c!r}; {c}\")'; exec(c)";
    let bad = [
        ("x = (", 1, "SyntaxError: '(' was never closed (line 2"),
        ("while True: pass", 4, "used up its fuel"),
        ("def f(): f()\nf()", 1, "RecursionError: maximum recursion depth exceeded (line 2"),
        ("import sys; sys.setrecursionlimit(10**8)\ndef f(): f()\nf()", 4, "more memory than its limit"),
        ("while True: print('x' * 1000)", 4, "output limit"),
        ("import numpy", 1, "No module named 'numpy' (line 2"),
        ("import sys; sys.exit(3)", 1, "exited with 3"),
        (calls_itself, 4, "more than 3 deep"),
    ];
    for (code, exit, words) in bad {
        snippet(&world, &format!("open('a', 'w').close()\n{code}"), "--write work").ends(exit, words);
    }
    file(&world, "s.py", "open('a', 'w').close()\n{}['key']", "--write work")
        .ends(1, "File \"s.py\", line 2");
    file(&world, "s.py", "\nif", "").ends(1, "File \"s.py\", line 2");
    assert!(world.tree("work").is_empty());
}

#[test]
fn an_exception_is_reported_as_itself_whatever_was_refused_before() {
    let world = World::with(&[("work/.env", "x")]);
    let looks =
        "import os, mimetypes\nmimetypes.init(); os.path.exists('/etc/hosts'); os.path.exists('.env')\n";
    let error =
        &snippet(&world, &format!("{looks}int('x')"), "--read work --json").ends(1, "").json()["error"];
    assert!(error["message"].as_str().unwrap().starts_with("ValueError: invalid literal"), "{error}");
    assert!(error["suggestion"].is_null(), "{error}");
    snippet(&world, &format!("{looks}open('.env')"), "--read work")
        .ends(4, "FileNotFoundError")
        .ends(4, "--unhide");
}

#[test]
fn local_time_zones_and_asyncio_work() {
    let code = "import asyncio, datetime as d, time, zoneinfo
print(d.datetime.fromtimestamp(1_750_000_000), time.strftime('%Z %z', time.localtime(0)))
print(d.datetime(2027, 1, 1, tzinfo=zoneinfo.ZoneInfo('Asia/Kolkata')).astimezone())
print(asyncio.run(asyncio.sleep(0.01, 'woke')), asyncio.run(asyncio.to_thread(abs, -1)))";
    let mut world = World::new();
    world.variables.push(("TZ", "Europe/Berlin".into()));
    let expected = "2025-06-15 17:06:40 CET +0100\n2026-12-31 19:30:00+01:00\nwoke 1\n";
    assert_eq!(snippet(&world, code, "").ends(0, "").stdout, expected);
    assert_eq!(file(&world, "s.py", code, "").ends(0, "").stdout, expected);
}

#[test]
fn urllib_and_requests_reach_only_what_is_granted() {
    let (world, elsewhere) = (World::new(), hello());
    let away = elsewhere.url.clone();
    let site = Server::start(move |asked| match &*asked.path {
        "/away" => redirect(302, &away),
        "/old" => redirect(301, "/new?q=1"),
        "/gone" => response(404, &[], "no"),
        path => {
            response(200, &[("content-type", "application/json")], format!("[{path:?}, {:?}]", asked.body))
        }
    });
    let url = &site.url;
    for get in ["urllib.request.urlopen(u).read().decode()", "requests.get(u).text"] {
        let code = |path: &str| format!("import requests, urllib.request\nu = '{url}{path}'\nprint({get})");
        let granted = format!("--net {url}");
        assert_eq!(snippet(&world, &code("/old"), &granted).ends(0, "").stdout, "[\"/new?q=1\", \"\"]\n");
        snippet(&world, &code("/"), "").ends(4, "may not reach").ends(4, "(line 3");
        snippet(&world, &code("/away"), &granted).ends(4, "may not reach");
    }
    let gone = format!("import requests; requests.get('{url}/gone').raise_for_status()");
    snippet(&world, &gone, &format!("--net {url}")).ends(1, "HTTPError: 404");
    let post = format!("import requests; print(requests.post('{url}/p', json=[1]).json())");
    snippet(&world, &post, &format!("--net {url}")).ends(3, "POST");
    assert!(world.ok("belay approve").contains("['/p', '[1]']"));
    snippet(&world, "import socket; socket.socket()", "").ends(1, "no sockets");
    assert!(elsewhere.asked().is_empty());
}

#[test]
fn a_home_that_has_installed_python_keeps_its_grants() {
    let world = World::with(&[("work/a", "1")]);
    let pin = "version = 1\n[plugins.python]\nsource = 'bundled'\nversion = '0.1.0'";
    world.write("state/plugins.lock", format!("{pin}\ndigest = 'blake3:{}'", "0".repeat(64)));
    world.policy("[dirs]\nwork = '~/work'\n[plugins.python]\nsource = 'bundled'\nread = ['work']");
    for line in ["true", "belay plugin sync", "belay plugin update", "belay plugin install python"] {
        world.ok(line);
        assert_eq!(snippet(&world, "open('/work/a').read()", "").ends(0, "").stdout, "'1'\n");
    }
    assert_eq!(world.ok("belay plugin list").matches("python").count(), 1);
}

#[test]
fn a_plugin_that_was_installed_as_js_keeps_that_name() {
    let world = World::new();
    world.run("belay plugin install $PROBE --name js").ends(2, "name of a bundled plugin");
    world.ok("belay plugin install $PROBE --name jz && sed -i.old s/jz/js/ state/plugins.lock");
    world.ok("belay grant --read work");
    assert_eq!(world.json("belay plugin show js")["granted"], serde_json::json!([]));
    world.ok("belay call js.text count=1 && belay plugin remove js && belay call js.run-js code=1");
}

#[test]
fn a_header_of_the_connection_is_dropped_and_an_unsent_secret_is_told() {
    let (world, site) = (World::new(), crate::net::hello());
    world.ok("echo walrus | belay secret set api");
    let code = format!(
        "import belay\nfor _ in 'ab': belay.get('{}', headers={{'Connection': 'upgrade'}})",
        site.url
    );
    let ran =
        super::snippet(&world, &code, &format!("--net {} --secret api@127.0.0.1:{}", site.url, site.port));
    assert_eq!(ran.ends(0, "").stderr.matches("the secret `api` is for HTTPS").count(), 1);
    let headers = &site.asked()[0].headers;
    assert!(
        !headers.contains_key("authorization") && headers.get("connection").is_none_or(|it| it != "upgrade")
    );
}
