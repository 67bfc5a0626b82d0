//! Rooms that a location names, and what else is at an event's new time.

use serde_json::json;

use super::{call, event, ics, refused, starts, with_file};
use crate::world::World;

/// The user has a plan at 10:00 on 7 May in `location`, and lunch at 12:00. Blue is taken at 14:00.
fn office(location: &str) -> World {
    let hour = |uid: &str, hour: u8, more: &str| {
        event(uid, &format!("SUMMARY:{uid}|DTSTART:20270507T{hour}0000|DURATION:PT1H|{more}"))
    };
    let world =
        with_file(ics(&[hour("Plan", 10, &format!("LOCATION:{location}")), hour("Lunch", 12, "X-A:b")]));
    world.write("work/blue.ics", ics(&[hour("Other", 14, "X-A:b")]));
    world.ok("belay grant calendar --config calendar.room.blue=blue.ics");
    world
}

#[test]
fn a_taken_room_is_refused_however_the_event_comes_to_be_in_it() {
    let world = office("blue");
    for setting in ["", "--config 'calendar.room.blue=read-only blue.ics'"] {
        for words in ["create-event title=Talk location=Blue", "move-event event=Plan"] {
            refused(&world, &format!("{words} start=2027-05-07T14:30 {setting}"), "blue is taken");
        }
    }
    assert_eq!(
        call(&world, "move-event event=Plan start=2027-05-07T15:00")["rooms"],
        json!(["blue has no booking for it"])
    );
    assert_eq!(
        call(&world, "create-event title=Talk location=Blue start=2027-05-07T16:00")["rooms"],
        json!(["blue is booked"])
    );
    assert_eq!(starts(&world, "blue"), "05-07T14:00 05-07T16:00");
}

#[test]
fn a_room_takes_the_place_of_another_place_but_not_of_a_link() {
    let world = office("Conference Room 4; https://example.org/j/1");
    let moved = call(&world, "move-event event=Plan start=2027-05-07T10:30 room=blue");
    assert_eq!(moved["event"]["location"], "blue; https://example.org/j/1");
    assert_eq!(moved["notes"], json!(["its location was `Conference Room 4; https://example.org/j/1`"]));
    let made = call(&world, "create-event title=Talk start=2027-05-07T16:00 room=blue location=Annex");
    assert_eq!(made["event"]["location"], "blue; Annex");
}

#[test]
fn an_overlap_with_the_users_own_event_is_noted() {
    let world = office("Home");
    let lunch = json!(["it overlaps `Lunch` at 2027-05-07T12:00:00+02:00"]);
    assert_eq!(call(&world, "move-event event=Plan start=2027-05-07T11:30")["notes"], lunch);
    assert!(call(&world, "move-event event=Plan start=2027-05-07T11:00")["notes"].is_null());
    assert_eq!(call(&world, "create-event title=Talk start=2027-05-07T12:30")["notes"], lunch);
}
