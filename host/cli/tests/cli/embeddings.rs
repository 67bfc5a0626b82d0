//! Search with embeddings, from all-MiniLM-L6-v2 behind a real Ollama.

use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::memory::import;
use crate::runs::{last_said, scripted};
use crate::server::{Server, response, says};
use crate::world::{REPOSITORY, World};

/// Ollama's own `create` leaves out the folder `1_Pooling`, so the files go up one by one.
const IMPORT: &str = r#"cd "$MINILM" && curl -sf --retry 30 --retry-connrefused --retry-delay 1 "$URL" &&
    for file in *.json *.safetensors 1_Pooling/config.json; do
        digest=sha256:$(sha256sum "$file" | cut -d' ' -f1)
        curl -sf -X POST -T "$file" "$URL/api/blobs/$digest" || exit
        files="$files${files:+,}\"$file\":\"$digest\""
    done && curl -sf "$URL/api/create" -d "{\"model\": \"all-minilm\", \"stream\": false, \"files\": {$files}}""#;

struct Ollama(Child, String);

impl Ollama {
    fn start(world: &World) -> Self {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let line =
            format!("OLLAMA_HOST={address} OLLAMA_NO_CLOUD=1 OLLAMA_FLASH_ATTENTION=0 exec ollama serve");
        let child = world.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let ollama = Self(child, format!("http://{address}"));
        let import = Command::new("sh")
            .args(["-c", IMPORT])
            .env("URL", &ollama.1)
            .env("NO_PROXY", "*")
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&import.stdout).contains("success"), "{import:?}");
        ollama
    }
}

impl Drop for Ollama {
    fn drop(&mut self) {
        // Killed outright, it would leave its runner behind.
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM).map(|()| self.0.wait());
    }
}

/// Also prints the figures that docs/memory.md gives.
#[test]
#[ignore = "needs ollama and curl, and MINILM set to a download of sentence-transformers/all-MiniLM-L6-v2"]
fn embeddings_find_what_keywords_miss() {
    let (world, model) = scripted([says("Done.")]);
    let ollama = Ollama::start(&world);
    let set: Value =
        serde_json::from_str(&std::fs::read_to_string(format!("{REPOSITORY}/evals/recall.json")).unwrap())
            .unwrap();
    let memories = set["memories"].as_array().unwrap();
    // Each has a topic of its own, so that none replaces another.
    import(
        &world,
        memories
            .iter()
            .zip(0..)
            .map(|(memory, topic)| json!({"text": memory["text"], "about": format!("t{topic}")}))
            .collect(),
    );
    let found = |language: &str| {
        let is_found = |query: &&Value| {
            let wanted = memories.iter().find(|memory| memory["id"] == query["wants"]).unwrap();
            world.write("query", query["text"].as_str().unwrap());
            let best = world.json("belay memory search -n 5 \"$(cat query)\"");
            best.as_array().unwrap().iter().any(|memory| memory["text"] == wanted["text"])
        };
        set["queries"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|query| query["language"] == language)
            .filter(is_found)
            .count()
    };
    let by_keyword = ["en", "zh", "ja"].map(found);
    world.write("state/config.toml", format!("embedding_url = '{}/v1'", ollama.1));
    let combined = ["en", "zh", "ja"].map(found);
    println!(
        "in the best five, of 60 English, 20 Chinese, 20 Japanese: {by_keyword:?} by keyword, {combined:?} combined"
    );
    assert!(by_keyword[0] >= 40 && by_keyword[1] >= 13 && by_keyword[2] >= 13);
    assert!(
        combined[0] >= by_keyword[0] + 6
            && combined.iter().zip(by_keyword).all(|(both, alone)| both + 1 >= alone)
    );

    world.ok("belay memory forget --all; belay memory add My car is parked on level three; belay memory add I take no sugar in tea");
    world.ok("belay run 'Where did I leave the vehicle?'");
    assert!(
        last_said(&model.posts()[0]).contains("level three")
            && !last_said(&model.posts()[0]).contains("sugar")
    );
    world.write("work/vet.txt", "The puppy needs a rabies shot every spring.");
    world.write("work/long.txt", "犬".repeat(3000));
    let answer = world.run("belay search --read work dog vaccination --json").ends(0, "");
    assert!(
        answer.json()["hits"][0]["path"] == "/work/vet.txt" && !answer.stderr.contains("warning"),
        "{answer:?}"
    );
}

#[test]
fn a_server_that_fails_leaves_the_keywords() {
    let (world, _) = scripted([says("Done.")]);
    let broken = Server::start(|_| response(501, &[], "start it with --embeddings"));
    world.write("state/config.toml", format!("embedding_url = '{}'\nembedding_model = 'e'", broken.url));
    world.ok("belay memory add My car is blue");
    let ran = world
        .run("BELAY_API_KEY=for-the-chat-model belay run 'Paint the car'")
        .ends(0, "start it with --embeddings");
    assert!(ran.stderr.contains("Recalled m1") && !broken.asked()[0].headers.contains_key("authorization"));
}
