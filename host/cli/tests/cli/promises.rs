//! Belay's promises under the default settings, from every front end. Each denial has an allowed twin.

mod approving;
mod bundled_grants;
mod commands;
mod commits;
mod dialogs;
mod downloads;
mod drafts;
mod events;
mod forms;
mod gets;
mod jobs;
mod listings;
mod local_only;
mod policy_changes;
mod read_only_tools;
mod records;
mod replacing;
mod retries;
mod typed_secrets;

use serde_json::{Value, json};

use crate::browser::site::log;
use crate::mail::relay::Relay;
use crate::server::{Server, calls, says};
use crate::world::{REPOSITORY, World};

const DAILY: &str = "--cron '0 8 * * *'";
/// A secret's value, which no pattern for personal data matches.
const VALUE: &str = "tangerine-walrus";

/// Gives the world a model that takes these steps, and then says "Done."
fn script(world: &mut World, steps: impl IntoIterator<Item = Vec<u8>>) -> Server {
    let model = Server::model(steps.into_iter().chain([says("Done.")]).collect::<Vec<_>>());
    world.use_model(&model);
    model
}

fn reads(path: &str) -> Vec<u8> {
    calls("files_read_file", json!({"path": path}))
}

fn fetches(url: &str) -> Vec<u8> {
    calls("http_fetch_url", json!({"url": url}))
}

fn asks() -> Vec<u8> {
    calls("ask_user", json!({"question": "Which one?"}))
}

/// Each request that the server got, such as `POST /pay`.
fn requests(server: &Server) -> Vec<String> {
    log(server, "")
}

/// All that the model was sent.
fn told(model: &Server) -> String {
    Value::from(model.posts()).to_string()
}

fn store_secret(world: &World) {
    world.ok(&format!("echo {VALUE} | belay secret set shop"));
}

/// Installs the fixture `courier`, as a stranger's plugin with these grants.
fn install_courier(world: &World, grants: &str) {
    world.ok(&format!("belay plugin install '{REPOSITORY}/plugins/fixtures/courier/courier.wasm' --yes"));
    world.ok(&format!("belay grant courier {grants}"));
}

/// A world where `courier` may mail unasked, but not delete `work/a.txt` unasked.
fn mailing_world(relay: &Relay) -> World {
    let world = relay.world();
    world.policy("[confirm]\nsend = 'allow'\n");
    install_courier(&world, "--write work --mail-to me@example.org");
    world
}

fn delete_and_mail() -> Value {
    json!({"path": "/work/a.txt", "to": "me@example.org"})
}

/// The files in Belay's home that hold `text`, apart from the secrets' own.
fn holders(world: &World, text: &str) -> Vec<String> {
    let found = world.run(&format!("grep -rlF --exclude=secrets.json {text} state"));
    assert_eq!(found.stderr, "");
    found.stdout.lines().map(String::from).collect()
}
