//! Reading the policy file, as people save and type it.

use std::time::Duration;

use belay_policy::{Policy, Rule};

const CLEAN: &str = "version = 1\n[dirs]\nnotes = \"~/My Notés\"\n[defaults]\nmemory = \"512 MiB\"\n\
    timeout = \"60s\"\nfuel = 5000\n[plugins.files]\nwrite = [\"notes\"]\n[confirm]\nmodify = \"ask\"\n";

fn error(text: &str) -> String {
    let error = Policy::parse(text.as_bytes()).unwrap_err();
    format!("{error} | {}", error.hint)
}

#[test]
fn the_default_grants_nothing_and_fills_in_what_is_left_out() {
    let policy =
        Policy::parse(b"[plugins.slow]\ntimeout = \"5 min\"\nhide = [\"x\"]\n[defaults]\nfuel = 9").unwrap();
    assert!(
        policy.dirs.is_empty()
            && policy.plugin("files").read.is_empty()
            && policy.plugin("files").write.is_empty()
    );
    let slow = policy.plugin("slow");
    assert_eq!(
        (slow.limits.timeout, slow.limits.fuel, slow.limits.memory),
        (Duration::from_secs(300), 9, 512 << 20)
    );
    assert!(slow.hide.contains(&".env".into()) && slow.hide.contains(&"x".into()));
    assert_eq!((policy.confirm.delete, policy.confirm.bulk), (Rule::Ask, 20));
}

#[test]
fn a_file_from_notepad_or_typed_loosely_reads_like_a_clean_one() {
    let crlf = CLEAN.replace('\n', "\r\n");
    let utf16 = |bom: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("{bom}{crlf}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let loose = CLEAN
        .replace("512 MiB", "512MB")
        .replace("60s", "1 min")
        .replace("ask", "Ask")
        .replace("5000", "\"5,000\"");
    for bytes in [
        format!("\u{feff}{crlf}").into_bytes(),
        CLEAN.replace('\n', "\r").into_bytes(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        [b"# caf\xe9\n", CLEAN.as_bytes()].concat(),
        loose.replace("[\"notes\"]", "\"notes\"").into_bytes(),
    ] {
        assert_eq!(Policy::parse(&bytes).unwrap(), Policy::parse(CLEAN.as_bytes()).unwrap());
    }
    assert_eq!(Policy::parse(&utf16("", u16::to_le_bytes)).unwrap_err().hint, "save the file as UTF-8");
}

#[test]
fn a_length_of_time_is_read_as_people_write_it() {
    use belay_policy::units::parse_duration;
    for (text, millis) in [
        ("0", 0),
        ("0 s", 0),
        ("1.5", 1500),
        ("1_000", 1_000_000),
        ("250ms", 250),
        ("1m 30s", 90_000),
        (" 1.5 Min ", 90_000),
        ("2h30m", 9_000_000),
        ("1.5 days", 129_600_000),
        ("2 weeks", 1_209_600_000),
    ] {
        assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
    }
    for text in ["", "soon", "-1s", "1,5 s", "1m 30", "5 parsecs"] {
        assert_eq!(parse_duration(text), None, "{text}");
    }
}

#[test]
fn a_mistake_gets_its_line_and_a_fix() {
    for (text, expected) in [
        ("\n[defaults]\nmemroy = 1", "line 3: unknown key `memroy` | did you mean `memory`?"),
        ("[plugin.files]", "line 1: unknown key `plugin` | did you mean `plugins`?"),
        ("fuel = 1", "line 1: unknown key `fuel` outside any table | put it below a line [defaults]"),
        ("[defaults]\nmemory = \"1,5 GB\"", "line 2: `memory` must be a size, not \"1,5 GB\""),
        ("[defaults]\nfuel = -1", "line 2: `fuel` must be a whole number, not -1"),
        ("[defaults]\nmemory = 512MB", "put the value in quotes: memory = \"512MB\""),
        (
            "[confirm]\ndelete = \"alow\"",
            "must be one of ask, allow, deny, not \"alow\" | for example: delete = \"allow\"",
        ),
        ("[confirm]\ndelete = “ask”", "replace the curly quotes"),
        (
            "[dirs]\nnotes = \"~\"\n[plugins.files]\nread = [\"note\"]",
            "line 4: `note` is not a name in [dirs] | did you mean `notes`?",
        ),
        ("[plugins.files]\nread = [\"~/Notes\"]", "name it under [dirs]"),
        ("[defaults]\nhide = [\"{a\"]", "line 2: `hide` has a bad pattern"),
        ("[store]\nkeep = 30", "with its unit"),
        ("future = 1\nversion = 2", "line 2: this Belay reads policy version 1, not 2"),
    ] {
        assert!(error(text).contains(expected), "{}", error(text));
    }
    assert!(Policy::parse(b"[dirs]\na = \"caf\xe9\"").unwrap_err().hint.contains("UTF-8"));
}

#[test]
fn words_add_to_always_ask() {
    let asked = |words: &str| {
        let policy = Policy::parse(format!("programs.always_ask = [{words}]").as_bytes()).unwrap();
        ["ship", "push", "db"].map(|word| policy.programs.risk(&[word.into()]).is_some())
    };
    assert_eq!(asked("'ship', '!DB'"), [true, true, false]);
    assert_eq!(asked("'!*', 'ship'"), [true, false, false]);
}

#[test]
fn only_a_star_is_a_wildcard_in_a_command() {
    let rule: belay_policy::RunRule = "cat 'a?[b]*.txt'".parse().unwrap();
    let allowed =
        ["a?[b]é.txt", "ax[b].txt", "a?b.txt"].map(|word| rule.allows(&["cat".into(), word.into()]));
    assert_eq!(allowed, [true, false, false]);
}
