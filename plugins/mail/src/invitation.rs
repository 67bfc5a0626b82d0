//! What a `text/calendar` part says, for a mail that has no other text.

const TOLD: [&str; 9] =
    ["METHOD", "SUMMARY", "DTSTART", "DTEND", "DURATION", "RRULE", "LOCATION", "ORGANIZER", "DESCRIPTION"];

fn unescape(line: &str) -> String {
    let mut letters = line.chars();
    let next = || match letters.next()? {
        '\\' => letters.next().map(|letter| if matches!(letter, 'n' | 'N') { '\n' } else { letter }),
        letter => Some(letter),
    };
    std::iter::from_fn(next).collect()
}

pub fn text(calendar: &str) -> String {
    let unfolded = calendar.replace("\r\n", "\n").replace("\n ", "").replace("\n\t", "");
    let (mut told, mut is_aside) = (vec!["[An invitation]".to_owned()], false);
    for line in unfolded.lines() {
        let upper = line.trim_end().to_ascii_uppercase();
        match upper.split_once([':', ';']) {
            // These have times and descriptions of their own.
            Some((edge @ ("BEGIN" | "END"), "VTIMEZONE" | "VALARM")) => is_aside = edge == "BEGIN",
            Some((name, _)) if !is_aside && TOLD.contains(&name) => told.push(unescape(line)),
            _ => {}
        }
    }
    told.join("\n")
}
