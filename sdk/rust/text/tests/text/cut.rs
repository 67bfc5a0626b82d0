use belay_text::{excerpt, page, shorten};

/// Each value with its label. No filler has a digit or a `Z`, and every part of a value has.
const VALUES: [&str; 9] = [
    "4111111111111111",
    "4111 1111 1111 1111",
    "4111 - 1111 - 1111 - 1111",
    "４１１１\u{a0}１１１１\u{a0}１１１１\u{a0}１１１１",
    "GB82 WEST 1234 5698 7654 32",
    "+44 (20) 7946 0958",
    "sk-ant-Z1Z2Z3Z4Z5Z6Z7Z8Z9Z0Z1Z2Z3Z4Z5Z6Z7Z8Z9Z0Z1Z2Z3Z4Z5Z6Z7Z8Z9Z0Z1Z2Z3Z4Z5",
    "password: \"Zebra Zoo, Zinc\"",
    "API key is Zebra9",
];

#[track_caller]
fn assert_whole_or_absent(shown: &str, value: &str) {
    let has_part = shown.contains(|letter: char| letter.is_numeric() || letter == 'Z');
    assert!(!has_part || shown.contains(value), "a part of {value} is in {shown}");
}

#[test]
fn no_cut_shows_a_part_of_a_value() {
    for value in VALUES {
        for filler in ["some words ".repeat(20), "x".repeat(220), "日本語の文章".repeat(12)] {
            let text = format!("{filler} {value} {filler}");
            for at in (1..text.len()).step_by(3) {
                let first = page(&text, 0, at);
                assert_eq!(page(&text, first.end, text.len()), first.end..text.len());
                assert_whole_or_absent(&text[first.clone()], value);
                assert_whole_or_absent(&text[first.end..], value);
                assert_whole_or_absent(&text[page(&text, at, text.len())], value);
                assert_whole_or_absent(&shorten(&text, at), value);
                assert_whole_or_absent(&excerpt(&text, at, 100), value);
            }
        }
    }
}

#[test]
fn a_private_key_stays_on_one_page() {
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----",
        ("Z".repeat(64) + "\n").repeat(9)
    );
    let text = format!("a line\n{key}\nanother");
    for size in (1..text.len()).step_by(7) {
        assert_whole_or_absent(&text[page(&text, 0, size)], &key);
    }
}

#[test]
fn pages_cover_a_text_that_has_no_safe_place() {
    for text in ["a1".repeat(9000), "1 ".repeat(9000), "x".repeat(18_000), "[1,2],".repeat(3000)] {
        let mut joined = String::new();
        while joined.len() < text.len() {
            joined += &text[page(&text, joined.len(), 5000)];
        }
        assert!(joined == text);
    }
}

#[test]
fn ordinary_text_is_cut_near_where_it_was_asked() {
    assert_eq!(shorten("Key results for 2027, part 2", 18), "Key results for…");
    assert_eq!(shorten("short", 5), "short");
    let line = format!("{}needle{}", "one two ".repeat(50), " one two".repeat(50));
    assert_eq!(excerpt(&line, 400, 32), "…one two needle one two one two one…");
    let json = format!("[{0}\"needle\",{0}0]", "\"hay\",".repeat(200));
    let shown = excerpt(&json, 1202, 100);
    assert!(shown.contains("needle") && shown.len() < 130, "{shown}");
}
