use std::io::Read;

use belay_text::{Format, Reader, decode, decode_start, is_text};
use encoding_rs::Encoding;

fn encoded(label: &str, text: &str) -> Vec<u8> {
    Encoding::for_label(label.as_bytes()).unwrap().encode(text).0.into_owned()
}

#[test]
fn an_unmarked_text_is_detected_and_round_trips() {
    let mut misread = Vec::new();
    for (label, text) in [
        ("utf-8", "naïve 日本語"),
        ("windows-1252", "café"),
        ("windows-1252", "naïve\n"),
        ("windows-1252", "item,price\r\ntea,£2.50\r\ncake,£3.10\r\n"),
        ("windows-1252", "Grüße aus Köln, 5 €\n"),
        ("windows-1250", "Příliš žluťoučký kůň úpěl ďábelské ódy. Děkuji za pomoc.\n"),
        ("windows-1251", "Привет, как дела?\n"),
        ("shift_jis", "これは秘密の文書です。\n"),
        ("euc-kr", "안녕하세요. 오늘 회의는 취소되었습니다.\n"),
        ("gbk", "这是一份秘密文件，请不要给别人看。\n"),
    ] {
        let bytes = encoded(label, text);
        assert!(Format::of(&bytes, None).round_trips(&bytes), "{text}");
        if decode(&bytes, None) != text {
            misread.push(decode(&bytes, None).into_owned());
        }
    }
    assert!(misread.is_empty(), "{misread:?}");
}

#[test]
fn a_mark_outranks_a_declared_charset_and_that_the_detector() {
    assert_eq!(decode(b"\xff\xfeo\0k\0", Some("shift_jis")), "ok");
    assert_eq!(decode(b"caf\xe9", Some("KOI8-R")), "cafИ");
    assert_eq!(decode(b"caf\xe9", Some("unheard-of")), "café");
    assert_eq!(decode_start(&"é日".as_bytes()[..4]), "é\u{fffd}");
}

#[test]
fn a_stream_reads_as_the_whole_does() {
    for label in ["utf-8", "shift_jis"] {
        for ascii in [0, 65_535, 65_536, 200_000] {
            let text = "a".repeat(ascii) + &"これは秘密の文書です。\n".repeat(7000);
            let bytes = encoded(label, &text);
            let mut streamed = String::new();
            Reader::new(&bytes[..]).read_to_string(&mut streamed).unwrap();
            assert!(streamed == text && decode(&bytes, None) == text, "{label} after {ascii}");
        }
    }
}

#[test]
fn what_would_be_damaged_is_refused() {
    let lacking = Format::of(b"caf\xe9\n", None).encode("é日".as_bytes()).unwrap_err();
    assert_eq!(lacking.to_string(), "the file is in windows-1252, which has no \"日\"");
    let lone_surrogate = b"\xff\xfea\0\0\xd8";
    assert!(!Format::of(lone_surrogate, None).round_trips(lone_surrogate));
    assert!(is_text(b"\xff\xfeo\0k\0") && !is_text(b"o\0k\0") && !is_text(b"\xff\xfe\0\0o\0\0\0"));
}
