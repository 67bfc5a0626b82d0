//! Each call's own `/tmp`.

use super::{TOOLS, snippet};
use crate::world::World;

#[test]
fn it_needs_no_grant_and_leaves_nothing() {
    let world = World::with(&[("work/tmp/mine", "1")]);
    let before = world.tree("work");
    let code = "import io, openpyxl, os, tempfile
openpyxl.Workbook().save(io.BytesIO())
print(os.listdir('/tmp'), tempfile.mkstemp()[1][:5])
os.makedirs(os.path.join(tempfile.mkdtemp(), '.git', 'hooks'))";
    for grant in ["", "--read work", "--write work"] {
        assert_eq!(snippet(&world, code, grant).ends(0, "").stdout, "[] /tmp/\n");
    }
    assert_eq!(world.ok("belay exec $SCRIPT 'write /tmp/belay-own hi' 'cat /tmp/belay-own'"), "hi\n");
    world.run("belay exec $SCRIPT 'cat /tmp/belay-own'").ends(1, "No such file");
    assert_eq!(world.ok("belay exec $SCRIPT --write work 'cat tmp/mine'"), "1\n");
    assert_eq!((world.tree("work"), world.ok("belay log")), (before, "No changes yet.\n".into()));
}

#[test]
fn it_counts_against_the_disk_limit() {
    let world = World::new();
    world.policy("[defaults]\ndisk = '1 MiB'");
    snippet(&world, "open('/tmp/belay-own', 'wb').write(bytes(2 << 20))", "").ends(4, "disk limit");
}

#[test]
fn a_file_can_be_renamed_out_of_it_but_no_folder_or_link() {
    let world = World::with(&[("work/a", "old")]);
    let code = "import errno, os
os.chdir('/tmp'); os.makedirs('d/.git/hooks'); os.symlink('../../x', 'l'); open('f', 'w').write('new')
for name in 'dl':
    try: os.rename(name, '/work/' + name)
    except OSError as error: assert error.errno == errno.EXDEV
os.replace('f', '/work/a')";
    snippet(&world, code, "--write work").ends(0, "1 modified");
    assert_eq!((world.read("work/a"), world.tree("work").len()), ("new".into(), 1));
    snippet(&world, code, "--read work").ends(4, "may only read");
}

#[test]
fn what_is_meant_for_the_real_one_is_not_lost_in_silence() {
    let world = World::new();
    let real = tempfile::tempdir_in("/tmp").unwrap();
    let code = format!("import os; os.makedirs('{}/out', exist_ok=True)", real.path().display());
    snippet(&world, &code, "--write work").ends(4, "may not write /tmp/");
    snippet(&world, "open('/tmp/belay-report', 'w').close()", "").ends(0, "own /tmp: /tmp/belay-report");
    world
        .run("belay call files.write-file path=/tmp/belay-report text=x --write work")
        .ends(4, "may not write");
    snippet(&world, "open('/tmp/a', 'w').close()", "--write work::/tmp").ends(0, "1 created");
}

#[test]
fn belays_own_tools_share_a_scripts_and_no_others_do() {
    let world = World::new();
    world.ok("belay plugin install $PROBE");
    let write = format!("{TOOLS}with open('/tmp/belay-own', 'w') as file: file.write('hi')\n");
    let read =
        |tool: &str| snippet(&world, &format!("{write}print(tools.{tool}(path='/tmp/belay-own'))"), "");
    assert_eq!(read("files.read_file").ends(0, "").stdout, "{'text': 'hi'}\n");
    read("probe.read_text").ends(1, "No such file");
}
