//! The bundled `python` plugin.

use crate::authoring::workshop;

/// The standard modules that need another system, a terminal, a window, or a C library that is not built in.
const NOT_PORTABLE: &str = "bz2 ctypes curses ensurepip fcntl grp idlelib lzma mmap msvcrt nt pty pwd pydoc_data \
    readline resource ssl syslog termios tkinter tty turtle turtledemo venv winreg winsound";

#[test]
#[ignore = "needs componentize-py"]
fn scripts_are_previewed_applied_and_undone() {
    let world = workshop();
    world.run("belay call python.run-python code=1").ends(2, "belay plugin install python");
    world.ok("belay plugin install python");
    let script = |code: &str, options: &str| {
        world.write("script.py", code);
        world.run(&format!("belay call python.run-python code=\"$(cat script.py)\" --write work {options}"))
    };

    (0..500).for_each(|number| world.write(&format!("work/IMG_{number}.jpg"), number.to_string()));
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
    script("import os; os.makedirs('/backup/2020')", "").ends(4, "may not write /backup");
    assert_eq!(script("import os; print(os.getcwd())", "").stdout, "/work\n");
    world.run("belay call python.run-python 'code=x = ('").ends(1, "SyntaxError");
    let random = || script("__import__('random').random()", "").ends(0, "").stdout;
    assert_ne!(random(), random());

    let every_module = "import encodings, importlib, sys
for name in sorted(sys.stdlib_module_names - {'this', 'antigravity'}):
    try: name[0] == '_' or importlib.import_module(name)
    except ImportError: print(name, end=' ')
for name in ['shift_jis', 'gbk', 'euc_kr', 'koi8_r', 'cp437', 'idna']: 'a'.encode(name)";
    assert_eq!(script(every_module, "").ends(0, "").stdout.trim(), NOT_PORTABLE);
}
