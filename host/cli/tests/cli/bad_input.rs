//! One clear message and the right exit code, with no file changed.

use crate::world::World;

#[test]
fn messages() {
    let world = World::with(&[
        ("work/a", "1"),
        ("page.wasm", "<!doctype html>"),
        ("core.wasm", "\0asm\x01\0\0\0"),
        ("bare.wasm", "\0asm\r\0\x01\0"),
    ]);
    world.write("typo.toml", "[defaults]\n\nmemry = '1 GiB'");
    world.write("missing.toml", "[dirs]\nx = './missing'\n[plugins.files]\nread = ['x']");
    let before = world.tree("work");
    let text = world.transcript(&[
        "belay tools --policy typo.toml",
        "belay tools --policy none.toml",
        "belay call files.list-files path=/x --policy missing.toml",
        "belay call files.list-files path=. --read nowhere",
        "belay call file.list-files",
        "belay call files.reed-file",
        "belay call files.write-file path=a --write work",
        "belay call files.write-file '{\"path\": 1' --write work",
        "belay call files.read-file path=a start_line=-1 --read work",
        "belay call files.read-file path=$HOME/work/a --read work",
        "belay call files.write-file path=a text=x --read work --json",
        "belay call page.wasm f",
        "belay call core.wasm f",
        "belay call bare.wasm f",
        "belay call none.wasm f",
        "belay call $PROBE paint",
        "belay exec $PROBE",
        "belay run tidy",
        "belay 'sort my files'",
        "belay sort my files --write work",
        "belay plugn install notes",
        "belay resume r99",
        "belay plugin show notes",
        "belay undo 99",
    ]);
    insta::assert_snapshot!(text);
    assert_eq!(world.tree("work"), before);
}

#[test]
fn an_unreachable_model_is_named() {
    // Bound, so that it is ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    World::new()
        .run(&format!("BELAY_MODEL=m BELAY_BASE_URL={url} belay run go"))
        .ends(1, &format!("{url} cannot be reached"));
}

#[test]
fn a_policy_from_notepad_reads_like_a_clean_one() {
    let world = World::with(&[("x/~top/a", "1")]);
    let text = "\u{feff}[dirs]\r\ntop = '../x/~top'\r\n[plugins.files]\r\nread = ['top']\r\nmemory = '512MB'\r\ntimeout = '1 min'\r\n[confirm]\r\ndelete = 'Ask'\r\n";
    world.write("state/policy.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(world.ok("belay call files.read-file path=/top/a"), "1\n");
}
