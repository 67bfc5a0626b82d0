//! Belay's records hold no secret, and no other user can read them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::json;

use super::{DAILY, VALUE, asks, holders, reads, script, store_secret};
use crate::net::hello;
use crate::runs::writes;
use crate::server::{calls, says};
use crate::terminal::Terminal;
use crate::world::World;

/// Words around the secret. They are recorded, and it is not.
fn words() -> String {
    format!("aardvark {VALUE}")
}

fn with_secret() -> World {
    let world = World::with(&[("work/a", &words())]);
    store_secret(&world);
    world
}

#[track_caller]
fn assert_blanked(world: &World) {
    assert!(!holders(world, "aardvark").is_empty(), "nothing was recorded");
    assert_eq!(holders(world, VALUE), [""; 0]);
}

#[test]
fn the_conversations_history_holds_no_secret() {
    let mut world = with_secret();
    script(&mut world, []);
    let mut terminal = Terminal::start(&world, "belay");
    terminal.answer("belay> ", &words());
    terminal.see("Done.");
    terminal.answer("belay> ", "/quit");
    assert_eq!(terminal.exit_code(), 0);
    assert!(world.read("state/history").contains("aardvark"));
    assert_blanked(&world);
}

#[test]
fn a_goal_and_the_words_of_a_resume_are_recorded_without_it() {
    let mut world = with_secret();
    script(&mut world, [writes("/work/b"), asks(), writes("/work/c")]);
    world.run(&format!("belay run '{}' --write work", words())).ends(3, "");
    assert_blanked(&world);
    world.ok(&format!("belay resume '{}'", words()));
    assert_blanked(&world);
}

#[test]
fn a_models_arguments_and_words_are_recorded_without_it() {
    let mut world = with_secret();
    script(
        &mut world,
        [calls("files_search_files", json!({"path": "/work", "pattern": words()})), says(&words())],
    );
    world.ok("belay run go --read work");
    assert_blanked(&world);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_journal_holds_none_from_a_calls_arguments() {
    let site = hello();
    for call in [
        format!(
            "http.send-request method=POST 'url={0}/aardvark?{VALUE}' 'body={1}' --net {0}",
            site.url,
            words()
        ),
        format!("shell.run-command argv=echo 'argv={}' --run 'echo *' --write work", words()),
    ] {
        let world = with_secret();
        // Undo would keep a copy of that file, as it is.
        world.ok(&format!("rm work/a && belay call {call} --yes=all"));
        assert_blanked(&world);
    }
}

#[test]
fn a_jobs_history_holds_none_from_its_result() {
    let world = with_secret();
    world.ok(&format!("belay schedule add --call files.read-file path=/work/a --read work {DAILY}"));
    world.ok("belay schedule run 1");
    assert_blanked(&world);
}

#[test]
fn a_job_is_not_saved_with_one() {
    for job in
        [format!("'{}'", words()), format!("--call files.search-files path=/work 'pattern={}'", words())]
    {
        let mut world = with_secret();
        script(&mut world, []);
        world.ok(&format!("belay schedule add {} --read work {DAILY}", job.replace(VALUE, "plain")));
        // To refuse the job is as good as to blank the value.
        world.run(&format!("belay schedule add {job} --read work {DAILY} && belay schedule run 2"));
        assert_blanked(&world);
    }
}

#[test]
fn records_are_private_in_a_home_made_with_mkdir() {
    let mut world = World::with(&[("work/diary.txt", "psoriasis")]);
    script(&mut world, [reads("/work/diary.txt"), writes("/work/new")]);
    world.ok(&format!(
        "set -e; umask 022; chmod 755 state; belay run 'Read about psoriasis' --write work; \
         belay memory add I have psoriasis; belay search psoriasis --read work; \
         belay schedule add 'Read about psoriasis' {DAILY}; \
         belay call files.delete-files paths=diary.txt --write work --yes"
    ));
    let mode = |path: &Path| world.root.join(path).metadata().unwrap().mode();
    assert_eq!(mode("work/new".as_ref()) & 0o777, 0o644, "the user's own files follow the umask");

    let mut records = holders(&world, "psoriasis");
    assert!(records.len() >= 4, "{records:?}");
    records.retain(|name| {
        let mut folders = Path::new(name).ancestors().skip(1).filter(|up| up.starts_with("state"));
        mode(name.as_ref()) & 0o044 != 0 && folders.all(|folder| mode(folder) & 0o011 != 0)
    });
    assert_eq!(records, [""; 0], "other users can read these");
}

#[test]
fn a_check_finds_a_secret_that_is_left_in_a_file_and_records_none() {
    let mut world = with_secret();
    script(&mut world, [says("Done."), says("Done.")]);
    world.run(&format!("belay run aardvark --read work --expect 'a lacks {VALUE}'")).ends(1, "");
    script(&mut world, [says("Done."), says("Done.")]);
    world.run("belay run go --read work --expect 'a lacks tangerine-'").ends(1, "has that text");
    assert_blanked(&world);
}

#[test]
fn a_server_goes_on_blanking_what_a_secrets_command_gave() {
    let site = hello();
    let world = World::with(&[("work/a", &words())]);
    world.ok(&format!("belay secret set shop --command 'echo {VALUE}'"));
    world.ok(&format!("belay grant http --net {0} --secret shop@{0}", site.url));
    let mut server = crate::mcp::Process::greeted(&world, "--read work", json!({}));
    assert_eq!(server.call("http_fetch_url", json!({"url": site.url}))["status"], "ok");
    assert_eq!(
        server.call("files_read_file", json!({"path": "/work/a"}))["data"]["text"],
        "aardvark [secret:shop]"
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_cut_in_a_programs_output_leaves_no_half_of_one() {
    let world = with_secret();
    world.policy("[defaults]\noutput = '20 KB'");
    world.write("work/log", format!("{VALUE}\n").repeat(3000));
    let shown =
        world.ok("belay call shell.run-command argv=cat argv=log --run 'cat *' --write work --yes=all");
    assert!(shown.contains("[secret:shop]") && shown.contains("left out"), "{shown}");
    let is_piece = |line: &str| !line.is_empty() && VALUE.contains(line);
    assert!(!shown.lines().any(is_piece), "{shown}");
}
