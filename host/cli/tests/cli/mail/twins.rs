//! A mail that is nearly, or twice, the same does not arrive twice.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::call;
use super::relay::Relay;
use super::sending::SEND;
use crate::server::{Server, calls, says};

#[test]
fn an_unknown_mail_holds_back_its_like_until_it_is_cleared() {
    let count = AtomicUsize::new(0);
    let relay =
        Relay::start(move |command| (command == "." && count.fetch_add(1, SeqCst) == 0).then_some(""));
    let world = relay.world();
    let send = |to: &str, subject: &str, body: &str| {
        let line = call(&world, "send-mail", json!({"to": [to], "subject": subject, "body": body}));
        world.run(&format!("{line} --yes=all"))
    };
    let both = "ann@example.org, bo@example.org";
    send(both, "Plan: \"A\"", "Words").ends(1, "broke off");
    send(both, "Plan: \"A\"", "Words \n").ends(1, "not sent again");
    send("bo@example.org, Ann@example.org", "Plan: \"A\"", "Words").ends(1, "not sent again");
    send(both, "plan:  \"a\"", "Other words").ends(1, "the same recipients and subject");
    assert_eq!(relay.mails().len(), 1);
    send(both, "Lunch", "Words").ends(0, "(sent)");
    send("ann@example.org", "Plan: \"A\"", "Words").ends(0, "(sent)");
    world.ok("belay mail outbox --clear 1");
    send(both, "Plan: \"A\"", "Other words").ends(0, "(sent)");
}

#[test]
fn a_mail_that_is_asked_for_twice_is_pending_once() {
    let relay = Relay::start(|_| None);
    let mut world = relay.world();
    world.run(SEND).ends(3, "Send 1 is pending");
    world.run(&format!("{SEND} cc=ann@example.org")).ends(3, "Send 2 is pending");
    world.run(&SEND.replace("to=me", "to=Me@example.org")).ends(3, "Send 1 is pending");
    world.ok("belay reject 2 && belay approve");
    world.run("belay approve").ends(1, "");
    assert_eq!(relay.mails().len(), 1);

    // One that has left is no longer there to share, and a run shares none.
    world.run(SEND).ends(3, "Send 5 is pending");
    let mail = json!({"to": "me", "subject": "Hello", "body": "Words"});
    let model = Server::model([calls("mail_send_mail", mail), says("Done.")]);
    world.use_model(&model);
    world.run("belay run go").ends(3, "6 is pending");
}
