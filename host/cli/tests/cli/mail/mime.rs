//! Mail as senders really write it, against Dovecot.

use serde_json::json;

use super::ME;
use super::reading::{data, found, inbox};
use super::relay::Relay;

fn multipart(kind: &str, parts: &[&str]) -> String {
    let parts: String = parts.iter().map(|part| format!("--{kind}\n{part}\n")).collect();
    format!("Content-Type: multipart/{kind}; boundary={kind}\n\n{parts}--{kind}--\n")
}

#[test]
#[ignore = "needs dovecot"]
fn what_a_mail_says_is_found_wherever_it_is() {
    let (world, dovecot) = inbox(&[]);
    let latest = |field| found(&world, json!({}), field).remove(0);
    let read = |mail: &[u8]| {
        dovecot.put("INBOX", mail);
        data(&world, "read-mail", json!({"id": latest("id")}))
    };
    let latin = read(b"Subject: Gr\xfc\xdfe\n\nSch\xf6n, 5 \x80\n");
    assert_eq!([&latin["subject"], &latin["text"]], ["Grüße", "Schön, 5 €"]);
    assert_eq!(latest("subject"), "Grüße");

    let html = "Content-Type: text/html\n\n<p>You owe <b>12</b></p>";
    for (plain, text) in [("View this in an HTML client.", "You owe **12**"), ("You owe 12", "You owe 12")] {
        assert_eq!(read(multipart("alternative", &[&format!("\n{plain}"), html]).as_bytes())["text"], text);
    }
    let link = b"Content-Type: text/html\n\n<a href='https://example.org/pay'><img src=a.png alt='Pay now'></a><img src=b.png>";
    assert_eq!(read(link)["text"], "[Pay now](https://example.org/pay)");

    let invitation = b"Content-Type: text/calendar\n\nBEGIN:VCALENDAR\nBEGIN:VTIMEZONE\nDTSTART:19700101T000000\n\
        END:VTIMEZONE\nBEGIN:VEVENT\nSUMMARY:Plan\\, re\n view\nDTSTART:20270504T100000Z\nEND:VEVENT\nEND:VCALENDAR\n";
    assert_eq!(read(invitation)["text"], "[An invitation]\nSUMMARY:Plan, review\nDTSTART:20270504T100000Z");

    let pdf = "Content-Type: application/pdf; name=bill.pdf\nContent-Transfer-Encoding: base64\n\nJVBERg==";
    let inner =
        format!("Content-Type: message/rfc822\n\nSubject: Bill\n{}", multipart("related", &["\nPay.", pdf]));
    let forwarded = read(multipart("mixed", &["\nSee this.", &inner]).as_bytes());
    assert_eq!(forwarded["attachments"][1], "bill.pdf (4 bytes)");
    world.ok(&format!("belay call mail.save-attachments id={} name=bill.pdf --write work", latest("id")));
    assert_eq!(world.read("work/bill.pdf"), "%PDF");
}

#[test]
#[ignore = "needs dovecot"]
fn ones_own_mail_is_listed_with_its_recipient_and_a_contact_form_is_answered_to_its_visitor() {
    let form = format!("From: {ME}\nTo: {ME}\nReply-To: visitor@example.org\nSubject: Form\n\nHi");
    let own = format!("From: {ME}\nTo: ann@example.org\nReply-To: {ME}\nSubject: Mine\n\nHi");
    let ((world, _dovecot), relay) = (inbox(&[form.as_bytes(), own.as_bytes()]), Relay::start(|_| None));
    world.ok(&format!("belay mail add home --smtp smtp://127.0.0.1:{}", relay.port));
    assert_eq!(found(&world, json!({}), "to"), ["ann@example.org", ME]);
    for (id, to) in found(&world, json!({}), "id").iter().zip(["ann", "visitor"]) {
        let reply = format!("belay call mail.reply-mail id={id} body=Yes --mail-to '*@example.org'");
        world.run(&reply).ends(3, &format!("To: {to}@example.org"));
    }
}
