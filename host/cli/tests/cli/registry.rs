//! Publishing, signing and installing, with a real registry, `oras` and `cosign`.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use serde_json::json;

use crate::supply::{kit, version};
use crate::terminal::Terminal;
use crate::world::World;

const SIGN: &str = "COSIGN_PASSWORD= cosign sign -y --use-signing-config=false --tlog-upload=false";
/// The bcrypt hash of `secret`.
const PASSWORDS: &str = "user:$2b$04$5tUBhk23dmG515Swt.4AF.tCt7LxtSUQIAF/8ipxIdYW1BTBv/MnG";

struct Registry {
    process: Child,
    host: String,
}

impl Registry {
    fn start(world: &World, more: &str) -> Self {
        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        world.write("registry.yml", format!("version: 0.1\nstorage: {{filesystem: {{rootdirectory: data}}}}\nhttp: {{addr: '{host}'}}\n{more}"));
        let mut process = world
            .command("exec docker-registry serve registry.yml")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while TcpStream::connect(&host).is_err() {
            assert!(process.try_wait().unwrap().is_none(), "docker-registry did not start");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        Self { process, host }
    }

    /// Gives the reference by digest.
    fn publish(&self, world: &World, tag: &str, wasm: Vec<u8>) -> String {
        world.write("next.wasm", wasm);
        world
            .ok(&format!("belay plugin publish --force next.wasm {}/team/kit:{tag}", self.host))
            .trim()
            .into()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn with_keys() -> World {
    let world = World::with(&[("work/a", "1")]);
    world.ok("for key in author other; do COSIGN_PASSWORD= cosign generate-key-pair --output-key-prefix $key; done");
    world
}

#[test]
#[ignore = "needs docker-registry and cosign"]
fn publish_sign_install_call_update_and_roll_back() {
    let world = with_keys();
    let registry = Registry::start(&world, "");
    let source = format!("{}/team/kit:stable", registry.host);
    let first = registry.publish(&world, "stable", kit("1", json!({})));
    world.run(&format!("belay plugin install {source} --key author.pub")).ends(2, "it is not signed");
    world.ok(&format!("{SIGN} --key author.key {first}"));
    world
        .run(&format!("belay plugin install {source} --key other.pub"))
        .ends(2, "not signed with the key other.pub");
    assert!(!world.has("state/plugins.lock"));
    world
        .run(&format!("belay plugin install {source} --key author.pub --yes"))
        .ends(0, "signed with the key author.pub");
    assert_eq!(
        world.ok("belay grant kit --read work >/dev/null; belay call kit.read-text path=/work/a"),
        "1\n"
    );
    world.ok("cp state/plugins.lock first.lock");

    let second = registry.publish(&world, "stable", kit("2", json!({"requests": {"net": ["example.org"]}})));
    world.run("belay plugin update kit").ends(2, "it is not signed");
    world.ok(&format!("{SIGN} --key other.key {second}"));
    world.run("belay plugin update kit").ends(2, "lacks the signer of the installed kit");
    world
        .run(&format!("belay plugin install {source} --key other.pub"))
        .ends(2, "lacks the signer of the installed kit");
    assert_eq!(world.read("state/plugins.lock"), world.read("first.lock"));
    world.ok(&format!("{SIGN} --new-bundle-format=false --key author.key {second}"));
    world.run("belay plugin update kit --yes").ends(0, "+ asks to reach example.org");
    assert_eq!((version(&world), &world.json("belay grant kit")["net"]), (json!("2"), &json!([])));

    // The tag has moved on, and the lock file still names the first version.
    let other = World::new();
    other.ok(&format!("belay plugin sync {}", world.path("first.lock").display()));
    assert_eq!(version(&other), "1");
    drop(registry);
    world.ok("belay plugin rollback kit && belay call kit.read-text path=/work/a");
    assert_eq!(version(&world), "1");
}

#[test]
#[ignore = "needs docker-registry, oras and cosign"]
fn a_policy_can_require_a_signature_and_one_for_other_bytes_is_none() {
    let world = with_keys();
    let registry = Registry::start(&world, "");
    let [signed, unsigned] = ["1", "2"].map(|tag| registry.publish(&world, tag, kit(tag, json!({}))));
    world.ok(&format!("{SIGN} --new-bundle-format=false --key author.key {signed}"));
    let tag = |reference: &str| format!("{}.sig", reference.replace("@sha256:", ":sha256-"));
    world.ok(&format!("oras cp --from-plain-http --to-plain-http {} {}", tag(&signed), tag(&unsigned)));
    assert!(world.ok(&format!("belay plugin show {signed}")).contains("a key that you have not trusted"));

    world.ok("belay plugin install $PROBE");
    world.policy("[trust]\nkeys = ['../author.pub']\nrequire_signature = true");
    world.run("belay call probe.area width=1 height=1").ends(2, "run: belay plugin update probe");
    world.run(&format!("belay plugin install {unsigned}")).ends(2, "requires one");
    world.ok(&format!("belay plugin install {signed}"));
    world.ok("belay plugin show next.wasm");
    for command in ["plugin install --name local", "call", "exec", "plugin test"] {
        world.run(&format!("belay {command} next.wasm")).ends(2, "requires one");
    }
    world.ok(&format!(
        "{} --key author.key --bundle next.wasm.sigstore.json next.wasm",
        SIGN.replace("sign -y", "sign-blob -y")
    ));
    world.ok("belay call next.wasm area width=1 height=1 && belay plugin install next.wasm --name local");
    world.ok(
        "mkdir release && mv next.wasm* release && ln -s release/next.wasm . && belay plugin update local",
    );
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn what_oras_pushed_installs_and_a_swapped_blob_does_not() {
    let world = World::with(&[("config.json", "{}"), ("README.md", "Hello.")]);
    let registry = Registry::start(&world, "");
    let (source, wasm) = (format!("{}/kit:1", registry.host), kit("1", json!({})));
    world.write("kit.wasm", &wasm);
    world.ok(&format!("oras push --plain-http {source} --config config.json:application/vnd.wasm.config.v0+json README.md:text/markdown kit.wasm:application/wasm"));
    let blob = world.ok(&format!("find data -name data -size {}c", wasm.len()));
    world.write(blob.trim(), kit("6", json!({})));
    world.run(&format!("belay plugin install {source}")).ends(2, "gave other bytes");
    assert!(!world.has("state/plugins.lock") && !world.has("state/plugins"));
    world.write(blob.trim(), &wasm);
    assert_eq!(
        world.ok(&format!(
            "belay plugin install oci://{source} >/dev/null && belay call kit.area width=2 height=3"
        )),
        "6\n"
    );
    world.run(&format!("belay plugin install {source}0")).ends(2, "name one of its tags: 1");
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn a_registry_with_a_password_takes_dockers_saved_login() {
    let world = World::with(&[("passwords", PASSWORDS)]);
    let registry = Registry::start(&world, "auth: {htpasswd: {realm: test, path: passwords}}");
    let source = format!("{}/team/kit:1", registry.host);
    world.run(&format!("belay plugin publish $PROBE {source}")).ends(1, "docker login");
    world.ok(&format!("oras login --plain-http -u user -p secret {}", registry.host));
    registry.publish(&world, "1", kit("1", json!({})));
    world.ok(&format!("belay plugin install {source} && oras pull --plain-http {source} -o pulled && cmp pulled/next.wasm next.wasm"));
    world.ok(&format!(
        "mv .docker/config.json auth.json && REGISTRY_AUTH_FILE=auth.json belay plugin show {source}"
    ));
    world.run(&format!("belay plugin show {source}")).ends(1, "does not let you pull");
}

#[test]
#[ignore = "needs docker-registry and cosign"]
fn a_rollback_to_an_unsigned_version_keeps_the_key() {
    let world = with_keys();
    let registry = Registry::start(&world, "");
    let [first, second, _] = ["1", "2", "3"].map(|tag| registry.publish(&world, tag, kit(tag, json!({}))));
    world.ok(&format!("{SIGN} --key author.key {second} && belay plugin install {first} && belay plugin install {second} --key author.pub"));
    world
        .run("belay plugin rollback kit && belay plugin update kit 3")
        .ends(2, "lacks the signer of the installed kit");
    world.ok("belay plugin update kit 2");
}

#[test]
#[ignore = "needs docker-registry and cosign"]
fn a_plugin_is_published_signed_found_reviewed_installed_updated_and_rolled_back() {
    let (author, user) = (with_keys(), World::with(&[("work/a", "1")]));
    let registry = Registry::start(&author, "");
    let release = |version: &str, more| {
        author.write("kit.wasm", kit(version, more));
        let place = format!("{}/team/kit:{version}", registry.host);
        author.ok(&format!("belay plugin publish kit.wasm {place} --index index.json --key author.pub"))
    };
    let first = release("1.0", json!({"description": "Measures rooms."}));
    user.write("state/config.toml", format!("indexes = ['{}']", author.path("index.json").display()));
    assert!(user.ok("belay plugin search rooms").starts_with("kit 1.0  Measures rooms."));
    user.run("belay plugin install kit").ends(2, "it is not signed");
    author.ok(&format!("{SIGN} --key author.key {first}"));
    assert!(user.ok("belay plugin show kit").contains("kit.area(width"));
    user.ok(
        "belay plugin install kit && belay grant kit --read work && belay call kit.read-text path=/work/a",
    );
    let before = user.json("belay grant kit");

    let second = release("1.1", json!({"requests": {"net": ["example.org"]}}));
    author.ok(&format!("{SIGN} --key author.key {second}"));
    let mut terminal = Terminal::start(&user, "belay plugin update");
    assert!(terminal.answer("[c]ancel: ", "a").contains("+ asks to reach example.org"));
    assert_eq!((terminal.exit_code(), version(&user)), (0, json!("1.1")));
    assert_eq!(user.json("belay grant kit")["net"], json!(["https://example.org"]));
    assert!(user.ok("belay plugin rollback kit").contains("revoked: net https://example.org"));
    assert_eq!((version(&user), user.json("belay grant kit")), (json!("1.0"), before));
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn publishing_spares_a_tag_and_an_update_tells_of_a_newer_one() {
    let world = World::new();
    let registry = Registry::start(&world, "");
    let place = format!("{}/team/kit", registry.host);
    let publish = |tag: &str, wasm| {
        world.write("kit.wasm", wasm);
        world.run(&format!("belay plugin publish kit.wasm {place}:{tag}"))
    };
    let wrong = json!({"examples": [{"tool": "area", "args": {"width": 2, "height": 3}, "result": 7}]});
    publish("1.9", kit("1.9", wrong)).ends(1, "fails its own example");
    let first = publish("1.9", kit("1.9", json!({}))).ends(0, "").stdout;
    assert_eq!(publish("1.9", kit("1.9", json!({}))).ends(0, "").stdout, first);
    publish("1.9", kit("1.10", json!({}))).ends(2, "published already");
    assert!(
        world
            .ok(&format!("oras manifest fetch-config --plain-http {place}:1.9"))
            .contains("\"created\":\"20")
    );
    world.ok(&format!("belay plugin install {place}:1.9"));
    assert!(world.ok("belay plugin update").contains("up to date"));
    publish("1.10", kit("1.10", json!({}))).ends(0, "");
    world.run(&format!("belay plugin show {place}")).ends(2, "its tags: 1.10, 1.9");
    world.ok(world.run("belay plugin update").ends(0, "update kit 1.10").remedy());
    assert_eq!(version(&world), "1.10");
    publish("9", kit("0.5", json!({}))).ends(0, "");
    world.run(&format!("belay plugin install {place}:9")).ends(2, "older than the installed");
    world.ok(world.run("belay plugin update kit 9").ends(2, "older than the installed").remedy());
    assert_eq!(version(&world), "0.5");
}

#[test]
#[ignore = "needs docker-registry and cosign"]
fn an_indexs_key_does_not_join_the_one_that_the_user_gave() {
    let world = with_keys();
    let registry = Registry::start(&world, "");
    world.write("state/config.toml", "indexes = ['../index.json']");
    world.write("index.json", r#"{"version": 1, "plugins": [], "keeper": "the team"}"#);
    let release = |version: &str| {
        world.write("kit.wasm", kit(version, json!({})));
        let place = format!("{}/kit:{version}", registry.host);
        let pushed =
            world.ok(&format!("belay plugin publish kit.wasm {place} --index index.json --key other.pub"));
        world.ok(&format!("{SIGN} --key other.key {pushed}"));
        pushed
    };
    world.ok(&format!("{SIGN} --key author.key {}", release("1")));
    world.ok("belay plugin install kit --key author.pub");
    release("2");
    world.run("belay plugin update kit").ends(2, "lacks the signer");
    let index = world.read("index.json");
    assert!(index.contains("the team"));
    let again = |tag| format!("belay plugin publish kit.wasm {}/kit:{tag} --index index.json", registry.host);
    world.ok(&again(2));
    world.write("kit.wasm", kit("2", json!({"description": "Other."})));
    world.run(&again(3)).ends(2, "lists kit 2 already");
    assert_eq!(world.read("index.json"), index);
}
