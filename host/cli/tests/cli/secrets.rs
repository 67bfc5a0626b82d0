//! Secrets stay in the host, and plain settings reach the plugin.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::net::redirect;
use crate::server::{Server, calls, response, says};
use crate::terminal::Terminal;
use crate::world::World;

const TOKEN: &str = "tok/3n+value";

/// Says back what it was given, in the body, encoded, and in a header.
fn echo() -> Server {
    Server::start(|asked| {
        let given =
            asked.headers.get("authorization").or(asked.headers.get("x-key")).cloned().unwrap_or_default();
        let body = format!(
            "{given} {} {}",
            given.replace('/', "\\/"),
            given.replace('/', "%2F").replace('+', "%2B")
        );
        response(200, &[("location", &given)], body)
    })
}

#[test]
fn a_secret_goes_to_its_host_from_each_source_and_never_comes_back() {
    let (world, server) = (World::with(&[("vault", &format!("{TOKEN}\nuser: me"))]), echo());
    let call = format!("T={TOKEN} belay call http.send-request method=GET url={}", server.url);
    world.ok(&format!("belay grant http --net {}", server.url));
    world.ok(&call);
    assert!(!server.asked()[0].headers.contains_key("authorization"));
    world.ok(&format!("belay grant http --secret api@{}", server.url));
    world.run(&call).ends(2, "belay secret set api");

    for set in [
        &format!("echo {TOKEN} | belay secret set api"),
        "belay secret set api --env T",
        "belay secret set api --command 'cat vault'",
    ] {
        world.ok(set);
        let blanked = "Bearer [secret:api]";
        assert_eq!(
            world.json(&call)["data"],
            json!({"status": 200, "location": blanked, "body": ([blanked; 3].join(" "))})
        );
        assert_eq!(server.asked().last().unwrap().headers["authorization"], format!("Bearer {TOKEN}"));
        assert!(!world.ok("belay secret list; belay secret list --json; belay grant http").contains(TOKEN));
    }
    assert_eq!(world.path("state/secrets.json").metadata().unwrap().mode() & 0o777, 0o600);
    world.ok(&format!("belay revoke http --secret api && belay secret remove api && {call}"));
    assert!(!server.asked().last().unwrap().headers.contains_key("authorization"));
}

#[test]
fn escaped_and_encoded_echoes_are_blanked_and_a_blank_is_never_written_back() {
    let echoes =
        r"tok\u002F3n\u002bvalue tok&#x2F;3n&#43;value QmVhcmVyIHRvay8zbit2YWx1ZQ== dG9rLzNuK3ZhbHVl";
    let (world, server) = (World::new(), Server::start(move |_| response(200, &[], echoes)));
    world.ok(&format!("echo {TOKEN} | belay secret set api && belay grant http --net {}", server.url));
    let fetched = world.ok(&format!("belay call http.fetch-url url={}", server.url));
    assert!(
        fetched.contains("[secret:api] [secret:api] QmVhcmVyIH[secret:api]Q== [secret:api]"),
        "{fetched}"
    );
    world.ok(&format!("belay call http.download-file url={} path=a --write work", server.url));
    assert_eq!(world.read("work/a"), echoes);
    world
        .run("belay call files.write-file path=b 'text=key=[secret:api]' --write work")
        .ends(2, "only stands for");
    world
        .run(&format!("belay call http.send-request method=POST url={} body={TOKEN}", server.url))
        .ends(2, "cannot wait in the journal");
}

#[test]
fn a_secret_does_not_follow_a_redirect_to_another_host() {
    let (world, other) = (World::new(), echo());
    let away = other.url.clone();
    let server = Server::start(move |_| redirect(302, &away));
    let (url, other_url) = (&server.url, &other.url);
    world.ok(&format!("echo {TOKEN} | belay secret set api; belay call http.fetch-url url={url} --net {url} --net {other_url} --secret 'api@{url} X-Key'"));
    assert_eq!(server.asked()[0].headers["x-key"], TOKEN);
    assert!(!other.asked()[0].headers.contains_key("x-key"));
}

#[test]
fn neither_the_model_nor_any_record_sees_a_value() {
    let (mut world, server) = (World::with(&[("work/notes", &format!("my key is {TOKEN}"))]), echo());
    let send = calls("http_send_request", json!({"method": "POST", "url": server.url}));
    let model = Server::model([calls("files_read_file", json!({"path": "notes"})), send, says("Done.")]);
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay secret set api");
    assert!(!(terminal.answer("(hidden): ", TOKEN) + &terminal.see("Set the secret")).contains(TOKEN));
    terminal.exit_code();

    let url = &server.url;
    let shown = world
        .ok(&format!("belay run 'use {TOKEN}' --read work --net {url} --secret api@{url} --yes=all -v 2>&1"));
    let told = model.posts().last().unwrap().to_string();
    assert!(
        told.contains("my key is [secret:api]")
            && told.contains("Bearer [secret:api]")
            && !(told + &shown).contains(TOKEN)
    );
    assert_eq!(world.ok(&format!("grep -rlF {TOKEN} state")), "state/secrets.json\n");
}

#[test]
fn a_plugin_sees_only_the_variables_that_are_named_for_it() {
    let world = World::new();
    world.ok("belay plugin install $PROBE && belay secret set api --env T");
    let seen = || world.ok("MINE=yes OTHER=no belay call probe.environment");
    assert!(!seen().contains("MINE"));
    world.ok("belay grant probe --env MINE --env UNITS=metric");
    assert!(seen().contains(r#"["MINE","yes"]"#) && seen().contains("metric") && !seen().contains("OTHER"));
    world.run("T=value belay call probe.environment --env T").ends(2, "holds a secret");
}
