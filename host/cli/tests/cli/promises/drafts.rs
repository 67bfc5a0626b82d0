//! A draft goes to a server and cannot be undone, so it is a send.

use serde_json::json;

use crate::mail::Dovecot;
use crate::mail::reading::{found, inbox};

const DRAFT: &str = "belay call mail.draft-mail to=ann@example.com subject=Tax body=Here";

#[test]
#[ignore = "needs dovecot"]
fn a_draft_waits_for_a_yes_and_is_saved_once() {
    let (world, dovecot) =
        inbox(&[b"From: ann@example.org\nSubject: Lunch\nMessage-ID: <1@example.org>\n\nNoon?\n"]);
    world.write("work/tax.txt", "my income");
    let id = &found(&world, json!({}), "id")[0];
    let lines = [
        format!("{DRAFT} attachments=/work/tax.txt --read work"),
        format!("belay call mail.reply-mail 'id={id}' body=Yes draft=true --yes"),
    ];
    for (earlier, line) in lines.iter().enumerate() {
        world.run(line).ends(3, "ann@example");
        assert_eq!(dovecot.mails(Dovecot::DRAFTS).len(), earlier);
        world.ok("belay approve");
        world.run("belay approve").ends(1, "");
        assert_eq!(dovecot.mails(Dovecot::DRAFTS).len(), earlier + 1);
    }
    assert_eq!(world.ok("belay log").matches("cannot be undone").count(), 2);
}

#[test]
#[ignore = "needs dovecot"]
fn the_policy_for_sends_decides() {
    for (rule, code, count) in [("allow", 0, 1), ("deny", 4, 0)] {
        let (world, dovecot) = inbox(&[]);
        world.policy(&format!("[plugins.mail]\nmail = ['home']\n[confirm]\nsend = '{rule}'"));
        world.run(DRAFT).ends(code, "");
        assert_eq!(dovecot.mails(Dovecot::DRAFTS).len(), count);
    }
}
