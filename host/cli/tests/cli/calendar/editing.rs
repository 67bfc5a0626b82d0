//! Creating, moving and cancelling in a file.

use serde_json::json;

use super::{REVIEW, call, event, ics, refused, starts, with_file};

#[test]
fn a_scope_is_required_and_the_count_is_true_and_undo_brings_it_back() {
    let text = ics(&[event("a", REVIEW)]);
    let world = with_file(&text);
    refused(
        &world,
        "cancel-event event=Review on=2027-05-20",
        "following (3 occurrences) or all (5 occurrences)",
    );
    refused(&world, "cancel-event event=Review scope=this", "which occurrence");
    let (cancel, shift) = ("cancel-event", "move-event start=2027-05-21T14:00");
    for (tool, scope, count, left) in [
        (cancel, "this", 1, "05-06T10:00 05-13T10:00 05-27T10:00 06-03T10:00"),
        (cancel, "following", 3, "05-06T10:00 05-13T10:00"),
        (cancel, "all", 5, ""),
        (shift, "this", 1, "05-06T10:00 05-13T10:00 05-21T14:00 05-27T10:00 06-03T10:00"),
        (shift, "following", 3, "05-06T10:00 05-13T10:00 05-21T14:00 05-28T14:00 06-04T14:00"),
        (shift, "all", 5, "05-07T14:00 05-14T14:00 05-21T14:00 05-28T14:00 06-04T14:00"),
    ] {
        assert_eq!(call(&world, &format!("{tool} event=review on=2027-05-20 scope={scope}"))["count"], count);
        assert_eq!(starts(&world, "own"), left, "{tool} {scope}");
        world.ok("belay undo");
        assert_eq!(world.read("work/a.ics"), text);
    }
}

#[test]
fn exceptions_follow_their_series_and_an_id_means_one_occurrence() {
    let world = with_file(ics(&[event("a", REVIEW)]));
    call(&world, "cancel-event event=Review on=2027-05-27 scope=this");
    let moved = call(&world, "move-event event=Review on=2027-06-03 start=2027-06-01 scope=this");
    call(&world, "move-event event=Review on=2027-05-13 start=2027-05-14T09:00 scope=following");
    assert_eq!(starts(&world, "own"), "05-06T10:00 05-14T09:00 05-21T09:00 06-01T10:00");
    refused(&world, &format!("cancel-event event={} scope=this", moved["event"]["id"]), "there is no event");
    let id = &call(&world, "list-events from=2027-06-01 to=2027-06-01")["events"][0]["id"];
    assert_eq!(
        call(&world, &format!("cancel-event event={id} scope=this"))["done"],
        "Cancelled 1 occurrence, which leaves 2."
    );
    assert_eq!(starts(&world, "own"), "05-06T10:00 05-14T09:00 05-21T09:00");

    world.write("work/a.ics", ics(&[event("a", &REVIEW.replace("WEEKLY;BYDAY=TH", "MONTHLY;BYDAY=1TH"))]));
    refused(
        &world,
        "move-event event=Review on=2027-05-06 start=2027-05-07 scope=all",
        "cannot be changed that way",
    );
}

#[test]
fn an_edit_leaves_every_other_byte() {
    let odd = "SUMMARY:Lunch|DTSTART:20270504T100000Z|DURATION:PT1H|SEQUENCE:4|x-odd;a=\"b:c\":fol| ded|";
    let text = format!("\u{feff}{}", ics(&[event("a", odd), event("b", REVIEW), event("c", "DTSTART:soon")]));
    for text in [text.clone(), text.replace('\r', "").trim_end().into()] {
        let bytes = |text: &str| [text.as_bytes(), b"\n\xE9"].concat();
        let world = with_file(bytes(&text));
        call(&world, "move-event event=Lunch start=2027-05-05T13:00");
        let wanted = text.replace("20270504T10", "20270505T11").replace("SEQUENCE:4", "SEQUENCE:5");
        assert_eq!(std::fs::read(world.path("work/a.ics")).unwrap(), bytes(&wanted));
    }
}

#[test]
fn an_edit_keeps_the_files_encoding() {
    let text = ics(&[event("a", "SUMMARY:Café|DTSTART:20270504T100000Z|DURATION:PT1H")]);
    let world = with_file(encoding_rs::WINDOWS_1252.encode(&text).0);
    call(&world, "create-event title=Thé start=2027-05-05T13:00");
    let bytes = std::fs::read(world.path("work/a.ics")).unwrap();
    let written = encoding_rs::WINDOWS_1252.decode(&bytes).0;
    assert!(written.contains("SUMMARY:Café") && written.contains("SUMMARY:Thé"), "{written}");
}

#[test]
fn all_day_events_stay_on_their_dates_east_and_west() {
    for zone in ["Etc/GMT+8", "Pacific/Tongatapu"] {
        let mut world = with_file("");
        world.variables.push(("TZ", zone.into()));
        call(&world, "create-event title=Away start=2027-05-04");
        assert!(
            world.read("work/a.ics").contains("DTSTART;VALUE=DATE:20270504\r\nDTEND;VALUE=DATE:20270505\r\n")
        );
        let on = |day: &str| call(&world, &format!("list-events from={day} to={day}"))["events"].take();
        assert_eq!(
            [&on("2027-05-04")[0]["start"], &on("2027-05-04")[0]["end"]],
            ["2027-05-04", "2027-05-05"]
        );
        assert_eq!([on("2027-05-03"), on("2027-05-05")], [json!([]), json!([])]);
        call(&world, "move-event event=Away start=2027-05-06");
        call(
            &world,
            "create-event title=Away start=2027-05-04 repeat='FREQ=DAILY;INTERVAL=4;UNTIL=20270512'",
        );
        call(&world, "cancel-event event=Away on=2027-05-12 scope=following");
        assert_eq!(starts(&world, "own"), "05-04 05-06 05-08");
    }
}

#[test]
fn text_adds_no_property_and_a_repeated_call_adds_no_event() {
    let world = with_file("");
    let title = format!("{}\nATTENDEE:mailto:x@example.org", "é".repeat(60));
    let create = format!("create-event 'title={title}' start=2027-03-22T09:00 'repeat=FREQ=WEEKLY;COUNT=2'");
    assert_eq!(call(&world, &create)["event"]["title"], title);
    assert_eq!(call(&world, &create)["done"], "It is already in own.");
    assert_eq!(starts(&world, "own"), "03-22T09:00 03-29T09:00");
    let text = world.read("work/a.ics");
    assert!(
        text.contains("BEGIN:VTIMEZONE")
            && text.lines().all(|line| line.len() <= 75 && !line.starts_with("ATT"))
    );
    refused(
        &world,
        "create-event title=a start=2027-05-04 'attendees=a@example.org\nX:y'",
        "not a mail address",
    );
    refused(&world, "create-event title=a start=2027-05-04 'repeat=daily\nX:y'", "not understood");
    refused(&world, "create-event title=a start=2027-03-28T02:30", "the clocks skip it");
    refused(&world, "create-event title=a start=2027-05-04T10:00 end=2027-05-04T09:00", "is not after");
    assert_eq!(world.read("work/a.ics"), text);
}

#[test]
fn a_series_moves_as_far_as_the_named_occurrence_does_and_counts_only_what_moved() {
    let world = with_file(ics(&[event("a", REVIEW)]));
    call(&world, "move-event event=Review on=2027-05-13 start=2027-05-14 scope=this");
    assert_eq!(
        call(&world, "move-event event=Review on=2027-05-14 start=2027-05-14T11:00 scope=all")["count"],
        5
    );
    assert_eq!(starts(&world, "own"), "05-06T11:00 05-14T11:00 05-20T11:00 05-27T11:00 06-03T11:00");
    let moved = call(&world, "move-event event=Review on=2027-05-06 start=2027-05-06T12:00 scope=all");
    assert!(moved["done"].as_str().unwrap().starts_with("Moved 4 "), "{moved}");
    assert_eq!(moved["notes"], json!(["1 occurrence had been moved before, and stayed"]));
    assert_eq!(starts(&world, "own"), "05-06T12:00 05-14T11:00 05-20T12:00 05-27T12:00 06-03T12:00");
}

#[test]
fn a_series_on_weekdays_is_not_moved_into_the_weekend() {
    let world = with_file(ics(&[event("a", &REVIEW.replace("BYDAY=TH", "BYDAY=MO,TU,WE,TH,FR"))]));
    for scope in ["all", "following"] {
        refused(
            &world,
            &format!("move-event event=Review on=2027-05-10 start=2027-05-11 scope={scope}"),
            "weekend",
        );
    }
    call(&world, "move-event event=Review on=2027-05-10 start=2027-05-10T09:00 scope=all");
    assert_eq!(starts(&world, "own"), "05-06T09:00 05-07T09:00 05-10T09:00 05-11T09:00 05-12T09:00");
}
