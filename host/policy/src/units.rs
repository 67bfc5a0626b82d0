//! Sizes, durations and counts, as people type and read them.

use std::time::Duration;

/// Splits "1.5 MiB" into its number and its lower-case unit.
///
/// A comma is accepted only between groups of three digits: "1,5" could be either of two numbers.
fn quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && !"._,".contains(c)).unwrap_or(text.len());
    let (number, unit) = text.split_at(end);
    if number.split(',').skip(1).any(|group| group.len() != 3) {
        return None;
    }
    Some((number.replace(['_', ','], "").parse().ok()?, unit.trim().to_lowercase()))
}

/// Reads "512 MiB", "512MB" or "1.5g". `MB` and `MiB` both mean 2²⁰ bytes.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = quantity(text)?;
    let power = match unit.trim_end_matches('s') {
        "" | "b" | "byte" => 0,
        "k" | "kb" | "ki" | "kib" | "kilobyte" => 1,
        "m" | "mb" | "mi" | "mib" | "megabyte" => 2,
        "g" | "gb" | "gi" | "gib" | "gigabyte" => 3,
        "t" | "tb" | "ti" | "tib" | "terabyte" => 4,
        _ => return None,
    };
    Some((number * 1024f64.powi(power)) as u64)
}

/// Reads "60s", "1 min", "1m 30s" or "90 days". A bare number is in seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim().to_lowercase().replace('_', "");
    let unit = if text.contains(char::is_alphabetic) { "" } else { "s" };
    let duration = humantime::parse_duration(&format!("{text}{unit}")).ok()?;
    // Any longer, and adding it to the clock could overflow.
    Some(duration.min(Duration::from_secs(200 * 31_536_000)))
}

/// Reads a whole number, with or without separators between its thousands.
pub fn parse_count(text: &str) -> Option<u64> {
    let (number, unit) = quantity(text)?;
    (unit.is_empty() && !text.contains('.')).then_some(number as u64)
}

/// Writes a size in the largest unit that it fills.
pub fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let number = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {}", number.trim_end_matches(".0"), units[power as usize])
}

/// Writes "1 file" or "3 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
