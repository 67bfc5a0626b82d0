//! Whatever fails or dies, a mail leaves at most once, and the user is told the truth.

use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};

use serde_json::json;

use super::relay::Relay;
use super::sending::SEND;
use super::servers::free_ports;
use super::{Dovecot, ME, Mailpit, add_account};
use crate::runs::last_said;
use crate::server::{Server, calls, says};
use crate::world::World;

/// A relay that never answers the first such command, and tells when that has come.
fn holding(onward: Option<u16>, held: &'static str) -> (Relay, Receiver<()>) {
    let (count, (arrived, arrival)) = (AtomicUsize::new(0), mpsc::channel());
    let script = move |command: &str| {
        if command.starts_with(held) && count.fetch_add(1, SeqCst) == 0 {
            arrived.send(()).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(600));
        }
        None
    };
    (Relay::before(onward, script), arrival)
}

/// Starts the line, and returns once the relay holds it.
fn spawn(world: &World, line: &str, arrival: Receiver<()>) -> Child {
    let mut child =
        world.command(&format!("exec {line}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while arrival.recv_timeout(std::time::Duration::from_millis(50)).is_err() {
        assert!(child.try_wait().unwrap().is_none(), "{line} ended before it was held");
    }
    child
}

fn kill(mut child: Child) {
    child.kill().and_then(|()| child.wait()).unwrap();
}

/// A model that sends the same mail twice, by calls that differ, so that only the outbox can tell.
fn insistent() -> Server {
    let send = |to| calls("mail_send_mail", json!({"to": to, "subject": "Hello", "body": "Words"}));
    Server::model([send("me"), send(ME), says("I cannot tell.")])
}

fn kill_and_resume(world: &mut World, arrival: Receiver<()>) {
    let model = insistent();
    world.use_model(&model);
    let child = spawn(world, &format!("belay run go --mail-to {ME} --yes=all"), arrival);
    kill(child);
    assert!(world.ok("belay resume --yes=all").contains("outcome unknown"));
    let told = [1, 2].map(|step| model.posts()[step].to_string());
    assert!(told[0].contains("unknown whether it arrived") && told[1].contains("not sent again"), "{told:?}");
    assert_eq!(world.json("belay mail outbox --send")[0]["state"], "unknown");
}

#[test]
fn a_kill_between_sending_and_recording_gives_one_mail() {
    let (relay, arrival) = holding(None, ".");
    kill_and_resume(&mut relay.world(), arrival);
    assert_eq!(relay.mails().len(), 1);
}

#[test]
#[ignore = "needs mailpit"]
fn mailpit_has_one_mail_after_a_kill_between_sending_and_recording() {
    let (mut world, mailpit) = (World::new(), Mailpit::start());
    let (relay, arrival) = holding(Some(mailpit.port), ".");
    add_account(&world, &format!("--smtp smtp://127.0.0.1:{}", relay.port));
    kill_and_resume(&mut world, arrival);
    let [mail] = &mailpit.arrived()[..] else { panic!("not one mail") };
    assert!(world.ok("belay mail outbox").contains(mail["MessageID"].as_str().unwrap()));
}

#[test]
fn a_server_that_hangs_up_on_the_text_leaves_it_unknown_and_no_retry_repeats_it() {
    let relay = Relay::start(|command| (command == ".").then_some(""));
    let (mut world, model) = (relay.world(), insistent());
    world.use_model(&model);
    assert!(world.ok("belay run go --yes=all").contains("outcome unknown"));
    assert!(last_said(&model.posts()[1]).contains("it is unknown whether"));
    world.run(&format!("{SEND} --yes=all")).ends(1, "not sent again");
    assert!(relay.mails().len() == 1 && !world.has("state/drafts"));

    // The next day's is another mail, and so is one that the user has cleared the way for.
    let db = rusqlite::Connection::open(world.path("state/outbox.db")).unwrap();
    db.execute_batch("UPDATE outbox SET time = time - 23 * 3600").unwrap();
    let receipt = world.run(&format!("{SEND} --yes=all --json")).ends(1, "unknown whether").json();
    assert_eq!(
        (&receipt["sends"][0]["outcome"], &receipt["error"]["retryable"]),
        (&json!("unknown"), &json!(false))
    );
    world.run(&format!("belay mail outbox --clear && {SEND} --yes=all")).ends(1, "broke off");
    assert_eq!(relay.mails().len(), 3);
}

#[test]
fn what_a_crash_left_untried_is_sent_by_one_of_many() {
    let (relay, arrival) = holding(None, "RCPT");
    let world = relay.world();
    let child = spawn(&world, &format!("{SEND} --yes=all"), arrival);
    // Its own process is still at it.
    assert_eq!(world.json("belay mail outbox --send")[0]["state"], "waiting");
    kill(child);
    world.run(&format!("{SEND} --yes=all")).ends(1, "waiting in the outbox already");
    assert!(relay.mails().is_empty() && world.ok("belay log").contains("waiting in the outbox"));
    world.ok("for n in 1 2 3 4; do belay mail outbox --send & done; wait; belay mail outbox --send");
    assert!(relay.mails().len() == 1 && world.ok("belay log").contains("[sent;"));
}

#[test]
fn what_has_waited_for_over_a_day_becomes_a_draft() {
    let (relay, arrival) = holding(None, "RCPT");
    let world = relay.world();
    let child = spawn(&world, &format!("{SEND} --yes=all"), arrival);
    kill(child);
    let db = rusqlite::Connection::open(world.path("state/outbox.db")).unwrap();
    db.execute_batch("UPDATE outbox SET time = time - 25 * 3600").unwrap();
    world.run("belay mail outbox --send").ends(1, "over a day");
    assert!(relay.mails().is_empty() && world.has("state/drafts/1.eml"));
}

#[test]
fn a_passing_refusal_is_tried_again_with_the_same_message() {
    let count = AtomicUsize::new(0);
    let relay = Relay::start(move |command| {
        (command == "." && count.fetch_add(1, SeqCst) == 0).then_some("451 later")
    });
    relay.world().run(&format!("{SEND} --yes=all")).ends(0, "(sent)");
    let mails = relay.mails();
    assert!(mails.len() == 2 && mails[0] == mails[1] && mails[0].contains("Message-ID: <"));
}

#[test]
fn when_sending_keeps_failing_it_leaves_one_draft_and_says_so() {
    for (answer, tries) in [("450 mailbox busy", 3), ("550 no such user", 1)] {
        let relay = Relay::start(move |command| command.starts_with("RCPT").then_some(answer));
        let (mut world, model) = (relay.world(), insistent());
        world.use_model(&model);
        world.run("belay run go --yes=all");
        let told = last_said(&model.posts()[2]).to_owned();
        assert!(
            [answer, "was not sent", "drafts/1.eml", "(not sent)"].iter().all(|words| told.contains(words)),
            "{told}"
        );
        assert_eq!((relay.heard("RCPT").len(), relay.mails().len()), (2 * tries, 0));
        assert!(
            world.ok("ls state/drafts") == "1.eml\n"
                && world.read("state/drafts/1.eml").contains("Subject: Hello")
        );
        assert!(
            world.ok("belay log").contains("[not sent]") && world.ok("belay mail outbox").contains(answer)
        );
    }
}

#[test]
#[ignore = "needs dovecot"]
fn with_its_server_down_the_draft_is_among_the_accounts_own() {
    let (world, dovecot, [closed]) = (World::new(), Dovecot::start(), free_ports());
    dovecot.configure(&world);
    add_account(&world, &format!("--smtp smtp://127.0.0.1:{closed}"));
    world
        .run(&format!("{SEND} --mail-to {ME} --yes=all"))
        .ends(1, "is down")
        .ends(1, "left in the folder Entwürfe");
    let [draft] = &dovecot.mails(Dovecot::DRAFTS)[..] else { panic!("not one draft") };
    assert!(draft.contains("\\Draft") && draft.contains("Subject: Hello") && !world.has("state/drafts"));
}

#[test]
fn a_waiting_mail_does_not_go_to_a_recipient_that_was_revoked() {
    for (given, code, words, mails) in
        [("", 1, "has been revoked", 0), ("--mail-to me@example.org", 0, "sent", 1)]
    {
        let (relay, arrival) = holding(None, "RCPT");
        let world = relay.world();
        kill(spawn(&world, &format!("{SEND} {given} --yes=all"), arrival));
        world.ok("belay revoke mail");
        world.run("belay mail outbox --send").ends(code, words);
        assert_eq!((relay.mails().len(), world.has("state/drafts/1.eml")), (mails, mails == 0));
    }
}

#[test]
fn the_outbox_shows_a_mail_and_clearing_loses_none() {
    let ((relay, arrival), rude) =
        (holding(None, "RCPT"), Relay::start(|command| (command == ".").then_some("")));
    let world = relay.world();
    kill(spawn(&world, &format!("{SEND} --yes=all"), arrival));
    world.ok(&format!("belay mail add home --smtp smtp://127.0.0.1:{}", rude.port));
    for subject in ["Two", "Three"] {
        world
            .run(&format!("belay call mail.send-mail to=me subject={subject} body=Grüße --yes=all"))
            .ends(1, "broke off");
    }
    let shown = world.ok("belay mail outbox --show 2");
    assert!(["--clear 2", "Subject: Two", "│ Grüße"].iter().all(|words| shown.contains(words)), "{shown}");
    for (id, left, draft, subject) in [("2", 2, 2, "Two"), ("", 1, 3, "Three"), ("1", 0, 1, "Hello")] {
        assert!(
            world.ok(&format!("belay mail outbox --clear {id}")).contains(&format!("drafts/{draft}.eml"))
        );
        assert!(world.read(&format!("state/drafts/{draft}.eml")).contains(&format!("Subject: {subject}")));
        assert_eq!(world.json("belay mail outbox").as_array().unwrap().len(), left);
    }
    world.run("belay mail outbox --clear 1").ends(2, "has no mail 1");
    world.run("belay mail outbox --show 9").ends(2, "has no mail 9");
}
