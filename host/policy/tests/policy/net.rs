//! Which requests a network rule allows, and how rules and secrets are read.

use belay_policy::net::{is_public, normalise};
use belay_policy::{NetRule, Policy};

fn allows(rule: &str, request: &str) -> bool {
    let (method, url) = request.split_once(' ').unwrap();
    let rule: NetRule = rule.parse().unwrap();
    assert_eq!(rule.to_string().parse(), Ok(rule.clone()));
    normalise(url).is_ok_and(|url| rule.allows(method, &url))
}

#[test]
fn each_rule_allows_its_requests_and_not_their_neighbours() {
    let cases: [(&str, &[&str], &[&str]); 7] = [
        (
            "example.org",
            &["GET https://example.org", "PUT https://EXAMPLE.org.:443/a?b#c"],
            &[
                "GET http://example.org",
                "GET https://example.org:444",
                "GET https://a.example.org",
                "GET https://example.org.evil.test",
                "GET https://example.org@evil.test",
            ],
        ),
        (
            "*.example.org",
            &["GET https://a.b.example.org"],
            &["GET https://example.org", "GET https://badexample.org"],
        ),
        (
            "get http://example.org:8080/",
            &["GET http://example.org:8080/a", "HEAD http://example.org:8080"],
            &["POST http://example.org:8080", "GET http://example.org"],
        ),
        (
            "https://example.org/repos/*",
            &["GET https://example.org/repos/a/b", "GET https://example.org/x/../%72epos/a"],
            &[
                "GET https://example.org/repos",
                "GET https://example.org/repos/../user",
                "GET https://example.org/repos/%2e%2e/user",
                "GET https://example.org/repos/..%2fuser",
                "GET https://example.org/repos/..;/user",
            ],
        ),
        (
            "example.org/a/*/c",
            &["GET https://example.org/a/b/c?d"],
            &["GET https://example.org/a/b/cd", "GET https://example.org/a/c"],
        ),
        ("bücher.example", &["GET https://xn--bcher-kva.example"], &["GET https://bucher.example"]),
        ("http://127.0.0.1:81", &["GET http://0x7f.1:81"], &["GET http://127.0.0.2:81"]),
    ];
    for (rule, allowed, refused) in cases {
        allowed.iter().for_each(|request| assert!(allows(rule, request), "{rule}: {request}"));
        refused.iter().for_each(|request| assert!(!allows(rule, request), "{rule}: {request}"));
    }
}

#[test]
fn only_addresses_on_the_internet_are_public() {
    for address in ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"] {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
    for address in "127.0.0.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:c0a8:101::".split(' ') {
        assert!(!is_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn secrets_and_settings_are_read_in_each_form() {
    let inline = "[plugins.p]\nsecrets = [{ name = 'a', host = 'x.org' }, { name = 'b', host = 'x.org', header = 'X-Key' }]\nconfig = { n = 3, on = true }";
    let tables = "[[plugins.p.secrets]]\nname = 'a'\nhost = 'x.org'\n[[plugins.p.secrets]]\nname = 'b'\nhost = 'x.org'\nheader = 'X-Key'\n[plugins.p.config]\nn = '3'\non = 'true'";
    let [inline, tables] =
        [inline, tables].map(|text| Policy::parse(text.as_bytes()).unwrap().plugin("p").extras.clone());
    assert_eq!(inline, tables);
    assert_eq!(
        inline.secrets,
        ["a@x.org Authorization: Bearer {}".parse().unwrap(), "b@x.org X-Key: {}".parse().unwrap()]
    );
}

#[test]
fn a_bad_rule_gives_its_line_and_its_fault() {
    for (line, words) in [
        ("net = ['ex*ple.org']", "first part"),
        ("net = ['a.org, b.org']", "one host"),
        ("net = ['ftp://a.org']", "only http"),
        ("net = ['a.org/?x=1']", "query"),
        ("secrets = ['github']", "list of tables"),
        ("secrets = [{ name = 'a', host = '*.org' }]", "one host"),
        ("secrets = [{ name = 'a', hots = 'x.org' }]", "unknown key"),
        ("secrets = [{ name = 'a', host = 'x.org', format = 'Bearer' }]", "{}"),
    ] {
        let error = Policy::parse(format!("[plugins.p]\n{line}").as_bytes()).unwrap_err();
        assert!(error.line == 2 && error.message.contains(words), "{line}: {error}");
    }
}
