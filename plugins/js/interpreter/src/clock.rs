//! The user's time zone, for `Date`. WASI's C library knows only UTC.

use std::ffi::{c_int, c_long};
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// The start of C's `struct tm`, up to the one field that QuickJS reads.
#[repr(C)]
pub struct Time {
    calendar: [c_int; 9],
    seconds_east: c_long,
}

/// The build has QuickJS call this for `localtime_r`.
#[unsafe(no_mangle)] // C finds it by its name, which nothing else has.
pub extern "C" fn belay_local_time<'a>(seconds: &i64, time: &'a mut Time) -> &'a mut Time {
    static ZONE: LazyLock<TimeZone> = LazyLock::new(belay_sdk::time_zone);
    time.seconds_east = Timestamp::from_second(*seconds).map_or(0, |moment| ZONE.to_offset(moment).seconds());
    time
}
