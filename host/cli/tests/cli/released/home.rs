//! Restores the fixture into a world of its own, with servers on loopback in place of those that it knew.

use std::collections::VecDeque;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::Connection;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::mail::relay::Relay;
use crate::net::redirect;
use crate::server::{Server, response, says};
use crate::world::World;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released/fixture");

/// Each dump in the fixture, and the database that it is of.
const DATABASES: [(&str, &str); 6] = [
    ("journal.sql", "state/journal/journal.db"),
    ("runs.sql", "state/runs.db"),
    ("memory.sql", "state/memory.db"),
    ("documents.sql", "state/documents.db"),
    ("schedules.sql", "state/schedules.db"),
    ("outbox.sql", "state/outbox.db"),
];

/// An entry of `files.json`. A folder has neither `text` nor `bytes`.
#[derive(Deserialize)]
struct Entry {
    path: String,
    mode: u32,
    /// Nanoseconds since 1970.
    mtime: u64,
    text: Option<String>,
    /// How often the text repeats.
    times: Option<usize>,
    /// In hexadecimal.
    bytes: Option<String>,
}

impl Entry {
    fn content(&self) -> Option<Vec<u8>> {
        if let Some(text) = &self.text {
            return Some(text.repeat(self.times.unwrap_or(1)).into());
        }
        let hex = self.bytes.as_ref()?;
        Some((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect())
    }
}

/// The released program's home, and the user's folders beside it.
pub struct Home {
    pub world: World,
    /// Serves the web pages, the API and the webhook.
    pub site: Server,
    pub model: Server,
    replies: Arc<Mutex<VecDeque<Vec<u8>>>>,
    relay: Relay,
    /// What to replace in the fixture's text, and with what.
    replacements: Vec<(String, String)>,
}

impl Home {
    pub fn restore() -> Self {
        let site = Server::start(|asked| match &*asked.path {
            "/moved" => redirect(307, "/onward"),
            _ => response(200, &[], "ticket 4712"),
        });
        let replies = Arc::<Mutex<VecDeque<Vec<u8>>>>::default();
        let script = replies.clone();
        let model = Server::start(move |asked| match &*asked.method {
            "POST" => script.lock().unwrap().pop_front().unwrap_or_else(|| says("Done.")),
            _ => response(404, &[], ""),
        });
        let relay = Relay::start(|_| None);
        let mut world = World::new();
        world.use_model(&model);
        let owner = world.root.metadata().unwrap();
        let replacements = vec![
            ("@ROOT@".into(), world.root.display().to_string()),
            ("@OWNER@".into(), format!("{},{}", owner.uid(), owner.gid())),
            ("@SITE@".into(), format!("127.0.0.1:{}", site.port)),
            ("@MODEL@".into(), format!("127.0.0.1:{}", model.port)),
            ("@SMTP@".into(), format!("127.0.0.1:{}", relay.port)),
        ];
        let mut home = Self { world, site, model, replies, relay, replacements };
        home.hash_again();
        home.write_files();
        home.write_databases();
        home
    }

    /// Has the model give these replies in turn. After them, it says that it is done.
    pub fn script(&self, replies: impl IntoIterator<Item = Vec<u8>>) {
        self.replies.lock().unwrap().extend(replies);
    }

    /// A file of the fixture, with its placeholders filled in.
    fn text(&self, name: &str) -> String {
        let text = fs::read_to_string(format!("{FIXTURE}/{name}")).unwrap();
        self.replacements.iter().fold(text, |text, (old, new)| text.replace(old, new))
    }

    pub fn fixture<T: DeserializeOwned>(&self, name: &str) -> T {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Some stored hashes cover a path or a port. The fixture has the text that the released program hashed for
    /// each, so these are the hashes that it would have stored here, whatever today's program makes of the same.
    fn hash_again(&mut self) {
        for (old, hashed) in self.fixture::<Vec<(String, String)>>("hashes.json") {
            let new = blake3::hash(hashed.as_bytes()).to_string();
            // By halves, since a state folder's name has only the first.
            self.replacements.push((old[..32].into(), new[..32].into()));
            self.replacements.push((old[32..].into(), new[32..].into()));
        }
    }

    fn write_files(&self) {
        let entries: Vec<Entry> = self.fixture("files.json");
        for entry in &entries {
            let path = self.world.path(&entry.path);
            match entry.content() {
                Some(content) => fs::write(path, content).unwrap(),
                None => fs::create_dir_all(path).unwrap(),
            }
        }
        // Afterwards, since making a file dates its folder.
        for entry in &entries {
            let file = File::open(self.world.path(&entry.path)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_nanos(entry.mtime)).unwrap();
            file.set_permissions(Permissions::from_mode(entry.mode)).unwrap();
        }
    }

    fn write_databases(&self) {
        let open = |path| Connection::open(self.world.path(path)).unwrap();
        for (dump, path) in DATABASES {
            open(path).execute_batch(&self.text(dump)).unwrap();
        }
        // The index knows its one document by inode and change time, which no copy keeps.
        let meta = self.world.path("notes/boiler.md").metadata().unwrap();
        let stamp = format!("{} {} {}.{}", meta.ino(), meta.len(), meta.ctime(), meta.ctime_nsec());
        open("state/documents.db").execute("UPDATE files SET stamp = ?", [stamp]).unwrap();
    }

    /// The paths that the site has had a POST at.
    pub fn posted(&self) -> Vec<String> {
        self.site.asked().into_iter().filter(|asked| asked.method == "POST").map(|asked| asked.path).collect()
    }

    /// How many mails with this subject have arrived.
    pub fn mails(&self, subject: &str) -> usize {
        self.relay.mails().iter().filter(|mail| mail.contains(&format!("Subject: {subject}\r\n"))).count()
    }

    /// All that the model was last sent.
    pub fn told(&self) -> String {
        self.model.posts().last().unwrap()["messages"].to_string()
    }
}
