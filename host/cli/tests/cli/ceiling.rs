//! A team's ceiling, which a user's policy and command line can narrow and never widen.

use crate::net::hello;
use crate::world::World;

#[test]
fn nothing_of_the_users_reaches_past_the_ceiling() {
    let mut world = World::with(&[
        ("work/open/a", "1"),
        ("work/open/plans/p", "2"),
        ("work/docs/d", "3"),
        ("work/closed", "4"),
    ]);
    let (inside, outside) = (hello(), hello());
    world.write("team.toml", format!(
        "[dirs]\nopen = 'work/open'\ndocs = 'work/docs'\nabsent = 'nowhere'\n[confirm]\ndelete = 'deny'\n[defaults]\nfuel = 1_000_000_000\n\
         [plugins.files]\nwrite = ['open', 'absent']\nread = ['docs']\nhide = ['/plans']\n[plugins.'*']\nnet = ['GET {}']\noutput = '1 KiB'",
        inside.url
    ));
    world.policy(&format!(
        "[dirs]\nwork = '~/work'\n[confirm]\ndelete = 'allow'\n[plugins.files]\nwrite = ['work']\nhide = ['!plans']\n[plugins.http]\nnet = ['{}', '{}']",
        inside.url, outside.url
    ));
    let beyond = [
        "belay call files.read-file path=/work/closed".to_owned(),
        "belay call files.read-file path=/plans/p --read work/open/plans".into(),
        "belay call files.write-file path=/work/docs/new text=x".into(),
        "belay call files.delete-files paths=/work/open/b --yes=all".into(),
        "belay call $PROBE read-text path=/open/a --read work/open".into(),
        "belay call $PROBE text count=2000".into(),
        "belay grant files --write work/docs".into(),
        format!("belay call http.fetch-url url={}", outside.url),
        format!("belay call http.send-request method=POST url={} --yes=all", inside.url),
    ];
    world.variables.push(("BELAY_CEILING", "team.toml".into()));
    world.ok(&format!("belay call files.write-file path=/work/open/b text=x && belay call files.read-file path=/work/docs/d && belay call http.fetch-url url={}", inside.url));
    beyond.iter().for_each(|line| drop(world.run(line).ends(4, "")));
    assert_eq!((inside.asked().len(), outside.asked().len()), (1, 0));

    world.variables.pop();
    beyond.iter().for_each(|line| drop(world.ok(line)));
    world.policy("ceiling = '../team.toml'");
    for line in [beyond[4].clone(), beyond[4].replace("/open/a", "a")] {
        assert!(!world.run(&line).ends(4, "work/open, it has no more").stderr.contains("--read"));
    }
    world.write("other/a", "5");
    for (folder, is_left_out) in [("other", true), ("work", false)] {
        let ran = world.run(&format!("belay run go --read {folder}")).ends(1, "no model");
        assert_eq!(ran.stderr.contains("ceiling leaves out"), is_left_out);
    }
    world.run("rm team.toml; belay tools").ends(2, "no ceiling policy at");
}

#[test]
fn secrets_variables_outside_servers_and_names_are_under_it_too() {
    let (mut world, server) = (World::with(&[("work/a", "1")]), hello());
    world.write("state/config.toml", "[mcp.own]\ncommand = ['belay', 'mcp']");
    world.ok("echo value | belay secret set key && belay plugin install $PROBE --name notes");
    world.variables.push(("BELAY_CEILING", "team.toml".into()));
    let (url, probe) = (&server.url, std::fs::canonicalize(crate::world::PROBE).unwrap());
    for is_allowed in [false, true] {
        let (source, more) = match is_allowed {
            true => (
                probe.to_str().unwrap(),
                format!(
                    "secrets = [{{ name = 'any', host = '{url}' }}]\nenv = ['HOME']\n[outside]\nallow = ['own.*']"
                ),
            ),
            false => ("oci://registry.example.org/notes", String::new()),
        };
        world.write("team.toml", format!("[dirs]\nw = 'work'\n[plugins.notes]\nsource = '{source}'\nread = ['w']\n[plugins.'*']\nnet = ['{url}']\n{more}"));
        world.ok(&format!("belay call http.fetch-url url={url} --net {url} --secret key@{url}"));
        let reached = [
            server.asked().last().unwrap().headers.contains_key("authorization"),
            world.ok("belay call $PROBE environment --env HOME").contains("HOME"),
            world.run("belay call own.belay_list_changes --yes=all").code == Some(0),
            world.run("belay call notes.read-text path=/work/a --read work").code == Some(0),
        ];
        assert_eq!(reached, [is_allowed; 4]);
    }
}
