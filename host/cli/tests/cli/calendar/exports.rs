//! What calendar programs write beside the standard, or against it.

use serde_json::json;

use super::{REVIEW, call, event, ics, refused, starts, with_file};

#[test]
fn an_event_that_shares_its_uid_is_named_and_not_removed() {
    let flight = event("a", "SUMMARY:Flight|DTSTART:20270505T100000|SEQUENCE:1");
    let text = ics(&[event("a", "SUMMARY:Dentist|DTSTART:20270504T100000|SEQUENCE:0"), flight]);
    let world = with_file(&text);
    let warnings = call(&world, "list-events from=2027-05-04 to=2027-05-05")["warnings"].to_string();
    assert!(warnings.contains("`Dentist` (2027-05-04T10") && warnings.contains("`Flight`"), "{warnings}");
    refused(&world, "cancel-event event=Flight", "shares its UID");
    refused(&world, "move-event event=Flight start=2027-05-06", "shares its UID");
    assert_eq!(world.read("work/a.ics"), text);

    // With the same title, it is an earlier version.
    world.write("work/a.ics", text.replace("Dentist", "Flight"));
    assert_eq!(starts(&world, "own"), "05-05T10:00");
    call(&world, "cancel-event event=Flight");
}

#[test]
fn outlooks_all_day_events_are_dates_in_every_zone() {
    let away = "SUMMARY:Away|DTSTART;TZID=Eastern Standard Time:20270504T000000|\
        DTEND;TZID=Eastern Standard Time:20270505T000000|X-MICROSOFT-CDO-ALLDAYEVENT:TRUE|\
        RRULE:FREQ=WEEKLY;UNTIL=20270518T040000Z";
    for zone in ["Etc/GMT+8", "Pacific/Tongatapu"] {
        let mut world = with_file(ics(&[event("a", away)]));
        world.variables.push(("TZ", zone.into()));
        assert_eq!(starts(&world, "own"), "05-04 05-11 05-18");
        assert_eq!(
            call(&world, "cancel-event event=Away on=2027-05-11 scope=this")["event"]["end"],
            "2027-05-12"
        );
        assert!(world.read("work/a.ics").contains("EXDATE;TZID=Eastern Standard Time:20270511T000000"));
        call(&world, "move-event event=Away on=2027-05-04 start=2027-05-05 scope=all");
        assert_eq!(starts(&world, "own"), "05-05 05-19");
    }
}

#[test]
fn a_time_with_no_zone_is_in_its_calendars_zone_and_so_is_its_booking() {
    let plan = event("a", "SUMMARY:Plan|DTSTART:20270504T090000|DURATION:PT1H");
    let world = with_file(ics(&["X-WR-TIMEZONE:America/New_York\r\n".into(), plan]));
    assert_eq!(starts(&world, "own"), "05-04T15:00");
    world.write("work/blue.ics", ics(&[]));
    world.ok("belay grant calendar --config calendar.room.blue=blue.ics");
    call(&world, "move-event event=Plan start=2027-05-04T16:00 room=blue");
    assert!(world.read("work/a.ics").contains("DTSTART:20270504T100000\r\n"));
    assert_eq!([starts(&world, "own"), starts(&world, "blue")], ["05-04T16:00"; 2]);
}

#[test]
fn a_moved_occurrence_stays_when_its_old_time_is_excluded() {
    let world = with_file(ics(&[
        event("a", &format!("EXDATE:20270513T080000Z|{REVIEW}")),
        event("a", "SUMMARY:Review|RECURRENCE-ID:20270513T080000Z|DTSTART:20270514T070000Z|DURATION:PT1H"),
    ]));
    assert_eq!(starts(&world, "own"), "05-06T10:00 05-14T09:00 05-20T10:00 05-27T10:00 06-03T10:00");
    let free = call(&world, "find-free-time from=2027-05-14 to=2027-05-14");
    assert_eq!(free["free"][0]["start"], "2027-05-14T10:00:00+02:00");
    call(&world, "cancel-event event=Review on=2027-05-14 scope=this");
    assert_eq!(starts(&world, "own"), "05-06T10:00 05-20T10:00 05-27T10:00 06-03T10:00");
}

#[test]
fn a_moved_occurrence_stays_removed_once_the_series_is_newer() {
    let world = with_file(ics(&[
        event("a", &format!("SEQUENCE:2|EXDATE:20270513T080000Z|{REVIEW}")),
        event("a", "SEQUENCE:1|RECURRENCE-ID:20270513T080000Z|DTSTART:20270514T070000Z|DURATION:PT1H"),
    ]));
    assert_eq!(starts(&world, "own"), "05-06T10:00 05-20T10:00 05-27T10:00 06-03T10:00");
}

#[test]
fn a_long_description_keeps_its_link_and_a_tentative_event_says_so() {
    let long = format!("DESCRIPTION:{}Join<https://example.org/j/1>", "Agenda é. ".repeat(90));
    let world = with_file(ics(&[
        event("a", &format!("DTSTART:20270504T090000|STATUS:TENTATIVE|{long}")),
        event("b", "DTSTART:20270504T100000|DESCRIPTION:Bring tea"),
    ]));
    let events = call(&world, "list-events from=2027-05-04 to=2027-05-04")["events"].take();
    let shown = events[0]["description"].as_str().unwrap();
    assert!(shown.len() < 300 && shown.ends_with("… https://example.org/j/1"), "{shown}");
    assert_eq!(events[1]["description"], "Bring tea");
    assert_eq!([&events[0]["tentative"], &events[1]["tentative"]], [&json!(true), &json!(null)]);
}
