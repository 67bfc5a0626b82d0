//! Named models in `config.toml`, and the variables that override them.

use crate::server::{Server, says};
use crate::world::World;

/// Two servers, each with a profile. Nothing else is ever looked for, since `a` is the default.
fn two_profiles() -> (World, Server, Server) {
    let (mut world, a, b) = (World::new(), Server::model([says("A")]), Server::model([says("B")]));
    world.variables = vec![("KEY_A", "from-variable".into())];
    let config = format!(
        "profile = 'a'\n[models.a]\nbase_url = '{}/v1'\nmodel = 'small'\napi_key_env = 'KEY_A'\nmax_output = 99\n\
         [models.b]\nbase_url = '{}'\nmodel = 'large'\napi = 'anthropic'\napi_key = 'from-file'\ncontext = 9000\n\
         prices = {{ input = 3, cached = 0.3, output = 15 }}",
        a.url, b.url
    );
    world.write("state/config.toml", config);
    (world, a, b)
}

#[test]
fn the_default_profile_gives_the_server_its_key_and_its_limits() {
    let (world, a, b) = two_profiles();
    world.run("belay run go").ends(0, "profile a");
    let asked = a.asked().pop().unwrap();
    assert_eq!(asked.headers["authorization"], "Bearer from-variable");
    assert!(asked.json()["model"] == "small" && asked.json()["max_tokens"] == 99 && b.asked().is_empty());
    world.run("KEY_A= belay run go").ends(2, "KEY_A should hold the model's key");
}

#[test]
fn a_key_does_not_follow_a_variable_to_another_server() {
    let (world, a, b) = two_profiles();
    world.ok(&format!("BELAY_BASE_URL={}/v1 BELAY_MODEL=other belay run go", b.url));
    let asked = b.asked().pop().unwrap();
    assert!(asked.path == "/v1/chat/completions" && asked.json()["model"] == "other");
    assert!(!asked.headers.contains_key("authorization") && a.asked().is_empty());
}

#[test]
fn a_profile_that_is_named_is_taken_as_it_stands() {
    let (world, a, b) = two_profiles();
    let shown = world.run(&format!("BELAY_BASE_URL={} BELAY_API_KEY=other belay doctor b", a.url)).stdout;
    assert!(shown.contains("(profile b; anthropic; 9000 tokens)") && a.asked().is_empty(), "{shown}");
    assert!(b.asked().iter().any(|asked| asked.path == "/v1/messages"));
    assert!(b.asked().iter().all(|asked| asked.headers["x-api-key"] == "from-file"));
    assert!(world.run("belay doctor c").ends(1, "").stdout.contains("its profiles are a, b"));
}

#[test]
fn keys_at_the_top_of_the_file_need_no_profile() {
    let (world, a, _) = two_profiles();
    world.write("state/config.toml", format!("base_url = '{}/v1'\nmodel = 'm'\napi_key = 'k'", a.url));
    world.run("belay run go").ends(0, "as configured");
    assert_eq!(a.asked().pop().unwrap().headers["authorization"], "Bearer k");
}

#[test]
fn a_mistake_in_a_profile_is_named() {
    let world = World::new();
    for (config, words) in [
        ("profile = 'x'", "has no model profile `x`"),
        ("profil = 'x'", "did you mean `profile`?"),
        ("[models.a]\nmodel = 'm'", "config.toml:1: [models.a] needs a `base_url`"),
        ("[models.a]\nmodle = 'm'", "did you mean `model`?"),
        ("[models.a]\napi = 'claude'", "one of chat, responses, anthropic, ollama"),
        ("[models.a]\ncontext = 0", "config.toml:2: `context` must be a number of tokens"),
        ("[models.a]\nprices = { input = 1 }", "with `input` and `output`"),
        ("[models.a]\nprices = { input = -1, output = 1 }", "dollars for a million tokens"),
        ("api_key = 'k'\napi_key_env = 'K'", "keep one of them"),
    ] {
        world.write("state/config.toml", config);
        world.run("belay run go").ends(2, words);
    }
}
