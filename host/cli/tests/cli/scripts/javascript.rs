//! JavaScript with what scripts expect of Node.

use super::file;
use crate::net::redirect;
use crate::server::{Server, response};
use crate::world::World;

fn prints(world: &World, code: &str, options: &str) -> String {
    file(world, "s.js", code, options).ends(0, "").stdout
}

#[test]
fn console_text_urls_timers_and_paths_are_as_in_node() {
    let mut world = World::new();
    world.variables.push(("TZ", "Europe/Berlin".into()));
    let cases = [
        (
            "console.log('%s is %d', 'n', '4', [1, 'a'], { a: { b: null } }, new Map([[1, 2n]]))",
            "n is 4 [ 1, 'a' ] { a: { b: null } } Map(1) { 1 => 2n }",
        ),
        (
            "console.log(new TextDecoder('shift_jis').decode(new Uint8Array([0x82, 0xa0])), new TextEncoder().encode('é').length)",
            "あ 2",
        ),
        (
            "const d = new TextDecoder(); console.log(d.decode(new Uint8Array([97, 0xc3]), { stream: true }) + d.decode(new Uint8Array([0xa9])))",
            "aé",
        ),
        (
            "const u = new URL('../c?x=1', 'https://a.example/b/d/'); u.searchParams.append('y', 'é &'); console.log(u.href, u.searchParams.get('x'))",
            "https://a.example/b/c?x=1&y=%C3%A9+%26 1",
        ),
        (
            "const o = []; setTimeout(() => console.log(o.join()), 30); setTimeout(() => o.push(2), 10); clearTimeout(setTimeout(() => o.push(9))); queueMicrotask(() => o.push(1))",
            "1,2",
        ),
        (
            "const p = require('node:path'); console.log(p.join('a', '..', 'b/'), p.parse('/x/y.tar.gz').name, p.relative('/a/b', '/a/c'), p.dirname('a'))",
            "b/ y.tar ../c .",
        ),
        (
            "console.log(Buffer.from('é').toString('base64'), Buffer.from('0102', 'hex').readUInt16BE(0))",
            "w6k= 258",
        ),
        (
            "const b = Buffer.from('abcbc'); b.slice(0, 1)[0] = 65; console.log(`${b}`, b.indexOf('bc', 2), b.lastIndexOf('bc'), b.includes('cc'), `${Buffer.alloc(3, 'ab')}`, `${Buffer.concat([b, b], 6)}`)",
            "Abcbc 3 3 false aba AbcbcA",
        ),
        (
            "console.log(...['Z', 'f10', 'é', 'f2', 'E', 'e'].sort((a, b) => a.localeCompare(b, undefined, { numeric: true })))",
            "e E é f2 f10 Z",
        ),
        (
            "console.log((1234567.8912).toLocaleString(), ...['Zoe', 'a.b', 'Øy', 'a_c'].sort((a, b) => a.localeCompare(b)))",
            "1,234,567.891 a_c a.b Øy Zoe",
        ),
        ("try { (1.5).toLocaleString('de') } catch (error) { console.log(error.name) }", "TypeError"),
        (
            "const fs = require('fs'); fs.mkdirSync('/tmp/a'); for (const n of 'xy') fs.writeFileSync(`/tmp/a/${n}`, ''); fs.cpSync('/tmp/a', '/tmp/b', { recursive: true, filter: (p) => !p.endsWith('y') }); try { fs.rmdirSync('/tmp/b') } catch (e) { console.log(e.code, fs.readdirSync('/tmp/b')) }",
            "ENOTEMPTY [ 'x' ]",
        ),
        (
            "console.log(new Date(1_750_000_000_000).getHours(), new Date(2027, 0, 1).toISOString())",
            "17 2026-12-31T23:00:00.000Z",
        ),
        (
            "sloppy = await Promise.resolve(1); const f = (n) => n && 1 + f(n - 1); console.log(sloppy, f(5000))",
            "1 5000",
        ),
    ];
    for (code, printed) in cases {
        assert_eq!(prints(&world, code, "").trim_end(), printed, "{code}");
    }
    assert_eq!(world.ok("belay call js.run-js 'code=6 * 7'"), "42\n");
}

#[test]
fn files_are_staged_and_modules_are_found_beside_the_script() {
    let world = World::with(&[
        ("work/a.txt", "é"),
        ("work/lib/two.mjs", "export const two = 2"),
        ("work/lib/three.js", "exports.three = require('./n.json').n"),
        ("work/lib/n.json", r#"{"n": 3}"#),
    ]);
    let code = "#!/usr/bin/env node
import fs, { readFileSync } from 'node:fs'; import { readdir } from 'fs/promises';
import { two } from './lib/two.mjs'; import { three } from './lib/three.js';
fs.mkdirSync('x/y', { recursive: true }); fs.copyFileSync('a.txt', 'x/y/b'); fs.appendFileSync('x/y/b', '!');
fs.renameSync('x/y/b', 'x/c'); fs.rmSync('x/y', { recursive: true });
console.log(await readdir('x'), readFileSync('x/c', 'utf8'), fs.statSync('x/c').size, two + three, import.meta.dirname);
console.log(process.argv.slice(2), readFileSync(0, 'utf8'));
try { readFileSync('none') } catch (error) { console.error(error.code) }
process.exitCode = process.argv[2];";
    world.write("work/s.js", code);
    let before = world.tree("work");
    world.run("belay exec work/s.js --write work 5").ends(5, "ENOENT");
    world.run("belay exec work/s.js --read work 0").ends(4, "may only read");
    assert_eq!(world.tree("work"), before);
    assert_eq!(
        world.ok("printf in | belay exec work/s.js --write work 0"),
        "[ 'c' ] é! 3 5 /work\n[ '0' ] in\n"
    );
    assert_eq!(world.read("work/x/c"), "é!");
    world.ok("belay undo");
    assert_eq!(world.tree("work"), before);
}

#[test]
fn bad_scripts_get_their_line_or_their_limit_and_change_nothing() {
    let world = World::new();
    world.policy("[defaults]\nfuel = 1_000_000_000");
    let bad = [
        ("let x = ;", 1, "s.js:2"),
        ("null.x", 1, "s.js:2"),
        ("(function f() { f() })()", 1, "RangeError"),
        ("for (;;);", 4, "used up its fuel"),
        ("Promise.reject(new Error('unseen'))", 1, "unseen"),
        ("setTimeout(() => { throw 'late' })", 1, "Uncaught 'late'"),
        ("await new Promise(() => {})", 1, "nothing will settle"),
        ("require('lodash')", 1, "there are no packages"),
        ("try { process.exit(9) } catch {}", 9, ""),
    ];
    for (code, exit, words) in bad {
        file(&world, "s.js", &format!("require('fs').writeFileSync('a', '');\n{code}"), "--write work")
            .ends(exit, words);
    }
    world
        .run("belay call js.run-js 'code=console.log(1); null.x'")
        .ends(1, "(line 1: console")
        .ends(1, "printed:\n1");
    assert!(world.tree("work").is_empty());
}

#[test]
fn fetch_and_tools_are_under_the_grant() {
    let world = World::with(&[("work/a.txt", "1")]);
    let site = Server::start(|asked| match &*asked.path {
        "/old" => redirect(302, "/new"),
        _ => response(200, &[("x-kind", "list")], "[1, 2]"),
    });
    let get = format!(
        "const r = await fetch('{}/old'); console.log(r.ok, r.headers.get('X-Kind'), await r.json())",
        site.url
    );
    file(&world, "s.js", &get, "").ends(4, "may not reach");
    assert!(site.asked().is_empty());
    assert_eq!(prints(&world, &get, &format!("--net {}", site.url)), "true list [ 1, 2 ]\n");

    let moves = "tools.files.moveFiles({ moves: [{ from: 'a.txt', to: 'b.txt' }] })
console.log(await tools.files.read_file({ path: 'b.txt' }))";
    file(&world, "s.js", moves, "--read work").ends(4, "add: --write");
    assert_eq!(prints(&world, moves, "--write work"), "{ text: '1' }\n");
}
