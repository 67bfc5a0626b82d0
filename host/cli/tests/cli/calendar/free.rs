//! Free time across people and rooms.

use serde_json::{Value, json};

use super::{REVIEW, call, event, ics, refused, starts, with_file};

fn slots(found: &Value) -> Vec<String> {
    let hour = |time: &Value| time.as_str().unwrap()[8..16].to_owned();
    let show = |slot: &Value| format!("{} {} {}", hour(&slot["start"]), hour(&slot["end"]), slot["rooms"]);
    found["free"].as_array().unwrap().iter().map(show).collect()
}

#[test]
fn only_what_blocks_time_counts_and_an_unseen_calendar_is_unknown() {
    let world = with_file(ics(&[event("a", REVIEW), event("b", "DTSTART:20270507T120000|DURATION:PT1H")]));
    let afternoon = |more: &str| event(more, &format!("DTSTART:20270507T120000|DURATION:PT5H|{more}"));
    let declined = afternoon("ATTENDEE;PARTSTAT=DECLINED:mailto:alice@example.org");
    let busy = event("c", "DTSTART:20270507T133000|DURATION:PT30M");
    world.write(
        "work/alice.ics",
        ics(&[afternoon("TRANSP:TRANSPARENT"), afternoon("STATUS:CANCELLED"), declined, busy]),
    );
    world.write("work/blue.ics", ics(&[event("d", "DTSTART:20270507T140000|DURATION:PT1H")]));
    world.write("work/red.ics", ics(&[event("e", "DTSTART:Friday")]));
    world.ok("belay grant calendar --config calendar.alice@example.org=alice.ics \
        --config calendar.room.blue=blue.ics --config calendar.room.red=red.ics");
    let id = &call(&world, "list-events from=2027-05-06 to=2027-05-06")["events"][0]["id"];
    let found = call(&world, &format!("find-free-time event={id} from=2027-05-07T12:00 to=2027-05-07T17:00"));
    assert_eq!(slots(&found), [r#"07T15:00 07T17:00 ["blue"]"#, "07T14:00 07T17:00 []"]);
    assert_eq!(found["checked"], json!(["own", "alice@example.org"]));
    let unknown = found["unknown"].to_string();
    assert!(unknown.contains("bob@example.org: no calendar") && unknown.contains("red: "), "{unknown}");

    let shift = format!("move-event event={id} scope=this start=2027-05-07T14:30");
    refused(&world, &format!("{shift} room=blue"), "blue is taken from 2027-05-07T14:00:00+02:00");
    refused(&world, &format!("{shift} room=red"), "unknown whether red is free");
    refused(&world, &format!("{shift} room=green"), "the rooms are: blue, red");
    assert!(starts(&world, "own").starts_with("05-06T10:00"));
}

#[test]
fn whole_days_mean_working_hours() {
    let world = with_file(ics(&[event("a", "DTSTART;VALUE=DATE:20270507")]));
    let find = "find-free-time from=2027-05-07 to=2027-05-10";
    assert_eq!(slots(&call(&world, find)), ["10T09:00 10T17:00 null"]);
    assert_eq!(
        slots(&call(&world, &format!("{find} --config calendar_hours=8:30-12:00"))),
        ["10T08:30 10T12:00 null"]
    );
    world.write("work/a.ics", "");
    refused(&world, find, "no calendar could be read");
}
