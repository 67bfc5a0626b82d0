//! The commits that a change makes, as git itself would name them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use belay_journal::{Edit, Journal, Side};

use super::{DIM, GREEN, inline, paint};

/// Not by `PATH`, where a plugin may have put a program.
const GITS: [&str; 4] = ["/usr/bin/git", "/bin/git", "/usr/local/bin/git", "/run/current-system/sw/bin/git"];
const MOST_COMMITS: usize = 10;
const MOST_FILES: usize = 12;
/// A larger object is taken for a file's content, which is not needed.
const LARGEST_OBJECT: u64 = 1 << 20;

/// What one change writes in one `.git`.
#[derive(Default)]
struct Written<'a> {
    /// By id.
    objects: BTreeMap<String, &'a Side>,
    refs: Vec<&'a Side>,
}

fn read(side: &Side, journal: &Journal) -> io::Result<Box<dyn io::Read>> {
    journal.read(side.state.content.as_ref().ok_or(io::ErrorKind::NotFound)?)
}

/// Asks a repository of its own, which borrows the objects of `git_folder` and has none of its settings.
fn log(git_folder: &Path, written: &Written, journal: &Journal) -> io::Result<String> {
    let own = journal.scratch_folder().map_err(io::Error::other)?;
    let own = own.path();
    fs::create_dir(own.join("refs"))?;
    fs::create_dir_all(own.join("objects/info"))?;
    fs::write(own.join("HEAD"), "ref: refs/heads/none\n")?;
    fs::write(
        own.join("objects/info/alternates"),
        git_folder.join("objects").as_os_str().as_encoded_bytes(),
    )?;
    for (id, side) in written.objects.iter().filter(|(_, side)| side.state.size <= LARGEST_OBJECT) {
        let folder = own.join("objects").join(&id[..2]);
        fs::create_dir_all(&folder)?;
        io::copy(&mut read(side, journal)?, &mut fs::File::create(folder.join(&id[2..]))?)?;
    }
    let values = written.refs.iter().filter_map(|side| read(side, journal).and_then(io::read_to_string).ok());
    let tips: BTreeSet<_> =
        values.map(|value| value.trim().to_owned()).filter(|id| written.objects.contains_key(id)).collect();
    let git = GITS.into_iter().find(|git| Path::new(git).exists()).filter(|_| !tips.is_empty());
    let mut git = Command::new(git.ok_or(io::ErrorKind::NotFound)?);
    git.env_clear().env("GIT_DIR", own).env("GIT_CONFIG_NOSYSTEM", "1").stdin(Stdio::null());
    git.args(["-c", "core.quotePath=false", "log", "--no-renames", "--name-status", "--format=%x00%H %s"]);
    Ok(String::from_utf8_lossy(&git.arg(format!("--max-count={MOST_COMMITS}")).args(tips).output()?.stdout)
        .into())
}

/// A line for each new commit, and below it those of its files. Nothing, if git cannot tell.
pub fn commits(edits: &[&Edit], journal: &Journal) -> String {
    let mut repositories = BTreeMap::<_, Written>::new();
    for side in
        edits.iter().filter_map(|edit| edit.after.as_ref()).filter(|side| side.state.content.is_some())
    {
        let Some(folder) = side.path.ancestors().find(|above| above.ends_with(".git")) else { continue };
        let name = side.path.strip_prefix(folder).unwrap_or(folder).to_string_lossy();
        let written = repositories.entry(folder).or_default();
        let id = name.strip_prefix("objects/").map(|rest| rest.replace('/', ""));
        if let Some(id) = id.filter(|id| id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            written.objects.insert(id, side);
        } else if name.starts_with("refs/") || side.path.ends_with("HEAD") && !name.contains("logs/") {
            written.refs.push(side);
        }
    }
    let mut text = String::new();
    for (folder, written) in repositories.iter().filter(|(_, written)| !written.objects.is_empty()) {
        for entry in log(folder, written, journal).unwrap_or_default().split('\0') {
            let mut lines = entry.lines().filter(|line| !line.is_empty());
            let head = lines.next().and_then(|head| head.split_once(' '));
            let Some((id, subject)) = head.filter(|(id, _)| written.objects.contains_key(*id)) else {
                continue;
            };
            let _ = writeln!(text, "{} {} {}", paint(GREEN, "commit"), &id[..7], inline(subject));
            for file in lines.by_ref().take(MOST_FILES) {
                let _ = writeln!(text, "    {}", paint(DIM, &inline(&file.replace('\t', " "))));
            }
            if let more @ 1.. = lines.count() {
                let _ = writeln!(text, "    {}", paint(DIM, &format!("… and {more} more files")));
            }
        }
    }
    text
}
