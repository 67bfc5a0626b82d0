//! What is taken for a personal value, and what is left alone.

use belay_agent::privacy::{Kind, find};

fn found(text: &str) -> Vec<(&str, Kind)> {
    find(text).into_iter().map(|(range, kind)| (&text[range], kind)).collect()
}

/// Cases are parted by ` | ` or a line's end, and the values in them are marked «so».
fn check(kind: Kind, cases: &str) {
    let mut wrong = Vec::new();
    for case in cases.lines().flat_map(|line| line.trim().split(" | ")) {
        let case = case.replace('⏎', "\n").replace('⇥', "\t");
        let text = case.replace(['«', '»'], "");
        let expected: Vec<_> = case.split(['«', '»']).skip(1).step_by(2).map(|value| (value, kind)).collect();
        if found(&text) != expected {
            wrong.push(format!("{case:?} gave {:?}", found(&text)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn tokens() -> Vec<String> {
    let prefixes = "sk- sk-proj- sk-ant-api03- sk_live_ ghp_ github_pat_ glpat- xoxb- hf_ npm_ AIza whsec_";
    let mut tokens: Vec<_> =
        prefixes.split(' ').map(|prefix| prefix.to_owned() + &"a1B2".repeat(9)).collect();
    tokens.push(["AKIA", "IOSFODNN7", "EXAMPLE"].concat());
    tokens.push(["sk-", "test-", "planted"].concat());
    tokens.push(["eyJ", "hbGciOiJub25lIn0.", "eyJ", "zdWIiOiIxIn0.", "c2ln"].concat());
    tokens
}

#[test]
fn finds_addresses() {
    check(
        Kind::Email,
        r#"Write to «ann+tax@example.com». | '«o'brien@mail.example.org»' | <«zoë.müller@example.de»>
        ?to=«ann%2Btax%40example.com»&x=1 | q=to%20«ann%40example.com» | hi\n«ann@example.com»\t«bo@example.com»
        请发到«ann@example.com»谢谢 | «ann@example.com»,«bo@example.com» | "«zo\u00eb@example.com»"
        pkg@1.2.3 | icon@2x.png | @ann | git@example.com:ann/notes.git | react@18.2.0-rc.next"#,
    );
}

#[test]
fn finds_phone_numbers() {
    check(
        Kind::Phone,
        r#"«+44 20 7946 0958» 12 times | «+44 (0)20 7946 0958». | «0044 20 7946 0958» | «+33.6.39.98.12.34»
        «+14155550132» | «+1 (415) 555-0132» | «(415) 555-0132» | «1-800-555-0199» | «415.555.0132» | «555-0100»
        «555-123-4567» | «415 555 0132» | «4155550132» | «+1-555-0100» | («+49 30 23125 123») | («415-555-0132»)
        «020 7946 0958» | «07700 900123» | «07700900123» | «030/23125123» | «06 39 98 12 34» | «03-1234-5678»
        «(02) 5550 1234» | «0491 570 156» | 请打«13800138000»找我 | «138 0013 8000» | «+86 138 0013 8000»
        Tel.: «23125123» | "homePhone": "«2125123»" | 電話番号は«０３－１２３４－５６７８»です | 手机：«9123 4567»
        x\n«415-555-0132»\n«415-555-0133» | «020 7946 0958»⇥«020 7946 0959» | 7,«+14155550132»,«+14155550133»
        «+44 20 7946 0958»⏎12 | «415-555-0132» «415-555-0133» | «020 7946 0958» «020 7946 0959»
        «415-555-0132» 2024-01-02 | «415-555-0132x12» | phone: «415-555-0132» 10 times | «+442079460958»/«+442079460959»"#,
    );
    check(Kind::Phone, "«+33\u{a0}6\u{a0}39\u{202f}98\u{a0}12\u{a0}34» | «415\u{2011}555\u{2011}0132»");
}

#[test]
fn finds_cards() {
    check(
        Kind::Card,
        r"«4111111111111111» | «4111 1111 1111 1111» 12/29 | «5555-5555-5555-4444» 123 | «3782 822463 10005»
        «4222222222222» | «30569309025904» | «6205500000000000004» | «6205 5000 0000 0000 004» | «2223003122003222»
        2024 «4111 1111 1111 1111» | «4242 4242 4242 4242» «4111 1111 1111 1111» | 1,«6011111111111117»,2
        卡号«4111111111111111»到期 | a\t«4111111111111111» | card_«4111111111111111».pdf
        4111111111111112 | 1111111111111117 | 0.4111111111111111 | 41111111111111110000",
    );
}

#[test]
fn finds_bank_accounts() {
    check(
        Kind::Bank,
        r#"«GB82 WEST 1234 5698 7654 32» | «DE89370400440532013000» | «BE68 5390 0754 7034» THEN pay
        «ES91 2100 0418 4502 0005 1332» 2024 | «FR14 2004 1010 0505 0001 3M02 606». | «NO9386011117947»
        «be68 5390 0754 7034» from me | «BE68 5390 0754 7034» «BE68 5390 0754 7034» | XX82WEST12345698765432
        sort code «12-34-56», account number is «12345678» | "routing_number": "«110000000»" | BSB «000-000»
        Acct #«000123456789» | 账号：«123456789012» | 口座番号は«1234567»です | account 12 | account 2024-01-02"#,
    );
}

#[test]
fn finds_identity_numbers() {
    check(
        Kind::Id,
        r"«123-45-6789» | «QQ 12 34 56 C» | «AB123456C» | 号码«11010519491231002X»的 | «1234 5678 9018»
        «9999 4105 7058» | «046 454 286» | «12345678Z» | «X1234567L» | «111.444.777-35» | SSN: «123456789»
        passport no. «X1234567» expires | driver's licence «MORGA753116SM9IJ» | Tax ID: «12-3456789»
        护照号码是«E12345678» | マイナンバーは«123456789018»です | ID number «A123-4567»
        12345678A | 1234 5678 9011 | 110105194912310021 | my passport expires in 2031 | passport 2031",
    );
}

#[test]
fn finds_tokens() {
    for token in tokens() {
        check(
            Kind::Key,
            &format!(r#"use «{token}». | 是«{token}»吗 | a\n«{token}»\nb | API_KEY="«{token}»""#),
        );
    }
}

#[test]
fn finds_private_keys_whole_or_cut_off() {
    let mark = |word| format!("-----{word} RSA PRIVATE {}-----", "KEY");
    let (begin, end, line) = (mark("BEGIN"), mark("END"), "Ab+/".repeat(16));
    for gap in ["⏎", r"\n", r"\r\n"] {
        let body = format!("{line}{gap}{line}");
        check(Kind::Key, &format!("a «{begin}{gap}{body}{gap}Ab=={gap}{end}»{gap}b"));
        check(Kind::Key, &format!("«{begin}{gap}Proc-Type: 4,ENCRYPTED{gap}{gap}{body}{gap}{end}»"));
        check(Kind::Key, &format!("«{begin}{gap}{body}{gap}Ab» | «{begin}{gap}{body}»{gap}The rest is cut."));
        check(Kind::Key, &format!("«{body}{gap}Ab=={gap}{end}»"));
    }
}

#[test]
fn finds_secrets_after_a_label() {
    check(
        Kind::Key,
        r#"api_key = «abc123def» | {"token": "«abc123def»"} | {\"password\": \"«two words»\"} | password: «swordfish»
        AWS_SECRET_ACCESS_KEY=«abc/DEF+ghi»⏎A=b | my wifi password is «hunter2». | my password is «swordfish».
        the password for the router is «Tr0ub4dor&3», I think | PIN is «4821» | PIN «4821» | CVV: «123»
        密码是«abc123»，别忘了 | パスワードは«hunter2»です | パスワードは「«ひみつ»」 | 密码«abc12345» | **Password:** «hunter2»
        Authorization: Bearer «abc123.def» | postgres://ann:«p@ss%21»@db.example.com/x | ?token=«abc123def»&page=2
        DB_PASS=«hunter2» | let password = "«hunter»"; | Password=«hunter2»;Server=x | password: «hunter2!»
        change my password to «hunter2» | --password «hunter2» | password: «p@ss.word1» | password: «hunter2»\nnext
        user ann, password «hunter2» | password: «john.smith99» | my secret password is «hunter2» | password is «password1»
        forgot the password so the PIN is «4821» | password: «password123» | the password is "«open sesame»""#,
    );
}

#[test]
fn leaves_code_and_prose() {
    check(
        Kind::Key,
        r#"let token = next_token(); | password: String | pub password: Option<String>, | max_tokens = 4096
        the password is in the safe | the password is incorrect. | The password is required | the secret is patience
        token = self.token | api_key = os.environ["API_KEY"] | password = input | login(password=password)
        API_KEY=${API_KEY} | password: <your password> | password: ******** | if token == other2 { | Token::Ident2
        "token": "identifier" | secret: &str | token: u128, | pin = 13 | eq_token: Token![=], | secret: &[u8] | PWD=/home/ann2 | Bearer authentication
        a bearer token | https://example.com:8080/a@b | sk-learn | task-1234567890 | npm_config_registry
        password: [KEY_0123abcd] | input("Password: ") or ask("x") | password = hash_v2; | passwords: 1234 of them
        def load(password=None): | def load(password: bytes): | MasterSecret => 0x0017,
        Password:⏎next | SORT_KEY = "name" | the token is 42 | secretary: Smith | password: z.string().min(8)
        the password is 12 characters long | tokenizer = bert2base | CACHE_KEY = "users_v2" | redis://:${PASS}@db"#,
    );
}

#[test]
fn leaves_other_numbers() {
    check(
        Kind::Term,
        "2024-01-02 | 01.02.2024 10:30 | 01/02/2024 1234 | 02-01-24 09 30 | 2024-01-02T03:04:05+01:00 | 09:30-10:45
        1704164645 | 1704164645123 | 20240102123456 | 1.2.3 | 10.0.19045.3803 | 192.168.100.200 | 010.001.002.003
        $1,234,567.89 | 1 234 567,89 € | +1 234 567 | +1234567.89 | +12 000 000 | 4294967296 | 13800138000 bytes
        550e8400-e29b-41d4-a716-446655440000 | 00000000-0000-0000-0000-000000000000 | 788b1b8 | 007 | 0123456789 | 0000012345
        da39a3ee5e6b4b0d3255bfef95601890afd80709 | ISBN 0-306-40615-2 | ISBN 0306406152 | 978-0-306-40615-7
        IMG_20240102_123456.jpg | 01 02 03 04 05 | 05 17 23 31 42 48 | 100 200 300 4000 5000 | 2021 2022 2023
        02134-1234 | +37.7749295 | 0.0123456789 | @@ -10,7 +10,8 @@ | 00 11 22 33 44 55 66 77 | 0123456789abcdef
        12⇥345⇥678⇥9012 | 415,555,0132 | mobile 2024 | hotel 1234567 | 0900-1700 | 2024-01-02 03:04:05 +0100 1234",
    );
}

#[test]
fn gets_through_long_runs() {
    for unit in ["1", "a@", "a", "a."] {
        assert_eq!(find(&unit.repeat(2_000_000 / unit.len())), []);
    }
    let begin = format!("-----BEGIN PRIVATE {}----- ", "KEY");
    let units = [
        "1 ",
        "4000 ",
        "+1",
        "\\",
        "token=",
        "token=a1b2c3&",
        "pin for ",
        "://a:",
        "eyJ-",
        "token token.",
        "sk-",
        "密码",
    ];
    for unit in units.into_iter().chain([&*begin, "AB12 ", "tel 1", "password:“", "a@example.com "]) {
        find(&unit.repeat(50_000 / unit.len()));
    }
}

#[test]
fn ranges_are_sound_and_planted_values_are_found() {
    let pieces: Vec<_> = r#"0|1|42|4111|555|+|-|.|@|(|)| | |\|\n|\u00e9|\u|%|%40|"|'|:|=|_|é|中|５|ー|a|X|DE89|tel|password| is |密码|://|sk-"#
        .split('|')
        .collect();
    let token = tokens().remove(0);
    let planted = [
        ("ann@example.com", Kind::Email),
        ("+44 20 7946 0958", Kind::Phone),
        ("4111 1111 1111 1111", Kind::Card),
        ("GB82 WEST 1234 5698 7654 32", Kind::Bank),
        ("123-45-6789", Kind::Id),
        (&token, Kind::Key),
    ];
    let gaps = ["\n", r"\n", ",\t", "。", " and then "];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut noise = || (0..random.usize(..16)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (before, after): (String, String) = (noise(), noise());
        let (value, gap) = (planted[random.usize(..planted.len())], gaps[random.usize(..gaps.len())]);
        let text = [&before, gap, value.0, gap, &after].concat();
        // Quotes after a label may make it part of a longer secret.
        let holds = |(part, kind): &(&str, Kind)| {
            (*part, *kind) == value || *kind == Kind::Key && part.contains(value.0)
        };
        assert!(found(&text).iter().any(holds), "{text:?} gave {:?}", found(&text));
        let ranges = find(&text);
        assert!(ranges.iter().all(|(range, kind)| !range.is_empty() && *kind != Kind::Term), "{text:?}");
        assert!(ranges.windows(2).all(|two| two[0].0.end <= two[1].0.start), "{text:?}");
    }
}

#[test]
fn a_columns_heading_is_its_label() {
    let mut shield = belay_agent::privacy::Shield::new("secret", &[]);
    let table = "Payees\nname,Account number,sum,phone\n\"Shop, The\",31926819,1200,2125550\nBank,,15000,\n";
    let hidden = shield.hide(table);
    assert!(hidden.contains("\"Shop, The\",[BANK_") && hidden.contains("],1200,[PHONE_"), "{hidden}");
    assert!(hidden.ends_with("Bank,,15000,\n") && shield.restore(&hidden) == table);
}
