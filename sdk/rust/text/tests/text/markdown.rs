use belay_text::escape_markdown;

#[test]
fn markup_is_escaped_and_an_ordinary_name_is_not() {
    for (name, escaped) in [
        ("IMG_0042 (2).tar.gz", "IMG_0042 (2).tar.gz"),
        ("2027-01 résumé, v1.pdf", "2027-01 résumé, v1.pdf"),
        ("<img src=x>&lt;", r"&lt;img src\=x&gt;&amp;lt;"),
        ("![x](y)", r"\!\[x\]\(y)"),
        (r"a\|b`c`", r"a\\\|b\`c\`"),
        ("__init__.py", r"\_\_init\_\_.py"),
        ("# a", r"\# a"),
        ("- a", r"\- a"),
        ("1. a", r"1\. a"),
        ("    a", "&#32;   a"),
        ("www.example.org", r"www\.example.org"),
        ("a\x1b[2J\nb\u{202e}", r"a\u{1b}\[2J\nb\u{202e}"),
    ] {
        assert_eq!(escape_markdown(name), escaped);
    }
}
