//! Packages from an index of our own, on loopback.

use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{file, model, project};
use crate::server::{Server, calls, response};
use crate::terminal::Terminal;
use crate::world::World;

const PURE: &str = "py2.py3-none-any";

struct Listed {
    file: String,
    bytes: Vec<u8>,
    sha256: String,
    attributes: &'static str,
}

struct Index {
    server: Server,
    files: Arc<Mutex<Vec<Listed>>>,
}

impl Index {
    fn start(world: &mut World) -> Self {
        let files = Arc::<Mutex<Vec<Listed>>>::default();
        let served = files.clone();
        let server = Server::start(move |asked| {
            let files = served.lock().unwrap();
            let last = asked.path.trim_end_matches('/').rsplit('/').next().unwrap();
            let link = |it: &Listed| {
                format!("<a href='../../f/{}#sha256={}' {}>x</a>", it.file, it.sha256, it.attributes)
            };
            let page: String =
                files.iter().filter(|it| it.file.starts_with(&format!("{last}-"))).map(link).collect();
            match files.iter().find(|it| it.file == last) {
                Some(listed) => response(200, &[], &listed.bytes),
                None => response(if page.is_empty() { 404 } else { 200 }, &[], page),
            }
        });
        // Tests share their cache, so each has an address and wheels like no other's.
        world.variables.push(("PIP_INDEX_URL", format!("{}{}/simple", server.url, world.root.display())));
        Self { server, files }
    }

    /// `release` is such as `leaf-1.0`. Its module has that as `RELEASE`.
    fn add(&self, release: &str, tag: &str, needs: &[&str], attributes: &'static str) {
        let name = release.split('-').next().unwrap();
        let needs: String = needs.iter().map(|need| format!("Requires-Dist: {need}\n")).collect();
        let files = [
            (format!("{name}/__init__.py"), format!("RELEASE = '{release}'  # {}", fastrand::u64(..))),
            (format!("{release}.dist-info/METADATA"), format!("Name: {name}\n{needs}\nRequires-Dist: prose")),
        ];
        self.add_files(format!("{release}-{tag}.whl"), &files, attributes);
    }

    fn add_files(&self, file: String, files: &[(String, String)], attributes: &'static str) {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, text) in files {
            zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
                .unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
        let bytes = zip.finish().unwrap().into_inner();
        let sha256 = digest(&SHA256, &bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        self.files.lock().unwrap().push(Listed { file, bytes, sha256, attributes });
    }
}

fn needing(needs: &str, code: &str) -> String {
    format!(
        "#!/usr/bin/env python\n# /// script\n# requires-python = '>=3.11'\n# dependencies = [{needs}]\n# ///\n{code}"
    )
}

#[test]
fn they_are_fetched_after_a_yes_and_then_pinned() {
    let mut world = World::new();
    let index = Index::start(&mut world);
    index.add(
        "tree-1.0",
        PURE,
        &["leaf<2", "requests>=2", "absent; os_name == 'nt'", "twig; extra == 'more'"],
        "",
    );
    index.add("tree-2.0", PURE, &[], "data-yanked");
    index.add("tree-3.0", PURE, &[], "data-requires-python=\"&gt;=3.99\"");
    index.add("tree-4.0rc1", PURE, &[], "");
    for release in ["leaf-1.5", "leaf-1.10", "leaf-2.0", "twig-1.0"] {
        index.add(release, PURE, &[], "");
    }
    let code = "import leaf, tree, twig; print(leaf.RELEASE, tree.RELEASE)
try: open(leaf.__file__, 'w')
except PermissionError: print('read-only')";
    file(&world, "s.py", &needing("'leaf', 'Tree[more]'", code), "")
        .ends(3, "needs leaf, tree[more]")
        .ends(3, "add --yes");
    let mut terminal = Terminal::start(&world, "belay exec s.py");
    terminal.answer("[n]o: ", "n");
    assert_eq!((terminal.exit_code(), index.server.asked().len()), (3, 0));
    assert_eq!(world.ok("belay exec s.py --yes"), "leaf-1.10 tree-1.0\nread-only\n");

    let asked = index.server.asked().len();
    index.add("tree-1.1", PURE, &[], "");
    assert_eq!(world.ok("belay exec s.py"), "leaf-1.10 tree-1.0\nread-only\n");
    file(&world, "s.py", &needing("'openpyxl>=3', 'requests'", "import openpyxl"), "").ends(0, "");
    assert_eq!(index.server.asked().len(), asked);
}

#[test]
fn what_cannot_be_used_is_named_with_its_line() {
    let mut world = World::new();
    let index = Index::start(&mut world);
    index.add("numpy-2.0", "cp314-cp314-manylinux_2_28_x86_64", &[], "");
    index.add("frames-1.0", PURE, &["numpy"], "");
    index.add_files(format!("climber-1.0-{PURE}.whl"), &[("../../out.py".into(), String::new())], "");
    index.add("swapped-1.0", PURE, &[], "");
    index.files.lock().unwrap().last_mut().unwrap().bytes.push(0);
    let cases = [
        ("'numpy'", "s.py, line 4: numpy has native code"),
        ("'frames'", "s.py, line 4, by way of frames: numpy has native code"),
        ("'frames>1'", "has no wheel for frames>1"),
        ("'nosuch'", "has no package nosuch"),
        ("'a @ https://a.example/a.whl'", "only from the index"),
        ("'not valid!'", "s.py, line 4: `not valid!`"),
        ("unquoted", "s.py, line 4"),
        ("'climber'", "leads outside"),
        ("'swapped'", "should have"),
    ];
    for (needs, words) in cases {
        file(&world, "s.py", &needing(needs, "open('a', 'w')"), "--write work --yes").ends(2, words);
    }
    file(&world, "s.py", &needing("", "").replace(">=", "<"), "")
        .ends(2, "s.py, line 3: it needs Python <3.11");
    assert!(world.tree("work").is_empty());
}

#[test]
fn a_name_that_a_model_chose_reaches_the_index_only_as_a_send_would() {
    for (option, asks) in [("--yes", 0), ("--yes=all", 2)] {
        let mut world = World::new();
        let index = Index::start(&mut world);
        index.add("leaf-1.0", PURE, &[], "");
        let _model = model(
            &mut world,
            [calls("python_run_python", json!({"code": needing("'leaf'", "import leaf")}))],
        );
        world.run(&format!("belay run go {option}"));
        assert_eq!(index.server.asked().len(), asks);
    }
}

#[test]
fn a_plugin_pins_its_packages_by_hash() {
    let mut world = World::new();
    let index = Index::start(&mut world);
    index.add("leaf-1.0", PURE, &[], "");
    index.add("leaf-2.0", PURE, &[], "");
    let hash = index.files.lock().unwrap()[0].sha256.clone();
    project(&world, "pinned", "", "import leaf\ndef release() -> str:\n    return leaf.RELEASE");
    world.write(
        "pinned/requirements.txt",
        format!("# a remark\r\nleaf \\\r\n  --hash=sha256:{hash}  # another\r\n"),
    );
    world.run("belay plugin install pinned").ends(3, "add --yes");
    world.run("belay plugin install pinned --yes").ends(0, "for the package leaf-1.0-py2");
    let call = format!("rm -rf state/cache/wheels/{hash}; belay call pinned.release");
    assert_eq!(world.ok(&call), "leaf-1.0\n");
    index.files.lock().unwrap().clear();
    index.add("leaf-1.0", PURE, &[], "");
    world.run(&call).ends(2, &format!("should have {hash}"));
}

#[test]
fn no_name_that_code_has_chosen_reaches_the_index() {
    let mut world = World::new();
    let index = Index::start(&mut world);
    index.add("leaf-1.0", PURE, &[], "");
    let needs = "# /// script\n# dependencies = ['leaf']\n# ///\nimport leaf";
    let calls_it = format!("{}tools.python.run_python(code={needs:?})", super::TOOLS);
    file(&world, "outer.py", &calls_it, "--yes=all").ends(4, "may not fetch packages");
    world.policy("[confirm]\nsend = 'deny'");
    let _model = model(&mut world, [calls("python_run_python", json!({"code": needs}))]);
    world.run("belay run --read work --yes=all go");
    assert!(index.server.asked().is_empty());
    file(&world, "own.py", needs, "--yes").ends(0, "");
    file(&world, "outer.py", &calls_it, "").ends(0, "");
}
