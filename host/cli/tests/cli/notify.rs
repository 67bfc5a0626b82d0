//! The `notify` plugin, and webhooks whose URLs are secrets.

use serde_json::json;

use crate::schedules::chat;
use crate::server::{Server, response};
use crate::world::World;

#[test]
fn a_post_needs_its_grant_and_a_yes_and_never_shows_the_url() {
    let world = World::new();
    let (chat, line) = (chat(&world, "/hooks/t0ps3cret"), "belay call notify.notify 'text=say \"hi\"'");
    let denied = world.run(line).ends(4, "may not post to the webhook `chat`");
    world.ok(denied.remedy());
    world.run(&format!("{line} --dry-run --yes=all; belay reject")).ends(0, "is pending");
    let shown = world.run(line).ends(3, "│ say \"hi\"").stderr;
    assert!(chat.asked().is_empty());
    let shown = shown + &world.transcript(&["belay approve", "belay log", "belay approve"]);
    assert_eq!(
        (chat.posts(), &*chat.asked()[0].path),
        (vec![json!({"text": "say \"hi\""})], "/hooks/t0ps3cret")
    );
    assert!(shown.contains("POST to the webhook chat") && !shown.contains("t0ps3cret"), "{shown}");
    world.ok("belay revoke notify --webhook chat");
    world.run(&format!("{line} --yes=all")).ends(4, "may not post");
}

#[test]
fn text_mentions_nobody() {
    for (path, wanted) in [
        ("/services/T/B/x", json!({"text": "&lt;!channel&gt; @everyone"})),
        ("/api/webhooks/1/x", json!({"content": "<!channel> @everyone", "allowed_mentions": {"parse": []}})),
    ] {
        let world = World::new();
        let chat = chat(&world, path);
        world.ok("belay call notify.notify 'text=<!channel> @everyone' --webhook chat --yes=all");
        assert_eq!(chat.posts(), [wanted]);
    }
}

#[test]
fn each_failure_names_its_cause() {
    let (world, line) = (World::new(), "belay call notify.notify text=hi --webhook chat --yes=all");
    let gone = Server::start(|asked| response(404, &[], format!("no {}", asked.path)));
    let down = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.run(line).ends(2, "belay secret set chat");
    for (value, code, cause) in [
        ("t0ps3cret".into(), 2, "is not a webhook's URL"),
        (format!("{}/t0ps3cret", gone.url), 1, "answered 404"),
        (format!("http://{down}/t0ps3cret"), 1, "refused"),
    ] {
        world.ok(&format!("echo {value} | belay secret set chat"));
        assert!(!world.run(line).ends(code, cause).stderr.contains("t0ps3cret"));
    }
    world.run("belay call notify.notify text= --webhook chat --yes=all").ends(2, "from 1 to");
}

#[test]
fn a_ceiling_holds_accounts_recipients_and_the_browser() {
    let mut world =
        World::with(&[("ceiling.toml", "[plugins.mail]\nmail = [\"*\"]\nmail_to = [\"*@example.org\"]")]);
    world.variables.push(("BELAY_CEILING", world.path("ceiling.toml").display().to_string()));
    world.ok("belay grant mail --mail work --mail-to Ann@example.org");
    for more in
        ["mail --mail-to '*'", "mail --mail-to a@example.com", "notify --webhook chat", "browser --browser"]
    {
        world.run(&format!("belay grant {more}")).ends(4, "ceiling");
    }
    world.run("belay call notify.notify text=hi --webhook chat --yes=all").ends(4, "may not post");
}
