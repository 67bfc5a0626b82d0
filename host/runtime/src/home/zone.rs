//! The user's time zone, for guests, which have no database of zones.

use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::home::{locked, variable};

/// `TZ`, with the zone's name where it has one, and `BELAY_TZ_RULE`, with its POSIX rule.
pub(crate) fn variables() -> Vec<(String, String)> {
    // A server may run for weeks, on a laptop that travels.
    static KNOWN: Mutex<Option<(Instant, Variables)>> = Mutex::new(None);
    let mut known = locked(&KNOWN);
    known.take_if(|(since, _)| since.elapsed().as_secs() >= 1);
    known.get_or_insert_with(|| (Instant::now(), read())).1.clone()
}

/// By the zone's rule alone, which spares listing the system's database of zones.
pub(crate) fn today() -> Date {
    let by_rule = variables().pop().and_then(|(_, rule)| TimeZone::posix(&rule).ok());
    Timestamp::now().to_zoned_datetime(by_rule.unwrap_or_else(TimeZone::system)).date()
}

type Variables = Vec<(String, String)>;

fn read() -> Variables {
    let named = variable("TZ").map(|name| name.trim_start_matches(':').to_owned());
    let folder = variable("TZDIR").unwrap_or("/usr/share/zoneinfo".into());
    let file = named.as_ref().map_or("/etc/localtime".into(), |name| Path::new(&folder).join(name));
    // A zone's file ends with its rule, between line feeds.
    let from_file = std::fs::read(&file).ok().filter(|bytes| bytes.starts_with(b"TZif"));
    let from_file = from_file
        .and_then(|bytes| String::from_utf8(bytes.rsplit(|byte| *byte == b'\n').nth(1)?.into()).ok());
    let rule = from_file.filter(|rule| !rule.is_empty()).or(named.clone()).unwrap_or("UTC0".into());

    let linked = || Some(file.read_link().ok()?.to_str()?.rsplit_once("zoneinfo/")?.1.to_owned());
    let name = named.filter(|name| !name.starts_with('/')).or_else(linked).unwrap_or(rule.clone());
    vec![("TZ".into(), name), ("BELAY_TZ_RULE".into(), rule)]
}
