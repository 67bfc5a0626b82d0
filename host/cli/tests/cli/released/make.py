"""Writes the folder `fixture` beside this file, by using a released Belay on a new home.

    pip install blake3 wasmtime && python3 make.py PATH-OF-BELAY

Each database becomes SQL, and every other file an entry of `files.json`. What depends on the machine becomes
a placeholder, which `home.rs` fills in, and a row's time becomes that of its restoring. `shown.json` has what
the released program itself reported of the home.
"""

import http.server
import json
import os
import re
import socketserver
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from blake3 import blake3
from wasmtime import wat2wasm

FIXTURE = Path(__file__).resolve().parent / "fixture"
BELAY = str(Path(sys.argv[1]).resolve())
folder = tempfile.TemporaryDirectory()
ROOT = Path(folder.name).resolve()
START = int(time.time())

# A WASI command that adds its version to /.state/n, and prints the file.
TALLY = r"""(module
  (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_pread" (func $pread (param i32 i32 i32 i64 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "nMARK\00\00\01\00\00\00\01\00\00\00\40\00\00\00\40\00\00\00")
  (func (export "_start") (local $fd i32)
    (local.set $fd (i32.const 2))
    (loop $next
      (local.set $fd (i32.add (local.get $fd) (i32.const 1)))
      (if (call $prestat (local.get $fd) (i32.const 24)) (then unreachable))
      (br_if $next (i32.ne (i32.load (i32.const 28)) (i32.const 7))))
    (drop (call $open (local.get $fd) (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 1)
      (i64.const 66) (i64.const 0) (i32.const 1) (i32.const 32)))
    (local.set $fd (i32.load (i32.const 32)))
    (drop (call $write (local.get $fd) (i32.const 4) (i32.const 1) (i32.const 36)))
    (drop (call $pread (local.get $fd) (i32.const 12) (i32.const 1) (i64.const 0) (i32.const 16)))
    (drop (call $write (i32.const 1) (i32.const 12) (i32.const 1) (i32.const 36))))
  (@custom "belay-plugin" MANIFEST))"""

# An MCP server with one tool, which adds its text to far.log. It dies on the text "hang-up".
FAR = r"""while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  text=$(printf %s "$line" | sed -n 's/.*"text":"\([^"]*\)".*/\1/p')
  case $line in
  *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},'
    answer=$answer'"serverInfo":{"name":"far","version":"1"}}' ;;
  *tools/list*) answer='"result":{"tools":[{"name":"note","inputSchema":{"type":"object"}}]}' ;;
  *tools/call*) echo "$text" >>"${0%.sh}.log"
    [ "$text" != hang-up ] || exit
    answer='"result":{"content":[{"type":"text","text":"noted"}]}' ;;
  *) answer='"error":{"code":-32601,"message":"no such method"}' ;;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$answer"
done
"""

replies = []
is_held = threading.Event()
hashed = []


def hold():
    """Never answers, so that Belay can be killed in the middle of a send."""
    is_held.set()
    time.sleep(600)


class Web(http.server.BaseHTTPRequestHandler):
    """The model, which gives `replies` in turn, and the site, which does as its path or the body says."""

    def log_message(self, *_):
        pass

    def answer(self, status, body="", headers=()):
        self.send_response_only(status)
        for name, value in [*headers, ("content-length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.answer(200 if self.path == "/news" else 404, "The bridge is shut.")

    def do_POST(self):
        asked = self.path + self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path.startswith("/v1/"):
            if not replies:
                return self.answer(401)
            event = json.dumps({"choices": [replies.pop(0)]})
            self.answer(200, f"data: {event}\n\ndata: [DONE]\n\n", [("content-type", "text/event-stream")])
        elif "held" in asked:
            hold()
        elif self.path == "/moved":
            self.answer(307, "", [("location", "/onward")])
        elif "hang-up" not in asked:
            self.answer(502 if "busy" in asked else 200, "x" * 9000 if "long" in asked else "ticket 4711")


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if b"held" in line:
                hold()
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                if b"hang-up" in b"".join(iter(self.rfile.readline, b".\r\n")):
                    return
            self.wfile.write(b"550 no such user\r\n" if b"nobody" in line else b"250 ok\r\n")


class Imap(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"* OK ready\r\n")
        for line in self.rfile:
            message = b""
            if size := re.search(rb"\{(\d+)\}", line):
                self.wfile.write(b"+ go on\r\n")
                message = self.rfile.read(int(size[1]) + 2)
            if b"hang-up" in message:
                return
            self.wfile.write(
                line.split()[0] + (b" NO full\r\n" if b"refused" in message else b" OK done\r\n")
            )


def bound(handler):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler, bind_and_activate=False)
    server.daemon_threads = True
    server.server_bind()
    return server, f"127.0.0.1:{server.server_address[1]}"


def listen(server):
    server.server_activate()
    threading.Thread(target=server.serve_forever, daemon=True).start()


(site, SITE), (model, MODEL), (smtp, SMTP), (imap, IMAP) = map(bound, [Web, Web, Smtp, Imap])
URL = f"http://{SITE}"
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "HOME": str(ROOT),
    "BELAY_HOME": str(ROOT / "state"),
    "BELAY_MODEL": "scripted",
    "BELAY_BASE_URL": f"http://{MODEL}/v1",
    "TZ": "UTC",
}


def start(line):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    line = line.replace("belay ", f"exec {BELAY} ", 1)
    return subprocess.Popen(line, shell=True, cwd=ROOT, env=ENVIRONMENT, text=True, **pipes)


def run(line, code=0):
    process = start(line)
    stdout, stderr = process.communicate()
    assert process.returncode == code, (line, process.returncode, stdout, stderr)
    return stdout


def kill_when_held(line):
    is_held.clear()
    process = start(line)
    assert is_held.wait(120), line
    process.kill()
    process.wait()


def write(name, content):
    (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
    (ROOT / name).write_bytes(content.encode() if isinstance(content, str) else content)


def calls(tool, **arguments):
    call = {"index": 0, "id": "a", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    replies.append({"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"})


def says(text):
    replies.append({"delta": {"content": text}, "finish_reason": "stop"})


def request(path):
    """The arguments of a POST. Its fingerprint hashes the port."""
    hashed.append(f'("http", POST, "{URL}/{path}")note')
    return {"method": "POST", "url": f"{URL}/{path}", "body": "note"}


def post(path):
    return f"http.send-request '{json.dumps(request(path))}'"


def program(script):
    """A call of a program. Its fingerprint hashes its folder."""
    argv = ["sh", "-c", script]
    hashed.append(f'("shell", {json.dumps(argv)}, "{ROOT}/build", None)')
    return f"shell.run-command '{json.dumps({'argv': argv})}' --run 'sh *' --write build"


def set_up():
    for name in ["a", "b", "c", "d", "e", "f", "g", "h", "old/i"]:
        write(f"work/{name}.txt", name)
    write("work/large.txt", "0123456789" * 7000)
    write("notes/boiler.md", "# Boiler\nThe valve is behind the panel.\n")
    write("build/source", "1")
    write("far.sh", FAR)
    write("state/policy.toml", "[confirm]\ndelete = 'ask'\n\n[plugins.mail]\nmail_to = ['*@example.org']\n")
    write("hasty.toml", "[defaults]\nrun_timeout = '1s'\nbody = '4 KiB'\n")
    account = f"[mail.home]\naddress = 'me@example.org'\nsmtp = 'smtp://{SMTP}'\n"
    write("state/config.toml", f"[mcp.far]\ncommand = ['sh', '{ROOT}/far.sh']\n\n{account}")
    run("belay grant files --read notes")
    run(f"belay grant http --net {URL}")
    run(f"echo {URL}/hooks/t0ps3cret | belay secret set chat")
    run("echo s3cr3t-t0ken | belay secret set token")
    run("belay secret set from-variable --env SOME_TOKEN")
    run("belay secret set from-command --command 'echo c0mmanded'")
    for version in ["1", "2"]:
        manifest = json.dumps(json.dumps({"manifest": {"name": "tally", "version": version, "state": True}}))
        write("tally.wasm", wat2wasm(TALLY.replace("MARK", version).replace("MANIFEST", manifest)))
        run("belay plugin install tally.wasm --yes")
        run("belay call tally.run args=x")
    # The name of a plugin's state folder hashes its source.
    hashed.append(f"{ROOT}/tally.wasm")


def change_files():
    def files(call, code=0):
        run(f"belay call files.{call} --write work", code)

    files("write-file path=a.txt text=applied")
    files("write-file path=b.txt text=undone")
    run("belay undo")
    files("""move-files '{"moves": [{"from": "old", "to": "new"}]}'""")
    run("belay undo")
    run("belay redo")
    files("delete-files paths=large.txt --yes")
    files("delete-files paths=c.txt", 3)
    run("belay reject")
    files("delete-files paths=d.txt", 3)
    run("belay approve")
    files("delete-files paths=e.txt", 3)


def send():
    def now(call, code=0):
        run(f"belay call {call} --yes=all", code)

    now(post("refused"), 1)
    now("notify.notify text=refused --webhook chat", 1)
    listen(site)
    now(post("fine"))
    now(post("busy"), 1)
    now(post("hang-up"), 1)
    now(f"{post('long')} --net {URL} --policy hasty.toml", 4)
    for text, code in [("fine", 0), ("busy", 1), ("hang-up", 1)]:
        now(f"notify.notify text={text} --webhook chat", code)
    for to, subject, code in [("ann", "fine", 0), ("nobody", "refused", 1), ("ann", "hang-up", 1)]:
        now(f"mail.send-mail to={to}@example.org subject={subject} body=Words", code)
    config = (ROOT / "state/config.toml").read_text()
    write("state/config.toml", f"{config}imap = 'imap://{IMAP}'\nsecret = 'token'\n")
    for subject, code in [("fine", 0), ("refused", 1), ("hang-up", 1)]:
        now(f"mail.draft-mail to=ann@example.org subject={subject} body=Words --mail home", code)
    write("state/config.toml", config)
    now(program("echo built >output"))
    now(program("exit 3"), 1)
    now(f"{program('sleep 9')} --policy hasty.toml", 4)
    stopped = start(f"belay call {program('touch started; sleep 9')} --yes=all")
    while not (ROOT / "build/started").exists():
        time.sleep(0.05)
    stopped.kill()
    stopped.wait()
    now("far.note text=fine")
    now("far.note text=hang-up", 1)
    for verb in ["approve", "reject"]:
        run(f"belay call {post(verb)}", 3)
        run(f"belay {verb}")


def leave_requests():
    run(f"belay call {post('waiting')} --secret token@{URL}", 3)
    run(f"belay call {post('moved')}", 3)
    request("onward")
    run("belay approve", 3)
    run("belay call notify.notify text=waiting --webhook chat", 3)
    run(
        "belay call mail.send-mail to=bob@example.com subject=waiting body=Words --mail-to bob@example.com", 3
    )
    run(f"belay call {program('echo approved >later')}", 3)
    run("belay call far.note text=waiting", 3)


def leave_runs():
    calls("files_write_file", path="/work/report.md", text="Report")
    calls("files_edit_file", path="/work/f.txt", old="f", new="edited")
    says("Done.")
    run("belay run 'Write a report' --write work")

    calls("ask_user", question="Which one?")
    run("belay run 'Delete one' --write work --webhook chat --mail-to bob@example.com --run 'sh *' --yes", 3)

    calls("files_delete_files", paths=["/work/h.txt"])
    run("belay run 'Delete h' --write work", 3)

    calls("http_fetch_url", url=f"{URL}/news")
    calls("http_send_request", **request("from-run"))
    run("belay run 'Pass on the news'", 3)

    calls("http_send_request", **request("approved-for-run"))
    run("belay run 'Open a ticket'", 3)
    run("belay approve")

    calls("http_send_request", **request("hang-up-on-run"))
    calls("far_note", text="hang-up")
    run("belay run 'Tell both' --yes=all", 1)

    calls("http_send_request", **request("held"))
    kill_when_held("belay run 'Post it' --yes=all")

    calls("far_note", text="from-run")
    run("belay run 'Note it'", 3)


def leave_jobs():
    def add(words):
        run(f"belay schedule add {words} --cron '0 8 * * MON-FRI' --tz Asia/Tokyo")

    add("--call files.write-file path=log.txt text=tick append=true --write work --grace '90 min'")
    run("belay schedule run 1")

    add(f"--call {post('from-job')} --notify chat")
    run("belay schedule run 2", 3)

    allowed = f"--allow 'send POST {URL}/allowed' --allow 'mail ann@example.org' --allow delete"
    add(f"'Report on the boiler' --with files --with http --with mail --memory --max-steps 7 {allowed}")
    calls("http_send_request", **request("allowed"))
    calls("mail_send_mail", to="carl@example.org", subject="from-job", body="Words")
    run("belay schedule run 3", 3)

    every_grant = (
        f"--read build::/out --net 'GET {URL}/news' --secret token@{URL} --config key=value --env NAME=value"
        " --run 'make *' --run-net --mail home --mail-to '*@example.org' --webhook chat --browser"
        " --allow 'run make all' --allow 'webhook chat'"
    )
    run(f"belay schedule add --call files.read-file path=/out/missing --at '2099-01-10 08:00' {every_grant}")
    run("belay schedule run 4", 1)
    run("belay schedule pause 4")

    calls("schedule_job", goal="Tidy /work", cron="0 9 * * 1", write=["/work"])
    says("Proposed.")
    run("belay run 'Every Monday, tidy up' --write work", 3)


def remember():
    run("belay memory add 'My locker code is zebra' --about locker")
    run("belay memory add 'I want short answers' --kind preference --always")
    run("belay memory add 'The boiler was serviced in May' --project notes --local-only")
    run("belay search valve")


def placeheld(text):
    for value, name in [(ROOT, "ROOT"), (SITE, "SITE"), (MODEL, "MODEL"), (SMTP, "SMTP")]:
        text = text.replace(str(value), f"@{name}@")
    return text.replace(f'"owner":[{os.getuid()},{os.getgid()}]', '"owner":[@OWNER@]')


def literal(value):
    if value is None:
        return "NULL"
    if isinstance(value, int) and START <= value <= time.time():
        return "unixepoch()"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bytes):
        is_text = re.fullmatch(rb"[ -~\n]+", value)
        return f"CAST({literal(value.decode())} AS BLOB)" if is_text else f"x'{value.hex()}'"
    return repr(value)


def dump(path):
    db = sqlite3.connect(path)
    pragmas = ["auto_vacuum", "journal_mode", "user_version"]
    lines = [f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]}" for name in pragmas] + ["BEGIN"]
    schema = db.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall()
    tables = [(name, sql) for kind, name, sql in schema if kind == "table"]
    # SQLite makes its own tables and those of the full-text index, and only their rows are restored.
    made = [name for name, _ in tables if name.startswith(("sqlite_", "words_"))]
    lines += [sql for name, sql in tables if name not in made]
    for name, _ in sorted(tables, key=lambda table: table[0] in made):
        if name in made:
            lines.append(f"DELETE FROM {name}")
        if name != "words":
            for row in db.execute(f"SELECT * FROM {name}"):
                lines.append(f"INSERT INTO {name} VALUES ({', '.join(map(literal, row))})")
    lines += [sql for kind, _, sql in schema if kind != "table"] + ["COMMIT"]
    return ";\n".join(lines) + ";\n"


def entry(path):
    stat = path.stat()
    found = {"path": str(path.relative_to(ROOT)), "mode": stat.st_mode & 0o777, "mtime": stat.st_mtime_ns}
    if path.is_dir():
        return found
    content = path.read_bytes()
    if path.suffix in (".wasm", ".key"):
        return found | {"bytes": content.hex()}
    text = content.decode()
    if len(text) > 64 << 10 and text == text[:10] * (len(text) // 10):
        return found | {"text": text[:10], "times": len(text) // 10}
    return found | {"text": text}


def steady(value):
    """The value without the fields that depend on today's date."""
    if isinstance(value, list):
        return [steady(item) for item in value]
    if isinstance(value, dict):
        dated = {"time", "next", "started", "confirmed", "used"}
        return {key: steady(item) for key, item in value.items() if key not in dated}
    return value


def one_to_a_line(items):
    return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in items) + "\n]\n"


def save():
    lists = [
        "log",
        "log --runs",
        "schedule list",
        "schedule history",
        "memory list",
        "mail outbox",
        "secret list",
    ]
    shown = [[line, steady(json.loads(run(f"belay {line} --json")))] for line in lists]
    saved = {"shown.json": one_to_a_line([line, item] for line, items in shown for item in items)}
    # Of the requests to the model, which are long, only the first run's are kept.
    left_out = r"state/(cache|sent/(?!r1\.)|.*-(wal|shm)$)|far\.log|hasty"
    entries = []
    for path in sorted(ROOT.rglob("*")):
        name = str(path.relative_to(ROOT))
        if path.suffix == ".db":
            saved[f"{path.stem}.sql"] = dump(path)
        elif not re.match(left_out, name):
            entries.append(entry(path))
    saved["files.json"] = one_to_a_line(entries)
    hashes = [[blake3(text.encode()).hexdigest(), text] for text in hashed]
    stored = "".join(saved.values())
    saved["hashes.json"] = one_to_a_line(pair for pair in hashes if pair[0][:32] in stored)
    for name, text in saved.items():
        (FIXTURE / name).write_text(placeheld(text))


for server in [model, smtp, imap]:
    listen(server)
for step in [set_up, change_files, send, leave_requests, leave_runs, leave_jobs, remember]:
    step()
    assert not replies, step
kill_when_held("belay call mail.send-mail to=held@example.org subject=held body=Words --yes=all")
save()
