//! Finds personal values in text, by their shape, their checksum or the label before them.
//! Rules run in turn on a plain copy, and each blanks what it finds, so the earlier rule wins.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use Kind::{Bank, Card, Email, Id, Key, Phone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Email,
    Phone,
    Card,
    Bank,
    Id,
    Key,
    /// One of the user's own words. `find` never returns it.
    Term,
}

impl Kind {
    pub fn label(self) -> &'static str {
        ["EMAIL", "PHONE", "CARD", "BANK", "ID", "KEY", "TERM"][self as usize]
    }
}

/// Here `\d` and `\b` are ASCII, so a Chinese letter ends a word, and `\L` is any Latin letter.
fn compile(pattern: &str) -> Regex {
    let ascii = pattern.replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)");
    Regex::new(&ascii.replace(r"\L", r"[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ\u0300-\u036f]")).expect("a fixed pattern")
}

macro_rules! fits {
    ($text:expr, $pattern:expr) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile($pattern));
        PATTERN.is_match($text)
    }};
}

const TOKEN: &str = r"(?x)\b(?: [sr]k[-_](?:test|live|proj|ant|or)[-_][\dA-Za-z_-]{3,}
    | sk-[A-Za-z_-]{0,24}(?:\d[\dA-Za-z_-]{7,}|[\dA-Za-z]{20}[\dA-Za-z_-]*)
    | (?:gh[pousr]|whsec|shpat|dop_v1)_[\dA-Za-z]{8,} | (?:hf|npm|gsk|r8)_[\dA-Za-z]{20,}
    | (?:github_pat_|gl(?:pat|rt|dt|ptt)-|xox[abceprs]-|xapp-|GOCSPX-|pypi-Ag|AGE-SECRET-KEY-)[\dA-Za-z_-]{8,}
    | (?:xai|pplx)-[\dA-Za-z]{20,} | A[KS]IA[\dA-Z]{12,} | (?:AIza|ya29\.)[\dA-Za-z_-]{16,}
    | (?:SG\.[\dA-Za-z_-]{22}|eyJ[\dA-Za-z_]{8,})\.[\dA-Za-z_-]{8,}(?:\.[\dA-Za-z_-]+)*
    | hooks\.slack\.com/services/[\dA-Za-z/]{20,} )";
/// Without its last line, a block ends where its lines stop looking like base 64.
const PEM: &str = r"(?x) -----BEGIN[\ A-Z\d]*PRIVATE\ KEY[\ A-Z]*----- (?:\s+[A-Z][A-Za-z-]+:\ [\ -,.-~-]+\r?\n?)*
    (?: [\s\dA-Za-z+/=]*-----END[\ A-Z\d]*----- | (?:\s*[\dA-Za-z+/=]{16,})*(?:\r?\n[\dA-Za-z+/=]+$)? )
    | (?:\b[\dA-Za-z+/=]{16,}\s+)+(?:[\dA-Za-z+/=]+\s+)?-----END[\ A-Z\d]*PRIVATE\ KEY[\ A-Z]*-----";
const SECRET: &str = r#"(?x)
    (?<label> (?i: pass(?:word|wd|phrase|code) | passwort | contraseña | mot\ de\ passe | secret | token
        | (?:api|access|secret|private|license|account|encryption|signing|master)[\ _-]?key
        | (?:\b|_)(?:pwd|pass|pin(?:[\ _]?(?:code|number))?|cv[vc]) ) | _KEY | 密码|密碼|口令|密钥|パスワード|暗証番号 )
    (?<link> ["'*]*\ *(?::=|=>|[:=])(?:\*\*\ )?[\ \t]* | \ *[是为為は]:?[\ 、]* | \ (?:(?:for|to|of|on|at)(?:\ [!-~]+){1,4}?\ )??
        (?:is|was)(?:\ now)?:?\ + | \ to\ | \ ?\b )
    (?: "(?<double>[^"\n]*)" | '(?<single>[^'\n]*)' | [`“‘「](?<curly>[^`“‘「”’」\n]*)[`”’」]
      | ["']?(?<bare>[\L\x01!\#-&(-+\--~]+?) (?<end> (?:\):|[.;)}]*)(?:[^\L\x01!\#-&(-+\--~]|$) | [&;][A-Za-z_]+= | </ ) )"#;
const EMAIL: &str = r"[\L\d_](?:[\L\d_.+-]|['’]\L)*@(?:[\L\d-]+\.)+(?:xn--[a-z\d-]+|\L{2,})";
/// Runs of digits that are nobody's: UUIDs, dates, times and ISBNs.
const HARMLESS: &str = r"(?x)\b(?: [[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}
    | (?:19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d | [0-3]?\d[-/.][0-3]?\d[-/.](?:19|20)\d\d | [0-2]?\d:[0-5]\d
    | (?i:isbn)(?:-1[03])?[:\ ]*\d(?:[\ -]?\d){8}(?:(?:[\ -]?\d){4}|[\ -]?[\dX]) )\b";
const LINK: &str =
    r#"(?i:[ ~-]?(?:number|num|no|nr|id)|号码|號碼|番号|号)?(?: is| was|[ \t.:=#"'*~是为は]){0,6}"#;

/// Says how many bytes of a likely value are one.
type Judge = fn(&str, &Captures) -> Option<usize>;
/// Says whether a match, or its first few groups of digits, is a value.
type Test = fn(&str) -> bool;

static WORDS: LazyLock<[(Kind, Regex, Judge); 6]> = LazyLock::new(|| {
    let whole: Judge = |value, _| Some(value.len());
    let filled: Judge = |value, _| (!is_blank(value)).then_some(value.len());
    let bearer: Judge = |value, _| {
        let is_token = !is_blank(value) && fits!(value, r"\d|[a-z][A-Z].*[A-Z=]|^.{20}");
        is_token.then_some(value.trim_end_matches('.').len())
    };
    let email: Judge = |value, _| {
        let is_other = fits!(value, r"^git@|@\d+(?:\.\d+){2}-|\.(?:png|jpe?g|gif|svg|webp|avif|js|css|tgz)$");
        (!is_other).then_some(value.len())
    };
    [
        (Key, compile(PEM), whole),
        (Key, compile(r#"://[^\s/:@"]*:([!$-.\d:;=@-~\x01]+)@"#), filled),
        (Key, compile(TOKEN), whole),
        (
            Key,
            compile(r#"(?i:\bbearer|authorization["': =]+(?:basic|token)) +([\dA-Za-z_.~+/-]{6,}=*)"#),
            bearer,
        ),
        (Key, compile(SECRET), secret),
        (Email, compile(EMAIL), email),
    ]
});

/// Every pattern here is of bounded length, since a refused match is tried again from its next group.
static NUMBERS: LazyLock<Vec<(Kind, Regex, Test)>> = LazyLock::new(|| {
    let shape = |kind, pattern: &str, test: Test| (kind, compile(&format!(r"(?:{pattern})\b")), test);
    let labelled =
        |kind, label: &str, value: &str, test| shape(kind, &format!("(?:{label}){LINK}({value})"), test);
    let bank = r"\b(?i:account|acct|a/c|routing|aba|sort[ ~-]?code|bsb|iban|konto(?:nummer)?)|Account|[账帐帳][号號户]|卡号|口座";
    let id = r"\b(?i:passport|driv(?:er['’]?s?|ing)[ ~]?licen[cs]e|ssn|social[ ~]security|national[ ~](?:insurance|id)|tax[ ~]?id|id[ ~]?(?:number|card|no)|aadhaa?r|cpf|dni|nhs)|\b(?:SIN|I?TIN|EIN)|身份[证證]|护照|護照|マイナンバー|個人番号|パスポート|旅券|免許証";
    let phone = r"\b(?i:tel|(?:tele|cell)?phone|telefon|mobile|cell|fax|whatsapp|call (?:me|us) (?:at|on))|Phone|电话|手机|電話|手機|携帯";
    let american = r"(?:(?:\b1[ .-]?)?\(\d{3}\)[ -]?\d{3}[ .-]?|\b(?:1[ .-])?[2-9]\d\d[ .-]\d{3}[ .-])\d{4}(?:x\d{1,5})?";
    let spaced = r"(?:[ .-]?\(\d{1,4}\)|(?:[ .-]| ?/ ?| - )?\d)";
    vec![
        shape(Bank, r"\b(?:[A-Z]{2}\d\d(?:[ -]?[A-Z\d]){11,30}|[a-z]{2}\d\d(?: ?[a-z\d]){11,30})", is_iban),
        shape(Id, r"\b[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]", is_resident_id),
        shape(Card, r"\b[2-6]\d{3}(?:(?:[ .-]| - |  )\d{4}){3}", is_card),
        shape(Card, r"\b[2-6]\d{3}(?:\d{9,15}|[ -]\d{6}[ -]\d{4,5}|(?:[ -]\d{4}){2,3}[ -]\d{1,3})", is_card),
        labelled(Id, id, r"[A-Za-z]{0,5}-?\d[\dA-Za-z]{0,19}(?:[ .-]\d{2,8}){0,4}(?:-[\dA-Z]{1,2})?", |id| {
            id.len() >= 6 && digits(id).len() >= 4
        }),
        labelled(Bank, bank, r"(?:[A-Z]{2})?\d{2,22}(?:[ -]\d{2,12}){0,6}(?:-\d)?", |n| digits(n).len() >= 6),
        shape(
            Phone,
            &format!(r"(?:\(\+\d{{1,3}}\)|(?:\+|\b00) ?[1-9]\d{{0,2}}){spaced}{{5,14}}"),
            is_international,
        ),
        shape(Phone, american, |number| digits(number).len() >= 10),
        labelled(Phone, phone, &format!(r"(?:\(\d{{1,5}}\)|\+?\d){spaced}{{5,14}}"), |number| {
            (6..=12).contains(&digits(number).len()) && !fits!(number, r"^\d{1,3}(?:\.\d{1,3}){3}$")
        }),
        shape(Id, r"\b\d{3}-\d\d-\d{4}|\b[A-CEGHJ-TW-Z][A-CEGHJ-NP-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]", |_| true),
        shape(Id, r"\b\d{3}\.\d{3}\.\d{3}-\d\d|\b[1-8]\d\d \d\d \d{4}", |_| true),
        shape(Id, r"\b(?:\d{8}|[XYZ]-?\d{7})-?[A-Z]", is_dni),
        shape(Id, r"\b\d{4}[ -]\d{4}[ -]\d{4}", is_aadhaar_or_my_number),
        shape(Id, r"\b\d{3}[ -]\d{3}[ -]\d{3}", |sin| digits(sin).len() == 9 && luhn(&digits(sin))),
        shape(Phone, r"\b1[3-9]\d(?:\d{8}|[ -]\d{4}[ -]\d{4})|\b555\d{7}|\b[2-9]\d\d555\d{4}", |n| {
            digits(n).len() >= 10
        }),
        shape(Phone, r"\b0[1-9](?:(?: \d\d){4}|(?:\.\d\d){4}|(?:-\d\d){4})", |number| {
            let pairs = digits(number).chunks(2).map(|pair| pair[0] * 10 + pair[1]).collect::<Vec<_>>();
            pairs.len() == 5 && !pairs.windows(2).all(|two| two[1] == two[0] + 1)
        }),
        shape(
            Phone,
            r"(?:\(0[1-9]\d{0,3}\) ?|\b0[1-9]\d{0,3}(?:[ -]| ?/ ?)?)\d{2,8}(?:[ -]\d{2,6}){0,3}",
            is_national,
        ),
        shape(Phone, r"\b555-\d{4}", |number| number.len() == 8),
    ]
});

fn digits(text: &str) -> Vec<u32> {
    text.chars().filter_map(|digit| digit.to_digit(10)).collect()
}

fn luhn(digits: &[u32]) -> bool {
    let terms = digits.iter().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    terms.map(|term| term / 10 + term % 10).sum::<u32>() % 10 == 0
}

fn is_card(text: &str) -> bool {
    let digits = digits(text);
    let prefix = digits.iter().take(4).fold(0, |number, digit| number * 10 + digit);
    let is_issued = matches!(
        (prefix, digits.len()),
        (4000..=4999, 13 | 16 | 19)
            | (3400..=3499 | 3700..=3799, 15)
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16)
            | (2200..=2204 | 2221..=2720, 16)
            | (3528..=3589 | 5000..=5899 | 6000..=6999, 16..=19)
    );
    is_issued && luhn(&digits)
}

/// One text in 97 passes the checksum by chance, so the country's length decides where it ends.
fn is_iban(text: &str) -> bool {
    const LENGTHS: &str = "15NO 16BE 18DKFIFKFOGLNLSD 19MKSI 20ATBAEEKZLTLUMNXK 21CHHRLILV 22BGBHCRDEGBGEIEMERSVA \
        23AEGIILIQOMSOTL 24ADCZESMDPKROSASESKTNVG 25LYPTST 26ISTR 27BIDJFRGRITMCMRSM 28ALAZBYCYDOGTHNHULBNIPLSV \
        29BREGPSQAUA 30JOKWMUYE 31MTSC 32LC 33RU";
    let plain = text.replace([' ', '-'], "").to_ascii_uppercase();
    let is_listed = |row: &str| {
        row[..2].parse() == Ok(plain.len())
            && row.as_bytes().chunks(2).any(|code| plain.as_bytes().starts_with(code))
    };
    LENGTHS.split(' ').any(is_listed) && {
        let values = plain[4..].chars().chain(plain[..4].chars()).filter_map(|letter| letter.to_digit(36));
        values.fold(0, |rest, value| (rest * if value < 10 { 10 } else { 100 } + value) % 97) == 1
    }
}

fn is_resident_id(text: &str) -> bool {
    text.chars().fold(0, |rest, digit| (rest * 2 + digit.to_digit(10).unwrap_or(10)) % 11) == 1
}

fn is_dni(text: &str) -> bool {
    let first = "XYZ".find(&text[..1]).unwrap_or(0);
    let number = digits(text).iter().fold(first, |number, &digit| number * 10 + digit as usize);
    text.ends_with(char::from(b"TRWAGMYFPDXBNJZSQVHLCKE"[number % 23]))
}

fn is_aadhaar_or_my_number(text: &str) -> bool {
    let digits = digits(text);
    if digits.len() != 12 || fits!(text, r"^(?:(?:19\d\d|20\d\d|\d\d00).?){3}$") {
        return false;
    }
    let sum: u32 =
        digits.iter().zip([6, 5, 4, 3, 2, 7, 6, 5, 4, 3, 2]).map(|(digit, weight)| digit * weight).sum();
    // Verhoeff's check, in the symmetries of a pentagon: 0 to 4 turn it, and 5 to 9 flip it.
    let verhoeff = digits.iter().rev().enumerate().fold(0, |so_far, (place, &digit)| {
        let next = (0..place).fold(digit, |digit, _| [1, 5, 7, 6, 2, 8, 3, 0, 9, 4][digit as usize]);
        let turn = if so_far < 5 { so_far + next } else { so_far + 10 - next };
        turn % 5 + 5 * u32::from((so_far < 5) != (next < 5))
    });
    digits[11] == (11 - sum % 11) % 11 % 10 || digits[0] > 1 && verhoeff == 0
}

fn is_international(text: &str) -> bool {
    let digits = digits(&text.trim_start_matches('0').replace("(0)", ""));
    let lengths = match digits[..] {
        [1, ..] if text.contains("555") => 8..=11,
        [1 | 7, ..] | [3, 3 | 4, ..] | [6, 1, ..] => 11..=11,
        [4, 4, ..] | [8, 1, ..] | [9, 1, ..] => 11..=12,
        [4, 3 | 9, ..] => 10..=14,
        _ if text.starts_with('+') && !text[1..].bytes().all(|byte| byte.is_ascii_digit()) => 8..=13,
        _ => 10..=13,
    };
    // A signed decimal or sum, a column, or a number padded with zeros.
    let is_other = fits!(
        text,
        r"^\+(?:\d{1,2}|\d{4,})\.\d{1,8}$|^\+\d+(?:[ .]000){2}$|^00 \d\d? \d\d? \d\d \d\d \d\d$|^00\d{1,10}$"
    );
    lengths.contains(&digits.len()) && !is_other
}

fn is_national(text: &str) -> bool {
    let most = if fits!(text, r"^\(?0(?:\d{3,4}\)?[ /-]+\d{7,8}$|1[5-7]\d )") { 12 } else { 11 };
    let least = if text.contains(['/', '(']) || fits!(text, r"^\d+ \d{6}$") { 9 } else { 10 };
    // A column of small numbers, or the digits in order.
    (least..=most).contains(&digits(text).len()) && !fits!(text, r"^\d{1,3}(?:[ -]\d{1,3})+$|^0123456789$")
}

/// Whether this is only where a secret would go.
fn is_blank(value: &str) -> bool {
    fits!(value, r"^(?:\$[{(]|\$[A-Za-z_]+$|[{<\[]|%[(s]|[*.xX•…_-]*$|(?i:your[ _-]))")
}

fn secret(value: &str, found: &Captures) -> Option<usize> {
    let (label, link) = (found["label"].to_lowercase(), &found["link"]);
    let is_weak = fits!(&label, r"token$|^_key|^_?pass$|pwd");
    let is_ordinary = fits!(
        value,
        r"(?xi)^(?: [a-z_.]*(?:pass(?:word|wd)?|pwd|token|secret|key|str|string)s? | (?:[uif]|u?int|bytes|sha|base|utf-?)\d+
        | [a-z]+(?:ed|ing|ly|ble|ive) | [a-z]+(?:-[a-z]+)?[:?] | \d+-[a-z]+ | \#[\da-f]{6} | 0x[\da-f]{1,8} | none|null|true|false|bool(?:ean)?|bytes|text|number|value
        | optional|empty|blank|wrong|(?:in)?correct|(?:in)?valid|weak|strong|(?:in)?secure|safe|short|long|same|different|unknown
        | hidden|reset|here|there|below|above|fine|good|right|ready|mine|yours|private|public|lost|gone|stolen|forgotten|sent
        | mandatory|necessary|important|simple|easy|what|that|this )$"
    );
    let is_name = fits!(value, r"^[a-z]+(?:_[a-z]+\d*)+$|^[A-Z]+(?:_[A-Z\d]+)+$|^\d+\.[\d.]+$");
    let has_digit = value.contains(|letter: char| letter.is_ascii_digit());
    let is_loose = link.trim().is_empty() || link == " to ";
    let is_secret = if fits!(&label, "pin|cv[vc]|暗証") {
        fits!(value, r"^\d{3,12}$") && (value.len() > 3 || label.contains("cv"))
    } else if value.len() < 4 || is_blank(value) || is_ordinary || value.starts_with([' ', ',', ')']) {
        false
    } else if is_loose {
        // With nothing to link it to the label, only a password's own look can tell.
        !is_weak
            && (link.contains(' ') || !label.is_ascii())
            && has_digit
            && fits!(value, r"^[\L\d!@#$%*]{6,}$")
    } else if let Some(end) = found.name("end").map(|end| end.as_str()) {
        let is_code = fits!(
            value,
            r"^[&*!]?[A-Za-z_][\dA-Za-z_]*(?:!?[(\[<]|::|->|\??\.[A-Za-z_](?:.*[^\d]|.*[(_].*|\d?)$)|^[=>:(|/~]|://|^[&*](?:\L+$|\[)"
        );
        let has_mark = value.trim_end_matches('!').contains(['!', '@', '#', '$', '%', '^', '*']);
        let is_last = !end.starts_with([' ', ',', ';', ')', '}']) && !link.contains(" =");
        let is_word_enough = !is_weak && is_last && !(label == "secret" && link.starts_with(' '))
            || label.starts_with('_') && link == "=" && value.len() >= 16;
        !is_code && !is_name && ((has_digit || has_mark) && (!is_weak || value.len() >= 6) || is_word_enough)
    } else {
        let is_sentence = value.contains(' ') && fits!(value, r"(?i)pass(?:word|phrase)|secret|key|[.:] ?$");
        !is_sentence
            && (!is_weak || !value.contains(' ') && !is_name && value.len() >= if has_digit { 6 } else { 20 })
    };
    is_secret.then_some(value.len())
}

/// Whether the number is a sum, a size, or part of a longer number or of a column.
fn is_part(text: &str, range: &Range<usize>, is_bare: bool) -> bool {
    let before = &text[text.floor_char_boundary(range.start.saturating_sub(8))..range.start];
    let after = &text[range.end..text.ceil_char_boundary(range.end + 8)];
    let value = &text[range.clone()];
    let is_faint =
        is_bare && fits!(value, r"^(?:[1-9]\d\d \d{2,3} \d{3,4}|\d{4} \d{4} \d{4}|0\d(?: \d\d){4})$");
    is_bare && fits!(before, r"(?:\d[.-]|[$€£¥₹]|USD |EUR )$") && !value.starts_with(['+', '('])
        || fits!(after, r"^(?:[.-]\d| ?(?:[€円元]|(?:bytes|[kKMG]i?B|USD|EUR|ms)\b))")
        || is_faint && (fits!(before, r"\d $") || fits!(after, r"^ \d"))
}

/// The text with escapes read and wide forms narrowed, and the pairs of offsets at which the two meet again.
fn plain(text: &str) -> (String, Vec<(usize, usize)>) {
    let (mut plain, mut offsets, mut at) = (String::with_capacity(text.len()), vec![(0, 0)], 0);
    let code = |hex: Range<usize>| u32::from_str_radix(text.get(hex)?, 16).ok().and_then(char::from_u32);
    while let Some(first) = text[at..].chars().next() {
        let (letter, length) = match text.as_bytes()[at..] {
            [b'\\', b'n', ..] => ('\n', 2),
            [b'\\', b'r', ..] => ('\r', 2),
            [b'\\', b't', ..] => ('\t', 2),
            [b'\\', next @ (b'"' | b'/'), ..] => (next.into(), 2),
            [b'\\', b'u', ..] => code(at + 2..at + 6).map_or((first, 1), |letter| (letter, 6)),
            [b'%', b'4', b'0', ..] => ('@', 3),
            [b'%', b'2', b'B' | b'b', ..] => ('+', 3),
            // Other marks in a URL end an address or a number, but not a password.
            [b'%', b'0' | b'2' | b'3', next, ..] if next.is_ascii_hexdigit() => ('\x01', 3),
            _ => (first, first.len_utf8()),
        };
        let is_after_digit = plain.ends_with(|last: char| last.is_ascii_digit());
        let letter = match letter {
            '，' | '；' | '！' | '？' => letter,
            '！'..='～' => char::from((u32::from(letter) - 0xfee0) as u8),
            '\u{a0}' | '\u{2007}' | '\u{2009}' | '\u{202f}' | '\u{3000}' => ' ',
            '\u{2010}'..='\u{2013}' | '\u{2212}' => '-',
            'ー' if is_after_digit => '-',
            _ => letter,
        };
        plain.push(letter);
        at += length;
        if length != letter.len_utf8() {
            offsets.push((plain.len(), at));
        }
    }
    (plain, offsets)
}

/// Finds and blanks values. `judge` gives the value in a match, or else the place to go on from.
fn take(
    plain: &mut String,
    pattern: &Regex,
    judge: impl Fn(&str, Range<usize>, &Captures) -> Result<Range<usize>, usize>,
) -> Vec<Range<usize>> {
    let (mut taken, mut at) = (Vec::new(), 0);
    while let Some(found) = pattern.captures_at(plain, at) {
        let named = ["double", "single", "curly", "bare"].iter().find_map(|name| found.name(name));
        match judge(plain, named.or(found.get(1)).unwrap_or(found.get_match()).range(), &found) {
            Ok(range) => {
                plain.replace_range(range.clone(), &"\0".repeat(range.len()));
                at = range.end;
                taken.push(range);
            }
            Err(next) => at = next,
        }
    }
    taken
}

/// In order, never overlapping, on char boundaries.
pub fn find(text: &str) -> Vec<(Range<usize>, Kind)> {
    static NOBODYS: LazyLock<Regex> = LazyLock::new(|| compile(HARMLESS));
    let ((mut plain, offsets), mut values) = (plain(text), Vec::new());
    for (kind, pattern, judge) in &*WORDS {
        let taken = take(&mut plain, pattern, |plain, Range { start, end }, found| {
            // A refused word may be a label itself. Only a whole word is read again, to keep the time linear.
            let next = if plain[..start].ends_with(' ') && found.len() > 1 { start } else { end };
            judge(&plain[start..end], found).map(|length| start..start + length).ok_or(next)
        });
        values.extend(taken.into_iter().map(|range| (range, *kind)));
    }
    // An underscore joins the parts of a token, but parts a number from a word.
    plain = plain.replace('_', "~");
    take(&mut plain, &NOBODYS, |_, range, _| Ok(range));
    for (kind, pattern, test) in &*NUMBERS {
        let taken = take(&mut plain, pattern, |plain, Range { start, end }, found| {
            let breaks = plain[start..end].rmatch_indices(' ').map(|(at, _)| start + at);
            let is_value = |range: &Range<usize>| {
                let value = &plain[range.clone()];
                value.ends_with(char::is_alphanumeric)
                    && test(value)
                    && !is_part(plain, range, found.len() == 1)
            };
            [end].into_iter().chain(breaks).map(|end| start..end).find(is_value).ok_or(start + 1)
        });
        values.extend(taken.into_iter().map(|range| (range, *kind)));
    }
    // A secret in quotes may hold a token that was found before it.
    values.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
    values.dedup_by(|(inner, _), (outer, _)| inner.start < outer.end);
    let original = |at: usize| {
        let (plain, original) = offsets[offsets.partition_point(|(plain, _)| *plain <= at) - 1];
        original + at - plain
    };
    values.into_iter().map(|(range, kind)| (original(range.start)..original(range.end), kind)).collect()
}
